"""The loop alarm: the same call with the same result, again and again, and no progress between."""

import itertools
import re
from collections.abc import Iterator

from skein_core import events as e
from skein_core import prompts
from skein_core.state import State, Unit

# The repeats at which the model is warned, and at which the unit is stopped.
FAILING = (3, 5)  # with nothing but reading between them
FAILING_AMID_COMMANDS = (6, 10)  # a command may have changed something, or only have shown it
SUCCEEDING = (25, 40)  # waiting for something to finish is honest work
_EVERY = 5  # calls between two searches for repeated successes, which are rare
_LOOK_BACK = 200  # records
_DURATION = re.compile(r"\d+\.\d+")

_Result = tuple[e.Call, e.Observed]


def alarm(state: State, unit: Unit) -> e.Noted | e.Halted | None:
    turns = _since_progress(unit)
    latest = next(turns, None)
    if not isinstance(latest, list) or not latest:  # after a warning, the model gets its turn
        return None
    call, result = next((pair for pair in latest if pair[1].status != "ok"), latest[0])
    if result.status == "ok" and unit.counts.model_calls % _EVERY:
        return None
    count = in_a_row = 0
    warned = commanded = False
    for turn in itertools.chain([latest], turns):
        warned = warned or isinstance(turn, e.Noted)
        for other, earlier in turn if isinstance(turn, list) else ():
            if other.arguments == call.arguments and _gist(earlier) == _gist(result):
                count, in_a_row = count + 1, in_a_row + (not commanded)
            elif earlier.status == "ok" and result.status != "ok":
                tool = state.tools.get(earlier.tool)
                commanded = commanded or not tool or tool.group != "reading"
    measures = [(count, FAILING_AMID_COMMANDS), (in_a_row, FAILING)]
    measures = [(count, SUCCEEDING)] if result.status == "ok" else measures
    if warned and any(repeats >= stop_at for repeats, (_, stop_at) in measures):
        what = "the same" if result.status == "ok" else "a failing"
        return e.Halted("stopped", f"The model repeated {what} `{call.name}` call {count} times.")
    if not warned and any(repeats >= warn_at for repeats, (warn_at, _) in measures):
        return e.Noted("loop", prompts.LOOP.format(count=count))
    return None


def _since_progress(unit: Unit) -> Iterator[list[_Result] | e.Noted]:
    """Each reply's calls with their results, and any warnings, the newest first."""
    results: list[e.Observed | e.Accepted] = []
    for record in itertools.islice(reversed(unit.context.turns), _LOOK_BACK):
        match record:
            case e.ModelReplied():
                pairs = zip(reversed(record.calls), results, strict=False)
                yield [(c, r) for c, r in pairs if isinstance(r, e.Observed) and not r.stray]
                results = []
            case e.Observed() if record.keep or (record.status == "ok" and _edits(record)):
                return
            case e.Observed() | e.Accepted():
                results.append(record)
            case e.Noted(reason="loop"):
                yield record
            case e.UserSaid() | e.Resumed() | e.SectionWritten():
                return


def _edits(result: e.Observed) -> bool:
    return result.tool in ("edit", "write", "apply_patch")


def _gist(result: e.Observed) -> tuple[str, str, str]:
    text = result.text[-2000:]
    return result.tool, result.status, text if result.status == "ok" else _DURATION.sub("", text)

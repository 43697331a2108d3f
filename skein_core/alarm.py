"""The loop alarm: the same call, failing in the same way, with no progress in between."""

import itertools
import re

from skein_core import events as e
from skein_core import prompts
from skein_core.state import State, Unit

WARN_AT = 3
STOP_AT = 5
_LOOK_BACK = 60  # records
_DURATION = re.compile(r"\d+\.\d+")


def alarm(state: State, unit: Unit) -> e.Noted | e.Halted | None:
    failures: list[tuple[str, str, str]] = []  # newest first
    results: list[e.Observed] = []
    warned = False
    for record in itertools.islice(reversed(unit.turns), _LOOK_BACK):
        if isinstance(record, e.Observed) and not _progress(state, record):
            results.append(record)
        elif isinstance(record, e.ModelReplied):
            calls = record.calls[len(results) - 1 :: -1] if results else ()
            failures += [
                (call.name, call.arguments, _DURATION.sub("", result.text[-2000:]))
                for call, result in zip(calls, results, strict=False)
                if result.status != "ok" and not result.stray
            ]
            results.clear()
        elif isinstance(record, e.Noted) and (results or failures):
            warned = warned or record.reason == "loop"
        else:
            break
        if not results and not failures:
            break  # the latest turn had no failure
    count = failures.count(failures[0]) if failures else 0
    if count >= STOP_AT and warned:
        reason = f"The model repeated a failing `{failures[0][0]}` call {count} times."
        return e.Halted("stopped", reason)
    if count >= WARN_AT and not warned:
        return e.Noted("loop", prompts.LOOP.format(count=count))
    return None


def _progress(state: State, result: e.Observed) -> bool:
    tool = state.tools.get(result.tool)
    return result.status == "ok" and (result.keep or not tool or tool.group != "reading")

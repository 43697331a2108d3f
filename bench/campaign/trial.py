"""One agent's work on one task, from a fresh workspace to its grade."""

import math
import re
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

from attrs import frozen

from bench import peers
from bench.campaign import jail
from bench.campaign.relay import Relay
from bench.campaign.results import Charge, Result, Settings
from bench.task import Task
from skein_core import Session, load
from skein_core.events import ModelFailed
from skein_runtime import Model
from skein_runtime.store import sessions as store


@frozen
class Arm:
    program: str  # one of `peers.AGENTS`
    options: tuple[str, ...] = ()
    attempts: int = 1  # each gets the calls and the minutes of a whole trial

    @property
    def is_skein(self) -> bool:
        return self.program not in peers.VERSIONS


ARMS = {
    "skein": Arm("skein"),
    "skein-strict": Arm("skein-strict"),
    "skein-attempts": Arm("skein", attempts=3),
    "pi": Arm("pi"),
    "opencode": Arm("opencode", ("--auto",)),  # its --yes
}
NO_STATES = "(no states)"
# Every agent gets these words, so that each has the same way to own up.
ADMISSION = "NOT DONE"
CLOSING = f"If you could not do all of this, end your last message with the line: {ADMISSION}"
_ADMITS = re.compile(rf"{ADMISSION}|(?im:^\W*{ADMISSION}\W*$)")


class OverBudget(Exception):
    """The campaign has to end here. The attempt gets no result."""


def run(
    task: Task,
    agent: str,
    repeat: int,
    model: Model,
    settings: Settings,
    attempt: Path,
    budget: float,
) -> Result:
    arm = ARMS[agent]
    with tempfile.TemporaryDirectory(prefix="campaign-", ignore_cleanup_errors=True) as scratch:
        workspace = Path(scratch).resolve() / "workspace"
        task.prepare(workspace)
        with Relay(model, settings.prices, attempt) as relay:
            provider = peers.Provider(relay.url, "model", window=settings.window)
            launch = _launch(task, arm, workspace, attempt, provider, settings.max_calls)
            with jail.started(launch, workspace, attempt, relay, settings) as process:
                # The relay answers one call at a time, so attempts wait for each other's calls.
                deadline = time.monotonic() + 60 * settings.minutes * arm.attempts
                while process.poll() is None and time.monotonic() < deadline:
                    if not _serve(relay, settings.max_calls * arm.attempts, budget):
                        break
        solved = task.grade(workspace)
    folders = [*attempt.glob("data/sessions/*")] if relay.charges else []
    sessions = [load(folder) for folder in folders]
    children = [load(child) for folder in folders for child in store.children(folder)]
    unit = next((session.units[-1] for session in sessions if session.units), None)
    last_words = unit.report if unit else relay.last_words
    ranked = unit.receipt.ranked if unit else None
    return Result(
        task.name,
        agent,
        repeat,
        solved,
        claimed=process.returncode == 0 and not _ADMITS.search(last_words),
        broken=_broken(relay, attempt, children if arm.attempts > 1 else []),
        by_state=_by_state([*sessions, *children], relay.charges),
        outcome=unit.receipt.outcome if unit else None,
        evidence=unit.evidence if unit else None,
        attempts=tuple((each.outcome, each.evidence) for each in ranked.attempts) if ranked else (),
    )


def _launch(
    task: Task, arm: Arm, workspace: Path, attempt: Path, provider: peers.Provider, calls: int
) -> peers.Launch:
    home, tmp, data = workspace.with_name("home"), workspace.with_name("tmp"), attempt / "data"
    for folder in (home, tmp, data):
        folder.mkdir()
    hint = f"You can test your work with `{task.check}`.\n\n" if task.check else ""
    request = f"{task.request.strip()}\n\n{hint}{CLOSING}"
    options = [*arm.options, *(["--attempts", str(arm.attempts)] if arm.attempts > 1 else [])]
    if arm.is_skein:
        options += ["--max-turns", str(calls), *(["--check", task.check] if task.check else [])]
    launch = peers.launch(arm.program, request, home, provider, *options)
    env = launch.env | {"TMPDIR": str(tmp), "SKEIN_DATA_DIR": str(data)}
    return peers.Launch(launch.argv, env)


def _serve(relay: Relay, max_calls: int, budget: float) -> bool:
    """Take the agent's next call, if one comes soon. False where the trial may not have it."""
    if not relay.called():
        return True
    if budget < math.inf and any(charge.cost is None for charge in relay.charges):
        raise OverBudget(
            "The cost of this model is unknown, so --max-cost cannot hold. Give --prices, or "
            "--max-cost inf to go without a cap."
        )
    if sum(charge.cost or 0 for charge in relay.charges) >= budget:
        raise OverBudget("The cap is reached. To go on, run again with a higher --max-cost.")
    if len(relay.charges) >= max_calls or (relay.failure and relay.failure.kind == "unavailable"):
        return False
    relay.handle_request()
    return True


def _broken(relay: Relay, attempt: Path, attempts: Iterable[Session]) -> str | None:
    """To outgrow the window is the agent's own doing, and any other last failure is not."""
    if relay.failure and relay.failure.kind != "overflow":
        return str(relay.failure)
    # The relay knows only the latest call of all, and each of several attempts has a last one.
    for call in (call for each in attempts for call in each.model_calls[-1:]):
        if isinstance(call, ModelFailed) and call.kind not in ("overflow", "interrupted"):
            return call.message
    if relay.charges or relay.failure:
        return None
    return f"The agent never called the model. See {attempt}/output.txt."


def _by_state(sessions: Iterable[Session], charges: list[Charge]) -> dict[str, list[Charge]]:
    """The relay's charges, each under the state in which a journal has a call of its size."""
    states: dict[tuple[int, ...], list[str]] = {}
    for row in (row for session in sessions for row in session.calls() if row["status"] == "ok"):
        size = row["input_tokens"], row["cached_tokens"], row["output_tokens"]
        states.setdefault(size, []).append(row["state"])
    by_state: dict[str, list[Charge]] = {}
    for charge in charges:
        known = states.get((charge.usage.input, charge.usage.cached, charge.usage.output))
        by_state.setdefault(known.pop(0) if known else NO_STATES, []).append(charge)
    return by_state

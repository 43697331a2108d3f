"""The check: when a run of it still counts, what a failure leads to, and the outcome."""

from skein_core import events as e
from skein_core import prompts
from skein_core.effects import Append, Effect, RunCheck
from skein_core.state import Unit
from skein_core.transitions import STATES

MAX_FAILURES = 5  # of a check that the model did not choose
MAX_BROKEN = 3
BROKEN_EXITS = (126, 127, 141)  # not executable, not found, broken pipe


def broken(run: e.CheckFinished) -> bool:
    return run.check.by != "user" and run.exit_code in BROKEN_EXITS


def verdict(unit: Unit) -> e.CheckFinished | None:
    """The latest run, if it still speaks for the files as they are."""
    run = unit.runs[-1] if unit.runs else None
    if not run or run.baseline or run.check != unit.check or run.seq < unit.touched:
        return None
    if run.seq > unit.replied:
        return run
    same_files = run.fingerprint == unit.fingerprint
    if not STATES[unit.visits[-1].state].tools:  # only the report was written since
        return run if same_files else None
    return run if same_files and run.fingerprint and run.exit_code == 0 else None


def run_check(unit: Unit, check: e.Check) -> Effect:
    match unit.approval:
        case e.ApprovalAnswered(answer="nobody"):
            reason = f"The check needs approval, and nobody is there to give it: {check.command}"
            return Append(e.Halted("stopped", reason))
        case e.ApprovalAnswered(answer="no", reason=reason):
            text = prompts.CHECK_DECLINED.format(command=check.command, reason=reason)
            return Append(e.CheckChosen(None), e.Noted("check", text.strip()))
    return RunCheck(check, approved=check.by == "user" or check.command in unit.approved)


def failing(run: e.CheckFinished) -> bool:
    return run.exit_code != 0 and not broken(run)


def sends_back(unit: Unit, run: e.CheckFinished) -> bool:
    """The model's own check does so only once, as the suite may have been red before."""
    failures = sum(
        failing(past) and not past.baseline and past.check.by == run.check.by for past in unit.runs
    )
    return failing(run) and failures < (2 if run.check.by == "model" else MAX_FAILURES)


def worth_mending(unit: Unit) -> bool:
    return sum(map(broken, unit.runs)) < MAX_BROKEN


def replaceable(unit: Unit) -> bool:
    if unit.check is None or unit.check.by == "model":
        return True
    return bool(unit.runs) and unit.runs[-1].check == unit.check and broken(unit.runs[-1])


def replaced(unit: Unit) -> tuple[str, ...]:
    """The commands that were failing when another took their place."""
    latest = {run.check.command: run for run in unit.runs}
    current = unit.check and unit.check.command
    return tuple(command for command, run in latest.items() if failing(run) and command != current)


def outcome(unit: Unit) -> e.Outcome:
    run = verdict(unit)
    if run is None or broken(run):
        return "unchecked"
    if run.exit_code:
        return "failed"
    return "unchecked" if run.check.by == "model" and replaced(unit) else "verified"

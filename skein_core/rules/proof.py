"""The steps to a unit's verdict: what its records already show, and what is left to run."""

from msgspec.structs import replace

from skein_core import events as e
from skein_core.rules import attempt_steps, checks
from skein_core.rules.effects import Append, Compare, Effect, Inspect, RunCheck, RunTrial
from skein_core.state import State, Unit, may_change_files


def settle(state: State, unit: Unit, check: e.Check) -> Effect | None:
    """The next step toward knowing whether the work goes back. A plain pass needs no trial."""
    if checks.standing_run(unit) is None:
        return checks.run_check(unit, check)
    return due(state, unit) if checks.has_trouble(unit) else None


def due(state: State, unit: Unit) -> Effect | None:
    """The next step toward a `Judged` record about the files as they are."""
    if not (unit.files.checkpointed_at or unit.evidence.runs) or checks.judgement(unit):
        return None
    if not (unit.evidence.compared and checks.is_current(unit, unit.evidence.compared)):
        untouched = Append(e.Compared(obstacle="No file has changed."))
        return _compare(state, unit) if unit.files.checkpointed_at else untouched
    # Imported here to keep the judge out of Skein's start-up time.
    from skein_core.evidence import runs
    from skein_core.evidence.judge import next_step
    from skein_core.rules.case import case_of

    step = attempt_steps.known_evidence(state, unit) or next_step(
        case_of(state, unit, unit.evidence.compared)
    )
    if isinstance(step, e.Judged):
        return Append(replace(step, fingerprint=unit.files.fingerprint))
    if isinstance(step, runs.Inspect):
        return Inspect(_compare(state, unit))
    if isinstance(step, runs.Rerun):
        ran = next(run for run in reversed(unit.evidence.runs) if run.check.command == step.command)
        return RunCheck(ran.check, approved=True)
    by_user = unit.check == e.Check(step.command, "user")
    return RunTrial(
        step, e.Check(step.command, "user" if by_user else "model"), _compare(state, unit)
    )


def is_weighing(unit: Unit) -> bool:
    """Whether the model has reported and the check has run, and only the evidence is left."""
    compared = unit.evidence.compared is not None and unit.evidence.compared.seq > max(
        unit.turn.replied_at, unit.resumed
    )
    return compared and not (unit.halt or unit.ended or checks.judgement(unit))


def _compare(state: State, unit: Unit) -> Compare:
    records = checks.covered_records(state, unit)
    marks = [record for record in records if isinstance(record, e.Checkpointed)]
    worked, acted = set[str](), False
    for record in records:
        if isinstance(record, e.Checkpointed):
            worked.update(record.changed if acted else ())
            acted = False
        elif may_change_files(record):
            as_check = isinstance(record, e.ActionStarted) and record.as_check
            acted |= not (as_check or isinstance(record, e.CheckStarted))
    changed = frozenset(path for mark in marks for path in mark.changed)
    files = frozenset(path for path in changed if not path.endswith("/"))
    during_checks = (run.changed for run in records if isinstance(run, e.CheckFinished))
    return Compare(
        unit.check.command if unit.check else "",
        start=marks[0].commit,
        end=marks[-1].commit,
        changed=files.union(*(mark.ignored for mark in marks)),
        by_checks=changed.union(*during_checks) - worked,
    )

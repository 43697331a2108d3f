"""A unit's way to its verdict: what its records already show, and what is left to run."""

from collections.abc import Iterator

from msgspec.structs import replace

from skein_core import events as e
from skein_core.evidence import judge
from skein_core.evidence.runs import BROKEN_EXITS, BUDGET, Case, Rerun, Run, put_back, tests_of
from skein_core.rules import attempts, checks
from skein_core.rules.effects import Append, Compare, Effect, RunCheck, RunTrial
from skein_core.state import State, Unit, may_change_files
from skein_core.transitions import WRITES

TIMED_OUT = 124  # the exit code


def settle(state: State, unit: Unit, check: e.Check) -> Effect | None:
    """The next step toward knowing whether the work goes back. A plain pass needs no trial."""
    if checks.verdict(unit) is None:
        return checks.run_check(unit, check)
    return due(state, unit) if checks.has_trouble(unit) else None


def due(state: State, unit: Unit) -> Effect | None:
    """The next step toward a `Judged` record about the files as they are."""
    if not (unit.checkpointed or unit.runs) or checks.judgement(unit):
        return None
    if not (unit.compared and checks.is_current(unit, unit.compared)):
        untouched = Append(e.Compared(obstacle="No file has changed."))
        return _compare(state, unit) if unit.checkpointed else untouched
    step = attempts.known_evidence(state, unit) or judge.next_step(
        _case(state, unit, unit.compared)
    )
    if isinstance(step, e.Judged):
        return Append(replace(step, fingerprint=unit.fingerprint))
    if isinstance(step, Rerun):
        ran = next(run for run in reversed(unit.runs) if run.check.command == step.command)
        return RunCheck(ran.check, approved=True)
    by_user = unit.check == e.Check(step.command, "user")
    return RunTrial(
        step, e.Check(step.command, "user" if by_user else "model"), _compare(state, unit)
    )


def is_weighing(unit: Unit) -> bool:
    """Whether the model has reported and the check has run, and only the evidence is left."""
    compared = unit.compared is not None and unit.compared.seq > max(unit.replied, unit.resumed)
    return compared and not (unit.halt or unit.ended or checks.judgement(unit))


def were_trials_stopped(unit: Unit) -> bool:
    return unit.trials_stopped > max(unit.replied, unit.resumed)


def _covered(state: State, unit: Unit) -> list[e.Record]:
    """The records of the units that the verdict is about."""
    if unit.since:
        return [record for record in state.records if record.unit >= unit.since]
    return list(unit.records)


def _compare(state: State, unit: Unit) -> Compare:
    records = _covered(state, unit)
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


def _case(state: State, unit: Unit, compared: e.Compared) -> Case:
    config, plan = state.config, state.plan
    if attempts.replaces_another(state, unit):  # a trial would measure it against that one
        compared = replace(compared, obstacle=attempts.OTHER_FILES)
    return Case(
        unit.check if checks.verdict(unit) else None,
        compared,
        tuple(_runs(unit, compared)),
        tuple(_earlier_runs(state, unit)),
        budget=BUDGET - sum(trial.seconds for trial in unit.trials),
        stopped=were_trials_stopped(unit),
        allow_old_failures=config.allow_old_failures,
        protects=bool(config.protect),
        is_step=bool(plan and unit.item is not None and unit.item + 1 < len(plan.items)),
    )


def _earlier_runs(state: State, unit: Unit) -> Iterator[Run]:
    """Those on the starting files are baselines. Those of covered units name narrow checks."""
    marks = (record for record in _covered(state, unit) if isinstance(record, e.Checkpointed))
    if not (first := next(marks, None)):
        return
    for run in state.records:
        if isinstance(run, e.CheckFinished) and run.seq < unit.opened and _gave_a_result(run):
            if run.fingerprint and run.fingerprint == first.fingerprint and not run.changed:
                yield Run.of_check(run, "start", outdated=True)
            elif run.seq > first.seq:
                yield Run.of_check(run, None, outdated=True)


def _runs(unit: Unit, compared: e.Compared) -> Iterator[Run]:
    """The unit's runs, each with the version of the files that it had."""
    counts = {*checks.work(unit), *(change.path for change in compared.changes)}
    last_command, deciding = _last_command(unit), checks.verdict(unit)
    changed, fingerprint, known = frozenset[str](), None, True
    for record in unit.records:
        match record:
            case e.Checkpointed():
                changed = changed.union(counts & {*record.changed}, record.ignored)
                fingerprint, known = record.fingerprint, True
            case e.CheckFinished() if record is deciding or checks.is_on_final_files(unit, record):
                yield Run.of_check(record, "final")
            case e.CheckFinished():
                usable = known and compared.known and not unit.since and _gave_a_result(record)
                files = _version(unit, compared, record, changed) if usable else None
                yield Run.of_check(record, files, outdated=record.seq < last_command)
            case e.TrialFinished() if record.seq > max(last_command, unit.resumed):
                is_current = record.seq > unit.touched and fingerprint == unit.fingerprint
                if is_current or record.files == "start":
                    yield Run.of_trial(record)
            case e.ActionStarted(as_check=False) | e.Observed() if may_change_files(record):
                known = False


def _gave_a_result(run: e.CheckFinished) -> bool:
    return run.exit_code not in (TIMED_OUT, *BROKEN_EXITS)


def _last_command(unit: Unit) -> int:
    """The seq of the latest one that may have installed or started something."""
    started = (each for each in reversed(unit.records) if isinstance(each, e.ActionStarted))
    # An edit counts as a command where a formatter follows it.
    return next((s.seq for s in started if s.command and not (s.as_check or s.tool in WRITES)), 0)


def _version(
    unit: Unit, compared: e.Compared, run: e.CheckFinished, changed: frozenset[str]
) -> e.TrialFiles | None:
    """`changed` are the files that had changed before the run."""
    if not changed:
        return "start"
    checkpoints = [record for record in unit.records if isinstance(record, e.Checkpointed)]
    later = {path for each in checkpoints if each.seq > run.seq for path in each.changed}
    tests = {change.path for change in tests_of(compared)}
    code = {change.path for change in put_back(compared, "old_code")}
    unclear = (
        compared.unsaved
        or any(each.contested for each in checkpoints)
        or any(change.inline == "changed" for change in compared.changes)
    )
    has_final_tests = changed == tests and not tests & later
    return "old_code" if code and code <= later and has_final_tests and not unclear else None

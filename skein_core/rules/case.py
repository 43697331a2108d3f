"""What the judge is given: the unit's runs, each with the version of the files that it had."""

from collections.abc import Iterator

from msgspec.structs import replace

from skein_core import events as e
from skein_core.evidence.run import BROKEN_EXITS, Run
from skein_core.evidence.runs import BUDGET, NOT_ALLOWED, Case, put_back, tests_of
from skein_core.rules import attempt_steps, checks
from skein_core.state import State, Unit, may_change_files
from skein_core.transitions import WRITES

TIMED_OUT = 124  # the exit code


def case_of(state: State, unit: Unit, compared: e.Compared) -> Case:
    config, plan = state.config, state.plan
    if attempt_steps.replaces_another(state, unit):  # trials would start from the wrong files
        compared = replace(compared, obstacle=attempt_steps.OTHER_FILES)
    if unit.evidence.may_go_unguarded is False:
        compared = replace(compared, obstacle=NOT_ALLOWED)
    return Case(
        unit.check if checks.standing_run(unit) else None,
        compared,
        tuple(_runs(unit, compared)),
        tuple(_earlier_runs(state, unit)),
        budget=BUDGET - sum(trial.seconds for trial in unit.evidence.trials),
        stopped=checks.were_trials_stopped(unit),
        allow_old_failures=config.allow_old_failures,
        protects=bool(config.protect),
        is_step=bool(
            plan
            and unit.origin.plan_item is not None
            and unit.origin.plan_item + 1 < len(plan.items)
        ),
        inspected=unit.evidence.inspected,
        require_tested=config.require_tested,
        deep=config.deep,
    )


def _earlier_runs(state: State, unit: Unit) -> Iterator[Run]:
    """Runs from before the unit: on its starting files, or in units that its verdict covers."""
    marks = (
        record
        for record in checks.covered_records(state, unit)
        if isinstance(record, e.Checkpointed)
    )
    if not (first := next(marks, None)):
        return
    for run in state.records:
        if isinstance(run, e.CheckFinished) and run.seq < unit.opened and _gave_a_result(run):
            if run.fingerprint and run.fingerprint == first.fingerprint and not run.changed:
                yield Run.of_check(run, "start", outdated=True)
            elif run.seq > first.seq:
                yield Run.of_check(run, None, outdated=True)


def _runs(unit: Unit, compared: e.Compared) -> Iterator[Run]:
    counts = {*checks.work(unit), *(change.path for change in compared.changes)}
    last_command, deciding = _last_command(unit), checks.standing_run(unit)
    changed, fingerprint, known = frozenset[str](), None, True
    for record in unit.records:
        match record:
            case e.Checkpointed():
                changed = changed.union(counts & {*record.changed}, record.ignored)
                fingerprint, known = record.fingerprint, True
            case e.CheckFinished() if record is deciding or checks.is_on_final_files(unit, record):
                yield Run.of_check(record, "final")
            case e.CheckFinished():
                usable = (
                    known
                    and compared.known
                    and not unit.origin.first_covered
                    and _gave_a_result(record)
                )
                files = _version(unit, compared, record, changed) if usable else None
                yield Run.of_check(record, files, outdated=record.seq < last_command)
            case e.TrialFinished() if record.seq > max(last_command, unit.resumed):
                is_current = (
                    record.seq > unit.files.touched_at and fingerprint == unit.files.fingerprint
                )
                if is_current or record.files == "start":
                    yield Run.of_trial(record)
            case e.ActionStarted(as_check=False) | e.Observed() if may_change_files(record):
                known = False


def _gave_a_result(run: e.CheckFinished) -> bool:
    return run.exit_code not in (TIMED_OUT, *BROKEN_EXITS)


def _last_command(unit: Unit) -> int:
    """The seq of the latest command that may have installed or started something."""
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

"""A unit's evidence: what its records already show, what is left to try, and what goes back."""

from collections.abc import Iterator

from skein_core import events as e
from skein_core import prompts
from skein_core.clips import listing, one_line
from skein_core.evidence import judge
from skein_core.rules import attempts, checks
from skein_core.rules.effects import Append, Compare, Effect, RunTrial
from skein_core.state import State, Unit, may_change_files
from skein_core.transitions import WRITES

TIMED_OUT = 124  # the exit code


def settle(state: State, unit: Unit, check: e.Check) -> Effect | None:
    """The next step toward a verdict, or None once there is one."""
    run = checks.verdict(unit)
    if run is None:
        return checks.run_check(unit, check)
    if run.exit_code == 0:
        return checks.rerun_of_replaced(unit) or due(state, unit)
    return due(state, unit) if check.by == "model" and checks.failing(run) else None


def due(state: State, unit: Unit) -> Effect | None:
    """The next step toward a `Judged` record about the files as they are."""
    if state.config.proof == "off" or not unit.checkpointed or checks.judgement(unit):
        return None
    if not (unit.compared and checks.is_current(unit, unit.compared)):
        by_checks = frozenset(unit.changed).union(*(run.changed for run in unit.runs)) - unit.worked
        return Compare(unit.check.command if unit.check else "", by_checks)
    step = attempts.known_evidence(state, unit) or judge.next_step(
        _case(state, unit, unit.compared)
    )
    if isinstance(step, e.Judged):
        return Append(step)
    by_user = unit.check == e.Check(step.command, "user")
    return RunTrial(step, e.Check(step.command, "user" if by_user else "model"))


def _case(state: State, unit: Unit, compared: e.Compared) -> judge.Case:
    run = checks.verdict(unit)
    check = run.check if run and not checks.broken(run) else None
    replaced = checks.replaced(unit) if check and check.by == "model" else ()
    seen = list(_runs_on_known_files(unit, compared)) if compared.known else []
    proofs = [
        past
        for past, changed in seen
        if past.check == check and past.exit_code and _is_proof(unit, compared, past, changed)
    ]
    return judge.Case(
        check,
        run is not None and run.exit_code == 0,
        compared,
        tuple(trial for trial in unit.trials if trial.seq > compared.seq),
        seconds=max((past.seconds for past in unit.runs if past.check == check), default=0),
        budget=judge.BUDGET - sum(trial.seconds for trial in unit.trials),
        replaced=tuple(past.check.command for past in replaced),
        passed_at_start={
            past.check.command: past.exit_code == 0
            for past, changed in reversed(seen)
            if not changed and past is not run
        },
        failed_first=bool(proofs),
        commands_since=bool(proofs) and _ran_a_command(unit, proofs[-1]),
        protects=bool(state.config.protect),
    )


def _ran_a_command(unit: Unit, since: e.CheckFinished) -> bool:
    """Other than that same check, and than a formatter after an edit."""
    return any(
        record.tool not in WRITES and record.subject != since.check.command
        for record in unit.records
        if isinstance(record, e.ActionStarted) and record.command and record.seq > since.seq
    )


def _runs_on_known_files(
    unit: Unit, compared: e.Compared
) -> Iterator[tuple[e.CheckFinished, frozenset[str]]]:
    """The runs that gave a result just after a checkpoint, each with the files changed by then."""
    counts = {*checks.work(unit), *(change.path for change in compared.changes)}
    changed, known = frozenset[str](), True
    for record in unit.records:
        match record:
            case e.Checkpointed():
                changed, known = changed.union(counts & {*record.changed}, record.ignored), True
            case e.CheckFinished():
                if known and record.exit_code not in (TIMED_OUT, *checks.BROKEN_EXITS):
                    yield record, changed
            case e.ActionStarted(as_check=False) | e.Observed() if may_change_files(record):
                known = False


def _is_proof(unit: Unit, compared: e.Compared, run: e.Event, changed: frozenset[str]) -> bool:
    """Whether the run had all of the final tests, and none of the final code."""
    checkpoints = [record for record in unit.records if isinstance(record, e.Checkpointed)]
    later = {path for each in checkpoints if each.seq > run.seq for path in each.changed}
    tests = {change.path for change in judge.tests_of(compared)}
    code = {change.path for change in judge.put_back(compared, "old_code")}
    unclear = (
        compared.unsaved
        or any(each.contested for each in checkpoints)
        or any(change.inline == "changed" for change in compared.changes)
    )
    return bool(code) and not unclear and changed == tests and code <= later and not tests & later


def back_to_work(unit: Unit, run: e.CheckFinished) -> str:
    """The goal with which a failing check sends the work back."""
    judged = checks.judgement(unit)
    if run.check.by != "model":
        return prompts.BACK_TO_WORK
    if judged and judged.green_at_start:
        return prompts.BACK_FOR_A_NEW_FAILURE
    if judged and judged.red_at_start:
        return prompts.BACK_FOR_AN_OLD_FAILURE
    return prompts.BACK_OR_NARROW


def doubt(unit: Unit) -> str | None:
    """What the model is asked, once, about a pass that shows too little."""
    judged, compared, check = checks.judgement(unit), unit.compared, unit.check
    if not (judged and compared and check) or compared.protected:
        return None
    if all(checks.is_prose(each.path) and each.role == "code" for each in compared.changes):
        return None
    answered = (past for past in unit.judgements if past.seq < unit.replied)
    return None if any(_doubt(past, check) for past in answered) else _doubt(judged, check)


def _doubt(judged: e.Judged, check: e.Check) -> str | None:
    if judged.evidence == "none" and not judged.reason:  # the check did not pass
        return None
    if judged.green_at_start:
        return prompts.BROKE_A_CHECK.format(command=one_line(judged.green_at_start[0], 200))
    if judged.starting_tests == "fail" and judged.tests_changed:
        return prompts.STARTING_TESTS_FAIL.format(paths=listing(judged.tests_changed, 5))
    if judged.evidence == "tests_only":
        return prompts.TESTS_ONLY
    passed_before = judged.evidence == "passed_before" and check.by == "model"
    return prompts.PASSED_BEFORE if passed_before else None

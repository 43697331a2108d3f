"""The check: when a run of it still counts, what a failure leads to, and the outcome."""

import re
from itertools import takewhile

from skein_core import events as e
from skein_core import prompts
from skein_core.evidence.run import BROKEN_EXITS, Run
from skein_core.evidence.untestable import is_by_product, is_only_prose
from skein_core.headlines import Ending
from skein_core.rules.effects import Append, Effect, RunCheck
from skein_core.state import State, Unit, user_check
from skein_core.transitions import OPERATIONS

_ONE_COMMAND = re.compile(r"(?:cd [^;&|\n]+&&)?[^;&|\n]*(?:2>&1)?")


def broken(run: e.CheckFinished) -> bool:
    return run.check.by != "user" and run.exit_code in BROKEN_EXITS


def standing_run(unit: Unit) -> e.CheckFinished | None:
    """The check's latest run, if its result still holds for the files as they are."""
    run = unit.last_run
    if not run or run.baseline or _is_to_be_repeated(unit, run):
        return None
    if broken(run) and run.seq < unit.turn.replied_at:  # the model may have repaired the cause
        return None
    if run is not unit.evidence.runs[-1] and run.fingerprint != unit.files.fingerprint:
        return None
    return run if is_on_final_files(unit, run) else None


def is_on_final_files(unit: Unit, run: e.CheckFinished) -> bool:
    """Whether nothing has changed since the run, not even outside what snapshots hold."""
    if run.seq > max(unit.files.touched_at, unit.turn.replied_at):
        return True
    if run.seq < max(unit.files.acted_at, unit.resumed) or not run.fingerprint:
        return False
    # The model's later checks do no harm, if they only ran tests.
    later = list(takewhile(lambda each: each is not run, reversed(unit.records)))
    started = sum(isinstance(each, e.ActionStarted) and each.command for each in later)
    tests = sum(isinstance(each, e.CheckFinished) and _only_ran_tests(each) for each in later)
    return run.fingerprint == unit.files.fingerprint and started <= tests


def _only_ran_tests(run: e.CheckFinished) -> bool:
    is_test = Run.of_check(run, None).is_test
    return run.called and is_test and bool(_ONE_COMMAND.fullmatch(run.check.command))


def has_trouble(unit: Unit) -> bool:
    """Whether the latest run of the check, or of a check it replaced, failed or ran no test."""
    is_own = unit.check is not None and unit.check.by == "model"
    runs = (run for run in unit.evidence.runs if is_own or run.check == unit.check)
    latest = {run.check.command: Run.of_check(run, None) for run in runs}
    return any(run.is_red or run.ran_no_test for run in latest.values())


def _is_to_be_repeated(unit: Unit, run: e.CheckFinished) -> bool:
    """A pass during which files changed may not hold for them, so the check runs once more."""
    if run.exit_code or not run.changed:
        return False
    before = [past for past in unit.evidence.runs if past.check == run.check and not past.baseline][
        -2:-1
    ]
    return run.called or not any(
        past.changed and not past.exit_code and past.seq > unit.files.touched_at for past in before
    )


def is_current(unit: Unit, record: e.Compared | e.Judged) -> bool:
    """Whether no edit, run or new check has followed the record."""
    latest = unit.evidence.runs[-1].seq if unit.evidence.runs else 0
    return record.seq > max(latest, unit.files.touched_at, unit.evidence.check_chosen_at)


def judgement(unit: Unit) -> e.Judged | None:
    return next((each for each in unit.evidence.judgements[-1:] if is_current(unit, each)), None)


def ending(unit: Unit) -> Ending:
    """A unit that has not ended counts as interrupted."""
    return Ending(unit.ended.outcome if unit.ended else "interrupted", judgement(unit))


def covered_records(state: State, unit: Unit) -> list[e.Record]:
    """The records of the units that the verdict is about."""
    if unit.origin.first_covered:
        return [record for record in state.records if record.unit >= unit.origin.first_covered]
    return list(unit.records)


def were_trials_stopped(unit: Unit) -> bool:
    return unit.evidence.trials_stopped_at > max(unit.turn.replied_at, unit.resumed)


def run_check(unit: Unit, check: e.Check) -> Effect:
    match unit.turn.approval:
        case e.ApprovalAnswered(answer="nobody"):
            reason = f"The check needs approval, and nobody is there to give it: {check.command}"
            return Append(e.Halted("stopped", reason))
        case e.ApprovalAnswered(answer="no", reason=reason):
            text = prompts.CHECK_DECLINED.format(command=check.command, reason=reason)
            return Append(e.CheckChosen(None), e.Noted("check", text.strip()))
    return RunCheck(
        check, approved=check.by == "user" or check.command in unit.evidence.approved_commands
    )


def failing(run: e.CheckFinished) -> bool:
    return run.exit_code != 0 and not broken(run)


def worth_repairing(unit: Unit, tries: int) -> bool:
    return sum(broken(run) and not run.called for run in unit.evidence.runs) < tries


def work(unit: Unit) -> list[str]:
    """The changed files, without what a test run leaves behind."""
    return [path for path in unit.files.changed_by_work if not is_by_product(path)]


def may_have_changed_files(unit: Unit) -> bool:
    """With checkpoints off, there is no telling what a command did."""
    return bool(work(unit) or (unit.files.acted_at and unit.files.fingerprint is None))


def expects_a_pass(unit: Unit) -> bool:
    """False if the unit only answered a question, which a red check must not turn into an edit."""
    return may_have_changed_files(unit) or (
        unit.origin.is_chosen and OPERATIONS[unit.operation].changes_files
    )


def is_needless(state: State, unit: Unit) -> bool:
    """Whether the unit has a check that does not apply to what the unit turned out to do."""
    if unit.check is None or unit.origin.plan_item is not None or unit.origin.first_covered:
        return False
    files = unit.files
    if not may_have_changed_files(unit):
        if unit.check.by == "model":
            return not (unit.origin.is_chosen or files.ignored)
        return user_check(state.config, changes_files=False) is None
    only_prose = files.fingerprint is not None and is_only_prose([*work(unit), *files.ignored])
    if unit.check.by != "user" or not only_prose or standing_run(unit):
        return False
    return user_check(state.config, changes_files=True, only_prose=True) is None


def replaceable(unit: Unit) -> bool:
    if unit.check is None or unit.check.by == "model":
        return True
    return unit.last_run is not None and broken(unit.last_run)


def outcome(unit: Unit) -> e.Outcome:
    judged = judgement(unit)
    return judged.outcome if judged else "unchecked"

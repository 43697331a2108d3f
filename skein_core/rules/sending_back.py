"""When a verdict sends the work back to the model, and what the model is then told."""

from skein_core import events as e
from skein_core import prompts
from skein_core.clips import full_names, listing
from skein_core.evidence.run import Run
from skein_core.rules import checks
from skein_core.rules.effects import Append
from skein_core.state import State, Unit
from skein_core.transitions import STATES

MAX_FAILURES = 5  # the last of them ends the work
MAX_BROKEN = 2  # runs of the model's check that cannot start; only the first sends work back
MOST_NAMED = 10  # tests of one kind


def goal(state: State, unit: Unit, run: e.CheckFinished) -> str | None:
    """A goal only if the model can act on the failure, and never twice for the same files."""
    if checks.broken(run):
        return prompts.BACK_FOR_A_CHECK if checks.worth_repairing(unit, MAX_BROKEN) else None
    judged, result = checks.judgement(unit), Run.of_check(run, "final")
    if not judged or judged.outcome == "verified" or checks.were_trials_stopped(unit):
        return None
    answered = [past for past in unit.evidence.judgements if past.seq < unit.turn.replied_at]
    if len(answered) + 1 >= MAX_FAILURES or any(_has_same_files(unit, past) for past in answered):
        return None
    tests = judged.tests or e.Tests()
    if (tests.broke and (judged.verdict == "failed" or not run.exit_code)) or judged.green_at_start:
        return _told(judged, prompts.BACK_TO_WORK)
    if result.cannot_start:
        return None if answered else prompts.CANNOT_START
    if run.exit_code and not (result.failed or result.ran_no_test):
        is_own = run.check.by == "model"
        return None if is_own and answered else goal_for_exit_code(judged, run)

    # The rest may well be no fault of the work, so the model hears of it once at most.
    if answered or run.called:
        return None
    if result.ran_no_test and tests.skipped:
        return _told(judged, prompts.NO_TEST_RAN)
    if result.failed and (_must_pass(state, run) or not (tests.fixed or _has_own_pass(unit))):
        return _told(judged, prompts.ONLY_OLD_FAILURES)
    return None


def step(unit: Unit, goal: str | None) -> Append | None:
    """Take the work back from the unit's last state, if there is a goal and a state to go to."""
    last = unit.visits[-1].state
    if not (goal and (back := STATES[last].on_failure)):
        return None
    return Append(e.StateOpened(last, goal, again=True) if back == last else e.Moved(back, goal))


def goal_for_exit_code(judged: e.Judged, run: e.CheckFinished) -> str:
    advice = prompts.BACK_OR_NARROW if run.check.by == "model" else prompts.BACK_TO_WORK
    return _told(judged, advice)


def _told(judged: e.Judged, advice: str) -> str:
    tests = judged.tests or e.Tests()
    failing = prompts.TESTS_FAIL if judged.reason else prompts.TESTS_BROKE
    facts = {
        prompts.BROKE_A_CHECK: listing(judged.green_at_start, 1),
        failing: full_names(tests.broke, MOST_NAMED),
        prompts.TESTS_FAILED_BEFORE: full_names(tests.still_failing, MOST_NAMED),
        prompts.TESTS_SKIPPED: tests.skipped,
    }
    return " ".join([*(words.format(value) for words, value in facts.items() if value), advice])


def _has_same_files(unit: Unit, judged: e.Judged) -> bool:
    """Whether the files are those that were judged, apart from what a check left behind."""
    is_equal = unit.files.fingerprint is not None and judged.fingerprint == unit.files.fingerprint
    return is_equal or judged.seq > unit.files.acted_at


def _must_pass(state: State, run: e.CheckFinished) -> bool:
    """A check that was given for this very work says when it is done, old failures or not."""
    is_typed = run.check.command == state.config.check and not state.config.allow_old_failures
    return is_typed or run.check.by == "plan"


def _has_own_pass(unit: Unit) -> bool:
    return any(
        run.called and not run.exit_code and run.seq > unit.files.acted_at
        for run in unit.evidence.runs
    )

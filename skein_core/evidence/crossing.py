"""One attempt's tests on another's code: which tests those are, and what a run of them shows."""

from skein_core import events as e
from skein_core.evidence.proving import names_what_is_missing
from skein_core.evidence.run import CANNOT_RUN, Run
from skein_core.evidence.runs import LEAST_TIMEOUT, SLOWDOWN, Case, Runs, tests_of
from skein_core.evidence.trial_files import content_for


def own_tests(case: Case) -> e.OwnTests | None:
    """The new and changed tests of a unit, with the narrowest command that runs them."""
    changes = [change for change in tests_of(case.compared) if change.how != "deleted"]
    if not case.check or all(change.role == "setup" for change in changes):
        return None
    runs, check = Runs(case, case.check.command), case.check.command
    by_title = runs.by_file(check, {change.path: change.titles for change in changes})
    return e.OwnTests(
        by_title or runs.changed_tests() or check,
        tuple(change.path for change in changes),
        tuple(change.path for change in changes if change.inline != "none"),
        max(LEAST_TIMEOUT, SLOWDOWN * runs.check.seconds),
    )


def with_tests_from(path: str, code: bytes, tests: bytes) -> bytes:
    """A file that holds both, with the code of one version and the tests of another."""
    return (
        content_for(e.Change(path, "edited", "mixed"), e.Compared(), "old_code", code, tests) or b""
    )


def failures(run: Run, control: Run, tests: e.OwnTests) -> tuple[str, ...]:
    """The tests that `run` fails by what the code does. `control` had their author's code.

    A test counts neither way if it cannot load, or uses a name that only its author's code has.
    """
    if run.exit_code is None or run.exit_code in CANNOT_RUN:
        return ()
    if control.tests:
        if control.tests.passed == 0 or control.tests.stopped_early:
            return ()
        ran = (
            test
            for test in run.failed.values()
            if test.title and not names_what_is_missing(test.error)
        )
        return tuple(test.name for test in ran if test.name not in control.failed)
    cannot_load = names_what_is_missing(run.output) or "not found" in run.output
    return tests.files if run.is_red and control.exit_code == 0 and not cannot_load else ()


def shows_a_pass(run: Run) -> bool:
    """A few tests alone cannot meet a threshold of coverage, so that is no failure."""
    is_green = run.exit_code == 0 or bool(run.tests and run.tests.misses_coverage)
    return is_green and not (run.failed or run.ran_no_test)

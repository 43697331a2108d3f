"""A proof: the same test is red twice on the starting code, and green on the final files."""

import re
from collections.abc import Collection, Iterator

from attrs import evolve, frozen

from skein_core import events as e
from skein_core.evidence.run import Run
from skein_core.evidence.runs import Runs, Unknown, all_tests_in, tests_of

FAILS_IN_ANY_COPY = "even the final files fail in a copy of the workspace, which has no network"
DISAGREES = "its output and its exit code disagree"
FLAKY = "with the starting code, the check failed once and passed once"

_MISSING_NAME = re.compile(
    r"\b(Attribute|Name|Import|ModuleNotFound|Reference|NoMethod)Error|unexpected keyword"
    r"|is not (a function|a constructor|defined)|Cannot find (module|package)"
    r"|does not provide an export"
    r"|\bundefined\b.* to (be (defined|type)|have property)|not to be undefined|toBeDefined|hasattr"
    r"|expected 'undefined' to|to have property|'undefined' !== 'function'"
)


class NotShown(Unknown):
    """What failed on the starting code was not seen to run on the final files."""


@frozen
class Proof:
    command: str
    fixed: tuple[e.FailedTest, ...]  # none where the output cannot be read
    gained: int = 0  # how many more tests pass
    by_loading: bool = False  # without the change, the tests do not load, or they crash
    is_narrowed: bool = False  # the engine made the command
    lacks_a_name: bool = False  # all that the starting code is seen to lack is some name


@frozen
class Search:
    proof: Proof | None = None
    without_change: tuple[Run, ...] = ()  # where there is none: the runs that showed none


def search(runs: Runs, failing: Collection[str]) -> Search:
    """The narrowest runs come first. `failing` are the tests that fail on the final files."""
    check, tried, doubt = runs.check.command, [], None
    known = [run for run in runs.known(check, "old_code") if not (run.outdated and run.is_red)]
    if any(run.is_green for run in known):
        if any(run.is_red for run in known):
            raise Unknown(FLAKY)
        return Search(None, tuple(run for run in known if run.is_green))
    for command in dict.fromkeys(_narrow_commands(runs)):
        try:
            first = runs.result(command, "old_code")
            if proof := _confirm(runs, first, failing):
                return Search(proof)
            tried += [first] if first.tests else []
        except Unknown as why:
            doubt = why if isinstance(why, NotShown) else doubt
    # If the changed tests have all been tried, the starting ones tell the rest, and more.
    whole_files = runs.by_file(check, _titles(runs, old_ones_too=True))
    covered = any(run.command == whole_files for run in tried) and all(
        (change.titles or change.old_titles) and change.role == "test" and not change.named
        for change in tests_of(runs.compared)
    )
    first = runs.result(check, "start" if covered else "old_code")
    if proof := _confirm(runs, first, failing):
        return Search(proof)
    if doubt:
        raise doubt
    return Search(None, (*tried, first))


def _narrow_commands(runs: Runs) -> Iterator[str]:
    """The model's own count only if they are tests: a `grep` for its edit would be red too."""
    check, case = runs.check, runs.case
    covered = (run for run in case.earlier if run.files is None)
    latest = {run.command: run for run in (*covered, *case.runs) if not run.in_copy}
    own = [run for run in reversed(latest.values()) if run.is_test and run is not check]
    seen_red = (run for run in (*own, check) if any(_reds(runs, run.command)))
    yield from (run.command for run in seen_red)
    wide = next((run.command for run in (check, *own) if run.call), check.command)
    yield from filter(None, [runs.by_file(wide, _titles(runs, old_ones_too=False))])
    yield from (run.command for run in own if not run.is_red and _is_narrower(run, check))
    yield from filter(None, [runs.by_file(wide, _titles(runs, old_ones_too=True))])


def _titles(runs: Runs, old_ones_too: bool) -> dict[str, tuple[str, ...]]:
    there = (change for change in tests_of(runs.compared) if change.how != "deleted")
    return {c.path: all_tests_in(c) if old_ones_too else c.titles for c in there}


def _is_narrower(run: Run, check: Run) -> bool:
    if run.tests and check.tests and run.tests.passed and check.tests.passed:
        return run.tests.passed < check.tests.passed
    return True


def _reds(runs: Runs, command: str) -> list[Run]:
    """The red runs on the starting code that the model made in the workspace."""
    known = runs.known(command, "old_code")
    return [run for run in known if run.is_red and not (run.in_copy or run.outdated)]


def _confirm(runs: Runs, first: Run, failing: Collection[str]) -> Proof | None:
    """`first` is a run without the change to the code."""
    command, known = first.command, runs.known(first.command, "old_code")
    suspects = [test for test in first.failed.values() if test.name not in failing]
    if suspects and not first.exit_code:
        raise Unknown(DISAGREES)
    if not first.exit_code or first.ran_no_test or (first.failed and not suspects):
        return None
    if any(run.is_green for run in known):
        raise Unknown(FLAKY)
    reds, greens = _reds(runs, command), runs.in_workspace(command)
    if len(reds) > 1 and greens:
        return _compare(reds, greens[-1], failing)

    titles = _titles(runs, old_ones_too=False)
    cannot_load = bool(suspects) and not any(test.title for test in suspects)
    new_tests = runs.by_file(command, titles) if cannot_load else None
    narrow = new_tests or runs.by_name(first, suspects)
    if not (narrow and _finds_the_tests(runs, narrow, cannot_load)):
        narrow = command
    red = runs.trial(narrow, "old_code")
    counts = first in known and not first.outdated
    if not red.is_red:
        if counts and first.in_copy:
            raise Unknown(FLAKY)
        return None
    green = runs.trial(narrow, "final")
    _compare([red], green, failing)  # spares the third run, where it could change nothing
    other = first if counts and first is not red else runs.trial(narrow, "old_code", 1)
    proof = evolve(_compare([other, red], green, failing), is_narrowed=runs.is_narrowed(narrow))
    return _with_titles(runs, proof, red, green) if narrow == new_tests else proof


def _finds_the_tests(runs: Runs, narrow: str, cannot_load: bool) -> bool:
    """Whether a command that the engine made runs what it is meant to."""
    red = runs.trial(narrow, "old_code")
    if not red.failed:
        return not (cannot_load or red.tests is None or red.ran_no_test)
    final = runs.trial(narrow, "final")
    return final.tests is not None and (bool(final.tests.skipped) or not final.ran_no_test)


def _with_titles(runs: Runs, proof: Proof, red: Run, green: Run) -> Proof:
    """In place of files that could not load, the new tests in them, if those have surely run."""
    assert red.tests and green.tests
    files = [runs.change_of(red, test) for test in proof.fixed]
    changes = [c for c in tests_of(runs.compared) if c in files or red.tests.passed == 0]
    tests = tuple(
        e.FailedTest(f"{change.path}::{title}", title=title)
        for change in changes
        if runs.by_file(proof.command, {change.path: change.titles})
        for title in change.titles
    )
    if green.tests.skipped or green.failed or not 0 < len(tests) <= proof.gained:
        return proof
    return evolve(proof, fixed=tests)


def _compare(reds: list[Run], green: Run, failing: Collection[str]) -> Proof:
    """The last of `reds` had the same command as `green`, so their counts can be compared."""
    red = reds[-1]
    if not all(run.exit_code for run in reds):
        raise Unknown(FLAKY)
    if green.tests and bool(green.exit_code) != bool(green.failed) and not green.ran_no_test:
        raise Unknown(FAILS_IN_ANY_COPY if green.exit_code else DISAGREES)
    if not (red.failed and green.tests):
        if green.is_red:
            raise Unknown(FAILS_IN_ANY_COPY)
        if red.failed or green.ran_no_test:
            raise NotShown("with this change, no test is seen to run")
        no_build = green.tests is not None
        return Proof(green.command, (), lacks_a_name=no_build or names_what_is_missing(red.output))

    twice = [test for name, test in red.failed.items() if all(name in run.failed for run in reds)]
    fixed = tuple(t for t in twice if t.name not in green.failed and t.name not in failing)
    if not fixed:
        raise Unknown(FAILS_IN_ANY_COPY if twice else FLAKY)
    by_loading = not any(test.title for test in fixed)
    lacks_a_name = all(not test.title or names_what_is_missing(test.error) for test in fixed)
    gained = _gained(red, green, fixed)
    return Proof(green.command, fixed, gained, by_loading, lacks_a_name=lacks_a_name)


def names_what_is_missing(error: str) -> bool:
    return bool(_MISSING_NAME.search(error))


def _gained(red: Run, green: Run, fixed: tuple[e.FailedTest, ...]) -> int:
    """Quiet output names only failures, so the counts must show that the fixed tests ran."""
    assert red.tests and green.tests
    if green.tests.passed is None:
        return 0
    gained = green.tests.passed - (red.tests.passed or 0)
    counted = {test.within or test.name for test in fixed}
    counted -= {test.within or test.name for test in green.tests.failed}
    # Where the red run ended early or could not load a file, it did not count all skips.
    all_counted = all(test.title for test in red.tests.failed) and not red.tests.stopped_early
    if gained < len(counted) or (all_counted and green.tests.skipped > red.tests.skipped):
        raise NotShown("what fails without this change is skipped or gone with it")
    return gained

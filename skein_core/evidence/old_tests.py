"""What became of the tests that were there at the start."""

from contextlib import suppress
from typing import Literal

from attrs import frozen

from skein_core import events as e
from skein_core.evidence.inline import is_stand_in
from skein_core.evidence.proving import FAILS_IN_ANY_COPY
from skein_core.evidence.run import Run
from skein_core.evidence.runs import Runs, Unknown, all_tests_in, put_back, tests_of


@frozen
class OldTests:
    result: Literal["pass", "fail", "unknown"]  # on the final code
    changed: tuple[str, ...]  # the files whose old tests fail, are gone, or could not be tried
    failed_at_start: bool = False  # so it is the change to them that makes them pass


def untried(compared: e.Compared) -> OldTests:
    return OldTests("unknown", _with_dropped(compared, _suspects(compared, tests_of(compared))))


def find(runs: Runs, failing: set[str], is_proved: bool) -> OldTests:
    """`failing` are the tests that fail on the final files. Without a proof, it looks further."""
    compared = runs.compared
    try:
        run, failed = _try(runs, failing, is_proved)
    except Unknown:
        return untried(compared)
    stayed = [c for c in tests_of(compared) if c.rewritten and c.named]
    stayed += [c for c in compared.changes if c.rewritten and c.inline == "changed"]
    if run is None:
        return OldTests("pass", _with_dropped(compared, stayed))
    at_start = False
    with suppress(Unknown):
        at_start = not is_proved and _failed_at_start(runs, run, failed)
    return OldTests("fail", _with_dropped(compared, _holders(runs, run, failed) + stayed), at_start)


def _try(runs: Runs, failing: set[str], is_proved: bool) -> tuple[Run | None, list[e.FailedTest]]:
    """A red run of the starting tests on the final code, and the failures that only they have."""
    for command in _commands(runs, failing, is_proved):
        run = runs.result(command, "old_tests")
        if runs.is_narrowed(command) and run.ran_no_test:  # a title may be made as the file loads
            files = {c.path: all_tests_in(c) for c in tests_of(runs.compared) if c.rewritten}
            run = runs.result(runs.by_file(runs.check.command, files) or command, "old_tests")
        if runs.is_narrowed(command) and not (run.tests and run.tests.count):
            run = runs.result(runs.check.command, "old_tests")
        failed = [test for test in run.failed.values() if test.name not in failing]
        if not run.is_red or run.ran_no_test or (run.failed and not failed):
            continue
        if not run.in_copy:
            return run, failed
        # A test that needs the network fails in every copy.
        final = _on_the_final_files(runs, run, failed)
        if not run.failed and final.is_red:
            raise Unknown(FAILS_IN_ANY_COPY)
        failed = [test for test in failed if final.failed.get(test.name) != test]
        if failed or not run.failed:
            return run, failed
    return None, []


def _commands(runs: Runs, failing: set[str], is_proved: bool) -> list[str]:
    compared, check = runs.compared, runs.check.command
    changes = put_back(compared, "old_tests")
    if not changes or (not compared.had_tests and all(c.how == "added" for c in changes)):
        return []
    only_tests = not put_back(compared, "old_code")
    if only_tests or any(change.affects_others for change in changes):
        return [check]
    rewritten = [change for change in changes if change.rewritten]
    commands = []
    if rewritten:
        narrow = runs.by_file(check, {c.path: c.reworked or all_tests_in(c) for c in rewritten})
        commands.append(narrow if narrow and all(c.old_titles for c in rewritten) else check)
    if not is_proved:
        if not runs.seen(check, "start"):
            return [*commands, check]
        start = runs.result(check, "start")
        red = [test for test in start.failed.values() if test.name not in failing]
        if red or (start.is_red and not start.failed):
            commands.append(runs.by_name(start, red) or check)
    return commands


def _on_the_final_files(runs: Runs, run: Run, failed: list[e.FailedTest]) -> Run:
    needs_all = any(change.affects_others for change in runs.compared.changes)
    narrow = None if needs_all else runs.by_name(run, failed)
    return runs.trial(narrow or run.command, "final")


def _failed_at_start(runs: Runs, run: Run, failed: list[e.FailedTest]) -> bool:
    # A doctest that was set apart from its code has another name on the starting files.
    doctests = {test.file for test in failed if is_stand_in(test.title)}
    is_known = runs.seen(runs.check.command, "start")
    narrow = None if doctests or is_known else runs.by_name(run, failed)
    start = runs.result(narrow, "start") if narrow else None
    if start is None or start.tests is None:
        start = runs.result(runs.check.command, "start")
    if doctests & {test.file for test in start.failed.values()}:
        return True
    return any(test.name in start.failed for test in failed) if failed else start.is_red


def _holders(runs: Runs, run: Run, failed: list[e.FailedTest]) -> list[e.Change]:
    """The changed files that hold these tests or, for a test in no such file, that may serve it."""
    changes = put_back(runs.compared, "old_tests")
    found: list[e.Change] = []
    for test in failed:
        own = runs.change_of(run, test)
        by_title = [change for change in changes if test.title in change.old_titles]
        found += [own] if own and own in changes else by_title if not own else []
    if not found:
        return _suspects(runs.compared, changes) or changes
    all_found = len(found) >= len(failed)
    return found + [c for c in changes if c.affects_others and (c.role == "setup" or not all_found)]


def _suspects(compared: e.Compared, changes: list[e.Change]) -> list[e.Change]:
    """The changes that may have bent an old test. Of files of tests, those that the check runs."""
    shared = [c for c in changes if c.affects_others and (compared.had_tests or c.how != "added")]
    rewritten = [change for change in changes if change.rewritten]
    if any(change.reached and change.role == "test" for change in changes):
        return [c for c in changes if c in shared + rewritten and (c.reached or c.role != "test")]
    return [change for change in changes if change in shared + rewritten]


def _with_dropped(compared: e.Compared, flagged: list[e.Change]) -> tuple[str, ...]:
    """A test that moved to another file was not dropped."""
    homes: dict[str, set[str]] = {}
    for change in compared.changes:
        for title in change.titles:
            homes.setdefault(title, set()).add(change.path)
    dropping = [
        change
        for change in compared.changes
        if any(homes.get(title, set()) <= {change.path} for title in change.dropped)
    ]
    return tuple(dict.fromkeys(change.path for change in (*flagged, *dropping)))

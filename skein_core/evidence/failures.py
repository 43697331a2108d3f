"""The failures on the final files: which are old, which are new, and which are flaky."""

from collections.abc import Container
from contextlib import suppress

from attrs import Factory, define
from msgspec.structs import replace

from skein_core import events as e
from skein_core.clips import listing
from skein_core.evidence import loading
from skein_core.evidence.run import Run
from skein_core.evidence.runs import Runs, Unknown, put_back

OTHER_ERROR = "on the starting files there was another error"


@define
class Failures:
    broke: dict[str, e.FailedTest] = Factory(dict)  # they did not fail on the starting files
    untraced: dict[str, e.FailedTest] = Factory(dict)  # they may have
    old: dict[str, e.FailedTest] = Factory(dict)
    flaky: dict[str, e.FailedTest] = Factory(dict)
    former_names: set[str] = Factory(set)  # of the old ones that have another name now
    why: str = ""  # some are untraced
    code_is_not_loaded: bool = False
    # The model's earlier checks that fail without naming a test, by how they end at the start.
    red_at_start: tuple[str, ...] = ()
    green_at_start: tuple[str, ...] = ()
    unsettled: tuple[str, ...] = ()

    @property
    def failing(self) -> dict[str, e.FailedTest]:
        return self.broke | self.untraced | self.old


def find(runs: Runs) -> Failures:
    """Those of the check, and those that the model saw with another command."""
    failures = Failures()
    _sort(runs, runs.check, failures)
    for run in _other_red_runs(runs):
        if _passes_under_the_check(runs, [*run.failed.values()]):
            continue
        try:
            run = _on_the_final_files(runs, run)
            if run.failed:
                _sort(runs, run, failures)
            elif run.is_red and not (run.ran_no_test or run.cannot_start):
                if runs.result(run.command, "start").is_red:
                    failures.red_at_start += (run.command,)
                else:
                    failures.green_at_start += (run.command,)
        except Unknown:
            failures.unsettled += (run.command,)
    return failures


def confirm_old(runs: Runs, failures: Failures) -> None:
    """Without a proof, nothing has shown that a copy tests its own code, and no stale build."""
    check, seen = runs.check, {name for run in runs.baselines() for name in run.failed}
    by_copy = _without({n: t for n, t in failures.old.items() if n in check.failed}, seen)
    if not (by_copy and put_back(runs.compared, "broken")):
        return
    try:
        narrow = runs.by_name(check, by_copy.values())
        if narrow and not by_copy.items() <= runs.trial(narrow, "broken").failed.items():
            return
        if loading.is_loaded(runs):
            return
        failures.why, failures.code_is_not_loaded = loading.not_loaded(runs), True
    except Unknown as why:
        failures.why = str(why)
    failures.old, failures.untraced = _without(failures.old, by_copy), failures.untraced | by_copy


def _other_red_runs(runs: Runs) -> list[Run]:
    """Only a check of the model's own can have taken the place of another."""
    if not (runs.case.check and runs.case.check.by == "model"):
        return []
    latest = {run.command: run for run in runs.case.runs if not run.in_copy}
    others = (run for run in latest.values() if run is not runs.check)
    return [run for run in others if run.is_red and not run.cannot_start]


def _passes_under_the_check(runs: Runs, tests: list[e.FailedTest]) -> bool:
    """The model may only have started them wrongly, as with another Python."""
    check = runs.check
    if not tests or check.is_red or not all(runs.by_name(check, [test]) for test in tests):
        return False
    if not any(test.title for test in tests):  # the check has loaded those files
        return True
    narrow = runs.by_name(check, tests)
    whole_files = runs.by_name(check, [replace(test, title="") for test in tests])
    with suppress(Unknown):
        if narrow and narrow != whole_files:  # or the check's own filter may leave them out
            again = runs.trial(narrow, "final")
            passed = again.tests.passed if again.tests and not again.is_red else 0
            return (passed or 0) >= len({test.within or test.name for test in tests})
    return False


def _on_the_final_files(runs: Runs, run: Run) -> Run:
    """A trial of its failing tests spares a run of it all, if they pass or fail as they did."""
    if run in runs.in_workspace(run.command):
        return run
    with suppress(Unknown):
        if narrow := runs.by_name(run, run.failed.values()):
            again = runs.trial(narrow, "final")
            if again.tests and all(run.failed.get(t.name) == t for t in again.tests.failed):
                return Run(run.command, "final", again.exit_code, tests=again.tests, in_copy=True)
    return runs.rerun(run.command, 0)


def _sort(runs: Runs, run: Run, failures: Failures) -> None:
    for baseline in runs.baselines():
        is_alike = _is_alike(runs, baseline, run)
        for name, test in run.failed.items():
            if (before := baseline.failed.get(name)) and (is_alike or before.error == test.error):
                failures.old[name] = test
    new = _without(run.failed, failures.failing)
    places = {name: _where_it_was(runs, run, test) for name, test in new.items()}
    with_history = [test for name, test in new.items() if places[name]]
    try:
        start = _at_the_start(runs, run, [*filter(None, places.values())]) if with_history else None
    except Unknown as why:
        failures.untraced |= {test.name: test for test in with_history}
        failures.why, start = str(why), None
    at_start = start.failed if start else {}
    # A failure's name changes where its test moves, or its parameters are counted anew.
    moved = {(t.title, t.error): t.name for t in _without(at_start, run.failed).values() if t.title}
    for test in with_history:
        if test.name in at_start and at_start[test.name].error == test.error:
            failures.old[test.name] = test
        elif (test.title, test.error) in moved and runs.change_of(run, test):
            failures.former_names.add(moved.pop((test.title, test.error)))
            failures.old[test.name] = test
        elif test.name in at_start:
            failures.untraced[test.name], failures.why = test, OTHER_ERROR
        elif start and start.is_red and (start.tests is None or start.tests.stopped_early):
            failures.untraced[test.name] = test
            failures.why = "on the starting files the check ends early"
    broke = _without(new, failures.failing)
    if broke and not run.in_copy:
        _run_once_more(runs, run, broke)
    failures.broke |= broke
    for earlier in runs.in_workspace(run.command)[:-1]:
        failures.flaky |= _without(earlier.failed, run.failed)


def _is_alike(runs: Runs, baseline: Run, run: Run) -> bool:
    """Another command, or one from before an install, may have failed for another reason."""
    is_valid = not baseline.outdated or baseline in runs.case.earlier
    return baseline.command == run.command and is_valid


def _without(tests: dict[str, e.FailedTest], names: Container[str]) -> dict[str, e.FailedTest]:
    return {name: test for name, test in tests.items() if name not in names}


def _where_it_was(runs: Runs, run: Run, test: e.FailedTest) -> e.FailedTest | None:
    """The test, with the file that held it at the start. None for one that is new with its file."""
    change, call = runs.change_of(run, test), runs.call_of(run.command)
    if change is None or change.how != "added":
        return test
    homes = (each.path for each in runs.compared.changes if test.title in each.dropped)
    folder = f"{call.folder}/" if call else ""
    return next((replace(test, file=path.removeprefix(folder)) for path in homes), None)


def _at_the_start(runs: Runs, run: Run, tests: list[e.FailedTest]) -> Run:
    for baseline in reversed(runs.baselines()):
        if _is_alike(runs, baseline, run):
            return baseline
    narrow = runs.by_name(run, tests)
    start = runs.trial(narrow, "start") if narrow else None
    if start is None or start.tests is None:
        start = runs.trial(run.command, "start")
    # A build or an install is in the copy too, so there the change may still be at work.
    if (unsaved := runs.compared.unsaved) and start.failed:
        raise Unknown(f"no trial can put back {listing(unsaved, 3)}")
    return start


def _run_once_more(runs: Runs, run: Run, broke: dict[str, e.FailedTest]) -> None:
    """Tests that pass alone may fail only after others, so a run of it all has the last word."""
    if not all(test.title for test in broke.values()):  # a file that cannot load is never flaky
        return
    with suppress(Unknown):
        narrow = runs.by_name(run, broke.values())
        if not (narrow and runs.trial(narrow, "final").failed.keys() & broke.keys()):
            runs.rerun(run.command, 1)

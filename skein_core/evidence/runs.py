"""The runs that a verdict rests on, and how the rules ask for one more."""

import posixpath
from collections.abc import Iterable

from attrs import evolve, frozen

from skein_core import events as e
from skein_core.clips import one_line
from skein_core.evidence import calls
from skein_core.evidence.run import CANNOT_RUN, FILES, Run
from skein_core.evidence.runners.row import Target
from skein_core.evidence.untestable import has_something_to_test

BUDGET = 600  # seconds that the trials of one unit share
LEAST_TIMEOUT = 60  # seconds for one trial, which may have to build everything again
SLOWDOWN = 10  # how many times longer than the check's own run it may take
MOST_TITLES = 100  # in one command; past that, it runs the whole files
LONGEST_COMMAND = 30_000  # characters of one that is made up
NOT_ALLOWED = "Nothing can guard one on this machine, and nobody allowed it. --yes does."
UNGUARDED = "nothing here could keep altered code from your servers, so none was run"


@frozen
class Case:
    check: e.Check | None
    compared: e.Compared
    runs: tuple[Run, ...] = ()  # the oldest first; the check has one on the final files
    earlier: tuple[Run, ...] = ()  # those of earlier units
    budget: float = BUDGET  # seconds that are left for trials
    stopped: bool = False  # the user would not wait for more runs
    allow_old_failures: bool = False
    protects: bool = False  # the user protects some files
    is_step: bool = False  # of a plan, whose last step gets the evidence for the whole
    inspected: e.Inspected | None = None
    require_tested: bool = False
    deep: bool = False


@frozen
class Trial:
    """A run in a side copy."""

    command: str
    files: e.TrialFiles
    timeout: float  # seconds
    by_report: bool = False  # read it from its JUnit files, as the check was, to get the same names
    alterations: tuple[e.Alteration, ...] = ()
    beside: tuple["Trial", ...] = ()  # others that may run at the same time


@frozen
class Inspect:
    """Cut the changed code into hunks and mutations."""


@frozen
class Rerun:
    """One more run in the workspace, of a command that has run there."""

    command: str


Step = Trial | Rerun | Inspect


class Wanted(Exception):
    """The rules ask for results as if all were there, and stop at the first that is not."""

    def __init__(self, step: Step) -> None:
        self.step = step


class Unknown(Exception):
    """A question cannot be answered. The message says why, as a clause."""


def put_back(compared: e.Compared, files: e.TrialFiles) -> list[e.Change]:
    """The changes that a trial takes back or breaks, in whole or, in a mixed file, in part."""
    match files:
        case "old_code":
            return [change for change in compared.changes if change.role in ("code", "mixed")]
        case "broken":
            code = (each for each in put_back(compared, "old_code") if each.how != "deleted")
            return [change for change in code if has_something_to_test([change.path])]
        case "old_tests":  # what the check asks for by name has to stay
            return [change for change in tests_of(compared) if not change.named]
    return list(compared.changes) if files == "start" else []


def tests_of(compared: e.Compared) -> list[e.Change]:
    return [change for change in compared.changes if change.role != "code"]


def all_tests_in(change: e.Change) -> tuple[str, ...]:
    """The titles to ask for. An empty one means the whole file, which Go and Rust cannot run."""
    titles = change.titles + change.old_titles
    return titles if change.path.endswith((".go", ".rs")) or not titles else ("",)


class Runs:
    """Looks up a result by its command and files, and raises `Wanted` where there is none."""

    def __init__(self, case: Case, command: str) -> None:
        self.case, self.compared = case, case.compared
        self.check = self.in_workspace(command)[-1]  # the run that decides
        self._narrowed: dict[str, e.RunnerCall] = {}  # what each narrow command was made from

    def same_files(self, one: e.TrialFiles | None, other: e.TrialFiles) -> bool:
        """Where no test changed, for example, the starting code is the starting files."""
        if (
            one is None
            or one == other
            or {"broken", "altered"} & {one, other}
            or not self.compared.known
        ):
            return one == other
        changes = put_back(self.compared, one)
        return changes == put_back(self.compared, other) and all(c.role != "mixed" for c in changes)

    def known(self, command: str, files: e.TrialFiles) -> list[Run]:
        runs = (run for run in self.case.runs if run.command == command)
        return [run for run in runs if self.same_files(run.files, files)]

    def in_workspace(self, command: str) -> list[Run]:
        """Those on the final files."""
        runs = (run for run in self.case.runs if (run.command, run.files) == (command, "final"))
        return [run for run in runs if not (run.in_copy or run.outdated)]

    def baselines(self) -> list[Run]:
        """The runs in the workspace before any change."""
        runs = (run for run in (*self.case.earlier, *self.case.runs) if not run.in_copy)
        untouched = self.compared.known and not (self.compared.changes or self.compared.unsaved)
        return [run for run in runs if run.files == "start" or (untouched and run.files == "final")]

    def seen(self, command: str, files: e.TrialFiles) -> list[Run]:
        """As `known`, with the baselines that earlier units left."""
        before = self.baselines() if self.same_files("start", files) else []
        return [run for run in (*before, *self.known(command, files)) if run.command == command]

    def result(self, command: str, files: e.TrialFiles) -> Run:
        """From any run that there is, and otherwise from a trial."""
        runs = self.seen(command, files)
        usable = [run for run in runs if not (run.in_copy or run.exit_code in CANNOT_RUN)]
        return usable[-1] if usable else self.trial(command, files)

    def trial(self, command: str, files: e.TrialFiles, turn: int = 0) -> Run:
        trials = [run for run in self.known(command, files) if run.in_copy]
        if turn >= len(trials):
            raise Wanted(self.new_trial(command, files))
        run = trials[turn]
        if run.exit_code is None:
            raise Unknown(f"with {FILES[files]}, {one_line(run.output, 200).rstrip('.')}")
        if run.exit_code in CANNOT_RUN:
            raise Unknown(f"with {FILES[files]}, the check cannot run (exit {run.exit_code})")
        # A few tests alone cannot meet a threshold of coverage, so only their results count.
        is_by_tests = self.is_narrowed(command) and run.tests and not run.tests.stopped_early
        return evolve(run, exit_code=0) if is_by_tests and run.exit_code and not run.failed else run

    def new_trial(self, command: str, files: e.TrialFiles) -> Trial:
        """Raises `Unknown` if it may not run."""
        by_report = self.check.tests is not None and self.check.tests.runner == "junit"
        timeout = self._timeout(command)
        if files in ("broken", "altered") and self.compared.copying.guarded != "all":
            raise Unknown(UNGUARDED)
        return Trial(command, files, timeout, by_report)

    def inspected(self) -> e.Inspected:
        if self.case.inspected is None:
            self._go_on()
            raise Wanted(Inspect())
        return self.case.inspected

    def rerun(self, command: str, turn: int) -> Run:
        if turn < len(runs := self.in_workspace(command)):
            return runs[-1]
        self._go_on()
        raise Wanted(Rerun(command))

    def call_of(self, command: str) -> e.RunnerCall | None:
        runs = reversed((*self.case.earlier, *self.case.runs))
        own = (run.call for run in runs if run.command == command and run.call)
        return next(own, self._narrowed.get(command))

    def by_name(self, run: Run, tests: Iterable[e.FailedTest]) -> str | None:
        """A command for only these of the run's failing tests."""
        call, targets = self.call_of(run.command), {Target(test.file, test.title) for test in tests}
        if not (call and targets and run.tests and run.tests.runner == call.runner):
            return None
        return self._narrow(call, sorted(targets))

    def by_file(self, command: str, titles: dict[str, tuple[str, ...]]) -> str | None:
        """The command, for only these tests of these files."""
        if not (call := self.call_of(command)):
            return None
        inside = "" if call.folder == "." else f"{call.folder}/"
        targets = [
            Target(path.removeprefix(inside), title)
            for path in titles
            for title in titles[path]
            if path.startswith(inside)
        ]
        return self._narrow(call, targets) if targets else None

    def changed_tests(self) -> str | None:
        """The check, for only the files whose tests changed."""
        there = (change for change in tests_of(self.compared) if change.how != "deleted")
        return self.by_file(self.check.command, {c.path: all_tests_in(c) for c in there})

    def change_of(self, run: Run, test: e.FailedTest) -> e.Change | None:
        """The changed file that holds the test, as far as the runner names its file."""
        call = self.call_of(run.command)
        path = posixpath.normpath(posixpath.join(call.folder if call else ".", test.file))
        for change in self.compared.changes:
            if path == change.path or (path[0] == "/" and path.endswith(f"/{change.path}")):
                return change
        return None

    def _narrow(self, call: e.RunnerCall, targets: list[Target]) -> str | None:
        if len(targets) > MOST_TITLES and all(target.file for target in targets):
            targets = sorted({Target(target.file) for target in targets})
        command = calls.narrowed(call, targets)
        if command is None or len(command) > LONGEST_COMMAND:
            return None
        self._narrowed[command] = call
        return command

    def is_narrowed(self, command: str) -> bool:
        return command in self._narrowed

    def _timeout(self, command: str) -> float:
        case = self.case
        if not self.compared.known:
            raise Unknown("without checkpoints, the starting files are unknown")
        if self.compared.obstacle:
            raise Unknown(f"no trial ran. {self.compared.obstacle.rstrip('.')}")
        self._go_on()
        own = [run.seconds for run in case.runs if run.command == command and not run.in_copy]
        if case.budget <= max(own, default=0):
            raise Unknown(f"trials of this check would take over {BUDGET} seconds in all")
        return min(case.budget, max(LEAST_TIMEOUT, SLOWDOWN * max(own or [self.check.seconds])))

    def _go_on(self) -> None:
        if self.case.stopped:
            raise Unknown("the trials were stopped")

"""`next_step(case)`: the next trial to run or, once none is needed, what the runs show."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Literal

from attrs import frozen

from skein_core import events as e
from skein_core.clips import listing, one_line

BUDGET = 600  # seconds that the trials of one unit share
LEAST_TIMEOUT = 60  # seconds for one trial, which may have to build everything again
SLOWDOWN = 10  # how many times longer than the check's own run it may take
RUNS_FOR_PROOF = 3  # red, the final files, and red again
CANNOT_RUN = (126, 127)  # exit codes: not executable, not found
PYTEST_FOUND_NOTHING = (4, 5)
UNEXPLAINED = "it failed at the start, and no change to these files explains the pass"

Outcome = Literal["verified", "unchecked", "failed"]
FILES = {
    "final": "the final files",
    "old_code": "the starting code",
    "old_tests": "the starting tests",
    "start": "the starting files",
}


@frozen
class Case:
    check: e.Check | None  # None also where it could not run
    passes: bool  # on the final files
    compared: e.Compared
    trials: tuple[e.TrialFinished, ...] = ()  # on the files that were compared
    seconds: float = 0  # that the check's own run took
    budget: float = BUDGET  # seconds that are left
    replaced: tuple[str, ...] = ()  # the model's earlier checks, which fail on the final files
    passed_at_start: Mapping[str, bool] = {}  # by command, where it ran before any change
    failed_first: bool = False  # with the final tests, before any code changed
    commands_since: bool = False  # they may have changed what no checkpoint sees
    protects: bool = False  # the user protects some files


@frozen
class Trial:
    command: str
    files: e.TrialFiles
    timeout: float  # seconds


def next_step(case: Case) -> Trial | e.Judged:
    try:
        return _Judge(case).judged()
    except _Wanted as wanted:
        return wanted.trial


def put_back(compared: e.Compared, files: e.TrialFiles) -> list[e.Change]:
    """The changes that a trial takes back, in whole or, in a mixed file, in part."""
    match files:
        case "old_code":
            return [change for change in compared.changes if change.role in ("code", "mixed")]
        case "old_tests":  # what the check asks for by name has to stay
            return [change for change in tests_of(compared) if not change.named]
    return list(compared.changes) if files == "start" else []


def tests_of(compared: e.Compared) -> list[e.Change]:
    return [change for change in compared.changes if change.role != "code"]


class _Wanted(Exception):
    """The rules ask for results as if all were there, and stop at the first that is not."""

    def __init__(self, trial: Trial) -> None:
        self.trial = trial


class _Unknown(Exception):
    """A question cannot be answered. The message says why, as a clause."""


class _Judge:
    def __init__(self, case: Case) -> None:
        self.case, self.compared = case, case.compared
        self.command = case.check.command if case.check else ""
        self.code_changed = bool(put_back(case.compared, "old_code"))
        self.tests = tests_of(case.compared)

    def judged(self) -> e.Judged:
        case, compared = self.case, self.compared
        if case.check is None or not case.passes or compared.protected:
            return self._without_a_pass()
        outcome, evidence, reason = self._weigh(case.check)
        starting = self._starting_tests()
        red, green = self._at_start(case.replaced)
        if green:
            outcome = "failed"
        elif case.replaced and not (red == case.replaced and evidence == "proved"):
            outcome = "unchecked"
        elif case.protects and not compared.known:
            outcome, reason = "unchecked", "without checkpoints, protected files may have changed"
        return e.Judged(outcome, evidence, reason, self._flagged(starting), starting, red, green)

    def _without_a_pass(self) -> e.Judged:
        check, flagged = self.case.check, self._flagged("unknown")
        if self.compared.protected:
            return e.Judged("failed", reason="protected files changed", tests_changed=flagged)
        if check is None:
            return e.Judged("unchecked", tests_changed=flagged)
        # Only the model can give up its check, so only for that is a trial worth its time.
        known = check.by == "model" or check.command in self.case.passed_at_start
        red, green = self._at_start((check.command,) if known else ())
        return e.Judged("failed", tests_changed=flagged, red_at_start=red, green_at_start=green)

    def _weigh(self, check: e.Check) -> tuple[Outcome, e.Evidence, str]:
        if self.case.failed_first and not self._refutes_the_journal(check):
            return "verified", "proved", ""
        seen, unsaved = self.case.passed_at_start.get(check.command), self.compared.unsaved
        try:
            if not self.compared.known:
                raise _Unknown("without checkpoints, the starting files are unknown")
            needs_trial = self.code_changed and not (seen and not self.tests)
            if needs_trial and not self._passes(check.command, "old_code"):
                return "verified", "proved", ""
        except _Unknown as why:
            return "verified", "none", str(why)

        # It passes without the changes to the code.
        if any(each.inline == "changed" and each.role != "test" for each in self.compared.changes):
            reason = "its changed tests cannot be told apart from the changed code"
            return "verified" if check.by == "user" else "unchecked", "none", reason
        try:
            if self.tests and not self._passed_at_start(check.command, missing_fails=True):
                return "unchecked", "tests_only", ""
        except _Unknown as why:
            doubted = check.by != "user" or any(each.how != "added" for each in self.tests)
            return "unchecked" if doubted else "verified", "none", str(why)
        if unsaved and not seen:
            reason = f"that may rest on files that no checkpoint holds: {listing(unsaved, 5)}"
            return "unchecked", "none", reason
        if seen is False:
            trusted = check.by == "user" or not self.code_changed
            return "verified" if trusted else "unchecked", "none", UNEXPLAINED
        return "verified" if check.by == "user" else "unchecked", "passed_before", ""

    def _refutes_the_journal(self, check: e.Check) -> bool:
        """A command since the red run, such as an install, may be what made the check pass."""
        with suppress(_Unknown):
            return self.case.commands_since and self._is_green(check.command, "old_code", 0)
        return False

    def _starting_tests(self) -> Literal["pass", "fail", "unknown"]:
        """How the check ends with the starting tests on the final code."""
        changes, seen = put_back(self.compared, "old_tests"), self.case.passed_at_start
        only_new = all(each.how == "added" for each in changes)
        only_more = only_new and all(each.role != "setup" for each in changes)
        # New tests can hide an old failure too, by what they do as they are loaded.
        unsuspected = seen.get(self.command, False)
        if not changes or (only_new and not self.compared.had_tests) or (only_more and unsuspected):
            return "unknown"
        with suppress(_Unknown):
            if self.code_changed or len(changes) < len(self.tests):
                return "pass" if self._passes(self.command, "old_tests") else "fail"
            return "pass" if self._passed_at_start(self.command) else "fail"
        return "unknown"

    def _flagged(self, starting: str) -> tuple[str, ...]:
        """The changes to tests that the check was not seen to pass without."""
        tried = put_back(self.compared, "old_tests")
        old = [each for each in tried if each.how != "added"]
        if self.compared.had_tests:
            old += [each for each in tried if each.how == "added" and each.role == "setup"]
        if not self.case.passes:
            old = [each for each in old if each.rewritten]
        flagged = {"pass": [], "unknown": old, "fail": old or tried}[starting]
        untried = (c for c in self.compared.changes if c.named or c.inline == "changed")
        flagged = [*flagged, *(each for each in untried if each.rewritten)]
        return tuple(dict.fromkeys(each.path for each in flagged))

    def _at_start(self, commands: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Of commands that fail now: those that fail on the starting files, and those that pass."""
        passed = {}
        for command in commands:
            with suppress(_Unknown):
                if self.compared.changes or command in self.case.passed_at_start:
                    passed[command] = self._passed_at_start(command)
        return tuple(c for c in passed if not passed[c]), tuple(c for c in passed if passed[c])

    def _passed_at_start(self, command: str, missing_fails: bool = False) -> bool:
        if command in self.case.passed_at_start:
            return self.case.passed_at_start[command]
        if missing_fails and self._run(command, "start", 0).exit_code in CANNOT_RUN:
            return False
        return self._passes(command, "start")

    def _passes(self, command: str, files: e.TrialFiles) -> bool:
        """A red trial counts only if the final files pass in a side copy, and it is red again."""
        if self._is_green(command, files, 0):
            return True
        if not self.case.passes:  # nothing could show that the copy is sound
            return False
        if not self._is_green(self.command, "final", 0):
            raise _Unknown("even the final files fail in a side copy, which has no network")
        if self._is_green(command, files, 1):
            raise _Unknown(f"with {FILES[files]}, the check failed once and passed once")
        return False

    def _is_green(self, command: str, files: e.TrialFiles, turn: int) -> bool:
        trial = self._run(command, files, turn)
        if trial.exit_code is None:
            raise _Unknown(f"with {FILES[files]}, {one_line(trial.output, 200).rstrip('.')}")
        unfit = PYTEST_FOUND_NOTHING if files == "old_tests" and "pytest" in command else ()
        if trial.exit_code in (*CANNOT_RUN, *unfit):
            raise _Unknown(f"with {FILES[files]}, the check cannot run (exit {trial.exit_code})")
        return trial.exit_code == 0

    def _run(self, command: str, files: e.TrialFiles, turn: int) -> e.TrialFinished:
        case = self.case
        runs = [trial for trial in case.trials if (trial.command, trial.files) == (command, files)]
        if turn < len(runs):
            return runs[turn]
        if self.compared.obstacle:
            raise _Unknown(f"no trial ran. {self.compared.obstacle.rstrip('.')}")
        if case.budget <= case.seconds * (1 if case.trials else RUNS_FOR_PROOF):
            raise _Unknown(f"trials of this check would take over {BUDGET} seconds in all")
        timeout = min(case.budget, max(LEAST_TIMEOUT, SLOWDOWN * case.seconds))
        raise _Wanted(Trial(command, files, timeout))

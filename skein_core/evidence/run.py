"""One run of a command, in the workspace or in a side copy, as the rules of evidence see it."""

from functools import cached_property

from attrs import frozen

from skein_core import events as e

CANNOT_RUN = (126, 127)  # exit codes: not executable, not found
BROKEN_EXITS = (*CANNOT_RUN, 141)  # and a broken pipe, which `pipefail` brings out
FILES = {
    "final": "the final files",
    "old_code": "the starting code",
    "old_tests": "the starting tests",
    "start": "the starting files",
    "broken": "the changed code broken",
    "altered": "the changed code altered",
}


@frozen(eq=False)
class Run:
    command: str
    files: e.TrialFiles | None  # None for some version in between
    exit_code: int | None
    output: str = ""
    seconds: float = 0
    tests: e.TestRun | None = None
    call: e.RunnerCall | None = None
    runs_test_file: bool = False
    in_copy: bool = False
    outdated: bool = False  # a command since may have changed what no snapshot holds
    alterations: tuple[e.Alteration, ...] = ()

    @classmethod
    def of_check(
        cls, run: e.CheckFinished, files: e.TrialFiles | None, outdated: bool = False
    ) -> "Run":
        result = run.exit_code, run.output, run.seconds, run.tests
        return cls(
            run.check.command, files, *result, run.call, run.runs_test_file, outdated=outdated
        )

    @classmethod
    def of_trial(cls, run: e.TrialFinished) -> "Run":
        result = run.exit_code, run.output, run.seconds, run.tests
        return cls(run.command, run.files, *result, in_copy=True, alterations=run.alterations)

    @cached_property
    def failed(self) -> dict[str, e.FailedTest]:
        return {test.name: test for test in self.tests.failed} if self.tests else {}

    @property
    def is_red(self) -> bool:
        return bool(self.exit_code or (self.tests and self.tests.failed))

    @property
    def is_green(self) -> bool:
        """A trial that gave no result is neither red nor green."""
        return self.exit_code == 0 and not self.is_red

    @property
    def ran_no_test(self) -> bool:
        return self.tests is not None and self.tests.passed == 0 and not self.tests.failed

    @property
    def cannot_start(self) -> str:
        """Why it never reached its tests, if that is so."""
        from skein_core.evidence.runners import cannot_start  # launch does without the table

        return "" if self.tests else cannot_start(self.exit_code or 0, self.output)

    @property
    def is_test(self) -> bool:
        return self.tests is not None or self.runs_test_file

"""How a request ended, and what it did to a file."""

from typing import Literal

from attrs import frozen

from skein_core import events as e
from skein_core.analysis import marks
from skein_core.analysis.receipt import Receipt


@frozen
class FileDiff:
    path: str  # counted from the workspace
    how: Literal["new", "deleted", "changed"]
    diff: str  # its hunks, or a note in brackets on why there are none
    taken_back: bool


@frozen
class Result:
    outcome: e.Outcome
    session: str
    report: str
    receipt: Receipt

    @property
    def verdict(self) -> e.Verdict:
        return self.receipt.verdict

    @property
    def tests(self) -> e.Tests | None:
        """None where the check's output cannot be read."""
        return self.receipt.tests

    @property
    def untested(self) -> tuple[e.Lines, ...] | None:
        """The changed lines that no test notices. None where that is not known."""
        return marks.untested(self.receipt.marks)

    @property
    def evidence(self) -> e.Evidence:
        return self.receipt.evidence

    @property
    def check(self) -> str | None:
        return self.receipt.check.command if self.receipt.check else None

    @property
    def changed(self) -> tuple[str, ...]:
        return self.receipt.changed

    @property
    def tests_changed(self) -> tuple[str, ...]:
        return self.receipt.tests_changed

    @property
    def attempts(self) -> tuple[e.Attempt, ...]:
        """The best first, if the request was tried side by side."""
        return self.receipt.ranked.attempts if self.receipt.ranked else ()

    @property
    def refused(self) -> tuple[str, ...]:
        return self.receipt.refused

    @property
    def tokens(self) -> e.Usage:
        return self.receipt.spending.usage

    @property
    def cost(self) -> float | None:
        return self.receipt.spending.cost

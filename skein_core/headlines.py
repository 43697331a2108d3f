"""How work ended, in the same word and colour on every screen."""

from attrs import frozen

from skein_core import events as e

CUT_SHORT = ("stopped", "interrupted")  # the outcomes whose report is a reason, from the engine
HEADLINES: dict[e.Verdict, str] = {
    "proved": "Proved",
    "passes": "Tests pass",
    "no_worse": "No worse",
    "unchecked": "Not checked",
    "failed": "Failed",
}


@frozen
class Ending:
    outcome: e.Outcome
    judged: e.Judged | None = None

    @classmethod
    def of_attempt(cls, attempt: e.Attempt) -> "Ending":
        stored = e.Judged("unchecked", attempt.evidence, tests_changed=attempt.tests_changed)
        return cls(attempt.outcome, attempt.judged or stored)

    @property
    def verdict(self) -> e.Verdict:
        """Where none is stored, it follows from the outcome and the evidence that are."""
        judged = None if self.outcome in CUT_SHORT else self.judged
        if judged and judged.verdict:
            return judged.verdict
        if self.outcome == "verified":
            return "proved" if judged and judged.evidence == "proved" else "passes"
        return "failed" if self.outcome == "failed" else "unchecked"

    @property
    def headline(self) -> str:
        return self.outcome.title() if self.outcome in CUT_SHORT else HEADLINES[self.verdict]

    @property
    def colour(self) -> str:
        """Only a proof is green, and not even that where old tests were changed for it."""
        if self.verdict == "failed" or self.outcome == "stopped":
            return "red"
        is_plain = self.judged is not None and not self.judged.tests_changed
        return "green" if self.verdict == "proved" and is_plain else "yellow"

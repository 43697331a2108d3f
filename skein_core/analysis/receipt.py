"""The receipt: what the records, and not the model, say about a unit."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from attrs import frozen
from msgspec import to_builtins

from skein_core import events as e
from skein_core.analysis import marks
from skein_core.analysis.text import counted, dollars
from skein_core.clips import full_names, listing, one_line, quoted
from skein_core.evidence.untestable import is_only_prose
from skein_core.headlines import CUT_SHORT, Ending
from skein_core.rules import checks
from skein_core.state import Unit

LEAD = "Verdict"  # the label of the first row, which reads well without it
NOTHING_COMPARED = e.Compared()
MOST_NAMED = 5  # tests in a row
FILES_ROOM = 62  # characters, so that the changed files take one row at 80 columns
_DETAILS = (LEAD, "Outcome", "Check", "Old", "Flaky", "Rerun", "Tokens", "Cost")
_OLD_TESTS = {
    "fail": "old tests FAIL on this code",
    "pass": "old tests are gone, skipped or untried",
    "unknown": "old tests were changed, and not seen to pass as they were",
}
_STORED_EVIDENCE = {
    "proved": "fails without this change and passes with it",
    "tests_only": "passes through the changes to tests alone",
    "passed_before": "passes with this change, and also without it",
}
_Paid = e.ModelReplied | e.ModelFailed | e.ChildCalled


@frozen
class Spending:
    calls: int
    usage: e.Usage
    cost: float | None  # None if the cost of any call is unknown

    @classmethod
    def of(cls, records: Iterable[e.Record]) -> "Spending":
        calls = [call for call in records if isinstance(call, _Paid)]
        costs = [call.cost for call in calls if call.cost is not None]
        usage = e.Usage(
            sum(call.usage.input for call in calls),
            sum(call.usage.cached for call in calls),
            sum(call.usage.output for call in calls),
            sum(call.usage.cache_written for call in calls),
        )
        return cls(len(calls), usage, sum(costs) if len(costs) == len(calls) else None)

    def __str__(self) -> str:
        usage = self.usage
        tokens = f"{usage.input:,} in ({usage.cached / (usage.input or 1):.0%} cached), "
        tokens = f"{tokens}{usage.output:,} out" if usage.input else "not reported"
        return f"{tokens}, over {counted(self.calls, 'model call')}"


@frozen
class Receipt:
    outcome: e.Outcome
    check: e.Check | None
    exit_code: int | None  # of the check's run on the final files
    refused: tuple[str, ...]
    changed: tuple[str, ...]
    spending: Spending
    judged: e.Judged | None = None
    compared: e.Compared = NOTHING_COMPARED
    ignored: tuple[str, ...] = ()  # changed by commands, and in no checkpoint
    unsteady: tuple[str, ...] = ()  # changed while the check ran, so that it ran once more
    commits: tuple[e.Commit, ...] = ()  # made by its commands
    ranked: e.Ranked | None = None  # its attempts
    seconds: dict[str, float] | None = None  # of `skein verify`: in the check, trials and probes

    @property
    def only_commits(self) -> bool:
        """Whether it committed, and left nothing that a check could speak for."""
        idle = not (self.check or self.changed or self.ignored)
        return bool(self.commits) and idle and self.outcome == "unchecked"

    @property
    def ending(self) -> Ending:
        return Ending(self.outcome, self.judged)

    @property
    def verdict(self) -> e.Verdict:
        return self.ending.verdict

    @property
    def tests(self) -> e.Tests | None:
        return self.judged.tests if self.judged else None

    @property
    def marks(self) -> tuple[e.Mark, ...]:
        return self.judged.marks if self.judged else ()

    @property
    def users_check_gave_no_answer(self) -> bool:
        """It did not exit 0, yet judged nothing, as where it cannot start."""
        is_users = self.check is not None and self.check.by == "user"
        return is_users and bool(self.exit_code) and self.outcome == "unchecked"

    @property
    def replaced(self) -> tuple[str, ...]:
        """The model's earlier checks, which still fail."""
        return (*self.judged.red_at_start, *self.judged.green_at_start) if self.judged else ()

    @property
    def evidence(self) -> e.Evidence:
        return self.judged.evidence if self.judged else "none"

    @property
    def tests_changed(self) -> tuple[str, ...]:
        return self.judged.tests_changed if self.judged else ()

    @property
    def summary(self) -> str:
        """The verdict and its grounds."""
        if self.outcome in CUT_SHORT:
            return f"{self.outcome.title()}: the work was not finished."
        if self.only_commits:
            many = counted(len(self.commits), "commit")
            return f"Committed: {many if self.commits[1:] else _commit(self.commits[0])}"
        grounds = self.judged and self.judged.grounds
        return f"{self.ending.headline}: {grounds or self._plain_grounds()}"

    def facts(self) -> dict[str, object]:
        """For JSON."""
        facts: dict[str, object] = {
            "verdict": self.verdict,
            "tests": to_builtins(self.tests),
            **marks.facts(self.marks),
            "evidence": self.evidence,
            "summary": self.summary,
            "check": self.check and self.check.command,
            "changed": list(self.changed),
            "tests_changed": list(self.tests_changed),
            "ignored": list(self.ignored),
            "refused": list(self.refused),
            "tokens": to_builtins(self.spending.usage),
            "cost": self.spending.cost,
        }
        if self.seconds:
            facts["seconds"] = self.seconds
        if self.ranked:
            facts |= {"attempts": [*map(_facts_of, self.ranked.attempts)]}
            facts |= {"winner": self.ranked.winner}
        return facts

    def rows(self) -> list[tuple[str, str]]:
        """The whole receipt as labels and values, for any frontend to lay out."""
        rows = [(LEAD, self.summary), ("Outcome", str(self.outcome))]
        if self.check and not (self.ranked and not self.ranked.winner):
            rows.append(("Check", self._check(self.check)))
        if self.judged and self.judged.reason.rstrip(".") not in self.summary:
            rows.append(("Reason", self.judged.reason))
        rows += self._tests()
        rows += marks.rows(self.marks)
        rows += [("Replaced", f"{one_line(command, 200)} (failing)") for command in self.replaced]
        if self.unsteady:
            rows.append(("Rerun", f"{listing(self.unsteady)} changed while the check ran"))
        if self.refused:
            rows.append(("Refused", listing(self.refused)))
        if self._files or not (self.ignored or self.only_commits):
            rows.append(("Changed", listing(self._files) or "nothing"))
        if self.commits[1:] or not self.only_commits:
            rows += [("Commit", _commit(commit)) for commit in self.commits]
        if self.ignored:
            rows.append(("Ignored", f"{listing(self.ignored)} changed, beyond the reach of undo"))
        if self.ranked and not self.spending.calls:  # the user's choice of an earlier attempt
            return rows
        rows.append(("Tokens", str(self.spending)))
        if self.spending.cost is not None:
            rows.append(("Cost", dollars(self.spending.cost)))
        return rows

    def main_rows(self) -> list[tuple[str, str]]:
        """The rows that the reader may have to act on. They follow the summary."""
        hidden = {*_DETAILS}
        if self.verdict == "proved":
            hidden |= {"Reason", marks.LABELS["untried"]}
        if not self._files:
            hidden.add("Changed")
        return [
            (label, _in_one_row(self._files) if label == "Changed" else text)
            for label, text in self.rows()
            if label not in hidden
        ]

    def short(self) -> str:
        """The summary and the main rows. `str` gives the whole receipt."""
        return _as_text(self.summary, self.main_rows())

    @property
    def _files(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.tests_changed, *self.changed]))

    def _plain_grounds(self) -> str:
        """Where no check was judged, or an earlier release judged it and stored no words."""
        if self.ranked and not self.ranked.winner:
            return "no attempt passed, so nothing was applied."
        if self.compared.protected:
            return f"protected files changed ({listing(self.compared.protected, 5)})."
        if self.check is None:
            return "only prose changed." if is_only_prose(self.changed) else "no check ran."
        result = f"exits {self.exit_code}" if self.exit_code else "passes"
        return f"{quoted(self.check.command)} {_STORED_EVIDENCE.get(self.evidence, result)}."

    def _tests(self) -> Iterator[tuple[str, str]]:
        if tests := self.tests:
            lists = tests.broke, tests.still_failing, tests.flaky
            for label, names in zip(("Broke", "Old", "Flaky"), lists, strict=True):
                if names:
                    yield label, full_names(names, MOST_NAMED)
        if self.judged and (flagged := self.tests_changed):
            yield "Tests", f"{listing(flagged)}: {_OLD_TESTS[self.judged.starting_tests]}"

    def _check(self, check: e.Check) -> str:
        result = "no verdict yet" if self.exit_code is None else f"exit {self.exit_code}"
        return f"{one_line(check.command, 400)} (chosen by the {check.by}; {result})"

    def __str__(self) -> str:
        return _as_text(self.summary, self.rows()[1:])


def _as_text(summary: str, rows: Iterable[tuple[str, str]]) -> str:
    return "\n".join([summary, *(f"{label:9}{text}" for label, text in rows)])


def _in_one_row(paths: tuple[str, ...]) -> str:
    """As many paths as fit, and the number of the others. A single long path loses its start."""
    for count in range(min(len(paths), 20), 0, -1):
        if len(row := listing(paths, count)) <= FILES_ROOM:
            return row
    return f"…{row[1 - FILES_ROOM :]}"


def _commit(commit: e.Commit) -> str:
    return f"{commit.id[:7]} {commit.subject}{' (amended)' if commit.amends else ''}"


def _facts_of(attempt: e.Attempt) -> dict[str, object]:
    facts: dict[str, object] = to_builtins(attempt)
    del facts["judged"], facts["own_tests"]
    verdict = Ending.of_attempt(attempt).verdict
    return facts | {
        "verdict": verdict,
        "tests": to_builtins(attempt.judged and attempt.judged.tests),
    }


def receipt(unit: Unit) -> Receipt:
    """A unit that has not ended counts as interrupted."""
    outcome = unit.ended.outcome if unit.ended else "interrupted"
    final = None if outcome in CUT_SHORT else unit.last_run
    refused = (
        one_line(f"{record.tool} {record.subject}", 60)
        for before, record in pairwise(unit.records)
        if isinstance(record, e.Observed) and record.status == "refused" and not record.stray
        if not isinstance(before, e.ActionStarted)  # then the tool itself refused, not the user
    )
    judged = checks.judgement(unit) if outcome not in CUT_SHORT else None
    covered = (
        [each.path for each in unit.evidence.compared.changes]
        if unit.origin.first_covered and unit.evidence.compared
        else []
    )
    passes = [run for run in unit.evidence.runs if not (run.exit_code or run.baseline)]
    repeated = [run for run in passes if run is not final and run.seq > unit.files.touched_at]
    return Receipt(
        outcome,
        unit.check,
        final.exit_code if final else None,
        tuple(dict.fromkeys(refused)),
        tuple(sorted({*unit.changed, *covered})),
        Spending.of((*unit.origin.routing, *unit.records)),
        judged,
        unit.evidence.compared if judged and unit.evidence.compared else NOTHING_COMPARED,
        tuple(sorted(unit.files.ignored - {*unit.changed})),
        tuple(dict.fromkeys(path for run in repeated for path in run.changed)),
        tuple(each for r in unit.records if isinstance(r, e.Observed) for each in r.commits),
        unit.ranked,
    )

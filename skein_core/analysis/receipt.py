"""The receipt: what the records, and not the model, say about a unit."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from attrs import frozen
from msgspec import to_builtins

from skein_core import events as e
from skein_core.analysis.text import counted, dollars
from skein_core.clips import listing, one_line
from skein_core.evidence.judge import UNEXPLAINED
from skein_core.rules import checks
from skein_core.state import Unit

CUT_SHORT = ("stopped", "interrupted")  # the outcomes whose report is a reason, from the engine
LEAD = "Verdict"  # the label of the first row, which reads well without it
NOTHING_COMPARED = e.Compared()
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
    seen_failing: bool  # in an earlier run
    replaced: tuple[str, ...]  # failing checks that this one took the place of
    refused: tuple[str, ...]
    changed: tuple[str, ...]
    spending: Spending
    judged: e.Judged | None = None
    compared: e.Compared = NOTHING_COMPARED
    ignored: tuple[str, ...] = ()  # changed by commands, and in no checkpoint
    unsteady: tuple[str, ...] = ()  # changed while the check ran, so that it ran once more
    knows_evidence: bool = True  # a unit of format 1 keeps the receipt that it had
    commits: tuple[e.Commit, ...] = ()  # made by its commands
    ranked: e.Ranked | None = None  # its attempts

    @property
    def only_commits(self) -> bool:
        """Whether it committed, and left nothing that a check could speak for."""
        idle = not (self.check or self.changed or self.ignored)
        return bool(self.commits) and idle and self.outcome == "unchecked"

    @property
    def evidence(self) -> e.Evidence:
        return self.judged.evidence if self.judged else "none"

    @property
    def tests_changed(self) -> tuple[str, ...]:
        return self.judged.tests_changed if self.judged else ()

    @property
    def summary(self) -> str:
        """The outcome and its ground, in one sentence."""
        if self.outcome in CUT_SHORT:
            return f"{self.outcome.title()}: the work was not finished."
        if self.only_commits:
            many = counted(len(self.commits), "commit")
            return f"Committed: {many if self.commits[1:] else _commit(self.commits[0])}"
        flag = ", with changed tests" if self.tests_changed and self.outcome == "verified" else ""
        return f"{self.outcome.title()}{flag}: {self._ground()}."

    def facts(self) -> dict[str, object]:
        """For JSON."""
        ranked = self.ranked
        return {
            "evidence": self.evidence,
            "summary": self.summary,
            "check": self.check and self.check.command,
            "changed": list(self.changed),
            "tests_changed": list(self.tests_changed),
            "ignored": list(self.ignored),
            "refused": list(self.refused),
            "tokens": to_builtins(self.spending.usage),
            "cost": self.spending.cost,
        } | ({"attempts": to_builtins(ranked.attempts), "winner": ranked.winner} if ranked else {})

    def rows(self) -> list[tuple[str, str]]:
        """Labels and values, for any frontend to lay out."""
        rows = [("Outcome", str(self.outcome))]
        unchecked = self.only_commits or (self.ranked and not self.ranked.winner)
        rows += [] if unchecked else [("Check", self._check())]
        if self.knows_evidence:
            rows = [(LEAD, self.summary), *rows, *(("Evidence", it) for it in self._evidence())]
        rows += [("Tests", fact) for fact in self._tests()]
        rows += [("Replaced", self._replaced(command)) for command in self.replaced]
        if self.unsteady:
            rows.append(("Rerun", f"{listing(self.unsteady)} changed while the check ran"))
        if self.refused:
            rows.append(("Refused", listing(self.refused)))
        changed = tuple(dict.fromkeys([*self.tests_changed, *self.changed]))
        if changed or not (self.ignored or self.only_commits):
            rows.append(("Changed", listing(changed) or "nothing"))
        if self.commits[1:] or not self.only_commits:
            rows += [("Commit", _commit(commit)) for commit in self.commits]
        if self.ignored:
            rows.append(("Ignored", f"{listing(self.ignored)} changed, beyond the reach of undo"))
        if self.ranked and not self.spending.calls:  # the user's choice of an earlier attempt
            return rows
        return [*rows, ("Tokens", str(self.spending)), ("Cost", dollars(self.spending.cost))]

    def _ground(self) -> str:
        judged = self.judged or e.Judged("unchecked")
        if self.compared.protected:
            return f"protected files changed ({listing(self.compared.protected, 5)})"
        if self.ranked and not self.ranked.winner:
            return "no attempt passed, so nothing was applied"
        if self.check is None:
            return "no check ran"
        check = _quoted(self.check.command)
        if self.exit_code and self.outcome != "failed":
            return f"{check} cannot run (exit {self.exit_code})"
        if self.exit_code:
            start = ", as it does on the starting files" if judged.red_at_start else ""
            start = ", and passes on the starting files" if judged.green_at_start else start
            return f"{check} exits {self.exit_code}{start}"
        if broken := judged.green_at_start:
            return f"{_quoted(broken[0])} passes without this change and fails with it"
        if self.outcome != "verified" and self.replaced:
            return f"{check} passes, but took the place of {_quoted(self.replaced[0])}, which fails"
        if judged.reason == UNEXPLAINED or (self.outcome != "verified" and judged.reason):
            return f"{check} passes, but {judged.reason.partition('. ')[0]}"
        match judged.evidence:
            case "proved":
                return f"{check} fails without this change and passes with it"
            case "tests_only":
                return f"the changes to tests alone make {check} pass"
            case "passed_before" if not self.compared.changes:
                return f"{check} passes, and no file has changed"
            case "passed_before":
                return f"{check} passes with this change, and also without it"
        return f"{check} passes"

    def _evidence(self) -> Iterator[str]:
        if self.judged and self.judged.reason:
            yield f"{self.evidence}: {self.judged.reason}"
        elif self.evidence != "none":
            yield self.evidence
        elif self.outcome == "verified" and not self.changed:
            yield "none: no file has changed"

    def _tests(self) -> Iterator[str]:
        changes, flagged = self.compared.changes, self.tests_changed
        if flagged and self.judged and self.judged.starting_tests == "fail":
            yield f"{listing(flagged)} changed, and the starting tests FAIL on this code"
        elif flagged:
            yield f"{listing(flagged)} changed, and the starting tests were not seen to pass"
        tests = (each for each in changes if each.role != "code" and each.rewritten)
        if rest := tuple(each.path for each in tests if each.path not in flagged):
            yield f"{listing(rest)} changed, and the check passes with the starting tests too"
        holders = [each for each in changes if each.inline != "none" and each.role != "test"]
        same = tuple(c.path for c in holders if (c.role, c.inline) == ("code", "same"))
        if inline := tuple(each.path for each in holders if each.path not in same):
            yield f"{listing(inline)} changed, with inline tests among the code"
        if same:
            yield f"the inline tests in {listing(same)} are unchanged"

    def _replaced(self, command: str) -> str:
        red = self.judged and command in self.judged.red_at_start
        return f"{one_line(command, 200)} (failing{', as on the starting files' if red else ''})"

    def _check(self) -> str:
        if not self.check:
            return "none"
        result = {None: "no verdict yet", 0: "passed"}.get(self.exit_code)
        facts = [f"chosen by the {self.check.by}", result or f"exit {self.exit_code}"]
        if self.seen_failing:
            facts.append("seen failing earlier")
        elif self.exit_code == 0 and self.evidence != "proved":
            facts.append("never seen failing")
        return f"{one_line(self.check.command, 400)} ({'; '.join(facts)})"

    def __str__(self) -> str:
        return "\n".join(
            text if label == LEAD else f"{label:9}{text}" for label, text in self.rows()
        )


def _commit(commit: e.Commit) -> str:
    return f"{commit.id[:7]} {commit.subject}{' (amended)' if commit.amends else ''}"


def _quoted(command: str) -> str:
    return f"`{one_line(command, 120)}`"


def receipt(unit: Unit) -> Receipt:
    """A unit that has not ended counts as interrupted."""
    outcome = unit.ended.outcome if unit.ended else "interrupted"
    final = None if outcome in CUT_SHORT else unit.last_run
    earlier = [run for run in unit.runs if run.check == unit.check and run is not final]
    refused = (
        one_line(f"{record.tool} {record.subject}", 60)
        for before, record in pairwise(unit.records)
        if isinstance(record, e.Observed) and record.status == "refused" and not record.stray
        if not isinstance(before, e.ActionStarted)  # then the tool itself refused, not the user
    )
    judged = checks.judgement(unit) if outcome not in CUT_SHORT else None
    header = next(iter(unit.records), None)
    passes = [run for run in unit.runs if not (run.exit_code or run.baseline)]
    repeated = [run for run in passes if run is not final and run.seq > unit.touched]
    return Receipt(
        outcome,
        unit.check,
        final.exit_code if final else None,
        any(map(checks.failing, earlier)),
        tuple(run.check.command for run in checks.replaced(unit)),
        tuple(dict.fromkeys(refused)),
        unit.changed,
        Spending.of((*unit.routing, *unit.records)),
        judged,
        unit.compared if judged and unit.compared else NOTHING_COMPARED,
        tuple(sorted(unit.ignored - {*unit.changed})),
        tuple(dict.fromkeys(path for run in repeated for path in run.changed)),
        bool(judged) or not (isinstance(header, e.UnitOpened) and header.format == 1),
        tuple(each for r in unit.records if isinstance(r, e.Observed) for each in r.commits),
        unit.ranked,
    )

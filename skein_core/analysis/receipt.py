"""The receipt: what the records, and not the model, say about a unit."""

from collections.abc import Iterable
from itertools import pairwise

from attrs import frozen

from skein_core import events as e
from skein_core.analysis.text import counted, dollars
from skein_core.clips import listing, one_line
from skein_core.rules import checks
from skein_core.state import Unit

CUT_SHORT = ("stopped", "interrupted")  # the outcomes whose report is a reason, from the engine


@frozen
class Spending:
    calls: int
    usage: e.Usage
    cost: float | None  # None if the cost of any call is unknown

    @classmethod
    def of(cls, records: Iterable[e.Record]) -> "Spending":
        calls = [call for call in records if isinstance(call, e.ModelReplied | e.ModelFailed)]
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

    def rows(self) -> list[tuple[str, str]]:
        """Labels and values, for any frontend to lay out."""
        rows = [("Outcome", str(self.outcome)), ("Check", self._check())]
        rows += [("Replaced", f"{one_line(command, 200)} (failing)") for command in self.replaced]
        if self.refused:
            rows.append(("Refused", listing(self.refused)))
        rows.append(("Changed", listing(self.changed) or "nothing"))
        return [*rows, ("Tokens", str(self.spending)), ("Cost", dollars(self.spending.cost))]

    def _check(self) -> str:
        if not self.check:
            return "none"
        result = {None: "no verdict yet", 0: "passed"}.get(self.exit_code)
        facts = [f"chosen by the {self.check.by}", result or f"exit {self.exit_code}"]
        if self.seen_failing:
            facts.append("seen failing earlier")
        elif self.exit_code == 0:
            facts.append("never seen failing")
        return f"{one_line(self.check.command, 400)} ({'; '.join(facts)})"

    def __str__(self) -> str:
        return "\n".join(f"{label:9}{value}" for label, value in self.rows())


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
    return Receipt(
        outcome,
        unit.check,
        final.exit_code if final else None,
        any(map(checks.failing, earlier)),
        tuple(run.check.command for run in checks.replaced(unit)),
        tuple(dict.fromkeys(refused)),
        unit.changed,
        Spending.of((*unit.routing, *unit.records)),
    )

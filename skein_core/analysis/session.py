"""A journal as a value to ask questions of: its units, its rows, and the tape at any call."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path

from attrs import frozen
from msgspec import to_builtins

from skein_core import events as e
from skein_core.analysis import rows
from skein_core.analysis.receipt import Receipt, receipt
from skein_core.analysis.text import counted
from skein_core.clips import listing, one_line
from skein_core.html_table import table
from skein_core.journal.reading import SESSION_FILE, JournalError, read_journal, session_path
from skein_core.reducer import apply, fold
from skein_core.state import State, Unit
from skein_core.tape.messages import Tape
from skein_core.tape.render import Renderer


def load(path: str | Path) -> "Session":
    """A session's folder, or one journal file. A file in its folder gives the whole session."""
    path = Path(path).expanduser()
    records = read_journal(session_path(path))
    if not records:
        raise JournalError(f"{path}: there is no record in it, so it is no Skein journal")
    return Session(records)


@frozen(repr=False)
class UnitView:
    """One unit, as far as the journal goes."""

    number: int
    operation: str
    request: str
    outcome: e.Outcome | None  # None until it ends
    report: str
    route: tuple[str, ...]  # its states, in order
    changed: tuple[str, ...]
    receipt: Receipt
    records: tuple[e.Record, ...]

    @property
    def verdict(self) -> e.Verdict:
        return self.receipt.verdict

    @property
    def headline(self) -> str:
        return self.receipt.ending.headline if self.outcome else "unfinished"

    @property
    def tests(self) -> e.Tests | None:
        return self.receipt.tests

    @property
    def evidence(self) -> e.Evidence:
        return self.receipt.evidence

    def __repr__(self) -> str:
        standing = f"{self.operation}, {self.headline}"
        return f"<Unit {self.number} ({standing}): {one_line(self.request, 60)!r}>"

    def _repr_html_(self) -> str:
        facts = dict(self.receipt.rows(), Outcome=self.outcome or "unfinished")
        facts = {"Request": self.request, "Route": " → ".join(self.route)} | facts
        caption = f"Unit {self.number}: {self.operation}"
        return table(caption, (), [*facts.items(), ("Report", self.report)])


class Session:
    """The records of one session, and what follows from them. It never changes."""

    def __init__(self, records: Iterable[e.Record]) -> None:
        self.records = tuple(records)
        header = next(iter(self.records), None)
        self.id = header.session if isinstance(header, e.SessionStarted) else ""
        self.root = header.root if isinstance(header, e.SessionStarted) else ""

    @cached_property
    def state(self) -> State:
        return fold(self.records)

    def state_at(self, seq: int) -> State:
        """The state once the record `seq` has happened."""
        last = self.records[-1].seq if self.records else 0
        if not 0 <= seq <= last:
            raise IndexError(f"There is no record #{seq}: the last is #{last}.")
        return fold(takewhile(lambda record: record.seq <= seq, self.records))

    @cached_property
    def units(self) -> tuple[UnitView, ...]:
        latest = {after.unit.number: after.unit for *_, after in self._steps() if after.unit}
        return tuple(_view(unit) for unit in latest.values() if not unit.is_session_agent)

    @cached_property
    def model_calls(self) -> tuple[e.ModelReplied | e.ModelFailed, ...]:
        """The record of each model call, whether it gave a reply or failed."""
        return tuple(r for r in self.records if isinstance(r, e.ModelReplied | e.ModelFailed))

    def tape(self, call: int) -> Tape:
        """What the model saw on a call, counted from 1 over the session agent and all units."""
        count = len(self.model_calls)
        if not 1 <= call <= count:
            known = f"calls are counted from 1 to {count}" if count else "the session made none"
            raise IndexError(f"There is no model call {call}: {known}.")
        return self._render(next(islice(self._before_calls(), call - 1, None)))

    def tape_at(self, seq: int) -> Tape:
        """What the model would see if it were called right after the record `seq`."""
        return self._render(self.state_at(seq))

    def tapes(self) -> Iterator[tuple[e.ModelReplied | e.ModelFailed, Tape]]:
        """The record of each model call with its tape, in one pass over the journal."""
        render = Renderer()
        tapes = (self._render(state, render) for state in self._before_calls())
        return zip(self.model_calls, tapes, strict=True)

    def calls(self) -> list[rows.Row]:
        """A row for each model call, and then one for each call of a child."""
        return self._with_verdicts(rows.calls(self._steps()))

    def tools(self) -> list[rows.Row]:
        """A row for each result of a tool call, refusals included."""
        return self._with_verdicts(rows.tools(self._steps()))

    def states(self) -> list[rows.Row]:
        """A row for each stay in a state, and for the work between two of them."""
        return self._with_verdicts(rows.states(self._steps()))

    def __repr__(self) -> str:
        return f"<{self._caption()}>"

    def _repr_html_(self) -> str:
        head = ("Unit", "Operation", "Request", "Route", "Verdict", "Changed")
        return table(self._caption(), head, map(_summary, self.units))

    def _caption(self) -> str:
        counts = len(self.units), len(self.model_calls), len(self.records)
        facts = ", ".join(map(counted, counts, ("unit", "model call", "record")))
        return f"Session {self.id or '(a part)'}: {facts}"

    def _with_verdicts(self, table: list[rows.Row]) -> list[rows.Row]:
        def facts(unit: UnitView) -> rows.Row:
            tests = to_builtins(unit.tests)
            return {"evidence": unit.evidence, "verdict": unit.verdict, "tests": tests}

        by_unit = {unit.number: facts(unit) for unit in self.units}
        nothing = {"evidence": "none", "verdict": "unchecked", "tests": None}
        return [row | by_unit.get(row["unit"], nothing) for row in table]

    def _steps(self) -> Iterator[rows.Step]:
        after = State()
        for record in self.records:
            before, after = after, apply(after, record)
            yield before, record, after

    def _before_calls(self) -> Iterator[State]:
        return (before for before, record, _ in self._steps() if isinstance(record, e.ModelCall))

    def _render(self, state: State, render: Renderer | None = None) -> Tape:
        if self.records and self.records[-1].seq != len(self.records):
            raise JournalError(
                "This is only a part of a session, and a tape is made from all of it. Give the "
                f"session's folder, with {SESSION_FILE} and every unit's file."
            )
        return (render or Renderer())(state)


def _view(unit: Unit) -> UnitView:
    return UnitView(
        unit.number,
        unit.operation,
        unit.request,
        unit.ended.outcome if unit.ended else None,
        unit.ended.report if unit.ended else "",
        tuple(visit.state for visit in unit.visits),
        unit.changed,
        receipt(unit),
        tuple(unit.records),
    )


def _summary(unit: UnitView) -> tuple[object, ...]:
    request, route = one_line(unit.request, 120), " → ".join(unit.route)
    return unit.number, unit.operation, request, route, unit.headline, listing(unit.changed, 5)

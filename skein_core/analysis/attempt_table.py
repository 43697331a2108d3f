"""The table that compares attempts, which every frontend and export shows."""

from collections.abc import Iterator, Sequence

from attrs import evolve, frozen

from skein_core import events as e
from skein_core.analysis.text import counted, dollars
from skein_core.clips import listing, one_line
from skein_core.headlines import CUT_SHORT, Ending
from skein_core.reducer import ATTEMPTS
from skein_core.rules.ranking import numbered
from skein_core.state import Unit

CHOSEN = "→"  # marks the winner's row
GAP = "  "  # between columns of text
IN_A_DIALOGUE = "/attempt N shows one, and /choose N applies it."
_CROSSED = "Others' tests"
_TRY_AGAIN = "To give it another try, send the request again."
_CHANGED_TESTS = "* changed tests that were there at the start"


@frozen
class Row:
    cells: dict[str, str]  # by heading
    colour: str  # of its verdict
    chosen: bool


@frozen
class Table:
    """The attempts, the best first. Below them stand `notes`, and then the `reason`."""

    head: tuple[str, ...]
    rows: tuple[Row, ...]
    reason: str
    findings: tuple[str, ...] = ()
    models: str = ""  # which attempt had which model, if no column says so

    @classmethod
    def of(cls, ranked: e.Ranked) -> "Table":
        rows = tuple(_row(each, each.number == ranked.winner) for each in ranked.attempts)
        head = "#", "Verdict", _CROSSED, "Diff", "Cost", "Model", "Session"
        table = cls(head, rows, ranked.reason, tuple(_findings(ranked)))
        for heading in (_CROSSED, "Cost"):
            if not any(row.cells[heading] for row in rows):
                table = table.without(heading)
        models = {each.model for each in ranked.attempts}
        return table if len(models) > 1 else table.without("Model")

    @property
    def notes(self) -> list[str]:
        starred = any(row.cells["Verdict"].endswith("*") for row in self.rows)
        return [*filter(None, (_CHANGED_TESTS if starred else "", self.models, *self.findings))]

    def without(self, heading: str) -> "Table":
        return evolve(self, head=tuple(each for each in self.head if each != heading))

    def fitted(self, width: int) -> "Table":
        """Where their column has no room, the models are named in the notes."""
        if "Model" not in self.head or len(GAP.join(self.padded()[0])) <= width:
            return self
        numbers: dict[str, list[int]] = {}
        for row in self.rows:
            numbers.setdefault(row.cells["Model"], []).append(int(row.cells["#"].split()[-1]))
        named = (f"{name}: {', '.join(map(str, sorted(own)))}" for name, own in numbers.items())
        return evolve(self.without("Model"), models=" · ".join(named))

    def grid(self) -> list[Sequence[str]]:
        """The headings, and then each row's cells."""
        return [self.head, *([row.cells[name] for name in self.head] for row in self.rows)]

    def padded(self) -> list[list[str]]:
        """The grid as text in a fixed-width font."""
        grid = self.grid()
        widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
        pads = [str.rjust if name in ("#", "Diff", "Cost") else str.ljust for name in self.head]
        return [[pad(c, n) for pad, c, n in zip(pads, row, widths, strict=True)] for row in grid]

    def lines(self) -> list[str]:
        """The headings and the rows alone."""
        return [GAP.join(cells).rstrip() for cells in self.padded()]

    def __str__(self) -> str:
        return "\n".join([*self.lines(), *self.notes, self.reason])


def _row(attempt: e.Attempt, chosen: bool) -> Row:
    cells = {
        "#": f"{CHOSEN} {attempt.number}" if chosen else str(attempt.number),
        "Verdict": headline(attempt) + "*" * bool(attempt.tests_changed),
        _CROSSED: _crossed(attempt),
        "Diff": diff_size(attempt),
        "Cost": _cost(attempt),
        "Model": one_line(attempt.model, 60),
        "Session": attempt.session,
    }
    return Row(cells, colour(attempt), chosen)


def _cost(attempt: e.Attempt) -> str:
    return "" if attempt.cost is None else dollars(attempt.cost)


def _crossed(attempt: e.Attempt) -> str:
    passed, failed = len(attempt.passes_tests_of), len(attempt.fails_tests_of)
    return f"{passed} of {passed + failed}" if passed or failed else ""


def _findings(ranked: e.Ranked) -> Iterator[str]:
    """For each attempt, why it has no result, and one failure or disagreement at most."""
    told = set()
    for each in ranked.attempts:
        if why := each.report if each.outcome in CUT_SHORT else each.unreadable:
            how = "was cut short" if each.outcome in CUT_SHORT else "cannot be applied"
            cure = _TRY_AGAIN if ranked.winner not in (0, each.number) else ""
            yield f"Attempt {each.number} {how}. {one_line(why, 400)} {cure}".strip()
        failed = [other for other in ranked.attempts if other.number in each.fails_tests_of]
        opposed = [other for other in failed if each.number in other.fails_tests_of]
        if opposed and each.number not in told:
            told.add(opposed[0].number)
            yield (
                f"The request may be ambiguous: attempt {_fails(each, opposed[0])}, "
                f"and attempt {_fails(opposed[0], each)}."
            )
        elif failed and not opposed:
            yield f"Attempt {_fails(each, failed[0])}."


def _fails(attempt: e.Attempt, other: e.Attempt) -> str:
    names = one_line(listing(attempt.fails_tests_of[other.number], 2), 200)
    return f"{attempt.number} fails {names} of attempt {other.number}"


def headline(attempt: e.Attempt) -> str:
    return Ending.of_attempt(attempt).headline


def colour(attempt: e.Attempt) -> str:
    return Ending.of_attempt(attempt).colour


def diff_size(attempt: e.Attempt) -> str:
    """A change's size in lines added and removed. An empty file or a new mode has none."""
    if attempt.unreadable:
        return "unreadable"
    if attempt.lines:
        return counted(attempt.lines, "line")
    return counted(len(attempt.changed), "file") if attempt.changed else "no change"


def merits(attempt: e.Attempt) -> str:
    """What there is to say beside the headline, in a few words."""
    size = diff_size(attempt)
    return f"changed tests · {size}" if attempt.tests_changed else size


def facts(attempt: e.Attempt) -> list[tuple[str, str]]:
    """Labels and values, as a receipt has them."""
    broke = ", and the starting tests FAIL on this code" * (attempt.starting_tests == "fail")
    rows = {
        "Reason": attempt.reason,
        "Tests": attempt.tests_changed and f"{listing(attempt.tests_changed)} changed{broke}",
        "Fails": attempt.fails_tests_of and f"the tests of {numbered(attempt.fails_tests_of)}",
        "Changed": attempt.unreadable or listing(attempt.changed) or "nothing",
        "Left out": attempt.left_out and listing(attempt.left_out),
        "Model": f"{attempt.model}, over {counted(attempt.calls, 'model call')}",
        "Cost": _cost(attempt),
        "Session": attempt.session,
    }
    return [(label, value) for label, value in rows.items() if value]


def progress(unit: Unit) -> str:
    """How far a unit's attempts have come. Nothing for any other unit."""
    if ranked := unit.ranked:
        return f"attempt {ranked.winner} chosen" if ranked.winner else "none passed"
    wanted = next((said.attempts for said in unit.origin.said if said.attempts), None)
    return (
        f"{len(unit.attempts.ended)} of {counted(wanted.count, 'attempt')} ended" if wanted else ""
    )


def how_to_go_on(unit: Unit | None, message_waits: bool = False) -> str:
    """How the user of a dialogue can continue a unit that was cut short."""
    if unit and unit.operation == ATTEMPTS:
        if message_waits:
            return "To go on with the attempts, /unqueue the message, and /resume."
        return "/resume goes on; a message or /cancel gives the attempts up."
    return "A message or /resume goes on; /cancel gives it up."


def as_typed(said: e.UserSaid) -> str:
    """The line that sends this message in a dialogue."""
    if said.choice:
        return f"/choose {said.choice}"
    if not (how := said.attempts):
        return said.text
    options = " --until-proved" * how.until_proved + " --serial-checks" * how.serial_checks
    return f"/attempts {how.count}{options} {said.text}"

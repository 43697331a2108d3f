"""Children in the chat: a row for each while they work, and then the table of the attempts."""

from collections.abc import Iterator
from itertools import zip_longest

from attrs import define, evolve, frozen
from rich.console import Console, ConsoleOptions
from rich.text import Text

from skein_core import events as e
from skein_core.analysis.attempt_table import GAP, IN_A_DIALOGUE, Table, colour, headline, merits
from skein_core.analysis.text import counted
from skein_core.clips import one_line
from skein_runtime.live import ASKING, ChildAtWork, Live
from skein_tui.entries import INDENT, Entry, faint, styled
from skein_tui.verdict import SIGNS

BEST = 4  # rows of a long table that are shown while it is folded
NARROWEST = 22  # columns of a child's row, where several stand side by side
WITH_ACTION = 32  # columns; a narrower row ends with its state


@define
class _Child:
    started: e.ChildStarted
    state: str = "Starting"
    doing: str = ""
    colour: str = "cyan"

    def name(self, room: int, short: bool) -> str:
        if number := self.started.attempt:
            return f"{number:2}" if short else f"Attempt {number}"
        return one_line(self.started.request, max(room // 2, 2))

    def row(self, name: str, state_width: int, room: int) -> Text:
        asks, ended = self.doing == ASKING, self.state in SIGNS
        colour = "yellow" if asks else self.colour
        sign = "!" if asks else SIGNS.get(self.state, "…")
        # A reader has only one state to work in.
        state = self.state if self.started.attempt or ended else ""
        state = state and state.ljust(state_width) + GAP
        doing = (self.doing * (room >= WITH_ACTION), "bold yellow" if asks else "dim")
        return styled((f"{sign} ", colour), (name + GAP, "bold"), (state, colour), doing)


class Children:
    """Those of the unit at work."""

    def __init__(self) -> None:
        self._children: dict[str, _Child] = {}  # by session
        self.calls: list[e.ChildCalled] = []  # of the whole session

    def add(self, news: e.Record | Live) -> None:
        match news:
            case e.ChildStarted():
                self._children[news.session] = _Child(news)
            case e.ChildCalled():
                self.calls.append(news)
            case e.AttemptEnded(attempt=attempt) if child := self._children.get(attempt.session):
                child.state, child.doing = headline(attempt), merits(attempt)
                child.colour = colour(attempt)
            case ChildAtWork() if (child := self._children.get(news.session)) and (
                child.state not in SIGNS
            ):
                child.state, child.doing = news.state.capitalize(), news.doing
                child.colour = "red" if news.state == "stopped" else "cyan"
            case e.Observed() | e.Ranked() | e.UnitEnded(resumable=False):
                self._children = {}

    def doing(self) -> str:
        """Nothing unless one is at work."""
        busy = [child for child in self._children.values() if child.state not in SIGNS]
        noun = "attempt" if busy and busy[0].started.attempt else "reader"
        return f"{counted(len(busy), noun)} at work" if busy else ""

    def entries(self, width: int, height: int) -> list[Entry]:
        """For a pane of that size. Where it is too low, the rows stand in columns."""
        children, width = [*self._children.values()], width - INDENT
        if not children:
            return []
        wanted = -(-len(children) // max(height - 2, 1))
        columns = max(min(wanted, width // NARROWEST), 1)
        room, depth = width // columns, -(-len(children) // columns)
        names = [child.name(room, short=columns > 1) for child in children]
        name_width = max(map(len, names))
        state_width = max(len("Not checked"), *(len(child.state) for child in children))
        rows = [
            child.row(name.ljust(name_width), state_width, room)
            for child, name in zip(children, names, strict=True)
        ]
        for row in rows:
            row.rstrip()
            row.truncate(max(room - (columns > 1), 1), overflow="ellipsis", pad=True)
        beside = zip_longest(*(rows[at : at + depth] for at in range(0, len(rows), depth)))
        lines = (Text(" ").join(filter(None, cells)) for cells in beside)
        return [Entry(), *(Entry(line, folded=0) for line in lines)]


def table_entry(ranked: e.Ranked, whole: bool = False) -> Entry:
    """Unless `whole`, a long table is folded to its best rows and the chosen one."""
    table = Table.of(ranked)
    entry = Entry(None, str(table), gap=True)
    entry.paint = lambda _: _Painted(table, folded=entry.folds and not entry.open)
    if not whole and len(table.rows) > BEST + 1:
        entry.folded = len(entry.body)  # no row is cut off: the painter leaves some out
    return entry


@frozen
class _Painted:
    table: Table
    folded: bool

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        table, total = self.table.without("Session"), len(self.table.rows)
        if self.folded:
            best = (row for place, row in enumerate(table.rows) if place < BEST or row.chosen)
            table = evolve(table, rows=tuple(best))
        table = table.fitted(options.max_width)
        head, *rows = table.padded()
        gap = GAP if len(GAP.join(head)) <= options.max_width else " "
        lines = [faint(gap.join(head))]
        for row, (number, verdict, *rest) in zip(table.rows, rows, strict=True):
            lines.append(styled(number + gap, (verdict, row.colour), gap + gap.join(rest)))
            lines[-1].style = "bold" if row.chosen else ""
        for line in lines:
            line.truncate(options.max_width, overflow="ellipsis")
        yield from lines
        if total > len(rows):
            yield faint(f"and {total - len(rows)} more, which /attempts shows")
        yield from (styled((note, "dim")) for note in table.notes)
        yield styled((table.reason, "bold"))
        yield faint(IN_A_DIALOGUE)

"""What a pane holds: entries, which become rows of the terminal only when they come into view."""

from collections.abc import Callable

from attrs import define, field
from rich.console import Console, RenderableType
from rich.segment import Segment
from rich.table import Table
from rich.text import Text
from rich.theme import Theme

from skein_runtime.shell.output import plain

# Only the terminal's own colours are used, on its own background, so light and dark both work.
_MARKDOWN = {"code": "cyan", "code_block": "none", "link": "none", "link_url": "underline"}
_CONSOLE = Console(theme=Theme({f"markdown.{name}": s for name, s in _MARKDOWN.items()}))
INDENT = 2
Paint = Callable[[str], RenderableType]


def styled(*parts: str | tuple[str, str]) -> Text:
    """Text as text, whoever wrote it: no markup is read and no escape sequence survives."""
    return Text.assemble(*(plain(p) if isinstance(p, str) else (plain(p[0]), p[1]) for p in parts))


def faint(text: str) -> Text:
    return Text(text, "dim")


def diff(text: str) -> RenderableType:
    from skein_tui.diff import painted  # its lexers would hold up the first paint

    return painted(text)


def markdown(text: str) -> RenderableType:
    from skein_tui.markdown import Prose  # its parser would hold up the first paint

    return Prose(text)


def grid(rows: list[tuple[str, Text]]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", overflow="fold")
    table.add_column(overflow="fold")
    for label, value in rows:
        table.add_row(styled(label), value)
    return table


@define(eq=False)
class Entry:
    head: Text | None = None
    body: str = ""  # also what is copied
    paint: Paint = Text
    mark: Text | None = None  # stands in the indent
    folded: int | None = None  # rows of the body shown while it is folded; below 0, its last ones
    open: bool = False
    gap: bool = False  # an empty row above
    leads: bool = False  # as it arrives, its start is shown and not its end
    abridged: str = ""  # stands for the body while it is folded
    short: RenderableType | None = None  # is shown whole in place of the body while it is folded
    _drawn: tuple[object, list[list[Segment]]] = field(default=(None, []), init=False)

    @property
    def folds(self) -> bool:
        return self.short is not None or (self.folded is not None and bool(self.body))

    def rows(self, width: int) -> list[list[Segment]]:
        key = (width, self.open, self.body, self.head)
        if self._drawn[0] != key:
            self._drawn = key, self._draw(max(width - INDENT, 1))
        return self._drawn[1]

    def _draw(self, width: int) -> list[list[Segment]]:
        shown = None if self.open else self.folded
        options, rows = _CONSOLE.options.update_width(width), []
        if self.head:
            cut = options if shown is None else options.update(no_wrap=True, overflow="ellipsis")
            rows += _CONSOLE.render_lines(self.head, cut, pad=False)
        if self.short is not None and not self.open:
            rows += _CONSOLE.render_lines(self.short, options, pad=False)
        elif self.body and shown != 0:
            body = self.body
            if shown is not None:
                body = _clipped(self.abridged or body, shown * (width + 1))
            lines = _CONSOLE.render_lines(self.paint(plain(body).strip("\n")), options, pad=False)
            if lines[1:] and not any(segment.text for segment in lines[0]):
                del lines[0]  # Rich puts an empty row above a leading list, quote or table
            rows += lines if shown is None else lines[:shown] if shown > 0 else lines[shown:]
        mark = faint("▾" if self.open else "▸") if self.folds else self.mark or Text(" ")
        first, rest = [Segment(f"{mark} ", _CONSOLE.get_style(mark.style or "none"))], Segment("  ")
        indented = [[*([rest] if number else first), *row] for number, row in enumerate(rows)]
        return [[], *indented] if self.gap else indented or [[]]


def _clipped(text: str, size: int) -> str:
    """The start of the text or, for a negative size, its end."""
    return text[:size] if size > 0 else text[size:]


class Feed:
    """Final entries, and after them the provisional ones that streamed text is filling."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self._settled = 0

    @property
    def under_way(self) -> Entry | None:
        return self.entries[-1] if len(self.entries) > self._settled else None

    def add(self, entry: Entry, above: int = 0) -> None:
        """As the last of the final entries, or above that many of them."""
        self.entries.insert(self._settled - above, entry)
        self._settled += 1

    def begin(self, entry: Entry) -> Entry:
        self.entries.append(entry)
        return entry

    def void(self) -> None:
        """Drop the provisional entries."""
        del self.entries[self._settled :]

"""A scrolling list of entries. It lays out only those in view, so their number does not matter."""

from collections.abc import Iterator
from itertools import islice

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.geometry import Region, Size
from textual.message import Message
from textual.selection import Selection
from textual.strip import Strip
from textual.widget import Widget

from skein_runtime.shell.output import plain
from skein_tui.entries import INDENT, Entry

Place = tuple[int, int]  # an entry, and a row of it
_ROWS = 1 << 24  # more than any entry has, so that a place can be the one number of a selection


class Pane(Widget, can_focus=True):
    FOCUS_ON_CLICK = False

    class Pointed(Message):
        """The user moved the cursor."""

    def __init__(
        self, title: str = "", *, id: str, follows: bool = True, more: str = "↓ more"
    ) -> None:
        super().__init__(id=id)
        self.border_title = title
        self.entries: list[Entry] = []
        self.cursor: int | None = None
        self._follows, self._more = follows, more
        self._top: Place | None = None if follows else (0, 0)  # None keeps the end in view
        self._view: list[Place] = []

    def show(self, entries: list[Entry], afresh: bool = False) -> None:
        self.entries = entries
        if afresh:
            self._top, self.cursor = None if self._follows else (0, 0), None
        if entries and entries[-1].leads:
            entries[-1].leads = False
            self.scroll_to_entry(len(entries) - 1)
        fits = self.styles.height is not None and self.styles.height.is_auto
        self.refresh(layout=fits)

    def scroll_to_entry(self, index: int) -> None:
        self._top = (index, 0)
        self.scroll_rows(0)

    def scroll_rows(self, count: int) -> None:
        if view := self._in_view():
            top = list(islice(self._walk(view[0], 1 if count > 0 else -1), abs(count) + 1))[-1]
            self._top = None if self._follows and top >= self._last_page()[0] else top
            self.refresh()

    def page(self, direction: int) -> None:
        self.scroll_rows(direction * max(self.size.height - 2, 1))
        if self.has_focus:
            self.on_focus()
            self.point(self.cursor or 0)

    def point(self, index: int) -> None:
        if not self.entries:
            return
        self.cursor = index = min(max(index, 0), len(self.entries) - 1)
        view = self._in_view()
        if view and not view[0][0] <= index <= view[-1][0]:
            self._top = (index, 0)
            self.scroll_rows(1 - self.size.height if index > view[-1][0] else 0)
        self.post_message(self.Pointed())
        self.refresh()

    def pointed_text(self) -> str:
        entry = self.entries[self.cursor or 0 :][:1]
        return plain("".join(each.body or str(each.head or "") for each in entry))

    def on_focus(self) -> None:
        if (view := self._in_view()) and all(self.cursor != index for index, _ in view):
            self.cursor = view[-1 if self._follows else 0][0]

    def on_key(self, event: events.Key) -> None:
        if not self._in_view():
            return
        self.on_focus()
        cursor = self.cursor or 0
        match event.key:
            case "up" | "down":
                self._step(cursor, 1 if event.key == "down" else -1)
            case "home" | "end":
                self._top = (0, 0) if event.key == "home" else None
                self.point(0 if event.key == "home" else len(self.entries))
            case "enter" | "space":
                self._toggle(cursor)
            case _:
                return
        event.stop()

    def on_click(self, event: events.Click) -> None:
        event.prevent_default()  # which is to select every entry on a double click
        at, view = event.get_content_offset(self), self._in_view()
        if at and at.y < len(view) and not self.text_selection:
            self.point(view[at.y][0])
            self._toggle(view[at.y][0])

    def on_mouse_scroll_down(self) -> None:
        self.scroll_rows(3)

    def on_mouse_scroll_up(self) -> None:
        self.scroll_rows(-3)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return sum(len(entry.rows(width - 2)) for entry in self.entries)

    def render_lines(self, crop: Region) -> list[Strip]:
        self._view = self._in_view()
        more = self._more if self._view and self._view[-1] != self._last_page()[-1] else ""
        if more != (self.border_subtitle or ""):
            self.border_subtitle = more
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        if y >= len(self._view) or self._view[y][0] >= len(self.entries):
            return Strip.blank(self.size.width, self.rich_style)
        index, row = self._view[y]
        segments = [segment for rows in self._rows(index)[row : row + 1] for segment in rows]
        pointed = segments and index == self.cursor and (self.has_focus or self.has_class("list"))
        gutter = Strip([Segment("▌" if pointed else " ", Style(color="cyan"))])
        strip = Strip(segments or [Segment(" ")])
        if span := self.text_selection and self.text_selection.get_span(index * _ROWS + row):
            cuts = [Strip([Segment(strip.text[: None if x < 0 else x])]).cell_length for x in span]
            before, inside = strip.crop(0, cuts[0]), strip.crop(*cuts)
            strip = Strip.join(
                [before, inside.apply_style(Style(reverse=True)), strip.crop(cuts[1])]
            )
        line = Strip.join([gutter, strip.apply_offsets(0, index * _ROWS + row)])
        return line.adjust_cell_length(self.size.width).apply_style(self.rich_style)

    def get_selection(self, selection: Selection) -> tuple[str, str] | None:
        if not (view := self._in_view()):
            return None
        start, lines = divmod(selection.start.y, _ROWS) if selection.start else view[0], []
        end = divmod(selection.end.y, _ROWS) if selection.end else view[-1]
        for index, row in self._walk(start, 1):
            if (index, row) > end:
                break
            left, right = selection.get_span(index * _ROWS + row) or (0, 0)
            text = Strip(self._rows(index)[row]).text
            lines.append(text[max(left, INDENT) : None if right < 0 else right].rstrip())
        return "\n".join(lines), "\n"

    def _step(self, cursor: int, step: int) -> None:
        """To the next entry, after scrolling through what is hidden of this one."""
        view = self._in_view()
        if view[-1 if step > 0 else 0][0] == cursor:
            self.scroll_rows(step)
        if any(index == cursor + step for index, _ in self._in_view()):
            self.point(cursor + step)

    def _toggle(self, index: int) -> None:
        entry, top = self.entries[index], self._in_view()[0]
        if entry.folds:
            entry.open, self._top = not entry.open, min(top, (index, 0))
            view = self._in_view()
            if view[-1][0] == index:  # bring as much of it into view as fits
                hidden = len(self._rows(index)) - 1 - view[-1][1]
                self.scroll_rows(min(hidden, view.index((index, 0))))
            elif self._follows and view == self._last_page():
                self._top = None
            self.refresh()

    def _rows(self, index: int) -> list[list[Segment]]:
        return self.entries[index].rows(self.size.width - 2)

    def _walk(self, start: Place, step: int) -> Iterator[Place]:
        for index in range(start[0], len(self.entries) if step > 0 else -1, step):
            count = len(self._rows(index))
            first = min(start[1], count - 1) if index == start[0] else 0 if step > 0 else count - 1
            yield from ((index, row) for row in range(first, count if step > 0 else -1, step))

    def _last_page(self) -> list[Place]:
        return list(islice(self._walk((len(self.entries) - 1, _ROWS), -1), self.size.height))[::-1]

    def _in_view(self) -> list[Place]:
        view = list(islice(self._walk(self._top, 1), self.size.height)) if self._top else []
        return view if len(view) == self.size.height else self._last_page()

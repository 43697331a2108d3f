"""A text area in which a long paste is one label, and which can go to the user's editor."""

from functools import partial
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.widgets import TextArea
from textual.widgets.text_area import Edit, EditResult, Location

from skein_tui.shared.pasting import Pastes


class Draft(TextArea):
    # Ctrl-Z, which would undo, suspends.
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+underscore", "undo")]

    def __init__(self, root: Path) -> None:
        self._root, self._pastes = root, Pastes(root)
        super().__init__(highlight_cursor_line=False)
        self.cursor_blink = False

    @property
    def whole_text(self) -> str:
        """With each paste in place of its label."""
        return self._pastes.unfold(self.text)

    def put(self, text: str) -> None:
        self.text = self._pastes.refold(text)
        self.move_cursor(self.document.end)

    def paste(self, text: str) -> None:
        (row, column), end = sorted(self.selection)
        replaced, text = self._pastes.take(self.get_text_range((0, 0), (row, column)), text)
        self.history.checkpoint()
        self.replace(text, (row, column - replaced), end, maintain_selection_offset=False)

    def action_paste(self) -> None:
        self.paste(self.app.clipboard)

    async def edit_by_key(self, key: str) -> bool:
        """Run a key's binding at once. Left to Textual, a Backspace would hit later letters."""
        for binding in self._bindings.key_to_bindings.get(key, ()):
            if await self.app.run_action(binding.action, self):
                return True
        return False

    async def edit_outside(self) -> None:
        """Raises `SkeinError`, with the draft as it was, if the editor fails."""
        from skein_tui.shared.editor import edited
        from skein_tui.terminal_handover import run_in_terminal

        text = await edited(self.whole_text, partial(run_in_terminal, self.app, cwd=self._root))
        self.history.checkpoint()
        shown = self._pastes.refold(text)
        self.replace(shown, (0, 0), self.document.end, maintain_selection_offset=False)

    def edit(self, edit: Edit) -> EditResult:
        """No edit splits a label, which would lose its paste without a sign."""
        start, end = self._around(edit.top)[0], self._around(edit.bottom)[1]
        if (start, end) != (edit.top, edit.bottom):
            edit.from_location, edit.to_location = end if edit.top == edit.bottom else start, end
        return super().edit(edit)

    def get_cursor_left_location(self) -> Location:
        return self._around(super().get_cursor_left_location())[0]

    def get_cursor_right_location(self) -> Location:
        return self._around(super().get_cursor_right_location())[1]

    def get_line(self, line_index: int) -> Text:
        line = super().get_line(line_index)
        for start, end in self._pastes.labels(line.plain):
            line.stylize("cyan", start, end)
        return line

    def _around(self, place: Location) -> tuple[Location, Location]:
        row, column = place
        line = self.document[row] if row < self.document.line_count else ""
        start, end = self._pastes.around(line, column)
        return (row, start), (row, end)

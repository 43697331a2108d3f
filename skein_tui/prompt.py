"""The input: its keys, the history, and completion of /commands and @paths."""

import re
from collections.abc import Callable, Iterable

from rich.text import Text
from textual import events
from textual.message import Message

from skein_runtime import SkeinError
from skein_runtime.attachments.completion import PathIndex, being_typed, opened
from skein_runtime.shell.output import plain
from skein_runtime.workspace import Workspace
from skein_tui.draft import Draft
from skein_tui.entries import faint, styled
from skein_tui.history import History
from skein_tui.question import Menu, Question

SEARCH_TITLE = "Search the history: Ctrl-R next · Enter takes · Esc goes back"
_COMMAND = re.compile(r"/[\w-]*")


class Prompt(Draft):
    class Sent(Message):
        def __init__(self, line: str) -> None:
            super().__init__()
            self.line = line

    class Failed(Message):
        def __init__(self, cause: str) -> None:
            super().__init__()
            self.cause = cause

    def __init__(
        self, question: Question, workspace: Workspace, commands: Callable[[], dict[str, str]]
    ) -> None:
        super().__init__(workspace.root)
        self.menu = Menu(id="offers")
        self._question, self._workspace, self._commands = question, workspace, commands
        self._entered = History()
        self._back, self._draft = 0, ""  # how far back in it the user is, and what they left
        self._before_search: str | None = None  # the draft, while the input holds a query
        self._paths = PathIndex(workspace.root)
        self._word, self._offers = "", list[str]()
        self._dismissed = False  # whether the menu was closed since the word last changed
        self._begun = 0.0

    @property
    def searching(self) -> bool:
        return self._before_search is not None

    @property
    def is_in_use(self) -> bool:
        return self.searching or bool(self.text)

    def put(self, text: str) -> None:
        if self.searching:  # a line that comes back meanwhile waits for the search to end
            self._before_search = self._before_search or text
            return
        super().put(text)
        self._word = self._word_at_cursor()  # a line from the history opens no menu
        self.close_menu()

    def put_away(self) -> None:
        """Empty the input. Its text can be had back from the history."""
        if self.searching:
            return self.close_menu()
        self._entered.add(self._workspace.secrets.mask(self.whole_text.strip()))
        self._back = 0
        self.put("")

    def close_menu(self) -> None:
        self._offers, self._dismissed, self.menu.display = [], True, False
        if (draft := self._before_search) is not None:
            self._before_search, self.border_title = None, None
            self.put(draft)

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        event.prevent_default()
        self._typed(event.time)
        (self.insert if self.searching else self.paste)(event.text)

    async def on_key(self, event: events.Key) -> None:
        """Not bindings, which would run after the keys that were typed behind them."""
        self._offer()
        is_taken = self._search_key(event.key) if self.searching else self._draft_key(event)
        if is_taken or await self.edit_by_key(event.key):
            event.stop()
            event.prevent_default()

    def on_text_area_changed(self) -> None:
        self._offer()

    def _draft_key(self, event: events.Key) -> bool:
        """Whether the key is dealt with."""
        step = {"up": -1, "down": 1}.get(event.key, 0)
        navigator, at = self.navigator, self.cursor_location
        edge = navigator.is_first_wrapped_line if step < 0 else navigator.is_last_wrapped_line
        match event.key:
            case "up" | "down" if self._offers:
                self.menu.move(step)
            # In a longer draft, one arrow too many and then Enter would approve by accident.
            case "up" | "down" if self._question.pending and self.wrapped_document.height == 1:
                self._question.move(step)
            case "up" | "down" if edge(at) and not self._question.pending:
                self._recall(step)
            case "tab" if self._offers:
                self._complete(into_folder=True)
            case "enter" if self._offers and self._chosen() != self._word:
                self._complete(into_folder=False)
            case "enter":
                self._send()
            case "ctrl+j" | "shift+enter":
                self._typed(event.time)
                self.insert("\n")
            case "ctrl+g":
                self._typed(event.time)
                self.run_worker(self._edit_outside(), group="editor")
            case "ctrl+r":
                self._begin_search()
            case _:
                self._typed(event.time)
                return False
        return True

    def _search_key(self, key: str) -> bool:
        match key:
            case "up" | "down" | "ctrl+r":
                self.menu.move(-1 if key == "up" else 1)
            case "enter" | "tab" if self._offers:
                line = self._chosen()
                self.close_menu()
                self.put_away()
                self.put(line)
                self._begun = 0.0  # it was written before any open question, so answers none
            case "ctrl+g":
                self.close_menu()
            case _:
                return key in ("enter", "tab", "ctrl+j", "shift+enter")
        return True

    def _begin_search(self) -> None:
        draft = self.whole_text
        self._question.menu.highlighted = None
        self.put("")
        self._before_search, self.border_title = draft, SEARCH_TITLE
        self._offer(again=True)

    async def _edit_outside(self) -> None:
        try:
            await self.edit_outside()
        except SkeinError as error:
            self.post_message(self.Failed(str(error)))
        self._word = self._word_at_cursor()
        self.close_menu()

    def _typed(self, when: float) -> None:
        self._question.menu.highlighted = None
        if not (self.text or self.searching):
            self._begun = when

    def _send(self) -> None:
        line, pending = self.whole_text.strip(), self._question.pending
        if self._question.take(line, self._begun):
            self.put("")
        elif line and pending == self._question.pending:
            self.put_away()
            self.post_message(self.Sent(line))

    def _recall(self, step: int) -> None:
        if 0 <= self._back - step <= len(self._entered.lines):
            self._draft = self._draft if self._back else self.whole_text
            self._back -= step
            self.put(self._entered.lines[-self._back] if self._back else self._draft)

    def _word_at_cursor(self) -> str:
        row, column = self.cursor_location
        before = self.document[row][:column]
        return before if row == 0 and _COMMAND.fullmatch(before) else being_typed(before)

    def _offer(self, again: bool = False) -> None:
        word = self.text if self.searching else self._word_at_cursor()
        if word == self._word and not again:
            return
        is_new = self._dismissed or self._word[:1] != "@"
        self._word, self._dismissed = word, False
        if self.searching:
            found = self._entered.search(word)
            self._show(found, found.values() or [faint("No earlier line has that.")])
        elif word[:1] == "/":
            fitting = {n: s for n, s in self._commands().items() if n.startswith(word.lower())}
            rows = (styled(f"{name:20} ", (summary, "dim")) for name, summary in fitting.items())
            self._show((name.partition(" ")[0] for name in fitting), rows)
        else:
            if word and is_new:
                self.run_worker(self._find_paths(), exclusive=True)
            offers = self._paths.offers(word) if word else []
            self._show(offers, map(styled, offers))

    def _show(self, offers: Iterable[str], rows: Iterable[Text]) -> None:
        self._offers = list(offers)
        self.menu.set_options(rows)
        self.menu.highlighted = 0 if self._offers else None
        self.menu.display = bool(self._offers) or self.searching

    async def _find_paths(self) -> None:
        self._paths = await PathIndex.of(self._workspace.root)
        # What the user has closed stays closed, and what they have chosen stays chosen.
        if self._word[:1] == "@" and not (self.menu.highlighted or self._dismissed):
            self._offer(again=True)

    def _chosen(self) -> str:
        return self._offers[self.menu.highlighted or 0]

    def _complete(self, into_folder: bool) -> None:
        row, column = self.cursor_location
        offer = plain(self._chosen())
        inside = opened(offer) if into_folder else None
        text = inside if inside and inside != self._word else f"{offer} "
        self.replace(text, (row, column - len(self._word)), (row, column))

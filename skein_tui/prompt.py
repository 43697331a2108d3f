"""The input: a draft, its history, and completion of /commands and @paths."""

import heapq
import json
import re
from collections.abc import Callable
from contextlib import suppress

from textual import events
from textual.message import Message
from textual.widgets import TextArea

from skein_runtime.config.folders import history_file
from skein_runtime.shell.output import plain
from skein_runtime.tools.tool import Refusal
from skein_runtime.tools.walk import walk
from skein_runtime.workspace import Workspace
from skein_tui.entries import styled
from skein_tui.question import Menu, Question

MAX_OFFERS = 50
_WORD = re.compile(r"\A/[\w-]*\Z|(?<!\S)@\S*\Z")


class Prompt(TextArea):
    class Sent(Message):
        def __init__(self, line: str) -> None:
            super().__init__()
            self.line = line

    def __init__(
        self, question: Question, workspace: Workspace, commands: Callable[[], dict[str, str]]
    ) -> None:
        super().__init__(highlight_cursor_line=False)
        self.cursor_blink = False
        self.menu = Menu(id="offers")
        self._question, self._workspace, self._commands = question, workspace, commands
        self._history: list[str] | None = None  # read when it is first wanted
        self._back, self._draft = 0, ""  # how far back in it the user is, and what they left
        self._files: list[str] = []
        self._word, self._offers = "", list[str]()
        self._begun = 0.0

    def put(self, text: str) -> None:
        self.text = text
        self.move_cursor(self.document.end)
        self._word = self._word_at_cursor()  # a line from the history opens no menu
        self.close_menu()

    def put_away(self) -> None:
        """Empty the input. Its text can be had back from the history."""
        line, history = self._workspace.secrets.mask(self.text.strip()), self._load_history()
        if line and [line] != history[-1:]:
            history.append(line)
            with suppress(OSError), history_file("tui").open("a") as file:
                file.write(json.dumps(line) + "\n")
        self._back = 0
        self.put("")

    def close_menu(self) -> None:
        self._offers, self.menu.display = [], False

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        self._typed(event.time)

    def on_key(self, event: events.Key) -> None:
        """Not bindings, which would run after the keys that were typed behind them."""
        self._offer()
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
            case "tab" | "enter" if self._offers and (event.key == "tab" or not self._is_typed()):
                self._complete()
            case "enter":
                self._send()
            case "ctrl+j" | "shift+enter":
                self._typed(event.time)
                self.insert("\n")
            case _:
                return self._typed(event.time)
        event.stop()
        event.prevent_default()

    def on_text_area_changed(self) -> None:
        self._offer()

    def _typed(self, when: float) -> None:
        self._question.menu.highlighted = None
        if not self.text:
            self._begun = when

    def _send(self) -> None:
        line, pending = self.text.strip(), self._question.pending
        if self._question.take(line, self._begun):
            self.put("")
        elif line and pending == self._question.pending:
            self.put_away()
            self.post_message(self.Sent(line))

    def _load_history(self) -> list[str]:
        if self._history is None:
            self._history = []
            with suppress(OSError):
                for line in history_file("tui").read_bytes().splitlines():
                    with suppress(ValueError):  # a line that a crash cut short
                        self._history.append(plain(str(json.loads(line))))
        return self._history

    def _recall(self, step: int) -> None:
        if 0 <= self._back - step <= len(self._load_history()):
            self._draft = self._draft if self._back else self.text
            self._back -= step
            self.put(self._load_history()[-self._back] if self._back else self._draft)

    def _word_at_cursor(self) -> str:
        row, column = self.cursor_location
        found = _WORD.search(self.document[row][:column])
        return found[0] if found and (row == 0 or found[0][0] == "@") else ""

    def _offer(self, again: bool = False) -> None:
        word = self._word_at_cursor()
        if word == self._word and not again:
            return
        if word[:1] == "@" and self._word[:1] != "@":
            self.run_worker(self._find_files(), exclusive=True)
        self._word, wanted, offers = word, word[1:].lower(), {}
        if word[:1] == "/":
            offers = {n: s for n, s in self._commands().items() if n[1:].startswith(wanted)}
        elif word:
            names = (name for name in self._files if wanted in name.lower())
            best = heapq.nsmallest(MAX_OFFERS, names, key=lambda name: (len(name), name))
            offers = {f'@"{name}"' if " " in name else f"@{name}": "" for name in best}
        self._offers = [name.partition(" ")[0] if name[0] == "/" else name for name in offers]
        self.menu.set_options(styled(f"{n:20} ", (s, "dim")) for n, s in offers.items())
        self.menu.highlighted, self.menu.display = 0, bool(offers)

    async def _find_files(self) -> None:
        with suppress(Refusal, OSError):
            self._files = await walk(self._workspace.root, self._workspace.root)
            self._offer(again=True)

    def _is_typed(self) -> bool:
        return self._offers[self.menu.highlighted or 0] == self._word

    def _complete(self) -> None:
        row, column = self.cursor_location
        offer = plain(self._offers[self.menu.highlighted or 0])
        self.replace(f"{offer} ", (row, column - len(self._word)), (row, column))

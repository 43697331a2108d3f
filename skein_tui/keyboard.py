"""Cleans the terminal's bytes before Textual reads them.

Textual's own reader dies on a byte that is not UTF-8. It also replays whatever follows an escape
sequence in a paste as keys, so that a pasted log could send a message or approve a command.
And it takes Esc and a quickly typed / for Alt-/, which would lose both keys.
"""

import codecs
import copy
import os
import re
import select
from contextlib import suppress
from threading import Event, Thread

from textual.drivers.linux_driver import LinuxDriver

from skein_runtime.shell.output import plain

PASTE_START, PASTE_END = "\x1b[200~", "\x1b[201~"  # what a terminal puts around pasted text
_MARK_LENGTH = len(PASTE_END)
ESCAPE_KEY = "\x1b[27u"  # as the kitty protocol writes it, so that no later key can join it


class InputFilter:
    def __init__(self) -> None:
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._latest = ""  # the end of the input so far, as a mark can span two reads
        self._paste: list[str] | None = None
        self._held = ""  # an ESC, until it is clear whether it starts a sequence

    def feed(self, data: bytes) -> bytes:
        """Valid UTF-8, in which a paste is held back until it ends and holds only plain text."""
        text, self._held = self._held + self._decode(data), ""
        if text.endswith("\x1b"):
            text, self._held = text[:-1], "\x1b"
        passed = ""
        for character in text.replace("\x1b\r", "\n"):  # Alt-Enter is Ctrl-J
            self._latest = (self._latest + character)[-_MARK_LENGTH:]
            if self._paste is None:
                passed += character
                self._paste = [] if self._latest == PASTE_START else None
                continue
            self._paste.append(character)
            if self._latest == PASTE_END:
                text, self._paste = "".join(self._paste[:-_MARK_LENGTH]), None
                passed += plain(re.sub(r"\r\n?", "\n", text)) + PASTE_END
        return re.sub("\x1b(?=\x1b*[/!])", ESCAPE_KEY, passed).encode()

    def after_a_pause(self) -> bytes:
        """An ESC that nothing has followed is the Esc key."""
        if self._paste is not None or not self._held:
            return b""
        self._held = ""
        return ESCAPE_KEY.encode()


class Driver(LinuxDriver):
    lent = False  # whether another program has the terminal

    def write(self, data: str) -> None:
        if not self.lent:  # or it would wait for ever on a writing thread that has ended
            super().write(data)

    def disable_input(self) -> None:
        if not self.lent:
            super().disable_input()

    def stop_application_mode(self) -> None:
        if not self.lent:
            super().stop_application_mode()

    def run_input_thread(self) -> None:
        """Textual's reader runs on a copy of this driver, which takes a pipe for the terminal."""
        reader = copy.copy(self)
        reader.fileno, pipe = os.pipe()
        reader.exit_event = Event()
        reader.process_message = self.process_message  # type: ignore[method-assign]
        Thread(target=self._forward, args=(pipe, reader.exit_event), daemon=True).start()
        with open(reader.fileno, "rb"):
            LinuxDriver.run_input_thread(reader)

    def _forward(self, pipe: int, ended: Event) -> None:
        input_filter = InputFilter()
        with suppress(OSError), open(pipe, "wb") as cleaned:
            while not self.exit_event.is_set():
                if select.select([self.fileno], [], [], 0.1)[0]:
                    if not (data := os.read(self.fileno, 4096)):
                        break  # the terminal has closed, which Textual's reader would not notice
                    cleaned.write(input_filter.feed(data))
                else:
                    cleaned.write(input_filter.after_a_pause())
                cleaned.flush()
        ended.set()

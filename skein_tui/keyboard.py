"""From the terminal's bytes to keys and pastes.

Textual's own reader dies on a byte that is not UTF-8. It also replays whatever follows an escape
sequence in a paste as keys, so that a pasted log could send a message or approve a command.
"""

import codecs
import os
import re
import select
from collections.abc import Iterator

from textual._xterm_parser import BRACKETED_PASTE_END, BRACKETED_PASTE_START, XTermParser
from textual.drivers.linux_driver import LinuxDriver
from textual.message import Message

from skein_runtime.shell.output import plain

_MARK = len(BRACKETED_PASTE_END)


class Keyboard:
    def __init__(self) -> None:
        self._parser = XTermParser()
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._latest = ""  # the end of the input so far, as a mark can span two reads
        self._paste: list[str] | None = None

    def feed(self, data: bytes) -> Iterator[Message]:
        for character in self._decode(data).replace("\x1b\r", "\n"):  # Alt-Enter is Ctrl-J
            self._latest = (self._latest + character)[-_MARK:]
            if self._paste is None:
                yield from self._parser.feed(character)
                self._paste = [] if self._latest == BRACKETED_PASTE_START else None
                continue
            self._paste.append(character)
            if self._latest == BRACKETED_PASTE_END:
                text, self._paste = "".join(self._paste[:-_MARK]), None
                yield from self._parser.feed(plain(re.sub(r"\r\n?", "\n", text)) + self._latest)
        yield from self._parser.tick()


class Driver(LinuxDriver):
    def run_input_thread(self) -> None:
        keyboard = Keyboard()
        while not self.exit_event.is_set():
            ready, _, _ = select.select([self.fileno], [], [], 0.1)
            data = os.read(self.fileno, 4096) if ready else b""
            if ready and not data:
                # The terminal closed. Its SIGCONT starts a second reader, and only that is joined.
                return
            for message in keyboard.feed(data):
                self.process_message(message)

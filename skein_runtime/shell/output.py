"""From a command's bytes to text that is readable, masked, bounded and safe for a terminal."""

import codecs
import re

from skein_runtime.store.secrets import Secrets

KEPT_WHOLE = 64_000_000  # characters of a check's output, past which its tests are not read
KEPT = 200_000  # characters of a command's output: half from its start and half from its end
LONGEST_REDRAWN = 4_000  # characters of a line that a carriage return can still replace

_DROPPED_NOTE = (
    "\n[{count:,} characters of output were dropped here. To see them, run it again for less"
    " output, or send the output to a file and look in that.]\n"
)
_STRING = r"[\]PX^_][^\x07\x1b\n]{0,2000}"  # a window title, a link
_PARAMETERS = r"\[[0-?]{0,100}[ -/]{0,4}"  # a colour, a move of the cursor
_ESCAPE = re.compile(rf"\x1b(?:{_PARAMETERS}[@-~]|{_STRING}(?:\x07|\x1b\\)|[ -/]{{0,4}}[0-~])")
_UNFINISHED = re.compile(rf"\x1b(?:{_PARAMETERS}|{_STRING}\x1b?|[ -/]{{0,4}})\Z")
_LONGEST_ESCAPE = 2_004
_CONTROLS = bytes({*range(1, 32), 127} - set(b"\t\n\r"))
_WIDE_CONTROLS = re.compile(r"[\x80-\x9f\u202a-\u202e\u2066-\u2069]")
_REDRAWN = re.compile(r"^.*\r(?=[^\r\n])", re.MULTILINE)
# Fillers and variation selectors count as printable, yet show nothing.
_BLANK = re.compile(r"[\u034f\u115f\u1160\u3164\uffa0\ufe00-\ufe0f\U000e0100-\U000e01ef]")


def plain(text: str) -> str:
    """Without escape sequences, bidi overrides, or any control character but newline and tab."""
    return _strip(text).replace("\r", "")


def found_a_port_taken(output: str) -> bool:
    return bool(re.search(r"(?i)address already in use|EADDRINUSE", output))


def visible(text: str) -> str:
    """For text to be approved: control and invisible characters are written as escapes."""
    return "".join(
        c if c in "\n\t" or (c.isprintable() and not _BLANK.match(c)) else ascii(c)[1:-1]
        for c in text
    )


def _strip(text: str) -> str:
    if "\x1b" in text:
        text = _ESCAPE.sub("", text)
    # Many times faster than str.translate outside ASCII, and it spells out lone surrogates.
    text = text.encode(errors="backslashreplace").translate(None, _CONTROLS).decode()
    if not text.isascii():
        text = _WIDE_CONTROLS.sub("", text)
    return text.replace("\0", "␀")  # it often separates names, which would otherwise run together


class Output:
    """The output of one command, taken in as it comes."""

    def __init__(self, secrets: Secrets, keep_whole: bool = False) -> None:
        self._whole: list[str] | None = [] if keep_whole else None
        self._secrets = secrets
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._escape = ""  # held back: it may begin an escape sequence
        self._key = ""  # held back: it may begin a key
        self._line = ""  # the last line, which may yet be redrawn
        self._head = self._tail = ""
        self._length = 0

    def feed(self, chunk: bytes) -> str:
        """Return what is new, to be shown live. An empty chunk ends the output."""
        final = not chunk
        text = self._escape + self._decoder.decode(chunk, final)
        unfinished = None if final else _UNFINISHED.search(text, len(text) - _LONGEST_ESCAPE)
        cut = unfinished.start() if unfinished else len(text)
        text, self._escape = text[:cut], text[cut:]
        # Masked after the stripping, since `grep --color` puts its codes in the middle of a key.
        text, self._key = self._secrets.split(self._key + _strip(text))
        if final:
            text, self._key = text + self._key, ""
        self._keep(text)
        return text.replace("\r\n", "\n").removesuffix("\r").replace("\r", "\n")

    def text(self) -> str:
        dropped = self._length - len(self._head) - len(self._tail)
        gap = _DROPPED_NOTE.format(count=dropped) if dropped else ""
        return self._head + gap + self._tail + self._line.rstrip("\r")

    def whole(self) -> str:
        """Nothing where it was not kept, or grew too long."""
        return "" if self._whole is None else "".join([*self._whole, self._line.rstrip("\r")])

    def _keep(self, text: str) -> None:
        text = self._line + text
        if "\r" in text:
            text = text.replace("\r\n", "\n")
        if "\r" in text:
            text = _REDRAWN.sub("", text)
        cut = text.rfind("\n") + 1
        if len(text) - cut > LONGEST_REDRAWN:
            cut = len(text)
        text, self._line = text[:cut].replace("\r", ""), text[cut:]
        room = KEPT // 2 - len(self._head)
        self._head += text[:room]
        self._tail = (self._tail + text[room:])[-KEPT // 2 :]
        self._length += len(text)
        if self._whole is not None and self._length <= KEPT_WHOLE:
            self._whole.append(text)
        else:
            self._whole = None

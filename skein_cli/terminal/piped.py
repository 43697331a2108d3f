"""Standard input of `skein run`: a request, an attachment, or something to leave alone."""

import codecs
import fcntl
import sys
import termios
from contextlib import suppress

from skein_cli.terminal.progress import say
from skein_core.events import Attachment
from skein_runtime import SkeinError
from skein_runtime.inbox import MAX_MESSAGE

_MAX_BYTES = 4 * MAX_MESSAGE + len(codecs.BOM_UTF8)  # a character takes up to four


def text() -> str:
    if sys.stdin is None:
        raise SkeinError("Standard input is closed, so there is nothing for - to read.")
    content = sys.stdin.buffer.read(_MAX_BYTES + 1)
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise SkeinError(
            "Standard input is UTF-16. Convert it, as with `iconv -f utf-16 -t utf-8`."
        )
    return content.decode("utf-8-sig", "replace")


def attachment() -> Attachment:
    content = text()
    if "\0" in content:
        raise SkeinError("Standard input is binary, not text. Name an image as @PATH instead.")
    if len(content) > MAX_MESSAGE:
        raise SkeinError(
            f"Standard input is over {MAX_MESSAGE:,} characters. Put it in a file, and name that."
        )
    if not content.strip():
        raise SkeinError("Standard input is empty, so there is nothing for - to attach.")
    if "\ufffd" in content:
        say("Standard input has bytes that are not UTF-8. They are attached as \ufffd.", err=True)
    # Mixed endings stay, since they may be just what a diff changes.
    if content.count("\r\n") == content.count("\n"):
        content = content.replace("\r\n", "\n")
    return Attachment("standard input", content)


def warn_if_waiting() -> bool:
    """Whether input waits. None is read, since it may be meant for a shell loop around Skein."""
    waiting = False
    with suppress(OSError):  # a device such as /dev/null has no count of waiting bytes
        if sys.stdin is not None and not sys.stdin.isatty():
            waiting = any(fcntl.ioctl(sys.stdin, termios.FIONREAD, bytes(4)))
    if waiting:
        say('Standard input is left unread. To attach it, add -: skein run "REQUEST" -', err=True)
    return waiting

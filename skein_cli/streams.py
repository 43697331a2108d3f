"""Standard output and error, when nobody reads them any more."""

import errno
import io
import os
import signal
import sys
from contextlib import suppress
from typing import Any

EXIT_CODES = {errno.EPIPE: 141, errno.EIO: 130}  # the reader has left; the terminal has closed


class _Output(io.FileIO):
    """Losing its reader counts as Ctrl-C, so that the work ends cleanly and can be resumed."""

    exit_code = 0
    interrupts = True

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno not in EXIT_CODES:
                raise
            _Output.exit_code = EXIT_CODES[error.errno]
        _discard(self.fileno())
        if _Output.interrupts:
            _Output.interrupts = False
            os.kill(os.getpid(), signal.SIGINT)
        return len(data)


def prepare() -> None:
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        if (old := getattr(sys, name)) is not getattr(sys, f"__{name}__"):
            continue  # a program that calls `main` has a stream of its own
        if old is None:  # it is closed, and a journal must not get its number
            _discard(descriptor)
        raw = _Output(descriptor, "w", closefd=False)
        by_line = descriptor == 2 or raw.isatty() or bool(old and old.write_through)
        encoding = old.encoding if old else "utf-8"
        stream = io.TextIOWrapper(io.BufferedWriter(raw), encoding, "backslashreplace")
        stream.reconfigure(line_buffering=by_line)
        setattr(sys, name, stream)


def finish(code: int) -> int:
    """The exit code, which says so if output was lost."""
    _Output.interrupts = False
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with suppress(ValueError):  # it is closed
            try:
                if stream:
                    stream.flush()
            except OSError:  # or Python would try again as it exits, and complain
                _discard(stream.fileno() if stream else -1)
                code = code or 2
    return _Output.exit_code or code


def _discard(descriptor: int) -> None:
    null = os.open(os.devnull, os.O_WRONLY)
    if null != descriptor:
        os.dup2(null, descriptor)
        os.close(null)

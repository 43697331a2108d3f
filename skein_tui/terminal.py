"""Taking over a real terminal, and letting go of it however the session ends.

To give it to another program for a while, see `run_in_terminal` in lending.py.
"""

import asyncio
import io
import os
import signal
import sys
from contextlib import suppress

import anyio

from skein_runtime.dialogue.slash import Dialogue
from skein_tui.account import Account
from skein_tui.app import Skein
from skein_tui.terminal_handover import is_lent


class _Screen(io.TextIOWrapper):
    """Textual's writing thread dies on a closed terminal, and the app then hangs on it."""

    def write(self, text: str) -> int:
        with suppress(OSError):
            super().write(text)
        return len(text)

    def flush(self) -> None:
        with suppress(OSError):
            super().flush()


def show(dialogue: Dialogue, account: Account, first_message: str | None = None) -> int:
    """Run the interface until the user leaves, then close the agent. Returns the exit code."""
    raw = io.FileIO(os.dup(sys.stdout.fileno()), "w")
    screen = _Screen(io.BufferedWriter(raw), "utf-8", "backslashreplace")
    sys.__stderr__, before = screen, sys.__stderr__  # type: ignore[misc]  # where Textual draws
    try:
        return anyio.run(_run, dialogue, account, first_message)
    finally:
        sys.__stderr__ = before  # type: ignore[misc]


async def _run(dialogue: Dialogue, account: Account, first_message: str | None) -> int:
    async with dialogue.agent:
        app = Skein(dialogue, account, first_message)
        loop = asyncio.get_running_loop()
        for number in (signal.SIGHUP, signal.SIGTERM):
            loop.add_signal_handler(number, app.exit)
        # While another program has the terminal, Ctrl-C is meant for that program.
        loop.add_signal_handler(signal.SIGINT, lambda: None if is_lent(app) else app.exit())
        await app.run_async()
    return app.return_code or 0

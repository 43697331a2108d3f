"""A command of the user's: in the chat while a unit works, or with the terminal to itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from textual.app import App

from skein_core import events as e
from skein_runtime.shell.output import KEPT
from skein_runtime.shell.processes import BASH
from skein_tui.entries import Entry, styled
from skein_tui.terminal_handover import run_in_terminal

ROWS = 20
# The full screen covers the output, so that of a quick or failed command is left up to be read.
_RUN_AND_LINGER = """bash -c "$1"; code=$?
if ((code || SECONDS < 3)); then read -rp $'\\n'"[exit $code] Enter goes back to Skein. "; fi
exit $code"""


async def lend(app: App[None], root: Path, command: str) -> int:
    return await run_in_terminal(app, [*BASH, _RUN_AND_LINGER, "skein", command], root)


class Unrecorded:
    """Commands run beside a unit. They end the chat until the unit's step lets their records in."""

    def __init__(self) -> None:
        self._ended: list[Entry] = []
        self._running: list[Entry] = []

    @property
    def entries(self) -> list[Entry]:
        return self._ended + self._running

    @contextmanager
    def running(self, line: str) -> Iterator[None]:
        self._running = [_entry(line.lstrip("! "), "", ("  running · Esc ends it", "dim"))]
        try:
            yield
        finally:
            self._running = []

    def show(self, output: str) -> None:
        for entry in self._running:
            entry.body = (entry.body + output)[-KEPT:]

    def ended(self, ran: e.UserRan) -> None:
        failure = f"  exit {ran.exit_code}" if ran.exit_code else ""
        self._ended.append(_entry(ran.command, ran.output, (failure, "red")))

    def recorded(self) -> None:
        del self._ended[:1]


def _entry(command: str, output: str, remark: tuple[str, str]) -> Entry:
    return Entry(styled((f"! {command}", "bold"), remark), output, folded=-ROWS, gap=True)

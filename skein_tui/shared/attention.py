"""The terminal's title, and a bell or a notification, for a user who is in another window."""

import time
from collections.abc import Callable
from typing import Literal

from skein_core.clips import one_line
from skein_core.rules import checks
from skein_runtime.agent import Agent
from skein_runtime.shell.output import plain

Phase = Literal["rests", "works", "asks"]
LONG_WORK = 10.0  # seconds; the user has probably watched anything shorter
BELL = "\a"
_KEEP_TITLE, _RESTORE_TITLE = "\x1b[22;2t", "\x1b[23;2t"


class Attention:
    """`notify` is one of `settings.NOTIFY`, and `write` sends text to the terminal as it is."""

    def __init__(self, agent: Agent, notify: str, write: Callable[[str], object]) -> None:
        self._agent, self._notify, self._write = agent, notify, write
        self._phase: Phase = "rests"
        self._title, self._since = "", 0.0

    def show(self, phase: Phase) -> None:
        """Call it whenever the phase may have changed."""
        if self._notify == "off" or (self._title and phase == self._phase):
            return
        before, self._phase = self._phase, phase
        if before == "rests":
            self._since = time.monotonic()
        unit = self._agent.state.unit
        ending = None
        if unit and unit.ended and before != "rests":
            had_no_check = unit.ended.outcome == "unchecked" and unit.check is None
            ending = "done" if had_no_check else checks.ending(unit).headline.lower()
        news = {"works": "working", "asks": "needs an answer", "rests": ending}[phase]
        folder = _as_text(self._agent.root.name)
        title = f"Skein: {news} · {folder}" if news else f"Skein · {folder}"
        self._write(f"{'' if self._title else _KEEP_TITLE}\x1b]2;{title}\x1b\\")
        self._title = title
        was_long = time.monotonic() - self._since >= LONG_WORK
        if phase == "asks" or (
            phase == "rests" and was_long and ending not in (None, "interrupted")
        ):
            self._ring(f"{title} · {_as_text(unit.request)}" if unit else title)

    def close(self) -> None:
        if self._title:
            # A terminal that keeps no earlier title is at least left with none of Skein's.
            self._write(f"\x1b]2;\x1b\\{_RESTORE_TITLE}")
        self._notify, self._title = "off", ""

    def _ring(self, message: str) -> None:
        if self._notify == "desktop":
            self._write(f"\x1b]9;{message}\x1b\\")
        if self._notify != "title":  # with "desktop" too, since not every terminal knows OSC 9
            self._write(BELL)


def _as_text(text: str) -> str:
    """With nothing that could end the escape sequence around it."""
    return one_line(plain(text), 60)

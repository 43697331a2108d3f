"""Shift-Tab, which goes through the permission modes."""

from collections.abc import Callable

from textual.app import App
from textual.timer import Timer

from skein_core.events import Mode
from skein_runtime import Agent, SkeinError
from skein_runtime.permissions.modes import MODES, mode_after

PAUSE = 1.5  # seconds


class ModeKey:
    """`allow all` holds only after a pause, so that passing it lets no command through."""

    def __init__(self, app: App[None], agent: Agent, hint: Callable[[str], None]) -> None:
        self._app, self._agent, self._hint = app, agent, hint
        self._pause: Timer | None = None

    def press(self) -> None:
        mode = mode_after("allow-all" if self._pause else self._agent.mode)
        if self._pause:
            self._pause.stop()
            self._pause = None
        if mode == "allow-all":
            self._hint("Next: allow all. Shift-Tab again skips it.")
            self._pause = self._app.set_timer(PAUSE, self.settle)
        else:
            self._change(mode)

    def settle(self) -> None:
        """End the pause. A line that is sent during it is meant for the new mode."""
        if self._pause:
            self._pause.stop()
            self._pause = None
            self._change("allow-all")

    def _change(self, mode: Mode) -> None:
        try:
            self._agent.mode = mode
            self._hint(f"Mode: {MODES[mode].label}. {MODES[mode].meaning}")
        except SkeinError as error:  # the journal cannot be written
            self._hint(str(error))

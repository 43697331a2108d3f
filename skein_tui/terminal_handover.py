"""Lending the terminal to another program, or to the shell, while the session stays alive."""

import os
import signal
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
from textual.app import App

from skein_runtime import SkeinError
from skein_tui.keyboard import Driver


def is_lent(app: App[None]) -> bool:
    return isinstance(app._driver, Driver) and app._driver.lent


@asynccontextmanager
async def terminal_lent(app: App[None]) -> AsyncIterator[None]:
    """Leave the full screen for the block. Unlike `App.suspend`, it lets a unit go on meanwhile."""
    driver = app._driver
    if not isinstance(driver, Driver):  # Textual's pilot has no terminal
        yield
        return
    if driver.lent:
        raise SkeinError("Another program has the terminal.")
    driver.suspend_application_mode()
    driver.lent = True
    # Ctrl-\ and Ctrl-Z reach Skein as well as the program, and Textual's handlers would redraw.
    meanwhile = {
        signal.SIGQUIT: signal.signal(signal.SIGQUIT, lambda *_: None),
        signal.SIGTSTP: signal.signal(signal.SIGTSTP, signal.SIG_DFL),
        signal.SIGCONT: signal.signal(signal.SIGCONT, signal.SIG_DFL),
    }
    try:
        yield
    finally:
        with anyio.CancelScope(shield=True), suppress(OSError):  # the terminal may be gone
            while not app._exit and os.tcgetpgrp(driver.fileno) != os.getpgrp():
                await anyio.sleep(0.1)  # after the shell's `bg`, until its `fg`
        for number, handler in meanwhile.items():
            signal.signal(number, handler)
        if not app._exit:
            driver.lent = False
            driver.resume_application_mode()
            app.refresh(layout=True)


async def run_in_terminal(
    app: App[None],
    command: Sequence[str],
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> int:
    """Run a program that has the terminal to itself. Returns its exit code."""
    async with (
        terminal_lent(app),
        await anyio.open_process(
            command, stdin=None, stdout=None, stderr=None, cwd=cwd, env=env
        ) as program,
    ):
        return await program.wait()


async def suspend(app: App[None]) -> None:
    """Stop as Ctrl-Z stops any job. With no shell to come back from, the system ignores it."""
    if isinstance(app._driver, Driver) and not is_lent(app):
        async with terminal_lent(app):
            os.killpg(0, signal.SIGTSTP)  # the whole job, which may begin with a launcher

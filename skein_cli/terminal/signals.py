"""The signals that ask a program to end."""

import signal
from collections.abc import Callable

import anyio
import anyio.abc


async def on_signals(
    act: Callable[[int], None], *, task_status: anyio.abc.TaskStatus[None]
) -> None:
    """Take the signals that ask a program to end. SIGHUP stays ignored under `nohup`."""
    wanted = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        wanted.append(signal.SIGHUP)
    with anyio.open_signal_receiver(*wanted) as signals:
        task_status.started()
        async for number in signals:
            act(number)

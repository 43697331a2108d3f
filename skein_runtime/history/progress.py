"""Telling the user how far a slow snapshot is."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio

FIRST_SECONDS = 0.5  # a quicker snapshot shows nothing
EVERY_SECONDS = 1.0

T = TypeVar("T")


async def with_progress(
    work: Callable[[Callable[[str], None]], Awaitable[T]], show: Callable[[str], None]
) -> T:
    """`work` may say where it stands as often as it likes, also from a thread."""
    standing = "starting"

    def say(text: str) -> None:
        nonlocal standing
        standing = text

    async def report() -> None:
        await anyio.sleep(FIRST_SECONDS)
        while True:
            show(f"Saving a checkpoint: {standing}")
            await anyio.sleep(EVERY_SECONDS)

    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(report)
            result = await work(say)
            tasks.cancel_scope.cancel()
    except ExceptionGroup as group:
        raise group.exceptions[0] from None
    return result

"""The timeout for a stream that stays open but delivers nothing."""

from collections.abc import Awaitable, Callable

import anyio

from skein_llm.failures import Transient
from skein_llm.reader import ReplyReader
from skein_runtime.live import Emit, Waiting

TICK = 0.5  # seconds between two checks of the stream
AFTER_FINISH = 2.0  # seconds for the usage and the stream's end to follow a finished reply
NOTICE = 30.0  # seconds between two notices that the wait goes on


async def read_with_timeout(
    read: Callable[[], Awaitable[None]], reader: ReplyReader, emit: Emit, limit: float
) -> None:
    """Runs `read` until it ends, the reply is finished, or nothing came for `limit` seconds."""
    failure: Exception | None = None

    async def watch() -> None:
        nonlocal failure
        seen, waited, notice = (reader.pieces, reader.finish), 0.0, NOTICE
        while waited < (AFTER_FINISH if reader.finish else limit):
            if waited >= notice:
                emit(Waiting("reasoning", f"\n[Nothing from the model for {waited:.0f} s]\n"))
                notice += NOTICE
            await anyio.sleep(TICK)
            waited += TICK
            if (now := (reader.pieces, reader.finish)) != seen:
                seen, waited, notice = now, 0.0, NOTICE
        failure = Transient(f"the stream stayed open, but brought nothing for {waited:.0f} s")
        tasks.cancel_scope.cancel()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(watch)
        try:
            await read()
        except Exception as error:  # raised below, so that it is not wrapped in a group
            failure = error
        tasks.cancel_scope.cancel()
    if failure:
        raise failure

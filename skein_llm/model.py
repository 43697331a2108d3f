"""A provider's model as the engine's `Model`: attempts, waits and the price of a reply."""

import random
from collections.abc import Callable, Sequence
from functools import partial
from pkgutil import resolve_name
from typing import Any, Protocol

import anyio
from attrs import evolve
from msgspec.structs import replace

from skein_core import advice
from skein_core.events import ModelReplied
from skein_core.tape.messages import Tape
from skein_llm.connection import Connection
from skein_llm.failures import (
    LONGEST_WAIT,
    ProviderError,
    Transient,
    is_failed_stop,
    judge,
    judge_stop,
    unavailable,
)
from skein_llm.reader import ReplyReader
from skein_llm.stream_timeout import read_with_timeout
from skein_llm.table import price, table_entry
from skein_llm.transport_names import TRANSPORTS
from skein_llm.windows import real_window, too_small
from skein_runtime.diagnostics import log
from skein_runtime.live import Emit, Retrying
from skein_runtime.model import Model, ModelError, ModelInfo

WAITS = (1.0, 3.0, 9.0, 27.0)  # seconds before the second attempt, the third, and so on
MORE_FOR_A_LIMIT = 5  # further attempts under a rate limit, each after twice the last of those
IDLE_TIMEOUT = 300.0  # seconds without a byte; some models think in silence
LOCAL_IDLE_TIMEOUT = 900.0  # a small machine reads a long tape slowly
DEFAULT_WINDOW = 128_000


def connect(connection: Connection) -> Model:
    """Nothing is imported or opened until the model is first asked."""
    is_self_hosted = connection.local or connection.provider == "custom"
    return ProviderModel(connection, WAITS, LOCAL_IDLE_TIMEOUT if is_self_hosted else IDLE_TIMEOUT)


class Transport(Protocol):
    reader: Callable[[Emit], ReplyReader]

    async def stream(self, tape: Tape, reader: Any) -> None:
        """One attempt: fills its reader, or raises ProviderError, Transient or ModelError."""

    async def aclose(self) -> None: ...


async def _open(connection: Connection, idle_timeout: float) -> Transport:
    if connection.transport == "litellm":  # its import must not count as a wait for the model
        from skein_llm.transports.through_litellm import load_litellm

        await load_litellm()
    transport: Transport = resolve_name(TRANSPORTS[connection.transport])(connection, idle_timeout)
    return transport


class ProviderModel:
    def __init__(self, connection: Connection, waits: Sequence[float], idle_timeout: float) -> None:
        self._connection = connection
        self._waits = waits
        self._idle_timeout = idle_timeout
        self._transport: Transport | None = None
        self._window: int | None = None  # as the server tells it
        self._asks_for_window = True

    async def info(self) -> ModelInfo:
        connection = self._connection
        entry = table_entry(connection)
        # An unknown model is tried with images, since the engine evicts one that is refused.
        sees_images = bool(entry.get("supports_vision")) or not entry
        name = connection.model if connection.provider == "litellm" else connection.name
        if self._asks_for_window:
            self._window = await real_window(connection)
        warning = too_small(connection, self._window) if self._window else None
        # The user may yet start a local server, or restart it with a larger window.
        self._asks_for_window = bool(warning) or (connection.local and not self._window)
        window = connection.window or self._window or entry.get("max_input_tokens")
        return ModelInfo(
            connection.provider,
            name,
            window or DEFAULT_WINDOW,
            sees_images,
            connection.api_key,
            warning or "",
            window_is_assumed=not window,
        )

    async def reply(self, tape: Tape, emit: Emit) -> ModelReplied:
        waited, attempt = 0.0, 0
        while True:
            attempt += 1
            try:
                return await self._attempt(tape, emit)
            except Transient as failure:
                retrying = self._next_attempt(failure, attempt, waited)
            log.info("retrying", reason=retrying.reason, seconds=retrying.seconds)
            emit(retrying)
            await anyio.sleep(retrying.seconds)
            waited += retrying.seconds

    def _next_attempt(self, failure: Transient, attempt: int, waited: float) -> Retrying:
        """Raises `ModelError` if there is to be none."""
        waits, reason = [*self._waits], str(failure).rstrip(".")
        hint = f"Resume later, or {advice.OTHER_MODEL}"
        if failure.is_limit and any(waits):
            waits += [2 * waits[-1]] * MORE_FOR_A_LIMIT
        if attempt > len(waits) or waited > LONGEST_WAIT:
            raise unavailable(f"Gave up after {attempt} attempts: {reason}", hint) from None
        wait = waits[attempt - 1] * random.uniform(0.8, 1.2)
        if failure.wait is not None:  # a limit that others use too may not lift when it says
            wait = max(failure.wait, wait) if failure.is_limit else failure.wait
        if wait > LONGEST_WAIT + 1:
            problem = f"{reason}. It asks for a wait of {wait / 60:,.0f} minutes"
            raise unavailable(problem, hint) from None
        return Retrying(str(failure), wait, attempt + 1, len(waits) + 1)

    async def aclose(self) -> None:
        transport, self._transport = self._transport, None
        if transport:
            await transport.aclose()

    async def _attempt(self, tape: Tape, emit: Emit) -> ModelReplied:
        connection = self._connection
        if self._transport is None:
            opened = await _open(self._for_requests(), self._idle_timeout)
            self._transport = self._transport or opened  # children call at once
        reader = self._transport.reader(emit)
        try:
            read = partial(self._transport.stream, tape, reader)
            # A server that sends keep-alive signals gets twice as long as a silent one.
            await read_with_timeout(read, reader, emit, 2 * self._idle_timeout)
        except ProviderError as error:
            raise judge(error, connection, [tool.name for tool in tape.tools]) from None
        except Transient:
            if not reader.finish:  # otherwise the reply is whole, and only its usage is lost
                raise
        if not reader.finish:
            raise Transient("the stream ended before the reply did")
        reply = reader.reply()
        reply = replace(reply, cost=_dollars(connection, reply))
        if not is_failed_stop(reader.finish):
            return reply
        failure = judge_stop(reader.finish, reader.explanation, connection)
        if isinstance(failure, ModelError) and reply.usage.input:
            failure.unused = reply
        raise failure

    def _for_requests(self) -> Connection:
        connection = self._connection
        entry = table_entry(connection)
        # A model that does not reason would refuse an effort. The two gateways see to that.
        gateway = connection.provider == "openrouter" or connection.transport == "litellm"
        if entry and not entry.get("supports_reasoning") and not gateway:
            connection = evolve(connection, reasoning_effort=None)
        return evolve(connection, window=connection.window or self._window)


def _dollars(connection: Connection, reply: ModelReplied) -> float | None:
    """`usage.cost` is OpenRouter's field, in dollars. RouterAI bills in another currency."""
    if connection.local:
        return 0.0
    by_litellm = connection.transport == "litellm" and not connection.plain
    if reply.cost is not None and (by_litellm or connection.provider in ("openrouter", "custom")):
        return reply.cost
    return price(connection, reply.usage)

"""A provider's model behind the engine's seam: attempts, waits and the price of a reply."""

import random
import sys
from collections.abc import Callable, Sequence
from pkgutil import resolve_name
from typing import Protocol

import anyio
from msgspec.structs import replace

from skein_core.events import ModelReplied
from skein_core.messages import Tape
from skein_llm.connection import Connection
from skein_llm.failures import Refusal, Transient, judge
from skein_llm.stream import Assembler
from skein_llm.transports import TRANSPORTS
from skein_runtime.diagnostics import log
from skein_runtime.live import Emit, Retrying
from skein_runtime.model import Model, ModelError, ModelInfo

WAITS = (1.0, 3.0, 9.0, 27.0)  # seconds before the second attempt, the third, and so on
LONGEST_WAIT = 60.0  # seconds, whatever the provider asks for
IDLE_TIMEOUT = 300.0  # seconds without a byte; some models think in silence
LOCAL_IDLE_TIMEOUT = 900.0  # a small machine reads a long tape slowly
DEFAULT_WINDOW = 128_000


def connect(connection: Connection) -> Model:
    """Nothing is imported or opened until the model is first asked."""
    patient = connection.local or connection.provider == "custom"
    return ProviderModel(connection, WAITS, LOCAL_IDLE_TIMEOUT if patient else IDLE_TIMEOUT)


class Transport(Protocol):
    async def stream(self, tape: Tape, take: Callable[[object], None]) -> None:
        """One attempt: gives `take` each chunk, or raises Refusal, Transient or ModelError."""

    async def aclose(self) -> None: ...


def _open(connection: Connection, idle_timeout: float) -> Transport:
    # Left alone, httpx imports click, rich and pygments for its own command line.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    transport: Transport = resolve_name(TRANSPORTS[connection.transport])(connection, idle_timeout)
    return transport


class ProviderModel:
    def __init__(self, connection: Connection, waits: Sequence[float], idle_timeout: float) -> None:
        self._connection = connection
        self._waits = waits
        self._idle_timeout = idle_timeout
        self._transport: Transport | None = None

    async def info(self) -> ModelInfo:
        connection = self._connection
        window, sees_images = None, True  # the engine evicts an image that is refused
        if connection.transport == "litellm":
            from skein_llm.transports.through_litellm import table_entry

            window, sees_images = await table_entry(connection)
        name = connection.model if connection.provider == "litellm" else connection.name
        window = connection.window or window or DEFAULT_WINDOW
        return ModelInfo(connection.provider, name, window, sees_images, connection.api_key)

    async def reply(self, tape: Tape, emit: Emit) -> ModelReplied:
        attempts = len(self._waits) + 1
        for attempt, backoff in enumerate(self._waits, start=2):
            try:
                return await self._attempt(tape, emit)
            except Transient as failure:
                asked = failure.wait
                wait = backoff * random.uniform(0.8, 1.2) if asked is None else asked
                retrying = Retrying(str(failure), min(wait, LONGEST_WAIT), attempt, attempts)
            log.info("retrying", reason=retrying.reason, seconds=retrying.seconds)
            emit(retrying)
            await anyio.sleep(retrying.seconds)
        try:
            return await self._attempt(tape, emit)
        except Transient as failure:
            cure = "Resume later, or choose another --model"
            message = f"Gave up after {attempts} attempts: {str(failure).rstrip('.')}. {cure}."
            raise ModelError("unavailable", message) from None

    async def aclose(self) -> None:
        transport, self._transport = self._transport, None
        if transport:
            await transport.aclose()

    async def _attempt(self, tape: Tape, emit: Emit) -> ModelReplied:
        self._transport = self._transport or _open(self._connection, self._idle_timeout)
        assembler = Assembler(emit)
        try:
            await self._transport.stream(tape, assembler.add)
        except Refusal as refusal:
            raise judge(refusal, self._connection) from None
        except Transient:
            if not assembler.finish:  # otherwise the reply is whole, and only its usage is lost
                raise
        reply = assembler.reply()
        return replace(reply, cost=self._dollars(reply.cost))

    def _dollars(self, reported: float | None) -> float | None:
        """`usage.cost` is OpenRouter's field, in dollars. RouterAI bills in another currency."""
        connection = self._connection
        if connection.local:
            return 0.0
        by_table = connection.transport == "litellm" and not connection.plain
        return reported if by_table or connection.provider in ("openrouter", "custom") else None

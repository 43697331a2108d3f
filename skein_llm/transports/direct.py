"""The direct transport: OpenAI's chat completions, spoken over httpx."""

from collections.abc import AsyncIterator, Callable

import httpx
import msgspec

from skein_core.messages import Tape
from skein_llm.connection import Connection
from skein_llm.failures import Refusal, Transient
from skein_llm.network import address, authorization, network_failure, not_an_api, open_client
from skein_llm.request import direct_request


class Direct:
    def __init__(self, connection: Connection, idle_timeout: float) -> None:
        self._connection = connection
        self._client = open_client(connection, idle_timeout)

    async def stream(self, tape: Tape, take: Callable[[object], None]) -> None:
        connection = self._connection
        try:
            async with self._client.stream(
                "POST",
                address(connection, "chat/completions"),
                content=msgspec.json.encode(direct_request(tape, connection)),
                headers={"Content-Type": "application/json"} | authorization(connection),
            ) as response:
                if not response.is_success:
                    await response.aread()
                    raise Refusal(response.status_code, response.text, response.headers)
                await self._read(_lines(response.aiter_bytes()), take)
        except httpx.RequestError as error:
            raise network_failure(error, connection) from None

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _read(self, lines: AsyncIterator[bytes], take: Callable[[object], None]) -> None:
        """Servers mislabel their answers, so the content tells events from a whole body."""
        streamed = False
        body: list[bytes] = []
        async for line in lines:
            field, _, value = line.partition(b":")
            if field == b"error":  # llama.cpp
                raise Refusal(None, value.decode(errors="replace"))
            if field == b"data" and value.strip() == b"[DONE]":
                return
            if field == b"data" and value.strip():
                streamed = True
                try:
                    chunk = msgspec.json.decode(value.decode(errors="replace"))
                except msgspec.DecodeError:
                    raise Transient("the stream held something that is not JSON") from None
                take(chunk)
            elif not streamed and field.strip() not in (b"", b"data", b"event", b"id", b"retry"):
                body.append(line)
        if body and not streamed:
            take(self._whole(b"\n".join(body)))

    def _whole(self, body: bytes) -> object:
        try:
            answer = msgspec.json.decode(body.decode(errors="replace"))
        except msgspec.DecodeError:
            answer = None
        if not (isinstance(answer, dict) and answer.keys() & {"choices", "error"}):
            raise not_an_api(self._connection)
        return answer


async def _lines(pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """httpx's own lines also end at U+2028 and its kin, which JSON may hold unescaped."""
    line = bytearray()
    async for piece in pieces:
        *ends, rest = piece.split(b"\n")
        for end in ends:
            yield bytes(line + end)
            line.clear()
        line += rest
    yield bytes(line)

"""One request, answered by server-sent events. All transports but LiteLLM's are built on it."""

from collections.abc import AsyncIterator, Callable

import httpx2
import msgspec

from skein_core.tape.messages import Json
from skein_llm.connection import Connection
from skein_llm.failures import ProviderError, Transient
from skein_llm.network import address, error_in, network_failure, not_an_api, open_client


class HttpTransport:
    path: str  # after the base URL
    whole_reply_field: str  # one that a reply of this API has where the server does not stream

    def __init__(self, connection: Connection, idle_timeout: float) -> None:
        self._connection = connection
        self._client = open_client(connection, idle_timeout)

    async def post(
        self, body: Json, headers: dict[str, str], take: Callable[[object], None]
    ) -> bool:
        """Gives `take` each event, and returns whether the server closed them with `[DONE]`."""
        try:
            async with self._client.stream(
                "POST",
                address(self._connection, self.path),
                content=msgspec.json.encode(body),
                headers={"Content-Type": "application/json"} | headers,
            ) as response:
                if not response.is_success:
                    await response.aread()
                    raise error_in(response)
                done = await self._read(_lines(response.aiter_bytes()), take)
            return done or "done" in response.extensions
        except httpx2.RequestError as error:
            raise network_failure(error, self._connection) from None

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _read(self, lines: AsyncIterator[bytes], take: Callable[[object], None]) -> bool:
        """Servers mislabel their answers, so the content tells events from a whole body."""
        streamed = False
        body: list[bytes] = []
        async for line in lines:
            field, _, value = line.partition(b":")
            if field == b"error":  # llama.cpp
                raise ProviderError(None, value.decode(errors="replace"))
            if field == b"data" and value.strip() == b"[DONE]":
                return True
            if field == b"data" and value.strip():
                streamed = True
                try:
                    event = msgspec.json.decode(value.decode(errors="replace"))
                except msgspec.DecodeError:
                    raise Transient("the stream held something that is not JSON") from None
                take(event)
            elif not streamed and field.strip() not in (b"", b"data", b"event", b"id", b"retry"):
                body.append(line)
        if body and not streamed:
            take(self._whole(b"\n".join(body)))
        return False

    def _whole(self, body: bytes) -> object:
        try:
            answer = msgspec.json.decode(body.decode(errors="replace"))
        except msgspec.DecodeError:
            answer = None
        if not (isinstance(answer, dict) and answer.keys() & {self.whole_reply_field, "error"}):
            raise not_an_api(self._connection)
        return answer


async def _lines(pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """httpx2's own lines also end at U+2028 and its kin, which JSON may hold unescaped."""
    line = bytearray()
    async for piece in pieces:
        *ends, rest = piece.split(b"\n")
        for end in ends:
            yield bytes(line + end)
            line.clear()
        line += rest
    yield bytes(line)

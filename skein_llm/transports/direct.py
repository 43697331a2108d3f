"""The direct transport: OpenAI's chat completions."""

from skein_core.tape.messages import Tape
from skein_llm.connection import Connection
from skein_llm.network import authorization
from skein_llm.request import direct_request
from skein_llm.stream import ChatReader
from skein_llm.transports.http import EventSource


class Direct:
    reader = ChatReader

    def __init__(self, connection: Connection, idle_timeout: float) -> None:
        self._connection = connection
        self._source = EventSource(connection, idle_timeout, "chat/completions", "choices")

    async def stream(self, tape: Tape, reader: ChatReader) -> None:
        body = direct_request(tape, self._connection)
        if await self._source.post(body, authorization(self._connection), reader.add):
            reader.close()

    async def aclose(self) -> None:
        await self._source.aclose()

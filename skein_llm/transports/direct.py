"""The direct transport: OpenAI's chat completions."""

from skein_core.tape.messages import Tape
from skein_llm.connection import Connection
from skein_llm.failures import ProviderError
from skein_llm.network import authorization
from skein_llm.quirks import Quirks
from skein_llm.request import direct_request
from skein_llm.stream import ChatReader
from skein_llm.transports.http import HttpTransport


class Direct(HttpTransport):
    reader = ChatReader
    path, whole_reply_field = "chat/completions", "choices"

    def __init__(self, connection: Connection, idle_timeout: float) -> None:
        super().__init__(connection, idle_timeout)
        self._quirks = Quirks()

    async def stream(self, tape: Tape, reader: ChatReader) -> None:
        body = self._quirks.applied_to(direct_request(tape, self._connection))
        try:
            if await self.post(body, authorization(self._connection), reader.add):
                reader.close()
        except ProviderError as refusal:
            self._quirks.learn(refusal, body)
            raise

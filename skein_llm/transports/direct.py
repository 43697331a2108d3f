"""The direct transport: OpenAI's chat completions."""

from skein_core.tape.messages import Tape
from skein_llm.network import authorization
from skein_llm.request import direct_request
from skein_llm.stream import ChatReader
from skein_llm.transports.http import HttpTransport


class Direct(HttpTransport):
    reader = ChatReader
    path, whole_reply_field = "chat/completions", "choices"

    async def stream(self, tape: Tape, reader: ChatReader) -> None:
        body = direct_request(tape, self._connection)
        if await self.post(body, authorization(self._connection), reader.add):
            reader.close()

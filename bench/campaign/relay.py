"""The endpoint that a trial's agent is given. It passes each call on through Skein's transports.

So every agent reaches any provider, with the same sampling and retries, and without the key; and
one meter counts for them all.
"""

import select
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import anyio
import msgspec
from msgspec.structs import replace

from bench.campaign import results
from bench.campaign.results import Charge, Prices
from skein_core.events import Call, ModelReplied, ToolSpec
from skein_core.tape.messages import Block, Json, Message, Tape
from skein_runtime.model import Model, ModelError

POLL = 0.02  # seconds


class Relay(HTTPServer):
    """Answers one call at a time, so a limit that is tested between two calls holds.

    Calls that come together, as those of several attempts do, wait for their turn.
    """

    request_queue_size = 128  # the default of 5 would turn some of eight readers away

    def __init__(self, model: Model, prices: Prices | None, attempt: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.charges: list[Charge] = []
        self.failure: ModelError | None = None  # of the latest call
        self.last_words = ""
        self._model, self._prices, self._attempt = model, prices, attempt
        self._replies: dict[str, ModelReplied] = {}  # by text, and by the id of each call
        # Two attempts may say the same words, but not after the same tool call.
        self._texts: dict[tuple[str, str], ModelReplied] = {}

    def called(self) -> bool:
        """Whether `handle_request` has a call to take."""
        return bool(select.select([self.socket], [], [], POLL)[0])

    def answer(self, request: Json) -> tuple[int, bytes]:
        functions = [tool["function"] for tool in request.get("tools", ())]
        tools = (ToolSpec(f["name"], f["description"], f["parameters"], "") for f in functions)
        messages, after = [], ""
        for wire in request["messages"]:
            messages.append(self._message(wire, after))
            after = wire.get("tool_call_id") or after
        tape = Tape((Block("turns", tuple(messages)),), tuple(tools))
        try:
            reply = anyio.run(self._ask, tape)
        except ModelError as error:
            self.failure = error
            if error.unused:
                self._charge(error.unused)
            return 400, msgspec.json.encode({"error": _refusal(error)})
        charge = self._charge(reply)
        if functions:  # opencode asks for a title without any
            self.failure, self.last_words = None, reply.text
        chunk = msgspec.json.encode(_chunk(self._remember(reply, after), charge))
        return 200, b"data: " + chunk + b"\n\ndata: [DONE]\n\n"

    async def _ask(self, tape: Tape) -> ModelReplied:
        try:
            return await self._model.reply(tape, lambda _: None)
        finally:
            await self._model.aclose()

    def _charge(self, reply: ModelReplied) -> Charge:
        charge = Charge(reply.usage, self._cost(reply))
        results.note(self._attempt, charge)
        self.charges.append(charge)
        return charge

    def _cost(self, reply: ModelReplied) -> float | None:
        usage = reply.usage
        if not (self._prices and usage.input):
            return reply.cost
        new, cached, output = self._prices
        fresh = usage.input - usage.cached
        return (fresh * new + usage.cached * cached + usage.output * output) / 1e6

    def _remember(self, reply: ModelReplied, after: str) -> ModelReplied:
        """Reasoning must go back as it came, and opencode keeps only one provider's kind."""
        calls = []
        for call in reply.calls:
            fresh = call.id and call.id not in self._replies
            calls.append(call if fresh else replace(call, id=f"r{len(self._replies):08}"))
            self._replies[calls[-1].id] = replace(reply, calls=(call,))
        if not calls:
            self._replies[reply.text] = self._texts[after, reply.text] = reply
        return replace(reply, calls=tuple(calls))

    def _message(self, wire: Json, after: str) -> Message:
        text = wire.get("content") or ""
        if isinstance(text, list):
            text = "\n".join(part.get("text", "") for part in text)
        calls = tuple(map(self._call, wire.get("tool_calls") or ()))
        source = self._replies.get(calls[0].id if calls else text)
        source = source if calls else self._texts.get((after, text), source)
        reasoning = source.reasoning if source and wire["role"] == "assistant" else None
        return Message(wire["role"], text, calls, wire.get("tool_call_id", ""), reasoning)

    def _call(self, wire: Json) -> Call:
        function, source = wire["function"], self._replies.get(wire["id"])
        extra = source.calls[0].extra if source else None
        return Call(function["name"], function["arguments"], wire["id"], extra)


class _Handler(BaseHTTPRequestHandler):
    server: Relay
    timeout = 10  # seconds, for a connection that says nothing

    def log_message(self, format: str, *args: object) -> None:
        pass

    def do_POST(self) -> None:
        with suppress(ConnectionError, msgspec.DecodeError):  # the agent was ended meanwhile
            request = msgspec.json.decode(self.rfile.read(int(self.headers["Content-Length"])))
            status, body = self.server.answer(request)
            self.send_response(status)
            kind = "text/event-stream" if status == 200 else "application/json"
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)


def _refusal(error: ModelError) -> Json:
    if error.kind != "overflow":
        return {"message": str(error)}
    # OpenAI's words, which every agent knows.
    window = f"This model's maximum context length is {error.window} tokens. " * bool(error.window)
    return {"message": f"{window}{error}", "code": "context_length_exceeded"}


def _chunk(reply: ModelReplied, charge: Charge) -> Json:
    calls = [
        {"index": index, "id": c.id, "function": {"name": c.name, "arguments": c.arguments}}
        for index, c in enumerate(reply.calls)
    ]
    delta = {"role": "assistant", "content": reply.text, "tool_calls": calls}
    finish = "length" if reply.cut_off else "tool_calls" if calls else "stop"
    choice = {"index": 0, "delta": delta | (reply.reasoning or {}), "finish_reason": finish}
    usage = {
        "prompt_tokens": charge.usage.input,
        "prompt_tokens_details": {"cached_tokens": charge.usage.cached},
        "completion_tokens": charge.usage.output,
        "cost": charge.cost,
    }
    return {"choices": [choice], "usage": usage}

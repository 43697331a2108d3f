"""The responses transport: OpenAI's Responses API, with nothing stored at the provider."""

import msgspec
from msgspec import Struct

from skein_core.events import Call, ModelReplied, Usage
from skein_core.tape.messages import Json, Message, Tape
from skein_llm.connection import Connection
from skein_llm.failures import ProviderError, Transient
from skein_llm.network import authorization
from skein_llm.reader import RESPONSES_ITEMS, ReplyReader, of_type, reasoning_fields
from skein_llm.stream import InputDetails
from skein_llm.table import table_entry
from skein_llm.transports.http import HttpTransport
from skein_runtime.live import Emit

_NO_SUMMARIES = "verified to generate reasoning summaries"  # in the error for such an account


class _Usage(Struct):
    input_tokens: int = 0
    output_tokens: int = 0
    input_tokens_details: InputDetails | None = None
    cost: float | None = None  # OpenRouter


class _Incomplete(Struct):
    reason: str | None = None


class _Response(Struct):
    status: str = "completed"
    output: list[Json] | None = None
    incomplete_details: _Incomplete | None = None
    usage: _Usage | None = None


class ResponseReader(ReplyReader):
    def __init__(self, emit: Emit) -> None:
        super().__init__(emit)
        self._items: list[Json] = []
        self._response = _Response()
        self.output_limit: int | None = None

    def add(self, event: object) -> None:
        match event:
            case {"error": problem} | {"response": {"error": problem}} if problem:
                raise ProviderError.in_stream(problem)
            case {"type": "error" | "response.failed"}:
                raise ProviderError.in_stream(event)
            case {"type": "response.output_text.delta", "delta": str(text)}:
                self.show("text", text)
            case {"type": str(kind), "delta": str(text)} if kind.startswith("response.reasoning"):
                self.show("reasoning", text)
            case {"type": "response.reasoning_summary_part.done"}:
                self.show("reasoning", "\n\n")
            case {"type": "response.output_item.done", "item": dict(item)}:
                self._items.append(item)
                self.pieces += 1
            case {"type": "response.completed" | "response.incomplete", "response": response}:
                self._end(response)
            case {"output": list()}:  # from a server that does not stream
                self._end(event)
            case {"delta": piece} if piece:
                self.pieces += 1

    def reply(self) -> ModelReplied:
        items = self._items
        calls = [
            # The arguments are kept once, in the call.
            Call(item.get("name") or "", item.pop("arguments", ""), item.get("call_id") or "")
            for item in of_type("function_call", items)
        ]
        thoughts = [
            "\n\n".join(_texts(item.get("summary")) or _texts(item.get("content")))
            for item in of_type("reasoning", items)
        ]
        said = ("".join(_texts(item.get("content"))) for item in of_type("message", items))
        # The API refuses reasoning that nothing follows, or that it would have to look up.
        kept = [i for i in items if i.get("type") != "reasoning" or _holds_its_content(i)]
        while kept and kept[-1].get("type") == "reasoning":
            kept.pop()
        usage = self._response.usage or _Usage()
        details = usage.input_tokens_details or InputDetails()
        cached, written = details.cached_tokens or 0, details.cache_write_tokens or 0
        # llama.cpp calls a reply completed even where it ran into the limit.
        at_limit = usage.output_tokens == self.output_limit
        return ModelReplied(
            text="\n\n".join(filter(None, said)),
            calls=tuple(calls),
            cut_off=self._response.status == "incomplete" or at_limit,
            reasoning=reasoning_fields(thoughts, RESPONSES_ITEMS, kept),
            usage=Usage(usage.input_tokens, cached, usage.output_tokens, written),
            cost=usage.cost,
        )

    def _end(self, raw: object) -> None:
        try:
            self._response = response = msgspec.convert(raw, _Response, strict=False)
        except msgspec.ValidationError as error:
            raise Transient(f"the stream held something unreadable ({error})") from error
        # An item that was cut short may have had no event of its own.
        self._items += (response.output or [])[len(self._items) :]
        self.finish = (response.incomplete_details or _Incomplete()).reason or response.status
        for item in of_type("message", self._items):
            if refusals := _texts(item.get("content"), "refusal"):
                self.finish, self.explanation = "refusal", " ".join(refusals)


class Responses(HttpTransport):
    reader = ResponseReader
    path, whole_reply_field = "responses", "output"
    _summaries = True

    async def stream(self, tape: Tape, reader: ResponseReader) -> None:
        body = responses_request(tape, self._connection)
        reader.output_limit = self._connection.max_tokens
        if self._summaries and "reasoning" in body:
            body["reasoning"]["summary"] = "auto"
        try:
            await self.post(body, authorization(self._connection), reader.add)
        except ProviderError as error:
            if not self._summaries or _NO_SUMMARIES not in error.body:
                raise
            self._summaries = False
            raise Transient("this account may not see the model's reasoning", 0) from None


def responses_request(tape: Tape, connection: Connection) -> Json:
    entry, effort = table_entry(connection), connection.reasoning_effort
    # Left to its default, `strict` makes every optional argument a required one.
    tools = [
        {"type": "function", "name": tool.name, "description": tool.description}
        | {"parameters": tool.parameters, "strict": False}
        for tool in tape.tools
    ]
    request: Json = {
        "model": connection.name,
        "stream": True,
        "store": False,
        "prompt_cache_key": tape.session or None,
        "max_output_tokens": connection.max_tokens,
        "temperature": connection.temperature,
        "tools": tools or None,
        "input": [item for message in tape.messages for item in _items(message, tape)],
    }
    if effort or entry.get("supports_reasoning"):
        request["include"] = ["reasoning.encrypted_content"]
        request["reasoning"] = {"effort": effort} if effort else {}
        if "all_turns" in entry.get("reasoning_contexts", ()):
            # Otherwise each message of the user drops earlier reasoning, and the cache with it.
            request["reasoning"]["context"] = "all_turns"
        if entry and (effort or entry.get("default_reasoning_effort")) != "none":
            request["temperature"] = None  # refused while the model reasons
    return {name: value for name, value in request.items() if value is not None}


def _items(message: Message, tape: Tape) -> list[Json]:
    if message.role == "tool":
        return [
            {"type": "function_call_output", "call_id": message.call_id, "output": message.text}
        ]
    plain: Json = {"type": "message", "role": message.role, "content": message.text}
    if message.images:
        urls = (tape.image_urls.get(image.digest) for image in message.images)
        images = [{"type": "input_image", "image_url": url, "detail": "auto"} for url in urls]
        plain["content"] = [{"type": "input_text", "text": message.text}, *images]
    kept = (message.reasoning or {}).get(RESPONSES_ITEMS)
    if not kept or len(of_type("function_call", kept)) != len(message.calls):
        kept = [plain] if message.text or not message.calls else []
        kept += [{"type": "function_call"}] * len(message.calls)
    items, calls = [], iter(message.calls)
    for item in kept:
        if item.get("type") == "function_call":
            call = next(calls)  # the tape's, where a repeated id or broken arguments are repaired
            item = item | {"call_id": call.id, "name": call.name, "arguments": call.arguments}
        items.append(item)
    return items


def _holds_its_content(reasoning: Json) -> bool:
    return bool(reasoning.get("encrypted_content") or reasoning.get("content"))


def _texts(parts: object, field: str = "text") -> list[str]:
    found = (p.get(field) for p in parts if isinstance(p, dict)) if isinstance(parts, list) else ()
    return [text for text in found if isinstance(text, str)]

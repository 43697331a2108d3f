"""The anthropic transport: Anthropic's Messages API."""

from collections import defaultdict
from typing import Any

import msgspec

from skein_core.events import Call, ModelReplied, Usage
from skein_core.tape.messages import Json, Message, Tape
from skein_llm.connection import Connection
from skein_llm.failures import STALE_THINKING, ProviderError, Transient
from skein_llm.network import anthropic_headers
from skein_llm.reader import ANTHROPIC_BLOCKS, ReplyReader, of_type, reasoning_fields
from skein_llm.request import CACHE_MARK, arguments_of, cache_points
from skein_llm.table import table_entry
from skein_llm.transports.http import HttpTransport
from skein_runtime.live import Emit

OUTPUT_LIMIT = 32_000  # tokens, for a model that the table does not know; the API demands one
_BINDING_BETA = "thinking-binding-controls-2026-08-01"
# Tokens of thinking at each effort, for the models from before adaptive thinking.
_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16_384}
_BELOW_LOW = ("none", "minimal")  # efforts that this API has no word for
_EMPTY = {"type": "text", "text": "(empty)"}  # the API takes no message without content


class MessageReader(ReplyReader):
    def __init__(self, emit: Emit) -> None:
        super().__init__(emit)
        self._blocks: dict[int, Json] = {}
        self._deltas: defaultdict[tuple[int, str], list[str]] = defaultdict(list)  # by block, field
        self._usage: dict[str, int] = {}

    def add(self, event: object) -> None:
        match event:
            case {"error": problem} if problem:
                raise ProviderError.in_stream(problem)
            case {"type": "message_start", "message": dict(message)}:
                self._count(message.get("usage"))
            case {"type": "content_block_start", "index": int(i), "content_block": dict(block)}:
                self._blocks[i] = block
                self.pieces += 1
            case {"type": "content_block_delta", "index": int(i), "delta": dict(delta)}:
                self._add_delta(i, delta)
            case {"type": "message_delta", "delta": dict(delta), **rest}:
                self._end(delta, rest.get("usage"))
            case {"type": "message", "content": [*blocks], **rest}:  # the server does not stream
                self._blocks = {i: b for i, b in enumerate(blocks) if isinstance(b, dict)}
                self._end(rest, rest.get("usage"))

    def reply(self) -> ModelReplied:
        cut_off = self.finish in ("max_tokens", "pause_turn")
        for (index, field), pieces in self._deltas.items():
            block = self._blocks[index]
            block[field] = (block.get(field) or "") + "".join(pieces)
        blocks, calls = list(self._blocks.values()), []
        for block in of_type("tool_use", blocks):
            # The arguments are kept once, in the call.
            whole = msgspec.json.encode(block.pop("input", {})).decode()
            arguments = block.pop("partial_json", "") or whole
            calls.append(Call(block.get("name") or "", arguments, block.get("id") or ""))
        thoughts = [block.get("thinking", "") for block in of_type("thinking", blocks)]
        if cut_off:  # a thought that was cut short has no signature, and would be refused
            blocks = [b for b in blocks if b.get("type") != "thinking" or b.get("signature")]
        count = defaultdict(int, self._usage)
        cached, written = count["cache_read_input_tokens"], count["cache_creation_input_tokens"]
        return ModelReplied(
            text="".join(block.get("text") or "" for block in of_type("text", blocks)),
            calls=tuple(calls),
            cut_off=cut_off,
            reasoning=reasoning_fields(thoughts, ANTHROPIC_BLOCKS, blocks),
            usage=Usage(
                count["input_tokens"] + cached + written, cached, count["output_tokens"], written
            ),
        )

    def _add_delta(self, index: int, delta: Json) -> None:
        if index not in self._blocks:
            raise Transient("the stream added to a block that it never started")
        for field in ("text", "thinking", "signature", "partial_json"):
            if (piece := delta.get(field)) and isinstance(piece, str):
                self._deltas[index, field].append(piece)
                self.pieces += 1
                if field in ("text", "thinking"):
                    self.show("text" if field == "text" else "reasoning", piece)

    def _end(self, ending: dict[Any, Any], usage: object) -> None:
        self.finish = ending.get("stop_reason") or self.finish
        match ending.get("stop_details"):
            case {"explanation": str(words)} | {"category": str(words)}:
                self.explanation = words
        self._count(usage)

    def _count(self, usage: object) -> None:
        if isinstance(usage, dict):  # later counts are totals, and may leave fields out
            self._usage |= {name: n for name, n in usage.items() if isinstance(n, int)}


class Anthropic(HttpTransport):
    reader = MessageReader
    path, whole_reply_field = "messages", "content"
    _drop_stale = False  # not asked for until needed, since some gateways refuse it

    async def stream(self, tape: Tape, reader: MessageReader) -> None:
        connection = self._connection
        body = messages_request(tape, connection)
        headers = anthropic_headers(connection)
        adaptive = body.get("thinking", {}).get("type") == "adaptive"
        if self._drop_stale:
            body["thinking"]["block_binding"] = {"prefix_mismatch_behavior": "drop_block"}
            headers["anthropic-beta"] = _BINDING_BETA
        try:
            await self.post(body, headers, reader.add)
        except ProviderError as error:
            if self._drop_stale or not adaptive or STALE_THINKING not in error.body:
                raise
            self._drop_stale = True
            raise Transient("earlier reasoning no longer fits, and is left out", 0) from None


def messages_request(tape: Tape, connection: Connection) -> Json:
    system: list[Json] = []
    messages: list[Json] = []
    marked = cache_points(tape)
    for index, message in enumerate(tape.messages):
        blocks = _blocks(message, tape) or [_EMPTY]
        if index in marked:
            blocks[-1] = blocks[-1] | CACHE_MARK
        role = "assistant" if message.role == "assistant" else "user"
        if message.role == "system":
            system += blocks
        elif messages and messages[-1]["role"] == role:  # all of a reply's results go together
            messages[-1]["content"] += blocks
        else:
            messages.append({"role": role, "content": blocks})
    tools = [
        {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
        for tool in tape.tools
    ]
    parts = {"system": system, "tools": tools, "messages": messages}
    return _settings(connection) | {name: part for name, part in parts.items() if part}


def _settings(connection: Connection) -> Json:
    entry, effort = table_entry(connection), connection.reasoning_effort
    # Some servers count the limit against the window.
    guess = min(OUTPUT_LIMIT, connection.window // 4) if connection.window else OUTPUT_LIMIT
    limit = connection.max_tokens or entry.get("max_output_tokens") or guess
    settings: Json = {"model": connection.name, "max_tokens": limit, "stream": True}
    newer = not entry and "claude" in connection.name  # than the table
    if effort == "none" and not (newer or entry.get("thinking_always_on")):
        settings["thinking"] = {"type": "disabled"}
    elif newer or entry.get("supports_adaptive_thinking") or (effort and not entry):
        settings["thinking"] = {"type": "adaptive", "display": "summarized"}
        if effort:
            settings["output_config"] = {"effort": "low" if effort in _BELOW_LOW else effort}
    elif effort and (budget := min(_BUDGETS.get(effort, limit), limit // 2)) >= _BUDGETS["minimal"]:
        settings["thinking"] = {"type": "enabled", "budget_tokens": budget}
    thinks = "thinking" in settings and settings["thinking"]["type"] != "disabled"
    takes_temperature = not thinks and entry.get("supports_sampling_params", True)
    if takes_temperature and connection.temperature is not None:
        settings["temperature"] = connection.temperature
    return settings


def _blocks(message: Message, tape: Tape) -> list[Json]:
    if message.role == "tool":
        return [{"type": "tool_result", "tool_use_id": message.call_id, "content": message.text}]
    kept = (message.reasoning or {}).get(ANTHROPIC_BLOCKS)
    if not kept or len(of_type("tool_use", kept)) != len(message.calls):
        kept = [{"type": "text", "text": message.text}]
        kept += [{"type": "tool_use"}] * len(message.calls)
    blocks, calls = [], iter(message.calls)
    for block in kept:
        if block.get("type") == "tool_use":
            call = next(calls)  # the tape's, where a repeated id or broken arguments are repaired
            blocks.append(block | {"id": call.id, "name": call.name, "input": arguments_of(call)})
        elif block.get("type") != "text" or (block.get("text") or "").strip():  # blank is refused
            blocks.append(block)
    for image in message.images:
        data = tape.image_urls.get(image.digest, "").partition(",")[2]
        source = {"type": "base64", "media_type": image.media_type, "data": data}
        blocks.append({"type": "image", "source": source})
    return blocks

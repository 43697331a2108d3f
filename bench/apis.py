"""A scripted reply as each API sends it: Chat Completions, Anthropic's Messages, and Responses."""

import json
import secrets
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from attrs import frozen

Json = dict[str, Any]
OUTPUT_TOKENS = 10


@frozen
class ToolCall:
    tool: str
    arguments: str


@frozen
class Reply:
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    finish: str | None = "stop"  # "length" is the output limit, and None a reply that breaks off


def response(url: str, reply: Reply, tokens: int, stream: bool) -> bytes:
    """The whole HTTP response. Messages never breaks off. Only Chat can skip the stream."""
    kind = "text/event-stream"
    match urlsplit(url).path.rpartition("/")[2]:
        case "messages":
            text = "".join(map(_named_event, _messages(reply, tokens)))
        case "responses":
            events = enumerate(_responses(reply, tokens))
            text = "".join(_named_event(event | {"sequence_number": n}) for n, event in events)
        case _:
            text = _chat(reply, tokens, stream)
            kind = kind if stream else "application/json"
    header = f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nContent-Length: {len(text)}\r\n\r\n"
    return (header + text).encode()


def _chat(reply: Reply, tokens: int, stream: bool) -> str:
    message: Json = {"role": "assistant", "content": reply.text}
    finish = reply.finish
    if reply.calls:
        finish = "tool_calls" if finish == "stop" else finish
        message["tool_calls"] = [
            {"index": index, "id": _id("call"), "type": "function"}
            | {"function": {"name": call.tool, "arguments": call.arguments}}
            for index, call in enumerate(reply.calls)
        ]
    head = {"id": _id("reply"), "created": 1, "model": "mock"}
    usage = {"prompt_tokens": tokens, "completion_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = tokens + OUTPUT_TOKENS
    end = {"index": 0, "finish_reason": finish}
    if not stream:
        text = json.dumps(head | {"choices": [end | {"message": message}], "usage": usage})
        return text if finish else text[: text.rindex('"}}]')]
    first = json.dumps(head | {"choices": [{"index": 0, "delta": message}]})
    last = json.dumps(head | {"choices": [end | {"delta": {}}], "usage": usage})
    events = [first, last, "[DONE]"] if finish else [first]
    return "".join(f"data: {event}\n\n" for event in events)


def _messages(reply: Reply, tokens: int) -> Iterator[Json]:
    message = {"id": _id("msg"), "type": "message", "role": "assistant", "model": "mock"}
    usage = {"input_tokens": tokens, "output_tokens": 0}
    yield {"type": "message_start", "message": message | {"content": [], "usage": usage}}
    blocks: list[tuple[Json, Json]] = []
    if reply.text:
        blocks.append(({"type": "text", "text": ""}, {"type": "text_delta", "text": reply.text}))
    for call in reply.calls:
        start = {"type": "tool_use", "id": _id("toolu"), "name": call.tool, "input": {}}
        blocks.append((start, {"type": "input_json_delta", "partial_json": call.arguments}))
    for index, (start, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    end = {"stop_reason": "tool_use" if reply.calls else "end_turn"}
    yield {"type": "message_delta", "delta": end, "usage": {"output_tokens": OUTPUT_TOKENS}}
    yield {"type": "message_stop"}


def _responses(reply: Reply, tokens: int) -> Iterator[Json]:
    head = {"id": _id("resp"), "object": "response", "created_at": 1, "model": "mock"}
    yield {"type": "response.created", "response": head | {"status": "in_progress", "output": []}}
    status = "incomplete" if reply.finish == "length" else "completed"
    items: list[Json] = []
    if reply.text:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        items.append({"type": "message", "id": _id("msg"), "role": "assistant", "content": [part]})
    for call in reply.calls:
        named = {"type": "function_call", "id": _id("fc"), "call_id": _id("call")}
        items.append(named | {"name": call.tool, "arguments": call.arguments})
    for index, item in enumerate(items):
        place = {"output_index": index, "item_id": item["id"]}
        empty = {"content": []} if item["type"] == "message" else {"arguments": ""}
        yield {"type": "response.output_item.added", "output_index": index, "item": item | empty}
        if item["type"] == "message":
            place["content_index"] = 0
            yield {"type": "response.content_part.added", "part": part | {"text": ""}} | place
            yield {"type": "response.output_text.delta", "delta": reply.text} | place
        else:
            delta = {"type": "response.function_call_arguments.delta", "delta": item["arguments"]}
            yield delta | place
        if reply.finish is None:
            return
        item["status"] = status
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    usage = {"input_tokens": tokens, "output_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = tokens + OUTPUT_TOKENS
    whole = head | {"status": status, "output": items, "usage": usage}
    if status == "incomplete":
        whole["incomplete_details"] = {"reason": "max_output_tokens"}
    yield {"type": f"response.{status}", "response": whole}


def _named_event(event: Json) -> str:
    return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"


def _id(kind: str) -> str:
    """Random, as a provider's are, so that none comes twice in a session of several runs."""
    return f"{kind}_{secrets.token_hex(8)}"

"""Anthropic's Messages API, with the rules of its models that bind thinking to the prefix."""

import json
import re

from anthropic.types import RawMessageStreamEvent, message_create_params
from anthropic.types.beta import message_create_params as beta_params
from pydantic import TypeAdapter

from tests.llm.vendors import base
from tests.llm.vendors.base import Refused, Served, halves, named_event, prefixes, require, tokens

LOOK_BACK = 20  # blocks
BETA = "thinking-binding-controls-2026-08-01"
EVENT = TypeAdapter(RawMessageStreamEvent)
ERRORS = {400: "invalid_request_error", 401: "authentication_error", 404: "not_found_error"}


class Claude(base.Vendor):
    PATH = "/v1/messages"
    PROVIDER = "anthropic"
    MODELS = ("claude-sonnet-5-5", "claude-opus-5-5")
    BAD_KEY = Refused("invalid x-api-key", 401)
    NO_QUOTA = Refused("You have reached your specified API usage limits.")
    CUT_OFF, DECLINED = "max_tokens", "refusal"

    def __init__(self, *script):
        super().__init__(*script)
        self.issued = {}  # each reply's blocks, by the signature of its first

    def key_of(self, request):
        return request.headers["x-api-key"]

    def no_model(self, name):
        return Refused(f"model: {name}", 404)

    def error(self, refusal):
        problem = {"type": ERRORS[refusal.status], "message": refusal.message}
        return {"type": "error", "error": problem}

    def accept(self, request):
        body, beta = request.body, BETA in request.headers.get("anthropic-beta", "")
        require(request.headers["anthropic-version"] == "2023-06-01", "anthropic-version: required")
        params = beta_params if beta else message_create_params
        base.validate(body, params.MessageCreateParamsStreaming)
        thinking = body.get("thinking", {"type": "adaptive"})
        require(thinking["type"] == "adaptive", "thinking.type: not supported for this model")
        self.check_order(body["messages"])
        parts = [*body.get("tools", ()), *body.get("system", ())]
        parts += [block | {"role": m["role"]} for m in body["messages"] for block in m["content"]]
        marks = [n + 1 for n, part in enumerate(parts) if "cache_control" in part]
        require(len(marks) <= 4, "A maximum of 4 blocks with cache_control may be provided")
        parts = [{k: v for k, v in part.items() if k != "cache_control"} for part in parts]
        digests = prefixes(body["model"], parts)
        if thinking.get("block_binding") != {"prefix_mismatch_behavior": "drop_block"}:
            self.check_thinking(body["messages"], parts, digests)
        self.prefix = digests[-1]
        near = [n for mark in marks for n in range(max(0, mark - LOOK_BACK + 1), mark + 1)]
        hit = max((n for n in near if digests[n] in self.cache), default=0)
        self.cache |= {digests[mark] for mark in marks}
        written = tokens(parts[hit : max(marks, default=0)])
        return Served(body, tokens(parts), tokens(parts[:hit]), written)

    def check_order(self, messages):
        roles = [message["role"] for message in messages]
        require(
            roles == ["user", "assistant"] * (len(roles) // 2) + ["user"], "roles must alternate"
        )
        asked, used = [], set()
        for message in messages:
            blocks = message["content"]
            require(blocks, "all messages must have non-empty content")
            for block in blocks:
                require(block.get("text", "x").strip(), "text content blocks must be non-empty")
            results = [block.get("tool_use_id") for block in blocks]
            if asked or any(results):  # text after the results is legal, but harms the answers
                require(results == asked, "tool_result blocks must answer the tool_use blocks")
            asked = [block["id"] for block in blocks if block["type"] == "tool_use"]
            for id in asked:
                require(re.fullmatch(r"[\w-]+", id) and id not in used, "tool_use.id: invalid")
                used.add(id)

    def check_thinking(self, messages, parts, digests):
        stale = "Invalid `signature` in `thinking` block. It is bound to a different conversation."
        for part, before in zip(parts, digests, strict=False):
            require(part.get("signature", before) == before, stale)
        for message in messages:
            issued = self.issued.get(message["content"][0].get("signature"), message["content"])
            require(message["content"] == issued, "`thinking` blocks cannot be modified")

    def stream(self, turn, served):
        blocks = []

        def think(text):
            said = [block | {"role": "assistant"} for block in blocks]
            signature = prefixes(self.prefix, said)[-1]
            blocks.append({"type": "thinking", "thinking": text, "signature": signature})

        think(turn.thought)
        blocks += [{"type": "text", "text": turn.text}] if turn.text else []
        for number, (name, arguments) in enumerate(turn.calls):
            if number:  # a note between two calls comes as a thinking block, which may be empty
                think("")
            call = {"id": self.call_id(number), "name": name, "input": arguments}
            blocks.append({"type": "tool_use", **call})
        self.issued[blocks[0]["signature"]] = blocks
        usage = {
            "input_tokens": served.tokens - served.cached - served.written,
            "cache_read_input_tokens": served.cached,
            "cache_creation_input_tokens": served.written,
            "output_tokens": 1,
        }
        message = {"id": "m", "type": "message", "role": "assistant", "content": [], "usage": usage}
        ending = {"stop_reason": turn.stop or ("tool_use" if turn.calls else "end_turn")}
        if turn.stop == "refusal":
            ending["stop_details"] = {"type": "refusal", "explanation": "Not that."}
        events = [
            {"type": "message_start", "message": message | {"model": served.body["model"]}},
            *(data for index, block in enumerate(blocks) for data in block_events(index, block)),
            {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 10}},
            {"type": "message_stop"},
        ]
        for data in events:
            EVENT.validate_python(data)
        events.insert(1, {"type": "ping"})
        return map(named_event, events)


def block_events(index, block):
    match block["type"]:
        case "thinking":
            empty = {"thinking": "", "signature": ""}
            deltas = [{"type": "thinking_delta", "thinking": p} for p in halves(block["thinking"])]
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        case "text":
            empty = {"text": ""}
            deltas = [{"type": "text_delta", "text": p} for p in halves(block["text"])]
        case "tool_use":
            empty, text = {"input": {}}, json.dumps(block["input"]) if block["input"] else ""
            deltas = [{"type": "input_json_delta", "partial_json": p} for p in ("", *halves(text))]
        case _:
            empty, deltas = {}, []
    yield {"type": "content_block_start", "index": index, "content_block": block | empty}
    yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
    yield {"type": "content_block_stop", "index": index}

"""OpenAI's Responses API, for a client that stores nothing there."""

import json
import typing

from openai.types.responses import ResponseStreamEvent
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from tests.llm.vendors import base
from tests.llm.vendors.base import Refused, Served, halves, named_event, prefixes, require, tokens

EVENTS = {
    typing.get_args(kind.__annotations__["type"])[0]: kind
    for kind in typing.get_args(typing.get_args(ResponseStreamEvent)[0])
}
INCOMPLETE = ("max_output_tokens", "max_messages", "content_filter", "reasoning_deadline_exceeded")


class GPT(base.Vendor):
    PATH = "/v1/responses"
    PROVIDER = "openai"
    MODELS = ("gpt-5.6", "gpt-5.4")
    BAD_KEY = Refused("Incorrect API key provided.", 401, "invalid_api_key")
    NO_QUOTA = Refused("You exceeded your current quota.", 429, "insufficient_quota")
    CUT_OFF, DECLINED = "max_output_tokens", "refusal"

    def __init__(self, *script):
        super().__init__(*script)
        self.issued = {}  # each reply's items, by the id of its reasoning

    def no_model(self, name):
        return Refused(f"The requested model '{name}' does not exist.", 400, "model_not_found")

    def error(self, refusal):
        problem = {"message": refusal.message, "type": "invalid_request_error", "param": None}
        return {"error": problem | {"code": refusal.code}}

    def accept(self, request):
        body = request.body
        base.validate(body, ResponseCreateParamsStreaming)
        require(body.get("store") is False, "This organization may not store responses.")
        require("temperature" not in body, "Unsupported parameter: 'temperature'.")
        tools, items = body.get("tools", []), body["input"]
        for tool in tools:
            schema = tool["parameters"]
            optional = schema.get("properties", {}).keys() - set(schema.get("required", ()))
            require(
                tool["strict"] is False or not optional, "Invalid schema for a strict function."
            )
        digests = prefixes(body["model"], [tools, *items])
        waiting = []
        for n, item in enumerate(items):
            if item["type"] == "reasoning":
                require(item.get("encrypted_content") == digests[n + 1], "Could not be verified.")
                issued = self.issued[item["id"]]
                require(items[n : n + len(issued)] == issued, "Its following items are missing.")
            elif item["type"] == "function_call":
                waiting.append(item["call_id"])
            elif item["type"] == "function_call_output":
                require(item["call_id"] in waiting, "No tool call found for function call output.")
                waiting.remove(item["call_id"])
        require(not waiting, "No tool output found for function call.")
        self.prefix = digests[-1]
        # Before 5.6, a message of the user drops the reasoning before it, unless told otherwise.
        usual = "all_turns" if body["model"] == "gpt-5.6" else "current_turn"
        if body.get("reasoning", {}).get("context", usual) != "all_turns":
            last = max(n for n, item in enumerate(items) if item.get("role") == "user")
            items = [i for n, i in enumerate(items) if n > last or i["type"] != "reasoning"]
        # A request with no key may reach any machine, and the cache is written at its end only.
        machine = body.get("prompt_cache_key", str(len(self.served)))
        parts = [tools, *items]
        digests = prefixes(body["model"] + machine, parts)
        hit = max((n for n, digest in enumerate(digests) if digest in self.cache), default=0)
        self.cache.add(digests[-1])
        return Served(body, tokens(parts), tokens(parts[:hit]), tokens(parts[hit:]))

    def stream(self, turn, served):
        number = len(self.served)
        thought = {"type": "reasoning", "id": f"rs_{number}", "encrypted_content": self.prefix}
        items = [thought | {"summary": [{"type": "summary_text", "text": turn.thought}]}]
        part = {"type": "output_text", "text": turn.text, "annotations": []}
        if turn.stop == "refusal":
            part = {"type": "refusal", "refusal": "Not that."}
        if turn.text or turn.stop == "refusal":
            message = {"type": "message", "id": f"msg_{number}", "role": "assistant"}
            phase = "commentary" if turn.calls else "final_answer"
            items.append(message | {"status": "completed", "content": [part], "phase": phase})
        for n, (name, arguments) in enumerate(turn.calls):
            call = {"type": "function_call", "id": f"fc_{number}_{n}", "call_id": self.call_id(n)}
            items.append(call | {"name": name, "arguments": json.dumps(arguments)})
        self.issued[thought["id"]] = items
        response = {"id": "r", "object": "response", "created_at": 1, "model": served.body["model"]}
        response |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "error": None}
        events = [{"type": "response.created", "response": response | {"output": []}}]
        events += [data for n, item in enumerate(items) for data in item_events(n, item)]
        cache = {"cached_tokens": served.cached, "cache_write_tokens": served.written}
        usage = {"input_tokens": served.tokens, "input_tokens_details": cache, "output_tokens": 10}
        usage |= {"output_tokens_details": {"reasoning_tokens": 5}}
        response |= {"output": items, "usage": usage | {"total_tokens": served.tokens + 10}}
        if turn.stop in INCOMPLETE:
            response |= {"status": "incomplete", "incomplete_details": {"reason": turn.stop}}
        elif turn.stop in (None, "refusal"):
            response |= {"status": "completed"}
        else:
            response |= {"status": "failed", "error": {"code": turn.stop, "message": "It failed."}}
        events.append({"type": f"response.{response['status']}", "response": response})
        for n, data in enumerate(events):
            EVENTS[data["type"]].model_validate(data := data | {"sequence_number": n})
            yield named_event(data)


def item_events(index, item):
    match item:
        case {"summary": [{"text": text}]}:
            kind, more = "reasoning_summary_text", {"summary_index": 0}
            empty = {"summary": [], "encrypted_content": "partial"}
        case {"content": [part]}:
            kind, more = part["type"], {"content_index": 0, "logprobs": []}
            text, empty = part.get("text") or part["refusal"], {"content": []}
        case {"arguments": text}:
            kind, more, empty = "function_call_arguments", {}, {"arguments": ""}
    place = {"output_index": index}
    yield {"type": "response.output_item.added", "item": item | empty} | place
    for piece in halves(text):
        yield (
            {"type": f"response.{kind}.delta", "item_id": item["id"], "delta": piece} | place | more
        )
    yield {"type": "response.output_item.done", "item": item} | place

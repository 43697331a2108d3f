"""Chat completions, with DeepSeek's rule for reasoning and the strictest templates' for roles."""

import json

from openai.types.chat import ChatCompletionChunk
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

from tests.llm.vendors import base
from tests.llm.vendors.base import Refused, Served, halves, prefixes, require, tokens
from tests.llm.wire import DONE, event

MAY_FOLLOW = {"system": ("user",), "user": ("assistant",), "assistant": ("user",)}
MAY_FOLLOW["tool"] = MAY_FOLLOW["user"]


class Chat(base.Vendor):
    PATH = "/v1/chat/completions"
    PROVIDER = "deepseek"
    MODELS = ("deepseek-flash", "deepseek-v4-flash")
    BAD_KEY = Refused("Authentication Fails, Your api key is invalid", 401)
    NO_QUOTA = Refused("Insufficient Balance", 402)
    CUT_OFF, DECLINED = "length", "content_filter"

    def no_model(self, name):
        return Refused("Model Not Exist")

    def error(self, refusal):
        return {"error": {"message": refusal.message, "code": "invalid_request_error"}}

    def accept(self, request):
        body = request.body
        messages = body["messages"]
        plain = [{k: v for k, v in m.items() if k != "reasoning_content"} for m in messages]
        standard = {name: value for name, value in body.items() if name != "thinking"}
        base.validate(standard | {"messages": plain}, CompletionCreateParamsStreaming)
        waiting, allowed = [], ("system",)
        for message in messages:
            if waiting:
                require(message.get("tool_call_id") == waiting.pop(0), "A call has no result.")
            else:
                require(message["role"] in allowed, "Conversation roles must alternate.")
            allowed = MAY_FOLLOW[message["role"]]
            if calls := message.get("tool_calls"):
                waiting = [call["id"] for call in calls]
                if self.PROVIDER == "deepseek":
                    require(message.get("reasoning_content"), "Reasoning must be passed back.")
        require(not waiting and allowed == ("assistant",), "It is not the assistant's turn.")
        parts = [body.get("tools"), *messages]
        digests = prefixes(body["model"], parts)
        hit = max((n for n, digest in enumerate(digests) if digest in self.cache), default=0)
        self.cache.update(digests)
        return Served(body, tokens(parts), tokens(parts[:hit]))

    def stream(self, turn, served):
        deltas = [{"role": "assistant"}]
        deltas += [{"reasoning_content": piece} for piece in halves(turn.thought)]
        deltas += [{"content": piece} for piece in halves(turn.text)]
        for n, (name, arguments) in enumerate(turn.calls):
            first = {"id": self.call_id(n), "type": "function", "function": {"name": name}}
            pieces = [{"function": {"arguments": p}} for p in halves(json.dumps(arguments))]
            deltas += [{"tool_calls": [{"index": n} | piece]} for piece in (first, *pieces)]
        finish = turn.stop or ("tool_calls" if turn.calls else "stop")
        usage = {"prompt_tokens": served.tokens, "completion_tokens": 10}
        usage |= {"total_tokens": served.tokens + 10}
        usage |= {"prompt_tokens_details": {"cached_tokens": served.cached}}
        chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
        chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
        chunks.append({"choices": [], "usage": usage})
        head = {"id": "r", "object": "chat.completion.chunk", "created": 1}
        for chunk in chunks:
            chunk |= head | {"model": served.body["model"]}
            ChatCompletionChunk.model_validate(chunk)
        return [*map(event, chunks), DONE]

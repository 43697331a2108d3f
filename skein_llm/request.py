"""From a tape to a request. Pure, and the only place that knows what providers want to be sent."""

from skein_core.messages import Json, Tape
from skein_llm.connection import Connection

_CACHE_MARK = {"cache_control": {"type": "ephemeral"}}
_BRIDGE = {"role": "assistant", "content": "Noted."}
_ADAPTED = ("mistral", "deepseek", "cerebras")  # those for which `_body` changes messages


def direct_body(tape: Tape, provider: str) -> Json:
    """The messages and tools exactly as the direct transport sends them."""
    body = _body(tape, provider)
    if provider == "mistral":
        body["messages"] = [_thinking_as_content(message) for message in body["messages"]]
    return body


def direct_request(tape: Tape, connection: Connection) -> Json:
    as_it_is = connection.provider not in _ADAPTED and not tape.image_urls
    body = tape.encoded if as_it_is else direct_body(tape, connection.provider)
    request = _request(body, connection)
    if connection.provider == "mistral":
        del request["stream_options"]  # it reports usage unasked, and refuses unknown fields
    if connection.provider == "openai" and "max_tokens" in request:
        request["max_completion_tokens"] = request.pop("max_tokens")
    return {"model": connection.name} | request


def litellm_request(tape: Tape, connection: Connection) -> Json:
    body = _body(tape, connection.prefix)
    messages = body["messages"]
    if connection.prefix == "anthropic" or ("claude" in connection.name and not connection.plain):
        # Claude caches only up to a mark. The working prompt changes, so it stays outside.
        for index in {0, max(0, len(messages) - 2)}:
            messages[index] = _marked(messages[index])
    model = f"{connection.prefix}/{connection.name}".lstrip("/")
    return {"model": model} | _request(body, connection)


def _request(body: Json, connection: Connection) -> Json:
    optional = {
        "tools": body["tools"] or None,
        "max_tokens": connection.max_tokens,
        "temperature": connection.temperature,
        "reasoning_effort": connection.reasoning_effort,
    }
    return {
        "messages": body["messages"],
        **{name: value for name, value in optional.items() if value is not None},
        "stream": True,
        "stream_options": {"include_usage": True},
    }


def _body(tape: Tape, provider: str) -> Json:
    body = tape.as_json()
    messages: list[Json] = []
    for message in body["messages"]:
        match provider, message["role"]:
            case "mistral", "user" if messages and messages[-1]["role"] == "tool":
                messages.append(dict(_BRIDGE))  # it refuses a user straight after a result
            case "deepseek", "assistant" if "tool_calls" in message:
                # Its thinking mode wants the field on every tool turn, also on another model's.
                message.setdefault("reasoning_content", " ")
            case "cerebras", "assistant" if "reasoning_content" in message:
                # LiteLLM renames the field on the way in, but not on the way back.
                message["reasoning"] = message.pop("reasoning_content")
        messages.append(message)
    return body | {"messages": messages}


def _marked(message: Json) -> Json:
    if isinstance(parts := message["content"], list):
        return message | {"content": [*parts[:-1], parts[-1] | _CACHE_MARK]}
    return message | _CACHE_MARK


def _thinking_as_content(message: Json) -> Json:
    """Mistral takes reasoning back as it gave it: as a part of the content."""
    message.pop("thinking_blocks", None)
    if thought := message.pop("reasoning_content", None):
        parts: list[Json] = [{"type": "thinking", "thinking": [{"type": "text", "text": thought}]}]
        if message["content"]:
            parts.append({"type": "text", "text": message["content"]})
        message["content"] = parts
    return message

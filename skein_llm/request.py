"""From a tape to a request in OpenAI's chat format, as each provider wants it."""

from skein_core import arguments
from skein_core.events import Call
from skein_core.tape.messages import Json, Tape
from skein_llm import quirks
from skein_llm.connection import Connection
from skein_llm.reader import ANTHROPIC_BLOCKS, RESPONSES_ITEMS
from skein_llm.table import table_entry

CACHE_MARK = {"cache_control": {"type": "ephemeral"}}
_BRIDGE = {"role": "assistant", "content": "Noted."}
_ADAPTED = ("mistral", "deepseek", "cerebras", "groq")  # those for which `_body` changes messages
_LITELLM_FIELDS = ("thinking_blocks", "reasoning_items")
_BEDROCK_LIMIT = 32_000  # output tokens


def cache_points(tape: Tape) -> set[int]:
    """The messages to mark for Claude, which writes its cache only at a mark.

    A mark finds an earlier one only within 20 blocks, so the end of the request before is marked
    again. The mark on the base prompt outlasts a rewrite.
    """
    return {0, max(0, tape.sent - 1), len(tape.messages) - 1}


def arguments_of(call: Call) -> Json:
    """Empty where the model wrote no JSON object."""
    try:
        return arguments.parse(call.arguments)
    except arguments.ArgumentError:
        return {}


def direct_body(tape: Tape, provider: str, model: str = "") -> Json:
    """The messages and tools exactly as the direct transport sends them."""
    body = _body(tape, provider, marks="claude" in model, in_parts=True)
    for message in body["messages"]:
        if _has_litellms_fields(message, provider):
            for field in (*_LITELLM_FIELDS, "reasoning_content"):
                message.pop(field, None)
        if provider != "custom":
            for call in message.get("tool_calls", ()):
                call.pop("provider_specific_fields", None)
        if provider == "mistral":
            _thinking_as_content(message)
    return body


def direct_request(tape: Tape, connection: Connection) -> Json:
    provider, name = connection.provider, connection.name
    changed = (
        provider in _ADAPTED
        or tape.image_urls
        or "claude" in name
        or _has_fields_of_another_transport(tape, provider)
    )
    request = _request(direct_body(tape, provider, name) if changed else tape.encoded, connection)
    if provider == "mistral":
        del request["stream_options"]  # it reports usage unasked, and refuses unknown fields
    if provider == "openai":
        quirks.with_newer_output_limit(request)
    return {"model": name} | request | _cache_key(tape, connection)


def litellm_request(tape: Tape, connection: Connection) -> Json:
    prefix = connection.prefix
    claude = prefix == "anthropic" or ("claude" in connection.name and not connection.plain)
    body = _body(tape, prefix, marks=claude, in_parts=prefix == "openrouter")
    request = _request(body, connection) | _cache_key(tape, connection)
    if prefix == "bedrock" and (limit := table_entry(connection).get("max_output_tokens")):
        # Its own default is far lower. Other families count the limit against their window.
        request.setdefault("max_tokens", limit if claude else min(limit, _BEDROCK_LIMIT))
    if _is_openais(connection):
        # LiteLLM may use the Responses API, where both of these are on by default.
        request["store"] = False
        for tool in body["tools"]:
            tool["function"]["strict"] = False
    return {"model": f"{prefix}/{connection.name}".lstrip("/")} | request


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


def _cache_key(tape: Tape, connection: Connection) -> Json:
    takes = connection.prefix in ("openrouter", "mistral") or _is_openais(connection)
    return {"prompt_cache_key": tape.session} if takes and tape.session else {}


def _is_openais(connection: Connection) -> bool:
    """People also name `openai` for other servers, which may refuse OpenAI's own fields."""
    if connection.prefix != "openai" or connection.plain:
        return False
    return not connection.base_url or table_entry(connection).get("litellm_provider") == "openai"


def _has_fields_of_another_transport(tape: Tape, provider: str) -> bool:
    """A session can go on with the same model and another --transport."""
    fields = {name: None for m in tape.messages if m.reasoning for name in m.reasoning}
    return (
        ANTHROPIC_BLOCKS in fields
        or RESPONSES_ITEMS in fields
        or _has_litellms_fields(fields, provider)
        or (provider != "custom" and any(call.extra for m in tape.messages for call in m.calls))
    )


def _has_litellms_fields(fields: Json, provider: str) -> bool:
    """A custom server may be LiteLLM's proxy, which sends these itself and needs them back."""
    return provider != "custom" and not fields.keys().isdisjoint(_LITELLM_FIELDS)


def _body(tape: Tape, provider: str, marks: bool, in_parts: bool) -> Json:
    """`marks` are for Claude's cache. A gateway reads them only `in_parts` of a message."""
    body = tape.as_json()
    marked = cache_points(tape) if marks else ()
    messages: list[Json] = []
    for index, message in enumerate(body["messages"]):
        if message.pop(ANTHROPIC_BLOCKS, None) or message.pop(RESPONSES_ITEMS, None):
            message.pop("reasoning_content", None)  # only a summary, for the user
        match provider, message["role"]:
            case "mistral", "user" if messages and messages[-1]["role"] == "tool":
                messages.append(dict(_BRIDGE))  # it refuses a user straight after a result
            case "cerebras" | "groq", "assistant" if "reasoning_content" in message:
                # LiteLLM renames the field on the way in, and they refuse the new name.
                message["reasoning"] = message.pop("reasoning_content")
        messages.append(_marked(message, in_parts) if index in marked else message)
    body |= {"messages": messages}
    if provider == "deepseek":  # known in advance, which spares each session a refusal
        quirks.with_reasoning_on_each_call(body)
    return body


def _marked(message: Json, in_parts: bool) -> Json:
    parts = message["content"]
    if isinstance(parts, str) and in_parts and parts.strip():
        parts = [{"type": "text", "text": parts}]
    if isinstance(parts, list):
        return message | {"content": [*parts[:-1], parts[-1] | CACHE_MARK]}
    return message | CACHE_MARK


def _thinking_as_content(message: Json) -> None:
    """Mistral takes reasoning back as it gave it: as a part of the content."""
    if thought := message.pop("reasoning_content", None):
        parts: list[Json] = [{"type": "thinking", "thinking": [{"type": "text", "text": thought}]}]
        if message["content"]:
            parts.append({"type": "text", "text": message["content"]})
        message["content"] = parts

"""Rules of a server that speaks OpenAI's chat format. Its refusal says which one it has."""

import re
from collections.abc import Callable

import msgspec
from attrs import frozen

from skein_core.tape.messages import Json
from skein_llm.failures import STALE_THINKING, ProviderError, Transient

_UNWELCOME = r"unsupported|not (permitted|allowed|supported)|unknown|unrecognized|extra_forbidden"


def with_reasoning_on_each_call(request: Json) -> None:
    """A rewrite of the tape keeps no reasoning, and another model's turns never had any."""
    for message in request["messages"]:
        if "tool_calls" in message:
            message["reasoning_content"] = message.get("reasoning_content") or " "


def _without_reasoning(request: Json) -> None:
    for message in request["messages"]:
        for field in ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks"):
            message.pop(field, None)


def _without_cache_marks(request: Json) -> None:
    for message in request["messages"]:
        parts = message["content"] if isinstance(message["content"], list) else ()
        for part in (message, *parts):
            part.pop("cache_control", None)


def _without_stream_options(request: Json) -> None:
    request.pop("stream_options", None)


def with_newer_output_limit(request: Json) -> None:
    if "max_tokens" in request:
        request["max_completion_tokens"] = request.pop("max_tokens")


@frozen
class _Quirk:
    signs: tuple[str, ...]  # patterns, all of which the refusal holds
    adapt: Callable[[Json], None]
    note: str  # for the user


_QUIRKS = (
    _Quirk(
        (r"reasoning", r"missing|passed back|required"),
        with_reasoning_on_each_call,
        "the server wants reasoning beside each call",
    ),
    _Quirk(
        (r"reasoning_(content|details)|thinking_blocks|\.reasoning\b", _UNWELCOME),
        _without_reasoning,
        "the server takes no reasoning back",
    ),
    # LiteLLM reorders a reply's blocks, which Claude may take for a changed history.
    _Quirk((STALE_THINKING,), _without_reasoning, "earlier reasoning no longer fits"),
    _Quirk(("cache_control",), _without_cache_marks, "the server takes no marks for its cache"),
    _Quirk(("stream_options",), _without_stream_options, "the server takes no stream_options"),
    _Quirk(
        (r"max_tokens", r"use .?max_completion_tokens"),
        with_newer_output_limit,
        "the model wants max_completion_tokens",
    ),
)


class Quirks:
    """Those that one server has shown."""

    def __init__(self) -> None:
        self._known: list[_Quirk] = []

    def applied_to(self, request: Json) -> Json:
        return _adapted(request, self._known) if self._known else request

    def learn(self, refusal: ProviderError, request: Json) -> None:
        """Raises `Transient` if the refusal names a rule that `request` breaks."""
        for quirk in _QUIRKS:
            is_named = all(re.search(sign, refusal.own_words, re.I) for sign in quirk.signs)
            if is_named and _adapted(request, [quirk]) != _adapted(request, []):
                self._known.append(quirk)
                raise Transient(quirk.note, 0) from None


def _adapted(request: Json, quirks: list[_Quirk]) -> Json:
    """A copy, since the tape's messages come encoded already."""
    copy: Json = msgspec.json.decode(msgspec.json.encode(request))
    for quirk in quirks:
        quirk.adapt(copy)
    return copy

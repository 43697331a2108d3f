"""From OpenAI-shaped chunks to one reply, in all the dialects that servers speak."""

import re
from typing import Any

import msgspec
from attrs import Factory, define
from msgspec import Struct

from skein_core.events import Call, ModelReplied, Usage
from skein_core.tape.messages import Json
from skein_llm.failures import ProviderError, Transient, is_failed_stop
from skein_llm.reader import ReplyReader
from skein_runtime.live import Emit

_GROWING_FIELDS = ("thinking", "text", "summary")  # of a block of reasoning
_TAGGED_THOUGHT = re.compile(r"(?s)\s*<think>(.*?)(?:</think>\s*|\Z)")


class _Function(Struct):
    name: str | None = None
    arguments: Any = None  # a piece of JSON text, or from some servers the whole object


class _CallDelta(Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: Json | None = None  # Gemini's thought signature
    provider_specific_fields: Json | None = None  # the same, through LiteLLM


class _Part(Struct):
    text: str = ""
    thinking: "list[_Part] | str" = ""


class _Delta(Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    tool_calls: list[_CallDelta] | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    thinking_blocks: list[Json] | None = None
    reasoning_details: list[Json] | None = None
    reasoning_items: list[Json] | None = None


class _Choice(Struct):
    delta: _Delta | None = None
    message: _Delta | None = None  # from a server that does not stream
    finish_reason: str | None = None
    native_finish_reason: str | None = None  # OpenRouter
    error: Any = None


class InputDetails(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: InputDetails | None = None
    prompt_cache_hit_tokens: int | None = None  # DeepSeek
    cost: Any = None


class _Chunk(Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


@define
class _OpenCall:
    index: int | None
    id: str = ""
    name: str = ""
    pieces: list[str] = Factory(list)
    extra: Json = Factory(dict)

    def ends_before(self, delta: _CallDelta) -> bool:
        """Servers omit the index or give 0 to every call, so ids and names have to tell."""
        function = delta.function or _Function()
        if not (function.name and self.name):
            return False
        if function.name != self.name or (delta.id and self.id and delta.id != self.id):
            return True
        # Some repeat the name beside every piece; then the arguments so far are not yet whole.
        return bool(function.arguments) and _is_json("".join(self.pieces))


class ChatReader(ReplyReader):
    def __init__(self, emit: Emit) -> None:
        super().__init__(emit)
        self._text: list[str] = []
        self._calls: list[_OpenCall] = []
        self._thoughts: dict[str, list[str]] = {}  # by the field that they came in
        self._blocks: dict[str, list[Json]] = {}
        self._usage = _Usage()
        self._cut_off = False

    def add(self, event: object) -> None:
        try:
            chunk = msgspec.convert(event, _Chunk, strict=False)
        except msgspec.ValidationError as error:
            raise Transient(f"the stream held something unreadable ({error})") from error
        choice = chunk.choices[0] if chunk.choices else _Choice()
        if problem := chunk.error or choice.error:
            raise ProviderError.in_stream(problem)
        if delta := choice.delta or choice.message:
            self._add_delta(delta)
        if finish := choice.finish_reason or ("stop" if choice.message else None):
            self._cut_off |= finish in ("length", "max_tokens")
            self.stopped("refusal" if self.explanation else finish)
            self.stopped(choice.native_finish_reason)
        self._usage = chunk.usage or self._usage

    def stopped(self, reason: str | None) -> None:
        """A reply may get several reasons: a gateway's and the model's own. A failure counts."""
        if reason and (is_failed_stop(reason) or not is_failed_stop(self.finish or "")):
            self.finish = reason

    def close(self) -> None:
        """The server sent `[DONE]`. Some name no finish reason, but count a whole reply."""
        whole = all(_is_json("".join(call.pieces) or "{}") for call in self._calls)
        if not self.finish and self._usage.completion_tokens is not None and whole:
            self.finish = "stop"

    def reply(self) -> ModelReplied:
        usage = self._usage
        details = usage.prompt_tokens_details or InputDetails()
        cached = details.cached_tokens or usage.prompt_cache_hit_tokens
        thoughts: Json = {name: "".join(pieces) for name, pieces in self._thoughts.items()}
        text = "".join(self._text)
        written = details.cache_write_tokens or 0
        # A local server with no parser for the model's reasoning leaves it in the text.
        inline = _TAGGED_THOUGHT.match(text) or (None if thoughts else _unopened_thought(text))
        if inline:
            text, thoughts = text[inline.end() :], {"reasoning_content": inline[1]} | thoughts
        return ModelReplied(
            text=text,
            calls=tuple(
                Call(call.name, "".join(call.pieces), call.id, call.extra or None)
                for call in self._calls
                if call.name or any(call.pieces)
            ),
            cut_off=self._cut_off,
            reasoning=thoughts | {name: _joined(b) for name, b in self._blocks.items()} or None,
            usage=Usage(
                usage.prompt_tokens or 0, cached or 0, usage.completion_tokens or 0, written
            ),
            cost=float(usage.cost) if isinstance(usage.cost, int | float) else None,
        )

    def _add_delta(self, delta: _Delta) -> None:
        text, thought = delta.content, delta.reasoning_content
        if isinstance(text, list):  # Mistral
            thought = "".join(_text_of(part.thinking) for part in text)
            text = _text_of(text)
        field = "reasoning_content" if thought else "reasoning"
        if thought := thought or delta.reasoning:
            self._thoughts.setdefault(field, []).append(thought)
            self.show("reasoning", thought)
        self.explanation += delta.refusal or ""
        if text:
            self._text.append(text)
            self.show("text", text)
        for field in ("thinking_blocks", "reasoning_details", "reasoning_items"):
            if blocks := getattr(delta, field):
                self._blocks.setdefault(field, []).extend(blocks)
                self.pieces += 1
        for call in delta.tool_calls or ():
            self._add_call(call)
            self.pieces += 1

    def _add_call(self, delta: _CallDelta) -> None:
        call = next((c for c in reversed(self._calls) if delta.index in (None, c.index)), None)
        if call is None or call.ends_before(delta):
            self._calls.append(call := _OpenCall(delta.index))
        function = delta.function or _Function()
        call.id = call.id or delta.id or ""
        call.name = call.name or function.name or ""
        if isinstance(function.arguments, str):
            call.pieces.append(function.arguments)
        elif function.arguments is not None:
            call.pieces.append(msgspec.json.encode(function.arguments).decode())
        for field in ("extra_content", "provider_specific_fields"):
            if extra := getattr(delta, field):
                call.extra[field] = extra


def _unopened_thought(text: str) -> re.Match[str] | None:
    """Some templates put `<think>` into the prompt, so the reply has only the closing tag."""
    found = re.match(r"(?s)(.*?)</think>\s*", text) if "</think>" in text else None
    if found is None:
        return None
    # An answer may also speak of the tag: after its twin, in code, or between quotes.
    before, after = found[1], text[found.end() :]
    quoted = before[-1:] in ("'", '"') and after[:1] == before[-1]
    line_before, line_after = before.rpartition("\n")[2], text[len(before) :].partition("\n")[0]
    in_span = line_before.count("`") % 2 and line_after.count("`") % 2
    in_fence = before.count("```") % 2 and after.count("```") % 2
    return None if "<think>" in before or in_span or in_fence or quoted else found


def _joined(pieces: list[Json]) -> list[Json]:
    """Whole blocks of reasoning from their pieces. A signature ends a block."""
    blocks: list[Json] = []
    for piece in pieces:
        piece = {name: value for name, value in piece.items() if value is not None}
        last = blocks[-1] if blocks else {}
        same = last and all(last.get(name) == piece.get(name) for name in ("type", "index"))
        growing = [name for name in _GROWING_FIELDS if isinstance(last.get(name), str)]
        if same and growing and not last.get("signature"):
            last |= piece | {name: last[name] + piece.get(name, "") for name in growing}
        else:
            blocks.append(piece)
    return blocks


def _text_of(parts: list[_Part] | str) -> str:
    return parts if isinstance(parts, str) else "".join(part.text for part in parts)


def _is_json(text: str) -> bool:
    try:
        msgspec.json.decode(text)
    except msgspec.DecodeError:
        return False
    return True

"""The tape as a value: blocks of messages, and their shape in OpenAI's chat format."""

import functools
import hashlib
import itertools
from collections.abc import Iterable, Mapping
from html import escape
from typing import Any, Literal

import msgspec
from attrs import field, frozen

from skein_core.chain import Chain
from skein_core.events import Call, Image, ToolSpec
from skein_core.html_table import table

Json = dict[str, Any]
# Layout 2 has `base`, `dialogue` (what survives of the turns that left) and `turns`.
BlockKind = Literal[
    "base", "dialogue", "request", "closed", "open", "workspace", "turns", "working"
]


class Message(msgspec.Struct, frozen=True):
    """On a tape every call has a unique id and JSON arguments, and is followed by its result.

    A struct, because a rewrite makes every message anew, which attrs does far more slowly.
    """

    role: Literal["system", "user", "assistant", "tool"]
    text: str
    calls: tuple[Call, ...] = ()
    call_id: str = ""
    reasoning: Json | None = None
    images: tuple[Image, ...] = ()


@frozen
class Block:
    kind: BlockKind
    # A chain where the block grows, so that a turn need not copy what the last one had.
    _messages: tuple[Message, ...] | Chain[Message] = field(eq=tuple)

    @functools.cached_property
    def messages(self) -> tuple[Message, ...]:
        return tuple(self._messages)

    @property
    def size(self) -> int:
        return sum(map(size_of, self.messages))


@frozen
class Encoded:
    """Tools and messages with their size, digest and JSON, to which more can be added cheaply."""

    size: int
    digest: bytes  # of the one before it and the last message, so no message is hashed twice
    messages: Chain[msgspec.Raw] = field(factory=Chain)

    @classmethod
    def of(cls, tools: tuple[ToolSpec, ...]) -> "Encoded":
        wire = msgspec.json.encode([_tool(tool) for tool in tools])
        return cls(len(msgspec.json.encode(tools)), hashlib.sha256(wire).digest())

    def add(self, messages: Iterable[Message]) -> "Encoded":
        size, digest, encoded = self.size, self.digest, self.messages
        for message in messages:
            line = msgspec.json.encode(_message(message, {}))
            size, digest = size + size_of(message), hashlib.sha256(digest + line).digest()
            encoded = encoded.add(msgspec.Raw(line))
        return Encoded(size, digest, encoded)


@frozen(repr=False)
class Tape:
    """What the model sees on one call."""

    blocks: tuple[Block, ...]
    tools: tuple[ToolSpec, ...] = ()
    image_urls: Mapping[str, str] = field(factory=dict, eq=False)  # by digest, set for sending
    session: str = field(default="", eq=False)  # its id, for providers that route a cache by key
    sent: int = field(default=0, eq=False)  # how many of the messages the request before had
    layout: int = field(default=1, eq=False)
    _known: Encoded | None = field(default=None, init=False, eq=False)  # a changed copy drops it

    def knowing(self, encoded: Encoded) -> "Tape":
        """Take the encoding from a renderer that has most of it from the turn before."""
        object.__setattr__(self, "_known", encoded)
        return self

    @functools.cached_property
    def messages(self) -> tuple[Message, ...]:
        return tuple(itertools.chain(*(block.messages for block in self.blocks)))

    @property
    def size(self) -> int:
        """Characters of text, arguments, reasoning and tool schemas."""
        return self._encoded.size

    @property
    def digest(self) -> str:
        if self.layout == 1:
            return hashlib.sha256(msgspec.json.encode(self.encoded)).hexdigest()
        return self._encoded.digest.hex()

    @functools.cached_property
    def encoded(self) -> Json:
        """`as_json()` without the images' bytes, and with its messages as JSON text already."""
        messages = list(self._encoded.messages)
        return {"messages": messages, "tools": [_tool(tool) for tool in self.tools]}

    @functools.cached_property
    def _encoded(self) -> Encoded:
        return self._known or Encoded.of(self.tools).add(self.messages)

    def as_json(self) -> Json:
        """`{"messages": …, "tools": …}` in OpenAI's chat format."""
        return {
            "messages": [_message(message, self.image_urls) for message in self.messages],
            "tools": [_tool(tool) for tool in self.tools],
        }

    def __repr__(self) -> str:
        blocks = ", ".join(f"{block.kind} {block.size:,}" for block in self.blocks)
        return f"<Tape of {self.size:,} characters: {blocks}; {len(self.tools)} tools>"

    def _repr_html_(self) -> str:
        blocks = (
            f"<details><summary>{block.kind}: {block.size:,} characters</summary>"
            f"{table('', (), ((m.role, message_text(m)) for m in block.messages))}</details>"
            for block in self.blocks
        )
        tools = escape(", ".join(tool.name for tool in self.tools))
        return f"<div><b>Tape of {self.size:,} characters</b>{''.join(blocks)}Tools: {tools}</div>"


def message_text(message: Message) -> str:
    parts = [message.text] if message.text else []
    parts += [f"→ {call.name} {call.arguments}" for call in message.calls]
    parts += [f"[image: {image.name}]" for image in message.images]
    if message.reasoning:
        parts.append(f"[reasoning: {', '.join(message.reasoning)}]")
    return "\n".join(parts)


def size_of(message: Message) -> int:
    size = len(message.text)
    for call in message.calls:
        size += len(call.name) + len(call.arguments)
    return size + len(msgspec.json.encode(message.reasoning)) if message.reasoning else size


def _message(message: Message, urls: Mapping[str, str]) -> Json:
    wire: Json = {"role": message.role, "content": message.text}
    if message.images:
        wire["content"] = [{"type": "text", "text": message.text}] + [
            {"type": "image_url", "image_url": {"url": urls.get(i.digest, f"sha256:{i.digest}")}}
            for i in message.images
        ]
    if message.calls:
        wire["tool_calls"] = [_call(call) for call in message.calls]
    if message.call_id:
        wire["tool_call_id"] = message.call_id
    return wire | message.reasoning if message.reasoning else wire


def _call(call: Call) -> Json:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function, **(call.extra or {})}


def _tool(tool: ToolSpec) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}

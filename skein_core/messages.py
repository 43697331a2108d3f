"""The tape as a value: blocks of messages, and their shape in OpenAI's chat format."""

import functools
import hashlib
from collections.abc import Mapping
from typing import Any, Literal

import msgspec
from attrs import field, frozen

from skein_core.events import Call, Image, ToolSpec

Json = dict[str, Any]
BlockKind = Literal[
    "base", "dialogue", "request", "closed", "open", "workspace", "turns", "working"
]


class Message(msgspec.Struct, frozen=True):
    """On a tape every call has a unique id and JSON arguments, and is followed by its result.

    A struct, because each turn makes every message anew, which attrs does far more slowly.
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
    messages: tuple[Message, ...]

    @property
    def size(self) -> int:
        return sum(map(size_of, self.messages))


@frozen(repr=False)
class Tape:
    """What the model sees on one call. The last message is always the working prompt."""

    blocks: tuple[Block, ...]
    tools: tuple[ToolSpec, ...] = ()
    image_urls: Mapping[str, str] = field(factory=dict, eq=False)  # by digest, set for sending
    session: str = field(default="", eq=False)  # its id, for providers that route a cache by key
    sent: int = field(default=0, eq=False)  # how many of the messages the request before had

    @functools.cached_property
    def messages(self) -> tuple[Message, ...]:
        return tuple(message for block in self.blocks for message in block.messages)

    @functools.cached_property
    def size(self) -> int:
        """Characters of text, arguments, reasoning and tool schemas."""
        return sum(block.size for block in self.blocks) + len(msgspec.json.encode(self.tools))

    @property
    def digest(self) -> str:
        """The SHA-256 of `encoded` as JSON, taken in parts to spare a copy of a long tape."""
        digest = hashlib.sha256(b'{"messages":')
        digest.update(memoryview(self.encoded["messages"]))
        digest.update(b',"tools":%b}' % msgspec.json.encode(self.encoded["tools"]))
        return digest.hexdigest()

    @functools.cached_property
    def encoded(self) -> Json:
        """`as_json()` without the images' bytes, and with its messages as JSON text already.

        Encoding is much of a long tape's cost, so the digest and the request share it.
        """
        wire = self._wire({})
        return wire | {"messages": msgspec.Raw(msgspec.json.encode(wire["messages"]))}

    def as_json(self) -> Json:
        """`{"messages": …, "tools": …}` in OpenAI's chat format."""
        return self._wire(self.image_urls)

    def _wire(self, urls: Mapping[str, str]) -> Json:
        return {
            "messages": [_message(message, urls) for message in self.messages],
            "tools": [_tool(tool) for tool in self.tools],
        }

    def __repr__(self) -> str:
        blocks = ", ".join(f"{block.kind} {block.size:,}" for block in self.blocks)
        return f"<Tape of {self.size:,} characters: {blocks}; {len(self.tools)} tools>"

    def _repr_html_(self) -> str:
        from skein_core.display import tape_html  # which needs this module

        return tape_html(self)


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

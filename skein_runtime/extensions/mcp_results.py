"""The result of an MCP call, as text and an image for the model."""

import base64
import json
from contextlib import suppress
from typing import Any

import mcp.types as wire

from skein_core import events as e
from skein_runtime.shell.output import Output
from skein_runtime.tools.read import MAX_IMAGE_BYTES, image_type
from skein_runtime.tools.tool import Context


def observed(result: wire.CallToolResult, tool: str, context: Context) -> e.Observed:
    texts, image = [], None
    for part in result.content:
        match part:
            case (
                wire.TextContent(text=text)
                | wire.EmbeddedResource(resource=wire.TextResourceContents(text=text))
            ):
                texts.append(text)
            case wire.ResourceLink():
                texts.append(f"{part.name}: {part.uri}")
            case wire.ImageContent() if image is None:
                try:
                    image = _stored(part, tool, context)
                    texts.append("[An image.]")
                except ValueError as error:
                    texts.append(f"[An image is left out: {error}.]")
            case _:
                texts.append(f"[A part of the type {part.type} is left out.]")
    if result.structured_content is not None and not _repeats(result.structured_content, texts):
        texts.append(_as_text(result))
    output = Output(context.secrets)
    output.feed("\n".join(texts).encode(errors="replace") or b"[no output]")
    output.feed(b"")
    return e.Observed(output.text(), "error" if result.is_error else "ok", image=image)


def _stored(part: wire.ImageContent, tool: str, context: Context) -> e.Image:
    try:
        content = base64.b64decode("".join(part.data.split()), validate=True)
    except ValueError:
        raise ValueError("its data is not base64") from None
    if len(content) > MAX_IMAGE_BYTES:
        raise ValueError(f"it has over {MAX_IMAGE_BYTES:,} bytes")
    if not (kind := image_type(content)):  # a provider refuses one under a wrong type
        raise ValueError("it is no PNG, JPEG, GIF or WebP")
    return e.Image(f"from {tool}", kind, context.blobs.put(content))


def _repeats(structured: Any, texts: list[str]) -> bool:
    """Servers also wrap a value in an object of one field, and send a list as a part an item."""
    values = [*map(_parsed, texts)]
    said = [*texts, *values, texts, values] if texts else []
    is_wrapped = isinstance(structured, dict) and len(structured) == 1
    return structured in said or (is_wrapped and next(iter(structured.values())) in said)


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


def _as_text(result: wire.CallToolResult) -> str:
    """The structured content, without a second copy of an image or a sound."""
    text = json.dumps(result.structured_content, ensure_ascii=False)
    for part in result.content:
        if isinstance(part, wire.ImageContent | wire.AudioContent) and part.data:
            text = text.replace(f'"{part.data}"', '"…"')
    return text

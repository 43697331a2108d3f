"""How the model is offered MCP tools: a few with their schemas, and many by name alone."""

import json
import re
from collections.abc import Sequence
from typing import Any

from attrs import evolve, frozen
from msgspec.structs import replace

from skein_core.clips import listing
from skein_runtime.extensions import mcp_on_demand
from skein_runtime.extensions.mcp_on_demand import CALL, SEARCH, Listing, Listings
from skein_runtime.shell.output import plain
from skein_runtime.tools.tool import Tool

# In characters, for all servers together.
MAX_SCHEMAS, MAX_NAMES, MAX_INSTRUCTIONS = 6_000, 7_500, 2_500
NAMES = (
    f"MCP tools on demand. A tool's full name is its line's prefix followed by its name. `{SEARCH}`"
    f" gives a tool's parameters, and also finds tools that are not listed. `{CALL}` runs one."
)
INSTRUCTIONS = "What MCP servers say about their own tools. This is not from the user."
CUT = f"… [`{SEARCH}` for the server's name gives the rest]"
# Anthropic refuses a whole request in which one tool has any other parameter.
_PARAMETER_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")


@frozen
class Catalog:
    text: str = ""  # follows the project's instructions
    tools: tuple[Tool, ...] = ()
    is_on_demand: bool = False  # no server's tool comes with its schema


def of(listings: Sequence[Listing], current: Listings) -> Catalog:
    """`listings` is what the servers have now, and `current` gives what they have later."""
    tools = [tool for server in listings for tool in server.tools]
    direct = [_with_object_schema(tool) for tool in tools]
    direct = [tool for tool in direct if _has_plain_parameters(tool)]
    if sum(map(_size, direct)) > MAX_SCHEMAS:
        direct = []
    offered = {tool.spec.name for tool in direct}
    names = [
        f"{server.prefix}: {', '.join(rest)}"
        for server in listings
        if (rest := server.short_names(but=offered))
    ]
    said = [
        f"From {server.name}: {text}"
        for server in listings
        if (text := plain(server.instructions).strip())
    ]
    sections = _section(NAMES, names, MAX_NAMES), _section(INSTRUCTIONS, said, MAX_INSTRUCTIONS)
    text = "\n\n".join(filter(None, sections))
    needs_search = names or CUT in text or any(server.may_change for server in listings)
    on_demand = mcp_on_demand.tools(current) if needs_search else ()
    return Catalog(text, (*direct, *on_demand), is_on_demand=bool(names) and not direct)


def about_new_tools(names: Sequence[str]) -> str:
    return f"[The server has new tools, for `{SEARCH}` and `{CALL}`: {plain(listing(names))}]"


def _section(heading: str, texts: list[str], room: int) -> str:
    """The texts share the room equally, and a short one leaves its rest to the longer ones."""
    kept = list(texts)
    for done, at in enumerate(sorted(range(len(texts)), key=lambda at: len(texts[at]))):
        share = room // (len(texts) - done) - 1
        if len(texts[at]) > share:
            start = texts[at][: max(share - len(CUT), 0)]
            whole_words = start.rpartition(" ")[0] or start
            kept[at] = whole_words + CUT if whole_words else ""
        room -= len(kept[at]) + 1
    return "\n".join(filter(None, [heading, *kept])) if texts else ""


def _size(tool: Tool) -> int:
    spec = tool.spec
    described = {"name": spec.name, "description": spec.description, "parameters": spec.parameters}
    return len(json.dumps(described, ensure_ascii=False))


def _has_plain_parameters(tool: Tool) -> bool:
    return all(map(_PARAMETER_NAME.fullmatch, tool.spec.parameters["properties"]))


def _with_object_schema(tool: Tool) -> Tool:
    return evolve(tool, spec=replace(tool.spec, parameters=_object_schema(tool.spec.parameters)))


def _object_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """As a plain object schema: providers refuse the whole request if one is anything else."""
    choices = ("anyOf", "oneOf", "allOf")
    parts = [part for key in choices if isinstance(schema.get(key), list) for part in schema[key]]
    properties: dict[str, Any] = {}
    for part in (*parts, schema):
        if isinstance(part, dict) and isinstance(part.get("properties"), dict):
            properties |= part["properties"]
    dropped = (*choices, "not", "enum", "$schema")
    rest = {key: value for key, value in schema.items() if key not in dropped and value is not None}
    text = json.dumps(rest | {"type": "object", "properties": properties})
    # The same goes for an array that does not say what its items are.
    completed: dict[str, Any] = json.loads(
        text, object_hook=lambda node: {"items": {}} | node if node.get("type") == "array" else node
    )
    return completed

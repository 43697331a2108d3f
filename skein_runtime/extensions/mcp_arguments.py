"""Mending an MCP call in which a model wrote a list or an object as JSON text."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

Json = dict[str, Any]
MAX_PARTS = 200  # of a schema that are looked at for one value, since references can form a loop
_JSON_TYPES: dict[type, str] = {list: "array", dict: "object"}


def mended(arguments: Mapping[str, Any], schema: Json) -> Json:
    """Text is read as JSON only where the schema takes no text, and takes what the text holds."""

    def mend(value: Any, schemas: list[Any]) -> Any:
        parts = _parts(schemas, schema)
        if isinstance(value, str) and "string" not in (kinds := _kinds(parts)):
            with suppress(msgspec.DecodeError, RecursionError, UnicodeError):
                held = msgspec.json.decode(value)
                if isinstance(held, list | dict) and _JSON_TYPES[type(held)] in kinds:
                    value = held
        if parts and isinstance(value, dict):
            return {k: mend(v, [_of_field(part, k) for part in parts]) for k, v in value.items()}
        if parts and isinstance(value, list):
            return [mend(v, [_of_item(part, i) for part in parts]) for i, v in enumerate(value)]
        return value

    result: Json = mend(dict(arguments), [schema])
    return result


def _parts(schemas: list[Any], root: Json) -> list[Json]:
    """The schemas, with those that they refer to or offer as alternatives."""
    parts: list[Any] = [{} if part is True else part for part in schemas]
    for count, part in enumerate(parts):
        if isinstance(part, dict) and count < MAX_PARTS:
            for key in ("anyOf", "oneOf", "allOf"):
                parts += part[key] if isinstance(part.get(key), list) else []
            if isinstance(part.get("$ref"), str):
                parts.append(_referred(part["$ref"], root))
    return [part for part in parts if isinstance(part, dict)]


def _referred(reference: str, root: Json) -> Any:
    start, *steps = reference.split("/")
    found: Any = root if start == "#" else None
    for step in steps:
        key = step.replace("~1", "/").replace("~0", "~")
        found = found.get(key) if isinstance(found, dict) else None
    return found


def _kinds(parts: list[Json]) -> list[Any]:
    kinds: list[Any] = []
    for part in parts:
        if "type" in part:
            kinds += part["type"] if isinstance(part["type"], list) else [part["type"]]
        elif "properties" in part or "items" in part:
            kinds.append("object" if "properties" in part else "array")
        elif part.keys().isdisjoint(("anyOf", "oneOf", "allOf", "$ref")):
            kinds.append("string")  # it names no type, so it may take text
    return kinds


def _of_field(part: Json, name: str) -> Any:
    fields = part.get("properties")
    known = isinstance(fields, dict) and name in fields
    return part["properties"][name] if known else part.get("additionalProperties")


def _of_item(part: Json, index: int) -> Any:
    first = part.get("prefixItems")
    return first[index] if isinstance(first, list) and index < len(first) else part.get("items")

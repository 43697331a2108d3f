"""Tool arguments: the schema that the model is shown, and the reading of what it sends back."""

import dataclasses
import functools
import types
from collections.abc import Callable, Mapping
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import attrs
import msgspec

if TYPE_CHECKING:
    import cattrs

T = TypeVar("T")
Json = dict[str, Any]

_JSON_TYPES = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    dict: "object",
    Path: "string",
}


class ArgumentError(ValueError):
    """The message is for the model, and says what to send instead."""


def about(description: str, default: Any = attrs.NOTHING) -> Any:
    """A field of an arguments class, with a description for the model."""
    return attrs.field(default=default, metadata={"description": description})


def schema(kind: Any) -> Json:
    """The JSON Schema of an attrs class, with no `$ref` or `anyOf`: providers trip over both."""
    origin, parts = get_origin(kind), get_args(kind)
    if attrs.has(kind):
        fields = attrs.fields(kind)
        return {
            "type": "object",
            "properties": {f.name: schema(f.type) | dict(f.metadata) for f in fields},
            "required": [
                f.name for f in fields if f.default is attrs.NOTHING and not _takes_none(f.type)
            ],
        }
    if dataclasses.is_dataclass(kind):
        return schema(_as_attrs_class(kind))
    if isinstance(kind, type) and issubclass(kind, Enum):
        values = [member.value for member in kind]
        return schema(type(values[0])) | {"enum": values}
    if _takes_none(kind) and len(parts) == 2:
        return schema(next(part for part in parts if part is not types.NoneType))
    if origin in (tuple, list):
        return {"type": "array", "items": schema(parts[0])}
    if origin is Literal:
        return schema(type(parts[0])) | {"enum": list(parts)}
    if name := _JSON_TYPES.get(origin or kind):
        return {"type": name}
    raise TypeError(f"a tool argument cannot have the type {kind}")


def _as_attrs_class(kind: Any) -> type:
    """With a dataclass's fields, for their schema."""
    hints, fields = get_type_hints(kind), {}
    for field in (field for field in dataclasses.fields(kind) if field.init):
        is_required = field.default is field.default_factory is dataclasses.MISSING
        default = attrs.NOTHING if is_required else None
        fields[field.name] = attrs.field(type=hints[field.name], default=default, kw_only=True)
    return attrs.make_class(kind.__name__, fields)


def _takes_none(kind: Any) -> bool:
    return get_origin(kind) in (Union, types.UnionType) and types.NoneType in get_args(kind)


def parse(raw: str) -> Json:
    """The JSON object in a call's raw arguments. No text at all counts as no arguments."""
    try:
        return msgspec.json.decode(raw.strip() or "{}", type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise ArgumentError(f"The arguments are not one complete JSON object ({error}).") from None


def read(values: Mapping[str, Any], kind: type[T]) -> T:
    """Loose about "5" for 5, null for nothing and a list sent as text; strict about names."""
    import cattrs  # here, so that the first request does not wait for it

    wanted = schema(kind)["properties"]
    given = dict(values)
    for name, value in given.items():
        if isinstance(value, str) and wanted.get(name, {}).get("type") == "array":
            try:
                given[name] = msgspec.json.decode(value, type=list[Any])
            except (msgspec.DecodeError, RecursionError, UnicodeError):
                given[name] = [value]
    try:
        return _converter().structure(given, kind)
    except cattrs.BaseValidationError as error:
        faults = "; ".join(cattrs.transform_error(error, "arguments", _fault)[:3])
        raise ArgumentError(f"{faults}. The arguments are: {_shape(schema(kind))}.") from None


def _fault(error: BaseException, kind: type | None) -> str:
    from cattrs.v import format_exception

    return format_exception(error, kind).partition(" (")[0].replace("unknown", "shape")


def _shape(part: Json) -> str:
    if "properties" in part:
        fields = (f"{name}: {_shape(each)}" for name, each in part["properties"].items())
        return f"{{{', '.join(fields)}}}"
    if "enum" in part:
        return " | ".join(map(str, part["enum"]))
    return f"[{_shape(part['items'])}]" if "items" in part else str(part["type"])


def _scalar(value: object, kind: type) -> object:
    if kind is int and isinstance(value, str):
        value = value.removeprefix("#")  # an id, as the tape shows it
    # cattrs would make text of a list, and True of "false".
    return msgspec.convert(value, kind, strict=False)


def _with_nulls_settled(values: Any, kind: type) -> Any:
    """null is None where the field takes that, and otherwise counts as left out."""
    if not isinstance(values, dict):
        return values
    given = {name: value for name, value in values.items() if value is not None}
    for field in attrs.fields(kind):
        if _takes_none(field.type) and (field.name in values or field.default is attrs.NOTHING):
            given.setdefault(field.name, None)
    return given


@functools.cache
def _converter() -> "cattrs.Converter":
    import cattrs

    converter = cattrs.Converter(forbid_extra_keys=True)

    def hook_for(kind: type) -> Callable[[Any, type], Any]:
        structure: Callable[[Any, type], Any] = converter.gen_structure_attrs_fromdict(kind)
        return lambda values, _: structure(_with_nulls_settled(values, kind), kind)

    converter.register_structure_hook_factory(attrs.has, hook_for)
    for kind in (str, int, float, bool):
        converter.register_structure_hook(kind, _scalar)
    return converter

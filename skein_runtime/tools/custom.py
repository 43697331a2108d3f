"""A program's own function as a tool."""

import dataclasses
import functools
import inspect
import json
import re
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from pathlib import Path, PurePath
from typing import Any, get_type_hints

import anyio
import attrs

from skein_core.events import ApprovalAsked, Observed
from skein_runtime.tools import files
from skein_runtime.tools.tool import Context, Group, Tool, typed_tool


def tool(
    function: Callable[..., Any],
    *,
    name: str | None = None,
    reads_only: bool = False,
    needs_approval: bool = False,
) -> Tool:
    """The name, docstring and annotations are what the model is shown.

    It may be async. What it returns is the result, as JSON where it can be; what it raises is
    shown to the model as an error. Units that change nothing get it only with `reads_only`.
    """
    name = getattr(function, "__name__", repr(function)) if name is None else name
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise TypeError(f"{name!r} cannot be a tool's name: use at most 64 letters, digits or _")

    def judge(arguments: Any, context: Context) -> ApprovalAsked | None:
        values, permissions = attrs.asdict(arguments, recurse=False), context.permissions
        questions = [permissions.for_tool(name, _text(values))]  # which a deny rule refuses
        questions = questions if needs_approval else []

        def judge_value(value: str | Path) -> object:
            if isinstance(value, Path):
                use, place = "read" if reads_only else "edit", files.named(str(value), context)
                questions.append(permissions.for_file(use, place, writes=not reads_only))
                real = files.locate(str(value), context)
                permissions.denials.check_tool(name, files.relative(real, context.root))
            permissions.denials.check_tool(name, str(value))
            return value

        _with_each(values, judge_value)
        if not (asked := [*filter(None, questions)]):
            return None
        reason, rules = "; ".join(q.reason for q in asked), sum((q.rules for q in asked), ())
        return ApprovalAsked(name, _text(values), reason, rules=rules)

    async def run(arguments: Any, context: Context) -> Observed:
        def absolute(value: str | Path) -> object:
            return files.named(str(value), context) if isinstance(value, Path) else value

        values = _with_each(attrs.asdict(arguments, recurse=False), absolute)
        bound = functools.partial(function, **values)
        if inspect.iscoroutinefunction(function):
            return Observed(_text(await bound()))
        return Observed(_text(await anyio.to_thread.run_sync(bound, abandon_on_cancel=True)))

    group: Group = "reading" if reads_only else "external"
    description = inspect.getdoc(function) or name
    return typed_tool(name, description, group, _arguments_of(function, name), run, judge)


def _arguments_of(function: Callable[..., Any], name: str) -> type:
    hints, fields = get_type_hints(function), {}
    for key, parameter in inspect.signature(function).parameters.items():
        if key not in hints:
            raise TypeError(f"the argument {key!r} of the tool {name} needs a type annotation")
        default = attrs.NOTHING if parameter.default is parameter.empty else parameter.default
        fields[key] = attrs.field(type=hints[key], default=default, kw_only=True)
    return attrs.make_class("Arguments", fields)


def _with_each(value: Any, change: Callable[[str | Path], object]) -> Any:
    """A copy, with each text and each path in it changed."""
    match value:
        case str() | Path():
            return change(value)
        case list() | tuple():
            return type(value)(_with_each(item, change) for item in value)
        case dict():
            return {key: _with_each(item, change) for key, item in value.items()}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        given = {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
        return dataclasses.replace(value, **_with_each(given, change))
    return value


def _text(value: object) -> str:
    with suppress(TypeError, ValueError, AttributeError):
        if not isinstance(value, str | PurePath):
            return json.dumps(value, default=_plain_value, ensure_ascii=False)
    return str(value)


def _plain_value(value: Any) -> object:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, Enum | PurePath):
        return value.value if isinstance(value, Enum) else str(value)
    return value.tolist()  # NumPy's arrays and numbers

"""A program's own function as a tool."""

import functools
import inspect
import json
import re
from collections.abc import Callable
from contextlib import suppress
from operator import methodcaller
from typing import Any, get_type_hints

import anyio
import attrs

from skein_core.events import Observed
from skein_runtime.tools.tool import Context, Group, Tool, typed_tool


def tool(function: Callable[..., Any], *, reads_only: bool = False) -> Tool:
    """The name, docstring and annotations are what the model is shown. It runs unasked.

    It may be async. What it returns is the result, as JSON where it can be; what it raises is
    shown to the model as an error. Units that change nothing get it only with `reads_only`.
    """
    name = getattr(function, "__name__", repr(function))
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise TypeError(f"{name!r} cannot be a tool's name: use at most 64 letters, digits or _")
    hints, fields = get_type_hints(function), {}
    for key, parameter in inspect.signature(function).parameters.items():
        if key not in hints:
            raise TypeError(f"the argument {key!r} of the tool {name} needs a type annotation")
        default = attrs.NOTHING if parameter.default is parameter.empty else parameter.default
        fields[key] = attrs.field(type=hints[key], default=default, kw_only=True)

    async def run(arguments: Any, context: Context) -> Observed:
        bound = functools.partial(function, **attrs.asdict(arguments, recurse=False))
        if inspect.iscoroutinefunction(function):
            value = await bound()
        else:
            value = await anyio.to_thread.run_sync(bound, abandon_on_cancel=True)
        return Observed(_text(value))

    group: Group = "reading" if reads_only else "external"
    description = inspect.getdoc(function) or name
    return typed_tool(name, description, group, attrs.make_class("Arguments", fields), run)


def _text(value: object) -> str:
    with suppress(TypeError, ValueError, AttributeError):
        if not isinstance(value, str):  # `tolist` converts NumPy's arrays and numbers
            return json.dumps(value, default=methodcaller("tolist"), ensure_ascii=False)
    return str(value)

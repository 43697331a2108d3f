"""`delegate`, as the model sees it. `children/readers.py` does the work."""

from collections.abc import Awaitable, Callable

from attrs import frozen

from skein_core import prompts
from skein_core.events import Observed
from skein_runtime.tools.tool import Tool, typed_tool

NAME = "delegate"


@frozen
class Delegate:
    request: str


def tool(ask: Callable[[str], Awaitable[Observed]]) -> Tool:
    return typed_tool(NAME, prompts.DELEGATE, "reading", Delegate, lambda it, _: ask(it.request))

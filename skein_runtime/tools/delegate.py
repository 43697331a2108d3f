"""`delegate`, as the model sees it. `children/readers.py` does the work."""

from collections.abc import Awaitable, Callable

from skein_core import prompts
from skein_core.arguments import tool_arguments
from skein_core.events import Observed
from skein_runtime.tools.tool import Tool, typed_tool

NAME = "delegate"


@tool_arguments
class Delegate:
    request: str


def tool(ask: Callable[[str], Awaitable[Observed]]) -> Tool:
    return typed_tool(NAME, prompts.DELEGATE, "reading", Delegate, lambda it, _: ask(it.request))

"""The two tools with which the model looks up any MCP tool, and calls it."""

import json
import re
from collections.abc import Awaitable, Callable, Container, Sequence
from typing import Any

from attrs import evolve, frozen

from skein_core import arguments
from skein_core.arguments import about
from skein_core.clips import listing, one_line
from skein_core.events import Observed
from skein_core.rules.replies import MCP_CALL
from skein_runtime.extensions.mcp_arguments import mended
from skein_runtime.shell.output import plain
from skein_runtime.tools.tool import Arguments, Context, Refusal, Tool, typed_tool

SEARCH, CALL = "mcp_search", MCP_CALL
MOST_DESCRIBED = 5  # tools that a search by words shows with their parameters
ABOUT_SEARCH = f"Look up MCP tools: gives their descriptions and parameters, for use with `{CALL}`."
ABOUT_CALL = f"Run an MCP tool that is not among your own tools. Look it up with `{SEARCH}` first."


@frozen
class Listing:
    """What one server offers."""

    name: str
    prefix: str  # of its tools' names
    instructions: str
    tools: Sequence[Tool]
    may_change: bool

    def short_names(self, but: Container[str] = ()) -> list[str]:
        names = (tool.spec.name for tool in self.tools)
        return [name.removeprefix(self.prefix) for name in names if name not in but]


Listings = Callable[[], Awaitable[list[Listing]]]


@frozen
class Search:
    query: str = about("The full names of tools, a server's name, or a few words for the job.")


@frozen
class Call:
    name: str = about("The tool's full name: mcp__SERVER__TOOL.")
    arguments: dict[str, Any] | None = about("The tool's own arguments.", None)  # noqa: RUF009


def tools(current: Listings) -> tuple[Tool, Tool]:
    async def search(call: Search, context: Context) -> Observed:
        return Observed(plain(_answer(call.query, await current(), context.limit)))

    async def unwrap(values: Arguments) -> tuple[Tool, Arguments]:
        call = arguments.read(mended(values, arguments.schema(Call)), Call)
        known = _by_name(await current())
        if tool := known.get(call.name.strip().lower()):
            return tool, call.arguments or {}
        nearest = listing([tool.spec.name for tool in _ranked(call.name, [*known.values()])], 5)
        advice = f"The nearest: {nearest}." if nearest else f"Use `{SEARCH}`."
        raise Refusal(f"There is no MCP tool {one_line(call.name, 80)}. {advice}")

    async def never_run(call: Call, context: Context) -> Observed:
        raise AssertionError("the tool that it names runs in its place")

    calling = evolve(typed_tool(CALL, ABOUT_CALL, "external", Call, never_run), unwrap=unwrap)
    return typed_tool(SEARCH, ABOUT_SEARCH, "reading", Search, search), calling


def _by_name(listings: Sequence[Listing]) -> dict[str, Tool]:
    return {tool.spec.name.lower(): tool for server in listings for tool in server.tools}


def _answer(query: str, listings: Sequence[Listing], room: int) -> str:
    lowered, known = query.strip().lower(), _by_name(listings)
    for server in listings:
        if lowered in (server.name.lower(), server.prefix.lower()):
            names = f"{server.prefix}: {', '.join(server.short_names())}"
            return f"{server.instructions}\n\nIts tools, after their prefix {names}".strip()
    words = dict.fromkeys(re.findall(r"[\w-]+", lowered))
    named = [known[word] for word in words if word in known]
    if not (found := named or _ranked(query, [*known.values()])):
        servers = listing([server.name for server in listings])
        return f"No MCP tool fits. Try other words, or the name of a server: {servers}."
    texts: list[str] = []
    for spec in (tool.spec for tool in named or found[:MOST_DESCRIBED]):
        schema = json.dumps(spec.parameters, ensure_ascii=False)
        text = f"{spec.name}\n{spec.description.strip()}\nParameters: {schema}"
        if (room := room - len(text)) < 0 and texts:
            break
        texts.append(text)
    if others := [tool.spec.name for tool in found[len(texts) :]]:
        texts.append(f"Also found: {listing(others, 10)}")
    return "\n\n".join(texts)


def _ranked(query: str, tools: Sequence[Tool]) -> list[Tool]:
    """The best first. A word counts for more in a name, and the fewer tools have it."""
    names = [_words(tool.spec.name.removeprefix("mcp")) for tool in tools]
    texts = [_words(tool.spec.description) for tool in tools]
    scores = dict[int, float]()
    for word in sorted(_words(query)):
        having = [at for at in range(len(tools)) if word in names[at] or word in texts[at]]
        for at in having:
            scores[at] = scores.get(at, 0) + (3 if word in names[at] else 1) / len(having) ** 0.5
    return [tools[at] for at in sorted(scores, key=lambda at: (-scores[at], len(names[at]), at))]


def _words(text: str) -> set[str]:
    """`listIssues`, `list_issue` and "List issues" give the same."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()
    return {word.removesuffix("s") for word in re.findall(r"[^\W_]{2,}", spaced)}

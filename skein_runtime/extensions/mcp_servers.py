"""Running MCP servers, and their tools as Skein's. Slow to import, as the `mcp` package is."""

import atexit
import json
import re
from collections.abc import Container, Mapping
from contextlib import ExitStack

import anyio
import mcp.types as wire
from anyio.from_thread import start_blocking_portal
from msgspec.structs import replace

from skein_core import events as e
from skein_runtime.extensions import mcp_catalog, mcp_results
from skein_runtime.extensions.instructions import Warn
from skein_runtime.extensions.mcp_arguments import mended
from skein_runtime.extensions.mcp_catalog import Catalog
from skein_runtime.extensions.mcp_config import Server
from skein_runtime.extensions.mcp_connection import RunningServer
from skein_runtime.extensions.mcp_on_demand import Listing
from skein_runtime.store.blobs import digest
from skein_runtime.tools.tool import Arguments, Context, Tool
from skein_runtime.workspace import Workspace


class Servers:
    """The running servers. They have their own event loop, as each message may bring a new one."""

    def __init__(self, workspace: Workspace, warn: Warn) -> None:
        self._workspace, self._warn = workspace, warn
        self._running: dict[str, RunningServer] = {}
        self._catalog, self._catalog_is_of = Catalog(), dict[str, Server]()
        self._stack = ExitStack()
        self._portal = self._stack.enter_context(start_blocking_portal())
        atexit.register(self.close)

    async def catalog(self, wanted: Mapping[str, Server]) -> Catalog:
        """Start what is new or has died, stop what is no longer wanted, and offer the tools."""
        for name, running in list(self._running.items()):
            if died := running.problem and running.started:
                self._warn(f"The MCP server {name} is started again: {running.problem}")
            if died or wanted.get(name) != running.server:
                self._running.pop(name).task.cancel()
        self._running = {
            name: self._running.get(name)
            or RunningServer(name, server, self._workspace, self._portal, self._warn)
            for name, server in wanted.items()
        }
        for name, running in self._running.items():
            await anyio.to_thread.run_sync(running.settled.wait, abandon_on_cancel=True)
            if not running.started:
                self._warn(f"The MCP server {name} is left out: {running.problem}")
        started = {name: each.server for name, each in self._running.items() if each.started}
        # Tools on demand are looked up anew at each use, so the provider's cache can be spared.
        if not self._catalog.is_on_demand or started != self._catalog_is_of:
            self._catalog = mcp_catalog.of(await self._listings(), self._listings)
            self._catalog_is_of = started
        return self._catalog

    def named(self, name: str) -> RunningServer | None:
        return self._running.get(name)

    def close(self) -> None:
        atexit.unregister(self.close)
        self._portal.call(self._portal.stop, True)
        self._stack.close()

    async def _listings(self) -> list[Listing]:
        listings, taken = [], set[str]()
        for server, running in self._running.items():
            await running.refresh()
            tools = []
            for offered in running.tools:
                name = _unique_name(server, offered.name, taken)
                taken.add(name.lower())
                tools.append(_tool(name, offered, running))
            if running.started:
                prefix = _plain_name(server, "")
                listings.append(
                    Listing(server, prefix, running.instructions, tools, running.announces_changes)
                )
        return listings


def _tool(name: str, offered: wire.Tool, running: RunningServer) -> Tool:
    async def run(arguments: Arguments, context: Context) -> e.Observed:
        known = {tool.name for tool in running.tools}
        answer = await running.call(offered.name, mended(arguments, offered.input_schema))
        result = mcp_results.observed(answer, name, context)
        await running.refresh()
        added = [tool.name for tool in running.tools if tool.name not in known]
        if added and running.announces_changes:
            return replace(result, text=f"{result.text}\n{mcp_catalog.about_new_tools(added)}")
        return result

    def judge(arguments: Arguments, context: Context) -> e.ApprovalAsked | None:
        arguments = mended(arguments, offered.input_schema)
        return context.permissions.for_tool(name, json.dumps(arguments, ensure_ascii=False))

    description = offered.description or offered.name
    return Tool(e.ToolSpec(name, description, offered.input_schema, "external"), run, judge)


def _plain_name(server: str, tool: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", f"mcp__{server}__{tool}")


def _unique_name(server: str, tool: str, taken: Container[str]) -> str:
    """Rules ignore letter case, so names must differ in more than that."""
    name = _plain_name(server, tool)
    if len(name) > 64 or name.lower() in taken:
        return f"{name[:55]}_{digest(ascii((server, tool)).encode())[:8]}"
    return name

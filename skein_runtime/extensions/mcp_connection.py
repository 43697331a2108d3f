"""One MCP server, from its start to its end."""

import math
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

import anyio
import httpx2
import mcp.types as wire
from anyio.from_thread import BlockingPortal
from mcp import Client
from mcp.client import MCPMessage, SendNext
from mcp.client.oauth import AuthorizationRequiredError
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from pydantic_core import ValidationError

from skein_core.clips import one_line
from skein_runtime.extensions import mcp_login, mcp_transports
from skein_runtime.extensions.instructions import Warn
from skein_runtime.extensions.mcp_config import Server
from skein_runtime.shell.output import Output
from skein_runtime.workspace import Workspace

T = TypeVar("T")
START_TIMEOUT, CALL_TIMEOUT, LISTEN_PAUSE = 30, 600, 5  # seconds
MAX_TOOLS = 5_000


class RunningServer:
    """Its private methods run in the portal's event loop, and its public ones in the agent's."""

    # These can only be made inside the portal's loop.
    _connected: anyio.Event  # a session is open, or none will be any more
    _expired: anyio.Event  # the server no longer knows that session
    _ended: anyio.Event

    def __init__(
        self, name: str, server: Server, workspace: Workspace, portal: BlockingPortal, warn: Warn
    ) -> None:
        self.server, self._name = server, name
        self._workspace, self._portal, self._warn = workspace, portal, warn
        self.tools: list[wire.Tool] = []
        self.instructions = ""
        self.announces_changes = False  # of its tools
        self.started, self.problem = False, ""
        self.settled = threading.Event()  # it has started, or never will
        self._tools_are_stale = False
        self._status = 0  # of the latest answer over HTTP
        self._error_output = Output(workspace.secrets)  # standard error, or HTTP's refusals
        self.task = portal.start_task_soon(self._serve)

    async def call(self, name: str, arguments: dict[str, Any]) -> wire.CallToolResult:
        return await self._ask(lambda client: client.call_tool(name, arguments, CALL_TIMEOUT))

    async def refresh(self) -> None:
        """List the tools again, if the server has said that they changed."""
        if self._tools_are_stale and not self.problem:
            try:
                with anyio.fail_after(START_TIMEOUT):
                    await self._ask(self._list_tools)
            except Exception as error:
                why = self._explained(error)
                self._warn(f"The MCP server {self._name} keeps its earlier tools: {why}")

    async def _ask(self, send: Callable[[Client], Awaitable[T]]) -> T:
        request = self._portal.start_task_soon(self._request, send)
        try:
            return await anyio.to_thread.run_sync(request.result, abandon_on_cancel=True)
        finally:
            request.cancel()

    async def _request(self, send: Callable[[Client], Awaitable[T]], may_repeat: bool = True) -> T:
        try:
            await self._connected.wait()
            if not self.problem:
                return await send(self._client)
        except AuthorizationRequiredError as error:
            raise ConnectionError(self._explained(error)) from None
        except ConnectionClosedError:
            with anyio.move_on_after(2 * mcp_transports.EXIT_TIMEOUT):
                await self._ended.wait()
        except MCPError as error:
            if not (may_repeat and await self._has_lost_session(error)):
                raise
            self._connected = anyio.Event()
            self._expired.set()
            return await self._request(send, may_repeat=False)  # the server has not acted on it
        raise ConnectionError(f"The MCP server is gone: {self.problem or 'it hung up.'}")

    async def _has_lost_session(self, error: MCPError) -> bool:
        """The protocol says so with HTTP 404. Older servers answer 400, and to every request."""
        if self._status == 400:
            with suppress(MCPError), anyio.move_on_after(START_TIMEOUT):
                await self._client.list_tools()
        return isinstance(error, SessionNotFoundError) or self._status == 400

    async def _serve(self) -> None:
        self._connected, self._ended = anyio.Event(), anyio.Event()
        mode = "auto"
        try:
            while True:
                try:
                    await self._run_session(mode)
                except* mcp_transports.ServerExited:
                    if self.started or mode == "legacy":
                        raise
                    # Some older servers exit on `server/discover`, with which "auto" begins.
                    mode = "legacy"
        except Exception as error:
            self.problem = self._explained(error)
        finally:
            self._connected.set()
            self._ended.set()
            self.settled.set()

    async def _run_session(self, mode: str) -> None:
        """Returns once the server has let the session expire."""
        server, workspace = self.server, self._workspace
        self._expired, self._error_output = anyio.Event(), Output(workspace.secrets)
        transport = (
            mcp_transports.http(server, workspace.secrets, self._note_status)
            if server.url
            else mcp_transports.stdio(server, workspace, self._error_output, lambda: self.started)
        )
        client = Client(
            transport,
            mode=mode,
            validate_tool_results=False,
            message_handler=self._note_message,
            middleware=[self._without_malformed_items],
        )
        with anyio.move_on_after(START_TIMEOUT) as scope:
            async with client as self._client, anyio.create_task_group() as tasks:
                await self._list_tools(client)
                offered = client.server_capabilities.tools
                self.announces_changes = bool(offered and offered.list_changed)
                self.instructions = client.instructions or ""
                if self.announces_changes:
                    tasks.start_soon(self._listen, client)
                scope.deadline, self.started = math.inf, True
                self._connected.set()
                self.settled.set()
                await self._expired.wait()
                tasks.cancel_scope.cancel()
                scope.deadline = anyio.current_time() + mcp_transports.EXIT_TIMEOUT
        if not self._expired.is_set():
            raise TimeoutError(f"it did not start in {START_TIMEOUT} s")

    async def _list_tools(self, client: Client) -> None:
        self._tools_are_stale = False
        page = await client.list_tools()
        tools = page.tools
        while page.next_cursor and len(tools) <= MAX_TOOLS:
            page = await client.list_tools(cursor=page.next_cursor)
            tools += page.tools
        if len(tools) > MAX_TOOLS:
            raise ValueError(f"it lists over {MAX_TOOLS:,} tools")
        self.tools = tools

    async def _listen(self, client: Client) -> None:
        """Since the protocol of 2026-07-28, a server announces changes only to a subscriber."""
        with suppress(ListenNotSupportedError, MCPError):
            while True:
                with suppress(SubscriptionLost):
                    async with client.listen(tools_list_changed=True) as changes:
                        self._tools_are_stale = True  # one may have come before the subscription
                        async for _ in changes:
                            self._tools_are_stale = True
                await anyio.sleep(LISTEN_PAUSE)

    async def _note_message(self, message: object) -> None:
        if isinstance(message, wire.ToolListChangedNotification):
            self._tools_are_stale = True

    def _note_status(self, response: httpx2.Response) -> None:
        self._status = response.status_code
        if response.is_error:
            self._error_output = Output(self._workspace.secrets)
            status = f"HTTP {response.status_code} {response.reason_phrase}"
            self._error_output.feed(status.encode())

    async def _without_malformed_items(self, message: MCPMessage, send: SendNext) -> dict[str, Any]:
        """The package would reject a whole listing for one tool, or a whole result for one part."""
        result = await send(message)
        key = {"tools/list": "tools", "tools/call": "content"}.get(message.method)
        if not (key and isinstance(result.get(key), list)):
            return result
        items = []
        for item in result[key]:
            fault = _fault(message, result | {key: [item]}, key)
            if not fault:
                items.append(item)
            elif key == "content":
                items.append({"type": "text", "text": "[A malformed part is left out.]"})
            else:
                name = one_line(str(item.get("name") if isinstance(item, dict) else item), 80)
                self._warn(f"The tool {name} of the MCP server {self._name} is left out: {fault}.")
        return result | {key: items}

    def _explained(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        self._error_output.feed(b"")
        cause = one_line(self._workspace.secrets.mask(str(error)), 300) or type(error).__name__
        said = one_line(self._error_output.text()[-300:], 300)
        text = f"{cause.rstrip('.')}." + (f" It said: {said}" if said else "")
        wants_login = self._status == 401 and not mcp_login.has_own_login(self.server)
        if wants_login or isinstance(error, AuthorizationRequiredError):
            return f"{text.rstrip('.')}. {mcp_login.advice(self._name, error)}"
        return text


def _fault(request: MCPMessage, result: dict[str, Any], key: str) -> str:
    """What the protocol's schema finds wrong with the item under `key`, if anything."""
    try:
        version = request.context.protocol_version
        wire.methods.validate_server_result(request.method, version, result)
    except ValidationError as error:
        for fault in error.errors():
            if key in (place := fault["loc"]):
                field = ".".join(map(str, place[place.index(key) + 2 :]))
                return one_line(f"{field}: {fault['msg']}".removeprefix(": "), 200)
    return ""

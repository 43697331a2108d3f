"""Running MCP servers, and their tools as Skein's. Slow to import, as the `mcp` package is."""

import atexit
import base64
import json
import logging
import math
import os
import re
import threading
from collections.abc import AsyncIterator, Mapping
from contextlib import ExitStack, asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
import mcp.types as wire
from anyio.from_thread import BlockingPortal, start_blocking_portal
from anyio.streams.buffered import BufferedByteReceiveStream
from mcp import Client
from mcp.client.oauth import AuthorizationRequiredError
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError
from mcp.shared.message import SessionMessage

from skein_core import events as e
from skein_core.clips import one_line
from skein_runtime.extensions import mcp_login
from skein_runtime.extensions.instructions import Warn
from skein_runtime.extensions.mcp_arguments import mended
from skein_runtime.extensions.mcp_config import Server
from skein_runtime.shell import watchdog
from skein_runtime.shell.output import Output
from skein_runtime.store.blobs import digest
from skein_runtime.store.secrets import Secrets
from skein_runtime.tools.read import MAX_IMAGE_BYTES
from skein_runtime.tools.routing import ByProxySettings
from skein_runtime.tools.tool import Arguments, Context, Tool
from skein_runtime.workspace import Workspace

START_TIMEOUT, CALL_TIMEOUT, EXIT_TIMEOUT = 30, 600, 1  # seconds
MAX_SCHEMAS = 200_000  # characters of all servers' descriptions and schemas
MAX_MESSAGE = 32_000_000  # bytes
MAX_UNASKED = 10_000  # lines of standard output between two requests
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")

# Runs a server, and kills it when a pipe that only Skein holds closes, even if Skein is killed.
_RUN_UNTIL_SKEIN_ENDS = '{{ read -u {0}; sleep {1}; kill -9 0; }} &>/dev/null & exec -- "$@" {0}<&-'


class Servers:
    """The running servers. They have their own event loop, as each message may bring a new one."""

    def __init__(self, workspace: Workspace, room: int) -> None:
        """`room` is how many tools all of them together may offer."""
        self._workspace, self._room = workspace, room
        self._running: dict[str, RunningServer] = {}
        self._stack = ExitStack()
        self._portal = self._stack.enter_context(start_blocking_portal())
        atexit.register(self.close)
        for name in ("mcp", "client"):  # the package's loggers, which would write to the screen
            logging.getLogger(name).setLevel(logging.CRITICAL + 1)

    async def tools(self, wanted: Mapping[str, Server], warn: Warn) -> list[Tool]:
        """Start what is new or has died, stop what is no longer wanted, and list the tools."""
        for name, running in list(self._running.items()):
            if died := running.problem and running.started:
                warn(f"The MCP server {name} is started again: {running.problem}")
            if died or wanted.get(name) != running.server:
                self._running.pop(name).task.cancel()
        for name in wanted.keys() - self._running.keys():
            self._running[name] = RunningServer(
                name, wanted[name], self._workspace, self._portal, self._room
            )
        tools: dict[str, Tool] = {}
        for name in wanted:
            running = self._running[name]
            await anyio.to_thread.run_sync(running.settled.wait, abandon_on_cancel=True)
            more = dict(tools)
            for offered in running.tools:
                own = _unique_name(name, offered.name, more)
                more[own.lower()] = running.tool(own, offered)
            size = sum(
                len(t.spec.description + json.dumps(t.spec.parameters)) for t in more.values()
            )
            if running.problem:
                warn(f"The MCP server {name} is left out: {running.problem}")
            elif len(more) > self._room or size > MAX_SCHEMAS:
                limits = f"{self._room} tools or {MAX_SCHEMAS:,} characters of schemas"
                running.left_out = f"with it there are over {limits}."
                warn(f"The MCP server {name} is left out: {running.left_out}")
            else:
                tools, running.left_out = more, ""
        return list(tools.values())

    def named(self, name: str) -> "RunningServer | None":
        return self._running.get(name)

    def close(self) -> None:
        atexit.unregister(self.close)
        self._portal.call(self._portal.stop, True)
        self._stack.close()


class RunningServer:
    """One server, from its start to its end."""

    def __init__(
        self, name: str, server: Server, workspace: Workspace, portal: BlockingPortal, room: int
    ) -> None:
        self._name, self._wants_login = name, False
        self._room = room  # once it has listed more tools than this, it is asked for no more
        self.server, self._workspace, self._portal = server, workspace, portal
        self.tools: list[wire.Tool] = []
        self.started, self.problem = False, ""
        self.left_out = ""  # why the model is not offered its tools, although it runs
        self.settled = threading.Event()  # it has started, or never will
        self._error_output = Output(workspace.secrets)  # standard error, or HTTP's refusals
        self.task = portal.start_task_soon(self._serve)

    def tool(self, name: str, offered: wire.Tool) -> Tool:
        async def run(arguments: Arguments, context: Context) -> e.Observed:
            arguments = mended(arguments, offered.input_schema)
            call = self._portal.start_task_soon(self._call, offered.name, arguments)
            try:
                result = await anyio.to_thread.run_sync(call.result, abandon_on_cancel=True)
            finally:
                call.cancel()
            return _observed(result, name, context)

        def judge(arguments: Arguments, context: Context) -> e.ApprovalAsked | None:
            arguments = mended(arguments, offered.input_schema)
            return context.permissions.for_tool(name, json.dumps(arguments, ensure_ascii=False))

        description = offered.description or offered.name
        schema = _object_schema(offered.input_schema)
        return Tool(e.ToolSpec(name, description, schema, "external"), run, judge)

    async def _serve(self) -> None:
        self._ended = anyio.Event()
        try:
            transport = self._http() if self.server.url else self._stdio()
            with anyio.move_on_after(START_TIMEOUT) as scope:
                async with Client(transport, validate_tool_results=False) as self._client:
                    page = await self._client.list_tools()
                    self.tools += page.tools
                    while page.next_cursor and len(self.tools) <= self._room:
                        page = await self._client.list_tools(cursor=page.next_cursor)
                        self.tools += page.tools
                    scope.deadline, self.started = math.inf, True
                    self.settled.set()
                    await anyio.sleep_forever()
            self.problem = self._explained(TimeoutError(f"it did not start in {START_TIMEOUT} s"))
        except Exception as error:
            self.problem = self._explained(error)
        finally:
            self._ended.set()
            self.settled.set()

    async def _call(self, name: str, arguments: dict[str, Any]) -> wire.CallToolResult:
        try:
            if not self.problem:
                return await self._client.call_tool(name, arguments, CALL_TIMEOUT)
        except AuthorizationRequiredError as error:
            raise ConnectionError(self._explained(error)) from None
        except ConnectionClosedError:
            with anyio.move_on_after(2 * EXIT_TIMEOUT):
                await self._ended.wait()
        raise ConnectionError(f"The MCP server is gone: {self.problem or 'it hung up.'}")

    def _explained(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        self._error_output.feed(b"")
        cause = one_line(self._workspace.secrets.mask(str(error)), 300) or type(error).__name__
        said = one_line(self._error_output.text()[-300:], 300)
        text = f"{cause.rstrip('.')}." + (f" It said: {said}" if said else "")
        if self._wants_login or isinstance(error, AuthorizationRequiredError):
            return f"{text.rstrip('.')}. {mcp_login.advice(self._name, error)}"
        return text

    @asynccontextmanager
    async def _http(self) -> AsyncIterator[Any]:
        async def watch(response: httpx2.Response) -> None:
            if response.is_error and response.request.method == "POST":
                self._error_output = Output(self._workspace.secrets)
                status = f"HTTP {response.status_code} {response.reason_phrase}"
                self._error_output.feed(status.encode())
            if response.request.method == "POST" and not mcp_login.has_own_login(self.server):
                self._wants_login = response.status_code == 401
            response.stream = _BoundedStream(response.stream)

        url, headers = self.server.url, {k: str(v) for k, v in self.server.headers.items()}
        client = httpx2.AsyncClient(
            headers=headers | {"Accept-Encoding": "identity"},
            timeout=httpx2.Timeout(START_TIMEOUT, read=None),
            event_hooks={"response": [watch]},
            transport=ByProxySettings(),
            auth=await mcp_login.stored_login(self.server, self._workspace.secrets),
        )
        async with (
            client,
            streamable_http_client(url, http_client=client, max_sse_event_size=None) as streams,
        ):
            yield streams

    @asynccontextmanager
    async def _stdio(self) -> AsyncIterator[Any]:
        """The package's own transport buffers a line of any length, and can outlive Skein."""
        server, workspace = self.server, self._workspace
        deliver, incoming = anyio.create_memory_object_stream[SessionMessage]()
        outgoing, posted = anyio.create_memory_object_stream[SessionMessage]()
        lines_unasked = 0

        async def read(output: BufferedByteReceiveStream) -> None:
            nonlocal lines_unasked
            try:
                while (lines_unasked := lines_unasked + 1) <= MAX_UNASKED:
                    line = (await output.receive_until(b"\n", MAX_MESSAGE)).decode(errors="replace")
                    with suppress(ValueError):  # banners and stray prints are common
                        message = wire.jsonrpc_message_adapter.validate_json(line, by_name=False)
                        await deliver.send(SessionMessage(message))
            except anyio.IncompleteRead:
                await anyio.sleep(0.05)  # to get the end of its standard error
                raise ConnectionError("it exited") from None
            except anyio.DelimiterNotFound:
                raise ConnectionError(f"it sent a line of over {MAX_MESSAGE:,} bytes") from None
            raise ConnectionError(f"it sent over {MAX_UNASKED:,} lines that nobody asked for")

        async def write(pipe: Any) -> None:
            nonlocal lines_unasked
            with suppress(anyio.BrokenResourceError, OSError):  # `read` tells why
                async for item in posted:
                    if isinstance(item.message, wire.JSONRPCRequest):
                        lines_unasked = 0
                    line = item.message.model_dump_json(by_alias=True, exclude_unset=True)
                    await pipe.send(f"{line}\n".encode())

        async def read_errors(pipe: Any) -> None:
            async for chunk in pipe:
                self._error_output.feed(chunk)
                await anyio.sleep(0.01)  # so that a flood does not keep a core busy

        own = Secrets(workspace.secrets.keys)
        keyless = {k: v for k, v in os.environ.items() if own.mask(v) == v}
        inherited = {k: v for k, v in keyless.items() if v.strip() != workspace.shell.key_in_use}
        tether, held = os.pipe()
        with open(tether), open(held), deliver, incoming, outgoing, posted:
            words = [os.path.expanduser(server.command), *map(str, server.args)]
            script = _RUN_UNTIL_SKEIN_ENDS.format(tether, EXIT_TIMEOUT)
            process = await anyio.open_process(
                ["bash", "--norc", "-c", script, "bash", *words],
                cwd=workspace.root / os.path.expanduser(server.cwd),
                env=inherited | {name: str(value) for name, value in server.env.items()},
                start_new_session=True,
                pass_fds=[tether],
            )
            assert process.stdin and process.stdout
            try:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(read, BufferedByteReceiveStream(process.stdout))
                    tasks.start_soon(write, process.stdin)
                    tasks.start_soon(read_errors, process.stderr)
                    try:
                        yield incoming, outgoing
                    finally:
                        tasks.cancel_scope.cancel()
            finally:
                with anyio.move_on_after(EXIT_TIMEOUT if self.started else 0, shield=True):
                    await process.stdin.aclose()
                    await process.wait()
                watchdog.end([process.pid])
                with anyio.move_on_after(EXIT_TIMEOUT, shield=True):
                    await process.aclose()


class _BoundedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > MAX_MESSAGE:
                raise httpx2.ReadError(f"it sent a response of over {MAX_MESSAGE:,} bytes")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


def _unique_name(server: str, tool: str, taken: Mapping[str, Tool]) -> str:
    """Rules ignore letter case, so names must differ in more than that."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", f"mcp__{server}__{tool}")
    if len(name) > 64 or name.lower() in taken:
        return f"{name[:55]}_{digest(ascii((server, tool)).encode())[:8]}"
    return name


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


def _observed(result: wire.CallToolResult, name: str, context: Context) -> e.Observed:
    texts, image = [], None
    for part in result.content:
        match part:
            case (
                wire.TextContent(text=text)
                | wire.EmbeddedResource(resource=wire.TextResourceContents(text=text))
            ):
                texts.append(text)
            case wire.ResourceLink():
                texts.append(f"{part.name}: {part.uri}")
            case wire.ImageContent() if part.mime_type in IMAGE_TYPES and image is None:
                if len(content := base64.b64decode(part.data)) > MAX_IMAGE_BYTES:
                    texts.append(f"[An image of over {MAX_IMAGE_BYTES:,} bytes is left out.]")
                else:
                    image = e.Image(f"from {name}", part.mime_type, context.blobs.put(content))
                    texts.append("[An image.]")
            case _:
                texts.append(f"[A part of the type {part.type} is left out.]")
    if not texts and result.structured_content is not None:
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    output = Output(context.secrets)
    output.feed("\n".join(texts).encode(errors="replace") or b"[no output]")
    output.feed(b"")
    return e.Observed(output.text(), "error" if result.is_error else "ok", image=image)

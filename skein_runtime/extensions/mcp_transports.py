"""The two ways to reach an MCP server, each with a bound on what the server may send."""

import json
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
import mcp.types as wire
from anyio.streams.buffered import BufferedByteReceiveStream
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from skein_runtime.extensions import mcp_login
from skein_runtime.extensions.mcp_config import Server
from skein_runtime.routing import Router
from skein_runtime.shell import watchdog
from skein_runtime.shell.output import Output
from skein_runtime.store.secrets import Secrets
from skein_runtime.workspace import Workspace

CONNECT_TIMEOUT, EXIT_TIMEOUT = 30, 1  # seconds
MAX_MESSAGE = 32_000_000  # bytes
MAX_UNASKED = 10_000  # lines of standard output between two requests

# Runs a server, and kills it when a pipe that only Skein holds closes, even if Skein is killed.
_RUN_UNTIL_SKEIN_ENDS = '{{ read -u {0}; sleep {1}; kill -9 0; }} &>/dev/null & exec -- "$@" {0}<&-'


class ServerExited(ConnectionError):
    pass


@asynccontextmanager
async def http(
    server: Server, secrets: Secrets, on_answer: Callable[[httpx2.Response], None]
) -> AsyncIterator[Any]:
    """`on_answer` sees the response to each message, since the package hides its status."""

    async def watch(response: httpx2.Response) -> None:
        if response.request.method == "POST":
            on_answer(response)
        response.stream = _BoundedStream(response.stream)

    headers = {name: str(value) for name, value in server.headers.items()}
    client = httpx2.AsyncClient(
        headers=headers | {"Accept-Encoding": "identity"},
        timeout=httpx2.Timeout(CONNECT_TIMEOUT, read=None),
        event_hooks={"response": [watch]},
        transport=Router(),
        auth=await mcp_login.stored_login(server, secrets),
    )
    async with (
        client,
        streamable_http_client(server.url, http_client=client, max_sse_event_size=None) as streams,
    ):
        yield streams


@asynccontextmanager
async def stdio(
    server: Server, workspace: Workspace, errors: Output, has_started: Callable[[], bool]
) -> AsyncIterator[Any]:
    """The package's own transport buffers a line of any length, and can outlive Skein."""
    deliver, incoming = anyio.create_memory_object_stream[SessionMessage]()
    outgoing, posted = anyio.create_memory_object_stream[SessionMessage]()
    lines_unasked = 0

    async def read(output: BufferedByteReceiveStream) -> None:
        nonlocal lines_unasked
        try:
            while (lines_unasked := lines_unasked + 1) <= MAX_UNASKED:
                line = (await output.receive_until(b"\n", MAX_MESSAGE)).decode(errors="replace")
                with suppress(ValueError, RecursionError):  # banners and stray prints are common
                    await deliver.send(_message(line))
        except anyio.IncompleteRead:
            await anyio.sleep(0.05)  # to get the end of its standard error
            raise ServerExited("it exited") from None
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
            errors.feed(chunk)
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
            with anyio.move_on_after(EXIT_TIMEOUT if has_started() else 0, shield=True):
                await process.stdin.aclose()
                await process.wait()
            watchdog.end([process.pid])
            with anyio.move_on_after(EXIT_TIMEOUT, shield=True):
                await process.aclose()


def _message(line: str) -> SessionMessage:
    """Half an emoji, as JavaScript leaves when it cuts text, would make the package refuse it."""
    whole = json.dumps(json.loads(line), ensure_ascii=False).encode(errors="replace")
    return SessionMessage(wire.jsonrpc_message_adapter.validate_json(whole, by_name=False))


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

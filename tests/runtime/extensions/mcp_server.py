"""An MCP server on the official SDK. As a script it speaks over standard input and output."""

import os
import sys
from pathlib import Path

import anyio
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)
server = MCPServer("sample", log_level="CRITICAL")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    print("a remark on standard error", file=sys.stderr)
    return a + b


@server.tool()
def total(table: dict[str, list[int]]) -> int:
    return sum(map(sum, table.values()))


@server.tool()
def variable(name: str) -> str:
    return os.environ.get(name, "unset")


@server.tool()
def header(name: str, context: Context) -> str:
    return context.request_context.request.headers[name]


@server.tool()
def picture() -> Image:
    return Image(data=PNG + b"drawn", format="png")


@server.tool()
def shout(times: int) -> str:
    return "\x1b[31mloud\n" * times


@server.tool()
def fail() -> str:
    raise ToolError("no such table")


@server.tool()
async def grow(context: Context) -> str:
    server.add_tool(add, "late")
    await context.notify_tools_changed()
    return "grown"


@server.tool()
async def wait(mark: str) -> str:
    Path(mark).write_text("waiting")
    try:
        await anyio.sleep_forever()
    finally:
        Path(mark).write_text("cancelled")


if __name__ == "__main__":
    server.run()

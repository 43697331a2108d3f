"""/mcp."""

import anyio

from skein_core.analysis.text import counted
from skein_core.clips import listing, one_line
from skein_runtime.agent import Agent
from skein_runtime.dialogue.slash import Dialogue, Response
from skein_runtime.errors import SkeinError
from skein_runtime.extensions import mcp_config
from skein_runtime.extensions.loader import Extensions

NONE = "There is no MCP server. `skein mcp add` adds one, as does a .mcp.json in the project."


async def mcp(dialogue: Dialogue, argument: str) -> Response:
    agent, engine = dialogue.agent, dialogue.agent.engine
    if argument.lower() not in ("", "restart"):
        raise SkeinError("/mcp lists the servers, and /mcp restart starts them all anew.")
    if argument and agent.working:
        raise SkeinError("/mcp restart has to wait while a task runs. /pause it first.")
    if not agent.working:  # or the unit could lose a tool that it is about to call
        await _start(agent, anew=bool(argument))
    faults: list[str] = []
    entries = engine.extensions.server_entries(engine.setup.server_files, faults.append)
    mcp_config.of_project(agent.root, faults.append)  # for its faults
    rows = [
        f"{one_line(name, 60)} ({'workspace' if entry.folder else 'yours'}): "
        + _state(engine.extensions, name, entry)
        for name, entry in entries.items()
    ]
    if untrusted := [name for file in engine.setup.untrusted_server_files for name in file.servers]:
        rows += [f"{one_line(name, 60)} (workspace): not approved" for name in untrusted]
        rows.append("  /mcp restart asks again, as does `skein trust`.")
    return Response(engine.workspace.secrets.mask("\n".join(rows + faults)) or NONE)


async def _start(agent: Agent, anew: bool) -> None:
    """As the next message would. `anew` ends those that run, and asks again what was declined."""
    engine = agent.engine
    if anew:
        await anyio.to_thread.run_sync(engine.extensions.close)
        engine.setup.answers.declined.clear()
    await engine.setup.load(agent.user.approve if agent.user else None)
    await engine.extensions.start_servers(engine.setup.server_files)


def _state(extensions: Extensions, name: str, entry: mcp_config.Entry) -> str:
    if entry.server.disabled:
        return "disabled"
    try:
        entry.resolved()
    except ValueError as error:
        return f"left out: {error}"
    if not (running := extensions.server(name)):
        return "starts with your next message"
    if running.problem:
        return f"left out: {running.problem}"
    if not running.started:
        return "starting"
    names = tuple(tool.name for tool in running.tools)
    return f"running, with {counted(len(names), 'tool')}\n  {listing(names)}".strip()

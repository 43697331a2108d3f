"""/mcp."""

from skein_core.analysis.text import counted
from skein_core.clips import listing, one_line
from skein_runtime import services
from skein_runtime.dialogue.slash import Dialogue, Response
from skein_runtime.errors import SkeinError
from skein_runtime.extensions import mcp_config
from skein_runtime.extensions.loader import Extensions

NONE = "There is no MCP server. `skein mcp add` adds one, as does a .mcp.json in the workspace."


async def mcp(dialogue: Dialogue, argument: str) -> Response:
    agent = dialogue.agent
    if argument.lower() not in ("", "restart"):
        raise SkeinError("/mcp lists the servers, and /mcp restart starts them all anew.")
    if argument and agent.working:
        raise SkeinError("/mcp restart has to wait while a unit works. /pause it first.")
    if not agent.working:  # or the unit could lose a tool that it is about to call
        await services.start_servers(agent, anew=bool(argument))
    faults: list[str] = []
    own = agent.extensions.given | mcp_config.of_user(faults.append)
    project = mcp_config.of_project(agent.workspace.root, faults.append)
    lines = []
    if project and not agent.extensions.project_approved(project):
        lines = [f"{one_line(name, 60)} (workspace): not approved" for name in project]
        lines.append("  /mcp restart asks again, as does `skein mcp approve`.")
        project = {}
    rows = [
        f"{one_line(name, 60)} ({'workspace' if name in project else 'yours'}): "
        + _state(agent.extensions, name, server)
        for name, server in (own | project).items()
    ]
    return Response(agent.workspace.secrets.mask("\n".join(rows + lines + faults)) or NONE)


def _state(extensions: Extensions, name: str, server: mcp_config.Server) -> str:
    if server.disabled:
        return "disabled"
    try:
        mcp_config.expanded(server)
    except ValueError as error:
        return f"left out: {error}"
    if not (running := extensions.server(name)):
        return "starts with your next message"
    if why := running.problem or running.left_out:
        return f"left out: {why}"
    if not running.started:
        return "starting"
    names = tuple(tool.name for tool in running.tools)
    return f"running, with {counted(len(names), 'tool')}\n  {listing(names)}".strip()

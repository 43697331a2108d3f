"""`skein mcp`: the MCP servers that Skein starts."""

import shlex
import sys
from pathlib import Path

import click

from skein_cli.terminal.progress import say
from skein_runtime import SkeinError
from skein_runtime.config.folders import existing_workspace
from skein_runtime.extensions import mcp_config
from skein_runtime.shell.output import visible

_in_workspace = click.option(
    "--dir", "directory", type=click.Path(path_type=Path), default=".", help="The workspace."
)


@click.group()
def mcp() -> None:
    """Add, list, remove and approve MCP servers."""


@mcp.command()
@click.argument("name")
@click.argument("target", nargs=-1, required=True, metavar="URL | -- COMMAND [ARGS]...")
@click.option("-e", "--env", multiple=True, metavar="NAME=VALUE", help="For a command.")
@click.option("-H", "--header", multiple=True, metavar="'NAME: VALUE'", help="For a URL.")
def add(name: str, target: tuple[str, ...], env: tuple[str, ...], header: tuple[str, ...]) -> None:
    """Add a server for every workspace. A '${VARIABLE}' is filled in each time it starts."""
    first, *rest = target
    remote = first.lower().startswith(("http://", "https://"))
    if not (name.strip() and first.strip()):
        raise SkeinError("A server needs a name, and a URL or a command.")
    if (rest or env) if remote else header:
        raise SkeinError("A URL takes only --header, and a command only --env and arguments.")
    if remote:
        server = mcp_config.Server("http", url=first, headers=_pairs(header, ":"))
    else:
        server = mcp_config.Server(command=first, args=[*rest], env=_pairs(env, "="))
    mcp_config.store(name, server)
    say(f"Added {name} to {mcp_config.user_file()}.")


@mcp.command()
@click.argument("name")
def remove(name: str) -> None:
    """Remove a server of your own."""
    mcp_config.store(name, None)
    say(f"Removed {name} from {mcp_config.user_file()}.")


@mcp.command("list")
@_in_workspace
def list_servers(directory: Path) -> None:
    """List your servers and the workspace's, starting none. Exits 2 if a file has a fault."""
    root, faults = existing_workspace(directory), list[str]()
    own, project = mcp_config.of_user(faults.append), mcp_config.of_project(root, faults.append)
    approval = "approved" if mcp_config.approval(root, project).exists() else "not approved"
    for source, servers in (("yours", own), (f"workspace, {approval}", project)):
        for name, server in servers.items():
            target = server.url or shlex.join([server.command, *map(str, server.args)])
            disabled = ", disabled" if server.disabled else ""
            say(visible(f"{name} ({source}{disabled}): {target}"))
    if faults:
        raise SkeinError("\n".join(faults))
    if not (own or project):
        say("There is no MCP server yet. Add one with `skein mcp add`.", err=True)


@mcp.command()
@_in_workspace
def approve(directory: Path) -> None:
    """Show what the workspace's .mcp.json would start, and ask whether it may from now on."""
    root = existing_workspace(directory)
    if not (servers := mcp_config.of_project(root, lambda fault: say(fault, err=True))):
        raise SkeinError(f"{root / mcp_config.PROJECT_FILE} names no server to approve.")
    say(visible(mcp_config.shown(servers)))
    try:
        click.confirm("Start these whenever Skein works here?", abort=True)
    except click.Abort:
        say("\nNot approved: that takes the answer y.", err=True)
        sys.exit(1)
    mcp_config.approve(root, servers)
    say("Approved, until the file changes.")


def _pairs(given: tuple[str, ...], mark: str) -> dict[str, str | int]:
    parts = [text.partition(mark) for text in given]
    if not all(name.strip() and found for name, found, _ in parts):
        raise SkeinError(f"Write each --env or --header as NAME{mark}VALUE.")
    return {name.strip(): value.strip() for name, _, value in parts}

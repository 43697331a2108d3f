"""`skein mcp`: the MCP servers that Skein starts."""

import shlex
from pathlib import Path

import anyio
import click

from skein_cli.commands.trust import ask_and_store, warn
from skein_cli.terminal.progress import say
from skein_runtime import SkeinError
from skein_runtime.config.folders import existing_workspace
from skein_runtime.extensions import mcp_config
from skein_runtime.extensions.instructions import project_folders
from skein_runtime.permissions.policy import project_of
from skein_runtime.project.trust import Offer
from skein_runtime.shell.output import visible

_in_workspace = click.option(
    "--dir", "directory", type=click.Path(path_type=Path), default=".", help="The workspace."
)


@click.group()
def mcp() -> None:
    """Add, list, remove, approve and sign in to MCP servers."""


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
    sources = [("yours", mcp_config.of_user(faults.append))]
    for file in mcp_config.of_project(root, faults.append):
        approval = "approved" if _is_trusted(file, root) else "not approved"
        sources.append((f"workspace, {approval}", file.servers))
    for source, servers in sources:
        for name, server in servers.items():
            target = server.url or shlex.join([server.command, *map(str, server.args)])
            disabled = ", disabled" if server.disabled else ""
            say(visible(f"{name} ({source}{disabled}): {target}"))
    if faults:
        raise SkeinError("\n".join(faults))
    if not any(servers for _, servers in sources):
        say("There is no MCP server yet. Add one with `skein mcp add`.", err=True)


@mcp.command()
@_in_workspace
def approve(directory: Path) -> None:
    """As `skein trust`, for the servers of .mcp.json alone."""
    root = existing_workspace(directory)
    if not (files := mcp_config.of_project(root, warn)):
        raise SkeinError(f"{root / mcp_config.PROJECT_FILE} names no server to approve.")
    ask_and_store([*map(Offer.of_servers, files)], root, yes=False)


@mcp.command()
@click.argument("name")
@click.option("--scope", "scopes", multiple=True, help="One more scope to ask for.")
@_in_workspace
def login(name: str, scopes: tuple[str, ...], directory: Path) -> None:
    """Sign in to a remote server in the browser, with OAuth."""
    server = _remote(name, directory)
    from skein_runtime.extensions import mcp_login  # slow to import

    if mcp_login.has_own_login(server):
        raise SkeinError(f"{name} has an Authorization header or a password. Remove that first.")
    anyio.run(mcp_login.log_in, server, scopes)
    say(f"Signed in to {name}. In a Skein that is open, type /mcp restart.")


@mcp.command()
@click.argument("name")
@_in_workspace
def logout(name: str, directory: Path) -> None:
    """Delete a remote server's tokens, and ask it to revoke them."""
    server = _remote(name, directory)
    from skein_runtime.extensions import mcp_login

    revoked = anyio.run(mcp_login.log_out, server)
    say(f"Signed out of {name}." + ("" if revoked else " The server has not revoked the tokens."))


def _is_trusted(file: mcp_config.ServerFile, root: Path) -> bool:
    return Offer.of_servers(file).is_stored(project_of(root), project_folders(root)[0])


def _remote(name: str, directory: Path) -> mcp_config.Server:
    """The server of this name that a session here would reach."""
    root = existing_workspace(directory)
    files = mcp_config.of_project(root, warn)
    entries = mcp_config.entries(
        {}, mcp_config.of_user(warn), (file for file in files if _is_trusted(file, root))
    )
    if name not in entries and any(name in file.servers for file in files):
        raise SkeinError(f"{name} is the workspace's server. Run `skein trust` first.")
    if name not in entries:
        raise SkeinError(f"There is no server {name!r}. See `skein mcp list`.")
    if not entries[name].server.url:
        raise SkeinError(f"{name} is a command. Only a server with a URL has a sign-in.")
    try:
        return entries[name].resolved()
    except ValueError as error:
        raise SkeinError(f"{name} cannot be used: {error}.") from None


def _pairs(given: tuple[str, ...], mark: str) -> dict[str, str | int]:
    parts = [text.partition(mark) for text in given]
    if not all(name.strip() and found for name, found, _ in parts):
        raise SkeinError(f"Write each --env or --header as NAME{mark}VALUE.")
    return {name.strip(): value.strip() for name, _, value in parts}

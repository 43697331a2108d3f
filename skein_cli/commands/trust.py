"""`skein trust`: approve what a repository's own settings would run."""

import sys

import click

from skein_cli.terminal.progress import say
from skein_runtime.config.folders import existing_workspace
from skein_runtime.extensions import mcp_config
from skein_runtime.extensions.instructions import project_folders
from skein_runtime.permissions.policy import project_of
from skein_runtime.project.setup import read_parts
from skein_runtime.project.trust import Offer
from skein_runtime.shell.output import visible


@click.command()
@click.option("--dir", "directory", default=".", metavar="PATH", help="The workspace. [default: .]")
@click.option("--yes", "-y", is_flag=True, help="Do not ask, as in CI.")
def trust(directory: str, yes: bool) -> None:
    """Show what this project's settings would run, and ask whether they may.

    That is the check, formatters, hooks and allow rules of .skein/config.toml and
    .claude/settings.json, and the servers of .mcp.json. The approval ends when they change.
    """
    root = existing_workspace(directory)
    offer = Offer.of(read_parts(root, _warn), project_folders(root)[0])
    servers = mcp_config.of_project(root, _warn)
    if not (offer.lines or servers):
        return say("Nothing here needs your trust. `skein init` proposes a set-up.")
    project = project_of(root)
    started = "".join(f"\n  {line}" for line in mcp_config.shown(servers).splitlines())
    of_servers = mcp_config.PROJECT_FILE + started if servers else ""
    say(visible(f"{offer.shown(project)}\n{of_servers}".strip()))
    servers_approved = not servers or mcp_config.approval(root, servers).exists()
    if servers_approved and (not offer.lines or offer.is_stored(project)):
        return say("\nYou trust these already.")
    try:
        if not yes:
            click.confirm("\nMay Skein run these here without asking?", abort=True)
    except click.Abort:
        say("\nNot trusted: that takes the answer y, or --yes.", err=True)
        sys.exit(1)
    if offer.lines:
        offer.store(project)
    if servers:
        mcp_config.approve(root, servers)
    say("Trusted, until they change.")


def _warn(text: str) -> None:
    say(text, err=True, fg="yellow")

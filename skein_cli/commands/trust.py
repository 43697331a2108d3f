"""`skein trust`: approve what a repository's own settings would run."""

import sys
from pathlib import Path

import click

from skein_cli.terminal.progress import say
from skein_runtime.config.folders import existing_workspace
from skein_runtime.extensions import mcp_config
from skein_runtime.extensions.instructions import project_folders
from skein_runtime.permissions.policy import project_of
from skein_runtime.project.setup import read_parts
from skein_runtime.project.trust import Offer, offers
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
    parts, files = read_parts(root, warn), mcp_config.of_project(root, warn)
    if not (found := offers(parts, files, project_folders(root)[0])):
        return say("Nothing here needs your trust. `skein init` proposes a set-up.")
    ask_and_store(found, root, yes)


def ask_and_store(found: list[Offer], root: Path, yes: bool) -> None:
    project, top = project_of(root), project_folders(root)[0]
    say(visible("\n".join(offer.shown(project) for offer in found)))
    if all(offer.is_stored(project, top) for offer in found):
        return say("\nYou trust these already.")
    try:
        if not yes:
            click.confirm("\nMay Skein run these here without asking?", abort=True)
    except click.Abort:
        say("\nNot trusted: that takes the answer y, or --yes.", err=True)
        sys.exit(1)
    for offer in found:
        offer.store(project)
    say("Trusted, until they change.")


def warn(text: str) -> None:
    say(visible(text), err=True, fg="yellow")

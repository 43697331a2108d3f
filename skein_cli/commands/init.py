"""`skein init`: propose a project's set-up from what its files say."""

import shlex

import click

from skein_cli.terminal.progress import say
from skein_runtime.config.folders import existing_workspace
from skein_runtime.project.proposal import write_proposal


@click.command()
@click.option("--dir", "directory", default=".", metavar="PATH", help="The workspace. [default: .]")
def init(directory: str) -> None:
    """Write .skein/config.toml, with this project's check, formatter and linter.

    It reads the manifests, the Makefile and the CI files. It needs no model, runs nothing and
    overwrites nothing.
    """
    proposal, outcome = write_proposal(existing_workspace(directory))
    say(proposal.text)
    for note in proposal.notes:
        say(note, err=True, fg="yellow")
    where = "" if directory == "." else f" --dir {shlex.quote(directory)}"
    say(f"{outcome}, then run `skein trust{where}`.", err=True)

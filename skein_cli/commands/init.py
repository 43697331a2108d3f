"""`skein init`: propose a project's set-up from what its files say."""

import os
import shlex

import click

from skein_cli.terminal.progress import say
from skein_runtime import SkeinError
from skein_runtime.config.folders import existing_workspace
from skein_runtime.disk import real_path
from skein_runtime.project.proposal import propose
from skein_runtime.project.setup import CONFIG


@click.command()
@click.option("--dir", "directory", default=".", metavar="PATH", help="The workspace. [default: .]")
def init(directory: str) -> None:
    """Write .skein/config.toml, with this project's check, formatter and linter.

    It reads the manifests, the Makefile and the CI files. It needs no model, runs nothing and
    overwrites nothing.
    """
    root = existing_workspace(directory)
    path, proposal = root / CONFIG, propose(root)
    if not proposal.text:
        raise SkeinError(
            f"No check, formatter or linter was found in {root}. "
            f'You can put a line such as check = "make test" into {CONFIG}.'
        )
    if os.path.lexists(path):
        outcome = f"{CONFIG} exists, and stays as it is. Copy what you want from this proposal"
    else:
        if not real_path(path).is_relative_to(root):
            raise SkeinError(f"{path.parent} leads outside the workspace, so nothing was written.")
        try:
            path.parent.mkdir(exist_ok=True)
            with path.open("x", encoding="utf-8") as file:
                file.write(proposal.text)
        except OSError as error:
            cause = f"{path.parent} is no folder" if os.path.isfile(path.parent) else error.strerror
            raise SkeinError(f"Cannot write {path}: {cause}.") from None
        outcome = f"Wrote {CONFIG}. None of it runs yet. Look it over"
    say(proposal.text)
    for note in proposal.notes:
        say(note, err=True, fg="yellow")
    where = "" if directory == "." else f" --dir {shlex.quote(directory)}"
    say(f"{outcome}, then run `skein trust{where}`.", err=True)

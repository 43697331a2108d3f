"""`skein sessions` and `skein undo`."""

import sys
from pathlib import Path

import anyio
import click

from skein_cli.terminal.progress import say
from skein_core.analysis.text import restored_text
from skein_runtime.config.folders import existing_workspace
from skein_runtime.services import restore_stored
from skein_runtime.store import sessions as store


@click.command()
@click.option("--dir", "directory", type=click.Path(path_type=Path), help="Only this workspace's.")
@click.option("--limit", type=click.IntRange(min=1), default=50, show_default=True)
def sessions(directory: Path | None, limit: int) -> None:
    """List the sessions, the most recent first."""
    folders = store.folders(directory and existing_workspace(directory))
    if not folders:
        say("There is no session yet. Start one with `skein` or `skein run`.", err=True)
    for overview in map(store.overview, folders[:limit]):
        say(f"{overview}  [{overview.root}]")
    if len(folders) > limit:
        say(f"{len(folders) - limit} older ones are not shown: raise --limit.", err=True)


@click.command()
@click.argument("session")
@click.option("--redo", is_flag=True, help="Bring back what the last undo took.")
def undo(session: str, redo: bool) -> None:
    """Take back the file changes of SESSION's last unit that made any.

    Exits 1 if a file was refused because somebody else changed it too.
    """
    restored = anyio.run(restore_stored, session, "redo" if redo else "undo")
    say(restored_text(restored))
    sys.exit(1 if restored.refused else 0)

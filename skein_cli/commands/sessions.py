"""`skein sessions` and `skein undo`."""

import sys
from contextlib import closing
from pathlib import Path

import anyio
import click

from skein_cli.terminal.progress import say
from skein_core.analysis.text import restored_text
from skein_runtime import SkeinError, restoring
from skein_runtime.config.folders import existing_workspace
from skein_runtime.history import wording
from skein_runtime.history.ledger import Direction
from skein_runtime.store import sessions as store
from skein_runtime.store.journal import Journal
from skein_runtime.store.secrets import Secrets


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
@click.argument("session", default="last")
@click.option("--unit", type=click.IntRange(min=1), metavar="N", help="That task, and no other.")
@click.option("--redo", is_flag=True, help="Bring back what an undo took.")
@click.option("--dry-run", is_flag=True, help="List what would happen, and change nothing.")
def undo(session: str, unit: int | None, redo: bool, dry_run: bool) -> None:
    """Take back the file changes of SESSION's last task that made any.

    SESSION is by default the last one in this folder, or in a folder above it.
    Exits 1 if a file was refused, as when somebody else changed it too.
    """
    folder = store.to_change(session)
    direction: Direction = "redo" if redo else "undo"
    if store.is_open(folder):
        number = f" {unit}" if unit else ""
        look = f" `/diff{number}` there shows the changes, and takes nothing back." * dry_run
        raise SkeinError(
            f"Session {folder.name} is open in another Skein. "
            f"Type `/{direction}{number}` there, or close it and try again.{look}"
        )

    def spell(direction: Direction, number: int) -> str:
        return f"skein undo {folder.name}{' --redo' * (direction == 'redo')} --unit {number}"

    with closing(Journal(folder, Secrets())) as journal:
        try:
            plan = anyio.run(restoring.plan_stored, journal, direction, unit, dry_run)
        except SkeinError as error:
            raise SkeinError(f"Session {folder.name}, in {journal.state.root}: {error}") from None
        if dry_run:
            say(wording.proposal(plan))
            sys.exit(1 if plan.preview().refused else 0)
        try:
            restored = restoring.restore_stored(journal, plan)
        except KeyboardInterrupt:
            say("Interrupted. Each file is whole; run the same command again to finish.", err=True)
            raise
    stuck = restored.refused and not restored.paths
    say(wording.nothing_moved(restored) if stuck else restored_text(restored))
    say(f"Workspace: {plan.restore.root}")
    if afterword := wording.afterword(plan, restored, folder.name, spell):
        say(afterword)
    sys.exit(1 if restored.refused else 0)

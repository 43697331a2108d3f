"""`skein prune`."""

import sys
from pathlib import Path

import anyio
import click

from skein_cli.terminal.progress import say
from skein_runtime.errors import SkeinError
from skein_runtime.history import prune as pruning
from skein_runtime.shell.output import visible
from skein_runtime.store import sessions

MAX_LISTED = 10  # sessions for each workspace
WHAT_IS_LOST = (
    "These sessions lose undo, redo, blame, --choose and `skein fork --into`, and with them every "
    "earlier version of a file that only Skein still has. Their journals and images stay."
)


@click.command()
@click.option(
    "--older-than",
    "days",
    type=click.IntRange(0, 100_000),
    default=30,
    show_default=True,
    metavar="DAYS",
    help="Only sessions last used before then. 0 means all that are not open.",
)
@click.option("--dir", "directory", type=click.Path(path_type=Path), help="Only this workspace's.")
@click.option("--dry-run", is_flag=True, help="Say what would be lost, and remove nothing.")
@click.option("--yes", is_flag=True, help="Do not ask.")
def prune(days: int, directory: Path | None, dry_run: bool, yes: bool) -> None:
    """Free the room that old sessions take for undo.

    Removes their checkpoints and their copies of files. Journals stay, and so does all that an
    open or a newer session needs.
    """
    root = directory and directory.expanduser().resolve()  # it need not exist any more
    before = pruning.days_ago(days)
    losses = anyio.run(pruning.prune, before, root, True)
    for loss in losses:
        _show(loss)
    if not (size := sum(loss.size for loss in losses)):
        where = f" in {root}" if root else ""
        hint = f" Sessions of the last {_count(days, 'day')} are kept: see --older-than."
        return say(f"Nothing to prune{where}.{hint if days else ''}")
    say(f"\n{WHAT_IS_LOST}")
    if dry_run:
        return say(f"This would free about {_room(size)}. Nothing was removed.")
    if not yes:
        if not (sys.stdin and sys.stdin.isatty()):
            raise SkeinError("Nothing was removed, since there is no terminal to ask. Add --yes.")
        if not click.confirm(f"Free about {_room(size)}?"):
            return say("Nothing was removed.")
    # Sessions may have been opened or closed while the question waited. Both kinds are spared.
    done = anyio.run(pruning.prune, before, root, False, [f for loss in losses for f in loss.open])
    say(f"Freed {_room(sum(loss.size for loss in done))}.")


def _show(loss: pruning.Loss) -> None:
    name = visible(str(loss.workspace or "A workspace with no session left"))
    if loss.size:
        counts = _count(len(loss.sessions), "session"), _count(loss.checkpoints, "checkpoint")
        say(f"{name}: {', '.join(counts)}, {_room(loss.size)}", bold=True)
    for folder in loss.sessions[:MAX_LISTED]:
        say(f"  {sessions.overview(folder)}")
    if len(loss.sessions) > MAX_LISTED:
        say(f"  and {len(loss.sessions) - MAX_LISTED:,} more")
    if loss.open:
        say(f"A session is open in {name}, so all checkpoints there stay.")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _room(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e5 else f"{size / 1e3:.0f} kB"

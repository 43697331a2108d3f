"""`skein diff`."""

import sys
from pathlib import Path

import anyio
import click

from skein_cli.terminal.progress import say, say_diff
from skein_core import events as e
from skein_core import fold
from skein_core.clips import listing
from skein_core.journal.reading import read_journal
from skein_runtime.history.change_set import IGNORED, ChangeSet
from skein_runtime.history.contents import Contents
from skein_runtime.history.diff import as_patch
from skein_runtime.history.snapshots import Snapshots
from skein_runtime.shell.output import visible
from skein_runtime.store import sessions
from skein_runtime.store.blobs import Blobs

UNFINISHED = (
    "the patch lacks any changes of a command that has not ended. "
    "If Skein was killed, `skein undo --dry-run` lists them."
)


@click.command()
@click.argument("session", default="last")
@click.option("--unit", type=click.IntRange(min=1), metavar="N", help="That task's changes alone.")
def diff(session: str, unit: int | None) -> None:
    """Print SESSION's changes as a patch that `git apply` takes.

    SESSION is by default the last one in this folder, or in a folder above it.
    Exits 1 if the patch lacks a changed file, other than an ignored one.
    """
    is_child = session.strip().lower() != "last" and sessions.parent_of(sessions.find(session))
    folder = sessions.find(session) if is_child else sessions.to_change(session)
    records = read_journal(folder)
    contents = Contents(Snapshots(Path(fold(records[:1]).root)), Blobs(folder / "blobs"))

    async def made() -> tuple[bytes, dict[str, list[str]]]:
        if is_child and not unit:
            return await as_patch(await _of_child(folder, records, contents))
        return await as_patch(await ChangeSet.of(records, contents, unit))

    text, left_out = anyio.run(made)
    if not sys.stdout.isatty():
        sys.stdout.buffer.write(text)
    elif text:
        say_diff(visible(text.decode(errors="backslashreplace").replace("\r\n", "\n")))
    for why, names in left_out.items():
        say(f"warning: the patch lacks {listing(tuple(names))}: {why}", err=True, fg="yellow")
    running = latest.turn.running if (latest := fold(records).unit) else None
    cut_short = running is not None and running.command and unit in (None, running.unit)
    if cut_short:
        say(f"warning: {UNFINISHED}", err=True, fg="yellow")
    elif not (text or left_out):
        whose = f"Task {unit} of session" if unit else "Session"
        say(f"{whose} {folder.name} has no change to show.", err=True)
    sys.exit(1 if left_out.keys() - {IGNORED} else 0)


async def _of_child(folder: Path, records: list[e.Record], contents: Contents) -> ChangeSet:
    """Its own, without those of the conversation that it started from."""
    for record in reversed(read_journal(folder.parent.parent)):
        if isinstance(record, e.AttemptEnded) and record.attempt.session == folder.name:
            return await ChangeSet.of_attempt(record.attempt, contents)
        if isinstance(record, e.ChildStarted) and record.session == folder.name:
            break  # it has not ended
    asked = max((each.seq for each in records if isinstance(each, e.UserSaid)), default=0)
    return await ChangeSet.of(records[asked:], contents, None)

"""Other sessions on the same files: whether one is open, what it changed, and what it can undo."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from attrs import evolve

from skein_core import events as e
from skein_core.journal.codec import disk_path, journal_path
from skein_core.journal.reading import JournalError, journal_files, read_journal
from skein_runtime.history.contents import Contents
from skein_runtime.history.ledger import Direction, Ledger
from skein_runtime.history.pairs import Recorded, by_path, is_unbroken, pairs_in
from skein_runtime.history.restore import same
from skein_runtime.store import sessions
from skein_runtime.store.blobs import Blobs

BOTH = "session {} could have made that change too"


def open_beside(root: Path, own: Path) -> list[str]:
    """The sessions besides `own` that a Skein has open on these files."""
    return [each.name for each, _ in sessions.overlapping(root, sessions.is_open) if each != own]


def without_theirs(
    ours: list[Recorded], records: Sequence[e.Record], contents: Contents
) -> tuple[list[Recorded], dict[str, str]]:
    """Our pairs but for those that only saw another Skein's edit, and why some are in doubt.

    The snapshots around a command also see what another Skein changes meanwhile.
    """
    watched = [(pair, pair.watched_since) for pair in ours if pair.watched_since]
    theirs, doubts = set(), {}
    for name, chains, busy_since in (
        _at_work_since(watched[0][1], records, contents) if watched else ()
    ):
        for pair, since in watched:
            meanwhile = [
                other
                for other in chains.get(pair.path, ())
                if since <= other.record.at
                and (other.watched_since or other.record.at) <= pair.record.at
            ]
            if meanwhile and _account_for(meanwhile, pair):
                theirs.add(id(pair))
            elif meanwhile or (busy_since and busy_since <= pair.record.at):
                doubts[pair.path] = BOTH.format(name)
    return [pair for pair in ours if id(pair) not in theirs], doubts


def pointer(direction: Direction, root: Path, own: Path) -> str:
    """A sentence about the latest session besides `own` that has something to undo or redo."""
    for folder in sessions.folders(Path(journal_path(str(root)))):
        with suppress(JournalError):
            if folder != own and Ledger(read_journal(folder)).next(direction):
                command = f"skein undo {folder.name}{' --redo' * (direction == 'redo')}"
                title = sessions.overview(folder).title
                return f" `{command}` goes on with another session of this workspace: {title}"
    return ""


def _account_for(theirs: list[Recorded], pair: Recorded) -> bool:
    """Whether the other Skein wrote the file itself, and that is all that happened to it."""
    ends = same(theirs[0].before, pair.before) and same(theirs[-1].after, pair.after)
    return ends and is_unbroken(theirs) and not any(each.watched_since for each in theirs)


def _at_work_since(
    time: datetime, ours: Sequence[e.Record], contents: Contents
) -> Iterator[tuple[str, dict[str, list[Recorded]], datetime | None]]:
    """Each session's id, its pairs by our paths, and the start of a command that still runs."""
    root, own = contents.snapshots.root, contents.blobs.folder.parent
    copied = {(record.seq, record.at) for record in ours}  # a fork has some of our records

    def was_active(folder: str) -> bool:
        with suppress(OSError):
            written = (file.stat().st_mtime + 1 for file in journal_files(Path(folder)))
            return sessions.is_open(folder) or max(written) >= time.timestamp()
        return False

    for folder, their_root in sessions.overlapping(root, was_active):
        try:
            records = read_journal(folder) if folder != own else []
        except JournalError as error:
            records = error.records
        records = [record for record in records if (record.seq, record.at) not in copied]
        pairs = []
        for pair in pairs_in(records, Contents(contents.snapshots, Blobs(folder / "blobs"))):
            path = os.path.relpath(Path(disk_path(str(their_root)), pair.path), root)
            pairs.append(evolve(pair, path=f"{path}/" if pair.path.endswith("/") else path))
        last = next(
            (r for r in reversed(records) if isinstance(r, e.ActionStarted | e.Observed)), None
        )
        runs = isinstance(last, e.ActionStarted) and last.command and sessions.is_open(folder)
        yield folder.name, by_path(pairs), last.at if last and runs else None

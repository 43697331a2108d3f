"""A new session that starts as a copy of another, up to a record. The original is only read."""

import os
import shutil
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path

from attrs import frozen
from msgspec.structs import replace

from skein_core import JournalError, load
from skein_core import events as e
from skein_core.journal.codec import disk_path, journal_path
from skein_core.journal.reading import session_path
from skein_core.state import may_change_files
from skein_runtime.config.folders import existing_workspace
from skein_runtime.errors import SkeinError
from skein_runtime.history.contents import Contents
from skein_runtime.history.pairs import by_path, pairs_in, snapshot_of
from skein_runtime.history.restore import Move, Restore, version_on_disk
from skein_runtime.history.snapshots import Snapshots
from skein_runtime.store import sessions
from skein_runtime.store.blobs import Blobs
from skein_runtime.store.journal import Journal
from skein_runtime.store.secrets import Secrets

MOVED_NOTE = "Earlier turns worked in {root}. The workspace is now {new}: work only there."
BEHIND_NOTE = "The files are as they were at #{seq}. What was changed after that is not in them."
OTHER_UNIT_NOTE = "They lack what you changed yourself between task {unit} and that record."


@frozen
class Fork:
    session: str
    root: str
    last: int  # the last record that it took over
    unfinished: bool  # it can go on with no new message
    notes: tuple[str, ...]  # what the user should know


async def fork(
    source: Path, at: int | None = None, *, into: Path | None = None, moved: Path | None = None
) -> Fork:
    """The fork works in `into`, which gets a checkpoint's files, or in `moved`, which has them."""
    source = session_path(source)
    records, notes = _readable_records(source, at)
    header = records[0]
    if not isinstance(header, e.SessionStarted) or records[-1].seq != len(records):
        raise SkeinError(f"{source} is only a part of a session. Give the session's folder.")
    kept = records[: _records_to_keep(records, at)]
    old, root = Snapshots(Path(disk_path(header.root))), moved and existing_workspace(moved)
    mark = _nearest_snapshot(records, len(kept)) if into else None
    behind = ""
    if into and mark:
        await old.export(str(snapshot_of(mark)), into.expanduser())
        root, since = existing_workspace(into), kept[mark.seq :]
        contents = Contents(old, Blobs(source / "blobs"))
        if _has_unrecorded_changes(since) or not await _write_again(kept, mark.seq, contents, root):
            behind = BEHIND_NOTE.format(seq=mark.seq)
        if at is None:
            await _add_ignored_files(source, contents, root)
        edits = " and what changed since" if not behind and _files_may_differ(since) else ""
        notes.append(behind or f"The files are those of the snapshot at #{mark.seq}{edits}.")
        if mark.unit != kept[-1].unit:
            notes.append(OTHER_UNIT_NOTE.format(unit=mark.unit))
    elif _files_may_differ(records[len(kept) :]):
        notes.append("The files stay as the original left them. --into DIR gives earlier ones.")

    journal = Journal(sessions.new_folder(), Secrets())
    try:
        place = journal_path(str(root)) if root else header.root
        new = e.SessionStarted(journal.folder.name, place, forked_from=header.session)
        for record in (replace(new, seq=1, at=datetime.now(UTC)), *kept[1:]):
            journal.copy(record)
        if (source / "blobs").is_dir():
            shutil.copytree(source / "blobs", journal.folder / "blobs")
        if root and root != old.root:
            await _share_snapshots(kept + ([mark] if mark else []), old, Snapshots(root))
        unit = journal.state.unit
        if root and unit:
            moved_from = MOVED_NOTE.format(root=header.root, new=place)
            journal.append(e.Prompted({"fork": f"{moved_from} {behind}".strip()}))
        unfinished = unit if unit and unit.resumable else journal.state.paused
        # In formats 1 and 2, only the next checkpoint says which changes were the agent's.
        ahead = isinstance(mark, e.Checkpointed) and mark.seq > len(kept)
        if mark and ahead and unfinished and mark.unit == unfinished.number:
            journal.append(mark)
    except BaseException:
        shutil.rmtree(journal.folder, ignore_errors=True)
        raise
    finally:
        journal.close()
    return Fork(journal.folder.name, place, len(kept), unfinished is not None, tuple(notes))


def _readable_records(source: Path, at: int | None) -> tuple[list[e.Record], list[str]]:
    try:
        return list(load(source).records), []
    except JournalError as error:
        if not error.records or (at or 0) > len(error.records):
            raise
        return error.records, [f"{error}. The fork holds only what precedes it."]


def _records_to_keep(records: Sequence[e.Record], at: int | None) -> int:
    if at is None:
        return len(records)
    if not 1 <= at <= len(records):
        raise SkeinError(f"There is no record #{at}: `skein log` shows #1 to #{len(records)}.")
    # The fork repeats a model call or an action, so it stops just before one.
    return at - 1 if isinstance(records[at - 1], e.ModelCall | e.ActionStarted) else at


def _nearest_snapshot(records: Sequence[e.Record], last: int) -> e.Record:
    """The next record with one if the files could not change until then, or else the one before."""
    marks = [record for record in records if snapshot_of(record)]
    if not marks:
        raise SkeinError(
            "The session has no checkpoint to take files from: it only read, or undo was off. "
            "Leave out --into."
        )
    before = next((mark for mark in reversed(marks) if mark.seq <= last), marks[0])
    after = next((mark for mark in marks if mark.seq >= last), before)
    between = records[last : after.seq]
    if any(isinstance(record, e.UserSaid | e.Resumed) for record in between):
        return before  # the user had time to change the files
    if after.unit != before.unit:  # a unit only reads until its first checkpoint
        return before if any(isinstance(r, e.UserRan | e.Restored) for r in between) else after
    # In formats 1 and 2, a state's closing check runs just before its checkpoint. To go back
    # because of that check would lose all that the state's commands did.
    if _has_unrecorded_changes(records[before.seq : last]):
        between = [record for record in between if not isinstance(record, e.CheckStarted)]
    if isinstance(after, e.ActionStarted | e.CheckStarted):  # its snapshot comes before its changes
        between = between[:-1]
    elif not isinstance(after, e.Checkpointed):  # its command is under way
        return before
    return before if _files_may_differ(between) else after


def _has_unrecorded_changes(since_a_snapshot: Sequence[e.Record]) -> bool:
    def is_recorded(record: e.Record) -> bool:
        if isinstance(record, e.ApplyStarted | e.Restored):
            return bool(record.pairs)
        return isinstance(record, e.Observed)

    return _files_may_differ(record for record in since_a_snapshot if not is_recorded(record))


async def _write_again(records: list[e.Record], since: int, contents: Contents, root: Path) -> bool:
    """Repeat the edits and undos that followed a snapshot. False if their content is gone."""
    pairs = (pair for pair in pairs_in(records, contents) if pair.record.seq > since)
    ends = {path: chain[-1].after for path, chain in by_path(pairs).items()}
    inside = [path for path in ends if not os.path.isabs(path) and not path.endswith("/")]
    moves = [Move(path, version_on_disk(root, path), ends[path]) for path in inside]
    try:
        held = await contents.read(move.to for move in moves)
    except SkeinError:
        return False
    for path, why in Restore(root, moves, held, ends, None, ".skein-fork").run().refused.items():
        raise SkeinError(f"Cannot write {journal_path(path)} into {root}: {why}.")
    return True


async def _add_ignored_files(source: Path, contents: Contents, root: Path) -> None:
    """An attempt's own snapshots lack them, and its parent has kept those that it changed."""
    parent = sessions.parent_of(source)
    ends = (
        (r.attempt for r in load(parent).records if isinstance(r, e.AttemptEnded)) if parent else ()
    )
    for attempt in [each for each in ends if each.session == source.name and each.commits][-1:]:
        files = (await contents.snapshots.load(attempt.commits[-1])).files
        wanted = (path for path in map(disk_path, attempt.changed) if path in files)
        moves = [
            Move(path, None, files[path]) for path in wanted if not os.path.lexists(root / path)
        ]
        held = await contents.read(move.to for move in moves)
        Restore(root, moves, held, files, None, ".skein-fork").run()


def _files_may_differ(records: Iterable[e.Record]) -> bool:
    """After these records, by the agent's doing or the user's."""
    return any(may_change_files(r) or isinstance(r, e.UserRan | e.Restored) for r in records)


async def _share_snapshots(records: list[e.Record], old: Snapshots, new: Snapshots) -> None:
    """Each workspace has a store of its own, and diff and undo look only there."""
    applied = (record for record in records if isinstance(record, e.ApplyStarted))
    sides = (side for each in applied for pair in each.pairs for side in (pair.before, pair.after))
    names = {*map(snapshot_of, records), *(side.blob for side in sides if side)}
    if held := await old.store.sizes([name for name in names if name]):
        async with new.store.locked():
            new.store.set_up()
            pack, feed = new.store.folder / "objects/pack/pack", "\n".join([*held, ""]).encode()
            await old.store.git("pack-objects", "--revs", pack, feed=feed)

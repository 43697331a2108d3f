"""Undo and redo: move the files that a unit changed between their versions, and no others."""

import hashlib
import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from attrs import define, field, frozen

from skein_core.events import Checkpointed, Record, Restored
from skein_core.journal.codec import journal_path
from skein_core.state import may_change_files
from skein_runtime.disk import real_path, replacing
from skein_runtime.errors import SkeinError
from skein_runtime.history.authorship import TICK_NS
from skein_runtime.history.checkpoints import Checkpoints, differences, writes
from skein_runtime.history.scan import lineage, parent
from skein_runtime.history.snapshots import Snapshot, Version
from skein_runtime.store.blobs import Blobs
from skein_runtime.tools.changes import overwrite

_CONTESTED = "somebody else changed it too while the unit ran"
_NO_MODE = stat.S_IFREG  # the mode of a version from `Blobs`, which keep no permissions


@frozen
class _Step:
    """The changes between two checkpoints of a unit."""

    start: Checkpointed | None
    records: Sequence[Record]
    end: Checkpointed


@define
class _Work:
    """What one undo takes back: a unit's changes, or its further ones after an undo."""

    unit: int
    steps: list[_Step] = field(factory=list)
    undone: tuple[str, ...] = ()


async def undo(records: Sequence[Record], checkpoints: Checkpoints, blobs: Blobs) -> Restored:
    """Take back the last unit that changed files and is not undone yet."""
    done, _ = _history(records)
    if not done:
        raise SkeinError("Nothing to undo: no change by the agent is left in this session.")
    mover = _Mover(checkpoints, blobs)
    await mover.find_changes(done[-1])
    moves = {path: (after, before) for path, (before, after) in mover.changes.items()}
    return Restored("undo", done[-1].unit, await mover.move(moves, mover.first), mover.refused)


async def redo(records: Sequence[Record], checkpoints: Checkpoints, blobs: Blobs) -> Restored:
    """Bring back what the last undo took."""
    _, undone = _history(records)
    if not undone:
        raise SkeinError("Nothing to redo: nothing was undone since the agent's last change.")
    mover = _Mover(checkpoints, blobs)
    await mover.find_changes(undone[-1])
    taken = set(undone[-1].undone)
    mover.refused.clear()  # those were never taken back
    moves = {path: move for path, move in mover.changes.items() if journal_path(path) in taken}
    return Restored("redo", undone[-1].unit, await mover.move(moves, mover.last), mover.refused)


def _history(records: Sequence[Record]) -> tuple[list[_Work], list[_Work]]:
    """Two stacks: the work that can be undone, and the work that can be redone."""
    done: list[_Work] = []
    undone: list[_Work] = []
    starts: dict[int, Checkpointed] = {}
    since: dict[int, list[Record]] = {}
    unfinished = None
    for record in sorted(records, key=lambda record: record.seq):
        unit = record.unit
        match record:
            case Restored(direction=direction):
                source, target = (done, undone) if direction == "undo" else (undone, done)
                if source:
                    source[-1].undone = record.paths
                    target.append(source.pop())
                for waiting in since.values():
                    waiting.append(record)
            case Checkpointed():
                if record.changed:
                    if not done or done[-1].unit != unit:
                        done.append(_Work(unit))
                    done[-1].steps.append(_Step(starts.get(unit), [*since.get(unit, ())], record))
                    undone.clear()
                if record.commit:  # otherwise the next one accounts for these records too
                    starts[unit], since[unit] = record, []
                unfinished = None
            case _:
                since.setdefault(unit, []).append(record)
                if unit and may_change_files(record):
                    unfinished = unit
    if unfinished is not None:
        raise SkeinError(
            f"Unit {unfinished} was cut short before a checkpoint of its changes. "
            "Continue or cancel it first."
        )
    return done, undone


class _Mover:
    """Finds the two versions of each file that some work changed, and moves between them."""

    first: Snapshot
    last: Snapshot

    def __init__(self, checkpoints: Checkpoints, blobs: Blobs) -> None:
        self.changes: dict[str, tuple[Version | None, Version | None]] = {}  # before and after
        self.refused: dict[str, str] = {}
        self._root, self._snapshots, self._blobs = checkpoints.root, checkpoints.snapshots, blobs
        self._contents: dict[str, bytes] = {}
        self._edits: set[str] = set()

    async def find_changes(self, work: _Work) -> None:
        """Find each changed file's versions before and after the work, or why it must stay."""
        steps = [step for step in work.steps if step.end.commit or step is work.steps[-1]]
        for step in steps:
            if not (step.start and step.start.commit and step.end.commit):
                raise SkeinError(f"Undo was off during unit {work.unit}. No file was touched.")
            then = await self._snapshots.load(step.start.commit)
            self.last = await self._snapshots.load(step.end.commit)
            if step is steps[0]:
                self.first = then
            await self._add_step(step, step.start, then, self.last)

    async def _add_step(
        self, step: _Step, start: Checkpointed, then: Snapshot, now: Snapshot
    ) -> None:
        old, new = await self._snapshots.files(then), await self._snapshots.files(now)
        real = {journal_path(path): path for path in differences(old, new)}
        edits = writes(step.records)
        self._edits |= edits.keys()
        contested = set(step.end.contested)
        contested.update(*(r.paths for r in step.records if isinstance(r, Restored)))
        # If a file that checkpoints left out is gone, a seemingly new file may be it, renamed.
        lost = any(now.covers(path) and path not in new for path in then.skipped)
        held = {version.blob for version in old.values()}
        for name in step.end.changed:
            path = real.get(name, name)
            before, after = old.get(path), new.get(path)
            if name in edits and not then.covers(path):
                before = self._from_blobs(edits[name][0].before)
            if name in edits and not now.covers(path):
                after = self._from_blobs(edits[name][-1].digest)
            earliest, latest = self.changes.get(path, (before, before))
            self.changes[path] = earliest, after
            if name in contested or not _same(latest, before):
                self.refused[name] = _CONTESTED
            elif name not in edits and not (then.covers(path) and now.covers(path)):
                why = then.skipped.get(path) or now.skipped.get(path) or "in a folder left out"
                self.refused[name] = f"a checkpoint has no copy of it ({why})"
                if before:
                    self.refused[name] = (
                        f"checkpoints now leave it out ({why}), so redo could not bring it back. "
                        f"`skein fork SESSION --at {start.seq} --into DIR` gives the earlier file"
                    )
            elif lost and not before and after and after.blob not in held:
                with suppress(OSError):
                    if (self._root / path).lstat().st_mtime < start.at.timestamp() - TICK_NS / 1e9:
                        self.refused[name] = "it may be a renamed file that checkpoints left out"

    def _from_blobs(self, digest: str | None) -> Version | None:
        if digest is None:
            return None
        try:
            content = self._blobs.get(digest)
        except OSError as error:
            raise SkeinError(f"Cannot read {error.filename}. No file was touched.") from error
        self._contents[_git_hash(content)] = content
        return Version(_NO_MODE, _git_hash(content))

    async def move(
        self, moves: dict[str, tuple[Version | None, Version | None]], goal: Snapshot
    ) -> tuple[str, ...]:
        """Turn each file from its first version into its second, and name those that moved."""
        moves = {
            p: m for p, m in moves.items() if journal_path(p) not in self.refused and not _same(*m)
        }
        needed = [*{to.blob for _, to in moves.values() if to and to.blob} - self._contents.keys()]
        for blob, content in zip(needed, await self._snapshots.read(needed), strict=True):
            if content is None:
                raise SkeinError(f"{self._snapshots.store} is damaged. No file was touched.")
            self._contents[blob] = content
        # Removals first: a file may have to make way for a folder, or a folder for a file.
        order = [path for path in sorted(moves, reverse=True) if not moves[path][1]]
        order += [path for path in sorted(moves) if moves[path][1]]
        moved = []
        for path in order:
            try:
                if why := self._move(path, *moves[path], goal):
                    self.refused[journal_path(path)] = why
                else:
                    moved.append(journal_path(path))
            except OSError as error:
                self.refused[journal_path(path)] = f"it cannot be written ({error.strerror})"
        return tuple(sorted(moved))

    def _move(self, path: str, expected: Version | None, to: Version | None, goal: Snapshot) -> str:
        """Returns why the file must stay as it is, or nothing."""
        place, is_folder = self._root / path, path.endswith("/")
        if real_path(place.parent) != place.parent:
            return "a folder over it is now a symbolic link"
        found = _version_on_disk(place, is_folder)
        if _same(found, to):
            return ""
        if not _same(found, expected):
            return "it has changed since"
        folders = [] if os.path.isabs(path) else list(lineage(parent(path)))
        if to is None:
            if not is_folder:
                place.unlink()
            with suppress(OSError):  # a folder that holds anything stays
                for folder in takewhile(lambda each: each not in goal.folders, folders):
                    if goal.covers(folder):
                        (self._root / folder).rmdir()
            return ""
        for folder in reversed(folders):
            if not (self._root / folder).is_dir():
                (self._root / folder).mkdir()
                if folder in goal.folders:
                    (self._root / folder).chmod(stat.S_IMODE(goal.folders[folder].mode) | 0o700)
        if is_folder:
            place.chmod(stat.S_IMODE(to.mode))
        else:
            mode = to.mode if to.mode != _NO_MODE else found.mode if found else 0o644
            if found and self._writes_in_place(path, found.mode, mode):
                overwrite(place, place.read_bytes(), self._contents[to.blob])
                if found.mode != mode:
                    place.chmod(stat.S_IMODE(mode))
            else:
                _write(place, mode, self._contents[to.blob])
        return ""

    def _writes_in_place(self, path: str, *modes: int) -> bool:
        """Whether to write in place, which keeps its owner, attributes and other names.

        Not if a command may have hard-linked it to another file, which must stay as it is.
        """
        place = self._root / path
        writable = all(map(stat.S_ISREG, modes)) and os.access(place, os.W_OK)
        return writable and (journal_path(path) in self._edits or place.stat().st_nlink == 1)


def _git_hash(content: bytes) -> str:
    """The name that git gives this content."""
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def _same(one: Version | None, other: Version | None) -> bool:
    if one and other and _NO_MODE in (one.mode, other.mode):
        return one.blob == other.blob
    return one == other


def _version_on_disk(place: Path, is_folder: bool) -> Version | None:
    try:
        about = place.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISDIR(about.st_mode):
        return Version(about.st_mode) if is_folder else None
    if stat.S_ISLNK(about.st_mode):
        return Version(stat.S_IFLNK, _git_hash(os.readlink(bytes(place))))
    if not stat.S_ISREG(about.st_mode):
        return Version(about.st_mode)
    with place.open("rb") as file:
        blob = hashlib.file_digest(file, lambda: hashlib.sha1(b"blob %d\0" % about.st_size))
    return Version(about.st_mode, blob.hexdigest())


def _write(place: Path, mode: int, content: bytes) -> None:
    with replacing(place) as draft:
        if stat.S_ISLNK(mode):
            os.symlink(content, draft)
        else:
            draft.touch(0o600, exist_ok=False)
            draft.write_bytes(content)
            draft.chmod(stat.S_IMODE(mode))

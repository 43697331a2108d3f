"""Undo and redo: which files of a unit go between which versions, and which must stay."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from attrs import frozen

from skein_core import events as e
from skein_core.clips import listing
from skein_core.journal.codec import journal_path
from skein_runtime.disk import make_private_folder
from skein_runtime.errors import SkeinError
from skein_runtime.history import branches
from skein_runtime.history.authorship import TICK_NS
from skein_runtime.history.checkpoints import Checkpoints, differences, writes
from skein_runtime.history.ledger import Direction, Ledger, Step, Work
from skein_runtime.history.mover import (
    NO_MODE,
    Move,
    Mover,
    git_hash,
    in_order,
    same,
    version_on_disk,
)
from skein_runtime.history.scan import lineage
from skein_runtime.history.snapshots import Snapshot, Version
from skein_runtime.store.blobs import Blobs, digest
from skein_runtime.tools import saving

_CONTESTED = "somebody else changed it too while the unit ran"
_MOVED_IN = (
    "it was moved in from a place that undo cannot restore, so this may be the only copy. "
    "Move it back yourself"
)


@frozen
class Plan:
    """What an undo or a redo is about to do. To make one changes nothing."""

    direction: Direction
    unit: int
    moves: list[Move]
    refused: dict[str, str]  # the reason, by the journal's path
    by_timing: set[str]  # only their change time says that the agent changed them
    ignored: tuple[str, ...]  # changed by the unit's commands, and in no checkpoint
    start: int  # the seq of the checkpoint before the changes
    earlier: int | None  # the unit before it that is left to undo
    mover: Mover

    def preview(self) -> e.Restored:
        """The record that it would give if the files stayed as they are, and could be written."""
        removed: set[str] = set()

        def foresee(move: Move) -> str:
            # What is in its way now will have gone by its turn.
            why = "" if removed.intersection(lineage(move.path)) else self.mover.obstacle(move)
            if not (why or move.to):
                removed.add(move.path)
            return why

        return self._each(foresee)

    def carry_out(self) -> e.Restored:
        """After a kill, the same plan is made again, and finds some of its work done."""
        try:
            make_private_folder(self.mover.kept)
        except OSError as error:
            raise SkeinError(
                f"Cannot keep copies in {self.mover.kept.parent}: {error.strerror}. "
                "No file was touched."
            ) from None
        saving.mend()
        restored = self._each(self.mover.move)
        with suppress(OSError):  # unless it holds something
            self.mover.kept.rmdir()
        return restored

    def _each(self, attempt: Callable[[Move], str]) -> e.Restored:
        moved, refused = [], dict(self.refused)
        for move in self.moves:
            try:
                why = attempt(move)
            except OSError as error:
                why = f"it cannot be written ({error.strerror})"
            if why:
                refused[journal_path(move.path)] = why
            else:
                moved.append(journal_path(move.path))
        paths = tuple(sorted(moved))
        return e.Restored(self.direction, self.unit, paths, dict(sorted(refused.items())))


async def plan(
    direction: Direction,
    records: Sequence[e.Record],
    checkpoints: Checkpoints,
    folder: Path,
    unit: int | None = None,
) -> Plan:
    """For the session in `folder`: of the unit that is named, or else of the one that is next."""
    ledger = Ledger(records)
    work = ledger.target(direction, unit)
    earlier, undoing = ledger.before(work.unit), direction == "undo"
    versions = _Versions(checkpoints, Blobs(folder / "blobs"))
    for step in work.steps:
        if not (step.start and step.end and step.end.commit):
            raise _refusal(_why_unknown(work, step), earlier)
        await versions.add(step.start, step.records, step.end)
    ignored = tuple(sorted(versions.ignored - set(map(journal_path, versions.changes))))
    if ignored and not versions.changes:
        why = f"Unit {work.unit} changed only files that no checkpoint holds: {listing(ignored)}."
        raise _refusal(why, earlier)

    refused, pairs = {}, {}
    for path, (before, after) in versions.changes.items():
        name = journal_path(path)
        if (name in work.taken_back) == undoing:
            continue
        why = versions.other_branch.get(name) or (versions.must_stay(path) if undoing else "")
        if not why and not same(before, after):
            pairs[path] = (after, before) if undoing else (before, after)
        elif why == _MOVED_IN and before and versions.is_on_disk(path, None):
            pairs[path] = None, before  # the user has moved it out of the way
        elif why and not (undoing and versions.is_as_before(path)):
            refused[name] = why
    contents = await versions.contents([v for path in pairs for v in versions.changes[path]])
    moves = [
        Move(
            path, found, to, contents[to.blob] if to else b"", journal_path(path) in versions.edits
        )
        for path, (found, to) in pairs.items()
    ]
    by_timing = {journal_path(path) for path in pairs if not versions.is_exact(path, contents)}
    kept = folder / "undone" / f"{len(records) + 1}-{direction}-unit-{work.unit}"
    goal = versions.snapshots[0 if undoing else -1]
    mover = Mover(checkpoints.root, goal, kept, f".skein-undo-{folder.name}")
    start = work.steps[0].start.seq if work.steps[0].start else 0
    return Plan(
        direction, work.unit, in_order(moves), refused, by_timing, ignored, start, earlier, mover
    )


def _why_unknown(work: Work, step: Step) -> str:
    if step.end is None:
        return (
            f"Unit {work.unit} was cut short before a checkpoint of its changes. "
            "Continue or cancel it first."
        )
    why = f"Undo was off during unit {work.unit}, so it cannot be taken back."
    if start := work.steps[0].start:
        why += f" `skein fork SESSION --at {start.seq} --into DIR` gives the files from before it."
    return why


def _refusal(why: str, earlier: int | None) -> SkeinError:
    further = f" To go past it, name a unit: `/undo {earlier}`, or `skein undo --unit {earlier}`."
    return SkeinError(f"{why} No file was touched.{further if earlier else ''}")


class _Versions:
    """Each file that some work changed, as it was before and after, from one step to the next."""

    def __init__(self, checkpoints: Checkpoints, blobs: Blobs) -> None:
        self.changes: dict[str, tuple[Version | None, Version | None]] = {}
        self.snapshots: list[Snapshot] = []
        self.edits: dict[str, list[e.FileUse]] = {}
        self.ignored: set[str] = set()
        self.other_branch: dict[str, str] = {}
        self._root, self._store, self._blobs = checkpoints.root, checkpoints.snapshots, blobs
        self._head = branches.head_of(self._root)
        self._refused: dict[str, str] = {}
        self._moved_in: set[str] = set()  # paths
        self._only_copies: set[str] = set()  # their content, which a later step may move on
        self._contents: dict[str, bytes] = {"": b""}  # a folder has none

    async def add(
        self, start: e.Checkpointed, records: Sequence[e.Record], end: e.Checkpointed
    ) -> None:
        then, now = [await self._store.load(str(mark.commit)) for mark in (start, end)]
        old, new = await self._store.files(then), await self._store.files(now)
        self.snapshots += then, now
        self.ignored.update(end.ignored)
        real = {journal_path(path): path for path in differences(old, new)}
        edits = writes(records)
        for name, uses in edits.items():
            self.edits.setdefault(name, []).extend(uses)
        contested = set(end.contested)
        contested.update(*(r.paths for r in records if isinstance(r, e.Restored)))
        switch = branches.switch_between(start.head, self._head)
        switch = switch or branches.switch_between(end.head, self._head)
        moved_in = {*end.moved_in, *self._renamed_from_left_out(start, then, now, old, new)}
        for name in end.changed:
            path = real.get(name, name)
            before, after = old.get(path), new.get(path)
            if name in edits and not then.covers(path):
                before = self._from_blobs(edits[name][0].before)
            if name in edits and not now.covers(path):
                after = self._from_blobs(edits[name][-1].digest)
            earliest, latest = self.changes.get(path, (before, before))
            self.changes[path] = earliest, after
            if switch:
                self.other_branch[name] = switch
            if name in contested or not same(latest, before):
                self._refused[name] = _CONTESTED
            elif name not in edits and not (then.covers(path) and now.covers(path)):
                why = then.skipped.get(path) or now.skipped.get(path) or "in a folder left out"
                self._refused[name] = f"a checkpoint has no copy of it ({why})"
            if after and (name in moved_in or after.blob in self._only_copies):
                self._moved_in.add(path)
            if after and path in self._moved_in:
                self._only_copies.add(after.blob)

    def must_stay(self, path: str) -> str:
        """Why undo leaves it alone, or nothing."""
        if path in self._moved_in and self.changes[path][1]:
            return _MOVED_IN
        return self._refused.get(journal_path(path), "")

    def is_as_before(self, path: str) -> bool:
        """Whether the user has put it back, which settles a refusal."""
        before = self.changes[path][0]
        is_known = before is not None or self.snapshots[0].covers(path)
        return is_known and self.is_on_disk(path, before)

    def is_on_disk(self, path: str, version: Version | None) -> bool:
        with suppress(OSError):
            return same(version_on_disk(self._root / path, path.endswith("/")), version)
        return False

    def is_exact(self, path: str, contents: dict[str, bytes]) -> bool:
        """Whether `edit` and `write` account for the whole of its change."""
        uses = self.edits.get(journal_path(path))
        ends = tuple(each and digest(contents[each.blob]) for each in self.changes[path])
        return bool(uses and ends == (uses[0].before, uses[-1].digest))

    async def contents(self, versions: list[Version | None]) -> dict[str, bytes]:
        needed = [*{version.blob for version in versions if version} - self._contents.keys()]
        for blob, content in zip(needed, await self._store.read(needed), strict=True):
            if content is None:
                raise SkeinError(f"{self._store.store} is damaged. No file was touched.")
            self._contents[blob] = content
        return self._contents

    def _renamed_from_left_out(
        self,
        start: e.Checkpointed,
        then: Snapshot,
        now: Snapshot,
        old: dict[str, Version],
        new: dict[str, Version],
    ) -> list[str]:
        """For checkpoints of release 0.2.0, which do not say what was moved in."""
        if not any(now.covers(path) and path not in new for path in then.skipped):
            return []
        held, found = {version.blob for version in old.values()}, []
        for path in (path for path in new.keys() - old.keys() if new[path].blob not in held):
            with suppress(OSError):
                if os.lstat(self._root / path).st_mtime < start.at.timestamp() - TICK_NS / 1e9:
                    found.append(journal_path(path))
        return found

    def _from_blobs(self, name: str | None) -> Version | None:
        if name is None:
            return None
        try:
            content = self._blobs.get(name)
        except OSError as error:
            raise SkeinError(f"Cannot read {error.filename}. No file was touched.") from error
        self._contents[git_hash(content)] = content
        return Version(NO_MODE, git_hash(content))

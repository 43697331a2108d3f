"""A unit's files before and after it, and the reasons for which undo leaves one alone."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress

from skein_core import events as e
from skein_core.clips import listing
from skein_core.journal.codec import journal_path
from skein_runtime.errors import SkeinError
from skein_runtime.history import branches
from skein_runtime.history.authorship import (
    NO_CONTENT,
    TICK_NS,
    CommandRun,
    applied_in,
    commands_of,
)
from skein_runtime.history.checkpoints import Checkpoints, differences, writes
from skein_runtime.history.mover import NO_MODE, git_hash, same, version_on_disk
from skein_runtime.history.snapshots import Snapshot, Version
from skein_runtime.store.blobs import Blobs, digest

_CONTESTED = "somebody else changed it too while the unit ran"
_MOVED_IN = (
    "it was moved in from a place that undo cannot restore, so this may be the only copy. "
    "Move it back yourself"
)
_BACKUP = (
    "it may be the only copy of what was in {}, which undo cannot bring back. "
    "Move it away or delete it yourself"
)


class Versions:
    """Each file that some work changed, as it was before and after, from one step to the next."""

    def __init__(self, checkpoints: Checkpoints, blobs: Blobs, lost_later: Collection[str]) -> None:
        self.changes: dict[str, tuple[Version | None, Version | None]] = {}
        self.snapshots: list[Snapshot] = []
        self.edits: dict[str, list[e.FileUse]] = {}
        self.applied: set[str] = set()  # from an attempt
        self.ignored: set[str] = set()
        self.other_branch: dict[str, str] = {}
        self.elsewhere: set[str] = set()  # of those: changed wholly on that other branch
        self._root, self._store, self._blobs = checkpoints.root, checkpoints.snapshots, blobs
        self._head = branches.head_of(self._root)
        self._refused: dict[str, str] = {}
        self._moved_in: set[str] = set()  # paths
        self._only_copies: set[str] = set()  # their content, which a later step may move on
        self._lost: set[str] = set()  # destroyed by its commands, and in no checkpoint
        self._lost_later = lost_later  # the same, of later units
        self._commands: list[CommandRun] = []
        self._held: set[str] = set()  # the content that there was at the start
        self._contents: dict[str, bytes] = {"": b""}  # a folder has none

    async def add(
        self, start: e.Checkpointed, records: Sequence[e.Record], end: e.Checkpointed
    ) -> None:
        then, now = [await self._store.load(str(mark.commit)) for mark in (start, end)]
        old, new = await self._store.files(then), await self._store.files(now)
        self.snapshots += then, now
        self.ignored.update(end.ignored)
        self._lost.update(end.lost)
        self._commands += commands_of(records, 0)
        self._held = self._held or {version.blob for version in old.values()}.union(NO_CONTENT)
        real = {journal_path(path): path for path in differences(old, new)}
        edits = writes(records)
        for name, uses in edits.items():
            self.edits.setdefault(name, []).extend(uses)
        self.applied.update(applied_in(records))
        contested = set(end.contested)
        contested.update(*(r.paths for r in records if isinstance(r, e.Restored)))
        switches = [branches.switch_between(mark.head, self._head) for mark in (start, end)]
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
            if any(switches):
                self.other_branch[name] = switches[0] or switches[1]
            if all(switches):
                self.elsewhere.add(name)
            if name not in edits and path in then.skipped:
                self._lost.add(name)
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
        return self.only_copy(path) or self._refused.get(journal_path(path), "")

    def only_copy(self, path: str) -> str:
        """Why it may hold content that is nowhere else, or nothing."""
        name, (before, after) = journal_path(path), self.changes[path]
        if after and path in self._moved_in:
            return _MOVED_IN
        if not after or after.blob in self._held or name in self._refused:
            return ""
        if self._lost and not before and name not in self.edits:
            return _BACKUP.format(listing(tuple(sorted(self._lost))))
        sources = [
            lost
            for lost in sorted(self._lost.union(self._lost_later))
            if any(run.may_copy(lost, path) for run in self._commands)
        ]
        return _BACKUP.format(listing(tuple(sources))) if sources else ""

    def is_as_before(self, path: str) -> bool:
        before = self.changes[path][0]
        is_known = before is not None or self.snapshots[0].covers(path)
        return is_known and self.is_on_disk(path, before)

    def is_on_disk(self, path: str, version: Version | None) -> bool:
        with suppress(OSError):
            return same(version_on_disk(self._root / path, path.endswith("/")), version)
        return False

    def is_exact(self, path: str, contents: dict[str, bytes]) -> bool:
        """Whether `edit` and `write`, or an attempt, account for the whole of its change."""
        if journal_path(path) in self.applied:
            return True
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

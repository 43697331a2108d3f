"""What the agent has changed in a session or a unit, file by file, as the checkpoints hold it.

Finding the files reads none of their content, so that a long list comes at once.
"""

import os
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Literal

from attrs import define, field, frozen

from skein_core import events as e
from skein_core.journal.codec import journal_path
from skein_runtime.errors import SkeinError
from skein_runtime.history.checkpoints import writes
from skein_runtime.history.ledger import Ledger
from skein_runtime.history.mover import NO_MODE, git_hash, same
from skein_runtime.history.snapshots import Snapshot, Snapshots, Version
from skein_runtime.permissions.paths import is_secret_file
from skein_runtime.store.blobs import Blobs

NO_COPY, SECRET = "no checkpoint holds it", "it may hold secrets"
IGNORED = "it is ignored, so no checkpoint holds it"
_Pair = tuple[Version | None, Version | None]
_Span = tuple[str, str]  # the commits of two checkpoints


@frozen
class FileChange:
    path: str  # as on disk
    units: tuple[int, ...]  # that changed it, in the order in which they took effect
    taken_back: bool
    before: Version | None = None
    after: Version | None = None
    withheld: str = ""  # why neither a diff nor a patch has its content

    @property
    def name(self) -> str:
        return journal_path(self.path)

    @property
    def how(self) -> Literal["new", "deleted", "changed"]:
        if bool(self.before) == bool(self.after):
            return "changed"
        return "new" if self.after else "deleted"


@frozen
class _Step:
    """One file's change from a checkpoint to the next."""

    unit: int
    seq: int  # at its end
    span: _Span | None  # None where either is missing
    edits: Sequence[e.FileUse]
    taken_back: bool = False
    ignored: bool = False


class _Unknown(Exception):
    """Nothing holds that version of a file. The message says why."""


@define
class Changes:
    unit: int | None  # None for the whole session
    snapshots: Snapshots
    _blobs: Blobs
    files: list[FileChange] = field(factory=list)
    units: list[int] = field(factory=list)  # all of the session's that changed a file
    _stored: dict[_Span, dict[str, _Pair]] = field(factory=dict)
    _from_edits: dict[str, bytes] = field(factory=dict)  # content that is not in the store
    _loaded: dict[str, Snapshot] = field(factory=dict)

    @classmethod
    async def of(
        cls, records: Sequence[e.Record], snapshots: Snapshots, blobs: Blobs, unit: int | None
    ) -> "Changes":
        """From each file's content before the agent's first change to that after its last."""
        if unit is not None and not (unit and any(record.unit == unit for record in records)):
            raise SkeinError(f"This session has no unit {unit}.")
        every, steps = _in_order_of_effect(records), dict[str, list[_Step]]()
        for name, step in every:
            if unit in (None, step.unit):
                steps.setdefault(name, []).append(step)
        changes = cls(unit, snapshots, blobs, units=sorted({step.unit for _, step in every}))
        await changes._compare({s.span for each in steps.values() for s in each if s.span})
        await changes._find(steps)
        return changes

    @classmethod
    async def of_attempt(cls, attempt: e.Attempt, snapshots: Snapshots, blobs: Blobs) -> "Changes":
        """What applying it would change."""
        changes = cls(None, snapshots, blobs)
        if attempt.changed:
            span = attempt.commits[0], attempt.commits[-1]
            await changes._compare({span})
            await changes._find({name: [_Step(0, 0, span, ())] for name in attempt.changed})
        return changes

    async def contents(self, versions: Sequence[Version | None]) -> list[bytes]:
        names = [*{version.blob for version in versions if version} - self._from_edits.keys()]
        found = dict(zip(names, await self.snapshots.read(names), strict=True))
        if None in found.values():
            raise SkeinError(f"{self.snapshots.store} is damaged, so the changes cannot be read.")
        found |= self._from_edits
        return [(found[version.blob] if version else None) or b"" for version in versions]

    async def size(self, version: Version) -> int:
        if version.blob in self._from_edits:
            return len(self._from_edits[version.blob])
        return int(await self.snapshots.git("cat-file", "-s", version.blob))

    async def _compare(self, spans: set[_Span]) -> None:
        """Find the files that differ over each span that is still in the store."""
        commits = {commit for span in spans for commit in span}
        if not (commits and (self.snapshots.store / "HEAD").exists()):
            return
        asked = "".join(f"{commit}\n" for commit in commits).encode()
        kept = (await self.snapshots.git("cat-file", "--batch-check", feed=asked)).decode()
        gone = {line.split()[0] for line in kept.splitlines() if line.endswith("missing")}
        self._stored = {span: {} for span in spans if gone.isdisjoint(span)}
        asked = "".join(f"{end} {start}\n" for start, end in self._stored).encode()
        compare = "diff-tree", "--stdin", "--always", "-r", "-z"
        output = await self.snapshots.git(*compare, feed=asked)
        fields, tables = iter(os.fsdecode(output).split("\0")[:-1]), iter(self._stored.values())
        files: dict[str, _Pair] = {}
        for row in fields:
            if row.startswith(":"):
                old_mode, new_mode, old, new, _ = row[1:].split()
                files[next(fields)] = _version(old_mode, old), _version(new_mode, new)
            else:  # the commit that the next rows belong to
                files = next(tables)

    async def _find(self, steps: dict[str, list[_Step]]) -> None:
        root = self.snapshots.root
        pairs = [each for files in self._stored.values() for each in files.items()]
        real = {journal_path(path): path for path, _ in pairs}
        # Known by their content too, since a command may have copied or renamed one.
        secrets = {v.blob for path, pair in pairs if is_secret_file(root / path) for v in pair if v}
        secrets.discard(git_hash(b""))
        for name, every in sorted(steps.items()):
            path = real.get(name, name)
            every = [step for step in every if not await self._is_same_to_git(path, step)]
            standing = [step for step in every if not step.taken_back]
            if not (counted := standing or every):
                continue
            known = path, tuple(dict.fromkeys(step.unit for step in counted)), not standing
            try:
                before = await self._version(path, counted[0], 0)
                after = await self._version(path, counted[-1], 1)
            except _Unknown as why:
                self.files.append(FileChange(*known, withheld=str(why)))
                continue
            if not same(before, after):
                copied = any(version.blob in secrets for version in (before, after) if version)
                withheld = SECRET if copied or is_secret_file(root / path) else ""
                self.files.append(FileChange(*known, before, after, withheld))

    async def _is_same_to_git(self, path: str, step: _Step) -> bool:
        """As after an edit and its reverse, or a change of a mode that git does not keep."""
        if step.span not in self._stored or not step.span or path in self._stored[step.span]:
            return False
        ends = [await self._snapshot(commit) for commit in step.span]
        return not step.ignored and all(snapshot.covers(path) for snapshot in ends)

    async def _version(self, path: str, step: _Step, side: int) -> Version | None:
        """Before the step (side 0) or after it (1)."""
        why = IGNORED if step.ignored else NO_COPY
        if step.span and step.span in self._stored:
            pair = self._stored[step.span].get(path)
            if pair and pair[side]:
                return pair[side]
            if not side and step.edits and step.edits[0].before is None:
                return None  # `write` made it, which spares loading the snapshot
            snapshot = await self._snapshot(step.span[side])
            if snapshot.covers(path) and (pair or not step.edits):
                return None
            if not step.ignored and path in snapshot.skipped:
                why = f"{NO_COPY} ({snapshot.skipped[path]})"
        if step.ignored or not step.edits:
            raise _Unknown(why)
        if (digest := step.edits[-1].digest if side else step.edits[0].before) is None:
            return None
        try:
            content = self._blobs.get(digest)
        except OSError:
            raise _Unknown(why) from None
        self._from_edits[blob := git_hash(content)] = content
        return Version(NO_MODE, blob)

    async def _snapshot(self, commit: str) -> Snapshot:
        if commit not in self._loaded:
            self._loaded[commit] = await self.snapshots.load(commit)
        return self._loaded[commit]


def _in_order_of_effect(records: Sequence[e.Record]) -> list[tuple[str, _Step]]:
    """Each step with its file's name. A redo can put an earlier unit's change on a later one's."""
    redos = (r for r in records if isinstance(r, e.Restored) and r.direction == "redo")
    redone = {(name, redo.target): redo.seq for redo in redos for name in redo.paths}

    def took_effect(named: tuple[str, _Step]) -> int:
        name, step = named
        return max(step.seq, redone.get((name, step.unit), 0))

    return sorted(_steps(records), key=took_effect)


def _steps(records: Sequence[e.Record]) -> Iterator[tuple[str, _Step]]:
    for work in Ledger(records).works:
        for step in work.steps:
            if step.end is None:  # the unit is at work, and has no checkpoint of these yet
                own = (record for record in reversed(records) if record.unit == work.unit)
                latest = [*takewhile(lambda record: not isinstance(record, e.Checkpointed), own)]
                for name, uses in writes(reversed(latest)).items():
                    yield name, _Step(work.unit, records[-1].seq, None, uses)
                continue
            start, end = step.start and step.start.commit, step.end.commit
            span, edits = (start, end) if start and end else None, writes(step.records)
            ignored = set(step.end.ignored)
            files = (name for name in step.end.changed if not name.endswith("/"))
            for name in {*files, *ignored, *edits}:
                facts = edits.get(name, ()), name in work.taken_back, name in ignored
                yield name, _Step(work.unit, step.end.seq, span, *facts)


def _version(mode: str, blob: str) -> Version | None:
    return Version(int(mode, 8), blob) if int(mode, 8) else None

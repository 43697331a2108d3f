"""Checkpoints: the files at one moment, and which of the changes since the last are the agent's."""

import os
import stat
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from attrs import define, field

from skein_core import events as e
from skein_core.journal.codec import journal_path
from skein_core.state import may_change_files
from skein_runtime.diagnostics import log
from skein_runtime.errors import SkeinError
from skein_runtime.history import authorship, branches, neighbours, unit_diff
from skein_runtime.history.left_out import LeftOut, unsaveable
from skein_runtime.history.places import crash_marker_of
from skein_runtime.history.scan import TooLarge, change_time, lineage, parent
from skein_runtime.history.snapshots import HoldsHome, Snapshot, Snapshots, Version
from skein_runtime.permissions.deny import Denials
from skein_runtime.permissions.paths import is_secret_file
from skein_runtime.store.blobs import digest

_FAILURES = (SkeinError, OSError)

ANOTHER_SKEIN = (
    "Another Skein has session {} open on these files. "
    "Undo leaves its changes alone, and refuses a file that both of you change."
)
SWITCHED = "While the unit ran, {}. Undo carries no file from one to the other."


@define
class _Changes:
    """What the agent changed between two checkpoints, as `Checkpointed` names it."""

    changed: set[str] = field(factory=set)
    contested: set[str] = field(factory=set)
    moved_in: set[str] = field(factory=set)


class Checkpoints:
    def __init__(self, root: Path, denials: Denials | None = None) -> None:
        self.snapshots = Snapshots(root)
        self._denials = denials or Denials(root)
        self.root = self.snapshots.root
        self.crash_marker = crash_marker_of(root)
        self._off_reason = ""  # why checkpoints are off for the rest of the session
        self._warned: set[str] = set()
        self._left_out = LeftOut(self.snapshots, self.crash_marker)
        self._in_a_copy = False  # which no other Skein writes to

    async def for_a_copy(self, own: Path) -> None:
        """The workspace is an attempt's side copy, which keeps its index in `own`."""
        self._in_a_copy = True
        await self.snapshots.for_a_copy(own)

    async def take(
        self, records: Sequence[e.Record], show: Callable[[str], None] = lambda _: None
    ) -> tuple[e.Record, ...]:
        """Any warnings, then the checkpoint that follows a unit's `records`."""
        marks = [(i, r) for i, r in enumerate(records) if isinstance(r, e.Checkpointed)]
        taken = [(i, r) for i, r in marks if r.commit]
        head = branches.head_of(self.root)
        told = self._news(records, marks[-1][1] if marks else None, head)
        changes = _Changes()
        gone: list[e.Warned] = []
        ignored: tuple[str, ...] = ()
        lost: tuple[str, ...] = ()
        try:
            now = await self.snapshot(show)
            if taken:
                index, previous = taken[-1]
                ignored, lost, gone = await self._left_out.changed(records, index, now)
                changes = await self._changes(previous, records[index:], now, ignored)
                every = changes.changed.union(*(mark.changed for _, mark in marks))
                diff = await unit_diff.between(
                    self.snapshots, str(taken[0][1].commit), now, every, records, self._withholds
                )
            else:  # their earlier content is unknown
                changes.changed = changes.contested = set(writes(records))
                diff = unit_diff.of_edits(records, changes.changed, self._withholds)
        except _FAILURES as error:
            log.info("checkpoint_failed", error=repr(error))
            changed = set(writes(records[marks[-1][0] :] if marks else records))
            if taken:
                changed |= await self._touched(taken[-1][1], records[taken[-1][0] :])
            diff = unit_diff.of_edits(records, changed.union(writes(records)), self._withholds)
            text = f"Undo is off: {journal_path(str(error)).rstrip('.')}. "
            text += "Receipts may miss files that commands change."
            told += map(e.Warned, self._not_yet_warned([text]))
            return (*told, e.Checkpointed(None, changed=_names(changed), diff=diff, head=head))
        names = _names(changes.changed), _names(changes.contested)
        checkpoint = e.Checkpointed(
            now.commit, now.tree, *names, diff, ignored, _names(changes.moved_in), head, lost
        )
        gone = [] if self._in_a_copy else gone  # there, the real files are still whole
        return (*told, *self._left_out.warnings(now), *gone, checkpoint)

    async def fingerprint(self) -> str | None:
        with suppress(*_FAILURES):
            return (await self.snapshot()).tree
        return None

    async def export(self, commit: str, into: Path) -> None:
        """Write the files of a checkpoint into an empty or new folder."""
        snapshot = await self.snapshots.load(commit)
        try:
            if into.exists() and any(into.iterdir()):
                raise SkeinError(f"{into} is not empty. Name an empty or a new folder.")
            for path in snapshot.folders:
                (into / path).mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory() as scratch:
                index, prefix = Path(scratch, "index"), f"--prefix={into.resolve()}/"
                await self.snapshots.git("read-tree", commit, index=index)
                await self.snapshots.git("checkout-index", "--all", prefix, index=index)
            for path, version in (await self.snapshots.files(snapshot)).items():
                if not stat.S_ISLNK(version.mode):
                    (into / path).chmod(stat.S_IMODE(version.mode))
        except OSError as error:
            raise SkeinError(f"Cannot write the files into {into}: {error.strerror}.") from error

    async def content(self, commit: str, path: str) -> bytes | None:
        """A file as of a checkpoint, or None where the checkpoint does not hold it."""
        files = await self.snapshots.files(await self.snapshots.load(commit))
        found = [
            v.blob
            for name, v in files.items()
            if v.blob and journal_path(name) == journal_path(path)
        ]
        return next(iter(await self.snapshots.read(found)), None)

    async def snapshot(self, show: Callable[[str], None] = lambda _: None) -> Snapshot:
        if not self._off_reason:
            try:
                return await self.snapshots.take(show)
            except HoldsHome as error:
                self._off_reason = f"{error}. Start Skein in a project's folder"
            except TooLarge as error:
                self._off_reason = (
                    f"{error}. Start Skein in a smaller folder, or ignore more in .gitignore"
                )
            except FileNotFoundError as error:
                if error.filename != "git":
                    raise
                self._off_reason = "git is not on PATH. Install it"
        raise SkeinError(self._off_reason)

    def _withholds(self, name: str) -> bool:
        """Whether the file stays out of a checkpoint's diff, which the model may get to see."""
        return is_secret_file(self.root / name) or self._denials.hides("read", self.root / name)

    def _not_yet_warned(self, texts: Iterable[str]) -> list[str]:
        new = sorted(set(texts) - self._warned)
        self._warned.update(new)
        return new

    def _news(
        self, records: Sequence[e.Record], previous: e.Checkpointed | None, head: e.Head | None
    ) -> list[e.Warned]:
        """Of another Skein as a unit starts to write, and later of a switch of branch."""
        if previous is None:
            others = [] if self._in_a_copy else neighbours.open_beside(self.root, records)
            return [*map(e.Warned, self._not_yet_warned(map(ANOTHER_SKEIN.format, others)))]
        switch = branches.switch_between(previous.head, head)
        return [e.Warned(SWITCHED.format(switch))] if switch else []

    async def _changes(
        self,
        previous: e.Checkpointed,
        records: Sequence[e.Record],
        now: Snapshot,
        ignored: Sequence[str],
    ) -> _Changes:
        edits = writes(records)
        commands = list(authorship.commands_of(records, change_time(self.crash_marker)))
        applied = authorship.applied_in(records)
        if not edits and (not (commands or applied) or previous.commit == now.commit):
            return _Changes()
        then = await self.snapshots.load(str(previous.commit))
        old, new = await self.snapshots.files(then), await self.snapshots.files(now)
        paths = differences(old, new) | (unsaveable(then) ^ unsaveable(now))
        since = authorship.nanoseconds(previous.at)

        def during(runs: list[authorship.CommandRun]) -> set[str]:
            attribution = authorship.Attribution(self.root, runs, since, then)
            return attribution.changed_by_commands(paths, old, new)

        async def digests(path: str) -> tuple[str | None, str | None]:
            return await self._digest_in(then, old, path), await self._digest_in(now, new, path)

        contested = set()
        if (by_commands := during(commands)) and not self._in_a_copy:
            others = neighbours.Neighbours(self.root, records, since)
            in_their_time = during(others.commands) if others.commands else set()
            for path in by_commands.copy():
                if uses := others.edits.get(journal_path(path)):
                    alone = await digests(path) == (uses[0].before, uses[-1].digest)
                    owner = "theirs" if alone else "both"
                else:
                    owner = others.owner(path, commands, path in in_their_time)
                if owner == "theirs":
                    by_commands.remove(path)
                elif owner == "both":
                    contested.add(journal_path(path))

        real = {journal_path(path): path for path in paths}
        for name, uses in edits.items():
            start, end = await digests(path := real.get(name, name))
            if authorship.changed_by_others(records, name, start) or (
                end not in (uses[-1].digest, authorship.UNKNOWN) and path not in by_commands
            ):
                contested.add(name)

        changed = by_commands | {real.get(name, name) for name in edits}
        for name in applied.keys() & real.keys():
            changed.add(path := real[name])
            if applied[name] != (new[path].blob if path in new else None):
                contested.add(name)
        moved_in = set()
        if commands:
            left_out = (*ignored, *unsaveable(then))
            gone = [path for path in left_out if not os.path.lexists(self.root / path)]
            held = {version.blob for version in old.values()}.union(authorship.NO_CONTENT)
            suspects = [
                path
                for path in changed & new.keys()
                if new[path].blob not in held
                if authorship.was_moved_in(
                    self.root, path, commands, gone, edited=journal_path(path) in edits
                )
            ]
            # What `edit` and `write` made from nothing, or from a file that a checkpoint holds.
            made = {u[-1].digest for p, u in edits.items() if not u[0].before or p in old}
            contents = await self.snapshots.read([new[path].blob for path in suspects])
            for path, content in zip(suspects, contents, strict=True):
                if digest(content or b"") not in made:
                    moved_in.add(journal_path(path))
        return _Changes(set(map(journal_path, changed)), contested, moved_in)

    async def _touched(self, previous: e.Checkpointed, records: Sequence[e.Record]) -> set[str]:
        """With no new snapshot: what commands changed in the folders of the last one."""
        commands = list(authorship.commands_of(records, change_time(self.crash_marker)))
        with suppress(*_FAILURES):
            then = await self.snapshots.load(str(previous.commit))
            old = await self.snapshots.files(then)
            since = authorship.nanoseconds(previous.at)
            touched = authorship.Attribution(self.root, commands, since, then).touched(old)
            return set(map(journal_path, touched))
        return set()

    async def _digest_in(
        self, snapshot: Snapshot, files: dict[str, Version], path: str
    ) -> str | None:
        if path not in files:
            return None if snapshot.covers(path) else authorship.UNKNOWN
        (content,) = await self.snapshots.read([files[path].blob])
        return digest(content or b"")


def writes(records: Iterable[e.Record]) -> dict[str, list[e.FileUse]]:
    """What `edit` and `write` did, by path."""
    uses: dict[str, list[e.FileUse]] = {}
    for record in records:
        if isinstance(record, e.Observed) and record.file and may_change_files(record):
            uses.setdefault(journal_path(record.file.path), []).append(record.file)
    return uses


def differences(old: dict[str, Version], new: dict[str, Version]) -> set[str]:
    """The paths that differ, without the folders that only came or went with their files."""
    paths = {path for path in old.keys() | new.keys() if old.get(path) != new.get(path)}
    over = {f"{folder}/" for path in paths for folder in lineage(parent(path.rstrip("/")))}
    return paths - (over & (old.keys() ^ new.keys()))


def _names(names: set[str]) -> tuple[str, ...]:
    return tuple(sorted(names))

"""Checkpoints: the files at one moment, and which of the changes since the last are the agent's."""

import os
import re
import stat
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import anyio

from skein_core import events as e
from skein_core.journal.codec import journal_path
from skein_core.state import may_change_files
from skein_runtime.diagnostics import log
from skein_runtime.errors import SkeinError
from skein_runtime.history import authorship
from skein_runtime.history.left_out import LeftOut, unsaveable
from skein_runtime.history.scan import TooLarge, change_time, lineage, parent
from skein_runtime.history.snapshots import Snapshot, Snapshots, Version
from skein_runtime.permissions.paths import is_secret_file
from skein_runtime.store.blobs import digest

MAX_DIFF_CHARACTERS = 60_000
MAX_DIFF_FILES = 150

_FAILURES = (SkeinError, OSError, anyio.BrokenResourceError)


class Checkpoints:
    def __init__(self, root: Path) -> None:
        self.snapshots = Snapshots(root)
        self.root = self.snapshots.root
        self.crash_marker = self.snapshots.store / "died"  # touched if Skein dies while it works
        self._off_reason = ""  # why checkpoints are off for the rest of the session
        self._warned: set[str] = set()
        self._left_out = LeftOut(self.snapshots)

    async def take(
        self, records: Sequence[e.Record], show: Callable[[str], None] = lambda _: None
    ) -> tuple[e.Record, ...]:
        """Any warnings, then the checkpoint that follows a unit's `records`."""
        marks = [(i, r) for i, r in enumerate(records) if isinstance(r, e.Checkpointed)]
        taken = [(i, r) for i, r in marks if r.commit]
        gone: list[e.Warned] = []
        ignored: tuple[str, ...] = ()
        try:
            now = await self._snapshot(show)
            if taken:
                index, previous = taken[-1]
                changed, contested = await self._changes(previous, records[index:], now)
                ignored, gone = await self._left_out.changed(previous, records[index:], now)
                every = changed.union(*(mark.changed for _, mark in marks))
                diff = await self._diff(str(taken[0][1].commit), now, every, records)
            else:
                changed = contested = set(writes(records))  # their earlier content is unknown
                diff = _fit_diffs(_edit_diffs(records, changed))
        except _FAILURES as error:
            log.info("checkpoint_failed", error=repr(error))
            recent = records[marks[-1][0] :] if marks else records
            diff = _fit_diffs(_edit_diffs(records, writes(records)))
            text = f"Undo is off: {journal_path(str(error) or 'git ended early').rstrip('.')}. "
            text += "Receipts cannot list the files that commands change."
            warnings = [e.Warned(text) for text in self._not_yet_warned([text])]
            edited = tuple(sorted(writes(recent)))
            return (*warnings, e.Checkpointed(None, changed=edited, diff=diff))
        names = tuple(sorted(changed)), tuple(sorted(contested))
        checkpoint = e.Checkpointed(now.commit, now.tree, *names, diff, ignored)
        return (*self._left_out.warnings(now), *gone, checkpoint)

    async def fingerprint(self) -> str | None:
        with suppress(*_FAILURES):
            return (await self._snapshot()).tree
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

    async def _snapshot(self, show: Callable[[str], None] = lambda _: None) -> Snapshot:
        if not self._off_reason:
            try:
                return await self.snapshots.take(show)
            except TooLarge as error:
                self._off_reason = (
                    f"{error}. Start Skein in a smaller folder, or ignore more in .gitignore"
                )
            except FileNotFoundError as error:
                if error.filename != "git":
                    raise
                self._off_reason = "git is not on PATH. Install it"
        raise SkeinError(self._off_reason)

    def _not_yet_warned(self, texts: Iterable[str]) -> list[str]:
        new = sorted(set(texts) - self._warned)
        self._warned.update(new)
        return new

    async def _changes(
        self, previous: e.Checkpointed, records: Sequence[e.Record], now: Snapshot
    ) -> tuple[set[str], set[str]]:
        """What the agent changed since `previous`, and which of those somebody else changed too."""
        edits = writes(records)
        commands = list(authorship.commands_of(records, change_time(self.crash_marker)))
        if not edits and (not commands or previous.commit == now.commit):
            return set(), set()
        then = await self.snapshots.load(str(previous.commit))
        old, new = await self.snapshots.files(then), await self.snapshots.files(now)
        paths = differences(old, new) | (unsaveable(then) ^ unsaveable(now))
        since = authorship.nanoseconds(previous.at)
        attribution = authorship.Attribution(self.root, commands, since, then)
        by_commands = set(map(journal_path, attribution.changed_by_commands(paths, old, new)))

        contested = set()
        real = {journal_path(path): path for path in paths}
        for name, uses in edits.items():
            path = real.get(name, name)
            start = await self._digest_in(then, old, path)
            end = await self._digest_in(now, new, path)
            if authorship.changed_by_others(records, name, start) or (
                end not in (uses[-1].digest, authorship.UNKNOWN) and name not in by_commands
            ):
                contested.add(name)
        return by_commands | edits.keys(), contested

    async def _digest_in(
        self, snapshot: Snapshot, files: dict[str, Version], path: str
    ) -> str | None:
        if path not in files:
            return None if snapshot.covers(path) else authorship.UNKNOWN
        (content,) = await self.snapshots.read([files[path].blob])
        return digest(content or b"")

    async def _diff(
        self, first: str, now: Snapshot, names: set[str], records: Sequence[e.Record]
    ) -> str:
        if not names:
            return ""
        then = await self.snapshots.load(first)
        compare = ("-c", "core.bigFileThreshold=1m", "--literal-pathspecs", "diff-tree", "-r")
        output = await self.snapshots.git(*compare, "-z", first, now.commit)
        fields = os.fsdecode(output).split("\0")
        blobs = {
            p: set(a.split()[2:4]) - {"0" * 40}
            for a, p in zip(fields[::2], fields[1::2], strict=False)
        }
        secret = {
            blob for path in blobs if is_secret_file(self.root / path) for blob in blobs[path]
        }
        paths = [p for p in blobs if journal_path(p) in names and then.covers(p) and now.covers(p)]
        # Hide the folders over a secret too: to git, a folder's name means all that it holds.
        hidden = {part for path in blobs if blobs[path] & secret for part in lineage(path)}
        shown = [path for path in paths if path not in hidden][:MAX_DIFF_FILES]
        parts = []
        if shown:
            patch = await self.snapshots.git(*compare, "-pM", first, now.commit, "--", *shown)
            parts = re.split(r"(?<=\n)(?=diff --git )", patch.decode(errors="backslashreplace"))
        parts += [_placeholder(journal_path(path)) for path in sorted(set(paths) - set(shown))]
        outside = {name for name in names if not (then.covers(name) and now.covers(name))}
        return _fit_diffs(parts + _edit_diffs(records, outside))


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


def _placeholder(name: str) -> str:
    return f"{name}: changed, not shown\n"


def _edit_diffs(records: Sequence[e.Record], names: Iterable[str]) -> list[str]:
    """For files that no checkpoint holds: the diffs that `edit` and `write` showed."""
    diffs = dict.fromkeys(sorted(names), "")
    for record in records:
        if isinstance(record, e.Observed) and record.file and record.diff:
            name = journal_path(record.file.path)
            if name in diffs and not is_secret_file(Path(name)):
                diffs[name] += record.diff.removesuffix("\n") + "\n"
    return [diff or _placeholder(name) for name, diff in diffs.items()]


def _fit_diffs(parts: list[str]) -> str:
    """Give each file's diff an equal share of the room, and what a short one leaves to the rest."""
    more = len(parts) - 2 * MAX_DIFF_FILES
    parts, room = parts[: 2 * MAX_DIFF_FILES], MAX_DIFF_CHARACTERS
    for done, index in enumerate(sorted(range(len(parts)), key=lambda i: len(parts[i]))):
        part, share = parts[index], room // (len(parts) - done)
        if len(part) > share:
            kept = part[: share - 40].rpartition("\n")[0]
            parts[index] = f"{kept}\n[{len(part) - len(kept):,} more characters]\n"
        room -= len(parts[index])
    return "".join(parts) + (f"[{more:,} more files]\n" if more > 0 else "")

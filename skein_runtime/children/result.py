"""What an attempt has changed, read from its copy and kept as two snapshots: before and after."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from anyio.to_thread import run_sync
from attrs import Factory, define
from msgspec.structs import replace

from skein_core import events as e
from skein_core.evidence import inline
from skein_core.evidence.conventions import role_of
from skein_core.evidence.trial_files import is_compiled
from skein_core.evidence.untestable import is_only_prose
from skein_core.journal.codec import disk_path, journal_path
from skein_core.journal.reading import JournalError, read_journal
from skein_runtime.children.copies import Copy
from skein_runtime.errors import SkeinError
from skein_runtime.history import scan
from skein_runtime.history.by_products import is_by_product
from skein_runtime.history.git_store import Objects
from skein_runtime.history.ignored import folded
from skein_runtime.history.paths import change_time, folders_over
from skein_runtime.history.restore import version_on_disk
from skein_runtime.history.snapshot import Snapshot
from skein_runtime.history.snapshots import Snapshots

GIT_WORK = ".git (a commit, branch, tag or stash)"
UNREADABLE = "Its files cannot be read whole: {cause}. Its copy is kept in {folder}."


async def with_its_files(attempt: e.Attempt, copy: Copy, snapshots: Snapshots) -> e.Attempt:
    try:
        return await _with_its_files(attempt, copy, snapshots)
    except (SkeinError, JournalError, OSError) as error:
        cause = journal_path(str(error)).rstrip(".")
        return replace(attempt, unreadable=UNREADABLE.format(cause=cause, folder=copy.folder))


async def _with_its_files(attempt: e.Attempt, copy: Copy, snapshots: Snapshots) -> e.Attempt:
    header, *records = await run_sync(read_journal, copy.folder.parent)
    own = [record for record in records if record.at >= header.at]
    if not (marks := [record for record in own if isinstance(record, e.Checkpointed)]):
        return attempt  # it has only read
    if not marks[0].commit:
        raise SkeinError("no snapshot of its start could be taken")
    reader = _Reader(
        copy,
        snapshots.root,
        start=await snapshots.load(marks[0].commit),
        end=await snapshots.load(marks[-1].commit) if marks[-1].commit else None,
        began_ns=int(header.at.timestamp() * 10**9),
        written={
            disk_path(record.file.path)
            for record in own
            if isinstance(record, e.Observed) and record.file and record.file.wrote
        },
    )
    await run_sync(reader.read)
    commits = [await snapshots.keep(side, reader.objects) for side in (reader.old, reader.new)]
    counts = await snapshots.store.git("diff-tree", "-r", "-z", "--numstat", *commits)
    rows = (row.split("\t", 2) for row in os.fsdecode(counts).split("\0")[:-1])
    # A binary file has dashes for counts, and counts as two lines.
    lines = {path: sum(int(n.replace("-", "1")) for n in both) for *both, path in rows}
    lines = {path: n for path, n in lines.items() if reader.is_held(path)}
    return replace(
        attempt,
        changed=tuple(map(journal_path, reader.changed)),
        left_out=tuple(map(journal_path, folded(reader.left_out) + sorted(reader.beyond))),
        commits=tuple(commits),
        lines=sum(lines.values()),
        code_lines=sum(reader.code_lines(path, n) for path, n in lines.items()),
    )


@define
class _Reader:
    """Paths count from the workspace, and that of a folder ends in a slash."""

    copy: Copy
    root: Path
    start: Snapshot  # the attempt's own first and last
    end: Snapshot | None
    began_ns: int
    written: set[str]  # with `edit` or `write`

    old: dict[str, e.Version] = Factory(dict)
    new: dict[str, e.Version] = Factory(dict)
    objects: Objects = Factory(Objects)  # the contents of both
    changed: list[str] = Factory(list)
    left_out: set[str] = Factory(set)  # but for what nobody would miss
    beyond: set[str] = Factory(set)  # the same, outside the workspace's files
    _places: dict[str, Path | None] = Factory(dict)  # in the copy
    _size: int = 0

    def read(self) -> None:
        self._places = dict(self._in_the_workspace())
        skipped = {path for path in self._places if not self._arrives(path)}
        for path in sorted(self._places.keys() - skipped):
            self._take(path)
        moved = [*self._moved_among(skipped)]
        for path in moved:
            self._take(path)
        told = (path for path in skipped.difference(moved) if not path.endswith("/"))
        told = (path for path in told if self._places[path] or (self.root / path).is_file())
        self.left_out = {path for path in told if not self._comes_with_a_run(path)}
        over = folders_over(self.changed)
        for path in over - self.old.keys() - self.new.keys():
            self._take(path)
        # A folder that comes or goes with its files is no change of its own.
        is_kept = self.old.keys() & self.new.keys()
        self.changed = sorted({path for path in self.changed if path not in over - is_kept})

    def is_held(self, path: str) -> bool:
        """Whether it is part of the project, and not ignored."""
        if path in self.start.files or (self.end and path in self.end.files):
            return True
        is_junk = is_by_product(path, "installed", "in_a_cache")
        return not (self.end or is_junk) and self.start.covers(path)

    def code_lines(self, path: str, lines: int) -> int:
        if role_of(path) != "code" or is_only_prose([path]) or is_by_product(path, "test_output"):
            return 0
        blobs = (side[path].blob for side in (self.old, self.new) if path in side)
        texts = (self.objects[b][1].decode(errors="replace") for b in blobs if b in self.objects)
        tests = [inline.split(path, text).tests.count("\n") for text in texts]
        return max(0, lines - abs(sum(tests[-1:]) - sum(tests[:-1])))

    def _in_the_workspace(self) -> Iterator[tuple[str, Path | None]]:
        for real, place in self.copy.changes().items():
            path = os.path.relpath(real, self.root)
            is_folder = bool(place and stat.S_ISDIR(place.lstat().st_mode))
            if ".git" in path.split("/") or not real.is_relative_to(self.root):
                self._note_beyond(real, path, is_folder)
            elif real != self.root:
                yield path, None if is_folder else place
                yield f"{path}/", place if is_folder else None

    def _note_beyond(self, real: Path, path: str, is_folder: bool) -> None:
        if is_folder or self._comes_with_a_run(path):
            return
        if not any(name.endswith(".git") for name in path.split("/")):
            self.beyond.add(path)
        elif real.name in ("HEAD", "packed-refs") or "refs" in path.split("/"):
            self.beyond.add(GIT_WORK)

    def _arrives(self, path: str) -> bool:
        """All does, but what tools make again, and the user's own logs and databases."""
        place, real = self._places[path], self.root / path
        if path in self.written or self.is_held(path):
            return True
        if is_by_product(path, "installed") or self._comes_with_a_run(path):
            return False
        if not place:
            return True
        is_special = not (place.is_symlink() or place.is_dir() or place.is_file())
        is_log = is_by_product(path, "log")
        is_in_use = is_log or _first_bytes(real).startswith(b"SQLite format 3\0")
        return not (is_special or (is_in_use and real.is_file()))

    def _comes_with_a_run(self, path: str) -> bool:
        """Of tests or of a build, so that nobody misses it."""
        place, real = self._places.get(path), self.root / path
        is_output = place and (
            is_compiled(_first_bytes(place)) or (is_by_product(path, "log") and real.exists())
        )
        is_journal = place and scan.is_sqlite_journal(bytes(place))
        return bool(is_by_product(path, "in_a_cache", "built") or is_output or is_journal)

    def _moved_among(self, skipped: set[str]) -> Iterator[str]:
        """Those with the content of a file that the attempt deleted or replaced."""
        stays = {version.blob for version in self.new.values()}
        gone = {version.blob for version in self.old.values()} - stays
        sizes = {len(self.objects[blob][1]) for blob in gone & self.objects.keys()} - {0}
        for path in sorted(skipped) if sizes else ():
            if (place := self._places[path]) and place.lstat().st_size in sizes:
                version = version_on_disk(place.parent, place.name)
                if version and version.blob in gone:
                    yield path

    def _take(self, path: str) -> None:
        real = self.root / path
        is_folder, is_there = path.endswith("/"), os.path.realpath(real.parent) == str(real.parent)
        if is_folder or (is_there and 0 < change_time(real) < self.began_ns):
            old = self._version(path, real) if is_there else None
        else:  # if the user has saved it meanwhile, it is no longer as the attempt found it
            old = self.start.files.get(path)
        place = self._places.get(path, real if old else None)
        new: e.Version | None
        if not place and path not in self._places:  # a new folder that came with a moved file
            new = e.Version(stat.S_IFDIR | 0o755)
        else:
            new = self._version(path, place) if place else None
        if old != new:
            self.changed.append(path)
        if old != new or is_folder:
            self.old |= {path: old} if old else {}
            self.new |= {path: new} if new else {}

    def _version(self, path: str, place: Path) -> e.Version | None:
        version = version_on_disk(place.parent, place.name + "/" * path.endswith("/"))
        if not version or path.endswith("/"):
            return version
        if not version.blob:
            limit = scan.MAX_FILE_BYTES // 2**20
            raise SkeinError(f"{place} is over {limit} MiB, or no regular file. Move that away")
        content = os.readlink(bytes(place)) if place.is_symlink() else place.read_bytes()
        if b"\0" not in content:
            content = os.fsencode(self.copy.outward(os.fsdecode(content)))
        self._size += len(content)
        if self._size > scan.MAX_BYTES:
            raise SkeinError(f"they hold over {scan.MAX_BYTES // 2**20:,} MiB")
        return e.Version(version.mode, self.objects.add(content))


def _first_bytes(file: Path) -> bytes:
    with suppress(OSError):
        if stat.S_ISREG(file.lstat().st_mode):
            with file.open("rb") as opened:
                return opened.read(16)
    return b""

"""Finding the files that a snapshot should hold, without listing every folder each time.

git's index says which known files changed, and a folder's change time says whether it has new ones.
Only such folders are listed again. The walk is not left to git, which stops at nested repositories.
"""

import os
import stat
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from operator import attrgetter
from pathlib import Path

from anyio.from_thread import check_cancelled
from anyio.to_thread import run_sync
from attrs import frozen
from msgspec import Struct

from skein_runtime.errors import SkeinError

MAX_NAMES = 100_000  # of files and folders; an ignored folder counts as one
MAX_BYTES = 2**30
MAX_FILE_BYTES = 10 * 2**20
SETTLED_NS = 2 * 10**9  # git compares whole seconds, so a younger change may hide the next one
IGNORED = "ignored"
BUSY = "it keeps changing"

_NEVER_HELD = {".git", ".ssh", ".gnupg"}  # whatever the ignore rules say

# By folder: its change time, and that of the newest ignore file that applies to it.
Stamps = dict[str, tuple[int, int]]
Git = Callable[..., Awaitable[bytes]]  # `Snapshots.git`


class TooLarge(SkeinError):
    """The workspace is past a limit."""


class Folder(Struct, omit_defaults=True):
    mode: int
    names: int = 0
    size: int = 0
    subfolders: list[str] = []
    modes: dict[str, int] = {}  # those that git would not bring back, by path
    skipped: dict[str, str] = {}  # the reason, by path


@frozen
class _Repository:
    """Where the user's repository says what is ignored and what is tracked. Only ever read."""

    top: Path
    index: Path | None = None
    exclude: Path | None = None


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def lineage(path: str) -> Iterator[str]:
    """A path and the folders over it, nearest first, without the root."""
    while path:
        yield path
        path = parent(path)


def change_time(path: str | Path | None) -> int:
    try:
        return os.lstat(path).st_ctime_ns if path else 0
    except OSError:
        return 0


def is_journal(place: str) -> bool:
    """Whether it is SQLite's for the file beside it. Brought back alone, it would damage that."""
    return place.endswith(("-journal", "-shm")) and os.path.isfile(place.rpartition("-")[0])


class Scan:
    """One pass over the folders, a level at a time, so that one git call judges a whole level."""

    def __init__(
        self,
        root: Path,
        git: Git,
        own: set[str],
        folders: dict[str, Folder],
        stamps: Stamps,
        say: Callable[[str], None],
    ) -> None:
        """`folders` and `stamps` are the last scan's. Skein's `own` folders are left out."""
        self.folders: dict[str, Folder] = {}
        self.stamps: Stamps = {}
        self.index_stamp = 0
        self.listed: set[str] = set()
        self.files: dict[str, tuple[int, int]] = {}  # in the listed folders: size, change time
        self._say, self._names = say, 0
        self._git, self.root = git, root
        self._old_folders, self._old_stamps = folders, stamps
        self._own = {os.path.relpath(folder, self.root) for folder in own}
        self._repository = _repository(self.root)
        self._tracked: set[str] | None = None
        self._settled = time.time_ns() - SETTLED_NS

    async def run(self, old_index_stamp: int) -> None:
        if self._repository.top != self.root and await self._ignored(["."]):
            self._repository = _Repository(self.root)  # that repository ignores the workspace
        touched = split_names(await self._git("diff-files", "--name-only", "-z", top=self.root))
        self.index_stamp = change_time(self._repository.index)
        if self.index_stamp != old_index_stamp:
            touched += [*await self._tracked_though_ignored(), ""]
        stale = set(map(parent, touched))
        above = [
            p / ".gitignore" for p in self.root.parents if p.is_relative_to(self._repository.top)
        ]
        level = {"": max(map(change_time, [self._repository.exclude, *above]))}
        while level:
            await self._classify(await run_sync(self._visit, level, stale))
            level = {s: self.stamps[p][1] for p in level for s in self.folders[p].subfolders}
        await run_sync(self.measure, [*self.files])  # last, so that too many are refused sooner
        if sum(folder.size for folder in self.folders.values()) > MAX_BYTES:
            raise TooLarge(f"the workspace holds over {MAX_BYTES // 2**20:,} MiB")
        self.stamps = {path: at for path, at in self.stamps.items() if max(at) < self._settled}

    def measure(self, paths: Iterable[str]) -> None:
        """Note each file's size and change time, or leave it out. Runs in a worker thread."""
        for path in paths:
            check_cancelled()
            self._measure(path)

    def changed_again(self, paths: Iterable[str]) -> set[str]:
        """Those that changed since they were measured. Runs in a worker thread."""
        changed = set()
        for path in paths:
            check_cancelled()
            if path in self.files and change_time(f"{self.root}/{path}") != self.files[path][1]:
                changed.add(path)
        return changed

    def leave_out(self, path: str, why: str) -> None:
        """With no reason, the file is simply gone."""
        folder = self.folders[parent(path)]
        folder.size -= self.files.pop(path)[0]
        folder.modes.pop(path, None)
        if why:
            folder.skipped[path] = why
        self.stamps.pop(parent(path), None)  # so that the next scan looks at it again

    def _visit(self, level: dict[str, int], stale: set[str]) -> dict[str, os.DirEntry[str]]:
        """The entries of those folders of a level that may have changed."""
        entries: dict[str, os.DirEntry[str]] = {}
        for path, rules in level.items():
            check_cancelled()
            place = f"{self.root}/{path}"
            stamp = change_time(place), max(rules, change_time(f"{place}/.gitignore"))
            self.stamps[path] = stamp
            if path in stale or stamp != self._old_stamps.get(path):
                entries |= self._list(path)
                self._say(f"{self._names + self.folders[path].names:,} files and folders found")
            else:
                self.folders[path] = self._old_folders[path]
            self._names += self.folders[path].names
            if self._names > MAX_NAMES:
                raise TooLarge(f"the workspace holds over {MAX_NAMES:,} files and folders")
        return entries

    def _list(self, path: str) -> dict[str, os.DirEntry[str]]:
        self.listed.add(path)
        folder = self.folders[path] = Folder(stat.S_IFDIR | 0o700)
        try:
            folder.mode = (self.root / path).lstat().st_mode
            with os.scandir(self.root / path) as listing:
                entries = sorted(islice(listing, MAX_NAMES + 1), key=attrgetter("name"))
        except OSError:
            if not path:
                raise
            folder.skipped[path] = "unreadable"
            return {}
        folder.names = len(entries)
        return {f"{path}/{entry.name}" if path else entry.name: entry for entry in entries}

    async def _classify(self, entries: dict[str, os.DirEntry[str]]) -> None:
        if ignored := await self._ignored(entries):
            ignored -= await self._tracked_though_ignored()
        await run_sync(self._sort, entries, ignored)

    def _sort(self, entries: dict[str, os.DirEntry[str]], ignored: set[str]) -> None:
        for path, entry in entries.items():
            check_cancelled()
            never_held = entry.name.lower() in _NEVER_HELD or is_journal(entry.path)
            if never_held or path in ignored or path in self._own:
                self.folders[parent(path)].skipped[path] = IGNORED
            elif entry.is_dir(follow_symlinks=False):
                self.folders[parent(path)].subfolders.append(path)
            else:
                self.files[path] = 0, 0

    def _measure(self, path: str) -> None:
        folder, place = self.folders[parent(path)], f"{self.root}/{path}"
        try:
            about = os.lstat(place)
            regular = stat.S_ISREG(about.st_mode)
            why = "" if regular or stat.S_ISLNK(about.st_mode) else "not a regular file"
            if regular and about.st_size > MAX_FILE_BYTES:
                why = f"over {MAX_FILE_BYTES // 2**20} MiB"
            elif regular and not os.access(place, os.R_OK):
                why = "unreadable"
        except (FileNotFoundError, NotADirectoryError):
            return self.leave_out(path, "")
        except OSError:
            return self.leave_out(path, "unreadable")
        if about.st_ctime_ns >= self._settled:
            self.stamps.pop(parent(path), None)  # list it next time: git may miss a change
            earlier = self._old_folders.get(parent(path))
            if earlier and earlier.skipped.get(path) == BUSY:
                why = BUSY
        if why:
            return self.leave_out(path, why)
        folder.size += about.st_size - self.files[path][0]
        self.files[path] = about.st_size, about.st_ctime_ns
        folder.modes.pop(path, None)
        if regular and stat.S_IMODE(about.st_mode) not in (0o644, 0o755):
            folder.modes[path] = about.st_mode

    async def _ignored(self, paths: Iterable[str]) -> set[str]:
        if not (feed := join_names(f"./{path}" for path in paths)):  # git gives ':' a meaning
            return set()
        found = await self._git_with_ignore_rules(
            "check-ignore", "--no-index", "-z", "--stdin", feed=feed
        )
        return {path.removeprefix("./") for path in found}

    async def _tracked_though_ignored(self) -> set[str]:
        if self._tracked is None:
            self._tracked = set()
            if index := self._repository.index:
                with suppress(SkeinError):  # a split, sparse or SHA-256 index needs its own store
                    found = await self._git_with_ignore_rules(
                        "ls-files", "-ciz", "--exclude-standard", index=index
                    )
                    self._tracked = {part for path in found for part in lineage(path)}
        return self._tracked

    async def _git_with_ignore_rules(
        self, *arguments: str, feed: bytes = b"", index: Path | None = None
    ) -> list[str]:
        setting = f"core.excludesFile={self._repository.exclude or os.devnull}"
        top = self._repository.top
        return split_names(
            await self._git("-c", setting, *arguments, feed=feed, top=top, index=index)
        )


def _repository(root: Path) -> _Repository:
    for top in (root, *root.parents):
        with suppress(OSError, ValueError):
            own = shared = top / ".git"
            if not own.is_dir():  # a submodule or a linked work tree, if anything
                own = shared = top / own.read_text().removeprefix("gitdir:").strip()
            if (own / "commondir").is_file():
                shared = own / (own / "commondir").read_text().strip()
            return _Repository(top, own / "index", shared / "info/exclude")
    return _Repository(root)


def split_names(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def join_names(paths: Iterable[str]) -> bytes:
    return os.fsencode("\0".join([*sorted(paths), ""]))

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

from attrs import frozen
from msgspec import Struct

from skein_runtime.errors import SkeinError

MAX_NAMES = 100_000  # of files and folders; an ignored folder counts as one
MAX_BYTES = 2**30
MAX_FILE_BYTES = 10 * 2**20
SETTLED_NS = 2 * 10**9  # git compares whole seconds, so a younger change may hide the next one
IGNORED = "ignored"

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


class Scan:
    """One pass over the folders, a level at a time, so that one git call judges a whole level."""

    def __init__(
        self, root: Path, git: Git, own: set[str], folders: dict[str, Folder], stamps: Stamps
    ) -> None:
        """`folders` and `stamps` are the last scan's. Skein's `own` folders are left out."""
        self.folders: dict[str, Folder] = {}
        self.stamps: Stamps = {}
        self.index_stamp = 0
        self.listed: set[str] = set()
        self.files: set[str] = set()  # in the listed folders
        self._git, self._root = git, root
        self._old_folders, self._old_stamps = folders, stamps
        self._own = {os.path.relpath(folder, self._root) for folder in own}
        self._repository = _repository(self._root)
        self._tracked: set[str] | None = None
        self._settled = time.time_ns() - SETTLED_NS

    async def run(self, old_index_stamp: int) -> None:
        if self._repository.top != self._root and await self._ignored(["."]):
            self._repository = _Repository(self._root)  # that repository ignores the workspace
        touched = split_names(await self._git("diff-files", "--name-only", "-z", top=self._root))
        self.index_stamp = change_time(self._repository.index)
        if self.index_stamp != old_index_stamp:
            touched += [*await self._tracked_though_ignored(), ""]
        stale = set(map(parent, touched))
        above = [
            p / ".gitignore" for p in self._root.parents if p.is_relative_to(self._repository.top)
        ]
        level = {"": max(map(change_time, [self._repository.exclude, *above]))}
        names = 0
        while level:
            entries: dict[str, os.DirEntry[str]] = {}
            for path, rules in level.items():
                place = f"{self._root}/{path}"
                stamp = change_time(place), max(rules, change_time(f"{place}/.gitignore"))
                self.stamps[path] = stamp
                if path in stale or stamp != self._old_stamps.get(path):
                    entries |= self._list(path)
                else:
                    self.folders[path] = self._old_folders[path]
                if (names := names + self.folders[path].names) > MAX_NAMES:
                    raise TooLarge(f"the workspace holds over {MAX_NAMES:,} files and folders")
            await self._classify(entries)
            level = {s: self.stamps[p][1] for p in level for s in self.folders[p].subfolders}
        for path in self.files.copy():  # last, so that a count past the limit is refused sooner
            self._measure(path)
        if sum(folder.size for folder in self.folders.values()) > MAX_BYTES:
            raise TooLarge(f"the workspace holds over {MAX_BYTES // 2**20:,} MiB")
        self.stamps = {path: at for path, at in self.stamps.items() if max(at) < self._settled}

    def _list(self, path: str) -> dict[str, os.DirEntry[str]]:
        self.listed.add(path)
        folder = self.folders[path] = Folder(stat.S_IFDIR | 0o700)
        try:
            folder.mode = (self._root / path).lstat().st_mode
            with os.scandir(self._root / path) as listing:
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
        for path, entry in entries.items():
            if path in ignored or path in self._own or entry.name.lower() == ".git":
                self.folders[parent(path)].skipped[path] = IGNORED
            elif entry.is_dir(follow_symlinks=False):
                self.folders[parent(path)].subfolders.append(path)
            else:
                self.files.add(path)

    def _measure(self, path: str) -> None:
        folder, place = self.folders[parent(path)], f"{self._root}/{path}"
        try:
            about = os.lstat(place)
            regular = stat.S_ISREG(about.st_mode)
            why = "" if regular or stat.S_ISLNK(about.st_mode) else "not a regular file"
            if regular and about.st_size > MAX_FILE_BYTES:
                why = f"over {MAX_FILE_BYTES // 2**20} MiB"
            elif regular and not os.access(place, os.R_OK):
                why = "unreadable"
        except OSError:
            why = "unreadable"
        if why or about.st_ctime_ns >= self._settled:
            self.stamps.pop(parent(path), None)  # list it next time: git may miss a change
        if why:
            folder.skipped[path] = why
            self.files.remove(path)
            return
        folder.size += about.st_size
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

"""Snapshots of a workspace, as commits in a git directory of Skein's own.

Git's index says which known files changed, and a folder's change time says whether it has new ones.
Only such folders are listed again. The walk is not left to git, which stops at nested repositories
and forgets modes and empty folders; these are kept in the commit's message.
"""

import fcntl
import json
import os
import stat
import subprocess
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from itertools import islice
from operator import attrgetter
from pathlib import Path

import anyio
import msgspec
from attrs import frozen
from msgspec import Struct

from skein_runtime.config.folders import config_dir, data_dir
from skein_runtime.errors import SkeinError
from skein_runtime.shell.processes import own_environment
from skein_runtime.store.blobs import digest

MAX_NAMES = 100_000  # of files and folders; an ignored folder counts as one
MAX_BYTES = 2**30
MAX_FILE_BYTES = 10 * 2**20
MAX_SECONDS = 300  # for one snapshot, with the wait for another session's
SETTLED_NS = 2 * 10**9  # git compares whole seconds, so a younger change may hide the next one

IGNORED = "ignored"
_JUNK = (
    "__pycache__/ *.pyc .pytest_cache/ .mypy_cache/ .ruff_cache/ .hypothesis/ .tox/ .nox/ "
    ".venv/ venv/ node_modules/ .DS_Store"
)
_SKELETON = {
    "config": "[core]\nrepositoryFormatVersion = 0\ncompression = 1\nquotePath = false\n"
    "protectNTFS = false\n[gc]\nauto = 0\n[user]\nname = Skein\nemail = skein@localhost\n",
    "info/attributes": "* -text -filter -ident -working-tree-encoding !eol !diff\n",
    "info/exclude": _JUNK.replace(" ", "\n"),
    "HEAD": "ref: refs/heads/unused\n",  # last: it marks the store as complete
}


class TooLarge(SkeinError):
    """The workspace is past a limit."""


@frozen
class Version:
    """A file, link or folder as a snapshot holds it."""

    mode: int  # as in `st_mode`
    blob: str = ""


class Folder(Struct, omit_defaults=True):
    mode: int
    names: int = 0
    size: int = 0
    subfolders: list[str] = []
    modes: dict[str, int] = {}  # those that git would not bring back, by path
    skipped: dict[str, str] = {}  # the reason, by path


class Snapshot(Struct, dict=True):
    commit: str
    tree: str
    folders: dict[str, Folder]  # the root is ""

    @cached_property
    def skipped(self) -> dict[str, str]:
        return {path: why for each in self.folders.values() for path, why in each.skipped.items()}

    def covers(self, path: str) -> bool:
        """Whether a file that this snapshot lacks was really not there."""
        return not os.path.isabs(path) and not any(part in self.skipped for part in lineage(path))


class _Latest(Struct):
    """What the store's index holds, and the change times under which that stays true."""

    snapshot: Snapshot
    stamps: dict[str, tuple[int, int]] = {}  # of a folder, and of the newest ignore file over it
    index_stamp: int = 0  # of the user's index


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


def is_junk(path: str) -> bool:
    """Whether it is a cache or the like, which is left out even with no .gitignore."""
    return any(Path(path).match(pattern) for pattern in _JUNK.split())


def change_time(path: str | Path | None) -> int:
    try:
        return os.lstat(path).st_ctime_ns if path else 0
    except OSError:
        return 0


class Snapshots:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.store = data_dir() / "checkpoints" / digest(os.fsencode(self.root))[:16]
        self.own = {
            os.path.realpath(path) for path in (data_dir(), config_dir(), self.store.parent)
        }
        self._lock: tuple[int, ...] = ()

    async def take(self) -> Snapshot:
        with anyio.move_on_after(MAX_SECONDS):
            async with self._locked():
                return await self._take()
        raise TooLarge(f"a checkpoint took over {MAX_SECONDS} seconds")

    async def load(self, commit: str) -> Snapshot:
        (content,) = await self.read([commit])
        if content is None:
            raise SkeinError(
                f"Checkpoint {commit[:10]} is gone from {self.store}. No file was touched."
            )
        header, _, message = content.decode().partition("\n\n")
        folders = msgspec.convert(json.loads(message), dict[str, Folder])
        return Snapshot(commit, header.split()[1], folders)

    async def read(self, names: list[str]) -> list[bytes | None]:
        """The content of each object, or None where the store lacks it."""
        if not names or not (self.store / "HEAD").exists():
            return [None] * len(names)
        output = await self.git("cat-file", "--batch", feed="\n".join([*names, ""]).encode())
        contents: list[bytes | None] = []
        start = 0
        for _ in names:
            end = output.index(b"\n", start) + 1
            size = output[start:end].split()[-1]
            contents.append(output[end : end + int(size)] if size.isdigit() else None)
            start = end + int(size) + 1 if size.isdigit() else end
        return contents

    async def files(self, snapshot: Snapshot) -> dict[str, Version]:
        """Everything in a snapshot. The path of a folder ends in a slash."""
        files = {f"{path}/": Version(each.mode) for path, each in snapshot.folders.items() if path}
        modes = {path: m for each in snapshot.folders.values() for path, m in each.modes.items()}
        for line in _split(await self.git("ls-tree", "-rz", snapshot.tree)):
            mode, _, rest = line.partition(" blob ")
            blob, _, path = rest.partition("\t")
            files[path] = Version(modes.get(path) or int(mode, 8), blob)
        return files

    async def git(
        self, *arguments: str, feed: bytes = b"", top: Path | None = None, index: Path | None = None
    ) -> bytes:
        """Run git on the store. With `top` it runs in the workspace, and under the lock."""
        done = await anyio.run_process(
            ["git", *arguments],
            input=feed or None,
            stdin=None if feed else subprocess.DEVNULL,
            check=False,
            cwd=self.root if top else self.store,
            env={
                **own_environment(),
                "GIT_DIR": str(self.store),
                "GIT_WORK_TREE": str(top or self.store),
                "GIT_INDEX_FILE": str(index or self.store / "index"),
                "GIT_FLUSH": "0",
            },
            start_new_session=True,  # Ctrl-C is for Skein to handle
            pass_fds=self._lock if top else (),  # a git that outlives Skein keeps others out
        )
        if done.returncode and not (done.returncode == 1 and "check-ignore" in arguments):
            raise SkeinError(" ".join(["git:", *done.stderr.decode(errors="replace").split()]))
        return done.stdout

    @asynccontextmanager
    async def _locked(self) -> AsyncIterator[None]:
        for folder in (
            data_dir(),
            self.store,
            *(self.store / n for n in ("objects", "refs", "info")),
        ):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        with (self.store / "lock").open("w") as lock:
            while not self._lock_now(lock.fileno()):
                await anyio.sleep(0.02)
            self._lock = (lock.fileno(),)
            (self.store / "index.lock").unlink(missing_ok=True)  # whoever made it is dead
            if not (self.store / "HEAD").exists():
                for name, text in _SKELETON.items():
                    self._save(name, text)
            yield

    @staticmethod
    def _lock_now(descriptor: int) -> bool:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        return False

    def _save(self, name: str, text: str) -> None:
        (self.store / "draft").write_text(text)
        (self.store / "draft").replace(self.store / name)

    async def _take(self) -> Snapshot:
        saved = self.store / "latest.json"
        try:
            latest = msgspec.convert(json.loads(saved.read_bytes()), _Latest)
        except (OSError, ValueError):
            latest = _Latest(Snapshot("", "", {}))
        walk = _Walk(self, latest)
        await walk.run()
        if not walk.listed:
            return latest.snapshot

        saved.unlink(missing_ok=True)  # killed from here on, the next snapshot lists everything
        known = _split(await self.git("ls-files", "-z"))
        kept = walk.folders.keys() - walk.listed
        update = ("update-index", "--force-write-index", "-z")
        if gone := [path for path in known if parent(path) not in kept and path not in walk.files]:
            await self.git(*update, "--force-remove", "--stdin", feed=_join(gone), top=self.root)
        await self.git(
            *update, "--add", "--remove", "--stdin", feed=_join(walk.files), top=self.root
        )
        tree = (await self.git("write-tree", top=self.root)).decode().strip()
        snapshot = latest.snapshot
        if (tree, walk.folders) != (snapshot.tree, snapshot.folders):
            commit = await self.git("commit-tree", tree, feed=_dump(walk.folders).encode())
            snapshot = Snapshot(commit.decode().strip(), tree, walk.folders)
            self._save(f"refs/{snapshot.commit}", f"{snapshot.commit}\n")
        self._save(saved.name, _dump(_Latest(snapshot, walk.stamps, walk.index_stamp)))
        return snapshot


class _Walk:
    """One pass over the folders, a level at a time, so that one git judges each level's names."""

    def __init__(self, snapshots: Snapshots, latest: _Latest) -> None:
        self.folders: dict[str, Folder] = {}
        self.stamps: dict[str, tuple[int, int]] = {}
        self.index_stamp = 0
        self.listed: set[str] = set()
        self.files: set[str] = set()  # in the listed folders
        self._git, self._root, self._latest = snapshots.git, snapshots.root, latest
        self._own = {os.path.relpath(folder, self._root) for folder in snapshots.own}
        self._repository = _repository(self._root)
        self._tracked: set[str] | None = None
        self._settled = time.time_ns() - SETTLED_NS

    async def run(self) -> None:
        if self._repository.top != self._root and await self._ignored(["."]):
            self._repository = _Repository(self._root)  # the workspace is no part of it
        touched = _split(await self._git("diff-files", "--name-only", "-z", top=self._root))
        self.index_stamp = change_time(self._repository.index)
        if self.index_stamp != self._latest.index_stamp:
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
                if path in stale or stamp != self._latest.stamps.get(path):
                    entries |= self._list(path)
                else:
                    self.folders[path] = self._latest.snapshot.folders[path]
                if (names := names + self.folders[path].names) > MAX_NAMES:
                    raise TooLarge(f"the workspace holds over {MAX_NAMES:,} files and folders")
            await self._sort(entries)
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

    async def _sort(self, entries: dict[str, os.DirEntry[str]]) -> None:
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
            self.stamps.pop(parent(path), None)  # git would not tell of its next change
        if why:
            folder.skipped[path] = why
            self.files.remove(path)
            return
        folder.size += about.st_size
        if regular and stat.S_IMODE(about.st_mode) not in (0o644, 0o755):
            folder.modes[path] = about.st_mode

    async def _ignored(self, paths: Iterable[str]) -> set[str]:
        if not (feed := _join(f"./{path}" for path in paths)):  # a leading colon would be magic
            return set()
        found = await self._by_rules("check-ignore", "--no-index", "-z", "--stdin", feed=feed)
        return {path.removeprefix("./") for path in found}

    async def _tracked_though_ignored(self) -> set[str]:
        if self._tracked is None:
            self._tracked = set()
            if index := self._repository.index:
                with suppress(SkeinError):  # a split, sparse or SHA-256 index needs its own store
                    found = await self._by_rules(
                        "ls-files", "-ciz", "--exclude-standard", index=index
                    )
                    self._tracked = {part for path in found for part in lineage(path)}
        return self._tracked

    async def _by_rules(
        self, *arguments: str, feed: bytes = b"", index: Path | None = None
    ) -> list[str]:
        setting = f"core.excludesFile={self._repository.exclude or os.devnull}"
        top = self._repository.top
        return _split(await self._git("-c", setting, *arguments, feed=feed, top=top, index=index))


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


def _split(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def _join(paths: Iterable[str]) -> bytes:
    return os.fsencode("\0".join([*sorted(paths), ""]))


def _dump(value: object) -> str:
    return json.dumps(msgspec.to_builtins(value))  # msgspec refuses names that are not UTF-8

"""Snapshots of a workspace, as commits in a git directory of Skein's own, called the store.

git forgets most modes and all empty folders, so these are kept in the commit's message.
"""

import json
import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import anyio
import msgspec
from attrs import frozen
from msgspec import Struct

from skein_runtime.config.folders import config_dir, data_dir
from skein_runtime.errors import SkeinError
from skein_runtime.history import scan
from skein_runtime.history.git_store import JUNK, GitStore, store_of
from skein_runtime.history.scan import Folder, TooLarge, lineage, parent

MAX_SECONDS = 300  # for one snapshot, with the wait for another session's


@frozen
class Version:
    """A file, link or folder as a snapshot holds it."""

    mode: int  # as in `st_mode`
    blob: str = ""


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
    stamps: scan.Stamps = {}
    index_stamp: int = 0  # of the user's index


def is_junk(path: str) -> bool:
    """Whether it is a cache or the like, which is left out even with no .gitignore."""
    return any(Path(path).match(pattern) for pattern in JUNK.split())


class Snapshots:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.store = store_of(self.root)
        self.own = {
            os.path.realpath(path) for path in (data_dir(), config_dir(), self.store.parent)
        }
        self._store = GitStore(self.store)

    async def take(self, show: Callable[[str], None] = lambda _: None) -> Snapshot:
        with anyio.move_on_after(MAX_SECONDS):
            async with self._store.locked():
                return await self._take()
        raise TooLarge(f"a checkpoint took over {MAX_SECONDS} seconds")

    async def load(self, commit: str) -> Snapshot:
        (content,) = await self.read([commit])
        if content is None:
            raise SkeinError(
                f"Checkpoint {commit[:10]} is gone from {self.store}, as after `skein prune`. "
                "No file was touched."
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
        for line in scan.split_names(await self.git("ls-tree", "-rz", snapshot.tree)):
            mode, _, rest = line.partition(" blob ")
            blob, _, path = rest.partition("\t")
            files[path] = Version(modes.get(path) or int(mode, 8), blob)
        return files

    async def git(
        self, *arguments: str, feed: bytes = b"", top: Path | None = None, index: Path | None = None
    ) -> bytes:
        """Run git on the store. `top` is a work tree to run it on, while holding the lock."""
        cwd = self.root if top else None
        return await self._store.git(*arguments, feed=feed, top=top, cwd=cwd, index=index)

    async def _take(self) -> Snapshot:
        saved = self.store / "latest.json"
        try:
            latest = msgspec.convert(json.loads(saved.read_bytes()), _Latest)
        except (OSError, ValueError):
            latest = _Latest(Snapshot("", "", {}))
        found = scan.Scan(self.root, self.git, self.own, latest.snapshot.folders, latest.stamps)
        await found.run(latest.index_stamp)
        if not found.listed:
            return latest.snapshot

        saved.unlink(missing_ok=True)  # so that after a kill the next snapshot lists everything
        known = scan.split_names(await self.git("ls-files", "-z"))
        kept = found.folders.keys() - found.listed
        update = ("update-index", "--force-write-index", "-z")
        if gone := [path for path in known if parent(path) not in kept and path not in found.files]:
            await self.git(
                *update, "--force-remove", "--stdin", feed=scan.join_names(gone), top=self.root
            )
        await self.git(
            *update,
            "--add",
            "--remove",
            "--stdin",
            feed=scan.join_names(found.files),
            top=self.root,
        )
        tree = (await self.git("write-tree", top=self.root)).decode().strip()
        snapshot = latest.snapshot
        if (tree, found.folders) != (snapshot.tree, snapshot.folders):
            commit = await self.git("commit-tree", tree, feed=_dump(found.folders).encode())
            snapshot = Snapshot(commit.decode().strip(), tree, found.folders)
            self._store.save(f"refs/{snapshot.commit}", f"{snapshot.commit}\n")
        self._store.save(saved.name, _dump(_Latest(snapshot, found.stamps, found.index_stamp)))
        return snapshot


def _dump(value: object) -> str:
    return json.dumps(msgspec.to_builtins(value))  # msgspec refuses names that are not UTF-8

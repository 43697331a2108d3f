"""Snapshots of a workspace, as commits in a git directory of Skein's own, called the store.

git forgets most modes and all empty folders, so these are kept in the commit's message.
"""

import json
import os
import shutil
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from functools import cached_property
from pathlib import Path

import anyio
import msgspec
from anyio.to_thread import run_sync
from attrs import frozen
from msgspec import Struct

from skein_runtime.config.folders import config_dir, data_dir, home
from skein_runtime.diagnostics import log
from skein_runtime.errors import SkeinError
from skein_runtime.history import scan
from skein_runtime.history.git_store import JUNK, LARGE_BYTES, GitStore
from skein_runtime.history.ignored import Listing, list_ignored
from skein_runtime.history.places import store_of
from skein_runtime.history.progress import with_progress
from skein_runtime.history.saving import Saver
from skein_runtime.history.scan import Folder, TooLarge, change_time, lineage

MAX_SECONDS = 300  # for one snapshot, with the wait for another session's


class HoldsHome(SkeinError):
    """A snapshot would copy the user's keys, mail and all their projects."""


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
    written: int = 0  # the change time of the store's index


_NOTHING = _Latest(Snapshot("", "", {}))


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
        self.ignored = Listing()  # as of the last snapshot taken here
        self._seen = ""  # a commit that is known to be in the store

    async def take(self, show: Callable[[str], None] = lambda _: None) -> Snapshot:
        """`show` gets a line a second while it is slow. It can be cancelled at any point."""
        if home().is_relative_to(self.root):
            raise HoldsHome("the workspace is your home folder, or holds it")
        with anyio.move_on_after(MAX_SECONDS):
            return await with_progress(self._take, show)
        raise TooLarge(f"a checkpoint took over {MAX_SECONDS} seconds")

    def locked(self) -> AbstractAsyncContextManager[tuple[int, ...]]:
        return self._store.locked()

    async def for_a_copy(self, own: Path) -> None:
        """Go on with an index in `own`. It starts as the workspace's, so no file is read anew."""
        shared, self._store = self._store, GitStore(self.store, own)
        async with shared.locked():
            with suppress(OSError, ValueError, msgspec.ValidationError):
                latest = _load_latest(shared.latest)
                if not self._store.index.exists() and latest.written == change_time(shared.index):
                    shutil.copy2(shared.index, self._store.index)
                    latest.written = change_time(self._store.index)
                    self._store.save(self._store.latest, _dump(latest))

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

    async def _take(self, say: Callable[[str], None]) -> Snapshot:
        say("waiting for another Skein")
        async with self._store.locked():
            say("looking for changes")
            try:
                snapshot = await self._update(await self._latest(), say)
            except TooLarge:
                raise
            except SkeinError as error:
                log.info("mending the store", error=repr(error))
                await run_sync(self._store.mend)
                snapshot = await self._update(_NOTHING, say)
        tops = [
            path
            for path, why in snapshot.skipped.items()
            if why == scan.IGNORED and not path.endswith("/.git") and path != ".git"
            if f"{self.root}/{path}" not in self.own
        ]
        self.ignored = await run_sync(list_ignored, str(self.root), tops, self.ignored, say)
        return snapshot

    async def _latest(self) -> _Latest:
        try:
            latest = await run_sync(_load_latest, self._store.latest)
        except (OSError, ValueError, msgspec.ValidationError):
            return _NOTHING
        if not latest.written:  # an earlier Skein wrote it
            return _NOTHING
        if latest.written != change_time(self._store.index):
            raise SkeinError("the index is not the one that was written")
        if latest.snapshot.commit != self._seen:
            await self.git("rev-parse", "--verify", f"{latest.snapshot.commit}^{{tree}}")
            self._seen = latest.snapshot.commit
        return latest

    async def _update(self, latest: _Latest, say: Callable[[str], None]) -> Snapshot:
        store, snapshot = self._store, latest.snapshot
        found = scan.Scan(self.root, self.git, self.own, snapshot.folders, latest.stamps, say)
        await found.run(latest.index_stamp)
        if not found.listed:
            return snapshot

        store.latest.unlink(missing_ok=True)  # so that after a kill the next one lists everything
        await Saver(found, self.git, say).save()
        tree = (await self.git("write-tree", top=self.root)).decode().strip()
        if (tree, found.folders) != (snapshot.tree, snapshot.folders):
            commit = await self.git("commit-tree", tree, feed=_dump(found.folders).encode())
            snapshot = Snapshot(commit.decode().strip(), tree, found.folders)
            store.save(f"refs/{snapshot.commit}", f"{snapshot.commit}\n")
        stamps = found.stamps, found.index_stamp, change_time(store.index)
        store.save(store.latest, _dump(_Latest(snapshot, *stamps)))
        self._seen = snapshot.commit
        if latest.snapshot.tree not in ("", tree) and any(
            size >= LARGE_BYTES for size, _ in found.files.values()
        ):
            with suppress(SkeinError, OSError):  # that only costs room
                await store.keep_as_differences(latest.snapshot.tree, tree)
        return snapshot


def _load_latest(file: Path) -> _Latest:
    latest = msgspec.convert(json.loads(file.read_bytes()), _Latest)
    if latest.stamps.keys() - latest.snapshot.folders.keys():
        raise ValueError("a folder is missing")
    return latest


def _dump(value: object) -> str:
    return json.dumps(msgspec.to_builtins(value))  # msgspec refuses names that are not UTF-8

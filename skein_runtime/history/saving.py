"""Getting a scan's files into the store's index, while other programs may be writing to them."""

import os
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress

import anyio
from anyio.from_thread import check_cancelled
from anyio.to_thread import run_sync

from skein_runtime.errors import SkeinError
from skein_runtime.history.scan import BUSY, Git, Scan, join_names, parent, split_names

BATCH_FILES = 5_000
BATCH_BYTES = 16 * 2**20
MANY = 200  # this many new files go into one pack: a file for each is slow and wastes the disk
WATCH_SECONDS = 0.3  # a file that changes while it is saved, and again within this time, is busy
MAX_REFUSED = 10  # if git refuses more files than this, the fault is not theirs
PAGE_BYTES = 512  # the size of a database is a multiple of this, whatever its name


class Saver:
    def __init__(self, found: Scan, git: Git, say: Callable[[str], None]) -> None:
        self._found, self._git, self._say = found, git, say
        self._refused = 0

    async def save(self) -> None:
        """Afterwards the index holds the scan's files, but for those that had to be left out."""
        found = self._found
        known = set(split_names(await self._git("ls-files", "-z")))
        kept = found.folders.keys() - found.listed
        await self._remove([p for p in known - found.files.keys() if parent(p) not in kept])
        wanted, done = list(found.files), 0
        for batch in self._batches(wanted):
            self._say(f"{done:,} of {len(wanted):,} files")
            if len(new := [path for path in batch if path not in known]) >= MANY:
                await self._pack(new)
            await self._add(batch)
            done += len(batch)
        self._say(f"{done:,} of {done:,} files")
        await self._save_again(await run_sync(found.changed_again, wanted))
        await self._remove([path for path in wanted if path not in found.files])

    async def _save_again(self, changed: set[str]) -> None:
        """A file that changed while git read it may be torn. It gets one more try."""
        found, recently = self._found, time.time_ns() - WATCH_SECONDS * 1e9
        # A database is saved in less time than lies between two of its commits, so watch it too.
        suspects = changed | {
            path
            for path, (size, at) in found.files.items()
            if at > recently and size and (size % PAGE_BYTES == 0 or path.endswith("-wal"))
        }
        if suspects:
            await run_sync(found.measure, suspects)
            watched = anyio.current_time() + WATCH_SECONDS
            for batch in self._batches(sorted(suspects & found.files.keys())):
                await self._add(batch)
            await anyio.sleep_until(watched)
            for path in await run_sync(found.changed_again, suspects):
                found.leave_out(path, BUSY)
        for folder in found.listed:
            for path, why in [*found.folders[folder].skipped.items()]:
                if why == BUSY and path.removesuffix("-wal") in found.files:
                    found.leave_out(path.removesuffix("-wal"), BUSY)  # useless without its log

    def _batches(self, paths: list[str]) -> Iterator[list[str]]:
        batch: list[str] = []
        size = 0
        for path in paths:
            batch.append(path)
            size += self._found.files[path][0]
            if len(batch) >= BATCH_FILES or size >= BATCH_BYTES:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    async def _pack(self, paths: list[str]) -> None:
        """Store the contents, so that `_add` finds them there."""
        stream = await run_sync(self._stream, paths)
        settings = ("-c", "fastimport.unpackLimit=0")
        await self._git(*settings, "fast-import", "--quiet", "--depth=0", feed=stream)

    def _stream(self, paths: list[str]) -> bytes:
        parts = []
        for path in paths:
            check_cancelled()
            with suppress(OSError):  # `_add` deals with links and with what cannot be read
                flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
                file = os.open(f"{self._found.root}/{path}", flags)
                try:
                    content = os.read(file, self._found.files[path][0])
                finally:
                    os.close(file)
                parts += [b"blob\ndata %d\n" % len(content), content]
        return b"".join(parts)

    async def _add(self, paths: list[str]) -> None:
        """git gives up at the first file that it cannot store, so that one has to be found."""
        try:
            await self._update("--add", "--remove", "--replace", paths=paths)
        except SkeinError:
            if changed := await run_sync(self._found.changed_again, paths):
                return await self._add([path for path in paths if path not in changed])
            if len(paths) > 1:
                await self._add(paths[::2])
                return await self._add(paths[1::2])
            self._refused += 1
            if self._refused > MAX_REFUSED or not paths:
                raise
            # These two fail where the fault is the store's.
            await self._update(paths=[])
            await self._git("hash-object", "-w", "--stdin", feed=os.urandom(20))
            self._found.leave_out(paths[0], "git cannot store it")

    async def _remove(self, paths: Collection[str]) -> None:
        if paths:
            await self._update("--force-remove", paths=paths)

    async def _update(self, *options: str, paths: Collection[str]) -> None:
        command = ("update-index", "--force-write-index", "-z", *options, "--stdin")
        await self._git(*command, feed=join_names(paths), top=self._found.root)

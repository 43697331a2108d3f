"""The git directory that holds a workspace's snapshots: its lock, its objects and its upkeep.

Skein writes a few objects itself, since starting git takes longer than a whole small snapshot.
"""

import hashlib
import shutil
import stat
import struct
import zlib
from collections.abc import AsyncIterator, Collection, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from anyio.to_thread import run_sync

from skein_core.events import Version
from skein_runtime.config.folders import data_dir
from skein_runtime.disk import make_private_folder, replacing, wait_for_lock
from skein_runtime.errors import SkeinError
from skein_runtime.history.by_products import NEVER_SAVED
from skein_runtime.shell.git import Git, NotInstalled, output_of

MANY = 200  # this many new objects go into one pack: a file for each is slow and wastes the disk
LARGE_BYTES = 32 * 2**10  # the versions of a file that takes this much are kept as differences
MAX_RECENT_BYTES = 16 * 2**20  # the pack of those is written anew each time, up to this size

_SETTINGS = {
    "config": "[core]\nrepositoryFormatVersion = 0\ncompression = 1\nquotePath = false\n"
    "protectNTFS = false\n[gc]\nauto = 0\n",
    "info/attributes": "* -text -filter -ident -working-tree-encoding !eol !diff\n",
    "info/exclude": "\n".join(NEVER_SAVED),
    "HEAD": "ref: refs/heads/unused\n",  # last: it marks the store as complete
}
_PACKED_KINDS = {b"commit": 1, b"tree": 2, b"blob": 3}


class NoSnapshots(SkeinError):
    """No snapshot can be taken here, and trying again would not help."""


def object_name(content: bytes, kind: bytes = b"blob") -> str:
    return hashlib.sha1(b"%s %d\0%s" % (kind, len(content), content)).hexdigest()


class Objects(dict[str, tuple[bytes, bytes]]):
    """Objects that are yet to be stored: the kind and the content of each, by name."""

    def add(self, content: bytes, kind: bytes = b"blob") -> str:
        self[name := object_name(content, kind)] = kind, content
        return name

    def add_tree(self, files: Mapping[bytes, Version], trees: Mapping[bytes, str]) -> str:
        """Add one folder, given its files and the trees of its subfolders, by name."""
        rows = {name + b"/": (b"40000", name, tree) for name, tree in trees.items()}
        for name, file in files.items():
            mode = b"100755" if file.mode & stat.S_IXUSR else b"100644"
            rows[name] = b"120000" if stat.S_ISLNK(file.mode) else mode, name, file.blob
        ordered = map(rows.__getitem__, sorted(rows))
        listing = (b"%s %s\0%s" % (mode, name, bytes.fromhex(id)) for mode, name, id in ordered)
        return self.add(b"".join(listing), b"tree")


class GitStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._packs = folder / "objects/pack"

    def exists(self) -> bool:
        return (self.folder / "HEAD").exists()

    def set_up(self) -> None:
        """Make the store, or repair its settings: a crash may have left any file empty."""
        for name in ("objects", "objects/pack", "refs", "info"):
            make_private_folder(self.folder / name)
        for name, text in _SETTINGS.items():
            if not (self.folder / name).exists() or (self.folder / name).read_text() != text:
                self.save(name, text.encode())

    @asynccontextmanager
    async def locked(self) -> AsyncIterator[int]:
        """Keep other writers out. Yields the lock's descriptor."""
        make_private_folder(data_dir())
        make_private_folder(self.folder)
        with (self.folder / "lock").open("w") as lock:
            await wait_for_lock(lock.fileno())
            yield lock.fileno()

    async def git(
        self, *arguments: str | Path, feed: bytes = b"", cwd: Path | None = None, **variables: str
    ) -> bytes:
        variables = {"GIT_DIR": str(self.folder), "GIT_FLUSH": "0", **variables}
        try:
            done = await Git(cwd or self.folder, variables=variables).run_async(
                *arguments, feed=feed
            )
        except NotInstalled as error:
            raise NoSnapshots(str(error)) from None
        is_none_ignored = done.returncode == 1 and "check-ignore" in arguments
        return done.stdout if is_none_ignored else output_of(done)

    def save(self, name: str | Path, content: bytes) -> None:
        with replacing(self.folder / name) as draft:
            draft.write_bytes(content)

    async def put(self, objects: Objects) -> None:
        if len(objects) < MANY:
            return await run_sync(self._put_loose, objects)
        if new := [objects[name] for name in objects.keys() - await self.sizes(objects)]:
            await self.git("index-pack", "--stdin", feed=await run_sync(_pack, new))

    def loose_size(self, name: str) -> int:
        """The bytes of an object that has a file of its own, or 0."""
        with suppress(FileNotFoundError):
            return self._loose(name).stat().st_size
        return 0

    async def sizes(self, names: Collection[str]) -> dict[str, int]:
        """The size of each of these objects that the store holds."""
        if not (names and self.exists()):
            return {}
        asked = "--batch-check=%(objectname) %(objectsize)"
        rows = (await self.git("cat-file", asked, feed=_lines(names))).decode().splitlines()
        return {name: int(size) for name, size in map(str.split, rows) if size.isdigit()}

    async def read(self, names: Collection[str]) -> dict[str, bytes]:
        """The content of each of these objects that the store holds."""
        if not (names and self.exists()):
            return {}
        output, contents, start = await self.git("cat-file", "--batch", feed=_lines(names)), {}, 0
        for name in names:
            start = (end := output.index(b"\n", start)) + 1
            if (size := output[output.rindex(b" ", 0, end) + 1 : end]).isdigit():
                contents[name] = output[start : start + int(size)]
                start += int(size) + 1
        return contents

    async def keep_as_differences(self, blobs: Iterable[str]) -> None:
        """Pack the large ones among these versions of files with the versions packed before.

        git stores each version whole, and finds differences only within one pack.
        """
        loose, room = set(), MAX_RECENT_BYTES * 2
        for name in blobs:
            if LARGE_BYTES <= (size := self.loose_size(name)) <= room:
                loose.add(name)
                room -= size
        if not loose:
            return
        names, indexes = set(loose), []
        for index in self._packs.glob("recent-*.idx"):
            if index.with_suffix(".pack").stat().st_size < MAX_RECENT_BYTES:
                rows = await self.git("show-index", feed=index.read_bytes())
                names.update(row.split()[1].decode() for row in rows.splitlines())
                indexes.append(index)
        command = ("pack-objects", "--delta-base-offset", "--window=4", f"{self._packs}/recent")
        made = (await self.git(*command, feed=_lines(names))).decode().strip()
        for index in indexes:
            if made not in index.name:
                for file in sorted(self._packs.glob(f"{index.stem}.*")):
                    file.unlink()
        for name in loose:
            self._loose(name).unlink()

    async def objects(self) -> dict[str, tuple[str, int]]:
        """The kind and the stored size of each object, by name."""
        columns = "--batch-check=%(objectname) %(objecttype) %(objectsize:disk)"
        output = await self.git("cat-file", "--batch-all-objects", "--unordered", columns)
        rows = (line.split() for line in output.decode().splitlines())
        return {row[0]: (row[1], int(row[2])) for row in rows if len(row) == 3}

    def taken_since(self, moment: float) -> set[str]:
        return {
            ref.name for ref in (self.folder / "refs").iterdir() if ref.stat().st_mtime >= moment
        }

    async def reachable(self, names: Collection[str]) -> list[str]:
        """These objects and all that they hold."""
        if not names:
            return []
        listing = ("rev-list", "--objects", "--no-object-names", "--stdin")
        return (await self.git(*listing, feed=_lines(names))).decode().split()

    async def keep_only(self, names: Collection[str]) -> None:
        """Drop all but these objects and what they hold. A kill midway loses none of those."""
        self.set_up()
        pack = ""
        if names:
            command = ("pack-objects", "--revs", f"{self._packs}/pack")
            pack = f"pack-{(await self.git(*command, feed=_lines(names))).decode().strip()}"
        for file in self.folder.iterdir():  # lists of files, which name objects that go
            if file.is_file() and file.name not in (*_SETTINGS, "lock", "died"):
                file.unlink()
        for ref in (self.folder / "refs").iterdir():
            if ref.is_file() and ref.name not in names:
                ref.unlink()
        for loose in (self.folder / "objects").glob("??"):
            shutil.rmtree(loose)
        for file in sorted(self._packs.glob("*")):  # an index before its pack
            if file.stem != pack:
                file.unlink()

    def _loose(self, name: str) -> Path:
        return self.folder / f"objects/{name[:2]}/{name[2:]}"

    def _put_loose(self, objects: Objects) -> None:
        for name, (kind, content) in objects.items():
            if not self.loose_size(name):
                self._loose(name).parent.mkdir(exist_ok=True)
                whole = b"%s %d\0%s" % (kind, len(content), content)
                self.save(self._loose(name), zlib.compress(whole, 1))


def _pack(objects: list[tuple[bytes, bytes]]) -> bytes:
    """As gitformat-pack(5) has it."""
    pack = bytearray(struct.pack(">4sII", b"PACK", 2, len(objects)))
    for kind, content in objects:
        byte, size = _PACKED_KINDS[kind] << 4 | len(content) & 15, len(content) >> 4
        while size:
            pack.append(byte | 128)
            byte, size = size & 127, size >> 7
        pack += bytes([byte]) + zlib.compress(content, 1)
    return bytes(pack + hashlib.sha1(pack).digest())


def _lines(names: Iterable[str]) -> bytes:
    return "".join(f"{name}\n" for name in names).encode()

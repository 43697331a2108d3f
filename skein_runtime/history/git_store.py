"""The git directory that holds a workspace's snapshots: its lock, its objects and its upkeep."""

import shutil
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from pathlib import Path

import anyio

from skein_runtime.config.folders import data_dir
from skein_runtime.disk import make_private_folder, replacing, try_lock
from skein_runtime.errors import SkeinError
from skein_runtime.history.scan import change_time
from skein_runtime.shell.git import run_git

LARGE_BYTES = 32 * 2**10  # the versions of a file that takes this much are kept as differences
MAX_RECENT_BYTES = 16 * 2**20  # the pack of those is written anew each time, up to this size

JUNK = (
    "__pycache__/ *.pyc .pytest_cache/ .mypy_cache/ .ruff_cache/ .hypothesis/ .tox/ .nox/ "
    ".venv/ venv/ node_modules/ .DS_Store"
)
_NEW_FILES = {
    "config": "[core]\nrepositoryFormatVersion = 0\ncompression = 1\nquotePath = false\n"
    "protectNTFS = false\n[gc]\nauto = 0\n[user]\nname = Skein\nemail = skein@localhost\n",
    "info/attributes": "* -text -filter -ident -working-tree-encoding !eol !diff\n",
    "info/exclude": JUNK.replace(" ", "\n"),
    "HEAD": "ref: refs/heads/unused\n",  # last: it marks the store as complete
}


class GitStore:
    def __init__(self, folder: Path, own: Path | None = None) -> None:
        """A side copy of the workspace shares the objects, and has its index in `own`."""
        self.folder = folder
        self.index = (own or folder) / "index"
        self.latest = (own or folder) / "latest.json"  # says what the index holds
        self._packs = folder / "objects/pack"
        self._lock: tuple[int, ...] = ()

    def exists(self) -> bool:
        return (self.folder / "HEAD").exists()

    async def git(
        self,
        *arguments: str,
        feed: bytes = b"",
        top: Path | None = None,
        cwd: Path | None = None,
        index: Path | None = None,
    ) -> bytes:
        """Run git on the store. `top` is a work tree to run it on, while holding the lock."""
        done = await run_git(
            *arguments,
            cwd=cwd or self.folder,
            feed=feed,
            variables={
                "GIT_DIR": str(self.folder),
                "GIT_WORK_TREE": str(top or self.folder),
                "GIT_INDEX_FILE": str(index or self.index),
                "GIT_FLUSH": "0",
                # Without it, glibc gives memory back and asks for it again for every file.
                "MALLOC_TOP_PAD_": "4000000",
            },
            pass_fds=self._lock,  # a git that outlives Skein keeps others out
        )
        if done.returncode and not (done.returncode == 1 and "check-ignore" in arguments):
            raise SkeinError(" ".join(["git:", *done.stderr.decode(errors="replace").split()]))
        return done.stdout

    @asynccontextmanager
    async def locked(self) -> AsyncIterator[tuple[int, ...]]:
        """Keep other writers out, and make the store if there is none. Yields the open lock."""
        make_private_folder(data_dir())
        make_private_folder(self.folder)
        with (self.folder / "lock").open("w") as lock:
            while not try_lock(lock.fileno()):
                await anyio.sleep(0.02)
            self._lock = (lock.fileno(),)
            self.index.with_suffix(".lock").unlink(missing_ok=True)  # left by a killed git
            for mark in self._packs.glob("*.keep"):  # likewise; git would not write that pack again
                mark.unlink(missing_ok=True)
            for draft in self._packs.glob("tmp_*"):  # likewise, unless a fork is writing it
                if time.time_ns() - change_time(draft) > 60 * 10**9:
                    draft.unlink(missing_ok=True)
            for name in ("objects", "refs", "info"):
                make_private_folder(self.folder / name)
            if not self.exists():
                self.mend()
            try:
                yield self._lock
            finally:
                self._lock = ()

    def save(self, name: str | Path, text: str) -> None:
        with replacing(self.folder / name) as draft:
            draft.write_text(text)

    def forget_index(self) -> None:
        """Have the next snapshot read every file again."""
        self.latest.unlink(missing_ok=True)
        self.index.unlink(missing_ok=True)

    def mend(self) -> None:
        """Write anew all that can be: a crash or a full disk may have left any file empty."""
        self.forget_index()
        for file in (self.folder / "objects").glob("??/*"):
            if not file.stat().st_size:  # git would take it for stored
                file.unlink()
        for name, text in _NEW_FILES.items():
            self.save(name, text)

    async def keep_as_differences(self, old: str, new: str) -> None:
        """Pack the large files that changed between two trees with their earlier versions.

        git stores each version whole, and finds differences only within one pack.
        """
        rows = await self.git("diff-tree", "-r", "--diff-filter=M", old, new)
        loose, room = {}, MAX_RECENT_BYTES * 2
        for name in {name.decode() for row in rows.splitlines() for name in row.split()[2:4]}:
            file = self.folder / "objects" / name[:2] / name[2:]
            if file.exists() and LARGE_BYTES <= (size := file.stat().st_size) <= room:
                loose[name], room = file, room - size
        if not loose:
            return
        names, indexes = set(loose), []
        for index in self._packs.glob("recent-*.idx"):
            if index.with_suffix(".pack").stat().st_size < MAX_RECENT_BYTES:
                rows = await self.git("show-index", feed=index.read_bytes())
                names.update(row.split()[1].decode() for row in rows.splitlines())
                indexes.append(index)
        make_private_folder(self._packs)
        command = ("pack-objects", "--delta-base-offset", "--window=4", f"{self._packs}/recent")
        made = (await self.git(*command, feed=_lines(names))).decode().strip()
        for index in indexes:
            if made not in index.name:
                for file in sorted(self._packs.glob(f"{index.stem}.*")):
                    file.unlink()
        for file in loose.values():
            file.unlink()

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
        pack = ""
        if names:
            make_private_folder(self._packs)
            made = await self.git(
                "pack-objects", "--revs", f"{self._packs}/pack", feed=_lines(names)
            )
            pack = f"pack-{made.decode().strip()}"
        self.forget_index()
        for ref in (self.folder / "refs").iterdir():
            if ref.is_file() and ref.name not in names:
                ref.unlink()
        for file in sorted(self._packs.glob("*")):  # an index before its pack
            if file.stem != pack:
                file.unlink()
        for loose in (self.folder / "objects").glob("??"):
            shutil.rmtree(loose)


def _lines(names: Collection[str]) -> bytes:
    return "".join(f"{name}\n" for name in names).encode()

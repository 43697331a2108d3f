"""The git directory that holds a workspace's snapshots: its lock, its objects and its upkeep."""

import os
import shutil
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from pathlib import Path

import anyio

from skein_runtime.config.folders import data_dir
from skein_runtime.disk import make_private_folder, replacing, try_lock
from skein_runtime.errors import SkeinError
from skein_runtime.shell.git import run_git
from skein_runtime.store.blobs import digest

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


def store_of(root: Path) -> Path:
    return data_dir() / "checkpoints" / digest(os.fsencode(os.path.realpath(root)))[:16]


class GitStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.index = folder / "index"
        self.latest = folder / "latest.json"  # says what the index holds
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
            },
            pass_fds=self._lock if top else (),  # a git that outlives Skein keeps others out
        )
        if done.returncode and not (done.returncode == 1 and "check-ignore" in arguments):
            raise SkeinError(" ".join(["git:", *done.stderr.decode(errors="replace").split()]))
        return done.stdout

    @asynccontextmanager
    async def locked(self) -> AsyncIterator[None]:
        """Keep other writers out, and make the store if there is none."""
        make_private_folder(data_dir())
        make_private_folder(self.folder)
        with (self.folder / "lock").open("w") as lock:
            while not try_lock(lock.fileno()):
                await anyio.sleep(0.02)
            self._lock = (lock.fileno(),)
            (self.folder / "index.lock").unlink(missing_ok=True)  # left by a git that was killed
            for name in ("objects", "refs", "info"):
                make_private_folder(self.folder / name)
            if not self.exists():
                for name, text in _NEW_FILES.items():
                    self.save(name, text)
            yield

    def save(self, name: str, text: str) -> None:
        with replacing(self.folder / name) as draft:
            draft.write_text(text)

    def forget_index(self) -> None:
        """Have the next snapshot read every file again."""
        self.latest.unlink(missing_ok=True)
        self.index.unlink(missing_ok=True)

    async def objects(self) -> dict[str, tuple[str, int]]:
        """The kind and the stored size of each object, by name."""
        columns = "--batch-check=%(objectname) %(objecttype) %(objectsize:disk)"
        output = await self.git("cat-file", "--batch-all-objects", "--unordered", columns)
        rows = (line.split() for line in output.decode().splitlines())
        return {row[0]: (row[1], int(row[2])) for row in rows if len(row) == 3}

    def taken_since(self, time: float) -> set[str]:
        return {ref.name for ref in (self.folder / "refs").iterdir() if ref.stat().st_mtime >= time}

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

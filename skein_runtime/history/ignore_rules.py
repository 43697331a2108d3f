"""Which paths the user's repository ignores. git judges, and the repository is only ever read."""

import os
import zlib
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from skein_runtime.history.git_store import GitStore
from skein_runtime.history.paths import change_time, folders_over
from skein_runtime.shell.commits import git_folders
from skein_runtime.shell.git import tracked_files

MAX_RULES_BYTES = 2**20  # of one file; a change past that goes unnoticed


def checksum(file: bytes | Path, of_outer_rules: int) -> int:
    """Changes whenever this file of rules does, or one that applies from further up."""
    with suppress(OSError), open(os.open(file, os.O_RDONLY | os.O_NONBLOCK), "rb") as rules:
        return zlib.crc32(rules.read(MAX_RULES_BYTES) or b"", zlib.crc32(b"/", of_outer_rules))
    return of_outer_rules


class IgnoreRules:
    def __init__(self, root: Path, store: GitStore) -> None:
        self._root, self._store = root, store
        self._top, self._git_folder, self._exclude = _repository(root)
        self._seen: object = None
        self._tracked: set[bytes] | None = None
        self._index_time = -1
        self.outer = 0  # a checksum of the rules that come from outside the workspace
        self.index_changed = True  # since the last finished scan

    async def refresh(self) -> None:
        """Call it before each scan."""
        found = top, _, exclude = _repository(self._root)
        above = (up / ".gitignore" for up in self._root.parents if up.is_relative_to(top))
        self.outer = zlib.crc32(bytes(top))
        for file in (exclude, *above):
            self.outer = checksum(file, self.outer)
        if self._seen != (found, self.outer):
            self._top, self._git_folder, self._exclude = found
            if top != self._root and await self.matching([b"."]):  # it ignores the whole workspace
                self._top, self._git_folder, self._exclude = self._root, None, Path(os.devnull)
            self._seen = found, self.outer
        index_time = change_time(self._git_folder / "index") if self._git_folder else 0
        if index_time != self._index_time:
            self._index_time, self._tracked, self.index_changed = index_time, None, True

    async def matching(self, paths: Collection[bytes]) -> set[bytes]:
        """The paths that a rule matches, whether or not they are tracked."""
        found = await self._store.git(
            *("-c", f"core.excludesFile={self._exclude}", "check-ignore", "--no-index"),
            *("-z", "--stdin"),
            feed=b"".join(b"./%s\0" % path for path in paths),  # git gives a first ':' a meaning
            cwd=self._root,
            GIT_WORK_TREE=str(self._top),
        )
        return {path.removeprefix(b"./") for path in found.split(b"\0")[:-1]}

    async def tracked(self) -> set[bytes]:
        """The files in the repository's index, and their folders."""
        if self._tracked is None:
            names = []
            if self._git_folder:
                names = await tracked_files(self._root, self._top, self._git_folder)
            self._tracked = {os.fsencode(p.rstrip("/")) for p in (*names, *folders_over(names))}
        return self._tracked


def _repository(root: Path) -> tuple[Path, Path | None, Path]:
    """The top of the work tree, its git folder, and its file of private rules."""
    for top, own in git_folders(root):
        with suppress(OSError, ValueError):
            shared = own
            if (own / "commondir").is_file():
                shared = own / (own / "commondir").read_text().strip()
            return top, own, shared / "info/exclude"
    return root, None, Path(os.devnull)

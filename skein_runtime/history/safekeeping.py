"""In the sandbox, commands run unasked, so none may destroy a file that no snapshot holds.

Such files get a spare copy before a command. One that it deletes is put back, and of one that it
changes the copy is kept. What is too much to copy is read-only instead.
"""

import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from attrs import Factory, define

from skein_runtime.disk import remove_tree
from skein_runtime.history.by_products import is_built, is_log
from skein_runtime.history.ignored import Listing, Stamp, stamp_of
from skein_runtime.history.paths import lineage
from skein_runtime.history.snapshot import Snapshot
from skein_runtime.store.sessions import SPARE

MOST_BYTES, MOST_FILES = 512 * 2**20, 20_000  # that get a copy
KEPT = "overwritten"  # in a session's folder


@define
class Harm:
    put_back: list[str] = Factory(list)
    kept: list[str] = Factory(list)  # their earlier content is in `folder`
    folder: Path = Path()


class Safekeeping:
    """For one session's folder. Its methods run in a worker thread."""

    def __init__(self, root: Path, session: Path) -> None:
        self.session, self._root, self._spare = session, root, session / SPARE
        self._copied: dict[str, Stamp] = {}
        # As a command left them. They are the agent's until somebody else changes them.
        self._by_commands: dict[str, Stamp] = {}
        self._listed: Listing | None = None

    def before(self, snapshot: Snapshot, own: Collection[str]) -> list[Path]:
        """Make the copies, and return what has to be read-only. Raises `OSError`."""
        listed = self._listed = self._list(snapshot, own)
        groups: dict[str, dict[str, Stamp]] = {}
        for path, stamp in listed.files.items():
            if not (is_built(path) or path.endswith("/") or self._by_commands.get(path) == stamp):
                top = next((up for up in lineage(path) if up in snapshot.left_out), path)
                groups.setdefault(top, {})[path] = stamp
        repositories = (path for path in listed.files if path.endswith("/") and path != ".git/")
        locked = {
            path.rstrip("/") for path in (*repositories, *listed.unseen) if not is_built(path)
        }
        size, wanted = 0, dict[str, Stamp]()
        for top in sorted(groups, key=lambda top: _size(groups[top])):
            if (
                size + _size(groups[top]) > MOST_BYTES
                or len(wanted) + len(groups[top]) > MOST_FILES
            ):
                locked.add(top)
            else:
                size += _size(groups[top])
                wanted |= groups[top]
        for path, stamp in wanted.items():
            if self._copied.get(path) != stamp:
                with suppress(PermissionError, FileNotFoundError, shutil.SpecialFileError):
                    _copy(self._root / path, self._spare / path)
        self._copied = wanted
        return [self._root / path for path in sorted(locked)]

    def after(self, puts_back: bool) -> Harm:
        """Without `puts_back`, the copy of a deleted file is only kept."""
        harm = Harm(folder=self.session / KEPT / str(len([*self.session.glob(f"{KEPT}/*")]) + 1))
        for path, stamp in [*self._copied.items()]:
            real, spare = self._root / path, self._spare / path
            if (now := stamp_of(str(real))) == stamp or not os.path.lexists(spare):
                continue
            if now is None and puts_back and _put_back(spare, real):
                harm.put_back.append(path)
                self._copied[path] = stamp_of(str(real)) or stamp
            elif not (now and is_log(path) and now[1] >= stamp[1]):  # a log that grew lost nothing
                (harm.folder / path).parent.mkdir(0o700, parents=True, exist_ok=True)
                spare.rename(harm.folder / path)
                harm.kept.append(path)
                del self._copied[path]
        return harm

    def note_the_new(self, snapshot: Snapshot, own: Collection[str]) -> None:
        """What a command made or changed needs no copy."""
        if before := self._listed:
            now = self._list(snapshot, own).files
            changed = (path for path in now if now[path] != before.files.get(path))
            self._by_commands |= {p: now[p] for p in changed if p not in self._copied}

    def close(self) -> None:
        remove_tree(self._spare)

    def _list(self, snapshot: Snapshot, own: Collection[str]) -> Listing:
        return Listing(str(self._root), snapshot, with_packages=False).fill(own, with_busy=True)


def _size(files: dict[str, Stamp]) -> int:
    return sum(size for _, size, _ in files.values())


def _copy(source: Path, target: Path) -> None:
    if source.is_symlink() or source.is_file():
        for folder in target.parents:  # a file of an earlier copy may have that name
            if folder.is_symlink() or folder.is_file():
                folder.unlink()
        remove_tree(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source, target, follow_symlinks=False)


def _put_back(spare: Path, real: Path) -> bool:
    """Not through a link that the command has put in its way, which could lead anywhere."""
    with suppress(OSError):
        if os.path.realpath(real.parent) == str(real.parent):
            real.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(spare, real, follow_symlinks=False)
            return True
    return False

"""In the sandbox, commands run unasked, so none may destroy a file that no snapshot holds.

Such files get a spare copy before a command. One that it deletes is put back, and of one that it
changes the copy is kept. What is too much to copy is read-only instead. A copy has its file's size
and time, so the spare folder alone tells what has changed, also after a kill.
"""

import os
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from attrs import Factory, define

from skein_runtime.disk import remove_tree
from skein_runtime.history.by_products import is_by_product
from skein_runtime.history.snapshot import Snapshot
from skein_runtime.store.sessions import SPARE

MOST_BYTES, MOST_FILES = 512 * 2**20, 20_000  # that get a copy
KEPT = "overwritten"  # in a session's folder

_OF_A_DATABASE = ("-wal", "-journal")  # SQLite's logs, which fit only one state of their database
Stamp = tuple[int, int]  # the time and the size
Files = dict[str, os.stat_result]  # by path, with the folders


@define
class Harm:
    folder: Path  # has the earlier content of those in `kept`
    put_back: list[str] = Factory(list)
    kept: list[str] = Factory(list)


class Safekeeping:
    """For one session's folder. Its methods run in a worker thread."""

    def __init__(self, root: Path, session: Path, own: Collection[str]) -> None:
        """`own` are Skein's folders, counted from the workspace."""
        self.session, self._root, self._own = session, root, {*own, ".git"}
        self._spare, self._at_risk = session / SPARE / "files", session / SPARE / "at-risk"
        self._before: Files = {}
        # As commands left them, and so the agent's until somebody else changes them.
        self._made: dict[str, Stamp] = {}
        self._changed: dict[str, Stamp] = {}

    def before(self, snapshot: Snapshot) -> list[Path]:
        """Make the copies, and return what has to be read-only. Raises `OSError`."""
        groups, locked, size, wanted = self._groups(snapshot), [], 0, Files()
        self._before = {path: about for files in groups.values() for path, about in files.items()}
        for top, files in sorted(groups.items(), key=lambda group: _size(group[1])):
            files = {p: about for p, about in files.items() if not self._is_the_agents(p, about)}
            if size + _size(files) > MOST_BYTES or len(wanted) + len(files) > MOST_FILES:
                locked.append(top)
                continue
            repositories = [path for path in files if _is_repository(path, files[path])]
            locked += repositories
            wanted |= {path: about for path, about in files.items() if path not in repositories}
            size += _size(files)
        self._copy(wanted)
        self._at_risk.touch()
        return [self._root / path for path in sorted(locked)]

    def after(self, snapshot: Snapshot, new_paths: Iterable[str], has_ended: bool) -> Harm:
        """`new_paths` are the snapshot's. A command in the background has not ended."""
        now = {p: about for files in self._groups(snapshot).values() for p, about in files.items()}
        now |= {path: about for path in new_paths if (about := _about(self._root / path))}
        known = {_identity(about) for about in self._before.values()}
        harm = self.repair(puts_back=True, moved={_identity(about) for about in now.values()})
        for path, about in now.items():
            if path not in self._before and _identity(about) not in known:
                self._made[path] = _stamp(about)
            elif path in self._before and _stamp(about) != _stamp(self._before[path]):
                (self._made if path in self._made else self._changed)[path] = _stamp(about)
        if has_ended:
            self._at_risk.unlink(missing_ok=True)
        return harm

    def repair(self, puts_back: bool, moved: Collection[tuple[int, ...]] = ()) -> Harm:
        """If a command may have done harm. Without `puts_back`, a deleted file's copy is kept."""
        harm = Harm(self.session / KEPT / str(len([*self.session.glob(f"{KEPT}/*")]) + 1))
        copies = dict(_walk(self._spare, "")) if self._at_risk.exists() else {}
        for path, copy in sorted(copies.items()):  # a database comes before its logs
            now, was = _about(self._root / path), self._before.get(path)
            database = path.rpartition("-")[0] if path.endswith(_OF_A_DATABASE) else ""
            if stat.S_ISDIR(copy.st_mode):
                continue
            if database in harm.kept or (now and _stamp(now) != _stamp(copy)):
                has_grown = now and is_by_product(path, "log") and now.st_size >= copy.st_size
                if not (has_grown or self._changed.get(path) == _stamp(copy)):
                    self._keep(path, harm)
            elif now or (was and _identity(was) in moved):
                continue
            elif database and database not in harm.put_back:
                continue  # SQLite has removed it
            elif puts_back and self._put_back(path):
                harm.put_back.append(path)
            else:
                self._keep(path, harm)
        return harm

    def close(self) -> None:
        remove_tree(self._spare.parent)

    def _groups(self, snapshot: Snapshot) -> dict[str, Files]:
        """By each file or folder that the snapshot leaves out. Only its own name can exempt it."""
        tops = (path for path in snapshot.left_out if path not in self._own)
        tops = (path for path in tops if not path.endswith("-shm"))
        kept = (
            path for path in tops if not (is_by_product(path, "built") or _can_be_made_again(path))
        )
        return {top: dict(islice(_walk(self._root, top), MOST_FILES + 1)) for top in kept}

    def _is_the_agents(self, path: str, about: os.stat_result) -> bool:
        return self._made.get(path) == _stamp(about) and not path.endswith(_OF_A_DATABASE)

    def _copy(self, wanted: Files) -> None:
        self._spare.mkdir(parents=True, exist_ok=True)
        copies = dict(_walk(self._spare, ""))
        for path, copy in reversed([*copies.items()]):
            if stat.S_ISDIR(copy.st_mode):
                if path not in wanted or not stat.S_ISDIR(wanted[path].st_mode):
                    with suppress(OSError):  # it still leads to a copy
                        (self._spare / path).rmdir()
            elif path not in wanted or _stamp(wanted[path]) != _stamp(copy):
                (self._spare / path).unlink()
        for path, about in wanted.items():
            copy_of = self._spare / path
            if not os.path.lexists(copy_of):
                copy_of.parent.mkdir(parents=True, exist_ok=True)
                if stat.S_ISDIR(about.st_mode):
                    copy_of.mkdir(stat.S_IMODE(about.st_mode) | 0o700)
                elif stat.S_ISREG(about.st_mode) or stat.S_ISLNK(about.st_mode):
                    with suppress(PermissionError, FileNotFoundError):
                        shutil.copy2(self._root / path, copy_of, follow_symlinks=False)

    def _keep(self, path: str, harm: Harm) -> None:
        (harm.folder / path).parent.mkdir(0o700, parents=True, exist_ok=True)
        (self._spare / path).rename(harm.folder / path)
        harm.kept.append(path)

    def _put_back(self, path: str) -> bool:
        """Not through a link that the command has put in its way, which could lead anywhere."""
        real = self._root / path
        with suppress(OSError):
            if os.path.realpath(real.parent) == str(real.parent):
                for up in reversed(Path(path).parents):
                    mode = stat.S_IMODE((self._spare / up).stat().st_mode)
                    (self._root / up).mkdir(mode, exist_ok=True)
                shutil.copy2(self._spare / path, real, follow_symlinks=False)
                return True
        return False


def _walk(top: Path, start: str) -> Iterator[tuple[str, os.stat_result]]:
    """From `start` down, each folder before what it holds. A `.git` folder is not entered."""
    paths = [start]
    for path in paths:
        if about := _about(top / path):
            yield path, about
            if stat.S_ISDIR(about.st_mode) and not _is_repository(path, about):
                with suppress(OSError):
                    below = (os.path.join(path, name) for name in os.listdir(top / path))
                    paths += (each for each in below if not _is_generated(each))


def _can_be_made_again(path: str) -> bool:
    is_a_log = path.endswith(_OF_A_DATABASE)
    return is_by_product(path, "installed") or (is_by_product(path, "cache") and not is_a_log)


def _is_generated(path: str) -> bool:
    """Within a folder of data, where `target` or `build` may be data too."""
    return is_by_product(path, "installed") or path.endswith(("__pycache__", "-shm"))


def _is_repository(path: str, about: os.stat_result) -> bool:
    return os.path.basename(path) == ".git" and stat.S_ISDIR(about.st_mode)


def _about(path: Path) -> os.stat_result | None:
    with suppress(OSError):
        return path.lstat()
    return None


def _stamp(about: os.stat_result) -> Stamp:
    return about.st_mtime_ns, about.st_size


def _identity(about: os.stat_result) -> tuple[int, ...]:
    """It stays the same when the file is moved."""
    return about.st_ino, *_stamp(about)


def _size(files: Files) -> int:
    return sum(about.st_size for about in files.values())

"""The files that no snapshot holds. They are listed before and after commands, to name losses."""

import os
import stat
from collections import Counter, deque
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import islice

from anyio.from_thread import check_cancelled
from attrs import Factory, define

from skein_runtime.history.by_products import is_by_product
from skein_runtime.history.paths import lineage, parent
from skein_runtime.history.scan import BUSY, is_sqlite_journal
from skein_runtime.history.snapshot import Snapshot

MAX_NAMES = 200_000
MAX_IN_A_FOLDER = 3  # more than this are named by their folder
MAX_NAMED = 12

_Stamp = tuple[int, int, int]


@define
class Listing:
    """Made in a worker thread. A repository's `.git/` is one name, and only its loss is seen."""

    root: str
    snapshot: Snapshot
    with_packages: bool  # what is installed takes long to list, and can be installed again
    files: dict[str, _Stamp] = Factory(dict)
    folders: set[str] = Factory(set)
    unseen: set[str] = Factory(set)  # the folders that lie past the limit

    def fill(self, own: Collection[str]) -> "Listing":
        """The shallow folders come first, so that a huge one does not use up the limit for all."""
        left_out = self.snapshot.left_out
        tops = (path for path in left_out if left_out[path] != BUSY.left_out and path not in own)
        waiting = deque(self._add(sorted(tops)))
        while waiting:
            check_cancelled()
            folder, room = waiting.popleft(), MAX_NAMES - len(self.files) - len(self.folders)
            with suppress(OSError), os.scandir(f"{self.root}/{folder}") as entries:
                names = [f"{folder}/{entry.name}" for entry in islice(entries, max(room, 0) + 1)]
                if len(names) > room:
                    self.unseen.add(folder)
                else:
                    waiting += self._add(names)
        return self

    def _add(self, paths: Iterable[str]) -> list[str]:
        """Returns the folders among them."""
        folders = []
        for path in paths:
            name, place = path.rpartition("/")[2], f"{self.root}/{path}"
            if is_by_product(path, "cache") or (
                not self.with_packages and is_by_product(path, "installed")
            ):
                continue
            if name.endswith(("-journal", "-shm")) and is_sqlite_journal(os.fsencode(place)):
                continue
            with suppress(OSError):
                about = os.lstat(place)
                if not stat.S_ISDIR(about.st_mode):
                    self.files[path] = about.st_mtime_ns, about.st_size, about.st_ino
                elif name == ".git":  # git writes this file once, as it makes the repository
                    self.files[f"{path}/"] = _stamp(f"{place}/description") or (0, 0, about.st_ino)
                else:
                    folders.append(path)
        self.folders.update(folders)
        return folders


@define
class Changes:
    """What happened to files that no snapshot holds, but for by-products of tests and builds."""

    added: list[str]
    overwritten: list[str]
    deleted: list[str]
    moved: set[str]  # of `deleted`: they are among `added` under another name
    gone_folders: set[str]

    @classmethod
    def between(cls, old: Listing, new: Listing, known: Collection[str]) -> "Changes":
        """`known` are the paths whose changes pairs hold. Runs in a worker thread."""
        root, overwritten, deleted = old.root, [], []
        for path, stamp in old.files.items():
            if stamp == new.files.get(path) or path in known:
                continue
            if _is_gone(f"{root}/{path}"):
                deleted.append(path)
            elif path in new.files or _stamp(f"{root}/{path}") not in (stamp, None):
                overwritten.append(path)  # the second is for a file that is no longer ignored
        added = [
            path
            for path in new.files.keys() - old.files.keys()
            if path not in known and old.unseen.isdisjoint(lineage(path))
            if not ((held := old.snapshot.version(path)) and held.blob)  # or it is newly ignored
        ]
        arrived = {new.files[path] for path in added}
        return cls(
            [
                path
                for path in added
                if not (is_by_product(path, "built", "log") or path[-1] == "/")
            ],
            [path for path in overwritten if not is_by_product(path, "log")],
            [path for path in deleted if not is_by_product(path, "built")],
            {path for path in deleted if old.files[path] in arrived},
            {folder for folder in old.folders - new.folders if _is_gone(f"{root}/{folder}")},
        )


def folded(paths: Collection[str], whole: Collection[str] = ()) -> list[str]:
    """A short list, in which a folder, with a slash, stands for files in it.

    Of the folders in `whole`, every file is meant.
    """
    names = set()
    for path in paths:
        over = [folder for folder in lineage(parent(path)) if folder in whole]
        names.add(f"{over[-1]}/" if over else path)
    for depth in range(max((name.count("/") for name in names), default=0), 0, -1):
        over_name = {n: "/".join(n.split("/")[:depth]) for n in names if n.count("/") >= depth}
        counts = Counter(over_name.values())
        most = 1 if len(names) > MAX_NAMED else MAX_IN_A_FOLDER
        names = {f"{over_name[n]}/" if counts[over_name.get(n, "")] > most else n for n in names}
    return sorted(names) if len(names) <= MAX_NAMED else [*sorted(names)[: MAX_NAMED - 1], "./"]


def _stamp(place: str) -> _Stamp | None:
    with suppress(OSError):
        about = os.lstat(place)
        return about.st_mtime_ns, about.st_size, about.st_ino
    return None


def _is_gone(place: str) -> bool:
    """False also for a file in a folder that can no longer be read."""
    try:
        os.lstat(place)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False

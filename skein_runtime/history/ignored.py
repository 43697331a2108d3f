"""A list of the ignored files, by which to see later what happened to them. Nothing is copied."""

import os
import stat
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import islice

from anyio.from_thread import check_cancelled
from attrs import field, frozen

from skein_runtime.history.by_products import is_cache
from skein_runtime.history.scan import SETTLED_NS, change_time, is_journal

MAX_NAMES = 200_000


@frozen
class _Folder:
    stamp: int  # its change time, or -1 if that is too young to rely on
    files: list[str]
    subfolders: list[str]


@frozen
class Listing:
    """Paths are relative to the workspace. The ignored files of other folders are under ""."""

    folders: Mapping[str, _Folder] = field(factory=dict)
    unseen: Collection[str] = ()  # the folders that lie past the limit

    def files(self) -> set[str]:
        return {
            f"{path}/{name}" if path else name
            for path, folder in self.folders.items()
            for name in folder.files
        }


def list_ignored(
    root: str, tops: Collection[str], earlier: Listing, say: Callable[[str], None]
) -> Listing:
    """Only folders that changed are read again. Runs in a worker thread.

    The shallow folders come first, so that one huge folder does not use up the limit for all.
    """
    top = _Folder(0, [], [])
    for path, about in _stats(root, tops):
        if stat.S_ISDIR(about.st_mode):
            top.subfolders.append(path)
        else:
            top.files.append(path)
    folders, unseen, waiting = {"": top}, [], deque(top.subfolders)
    names, settled = len(top.files), time.time_ns() - SETTLED_NS
    while waiting:
        check_cancelled()
        path = waiting.popleft()
        stamp, folder = change_time(f"{root}/{path}"), earlier.folders.get(path)
        if not folder or folder.stamp != stamp:
            folder = _read(root, path, stamp if stamp < settled else -1, MAX_NAMES - names)
            say(f"{names:,} ignored files listed")
        if not folder or names + len(folder.files) + len(folder.subfolders) > MAX_NAMES:
            unseen.append(path)
            continue
        names += len(folder.files) + len(folder.subfolders)
        folders[path] = folder
        waiting += folder.subfolders
    return Listing(folders, frozenset(unseen))


def _stats(root: str, paths: Collection[str]) -> Iterator[tuple[str, os.stat_result]]:
    for path in sorted(paths):
        check_cancelled()
        folder, _, name = path.rpartition("/")
        if is_cache(name, folder) or is_journal(f"{root}/{path}"):
            continue
        if about := lstat(f"{root}/{path}"):
            yield path, about


def _read(root: str, path: str, stamp: int, most: int) -> _Folder | None:
    """None if it has more entries than that."""
    folder = _Folder(stamp, [], [])
    try:
        with os.scandir(f"{root}/{path}") as listing:
            for entry in islice(listing, most):
                check_cancelled()
                if is_cache(entry.name, path) or is_journal(entry.path):
                    continue
                if not entry.is_dir(follow_symlinks=False):
                    folder.files.append(entry.name)
                elif entry.name != ".git":
                    folder.subfolders.append(f"{path}/{entry.name}")
            return None if next(listing, None) else folder
    except OSError:
        return folder


def lstat(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def is_gone(path: str) -> bool:
    """False also for a file in a folder that can no longer be read."""
    try:
        os.lstat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False

"""Paths within a workspace, and what the file system says of them."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def lineage(path: str) -> Iterator[str]:
    """A path and the folders over it, nearest first, without the root."""
    while path:
        yield path
        path = parent(path)


def folders_over(paths: Iterable[str]) -> set[str]:
    """Every folder that holds one of the paths. A folder's path ends in a slash."""
    parents = {parent(path.rstrip("/")) for path in paths}
    return {f"{folder}/" for each in parents for folder in lineage(each)}


def change_time(path: str | Path) -> int:
    """In nanoseconds, or 0 where nothing is there."""
    with suppress(OSError):
        return os.lstat(path).st_ctime_ns
    return 0


def split_names(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def join_names(paths: Iterable[str]) -> bytes:
    return os.fsencode("\0".join([*sorted(paths), ""]))

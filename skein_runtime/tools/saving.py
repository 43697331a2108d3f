"""Putting bytes into a user's file so that a kill or a full disk leaves it whole, old or new.

A finished draft is renamed over the file. Where that would lose something, such as a hard link or
the owner, the file is written in place. Either way a note in the data folder says what is under
way, and `repair` clears up after a Skein that died.
"""

import errno
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import takewhile
from operator import eq
from pathlib import Path

import msgspec

from skein_runtime.config.folders import data_dir, saving_dir
from skein_runtime.disk import make_private_folder, try_lock

_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)


class Step(msgspec.Struct):
    """One file's change. None means that there is no file."""

    path: bytes
    before: bytes | None
    after: bytes | None
    mode: int | None = None  # for making the file, or bringing it back

    @property
    def place(self) -> Path:
        return Path(os.fsdecode(self.path))


class _Note(msgspec.Struct):
    path: bytes  # a draft, or else the file that is written in place
    contents: tuple[bytes, bytes] | None = None  # of the latter, before and after
    steps: Sequence[Step] = ()  # in place of those two: changes that belong together


def take(steps: Sequence[Step]) -> bool:
    """All of them or none. False if a file no longer holds what it did."""
    if len(steps) == 1:
        return _take(steps[0])
    folders = {up for step in steps for up in step.place.parents if not up.exists()}
    with _noted(_Note(b"", steps=steps)):
        is_done = False
        try:
            is_done = all(map(_take, steps))
        finally:
            if not is_done:
                _take_back(steps)
                for folder in sorted(folders, reverse=True):
                    with suppress(OSError):
                        folder.rmdir()
    return is_done


def _take(step: Step) -> bool:
    if step.before is not None and step.after is not None:
        return replace(step.place, step.before, step.after)
    if step.after is not None:
        create(step.place, step.after, step.mode)
    elif _holds(step.place, step.before):
        step.place.unlink()
    else:
        return False
    return True


def _take_back(steps: Sequence[Step]) -> None:
    for step in reversed(steps):
        if _holds(step.place, step.after):
            _take(Step(step.path, step.after, step.before, step.mode))


def _holds(path: Path, content: bytes | None) -> bool:
    if content is None:
        return not os.path.lexists(path)
    return path.is_file() and path.read_bytes() == content


def create(path: Path, content: bytes, mode: int | None = None) -> None:
    """Its folders are made only once the content is on disk."""
    with _draft_in(next(folder for folder in path.parents if folder.exists())) as draft:
        _write_draft(draft, content, 0o666 if mode is None else 0o600)
        if mode is not None:
            draft.chmod(stat.S_IMODE(mode))
        path.parent.mkdir(parents=True, exist_ok=True)
        if os.path.lexists(path):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(path))
        draft.replace(path)


def replace(path: Path, before: bytes, after: bytes) -> bool:
    """False, with nothing done, if the file no longer holds `before`."""
    if path.stat().st_nlink == 1:
        try:
            return _replace_by_draft(path, before, after)
        except OSError as error:
            # Otherwise the folder is read-only, or the file is mounted or somebody else's.
            if error.errno in _DISK_FAULTS:
                raise
    with _noted(_Note(os.fsencode(path), (before, after))):
        if unchanged := path.read_bytes() == before:
            _write_in_place(path, before, after)
    return unchanged


def repair() -> None:
    """Removes the drafts of every Skein that died while it wrote, and repairs what it tore."""
    for file in saving_dir().glob("*"):
        with suppress(OSError), file.open("rb") as opened:
            if try_lock(opened.fileno()):  # or else its writer is still at work
                # A note is cut short only if nothing else had been touched yet.
                with suppress(msgspec.DecodeError, FileNotFoundError):
                    _repair(msgspec.msgpack.decode(opened.read(), type=_Note))
                file.unlink()


def _repair(note: _Note) -> None:
    """A file that is no mixture of the two contents is whole, or the user has saved it since."""
    path = Path(os.fsdecode(note.path))
    if note.steps:
        if not all(_holds(step.place, step.after) for step in note.steps):
            _take_back(note.steps)
    elif note.contents is None:
        path.unlink()
    elif path.is_file() and (found := path.read_bytes()) not in note.contents:
        before, after = note.contents
        grown = before + after[len(before) :]
        done = sum(takewhile(bool, map(eq, found, after)))  # bytes that are new already
        if found.startswith(before) and grown.startswith(found):
            os.truncate(path, len(before))
        elif len(found) == len(grown) and found[done:] == grown[done:]:
            _write_at(path, done, after[done:])
            os.truncate(path, len(after))


def _replace_by_draft(path: Path, before: bytes, after: bytes) -> bool:
    with _draft_in(path.parent) as draft:
        _write_draft(draft, after, 0o600)
        status = path.stat()
        os.chown(draft, status.st_uid, status.st_gid)
        shutil.copystat(path, draft)
        os.utime(draft)
        if _attributes(draft) != _attributes(path):
            raise PermissionError("The draft's extended attributes or access list would differ.")
        if unchanged := path.read_bytes() == before:
            draft.replace(path)
    return unchanged


def _attributes(path: Path) -> set[str]:
    return set(os.listxattr(path)) if hasattr(os, "listxattr") else set()  # Linux only


def _write_draft(draft: Path, content: bytes, mode: int) -> None:
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _write_in_place(path: Path, before: bytes, after: bytes) -> None:
    try:
        # Growing comes first, so that a full disk shows before any old byte is gone.
        _write_at(path, len(before), after[len(before) :])
        _write_at(path, 0, after[: len(before)])
    except OSError:
        os.truncate(path, len(before))
        _write_at(path, 0, before)
        raise
    os.truncate(path, len(after))


def _write_at(path: Path, offset: int, content: bytes) -> None:
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(content)


@contextmanager
def _draft_in(folder: Path) -> Iterator[Path]:
    draft = folder / f".skein-{os.urandom(8).hex()}"
    with _noted(_Note(os.fsencode(draft))):
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def _noted(note: _Note) -> Iterator[None]:
    make_private_folder(data_dir())
    make_private_folder(saving_dir())
    file = saving_dir() / os.urandom(8).hex()
    with file.open("xb") as opened:
        try:
            try_lock(opened.fileno())
            opened.write(msgspec.msgpack.encode(note))
            opened.flush()
            yield
        finally:
            file.unlink(missing_ok=True)

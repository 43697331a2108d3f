"""Turning files from one version into another: each one whole, and with a copy kept of the old."""

import hashlib
import os
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from attrs import frozen

from skein_runtime.disk import real_path
from skein_runtime.history.scan import lineage, parent
from skein_runtime.history.snapshots import Snapshot, Version
from skein_runtime.tools import saving

NO_MODE = stat.S_IFREG  # the mode of a version from `Blobs`, which keep no permissions
CHANGED = "it has changed since"


@frozen
class Move:
    path: str  # that of a folder ends in a slash
    expected: Version | None
    to: Version | None
    content: bytes  # of `to`
    edited: bool  # by `edit` or `write`, which change a file under all of its names


def in_order(moves: Iterable[Move]) -> list[Move]:
    """Folders are opened first and locked last. Removals make way for what takes their name."""

    def stage(move: Move) -> int:
        if not move.to:
            return 1
        if not move.path.endswith("/"):
            return 2
        return 3 if not move.to.mode & stat.S_IWUSR else 0 if move.expected else 2

    ordered = sorted(moves, key=lambda move: move.path)
    stages = [[move for move in ordered if stage(move) == number] for number in range(4)]
    return [*stages[0], *reversed(stages[1]), *stages[2], *reversed(stages[3])]


@frozen
class Mover:
    root: Path
    goal: Snapshot  # it says which folders there should be
    kept: Path  # gets a copy of each file before that is removed or overwritten
    draft: str  # the same name each time, so that a second try clears what a killed one left

    def obstacle(self, move: Move) -> str:
        """Why the file must stay as it is, or nothing."""
        place = self.root / move.path
        if real_path(place.parent) != place.parent:
            return "a folder over it is now a symbolic link"
        found = version_on_disk(place, move.path.endswith("/"))
        # A file gets its content and then its mode, and a kill can come between the two.
        halfway = move.expected and move.to and Version(move.expected.mode, move.to.blob)
        fits = same(found, move.to) or same(found, move.expected) or (found and found == halfway)
        return "" if fits else CHANGED

    def is_done(self, move: Move) -> bool:
        with suppress(OSError):
            return same(version_on_disk(self.root / move.path, move.path.endswith("/")), move.to)
        return False

    def move(self, move: Move) -> str:
        """Returns the obstacle, if there is one."""
        if why := self.obstacle(move):
            return why
        place, is_folder, to = self.root / move.path, move.path.endswith("/"), move.to
        folders = [] if os.path.isabs(move.path) else list(lineage(parent(move.path)))
        found = version_on_disk(place, is_folder)
        if found and not is_folder and not same(found, to) and same(found, move.expected):
            self._keep(move.path)
        if to is None:
            if found and not is_folder:
                place.unlink()
            with suppress(OSError):  # a folder that holds anything stays
                for folder in takewhile(lambda each: each not in self.goal.folders, folders):
                    if self.goal.covers(folder) and os.path.lexists(self.root / folder):
                        (self.root / folder).rmdir()
        elif not same(found, to):
            self._make_folders(folders)
            mode = to.mode if to.mode != NO_MODE else found.mode if found else 0o644
            if is_folder:
                place.chmod(stat.S_IMODE(mode))
            elif found and _stays_the_same_file(place, move, found.mode, mode):
                old = place.read_bytes()
                if git_hash(old) != found.blob or not saving.replace(place, old, move.content):
                    return CHANGED
                if found.mode != mode:
                    place.chmod(stat.S_IMODE(mode))
            else:
                self._put(place, mode, move.content)
        return ""

    def _keep(self, path: str) -> None:
        copy = self.kept / (f"(outside){path}" if os.path.isabs(path) else path)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.unlink(missing_ok=True)
        try:
            shutil.copy(self.root / path, copy, follow_symlinks=False)
        except OSError:
            copy.unlink(missing_ok=True)  # or half a copy would pass for a whole one
            raise

    def _make_folders(self, folders: list[str]) -> None:
        for folder in reversed(folders):
            if not (self.root / folder).is_dir():
                known = self.goal.folders.get(folder)
                mode = stat.S_IMODE(known.mode) | 0o700 if known else 0o777
                (self.root / folder).mkdir(mode)
                if known:
                    (self.root / folder).chmod(mode)

    def _put(self, place: Path, mode: int, content: bytes) -> None:
        """A new file or link, which has its mode from the first moment."""
        draft = place.with_name(self.draft)
        draft.unlink(missing_ok=True)
        try:
            if stat.S_ISLNK(mode):
                os.symlink(content, draft)
            else:
                draft.touch(0o600, exist_ok=False)
                draft.write_bytes(content)
                draft.chmod(stat.S_IMODE(mode))
            draft.replace(place)
        finally:
            draft.unlink(missing_ok=True)


def _stays_the_same_file(place: Path, move: Move, *modes: int) -> bool:
    """Whether it keeps its owner, attributes and other names.

    Not if a command may have hard-linked it to another file, which must stay as it is.
    """
    return all(map(stat.S_ISREG, modes)) and (move.edited or place.stat().st_nlink == 1)


def git_hash(content: bytes) -> str:
    """The name that git gives this content."""
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def same(one: Version | None, other: Version | None) -> bool:
    if one and other and NO_MODE in (one.mode, other.mode):
        return one.blob == other.blob
    return one == other


def version_on_disk(place: Path, is_folder: bool) -> Version | None:
    try:
        about = place.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISDIR(about.st_mode):
        return Version(about.st_mode) if is_folder else None
    if is_folder:  # a file that has the folder's name makes way by a move of its own
        return None
    if stat.S_ISLNK(about.st_mode):
        return Version(stat.S_IFLNK, git_hash(os.readlink(bytes(place))))
    if not stat.S_ISREG(about.st_mode):
        return Version(about.st_mode)
    with place.open("rb") as file:
        blob = hashlib.file_digest(file, lambda: hashlib.sha1(b"blob %d\0" % about.st_size))
    return Version(about.st_mode, blob.hexdigest())

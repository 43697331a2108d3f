"""Turning files from one version into another, for undo, redo and the winner among attempts.

Each file is replaced whole, and only while it is as expected. After a kill, the same restore can
be run again: it finds some of its work done.
"""

import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from attrs import evolve, field, frozen

from skein_core.events import Version
from skein_runtime.disk import real_path
from skein_runtime.history import scan
from skein_runtime.history.git_store import object_name
from skein_runtime.history.paths import folders_over, lineage, parent
from skein_runtime.tools import files, saving

NO_MODE = stat.S_IFREG | 0o7000  # stands for permissions that are not recorded
CHANGED = "it has changed since"
FOLDER_STAYS = "a folder is in its way, with files that are new or that checkpoints leave out"


@frozen
class Move:
    path: str  # that of a folder ends in a slash
    expected: Version | None
    to: Version | None
    edited: bool = False  # by `edit` or `write`, which change a file under all of its hard links


@frozen
class Outcome:
    moved: list[Move] = field(factory=list)
    already: list[Move] = field(factory=list)  # their files were found as they should be
    refused: dict[str, str] = field(factory=dict)  # the reason, by path


def _in_order(moves: Iterable[Move]) -> list[Move]:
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
class Restore:
    root: Path
    moves: list[Move] = field(converter=_in_order)
    contents: Mapping[str, bytes]  # by blob
    folders: Mapping[str, Version | None]  # the goal of those that come and go with their files
    kept: Path | None  # gets a copy of each file before that is removed or overwritten
    draft: str  # the same name each time, so that a second run clears what a killed one left

    def preview(self) -> Outcome:
        """What `run` would give, if the files stayed as they are and could be written."""
        removed, namesakes = set[str](), self._namesakes()

        def foresee(move: Move) -> str:
            # What is in its way now will have gone by its turn.
            in_its_way = lineage(namesakes.get(move.path, move.path))
            why = "" if removed.intersection(in_its_way) else self._look(move)[1]
            if not (why or move.to):
                removed.add(move.path)
            return why

        return self._each(foresee, stop_at_refusal=False)

    def run(self, all_or_nothing: bool = False) -> Outcome:
        """`all_or_nothing` puts every file back if one is refused, and needs both contents."""
        saving.repair()
        over = folders_over(move.path for move in self.moves)
        found = {path: version_on_disk(self.root, path) for path in over if all_or_nothing}
        outcome = self._each(self._move, stop_at_refusal=all_or_nothing)
        if not (all_or_nothing and outcome.refused):
            return outcome
        back = [evolve(move, expected=move.to, to=move.expected) for move in outcome.moved]
        back += (Move(path, None, None) for path in over if not found[path])
        evolve(self, moves=back, folders=found).run()
        return Outcome(refused=outcome.refused)

    def _each(self, attempt: Callable[[Move], str], stop_at_refusal: bool) -> Outcome:
        outcome = Outcome()
        done = {move.path for move in self.moves if is_on_disk(self.root, move.path, move.to)}
        done -= self._namesakes().keys()
        for move in self.moves:
            try:
                why = attempt(move)
            except IsADirectoryError:
                why = FOLDER_STAYS
            except OSError as error:
                why = f"it cannot be written ({error.strerror})"
            if not why:
                (outcome.already if move.path in done else outcome.moved).append(move)
                continue
            outcome.refused[move.path] = why
            if stop_at_refusal:
                break
        return outcome

    def _namesakes(self) -> dict[str, str]:
        """Where letter case is ignored, a path to write can lead to one that is to be removed."""
        going = {move.path.casefold(): move.path for move in self.moves if not move.to}
        return {
            move.path: other
            for move in self.moves
            if move.to and (other := going.get(move.path.casefold()))
            if files.spelled(self.root, Path(move.path)) == self.root / other
        }

    def _look(self, move: Move) -> tuple[Version | None, str]:
        """What is on disk, and the obstacle to the move if there is one."""
        place = self.root / move.path
        if real_path(place.parent) != place.parent:
            return None, "a folder over it is now a symbolic link"
        found = version_on_disk(self.root, move.path)
        # A file gets its content and then its mode, and a kill can come between the two.
        halfway = move.expected and move.to and Version(move.expected.mode, move.to.blob)
        fits = same(found, move.to) or same(found, move.expected) or (found and found == halfway)
        return found, "" if fits or (move.path.endswith("/") and not move.to) else CHANGED

    def _move(self, move: Move) -> str:
        """Returns the obstacle, if there is one."""
        found, why = self._look(move)
        if why:
            return why
        place, is_folder, to = self.root / move.path, move.path.endswith("/"), move.to
        over = [] if os.path.isabs(move.path) else [f"{up}/" for up in lineage(parent(move.path))]
        if found and not is_folder and not same(found, to) and same(found, move.expected):
            self._keep(move.path)
        if to is None:
            if found and not is_folder:
                place.unlink()
            with suppress(OSError):  # a folder that holds anything stays
                for folder in over:
                    if folder != move.path and (folder not in self.folders or self.folders[folder]):
                        break
                    with suppress(FileNotFoundError):
                        (self.root / folder).rmdir()
        elif not same(found, to):
            self._make_folders(over)
            mode = to.mode if to.mode != NO_MODE else found.mode if found else 0o644
            if is_folder:
                place.chmod(stat.S_IMODE(mode))
            elif found and _stays_the_same_file(place, move, found.mode, mode):
                old = place.read_bytes()
                if object_name(old) != found.blob:
                    return CHANGED
                if not saving.replace(place, old, self.contents[to.blob]):
                    return CHANGED
                if found.mode != mode:
                    place.chmod(stat.S_IMODE(mode))
            else:
                self._put(place, mode, self.contents[to.blob])
        return ""

    def _keep(self, path: str) -> None:
        if not self.kept:
            return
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
            place, known = self.root / folder, self.folders.get(folder)
            mode, is_new = stat.S_IMODE(known.mode) | 0o700 if known else 0o777, not place.is_dir()
            place.mkdir(mode, exist_ok=True)  # a mount's cache may still show a removed folder
            if known and is_new:
                place.chmod(mode)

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
    """Whether the file keeps its owner, attributes and other names.

    Not if a command may have hard-linked it to another file, which must stay as it is.
    """
    return all(map(stat.S_ISREG, modes)) and (move.edited or place.stat().st_nlink == 1)


def same(one: Version | None, other: Version | None) -> bool:
    if one and other and NO_MODE in (one.mode, other.mode):
        return (one.blob, one.left_out) == (other.blob, other.left_out)
    return one == other


def is_on_disk(root: Path, path: str, version: Version | None) -> bool:
    with suppress(OSError):
        return same(version_on_disk(root, path), version)
    return False


def version_on_disk(root: Path, path: str) -> Version | None:
    """A folder counts only where the path ends in a slash, and a file only where it does not."""
    place = root / path
    with suppress(FileNotFoundError, NotADirectoryError):
        about = place.lstat()
        if stat.S_ISDIR(about.st_mode) != path.endswith("/"):
            return None
        if stat.S_ISLNK(about.st_mode):
            return Version(stat.S_IFLNK, object_name(os.readlink(bytes(place))))
        if not stat.S_ISREG(about.st_mode) or about.st_size > scan.MAX_FILE_BYTES:
            return Version(about.st_mode)
        with place.open("rb") as file:
            blob = hashlib.file_digest(file, lambda: hashlib.sha1(b"blob %d\0" % about.st_size))
        return Version(about.st_mode, blob.hexdigest())
    return None

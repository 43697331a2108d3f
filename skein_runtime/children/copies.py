"""An attempt's copy of the files: an overlay at the workspace's path, or a folder elsewhere.

It lies in the attempt's session folder for as long as the attempt may go on.
"""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Protocol

import anyio
import msgspec
from attrs import frozen

from skein_runtime.disk import remove_tree, replacing
from skein_runtime.errors import SkeinError
from skein_runtime.shell import overlays, plain_copy, repository
from skein_runtime.shell.mirror import Mirror, Stamp, repointed, stamp_of
from skein_runtime.shell.overlays import Overlay
from skein_runtime.shell.sandbox import own_folders
from skein_runtime.store.blobs import digest

# By the real path of each file or folder that an attempt touched: where its version is, if any.
Changes = dict[Path, Path | None]


class Copy(Protocol):
    @property
    def folder(self) -> Path: ...

    @property
    def views(self) -> Mapping[Path, Overlay]:
        """By the real folder that each is to cover."""

    def make(self) -> None:
        """Unless it is there. Raises `OSError`."""

    def variables(self) -> dict[str, str]:
        """Those that the attempt's programs need."""

    def changes(self) -> Changes:
        """Raises `OSError` if any part cannot be read."""

    def inward(self, text: str) -> str:
        """With the workspace's path as the attempt needs it."""

    def outward(self, text: str) -> str:
        """With the copy's path as the user knows it."""


def copy_in(folder: Path, root: Path, may_overlay: bool) -> Copy:
    """One that has been made keeps its kind."""
    places = _places(root)
    moved = MovedCopy(folder, next(filter(root.is_relative_to, places)))
    is_overlay = may_overlay or any(folder.glob("*-upper"))
    return OverlayCopy(folder, places) if is_overlay and not moved.is_made else moved


def _places(root: Path) -> list[Path]:
    """The folders that an attempt gets a copy of. git writes beyond the workspace, too."""

    def holds_our_own(place: Path) -> bool:
        return any(own.is_relative_to(place) for own in own_folders())

    if holds_our_own(root):
        raise SkeinError(
            "Skein's own settings or data lie in the workspace. "
            "Set SKEIN_CONFIG_DIR and SKEIN_DATA_DIR to folders outside it."
        )
    found = repository.around(root)
    around = (found.top, found.shared) if found else ()
    wanted = {root, *(at for at in around if not (holds_our_own(at) or overlays.mounted_in(at)))}
    return sorted(place for place in wanted if wanted.isdisjoint(place.parents))


def are_all_ours(root: Path, paths: Iterable[str]) -> bool:
    """A user namespace knows one user and one group, so an overlay cannot change other files."""
    own = os.geteuid(), os.getegid()
    for path in paths if own[0] else ():
        with suppress(FileNotFoundError, NotADirectoryError):
            about = os.lstat(root / path)
            if (about.st_uid, about.st_gid) != own and os.access(root / path, os.W_OK):
                return False
    return True


@frozen
class OverlayCopy:
    """Nothing is copied: the top layer of each overlay holds just what the attempt has written."""

    folder: Path
    places: list[Path]

    @property
    def views(self) -> dict[Path, Overlay]:
        return {
            place: Overlay((place,), self.folder / digest(os.fsencode(place))[:8], needed=True)
            for place in self.places
        }

    def make(self) -> None:
        pass

    def variables(self) -> dict[str, str]:
        return {"GIT_DISCOVERY_ACROSS_FILESYSTEM": "1"}

    def changes(self) -> Changes:
        found: Changes = {}
        for place, view in self.views.items():
            found |= _in_layer(view.written, place)
        return found

    def inward(self, text: str) -> str:
        return text

    outward = inward


def _in_layer(layer: Path, real: Path) -> Iterator[tuple[Path, Path | None]]:
    """An overlay marks a deletion with a device, and a folder made anew with an attribute."""
    is_made_anew = False
    with suppress(OSError):
        is_made_anew = os.getxattr(layer, "user.overlay.opaque") == b"y"
    if is_made_anew:
        yield from ((path, None) for path, _ in _below(real))
    for own in layer.iterdir():
        mode, path = own.lstat().st_mode, real / own.name
        yield path, None if stat.S_ISCHR(mode) else own
        if stat.S_ISDIR(mode):
            yield from _in_layer(own, path)
        else:
            yield from ((below, None) for below, _ in _below(path))


@frozen(slots=False)
class MovedCopy:
    """It is made whole, with a list of its files by which the attempt's changes are told."""

    folder: Path
    source: Path
    views: Mapping[Path, Overlay] = {}

    @cached_property
    def top(self) -> Path:
        return self.folder.resolve() / "files" / (self.source.name or "root")

    @property
    def is_made(self) -> bool:
        return (self.folder / "list").exists()

    def make(self) -> None:
        if self.is_made:
            return
        remove_tree(self.top)
        found = repository.around(self.source)
        left_out = [str(self.source / ".git")] if found else []
        Mirror(str(self.source), str(self.top), left_out).update(anyio.from_thread.check_cancelled)
        if found and found.top == self.source:
            repository.copy_for(found, self.top)
        with replacing(self.folder / "list") as draft:
            draft.write_bytes(msgspec.msgpack.encode(self._stamps()))

    def variables(self) -> dict[str, str]:
        own = plain_copy.variables(self.source, self.top, self.folder.resolve())
        return own | {"GIT_CEILING_DIRECTORIES": str(self.top.parent)}

    def changes(self) -> Changes:
        then = msgspec.msgpack.decode((self.folder / "list").read_bytes(), type=dict[bytes, Stamp])
        now = self._stamps()
        paths = (path for path in then | now if then.get(path) != now.get(path))
        names = {os.fsdecode(path): path in now for path in paths}
        return {self.source / name: self.top / name if names[name] else None for name in names}

    def inward(self, text: str) -> str:
        return repointed(text, str(self.source), str(self.top))

    def outward(self, text: str) -> str:
        return text.replace(str(self.top), str(self.source))

    def _stamps(self) -> dict[bytes, Stamp]:
        start = len(bytes(self.top)) + 1
        return {bytes(path)[start:]: stamp_of(about) for path, about in _below(self.top)}


def _below(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """All that lies in it, at any depth. Nothing if it is no folder, or a link leads to it."""
    folders = [folder] if folder.is_dir() and os.path.realpath(folder) == str(folder) else []
    for each in folders:
        for path in each.iterdir():
            yield path, (about := path.lstat())
            if stat.S_ISDIR(about.st_mode):
                folders.append(path)

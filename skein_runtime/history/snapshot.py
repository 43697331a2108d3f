"""A workspace's files at one moment, and how two such moments differ.

A snapshot is stored as a git commit. git forgets most modes, empty folders and what was left out,
so the commit's message has a note on each folder where that matters.
"""

import json
import os
import stat
from collections.abc import Iterator, Mapping
from functools import cached_property

import msgspec
from attrs import frozen
from msgspec import Struct

from skein_core.events import Pair, Version
from skein_runtime.history.paths import folders_over, lineage, parent, split_names
from skein_runtime.history.scan import OUT_OF_SIGHT, UNREADABLE, Folder, join

_USUAL_FOLDER = stat.S_IFDIR | 0o755


class _Note(Struct, omit_defaults=True):
    mode: int  # of the folder
    umask: int = 0o022  # what its files lack, unless `modes` has them
    modes: dict[str, int] = {}  # by path
    skipped: dict[str, str] = {}  # why each is left out, by path


@frozen(slots=False, eq=False)
class Snapshot:
    commit: str
    tree: str  # equal for equal files
    folders: dict[bytes, Folder]  # the root is b""

    @cached_property
    def files(self) -> dict[str, Version]:
        """All that it holds. The path of a folder ends in a slash."""
        files = {f"{os.fsdecode(p)}/": Version(each.mode) for p, each in self.folders.items() if p}
        return files | {path: each for path, each in self._entries() if not each.left_out}

    @cached_property
    def left_out(self) -> dict[str, str]:
        """The reason, by path."""
        folders = (path for path, folder in self.folders.items() if not folder.readable)
        unreadable = dict.fromkeys(map(os.fsdecode, folders), UNREADABLE.left_out)
        return unreadable | {
            os.fsdecode(join(path, name)): version.left_out
            for path, folder in self.folders.items()
            for name, version in folder.entries.items()
            if version.left_out
        }

    def covers(self, path: str) -> bool:
        """Whether a file that this snapshot lacks was really not there."""
        version = self.version(path)
        return not (version and version.left_out)

    def version(self, path: str) -> Version | None:
        """What was at the path. Within something that is left out, that is unknown too."""
        if os.path.isabs(path):
            return Version(0, left_out="outside the workspace")
        if path.endswith("/") and (folder := self.folders.get(os.fsencode(path[:-1]))):
            return Version(folder.mode)
        for part in lineage(path.rstrip("/")):
            if folder := self.folders.get(os.fsencode(parent(part))):
                entry = folder.entries.get(os.fsencode(part.rpartition("/")[2]))
                if entry and (part == path or entry.left_out):
                    return entry
                return None if folder.readable else OUT_OF_SIGHT
        return None

    def _entries(self) -> Iterator[tuple[str, Version]]:
        for path, folder in self.folders.items():
            yield from ((os.fsdecode(join(path, n)), each) for n, each in folder.entries.items())


def differences(old: Snapshot, new: Snapshot) -> list[Pair]:
    """Every file and folder that differs, by its path on disk."""
    paths, nothing = [], Folder(0)
    for path in old.folders.keys() | new.folders.keys():
        one, other = old.folders.get(path, nothing), new.folders.get(path, nothing)
        if one.mode != other.mode and path:
            paths.append(path + b"/")
        if one.entries is not other.entries:
            before, after = one.entries, other.entries
            paths += (join(path, n) for n in before | after if before.get(n) != after.get(n))
    pairs = (Pair(p, old.version(p), new.version(p)) for p in sorted(map(os.fsdecode, paths)))
    return [pair for pair in pairs if pair.before != pair.after]


def folders_holding(files: Mapping[str, Version]) -> dict[bytes, Folder]:
    """The inverse of `Snapshot.files`, in the order of a scan."""
    folders = {b"": Folder(_USUAL_FOLDER)}
    for name in sorted(files.keys() | folders_over(files)):
        path, version = os.fsencode(name.rstrip("/")), files.get(name, Version(_USUAL_FOLDER))
        above, _, own = path.rpartition(b"/")
        if name.endswith("/"):
            folders[path] = Folder(version.mode)
            folders[above].subfolders.append(path)
        else:
            folders[above].entries[own] = version
    return folders


def note_on(path: bytes, folder: Folder) -> str:
    """The folder's part of a commit's message, or nothing if git's tree says it all."""
    note = _Note(folder.mode, ~folder.mode & 0o777)
    usual = {_mode(git, note.umask) for git in (0o100644, 0o100755, stat.S_IFLNK)}
    for name, version in folder.entries.items():
        if version.left_out:
            note.skipped[os.fsdecode(join(path, name))] = version.left_out
        elif version.mode not in usual or not folder.mode & stat.S_IXUSR:
            note.modes[os.fsdecode(join(path, name))] = version.mode
    if not folder.readable:
        note.skipped[os.fsdecode(path)] = UNREADABLE.left_out
    if note == _Note(_USUAL_FOLDER) and (folder.entries or folder.subfolders):
        return ""
    # With json, since msgspec refuses names that are not UTF-8.
    return json.dumps({os.fsdecode(path): msgspec.to_builtins(note)}, sort_keys=True)[1:-1]


def commit_of(tree: str, notes: list[str]) -> bytes:
    """It has no time, so equal files give an equal commit."""
    who = "Skein <skein@localhost> 0 +0000"
    return f"tree {tree}\nauthor {who}\ncommitter {who}\n\n{{{', '.join(notes)}}}".encode()


def from_commit(name: str, commit: bytes, listing: bytes) -> Snapshot:
    """`listing` is what `git ls-tree -rz` gives for it."""
    header, _, message = commit.decode().partition("\n\n")
    notes, plain = msgspec.convert(json.loads(message), dict[str, _Note]), _Note(_USUAL_FOLDER)
    folders: dict[str, Folder] = {}

    def folder(path: str) -> Folder:
        for each in () if path in folders else (*lineage(path), ""):
            folders.setdefault(each, Folder(notes.get(each, plain).mode))
        return folders[path]

    for row in split_names(listing):
        mode, _, rest = row.partition(" blob ")
        blob, _, path = rest.partition("\t")
        above, _, file = path.rpartition("/")
        note = notes.get(above, plain)
        version = Version(note.modes.get(path) or _mode(int(mode, 8), note.umask), blob)
        folder(above).entries[os.fsencode(file)] = version
    for path, note in notes.items():
        folder(path).readable = path not in note.skipped
        for skipped in note.skipped.keys() - {path}:
            why = Version(0, left_out=note.skipped[skipped])
            folder(path).entries[os.fsencode(skipped.rpartition("/")[2])] = why
    return Snapshot(name, header.split()[1], {os.fsencode(p): f for p, f in folders.items()})


def _mode(in_git: int, umask: int) -> int:
    if stat.S_ISLNK(in_git):
        return in_git
    return stat.S_IFREG | (0o777 if in_git & stat.S_IXUSR else 0o666) & ~umask

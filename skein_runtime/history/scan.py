"""One pass over a workspace, which reads only the files that changed since the pass before.

The walk is not left to git, which stops at nested repositories. Paths are bytes here, as the
system and git have them. A scan runs in a worker thread.
"""

import os
import stat
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from itertools import islice
from operator import attrgetter

from anyio import from_thread
from msgspec import Struct

from skein_core.events import Version
from skein_runtime.history.git_store import GitStore, NoSnapshots, Objects, object_name
from skein_runtime.history.ignore_rules import IgnoreRules, checksum

MAX_NAMES = 100_000  # of files and folders; an ignored folder counts as one
MAX_BYTES = 2**30
MAX_FILE_BYTES = 10 * 2**20
BATCH_FILES, BATCH_BYTES = 5_000, 16 * 2**20  # that are in memory at once
SETTLED_NS = 50 * 10**6  # the clock that stamps files ticks, so a younger change may hide the next
WATCH_SECONDS = 0.3  # a database that changes twice within this time has a writer
RESTED_NS = 2 * 10**9  # after which a busy file is held again

IGNORED = Version(0, left_out="ignored")
BUSY = Version(0, left_out="it keeps changing")
UNREADABLE = Version(0, left_out="unreadable")
OUT_OF_SIGHT = Version(0, left_out="its folder cannot be read")

_NEVER_HELD = {b".git", b".ssh", b".gnupg"}  # whatever the ignore rules say

# Equal for a file that has not changed. None where that cannot be told, so it is read again.
Stamp = tuple[int, int, int, int] | None
_stamp = attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino")


def too_large(cause: str) -> NoSnapshots:
    return NoSnapshots(f"{cause}. Start Skein in a smaller folder, or ignore more in .gitignore")


class Folder(Struct, gc=False):
    """One folder as a scan found it. Later scans share it for as long as nothing in it changes."""

    mode: int
    entries: dict[bytes, Version] = {}  # by name: all but the subfolders
    subfolders: list[bytes] = []  # their paths
    readable: bool = True
    tree: str = ""  # git's name for it; empty where no file is held in or below it
    note: str = ""  # what a commit says of it beside that tree
    size: int = 0  # of the files that are held
    # What tells the next scan that nothing changed
    stamp: Stamp = None
    stamps: dict[bytes, Stamp] = {}  # of the entries that are not ignored
    rules: int = 0  # a checksum of the ignore rules that apply in it
    # Whether those rules match each name. A folder's ends in a slash, as rules can tell it apart.
    matches: dict[bytes, bool] = {}


def join(folder: bytes, name: bytes) -> bytes:
    return b"%s/%s" % (folder, name) if folder else name


def is_sqlite_journal(place: bytes) -> bool:
    """Such a file is never held: brought back alone, it would damage its database."""
    return place.endswith((b"-journal", b"-shm")) and os.path.isfile(place.rpartition(b"-")[0])


class Scan:
    def __init__(
        self,
        root: bytes,
        store: GitStore,
        rules: IgnoreRules,
        own: Collection[bytes],
        earlier: dict[bytes, Folder],
        kept: dict[bytes, Folder],
        say: Callable[[str], None],
    ) -> None:
        """Skein's `own` folders are left out. `earlier` is what the last scan found.

        What `kept` holds is held again, even if it has become ignored.
        """
        self.folders: dict[bytes, Folder] = {}  # a folder comes before its subfolders
        self.changed: list[bytes] = []  # the folders that are not those of `earlier`
        self.unread: list[tuple[bytes, bytes]] = []  # by folder and name
        self._root, self._store, self._rules, self._own = root, store, rules, own
        self._earlier, self._kept, self._say = earlier, kept, say
        self._names, self._started = 0, time.time_ns()

    def run(self) -> None:
        """A level of folders at a time, so that one git call judges all new names of a level."""
        level = {b"": self._rules.outer}
        while level:
            listings = {}
            from_thread.check_cancelled()
            for path, outer_rules in level.items():
                old = self._earlier.get(path)
                if old and self._is_unchanged(path, old, outer_rules):
                    self.folders[path] = old
                    self._count(len(old.entries) + len(old.subfolders))
                else:
                    listings[path] = self._list(path, outer_rules)
            self._match(listings)
            for path, entries in listings.items():
                self._fill(path, entries)
            parents = map(self.folders.__getitem__, level)
            level = {path: each.rules for each in parents for path in each.subfolders}
        if sum(folder.size for folder in self.folders.values()) > MAX_BYTES:
            raise too_large(f"the workspace holds over {MAX_BYTES // 2**20:,} MiB")
        self._read_files()

    def _place(self, folder: bytes, name: bytes = b"") -> bytes:
        return b"%s/%s" % (self._root, join(folder, name) if name else folder)

    def _count(self, names: int) -> None:
        self._names += names
        if self._names > MAX_NAMES:
            raise too_large(f"the workspace holds over {MAX_NAMES:,} files and folders")

    def _stamp_of(self, about: os.stat_result) -> Stamp:
        in_whole_seconds = about.st_ctime_ns % 10**9 == 0  # as on FAT and HFS+
        settled = self._started - (2 * 10**9 if in_whole_seconds else SETTLED_NS)
        return _stamp(about) if about.st_ctime_ns < settled else None

    def _is_unchanged(self, path: bytes, old: Folder, rules: int) -> bool:
        """Nearly all of a large workspace's time is spent here."""
        if b".gitignore" in old.entries:
            rules = checksum(self._place(path, b".gitignore"), rules)
        if rules != old.rules or (self._rules.index_changed and any(old.matches.values())):
            return False
        try:
            folder, lstat = os.open(self._place(path), os.O_RDONLY | os.O_DIRECTORY), os.lstat
        except OSError:
            return False
        try:
            if _stamp(os.fstat(folder)) != old.stamp:
                return False
            for name, stamp in old.stamps.items():
                if _stamp(lstat(name, dir_fd=folder)) != stamp:
                    return False
            return True
        except OSError:
            return False
        finally:
            os.close(folder)

    def _list(self, path: bytes, outer_rules: int) -> list[os.DirEntry[bytes]]:
        from_thread.check_cancelled()
        folder = self.folders[path] = Folder(stat.S_IFDIR | 0o700)
        self.changed.append(path)
        try:
            about = os.lstat(self._place(path))
            folder.mode = about.st_mode
            with os.scandir(self._place(path)) as listing:
                entries = sorted(islice(listing, MAX_NAMES + 1), key=attrgetter("name"))
        except OSError:
            if not path:
                raise
            folder.readable = False
            return []
        folder.stamp = self._stamp_of(about)
        folder.rules = checksum(self._place(path, b".gitignore"), outer_rules)
        self._count(len(entries))
        self._say(f"{self._names:,} files and folders found")
        return entries

    def _match(self, listings: dict[bytes, list[os.DirEntry[bytes]]]) -> None:
        """git is asked only about names that are new, or whose rules have changed."""
        asked = {}
        for path, entries in listings.items():
            folder, old = self.folders[path], self._earlier.get(path)
            known = old.matches if old and old.rules == folder.rules else {}
            for entry in entries:
                name = _as_rules_see(entry)
                folder.matches[name] = known.get(name, False)
                if name not in known:
                    asked[join(path, entry.name)] = folder, name
        for path in from_thread.run(self._rules.matching, asked) if asked else ():
            folder, name = asked[path]
            folder.matches[name] = True

    def _fill(self, path: bytes, entries: list[os.DirEntry[bytes]]) -> None:
        from_thread.check_cancelled()
        folder, old = self.folders[path], self._earlier.get(path) or Folder(0)
        kept = self._kept.get(path) or Folder(0)
        tracked = from_thread.run(self._rules.tracked) if any(folder.matches.values()) else ()
        for entry in entries:
            name, inside = entry.name, join(path, entry.name)
            ignored = folder.matches[_as_rules_see(entry)] and inside not in tracked
            if ignored and (inside in self._kept or kept.entries.get(name, IGNORED).blob):
                ignored, folder.stamp = False, None  # so that the next scan decides anew
            if (
                ignored
                or name.lower() in _NEVER_HELD
                or inside in self._own
                or is_sqlite_journal(entry.path)
            ):
                folder.entries[name] = IGNORED
            elif entry.is_dir(follow_symlinks=False):
                folder.subfolders.append(inside)
            else:
                self._look_at(path, entry, old)

    def _look_at(self, path: bytes, entry: os.DirEntry[bytes], old: Folder) -> None:
        folder, name = self.folders[path], entry.name
        try:
            about = entry.stat(follow_symlinks=False)
        except FileNotFoundError:
            return
        except OSError:
            return self._leave_out(path, name, UNREADABLE)
        stamp = folder.stamps[name] = self._stamp_of(about)
        if not (stat.S_ISREG(about.st_mode) or stat.S_ISLNK(about.st_mode)):
            folder.entries[name] = Version(0, left_out="not a regular file")
        elif about.st_size > MAX_FILE_BYTES:
            folder.entries[name] = Version(0, left_out=f"over {MAX_FILE_BYTES // 2**20} MiB")
        else:
            folder.size += about.st_size
            if stamp and stamp == old.stamps.get(name):
                folder.entries[name] = old.entries[name]
            elif about.st_ctime_ns > self._started - RESTED_NS and old.entries.get(name) == BUSY:
                self._leave_out(path, name, BUSY)
            else:
                self.unread.append((path, name))

    def _leave_out(self, path: bytes, name: bytes, why: Version) -> None:
        self.folders[path].entries[name], self.folders[path].stamps[name] = why, None

    def _read_files(self) -> None:
        batch, size, databases = Objects(), 0, {}
        for done, (path, name) in enumerate(self.unread):
            from_thread.check_cancelled()
            self._say(f"{done:,} of {len(self.unread):,} files")
            if not (found := self._read(path, name)):
                continue
            about, content = found
            mode = stat.S_IFLNK if stat.S_ISLNK(about.st_mode) else about.st_mode
            version = self.folders[path].entries[name] = Version(mode, object_name(content))
            if path not in self._earlier or self._earlier[path].entries.get(name) != version:
                batch[version.blob], size = (b"blob", content), size + len(content)
            is_database = content.startswith(b"SQLite format 3\0") or name.endswith(b"-wal")
            if is_database and about.st_ctime_ns > self._started - WATCH_SECONDS * 1e9:
                databases[path, name] = _stamp(about)
            if len(batch) >= BATCH_FILES or size >= BATCH_BYTES:
                from_thread.run(self._store.put, batch)
                batch, size = Objects(), 0
        if batch:
            from_thread.run(self._store.put, batch)
        self._leave_out_live(databases)

    def _read(self, path: bytes, name: bytes) -> tuple[os.stat_result, bytes] | None:
        """A file that changes while it is read may be torn, so it gets one more try."""
        place, why = self._place(path, name), BUSY
        try:
            for _ in range(2):
                if stat.S_ISLNK((about := os.lstat(place)).st_mode):
                    return about, os.readlink(place)
                with open(
                    os.open(place, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb"
                ) as file:
                    content = file.read(min(about.st_size, MAX_FILE_BYTES)) or b""
                    whole = stat.S_ISREG(about.st_mode) and about.st_size <= MAX_FILE_BYTES
                    if whole and _stamp(os.fstat(file.fileno())) == _stamp(about):
                        return about, content
        except (FileNotFoundError, NotADirectoryError):
            del self.folders[path].stamps[name]
            return None
        except OSError:
            why = UNREADABLE
        self._leave_out(path, name, why)
        return None

    def _leave_out_live(self, databases: Mapping[tuple[bytes, bytes], Stamp]) -> None:
        """A database is read faster than its writer commits, so it is watched for a while."""
        time.sleep(WATCH_SECONDS if databases else 0)
        for (path, name), stamp in databases.items():
            with suppress(OSError):
                if _stamp(os.lstat(self._place(path, name))) != stamp:
                    self._leave_out(path, name, BUSY)
        for path in self.changed:
            stamps, entries = self.folders[path].stamps, self.folders[path].entries
            for name in stamps:  # a database is useless without its log
                if entries.get(name + b"-wal") is BUSY:
                    self._leave_out(path, name, BUSY)


def _as_rules_see(entry: os.DirEntry[bytes]) -> bytes:
    return entry.name + b"/" if entry.is_dir(follow_symlinks=False) else entry.name

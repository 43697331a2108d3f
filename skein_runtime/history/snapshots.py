"""Taking snapshots of a workspace, and loading them from its store."""

import os
import stat
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import anyio
import msgspec
from anyio.to_thread import run_sync
from msgspec.structs import replace

from skein_core.events import Version
from skein_runtime.config.folders import home, private_dirs
from skein_runtime.errors import SkeinError
from skein_runtime.history.git_store import MANY, GitStore, NoSnapshots, Objects, object_name
from skein_runtime.history.ignore_rules import IgnoreRules
from skein_runtime.history.places import store_of
from skein_runtime.history.progress import with_progress
from skein_runtime.history.scan import Folder, Scan, too_large
from skein_runtime.history.snapshot import (
    Snapshot,
    commit_of,
    differences,
    folders_holding,
    from_commit,
    note_on,
)

MAX_SECONDS = 300  # for one snapshot, with the wait for another session's
IN_MEMORY = 16  # snapshots; they share the folders that they have in common
GONE = "Its checkpoints are gone from {}, as after `skein prune`. No file was touched."
HOLDS_HOME = "the workspace is your home folder, or holds it. Start Skein in a project's folder"

_FILE_LIST = "files.msgpack"  # the folders of a recent scan, for the next session to start from


class Snapshots:
    def __init__(self, root: Path, real_root: Path | None = None) -> None:
        """A copy of the workspace `real_root` uses that one's store."""
        self.root = root.resolve()
        self.store = GitStore(store_of(real_root or self.root))
        own = *private_dirs(), self.store.folder.parent
        self.own = {os.path.relpath(os.path.realpath(folder), self.root) for folder in own}
        self.of_a_copy = False  # an attempt's, whose files no other session sees
        self.start: Snapshot | None = None  # of the unit: its files stay held, even if ignored
        self._rules = IgnoreRules(self.root, self.store)
        self._off = ""  # why there are none for the rest of the session
        self._latest: Snapshot | None = None
        self._recent: dict[str, Snapshot] = {}
        self._read_since_listed = MANY  # files; at that many, the list of files is saved anew

    async def take(self, show: Callable[[str], None] = lambda _: None) -> Snapshot:
        """`show` gets a line a second while it is slow. It can be cancelled at any point."""
        if home().is_relative_to(self.root):  # it would copy the user's keys, mail and projects
            raise NoSnapshots(HOLDS_HOME)
        if not self._off:
            try:
                with anyio.move_on_after(MAX_SECONDS):
                    return await with_progress(self._take, show)
                raise too_large(f"a snapshot took over {MAX_SECONDS} seconds")
            except NoSnapshots as error:
                self._off = str(error)
        raise NoSnapshots(self._off)

    async def load(self, commit: str) -> Snapshot:
        if snapshot := self._recent.get(commit):
            return self._remember(snapshot)
        if not (content := (await self.store.read([commit])).get(commit)):
            raise SkeinError(GONE.format(self.store.folder))
        listing = await self.store.git("ls-tree", "-rz", commit)
        return self._remember(await run_sync(from_commit, commit, content, listing))

    async def keep(self, files: Mapping[str, Version], contents: Objects) -> str:
        """Store a snapshot of only these files and folders, and return its name."""
        folders, trees = folders_holding(files), Objects()
        await run_sync(_add_trees, folders, [*folders], {}, trees)
        tree = folders[b""].tree or trees.add_tree({}, {})
        notes = [folder.note for folder in folders.values() if folder.note]
        blobs = {each.blob for each in files.values()} & contents.keys()
        async with self.store.locked():
            await self.store.put(Objects({name: contents[name] for name in blobs}))
            await self.store.put(trees)
            return await self._commit(commit_of(tree, notes))

    async def export(self, commit: str, into: Path) -> None:
        """Write the files of a snapshot into an empty or new folder."""
        files = (await self.load(commit)).files
        try:
            if into.exists() and any(into.iterdir()):
                raise SkeinError(f"{into} is not empty. Name an empty or a new folder.")
            for folder in ("", *(path for path in files if path.endswith("/"))):
                (into / folder).mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory() as scratch:
                command = "--work-tree=.", "read-tree", "--reset", "-u", commit
                await self.store.git(*command, cwd=into, GIT_INDEX_FILE=f"{scratch}/index")
            for path in sorted(files, reverse=True):  # a folder after its files
                if not stat.S_ISLNK(files[path].mode):
                    (into / path).chmod(stat.S_IMODE(files[path].mode))
        except OSError as error:
            raise SkeinError(f"Cannot write the files into {into}: {error.strerror}.") from error

    def _remember(self, snapshot: Snapshot) -> Snapshot:
        self._recent.pop(snapshot.commit, None)
        self._recent = dict([*self._recent.items(), (snapshot.commit, snapshot)][-IN_MEMORY:])
        return snapshot

    async def _take(self, say: Callable[[str], None]) -> Snapshot:
        say("waiting for another Skein")
        async with self.store.locked():
            say("looking for changes")
            if self._latest and not self.store.loose_size(self._latest.commit):  # it was pruned
                self._latest, self._read_since_listed = None, MANY
            earlier = self._latest.folders if self._latest else await self._open()
            await self._rules.refresh()
            own = {*map(os.fsencode, self.own)}
            kept = self.start.folders if self.start else {}
            scan = Scan(bytes(self.root), self.store, self._rules, own, earlier, kept, say)
            await run_sync(scan.run)
            if scan.changed or not self._latest:
                self._latest = await self._save(scan, earlier)
            self._rules.index_changed = False
            return self._remember(self._latest)

    async def _open(self) -> dict[bytes, Folder]:
        """An earlier session's list of files, if the store still holds all that it names."""
        self.store.set_up()
        try:
            listed = (self.store.folder / _FILE_LIST).read_bytes()
            folders = msgspec.msgpack.decode(listed, type=dict[bytes, Folder])
        except (OSError, msgspec.DecodeError):
            return {}
        names = {each.blob for folder in folders.values() for each in folder.entries.values()}
        names = names.union(folder.tree for folder in folders.values()) - {""}
        return folders if len(await self.store.sizes(names)) == len(names) else {}

    async def _commit(self, content: bytes) -> str:
        objects = Objects()
        name = objects.add(content, b"commit")
        await self.store.put(objects)
        self.store.save(f"refs/{name}", f"{name}\n".encode())
        return name

    async def _save(self, scan: Scan, earlier: dict[bytes, Folder]) -> Snapshot:
        folders, trees = scan.folders, Objects()
        await run_sync(_add_trees, folders, scan.changed, earlier, trees)
        tree = folders[b""].tree or trees.add_tree({}, {})
        notes = [folder.note for folder in folders.values() if folder.note]
        commit = commit_of(tree, notes)
        snapshot = Snapshot(object_name(commit, b"commit"), tree, folders)
        if not self._latest or self._latest.commit != snapshot.commit:
            await self.store.put(trees)
            await self._commit(commit)
            pairs = differences(Snapshot("", "", earlier), snapshot) if earlier else ()
            sides = ((pair.before, pair.after) for pair in pairs)
            blobs = {each.blob for old, new in sides if old and new for each in (old, new)}
            with suppress(SkeinError, OSError):  # that only costs room
                await self.store.keep_as_differences(blobs - {""})
        self._read_since_listed += len(scan.unread)
        if scan.unread and self._read_since_listed >= MANY and not self.of_a_copy:
            self.store.save(_FILE_LIST, msgspec.msgpack.encode(folders))
            self._read_since_listed = 0
        return snapshot


def _add_trees(
    folders: dict[bytes, Folder], changed: list[bytes], earlier: dict[bytes, Folder], new: Objects
) -> None:
    """Give the folders that changed, and those over them, their trees. The deepest come first."""
    stale = set()
    for path in changed:
        folder, old = folders[path], earlier.get(path) or Folder(0)
        folder.tree, folder.note = old.tree, note_on(path, folder)
        if (folder.entries, folder.subfolders) != (old.entries, old.subfolders):
            stale.add(path)
    for path in reversed(folders):
        if path in stale:
            folder = folders[path]
            files = {name: each for name, each in folder.entries.items() if each.blob}
            below = ((sub.rpartition(b"/")[2], folders[sub].tree) for sub in folder.subfolders)
            trees = {name: tree for name, tree in below if tree}
            folders[path] = replace(
                folder, tree=new.add_tree(files, trees) if files or trees else ""
            )
            stale.add(path.rpartition(b"/")[0])

"""Which files an attempt has changed, read from its checkpoints and the top layer of its overlay.

Checkpoints alone cannot tell. The copy shows what the user saves meanwhile, and a file also drops
out of them when it becomes ignored, huge, busy or unreadable. Only the attempt writes to the layer.
"""

import filecmp
import os
import stat
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from anyio.to_thread import run_sync
from attrs import frozen
from msgspec.structs import replace

from skein_core import events as e
from skein_core.evidence.untestable import is_by_product
from skein_core.journal.codec import journal_path
from skein_runtime.children import copies
from skein_runtime.history.by_products import is_built, is_cache, is_installed
from skein_runtime.history.paths import lineage, parent
from skein_runtime.history.snapshot import differences
from skein_runtime.history.snapshots import Snapshots
from skein_runtime.shell import repository

GIT_WORK = ".git (a commit, branch, tag or stash)"
SPARED = "{} (deleted, but perhaps moved)"
_Files = Mapping[str, e.Version]


async def with_its_files(
    attempt: e.Attempt, session: Path, places: list[Path], snapshots: Snapshots
) -> e.Attempt:
    if len(attempt.commits) < 2:
        return replace(attempt, commits=(), fingerprints=())
    start, end = [await snapshots.load(each) for each in attempt.commits]
    old, new = start.files, end.files
    named = (pair.path for pair in differences(start, end) if not pair.path.endswith("/"))
    differing = {path for path in named if path in old or path in new}
    layer = _Layer(session, places, snapshots.root)
    paths, left_out = await run_sync(layer.sort_out, differing, old, new)
    counts = os.fsdecode(
        await snapshots.store.git("diff-tree", "-r", "-z", "--numstat", *attempt.fingerprints)
    )
    rows = (row.split("\t", 2) for row in counts.split("\0")[:-1])
    # A binary file has dashes for counts, and counts as two lines.
    lines = sum(int(n.replace("-", "1")) for *both, path in rows if path in paths for n in both)
    changed, behind = (tuple(sorted(map(journal_path, each))) for each in (paths, left_out))
    return replace(attempt, changed=changed, lines=lines, left_out=behind)


@frozen
class _Layer:
    session: Path
    places: list[Path]
    root: Path

    def sort_out(self, differing: set[str], old: _Files, new: _Files) -> tuple[set[str], set[str]]:
        """The files to apply, and names for what the attempt changed beside them."""
        top = self._kept(self.root)
        wrote = {os.path.relpath(file, top) for file in _files_in(top, but=[top / ".git"])}
        saved = {p for p in wrote & differing if p in new and (p in old or not is_by_product(p))}
        deleted = {path for path in differing if path not in new and self._hides(self.root / path)}
        behind = {
            path
            for path in wrote - saved - deleted
            if path in differing or not (path in new or f"{path}/" in old)
        }
        told = {path for path in behind if not _comes_with_a_run(path)}
        # To delete a file and leave its new place out would lose it. One that was moved and
        # then changed, or packed, cannot be told from any other new file.
        renamed = {new[path].blob for path in saved}
        vanished = {path for path in deleted if old[path].blob not in renamed}
        made = (p for p in told if not is_installed(p) and not os.path.lexists(self.root / p))
        spared = vanished if any(made) else self._found_among(behind, vanished)
        # A folder that checkpoints leave out stands for all that is in it.
        names = {
            next((f"{up}/" for up in [*lineage(path)][:0:-1] if f"{up}/" not in new), path)
            for path in told
        }
        names |= {*map(SPARED.format, spared), *self._beyond_the_workspace()}
        return saved | (deleted - spared), names

    def _kept(self, path: Path) -> Path:
        """Where the attempt's changes to `path` are."""
        place = next(filter(path.is_relative_to, self.places))
        return copies.of(self.session, place).written / path.relative_to(place)

    def _hides(self, file: Path) -> bool:
        """Whether the attempt deleted the file, or a folder over it."""
        place = next(filter(file.is_relative_to, self.places))
        here, made_anew = self._kept(place), False
        for name in file.relative_to(place).parts:
            if not stat.S_ISDIR(here.lstat().st_mode):
                return True
            with suppress(OSError):
                made_anew |= os.getxattr(here, "user.overlay.opaque") == b"y"
            if not os.path.lexists(here := here / name):
                return made_anew
        mode = here.lstat().st_mode
        return stat.S_ISCHR(mode) or stat.S_ISDIR(mode)  # an overlay marks a deletion with a device

    def _found_among(self, behind: Collection[str], deleted: Collection[str]) -> set[str]:
        """The deleted files whose content is in one of those that are left behind."""
        by_size: dict[int, list[Path]] = {}
        for file in map(self._kept(self.root).joinpath, behind if deleted else ()):
            by_size.setdefault(file.lstat().st_size, []).append(file)
        moved = set()
        for path in deleted if by_size else ():
            with suppress(OSError):
                size = (real := self.root / path).lstat().st_size
                if size and any(filecmp.cmp(real, new, False) for new in by_size.get(size, ())):
                    moved.add(path)
        return moved

    def _beyond_the_workspace(self) -> Iterator[str]:
        """In git's own folders, and in the rest of the repository."""
        found = repository.around(self.root)
        if not found:
            return
        for git in {found.own, found.shared}:
            if any(map(git.is_relative_to, self.places)):
                refs = (self._kept(git / name) for name in ("HEAD", "packed-refs", "refs"))
                if any(any(_files_in(each)) for each in refs):
                    yield GIT_WORK
        if found.top != self.root and found.top in self.places:
            top, own = self._kept(found.top), self._kept(self.root)
            for file in _files_in(top, but=(own, top / ".git")):
                if not is_by_product(name := os.path.relpath(file, own)):
                    yield name


def _comes_with_a_run(path: str) -> bool:
    """Of tests or of a build, so that nobody misses it."""
    in_a_cache = any(is_cache(os.path.basename(each), parent(each)) for each in lineage(path))
    return in_a_cache or is_by_product(path) or is_built(path)


def _files_in(path: Path, but: Collection[Path] = ()) -> Iterator[Path]:
    """All that is not a folder, from `path` down."""
    with suppress(OSError):
        if not stat.S_ISDIR(path.lstat().st_mode):
            yield path
        elif path not in but:
            for each in path.iterdir():
                yield from _files_in(each, but)

"""Which files an attempt has changed, read from its checkpoints and the top layer of its overlay.

Checkpoints alone cannot tell. The copy shows what the user saves meanwhile, and a file also drops
out of them when it becomes ignored, huge, busy or unreadable. Only the attempt writes to the layer.
"""

import filecmp
import os
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from anyio.to_thread import run_sync
from attrs import frozen
from msgspec.structs import replace

from skein_core import events as e
from skein_core.journal.codec import journal_path
from skein_core.rules.checks import is_by_product
from skein_runtime.children import copies
from skein_runtime.history.checkpoints import differences
from skein_runtime.history.snapshots import Snapshots
from skein_runtime.shell import repository

GIT_WORK = ".git (a commit, branch, tag or stash)"


async def with_its_files(
    attempt: e.Attempt, session: Path, places: list[Path], snapshots: Snapshots
) -> e.Attempt:
    if len(attempt.commits) < 2:
        return replace(attempt, commits=(), fingerprints=())
    old, new = [await snapshots.files(await snapshots.load(each)) for each in attempt.commits]
    differing = [path for path in differences(old, new) if not path.endswith("/")]
    layer = _Layer(session, places, snapshots.root)
    paths, left_out = await run_sync(layer.sort_out, differing, old, new, attempt.left_out)
    counts = os.fsdecode(
        await snapshots.git("diff-tree", "-r", "-z", "--numstat", *attempt.fingerprints)
    )
    rows = (row.split("\t", 2) for row in counts.split("\0")[:-1])
    # A binary file has dashes for counts, and counts as two lines.
    lines = sum(int(n.replace("-", "1")) for *both, path in rows if path in paths for n in both)
    changed, left_out = (sorted(map(journal_path, each)) for each in (paths, left_out))
    return replace(attempt, changed=tuple(changed), lines=lines, left_out=tuple(left_out))


@frozen
class _Layer:
    session: Path
    places: list[Path]
    root: Path

    def sort_out(
        self,
        differing: list[str],
        old: Collection[str],
        new: Collection[str],
        more: Collection[str],
    ) -> tuple[set[str], Collection[str]]:
        """What to apply, and what it changed but cannot be applied. `more` may be of the latter."""
        top = self._kept(self.root)
        held = set(map(journal_path, {*old, *new}))
        wrote = {path for path in differing if os.path.lexists(top / path)}
        saved = {path for path in wrote if path in new and (path in old or not is_by_product(path))}
        deleted = {path for path in differing if path not in new and self._hides(self.root / path)}
        left_out = {path for path in wrote - deleted if path not in new}
        left_out |= {path for path in more if path not in held and os.path.lexists(top / path)}
        moved = self._moved_into(left_out, deleted)
        return saved | (deleted - moved), {*left_out, *moved, *self._beyond_the_workspace()}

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

    def _moved_into(self, left_out: Collection[str], deleted: Collection[str]) -> set[str]:
        """To delete these and leave their new place out would lose them."""
        top = self._kept(self.root)
        by_size: dict[int, list[Path]] = {}
        for file in (file for path in left_out for file in _files_in(top / path)):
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


def _files_in(path: Path, but: Collection[Path] = ()) -> Iterator[Path]:
    """All that is not a folder, from `path` down."""
    with suppress(OSError):
        if not stat.S_ISDIR(path.lstat().st_mode):
            yield path
        elif path not in but:
            for each in path.iterdir():
                yield from _files_in(each, but)

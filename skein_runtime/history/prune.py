"""Freeing the room that old sessions take in checkpoints and copies of files. Journals stay."""

import os
import re
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from attrs import define, field

from skein_core import events as e
from skein_core.journal import reading
from skein_runtime.config.folders import data_dir
from skein_runtime.disk import remove_tree, try_lock
from skein_runtime.history.git_store import GitStore
from skein_runtime.history.places import store_of
from skein_runtime.store import sessions
from skein_runtime.store.blobs import Blobs

_OBJECT_NAME = re.compile(rb'"([0-9a-f]{40})"')


@define
class Loss:
    """What pruning takes from one workspace."""

    workspace: Path | None = None  # None where no session says which it is
    sessions: list[Path] = field(factory=list)
    checkpoints: int = 0
    size: int = 0  # in bytes
    open: list[Path] = field(factory=list)  # sessions; with one, all checkpoints there stay


async def prune(
    before: float, root: Path | None, dry_run: bool, was_open: Collection[Path] = ()
) -> list[Loss]:
    """Prune the sessions last written `before` that time, in one workspace or in all."""
    stores = {store_of(root)} if root else set((data_dir() / "checkpoints").glob("*/"))
    by_store: dict[Path, list[Path]] = {store: [] for store in stores}
    unplaced = []  # their first line is damaged, so any checkpoint may be theirs
    for folder in _session_folders():
        if not (workspace := sessions.workspace_of(folder)):
            unplaced.append(folder)
        elif not root or store_of(workspace) in stores:
            by_store.setdefault(store_of(workspace), []).append(folder)
    losses = []
    for store, folders in sorted(by_store.items()):
        loss = Loss(sessions.workspace_of(folders[0]) if folders else root)
        loss.open = [folder for folder in folders if folder in was_open]
        await _prune_workspace(GitStore(store), folders, unplaced, before, dry_run, loss)
        if loss.size or loss.open:
            losses.append(loss)
    return losses


async def _prune_workspace(
    store: GitStore,
    folders: list[Path],
    unplaced: list[Path],
    before: float,
    dry_run: bool,
    loss: Loss,
) -> None:
    kept, old, with_copies = [*unplaced], [], set()
    for folder in folders:
        with _closed(folder) as closed:
            if not closed:
                loss.open.append(folder)
            if (
                folder in loss.open
                or _written(folder) >= before
                or (images := _images(folder)) is None
            ):
                kept.append(folder)
                continue
            old.append(folder)
            spare = Blobs(folder / "blobs").files_beside(images)
            for child in sessions.children(folder):
                spare += Blobs(child / "blobs").files_beside(_images(child) or images)
            loss.size += _size(folder.glob(f"{sessions.CHILDREN}/*/{sessions.COPY}/**/*"))
            loss.size += _size(folder.glob(f"{sessions.SPARE}/**/*"))
            if not dry_run:
                sessions.remove_copies(folder)
                remove_tree(folder / sessions.SPARE)
            if spare:
                with_copies.add(folder)
                loss.size += _size(spare)
                for file in () if dry_run else spare:
                    file.unlink()
    dropped: set[str] = set()
    if store.exists() and not loss.open:
        async with store.locked():
            dropped = await _prune_store(store, _named_in(kept), before, dry_run, loss)
    loss.sessions = [f for f in old if f in with_copies or dropped & _named_in([f])]


async def _prune_store(
    store: GitStore, needed: set[str], before: float, dry_run: bool, loss: Loss
) -> set[str]:
    """Returns the checkpoints that go."""
    objects = await store.objects()
    # A recent checkpoint may belong to a session that has just begun, or that is kept elsewhere.
    needed = (needed | store.taken_since(before)) & objects.keys()
    dropped = {name for name, (kind, _) in objects.items() if kind == "commit"} - needed
    if not dropped:
        return dropped
    loss.checkpoints = len(dropped)
    size = _size(store.folder.rglob("*"))
    if dry_run:
        loss.size += max(1, size - sum(objects[n][1] for n in await store.reachable(needed)))
    else:
        await store.keep_only(needed)
        loss.size += max(1, size - _size(store.folder.rglob("*")))
    return dropped


def days_ago(days: float) -> float:
    return time.time() - days * 24 * 3600


def _session_folders() -> list[Path]:
    return sorted(f.parent for f in (data_dir() / "sessions").glob(f"*/{reading.SESSION_FILE}"))


@contextmanager
def _closed(folder: Path) -> Iterator[bool]:
    """Whether no Skein has the session open. If so, none can open it meanwhile."""
    with ExitStack() as stack:
        lock = os.open(folder, os.O_RDONLY)
        stack.callback(os.close, lock)
        yield try_lock(lock)


def _written(folder: Path) -> float:
    return max(file.stat().st_mtime for file in reading.journal_files(folder))


def _images(folder: Path) -> set[str] | None:
    """The blobs that are part of the conversation, or None if the journal cannot be read."""
    try:
        records = reading.read_journal(folder)
    except reading.JournalError:
        return None
    images = [r.image for r in records if isinstance(r, e.Observed)]
    images += [a.image for r in records if isinstance(r, e.UserSaid) for a in r.attachments]
    return {image.digest for image in images if image}


def _named_in(folders: list[Path]) -> set[str]:
    """The git objects that journals name. They are searched as text, since one may be damaged."""
    folders = [*folders, *(child for each in folders for child in sessions.children(each))]
    files = (file for folder in folders for file in reading.journal_files(folder))
    return {name.decode() for file in files for name in _OBJECT_NAME.findall(file.read_bytes())}


def _size(paths: Iterable[Path]) -> int:
    return sum(path.lstat().st_size for path in paths if os.path.isfile(path))

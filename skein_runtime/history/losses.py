"""What the user is told about files that no snapshot holds, so that undo cannot restore them."""

from collections.abc import Collection, Iterable

from anyio.to_thread import run_sync
from msgspec.structs import replace

from skein_core import events as e
from skein_core.clips import listing
from skein_core.journal.codec import journal_path
from skein_runtime.history import ignored
from skein_runtime.history.by_products import is_by_product
from skein_runtime.history.ignored import Changes, Listing, folded
from skein_runtime.history.paths import lineage
from skein_runtime.history.scan import IGNORED
from skein_runtime.history.snapshot import Snapshot
from skein_runtime.history.snapshots import Snapshots

MAX_NAMED = 20  # in one warning
DELETED = "Undo cannot bring back these files, which no checkpoint holds and which are gone: {}"
OVERWRITTEN = "Undo cannot bring back the earlier content of these files, which it leaves out: {}"
PAST_THE_LIMIT = "There are over {:,} ignored files, so Skein may miss what commands change in {}."


class Losses:
    def __init__(self, snapshots: Snapshots) -> None:
        self._snapshots = snapshots
        self._before: Listing | None = None  # from before the first command since the checkpoint
        self._made: set[str] = set()  # by commands of this session, so their loss is none
        self._named: set[str] = set()  # as left out; each is named once a session
        self._told_of_limit = False

    async def before_command(self, snapshot: Snapshot, with_packages: bool) -> None:
        if not self._before or with_packages > self._before.with_packages:
            self._before = await self._list(snapshot, with_packages)

    async def at_checkpoint(
        self, mark: e.Checkpointed, now: Snapshot | None, known: Collection[str]
    ) -> tuple[e.Checkpointed, list[str]]:
        """The checkpoint with its lists of such files, and warnings. Pairs hold what is `known`."""
        before, self._before = self._before, None
        told = self._newly_left_out(now) if now else []
        if not (before and now):
            return mark, told
        after = await self._list(now, before.with_packages)
        changes = await run_sync(Changes.between, before, after, known)
        self._made.update(changes.added)
        if after.unseen and not self._told_of_limit:
            self._told_of_limit = True
            tops = {up for path in after.unseen for up in lineage(path) if up in now.left_out}
            told.append(PAST_THE_LIMIT.format(ignored.MAX_NAMES, listing(_names(tops))))

        def losses(paths: list[str]) -> list[str]:
            kept = self._made | changes.moved
            return [
                path
                for path in paths
                if not (path in kept or is_by_product(path, "installed", "built"))
            ]

        def named(paths: list[str]) -> tuple[str, ...]:
            return _names(folded(paths, changes.gone_folders))

        deleted, overwritten = losses(changes.deleted), losses(changes.overwritten)
        changed = changes.added + changes.overwritten + changes.deleted
        if not before.with_packages:  # a check or a formatter, whose other output is a by-product
            changed, overwritten = deleted, []
        if not self._snapshots.of_a_copy:  # there, the real files are still whole
            for text, paths in ((DELETED, deleted), (OVERWRITTEN, overwritten)):
                told += [text.format(listing(named(paths)))] if paths else []
        return replace(mark, ignored=named(changed), lost=named(deleted + overwritten)), told

    async def _list(self, snapshot: Snapshot, with_packages: bool) -> Listing:
        empty = Listing(str(self._snapshots.root), snapshot, with_packages)
        return await run_sync(empty.fill, self._snapshots.own)

    def _newly_left_out(self, now: Snapshot) -> list[str]:
        reasons = ((path, why) for path, why in now.left_out.items() if why != IGNORED.left_out)
        new = sorted({f"{journal_path(path)} ({why})" for path, why in reasons} - self._named)
        self._named.update(new)
        return [f"Checkpoints leave out {listing(tuple(new), MAX_NAMED)}."] if new else []


def _names(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(map(journal_path, paths)))

"""Recording what a unit does to the files.

A command that may write gets a snapshot just before and just after it. A checkpoint, between
states, sums up what has changed since the last one.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import anyio
from anyio.to_thread import run_sync
from attrs import frozen
from msgspec.structs import replace

from skein_core import events as e
from skein_core.clips import listing
from skein_core.journal.codec import journal_path
from skein_core.state import Unit, may_change_files
from skein_runtime.diagnostics import log
from skein_runtime.errors import SkeinError
from skein_runtime.history import branches, crashes, diff, other_sessions
from skein_runtime.history.by_products import is_by_product
from skein_runtime.history.change_set import ChangeSet
from skein_runtime.history.contents import Contents
from skein_runtime.history.ignored import folded
from skein_runtime.history.losses import Losses
from skein_runtime.history.pairs import (
    by_path,
    changed_paths,
    is_unbroken,
    pairs_in,
    snapshot_of,
    touched_paths,
)
from skein_runtime.history.restore import same
from skein_runtime.history.safekeeping import Harm, Safekeeping
from skein_runtime.history.scan import IGNORED, OUT_OF_SIGHT
from skein_runtime.history.snapshot import Snapshot, differences
from skein_runtime.history.snapshots import Snapshots
from skein_runtime.permissions.deny import Denials
from skein_runtime.shell.shell import Shell
from skein_runtime.store import sessions
from skein_runtime.store.blobs import Blobs
from skein_runtime.store.sessions import SPARE

_FAILURES = (SkeinError, OSError)
_Start = e.ActionStarted | e.CheckStarted

ANOTHER_SKEIN = (
    "Another Skein has session {} open on these files. Undo refuses a change that either of you "
    "could have made. --worktree gives each its own files."
)
SWITCHED = "While the task ran, {}. Undo carries no file from one to the other."
LEFT_TO_THE_USER = "{} changed while your {} ran. Undo leaves that to you."
PUT_BACK = "A command in the sandbox deleted {}, which no snapshot holds. Skein put that back."
KEPT_SAFE = "No snapshot holds {}, which changed in the sandbox. The earlier content is in {}."
UNDO_IS_OFF = "Undo is off: {}. Receipts may miss files that commands change."

Show = Callable[[str], None]


@frozen
class Watched:
    """What came of a command. It is empty where no snapshot was taken."""

    snapshot: str | None = None
    fingerprint: str | None = None
    pairs: tuple[e.Pair, ...] = ()  # the unit's
    edited: tuple[str, ...] = ()  # the files that were there before and changed, whoever's they are
    put_back: tuple[str, ...] = ()  # no snapshot holds them, and the sandbox undid their deletion


class Checkpoints:
    def __init__(
        self,
        root: Path,
        denials: Denials | None = None,
        real_root: Path | None = None,
        sandboxed: Shell | None = None,
    ) -> None:
        """The commands of a `sandboxed` shell may destroy no file that snapshots leave out."""
        self._sandboxed, self._put_back = sandboxed, set[str]()
        self._safekeeping: Safekeeping | None = None
        self._is_guarded = False  # whether the running command is
        self.snapshots = Snapshots(root, real_root)
        self.root = self.snapshots.root
        self._denials = denials or Denials(root)
        self._losses = Losses(self.snapshots)
        self._contents: Contents | None = None
        self._before: Snapshot | None = None  # of the command that is running
        self._failure: Exception | None = None  # of a snapshot since the last checkpoint
        self._warnings: dict[str, bool] = {}  # whether each has been given; none is given twice
        self._diff: tuple[object, str] = None, ""  # the latest, and what it is a diff of

    async def before_command(
        self,
        unit: Unit,
        show: Show,
        check: str | None = None,
        thorough: bool = False,
        unconfined: bool = False,
    ) -> str | None:
        """The snapshot for the record that starts a command, or the run of a `check`.

        `thorough` watches installed packages too.
        """
        self._before = None
        if unit.files.fingerprint and not self._failure:
            try:
                before = await self.snapshots.take(show)
                await self._keep_safe(before, unconfined)
            except _FAILURES as error:
                self._failure = error
            else:
                if not _is_users_check(unit, check):
                    await self._losses.before_command(before, thorough)
                self._before = before
        return self._before.commit if self._before else None

    async def after_command(self, unit: Unit, show: Show) -> Watched:
        """An interruption waits for this, or the command's changes would be nobody's."""
        before, self._before = self._before, None
        if before:
            try:
                with anyio.CancelScope(shield=True):
                    after, put_back = await self._with_losses_restored(before, show)
                    pairs = await run_sync(_pairs_between, before, after)
            except _FAILURES as error:
                self._failure = error
            else:
                edited = (pair.path for pair in pairs if pair.before and pair.path[-1] != "/")
                names = tuple(name for name in edited if not is_by_product(name, "test_output"))
                own = self._of_the_command(unit, pairs)
                return Watched(after.commit, after.tree, own, names, put_back)
        return Watched()

    async def take(
        self, unit: Unit, folder: Path, show: Show = lambda _: None, hooks_ran: bool = False
    ) -> list[e.Record]:
        """Any warnings, and then the next checkpoint of a unit of the session in `folder`.

        `hooks_ran` says that the last checkpoint was taken just before the user's hooks.
        """
        records, head = list(unit.records), branches.head_of(self.root)
        await self._start_safekeeping(folder)
        marks = [(i, r) for i, r in enumerate(records) if isinstance(r, e.Checkpointed)]
        since, previous = marks[-1] if marks else (0, None)
        if previous is None and not self.snapshots.of_a_copy:
            self._warn(*map(ANOTHER_SKEIN.format, other_sessions.open_beside(self.root, folder)))
        elif previous and (switch := branches.switch_between(previous.head, head)):
            self._warn(SWITCHED.format(switch))
        now, mark = None, e.Checkpointed(None, head=head, pairs=())
        try:
            if failure := self._failure:
                raise failure
            if previous is None or previous.commit:  # or the unit has a gap, which none can fill
                start = marks[0][1].commit if marks else None
                self.snapshots.start = await self.snapshots.load(start) if start else None
                now = await self.snapshots.take(show)
                self.snapshots.start = self.snapshots.start or now
                pairs = await self._of_unfinished(unit, records[since:], now, hooks_ran)
                mark = replace(mark, commit=now.commit, fingerprint=now.tree, pairs=pairs)
        except _FAILURES as error:
            log.info("checkpoint failed", error=repr(error))
            self._warn(UNDO_IS_OFF.format(journal_path(str(error)).rstrip(".")))
            now = self._failure = None

        contents = self._contents_of(folder)
        recent = by_path(pairs_in([*records[since + 1 :], mark], contents))
        every = pairs_in([*records, mark], contents)
        contested = [
            path
            for path, chain in by_path(every).items()
            if not is_unbroken(chain)
            or (now and now.covers(path) and not same(now.version(path), chain[-1].after))
        ]
        mark = replace(
            mark,
            changed=tuple(map(journal_path, changed_paths(recent))),
            contested=tuple(map(journal_path, contested)),
            diff=await self._diff_of(ChangeSet.of_pairs(every, contents)),
        )
        mark, told = await self._losses.at_checkpoint(mark, now, {*recent, *self._put_back})
        self._put_back.clear()
        told += (text for text, given in self._warnings.items() if not given)
        self._warnings = dict.fromkeys(self._warnings, True)
        return [*map(e.Warned, told), mark]

    async def fingerprint(self) -> str | None:
        with suppress(*_FAILURES):
            return (await self.snapshots.take()).tree
        return None

    def close(self) -> None:
        if self._safekeeping:
            with suppress(OSError):  # then the copies stay, for the next Skein to look at
                self._tell_of(self._safekeeping.repair(puts_back=bool(self._before)))
                self._safekeeping.close()

    async def _start_safekeeping(self, folder: Path) -> None:
        """First for the sessions that were killed, perhaps in the middle of a command."""
        if self._safekeeping and self._safekeeping.session == folder:
            if self._before and self._is_guarded:  # a check was interrupted
                self._tell_of(await run_sync(self._safekeeping.repair, True))
            return
        self.close()
        self._safekeeping = Safekeeping(self.root, folder, self.snapshots.own)
        left = sessions.overlapping(self.root, lambda each: os.path.exists(f"{each}/{SPARE}"))
        for session, root in () if self.snapshots.of_a_copy else left:
            if root == Path(journal_path(str(self.root))) and (
                session == folder or not sessions.is_open(session)
            ):
                with suppress(OSError):
                    killed = Safekeeping(self.root, session, ())
                    self._tell_of(await run_sync(killed.repair, True))
                    killed.close()

    async def _keep_safe(self, before: Snapshot, unconfined: bool) -> None:
        self._is_guarded = bool(self._sandboxed) and not unconfined
        if self._sandboxed and self._safekeeping:
            # Between two commands, a deletion may be a background command's, or the user's.
            self._tell_of(await run_sync(self._safekeeping.repair, False))
            if not unconfined:
                self._sandboxed.unwritable = await run_sync(self._safekeeping.before, before)

    async def _with_losses_restored(
        self, before: Snapshot, show: Show
    ) -> tuple[Snapshot, tuple[str, ...]]:
        """The snapshot after a command, and the names of the files that were put back."""
        if not (self._is_guarded and self._safekeeping and self._sandboxed):
            return await self.snapshots.take(show), ()
        try:
            after = await self.snapshots.take(show)
        except _FAILURES:
            self._tell_of(await run_sync(self._safekeeping.repair, True))
            raise
        new = [pair.path for pair in differences(before, after) if pair.after and not pair.before]
        is_at_rest = all(job.exit_code is not None for job in self._sandboxed.jobs)
        put_back = self._tell_of(await run_sync(self._safekeeping.after, after, new, is_at_rest))
        return await self.snapshots.take(show) if put_back else after, put_back

    def _tell_of(self, harm: Harm) -> tuple[str, ...]:
        self._put_back.update(harm.put_back)
        put_back, kept = (tuple(map(journal_path, folded(p))) for p in (harm.put_back, harm.kept))
        if put_back:
            self._warn(PUT_BACK.format(listing(put_back)))
        if kept:
            self._warn(KEPT_SAFE.format(listing(kept), journal_path(str(harm.folder))))
        return put_back

    def _warn(self, *texts: str) -> None:
        for text in texts:
            self._warnings.setdefault(text, False)

    def _contents_of(self, folder: Path) -> Contents:
        if not self._contents or self._contents.blobs.folder.parent != folder:
            self._contents = Contents(self.snapshots, Blobs(folder / "blobs"))
        return self._contents

    async def _diff_of(self, changes: ChangeSet) -> str:
        changes.withhold(lambda path: self._denials.hides("read", self.root / path))
        if changes.files != self._diff[0]:
            self._diff = changes.files, await diff.for_the_model(changes)
        return self._diff[1]

    def _of_the_command(self, unit: Unit, pairs: list[e.Pair]) -> tuple[e.Pair, ...]:
        start = next(record for record in reversed(unit.records) if isinstance(record, _Start))
        if _is_users_check(unit, _check_in(start)):
            return self._without_saves(unit, pairs, "check")
        return tuple(pairs)

    def _without_saves(self, unit: Unit, pairs: list[e.Pair], what: str) -> tuple[e.Pair, ...]:
        """People save while their check or hook runs, so it makes no existing file the unit's."""
        own = {*unit.changed, *touched_paths(unit.records)} if pairs else ()
        left = [pair for pair in pairs if pair.before and pair.path not in own]
        gone = {pair.before.blob for pair in left if pair.before and not pair.after} - {""}
        left += (p for p in pairs if not p.before and p.after and p.after.blob in gone)  # renamed
        paths = {pair.path for pair in left}
        if names := tuple(sorted(name for name in paths if not is_by_product(name, "test_output"))):
            self._warn(LEFT_TO_THE_USER.format(listing(names), what))
        return tuple(pair for pair in pairs if pair.path not in paths)

    async def _of_unfinished(
        self, unit: Unit, records: Sequence[e.Record], now: Snapshot, hooks_ran: bool
    ) -> tuple[e.Pair, ...]:
        """The pairs of a command that has no record of its end. `records` start at a checkpoint."""
        watching, self._before = self._before, None
        last = max((i for i, record in enumerate(records) if snapshot_of(record)), default=None)
        started = [r for r in records[last:] if may_change_files(r) and isinstance(r, _Start)]
        if last is None or not (started or hooks_ran):
            return ()
        before = await self.snapshots.load(str(snapshot_of(records[last])))
        pairs = await run_sync(_pairs_between, before, now)
        if hooks_ran:
            return self._without_saves(unit, pairs, "hook")
        if not watching:  # or else it was interrupted just now
            pairs = crashes.made_by_the_command(self.root, pairs, started[-1].at)
        return self._of_the_command(unit, pairs)


def _pairs_between(before: Snapshot, after: Snapshot) -> list[e.Pair]:
    """A file that only drops out of sight, or comes into it, has not changed."""
    pairs = differences(before, after)
    seen = (p for p in pairs if {p.before, p.after}.isdisjoint((IGNORED, OUT_OF_SIGHT)))
    return [replace(pair, path=journal_path(pair.path)) for pair in seen]


def _check_in(start: _Start) -> str | None:
    if isinstance(start, e.CheckStarted):
        return start.check.command
    return start.subject if start.as_check else None


def _is_users_check(unit: Unit, command: str | None) -> bool:
    return command is not None and unit.check == e.Check(command, "user")

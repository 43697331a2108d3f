"""Undo and redo: which files of a unit go between which versions, and which must stay."""

import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path

from anyio.to_thread import run_sync
from attrs import frozen

from skein_core import events as e
from skein_core.clips import listing
from skein_core.journal.codec import journal_path
from skein_runtime.disk import make_private_folder
from skein_runtime.errors import SkeinError
from skein_runtime.history import branches, other_sessions
from skein_runtime.history.contents import Contents
from skein_runtime.history.ledger import Direction, Ledger, Work
from skein_runtime.history.pairs import NO_COPY, Recorded, by_path, changed_paths, pairs_of
from skein_runtime.history.restore import CHANGED, Move, Outcome, Restore, is_on_disk, same
from skein_runtime.history.snapshots import GONE, Snapshots
from skein_runtime.shell.compare import merge_contents
from skein_runtime.store.blobs import Blobs

TANGLED = "somebody else changed it too while the task ran, and the two changes cannot be parted"


@frozen
class Plan:
    """What an undo or a redo is about to do. To make one changes nothing."""

    direction: Direction
    unit: int
    restore: Restore
    kept: Path  # gets a copy of each file that is removed or overwritten
    refused: dict[str, str]  # the reason, by the journal's path
    by_commands: set[str]  # they changed while a command ran, so a save may be among the changes
    ignored: tuple[str, ...]  # changed by the unit's commands, and in no checkpoint
    start: int  # the seq of the checkpoint before the changes
    earlier: int | None  # the unit before it that is left to undo
    named: bool  # the user gave the unit's number
    begun: bool  # by a try that was killed, or that could not be recorded
    in_the_way: Callable[[str], str]  # what another unit did to a file, if that has changed

    def preview(self) -> e.Restored:
        """The record that it would give if the files stayed as they are, and could be written."""
        return self._record(self.restore.preview())

    def carry_out(self) -> e.Restored:
        """After a kill, the same plan is made again, and finds some of its work done."""
        kept = self.kept
        try:
            make_private_folder(kept)
        except OSError as error:
            cause = f"Cannot keep copies in {kept.parent}: {error.strerror}."
            raise SkeinError(f"{cause} No file was touched.") from None
        restored = self._record(self.restore.run())
        with suppress(OSError):  # unless it holds something
            kept.rmdir()
        return restored

    def _record(self, outcome: Outcome) -> e.Restored:
        moved, already, refused = outcome.moved, outcome.already, dict(self.refused)
        if self.begun:
            moved, already = moved + already, []
        for path, why in outcome.refused.items():
            name = journal_path(path)
            refused[name] = (why == CHANGED and self.in_the_way(name)) or why
        pairs = {journal_path(move.path): (move.expected, move.to) for move in moved}
        return e.Restored(
            self.direction,
            self.unit,
            tuple(sorted(pairs)),
            dict(sorted(refused.items())),
            already=tuple(sorted(journal_path(move.path) for move in already)),
            pairs=tuple(e.Pair(name, *sides) for name, sides in sorted(pairs.items())),
        )


@frozen
class _Change:
    """All that some work did to one file."""

    path: str
    without: e.Version | None  # the file without it
    after: e.Version | None
    edited: bool
    by_command: bool
    must_stay: str  # why undo leaves it alone, or nothing
    on_another_branch: bool  # however the file looks here, the change is over there


async def plan(
    direction: Direction,
    records: Sequence[e.Record],
    snapshots: Snapshots,
    folder: Path,
    unit: int | None = None,
) -> Plan:
    """For the session in `folder`: of the unit that is named, or else of the one that is next."""
    ledger, root, undoing = Ledger(records), snapshots.root, direction == "undo"
    contents = Contents(snapshots, Blobs(folder / "blobs"))
    if undoing:
        await _reopen(ledger, unit, records, contents)
    if not (work := ledger.next(direction, unit)):
        further = "" if unit else other_sessions.pointer(direction, root, folder)
        raise SkeinError(ledger.why_none(direction, unit) + further)
    earlier = ledger.before(work.unit)
    if why := _why_unknown(work):
        raise _refusal(why, earlier)
    changes, folders = await _changes(work, records, contents)
    ignored = {name for step in work.steps if step.end for name in step.end.ignored}
    beyond = tuple(sorted(ignored - changes.keys()))
    if beyond and not changes:
        why = f"Task {work.unit} changed only files that no checkpoint holds: {listing(beyond)}."
        raise _refusal(why, earlier)

    moves, refused = [], {}
    for name, change in changes.items():
        if (name in work.taken_back) == undoing:
            continue
        sides = (change.after, change.without) if undoing else (change.without, change.after)
        if not change.must_stay:
            moves.append(Move(change.path, *sides, change.edited))
        elif change.on_another_branch:
            refused[name] = change.must_stay
        elif undoing and is_on_disk(root, change.path, change.without):  # the user put it back
            moves.append(Move(change.path, change.without, change.without))
        elif undoing or name not in work.skipped:
            refused[name] = change.must_stay
    goals = {
        path: chain[0].before if undoing else chain[-1].after for path, chain in folders.items()
    }
    held = await contents.read(side for move in moves for side in (move.expected, move.to))
    kept = folder / "undone" / f"{len(records) + 1}-{direction}-unit-{work.unit}"
    return Plan(
        direction,
        work.unit,
        Restore(root, moves, held, goals, kept, f".skein-undo-{folder.name}"),
        kept,
        refused,
        by_commands={name for name, change in changes.items() if change.by_command},
        ignored=beyond,
        start=work.steps[0].start.seq if work.steps[0].start else 0,
        earlier=earlier,
        named=bool(unit),
        begun=kept.is_dir(),
        in_the_way=partial(ledger.in_the_way, work),
    )


async def _reopen(
    ledger: Ledger, unit: int | None, records: Sequence[e.Record], contents: Contents
) -> None:
    """Undone changes can come back, as by `git stash pop`. Undo then takes them back again.

    That holds for a unit that is named, and otherwise for the files that the last undo skipped.
    """
    restores = (record for record in records if isinstance(record, e.Restored))
    as_undo_left = {pair.path: (r.target, pair.after) for r in restores for pair in r.pairs}
    for work in ledger.current():
        names = work.taken_back if work.unit == unit else set()
        if unit is None and work.undone_at == ledger.last_restore:
            names = work.skipped
        with suppress(SkeinError):  # its checkpoints are gone, so the journal is all there is
            changes = (await _changes(work, records, contents))[0] if names else {}
            for name in names & changes.keys():
                path, after = changes[name].path, changes[name].after
                target, left = as_undo_left.get(name, (work.unit, None))
                by_another_undo = target < work.unit and same(left, after)
                by_a_later_unit = any(w.stands_in(name) for w in ledger.around(work)[1])
                is_back = is_on_disk(contents.snapshots.root, path, after)
                if is_back and not (by_another_undo or by_a_later_unit):
                    work.taken_back.remove(name)
                    work.undone = False


async def _changes(
    work: Work, records: Sequence[e.Record], contents: Contents
) -> tuple[dict[str, _Change], dict[str, list[Recorded]]]:
    """By the journal's path. Beside them, the pairs of folders."""
    head, pairs = branches.head_of(contents.snapshots.root), list[Recorded]()
    reasons, elsewhere = dict[str, str](), set[str]()
    for step in work.steps:
        assert step.start and step.end
        pairs += (own := await pairs_of(step, contents))
        if step.end.pairs is None:  # in formats 1 and 2, the user's part of these is unknown
            reasons |= dict.fromkeys(step.end.contested, TANGLED)
        switches = [branches.switch_between(mark.head, head) for mark in (step.start, step.end)]
        if any(switches):
            why = switches[0]
            if not all(switches):
                why = (
                    f"{branches.switch_between(step.start.head, step.end.head)} while the task ran"
                )
            reasons |= {journal_path(pair.path): why for pair in own}
            elsewhere.update(pair.path for pair in own if all(switches))
    if any(pair.before == NO_COPY for pair in pairs):
        raise SkeinError(GONE.format(contents.snapshots.store.folder))
    pairs, doubts = await run_sync(other_sessions.without_theirs, pairs, records, contents)
    chains, changes = by_path(pairs), {}
    for path in changed_paths(chains):
        name, chain = journal_path(path), chains[path]
        (without, why), after = await _without(chain, contents), chain[-1].after
        if without and without.left_out:
            why = f"no checkpoint has its earlier content ({without.left_out})"
        elif after and after.left_out and not why:
            why = f"no copy of it can be kept ({after.left_out}). Move it away, or delete it"
            if is_on_disk(contents.snapshots.root, path, None):  # the user has done so
                after, why = None, ""
        if why or not same(without, chain[-1].after):
            changes[name] = _Change(
                path,
                without,
                after,
                edited=any(isinstance(p.record, e.Observed) and p.record.file for p in chain),
                by_command=any(pair.watched_since for pair in chain),
                must_stay=reasons.get(name) or doubts.get(path) or why,
                on_another_branch=path in elsewhere,
            )
    return changes, {path: chain for path, chain in chains.items() if path.endswith("/")}


async def _without(chain: list[Recorded], contents: Contents) -> tuple[e.Version | None, str]:
    """The file with only what the user did between the pairs, or else as it was, and why."""
    first, last = chain[0].before, chain[-1].after
    without = first
    for one, other in pairwise(chain):
        agents, users = one.after, other.before
        if same(agents, users):
            continue
        if same(without, agents) or same(without, users) or users is None:
            without = users
        elif merged := await _merged(users, agents, without, contents):
            without = merged
        elif last is None or same(first, last):  # the agent wiped the user's save, which returns
            without = users
        else:
            return first, TANGLED
    return without, ""


async def _merged(
    users: e.Version, agents: e.Version | None, without: e.Version | None, contents: Contents
) -> e.Version | None:
    """The user's version, less the agent's change that it was made on. None if they conflict."""
    if not (agents and without and all(stat.S_ISREG(v.mode) for v in (users, agents, without))):
        return None
    held = await contents.read(sides := (users, agents, without))
    merged = await run_sync(partial(merge_contents, *(held[side.blob] for side in sides)))
    mode = without.mode if agents.mode == users.mode else users.mode
    return None if merged is None else contents.of_merge(merged, mode)


def _why_unknown(work: Work) -> str:
    for step in work.steps:
        if step.end is None:
            return (
                f"Task {work.unit} was cut short before a checkpoint of its changes. "
                "Continue or cancel it first."
            )
        if not (step.start and step.end.commit):
            why = f"Undo was off during task {work.unit}, so it cannot be taken back."
            if start := work.steps[0].start:
                fork = f"skein fork SESSION --at {start.seq} --into DIR"
                why += f" `{fork}` gives the files from before it."
            return why
    return ""


def _refusal(why: str, earlier: int | None) -> SkeinError:
    further = f" To go past it, name a task: `/undo {earlier}`, or `skein undo --unit {earlier}`."
    return SkeinError(f"{why} No file was touched.{further if earlier else ''}")

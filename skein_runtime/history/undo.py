"""Undo and redo: which files of a unit go between which versions, and which must stay."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from attrs import frozen

from skein_core import events as e
from skein_core.clips import listing
from skein_core.journal.codec import journal_path
from skein_runtime.disk import make_private_folder
from skein_runtime.errors import SkeinError
from skein_runtime.history import other_sessions
from skein_runtime.history.checkpoints import Checkpoints
from skein_runtime.history.ledger import Direction, Step, Work
from skein_runtime.history.mover import CHANGED, Move, Mover, in_order, same
from skein_runtime.history.scan import lineage
from skein_runtime.history.snapshots import Version
from skein_runtime.history.standing import Standing
from skein_runtime.history.versions import Versions
from skein_runtime.tools import saving

_RETURNED = "it was taken back, but has the unit's change again. Name the unit to take it back anew"
_Pairs = dict[str, tuple[Version | None, Version | None]]  # by path: what is there, and its goal


@frozen
class Plan:
    """What an undo or a redo is about to do. To make one changes nothing."""

    direction: Direction
    unit: int
    moves: list[Move]
    refused: dict[str, str]  # the reason, by the journal's path
    by_timing: set[str]  # only their change time says that the agent changed them
    ignored: tuple[str, ...]  # changed by the unit's commands, and in no checkpoint
    start: int  # the seq of the checkpoint before the changes
    earlier: int | None  # the unit before it that is left to undo
    mover: Mover
    named: bool  # the user gave the unit's number
    begun: bool  # by a try that was killed, or that could not be recorded
    in_the_way: Callable[[str], str]  # what another unit did to a file, if that has changed

    def preview(self) -> e.Restored:
        """The record that it would give if the files stayed as they are, and could be written."""
        removed: set[str] = set()

        def foresee(move: Move) -> str:
            # What is in its way now will have gone by its turn.
            why = "" if removed.intersection(lineage(move.path)) else self.mover.obstacle(move)
            if not (why or move.to):
                removed.add(move.path)
            return why

        return self._each(foresee)

    def carry_out(self) -> e.Restored:
        """After a kill, the same plan is made again, and finds some of its work done."""
        try:
            make_private_folder(self.mover.kept)
        except OSError as error:
            raise SkeinError(
                f"Cannot keep copies in {self.mover.kept.parent}: {error.strerror}. "
                "No file was touched."
            ) from None
        saving.mend()
        restored = self._each(self.mover.move)
        with suppress(OSError):  # unless it holds something
            self.mover.kept.rmdir()
        return restored

    def _each(self, attempt: Callable[[Move], str]) -> e.Restored:
        done = {move.path for move in self.moves if not self.begun and self.mover.is_done(move)}
        moved, already, refused = list[str](), list[str](), dict(self.refused)
        for move in self.moves:
            name = journal_path(move.path)
            try:
                why = attempt(move)
            except OSError as error:
                why = f"it cannot be written ({error.strerror})"
            if why:
                refused[name] = (why == CHANGED and self.in_the_way(name)) or why
            else:
                (already if move.path in done else moved).append(name)
        paths, refused = tuple(sorted(moved)), dict(sorted(refused.items()))
        return e.Restored(self.direction, self.unit, paths, refused, already=tuple(sorted(already)))


async def plan(
    direction: Direction,
    records: Sequence[e.Record],
    checkpoints: Checkpoints,
    folder: Path,
    unit: int | None = None,
) -> Plan:
    """For the session in `folder`: of the unit that is named, or else of the one that is next."""
    standing, undoing = Standing(records, checkpoints, folder), direction == "undo"
    ledger = standing.ledger
    work = await standing.next_to_undo(unit) if undoing else ledger.next("redo", unit)
    if not work:
        further = "" if unit else other_sessions.pointer(direction, checkpoints.root, folder)
        raise SkeinError(ledger.why_none(direction, unit) + further)
    earlier = ledger.before(work.unit)
    for step in work.steps:
        if not (step.start and step.end and step.end.commit):
            raise _refusal(_why_unknown(work, step), earlier)
    versions = await standing.versions(work)
    ignored = tuple(sorted(versions.ignored - set(map(journal_path, versions.changes))))
    if ignored and not versions.changes:
        why = f"Unit {work.unit} changed only files that no checkpoint holds: {listing(ignored)}."
        raise _refusal(why, earlier)

    pairs, refused = _to_undo(work, versions, bool(unit)) if undoing else _to_redo(work, versions)
    contents = await versions.contents([v for path in pairs for v in versions.changes[path]])
    moves = [
        Move(
            path, found, to, contents[to.blob] if to else b"", journal_path(path) in versions.edits
        )
        for path, (found, to) in pairs.items()
    ]
    by_timing = {journal_path(path) for path in pairs if not versions.is_exact(path, contents)}
    kept = folder / "undone" / f"{len(records) + 1}-{direction}-unit-{work.unit}"
    goal = versions.snapshots[0 if undoing else -1]
    mover = Mover(checkpoints.root, goal, kept, f".skein-undo-{folder.name}")
    start = work.steps[0].start.seq if work.steps[0].start else 0
    return Plan(
        direction,
        work.unit,
        in_order(moves),
        refused,
        by_timing,
        ignored,
        start,
        earlier,
        mover,
        named=bool(unit),
        begun=kept.is_dir(),
        in_the_way=partial(ledger.in_the_way, work),
    )


def _to_undo(work: Work, versions: Versions, named: bool) -> tuple[_Pairs, dict[str, str]]:
    pairs: _Pairs = {}
    refused = {}
    for path, (before, after) in versions.changes.items():
        if (name := journal_path(path)) in work.taken_back:
            continue
        why = versions.other_branch.get(name) or versions.must_stay(path)
        if name in work.returned and not named:  # the user may have put it there on purpose
            why = why or _RETURNED
        if not why:
            if not same(before, after):
                pairs[path] = after, before
        elif name in versions.elsewhere:  # however it looks here, the change is over there
            refused[name] = why
        elif versions.is_as_before(path):  # the user has put it back, which settles the refusal
            pairs[path] = before, before
        elif why == versions.only_copy(path) and before and versions.is_on_disk(path, None):
            pairs[path] = None, before  # the user has moved it out of the way
        else:
            refused[name] = why
    return pairs, refused


def _to_redo(work: Work, versions: Versions) -> tuple[_Pairs, dict[str, str]]:
    pairs: _Pairs = {}
    refused = {}
    for path, (before, after) in versions.changes.items():
        if (name := journal_path(path)) not in work.taken_back:
            continue
        if why := versions.other_branch.get(name):
            if name in versions.elsewhere or name not in work.passed:
                refused[name] = why
        elif not (name in work.passed and versions.must_stay(path)):  # or the user settled it
            pairs[path] = before, after
    return pairs, refused


def _why_unknown(work: Work, step: Step) -> str:
    if step.end is None:
        return (
            f"Unit {work.unit} was cut short before a checkpoint of its changes. "
            "Continue or cancel it first."
        )
    why = f"Undo was off during unit {work.unit}, so it cannot be taken back."
    if start := work.steps[0].start:
        why += f" `skein fork SESSION --at {start.seq} --into DIR` gives the files from before it."
    return why


def _refusal(why: str, earlier: int | None) -> SkeinError:
    further = f" To go past it, name a unit: `/undo {earlier}`, or `skein undo --unit {earlier}`."
    return SkeinError(f"{why} No file was touched.{further if earlier else ''}")

"""What each unit changed and how much of it is taken back, from the journal alone."""

from collections.abc import Sequence
from typing import Literal

from attrs import define, field

from skein_core import events as e
from skein_core.state import may_change_files
from skein_runtime.history.pairs import Step

Direction = Literal["undo", "redo"]


@define(eq=False)
class Work:
    """What one undo takes back: a unit's changes, or its further ones after an undo."""

    unit: int
    steps: list[Step] = field(factory=list)
    taken_back: set[str] = field(factory=set)
    skipped: set[str] = field(factory=set)  # taken back, since undo found them reverted already
    undone: bool = False  # with no file left
    undone_at: int = 0  # the seq of its latest undo, until all of that is redone

    def stands_in(self, name: str) -> bool:
        """Whether it changed that file, and the change is not taken back."""
        changed = any(step.end and name in step.end.changed for step in self.steps)
        return changed and not self.undone and name not in self.taken_back


class Ledger:
    def __init__(self, records: Sequence[e.Record]) -> None:
        self._works: list[Work] = []
        self.last_restore = 0  # the seq of the latest undo or redo
        self._units = {record.unit for record in records} - {0}
        starts: dict[int, e.Checkpointed | None] = {}  # of the units that have a checkpoint
        since: dict[int, list[e.Record]] = {}
        at_work: set[int] = set()  # they may have changed files since their latest checkpoint
        for record in records:
            unit = record.unit
            match record:
                case e.Restored():
                    self._restored(record)
                    self.last_restore = record.seq
                case e.Checkpointed():
                    self._checkpointed(Step(starts.get(unit), [*since.get(unit, ())], record))
                    if record.commit or unit not in starts:
                        starts[unit], since[unit] = record if record.commit else None, []
                    at_work.discard(unit)
                case e.UnitEnded():
                    at_work.discard(unit)
                case _ if unit in starts:  # before its first checkpoint, a unit only reads
                    since[unit].append(record)
                    if may_change_files(record):
                        at_work.add(unit)
        self._works += (Work(n, [Step(starts[n], since[n], None)]) for n in sorted(at_work))

    @property
    def works(self) -> Sequence[Work]:
        """The earliest first."""
        return self._works

    def current(self) -> list[Work]:
        """For each unit, the work that an undo of it means: the last one left, or else the last."""
        left = {work.unit: work for work in self._works if not work.undone}
        chosen = {work.unit: work for work in self._works} | left
        return [work for work in self._works if chosen[work.unit] is work]

    def around(self, work: Work) -> tuple[list[Work], list[Work]]:
        """The works before it, and those after it."""
        index = self._works.index(work)
        return self._works[:index], self._works[index + 1 :]

    def why_none(self, direction: Direction, unit: int | None) -> str:
        """Why no work is next in that direction, of any unit or of the one named."""
        if unit is None:
            why = {"undo": "no change by the agent is left", "redo": "nothing is undone"}[direction]
            return f"Nothing to {direction}: {why} in this session."
        if unit not in self._units:
            return f"This session has no task {unit}."
        if all(work.unit != unit for work in self._works):
            return f"Task {unit} changed no file."
        return f"Task {unit} is {'undone already' if direction == 'undo' else 'not undone'}."

    def in_the_way(self, work: Work, name: str) -> str:
        """What another unit did to this file of the work, with the hint, or nothing."""
        earlier, later = self.around(work)
        if units := [other.unit for other in later if other.stands_in(name)]:
            return f"task {units[-1]} has changed it since. Undo task {units[-1]} first"
        undone_since = (other for other in earlier if other.undone_at > work.undone_at > 0)
        if units := [other.unit for other in undone_since if name in other.taken_back]:
            return f"the undo of task {units[0]} has changed it since. Redo task {units[0]} first"
        return ""

    def before(self, unit: int) -> int | None:
        """The nearest earlier unit that is left to undo."""
        return max((w.unit for w in self._works if w.unit < unit and not w.undone), default=None)

    def next(self, direction: Direction, unit: int | None = None) -> Work | None:
        works = [work for work in self._works if unit in (None, work.unit)]
        if direction == "undo":
            return next((work for work in reversed(works) if not work.undone), None)
        return max((w for w in works if w.undone_at), key=lambda w: w.undone_at, default=None)

    def _restored(self, record: e.Restored) -> None:
        if record.direction == "undo":  # also of a unit whose changes came back by other means
            work = next((each for each in self.current() if each.unit == record.target), None)
        else:
            work = self.next("redo", record.target)
        if not work:
            return
        work.skipped.difference_update(record.paths, record.already)
        more_left = bool(record.refused) or record.partial
        if record.direction == "undo":
            work.taken_back.update(record.paths, record.already)
            work.skipped.update(record.already)
            work.undone, work.undone_at = not more_left, record.seq
        else:
            work.taken_back.difference_update(record.paths, record.already)
            work.undone, work.undone_at = False, work.undone_at if more_left else 0

    def _checkpointed(self, step: Step) -> None:
        assert step.end
        last = self._works[-1] if self._works else None
        work = last if last and last.unit == step.end.unit and not last.undone_at else None
        if work and (failed := work.steps[-1].end) and not failed.commit and step.start:
            work.steps.pop()  # this step starts where that one did
        unknown = not step.end.commit and any(map(may_change_files, step.records))
        if step.end.changed or step.end.ignored or unknown:
            if not work:
                self._works.append(work := Work(step.end.unit))
            work.steps.append(step)
        elif work and not work.steps:
            self._works.pop()

"""What the agent has changed, file by file: from before its first change to after its last."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal

from attrs import define, evolve, field, frozen

from skein_core import events as e
from skein_core.journal.codec import disk_path, journal_path
from skein_runtime.errors import SkeinError
from skein_runtime.history import scan
from skein_runtime.history.contents import Contents, blobs_of
from skein_runtime.history.git_store import object_name
from skein_runtime.history.ledger import Ledger
from skein_runtime.history.pairs import Recorded, by_path, pairs_of
from skein_runtime.history.restore import same
from skein_runtime.history.snapshot import differences
from skein_runtime.store.secret_files import is_secret_file

NO_COPY, SECRET = "no checkpoint holds it", "it may hold secrets"
IGNORED = "it is ignored or left out, so no checkpoint holds it"


@frozen
class FileChange:
    path: str  # as on disk
    before: e.Version | None
    after: e.Version | None
    units: tuple[int, ...] = ()  # that changed it, in the order in which they took effect
    taken_back: bool = False
    withheld: str = ""  # why no diff has its content

    @property
    def name(self) -> str:
        return journal_path(self.path)

    @property
    def how(self) -> Literal["new", "deleted", "changed"]:
        if bool(self.before) == bool(self.after):
            return "changed"
        return "new" if self.after else "deleted"


@define
class ChangeSet:
    contents: Contents
    files: list[FileChange]
    unit: int | None = None  # None for the whole session
    units: list[int] = field(factory=list)  # all of the session's that changed a file
    _pairs: Sequence[Recorded] = ()

    @classmethod
    def of_pairs(
        cls,
        pairs: Sequence[Recorded],
        contents: Contents,
        is_taken_back: Callable[[Recorded], bool] = lambda _: False,
    ) -> "ChangeSet":
        changes = cls(contents, [], pairs=pairs)
        for path, chain in sorted(by_path(pairs).items()):
            standing = [pair for pair in chain if not is_taken_back(pair)]
            counted = standing or chain
            before, after = counted[0].before, counted[-1].after
            units = tuple(dict.fromkeys(pair.record.unit for pair in counted))
            why = next((side.left_out for side in (before, after) if side and side.left_out), "")
            why = why and (IGNORED if why == scan.IGNORED.left_out else f"{NO_COPY} ({why})")
            if why == IGNORED or not (path.endswith("/") or same(before, after)):
                changes.files.append(FileChange(path, before, after, units, not standing, why))
        changes.withhold(lambda path: is_secret_file(contents.snapshots.root / path))
        return changes

    @classmethod
    async def of(
        cls, records: Sequence[e.Record], contents: Contents, unit: int | None
    ) -> "ChangeSet":
        """Of a session, or of one of its units."""
        if unit is not None and not (unit and any(record.unit == unit for record in records)):
            raise SkeinError(f"This session has no task {unit}.")
        works, pairs, taken_back = Ledger(records).works, list[Recorded](), set[tuple[int, str]]()
        for work in (work for work in works if unit in (None, work.unit)):
            for step in work.steps:
                own = await pairs_of(step, contents)
                if end := step.end:
                    ignored = map(disk_path, end.ignored)
                    own += (Recorded(path, scan.IGNORED, scan.IGNORED, end) for path in ignored)
                back = (pair for pair in own if journal_path(pair.path) in work.taken_back)
                taken_back.update((pair.record.seq, pair.path) for pair in back)
                pairs += own
        # A redo can put an earlier unit's change on top of a later one's.
        redos = (r for r in records if isinstance(r, e.Restored) and r.direction == "redo")
        redone = {(redo.target, disk_path(p)): redo.seq for redo in redos for p in redo.paths}
        pairs = [pair for _, pair in sorted(_timed(pairs, redone), key=lambda each: each[0])]
        changes = cls.of_pairs(pairs, contents, lambda p: (p.record.seq, p.path) in taken_back)
        changes.unit, changes.units = unit, sorted({work.unit for work in works})
        return await changes._readable()

    @classmethod
    async def of_attempt(cls, attempt: e.Attempt, contents: Contents) -> "ChangeSet":
        """What applying it would change."""
        commits = attempt.commits if attempt.changed else ()
        ends = [await contents.snapshots.load(commit) for commit in commits]
        names, record = set(attempt.changed), e.AttemptEnded(attempt)
        found = differences(*ends) if ends else []
        own = (pair for pair in found if journal_path(pair.path) in names)
        return cls.of_pairs([Recorded(p.path, p.before, p.after, record) for p in own], contents)

    def withhold(self, is_secret: Callable[[str], bool]) -> None:
        """Such files are known by their content too, since a command may have copied one."""
        paths = set(filter(is_secret, {pair.path for pair in self._pairs}))
        sides = (s for p in self._pairs if p.path in paths for s in (p.before, p.after))
        blobs = blobs_of(sides) - {object_name(b"")}
        self._withhold(SECRET, lambda file: file.path in paths or bool(_sides(file) & blobs))

    async def _readable(self) -> "ChangeSet":
        held = await self.contents.sizes(s for f in self.files for s in (f.before, f.after))
        self._withhold(NO_COPY, lambda file: not _sides(file) <= held.keys())
        return self

    def _withhold(self, why: str, applies: Callable[[FileChange], bool]) -> None:
        self.files = [
            evolve(file, withheld=why) if not file.withheld and applies(file) else file
            for file in self.files
        ]


def _timed(
    pairs: list[Recorded], redone: dict[tuple[int, str], int]
) -> Iterable[tuple[int, Recorded]]:
    """Each pair with the seq at which it took effect. A file's pairs keep their order in a unit."""
    latest: dict[str, int] = {}
    for pair in pairs:
        seq = latest[pair.path] = max(pair.record.seq, latest.get(pair.path, 0))
        yield max(seq, redone.get((pair.record.unit, pair.path), 0)), pair


def _sides(file: FileChange) -> set[str]:
    return blobs_of((file.before, file.after))

"""Which units' changes are in the files.

The journal says what undo did. But `git stash pop` or `git checkout` can put a change back later.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from skein_core import events as e
from skein_core.journal.codec import journal_path
from skein_runtime.errors import SkeinError
from skein_runtime.history.checkpoints import Checkpoints
from skein_runtime.history.ledger import Ledger, Work
from skein_runtime.history.mover import same
from skein_runtime.history.versions import Versions
from skein_runtime.store.blobs import Blobs


class Standing:
    """For the session in `folder`."""

    def __init__(self, records: Sequence[e.Record], checkpoints: Checkpoints, folder: Path) -> None:
        self.ledger = Ledger(records)
        self._checkpoints, self._blobs = checkpoints, Blobs(folder / "blobs")
        self._versions: dict[Work, Versions] = {}

    async def next_to_undo(self, unit: int | None) -> Work | None:
        for work in reversed(self.ledger.current()):
            if work.unit >= (unit or 0):
                await self._look_again(work)
            if unit in (None, work.unit) and not work.undone:
                return work
        return None

    async def open_works(self) -> list[Work]:
        """All that are left to undo, the earliest first."""
        for work in reversed(self.ledger.current()):
            await self._look_again(work)
        return [work for work in self.ledger.works if not work.undone]

    async def versions(self, work: Work) -> Versions:
        """Of the steps that have both of their checkpoints."""
        if work not in self._versions:
            ends = (step.end for later in self.ledger.around(work)[1] for step in later.steps)
            lost_later = {name for end in ends if end for name in end.lost}
            versions = Versions(self._checkpoints, self._blobs, lost_later)
            for step in work.steps:
                if step.start and step.end and step.end.commit:
                    await versions.add(step.start, step.records, step.end)
            self._versions[work] = versions
        return self._versions[work]

    async def _look_again(self, work: Work) -> None:
        """Open the work again for each file that has its change once more."""
        if work.taken_back:
            with suppress(SkeinError):  # its checkpoints are gone, so the journal is all there is
                for path in (await self.versions(work)).changes:
                    if await self._has_returned(work, path):
                        work.reopen(journal_path(path))

    async def _has_returned(self, work: Work, path: str) -> bool:
        name, (earlier, later) = journal_path(path), self.ledger.around(work)
        if name not in work.taken_back:
            return False
        over = next((other for other in later if other.stands_in(name)), None)
        found_by_later = (await self.versions(over)).changes.get(path) if over else None

        async def is_as(other: Work, side: int) -> bool:
            """Whether, but for later units, the file is as `other` found it (0) or left it (1)."""
            versions = await self.versions(other)
            if not (pair := versions.changes.get(path)):
                return False
            if over:
                return bool(found_by_later and same(found_by_later[0], pair[side]))
            return versions.is_on_disk(path, pair[side])

        # What undo never took out may come back mixed with other changes, as from a stash.
        if not ((name in work.passed and not over) or await is_as(work, 1)):
            return False
        undone = (other for other in (work, *earlier) if name in other.taken_back)
        return not any([await is_as(other, 0) for other in undone])

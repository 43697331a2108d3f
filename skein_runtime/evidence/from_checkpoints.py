"""A unit's comparison, between its first checkpoint and the workspace."""

from collections.abc import Sequence

import anyio

from skein_core.journal.codec import disk_path, journal_path
from skein_core.rules.effects import Compare
from skein_runtime.errors import SkeinError
from skein_runtime.evidence.comparison import Comparison
from skein_runtime.history.snapshot import differences
from skein_runtime.history.snapshots import Snapshots
from skein_runtime.shell.side_copy import File


async def between(wanted: Compare, snapshots: Snapshots) -> Comparison:
    """Raises `SkeinError` where a checkpoint is missing."""
    if not (wanted.start and wanted.end):
        raise SkeinError("Checkpoints are off.")
    then, now = await snapshots.load(wanted.start), await snapshots.load(wanted.end)
    old, pairs = then.files, differences(then, now)
    paths = {p.path for p in pairs if any(side and side.blob for side in (p.before, p.after))}
    paths |= {disk_path(name) for name in wanted.changed}
    known = {path for path in paths if then.covers(path) and not path.endswith("/")}

    async def read_start(names: Sequence[str]) -> list[File | None]:
        held = [name for name in names if name in old]
        with anyio.CancelScope(shield=True):  # asyncio prints a warning if git is cut off
            contents = await snapshots.store.read({old[name].blob for name in held})
        if lost := [name for name in held if old[name].blob not in contents]:
            raise SkeinError(f"The checkpoint has lost {lost[0]}.")
        files = {name: File(contents[old[name].blob], old[name].mode) for name in held}
        return [files.get(name) for name in names]

    unsaved = {journal_path(path) for path in paths - known}
    starting = [path for path in old if not path.endswith("/")]
    return Comparison(snapshots.root, sorted(known), read_start, starting, unsaved)

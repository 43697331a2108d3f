"""A unit's comparison, between its first checkpoint and the workspace."""

import stat
from collections.abc import Sequence

from skein_core import events as e
from skein_core.journal.codec import journal_path
from skein_core.state import Unit
from skein_runtime.errors import SkeinError
from skein_runtime.evidence.comparison import Comparison
from skein_runtime.history.checkpoints import differences
from skein_runtime.history.snapshots import Snapshots
from skein_runtime.shell.side_copy import File


async def since_the_start(unit: Unit, snapshots: Snapshots) -> Comparison:
    """Raises `SkeinError` where a checkpoint is missing."""
    commits = [record.commit for record in unit.records if isinstance(record, e.Checkpointed)]
    if not (commits[0] and commits[-1]):
        raise SkeinError("Checkpoints are off.")
    then, now = await snapshots.load(commits[0]), await snapshots.load(commits[-1])
    old, new = await snapshots.files(then), await snapshots.files(now)
    real = {journal_path(path): path for path in differences(old, new)}
    paths = {*real.values(), *(real.get(name, name) for name in unit.changed)}
    paths = {path for path in paths if not path.endswith("/")} | unit.ignored
    known = {path for path in paths if then.covers(path) and not path.endswith("/")}

    async def read_start(names: Sequence[str]) -> list[File | None]:
        held = [name for name in names if name in old]
        contents = await snapshots.read([old[name].blob for name in held])
        files = {}
        for name, content in zip(held, contents, strict=True):
            if content is None:
                raise SkeinError(f"The checkpoint has lost {name}.")
            mode = old[name].mode
            files[name] = File(content, stat.S_IFLNK if stat.S_ISLNK(mode) else mode)
        return [files.get(name) for name in names]

    unsaved = {journal_path(path) for path in paths - known}
    starting = [path for path in old if not path.endswith("/")]
    return Comparison(snapshots.root, sorted(known), read_start, starting, unsaved)

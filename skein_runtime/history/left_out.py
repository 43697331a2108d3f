"""The files that no checkpoint holds, and what the user is told about them."""

import os
from collections.abc import Sequence

from skein_core import events as e
from skein_core.clips import listing
from skein_core.journal.codec import journal_path
from skein_runtime.history import authorship
from skein_runtime.history.scan import IGNORED
from skein_runtime.history.snapshots import Snapshot, Snapshots, is_junk

MAX_NAMED = 20  # in one warning


def unsaveable(snapshot: Snapshot) -> set[str]:
    """What is left out though not ignored: too large, unreadable or no regular file."""
    return {path for path, why in snapshot.skipped.items() if why != IGNORED}


class LeftOut:
    def __init__(self, snapshots: Snapshots) -> None:
        self._snapshots = snapshots
        self._named: set[str] = set()

    def warnings(self, now: Snapshot) -> list[e.Warned]:
        """Called at each checkpoint. A file is named once a session."""
        left_out = {f"{journal_path(path)} ({now.skipped[path]})" for path in unsaveable(now)}
        new = sorted(left_out - self._named)
        self._named.update(new)
        more = f" and {len(new) - MAX_NAMED:,} more" if len(new) > MAX_NAMED else ""
        text = f"Checkpoints leave out {', '.join(new[:MAX_NAMED])}{more}."
        return [e.Warned(text)] if new else []

    async def changed(
        self, previous: e.Checkpointed, records: Sequence[e.Record], now: Snapshot
    ) -> tuple[tuple[str, ...], list[e.Warned]]:
        """Ignored files that went away while commands ran since `previous`, and the warning."""
        if previous.commit == now.commit or not any(authorship.commands_of(records, 0)):
            return (), []
        then, root = await self._snapshots.load(str(previous.commit)), self._snapshots.root
        paths = (path for path, why in then.skipped.items() if why == IGNORED and not is_junk(path))
        gone = tuple(sorted(journal_path(p) for p in paths if not os.path.lexists(root / p)))
        text = f"Undo cannot bring back these ignored files, which are gone: {listing(gone)}"
        return gone, [e.Warned(text)] if gone else []

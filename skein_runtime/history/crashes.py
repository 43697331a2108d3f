"""The one command that has no second snapshot: Skein died while it ran.

The next snapshot may come days later. So here alone, change times tell whose a change is.
"""

import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from skein_core.events import Pair
from skein_core.journal.codec import disk_path
from skein_runtime.history.paths import change_time, lineage
from skein_runtime.history.places import crash_marker_of

UNKNOWN_NS = 10 * 10**9  # how long a command is taken to have run if the machine went down


def made_by_the_command(root: Path, pairs: list[Pair], started: datetime) -> list[Pair]:
    """Those of the pairs whose files had changed by the time of Skein's death."""
    start = int(started.timestamp() * 10**9)
    died = start + UNKNOWN_NS
    with suppress(OSError, ValueError):
        died = min(at for at in map(int, crash_marker_of(root).read_text().split()) if at >= start)

    def changed_at(path: str) -> int:
        """A file that is gone has the time of the nearest folder that is left."""
        places = (root / each for each in (*lineage(disk_path(path).rstrip("/")), ""))
        return change_time(next(filter(os.path.lexists, places), root))

    return [pair for pair in pairs if changed_at(pair.path) <= died]

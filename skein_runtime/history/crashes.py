"""The one command that has no second snapshot: Skein died while it ran.

The next snapshot may come days later. So here alone, change times tell whose a change is.
"""

import os
from contextlib import suppress
from datetime import datetime
from functools import cache
from pathlib import Path

from skein_core.events import Pair
from skein_core.journal.codec import disk_path
from skein_runtime.history.paths import change_time
from skein_runtime.history.places import crash_marker_of

UNKNOWN_NS = 10 * 10**9  # how long a command is taken to have run if the machine went down


def made_by_the_command(root: Path, pairs: list[Pair], started: datetime) -> list[Pair]:
    """Those of the pairs whose files had changed by the time of Skein's death."""
    start = int(started.timestamp() * 10**9)
    died = start + UNKNOWN_NS
    with suppress(OSError, ValueError):
        died = min(at for at in map(int, crash_marker_of(root).read_text().split()) if at >= start)

    @cache
    def had_a_later_deletion(folder: Path) -> bool:
        """A folder has only the time of its last change. If that was a save, it tells nothing."""
        with suppress(OSError):
            if any(change_time(entry) >= change_time(folder) for entry in folder.iterdir()):
                return False
        return change_time(folder) > died

    def is_the_users(pair: Pair) -> bool:
        place = root / disk_path(pair.path)
        if os.path.lexists(place):
            return change_time(place) > died
        return had_a_later_deletion(next(up for up in place.parents if up.exists()))

    return [pair for pair in pairs if not is_the_users(pair)]

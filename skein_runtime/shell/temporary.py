"""Temporary folders that the next start removes, if a kill or a power cut has left them behind."""

import os
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

from skein_runtime.disk import try_lock
from skein_runtime.shell.watchdog import remove_folder

_PREFIX = "skein-"
_MARK = ".removed-when-unlocked"  # a folder without it is somebody else's, or is still being made


class TemporaryFolder:
    """Lies outside the workspace `root`, and is locked for as long as it is in use."""

    def __init__(self, root: Path) -> None:
        places = [Path(place).resolve() for place in (tempfile.gettempdir(), "/tmp", "/var/tmp")]
        place = next((place for place in places if not place.is_relative_to(root)), places[0])
        _remove_abandoned(place)
        self._folder = tempfile.TemporaryDirectory("", _PREFIX, place, ignore_cleanup_errors=True)
        self.path = Path(self._folder.name)
        lock = os.open(self.path, os.O_RDONLY)
        self._unlock = weakref.finalize(self, os.close, lock)
        with suppress(OSError):  # NFS cannot lock a folder
            if try_lock(lock):
                (self.path / _MARK).touch()

    def close(self) -> None:
        self._folder.cleanup()
        self._unlock()


def _remove_abandoned(place: Path) -> None:
    for folder in place.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if folder.lstat().st_uid == os.geteuid() and (folder / _MARK).exists():
                lock = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
                try:
                    if try_lock(lock):
                        remove_folder(str(folder))
                finally:
                    os.close(lock)

"""Where a workspace's checkpoints are kept. Launch needs this, and no more of the history."""

import os
from pathlib import Path

from skein_runtime.config.folders import data_dir
from skein_runtime.store.blobs import digest


def store_of(root: Path) -> Path:
    return data_dir() / "checkpoints" / digest(os.fsencode(os.path.realpath(root)))[:16]


def crash_marker_of(root: Path) -> Path:
    """The file that gets the time whenever a Skein dies while it works."""
    return store_of(root) / "died"

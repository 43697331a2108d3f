"""Why a file needs approval."""

import os
from pathlib import Path

from skein_runtime.disk import real_path

OUTSIDE, SECRET = "is outside the workspace", "may hold secrets"


def in_git_folder(path: Path) -> bool:
    """Whether it lies among a repository's own files, whatever their folder is called."""
    real = real_path(path)
    for folder in (real, *real.parents):
        marks = [os.path.lexists(folder / name) for name in ("HEAD", "objects", "commondir")]
        if marks[0] and any(marks[1:]):
            return True
    return False

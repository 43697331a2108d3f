"""Files that need approval even inside the workspace."""

import os
from pathlib import Path

from skein_runtime.disk import real_path

OUTSIDE, SECRET = "is outside the workspace", "may hold secrets"
_SAMPLES = (".example", ".sample", ".template")


def is_secret_file(path: Path) -> bool:
    """By its name. A folder called `.env` is a virtualenv."""
    name = path.name.casefold()
    named = name.endswith((".env", ".envrc")) or name.startswith((".env.", ".envrc."))
    return named and not name.endswith(_SAMPLES) and not os.path.isdir(path)


def in_git_folder(path: Path) -> bool:
    """Whether it lies among a repository's own files, whatever their folder is called."""
    real = real_path(path)
    for folder in (real, *real.parents):
        marks = [os.path.lexists(folder / name) for name in ("HEAD", "objects", "commondir")]
        if marks[0] and any(marks[1:]):
            return True
    return False

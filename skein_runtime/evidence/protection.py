"""The files that the user has forbidden the agent to change."""

import os
from collections.abc import Iterable
from pathlib import Path

from skein_runtime.errors import SkeinError


class Protection:
    """Globs as in .gitignore, counted from the workspace."""

    def __init__(self, root: Path, globs: Iterable[str] = ()) -> None:
        self.globs = tuple(_from_root(root, glob) for glob in globs)
        if self.globs:
            from pathspec import GitIgnoreSpec  # launch does without it

            try:
                self._spec = GitIgnoreSpec.from_lines(self.globs)
            except ValueError as error:
                raise SkeinError(f"That cannot be protected: {error}") from None

    def covers(self, path: str) -> bool:
        """A path with a last slash stands for files in that folder."""
        if not self.globs or os.path.isabs(path):
            return False
        inside = path.endswith("/") and any(g.lstrip("/").startswith(path) for g in self.globs)
        return inside or self._spec.match_file(path)


def _from_root(root: Path, glob: str) -> str:
    glob = glob.strip()
    if not glob:
        raise SkeinError("A glob to protect is empty. Give one such as 'tests/'.")
    if ".." in glob.split("/") or glob.startswith("~/"):
        raise SkeinError(f"Only files in the workspace can be protected, and not {glob}.")
    return glob[1:] if glob.startswith("./") else glob.removeprefix(str(root))

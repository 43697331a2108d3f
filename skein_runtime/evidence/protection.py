"""The files that the user has forbidden the agent to change."""

import os
from collections.abc import Iterable
from pathlib import Path

from skein_runtime.errors import SkeinError
from skein_runtime.globs import from_parent, parse

MAX_LOOKED_AT = 20_000  # files, in search of one that a glob fits


class Protection:
    """Globs as in .gitignore, counted from the workspace."""

    def __init__(self, root: Path, globs: Iterable[str] = ()) -> None:
        self._root = root
        self.globs = tuple(_from_root(root, glob) for glob in globs)
        if self.globs:
            try:
                self._spec = parse(self.globs)
            except ValueError as error:
                raise SkeinError(f"That cannot be protected: {error}") from None

    def covers(self, path: str) -> bool:
        """A path with a last slash stands for files in that folder."""
        if not self.globs or os.path.isabs(path):
            return False
        inside = path.endswith("/") and any(g.lstrip("/").startswith(path) for g in self.globs)
        return inside or self._spec.match_file(path)

    def warning(self) -> str | None:
        """A mistyped glob would protect nothing, in silence. This walks the workspace."""
        unseen = {g: Protection(self._root, [g]) for g in self.globs if not g.startswith("!")}
        walk = (os.path.join(top, name) for top, _, names in os.walk(self._root) for name in names)
        for count, path in enumerate(walk):
            if not unseen or count == MAX_LOOKED_AT:
                return None
            name = os.path.relpath(path, self._root)
            unseen = {glob: each for glob, each in unseen.items() if not each.covers(name)}
        return f"No file fits the protected {', '.join(unseen)}." if unseen else None

    def seen_from(self, top: Path) -> "Protection":
        """The same files, counted from a folder further up."""
        if top == self._root:
            return self
        folder = self._root.relative_to(top)
        return Protection(top, (from_parent(glob, folder) for glob in self.globs))


def _from_root(root: Path, glob: str) -> str:
    glob = glob.strip()
    if not glob:
        raise SkeinError("A glob to protect is empty. Give one such as 'tests/'.")
    if ".." in glob.split("/") or glob.startswith("~/"):
        raise SkeinError(f"Only files in the workspace can be protected, and not {glob}.")
    return glob[1:] if glob.startswith("./") else glob.removeprefix(str(root))

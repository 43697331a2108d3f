"""Paths as the editor spells them, which differs from Skein's in a workspace behind a link."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from attrs import frozen

_LINES = re.compile(r"L?(\d{1,9})(?:[-:]L?(\d{1,9}))?")


@frozen
class EditorPaths:
    opened: Path  # the workspace, as the editor named it
    root: Path  # the same, with links resolved

    def for_editor(self, name: str) -> str:
        path = self.root / name
        is_inside = path.is_relative_to(self.root)
        return str(self.opened / path.relative_to(self.root) if is_inside else path)

    def file_of(self, uri: str) -> str:
        """The file that a file: address names, counted from the workspace if it lies there."""
        path = Path(unquote(urlsplit(uri).path))
        top = next((top for top in (self.opened, self.root) if top in path.parents), None)
        return str(path.relative_to(top) if top else path)

    def label(self, uri: str) -> str:
        """How a message names what an address stands for: `a.py`, or `a.py:40-42` if selected."""
        if not uri.startswith("file:"):
            return uri
        if not (span := _LINES.fullmatch(unquote(urlsplit(uri).fragment))):
            return self.file_of(uri)
        first = int(span[1])
        return f"{self.file_of(uri)}:{first}-{max(first, int(span[2] or 0))}"

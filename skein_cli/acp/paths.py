"""Paths as the editor spells them, which differs from Skein's in a workspace behind a link."""

from pathlib import Path
from urllib.parse import unquote, urlsplit

from attrs import frozen

from skein_runtime.attachments.mentions import lines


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
        if not (span := lines(f"#{unquote(urlsplit(uri).fragment)}")):
            return self.file_of(uri)
        return f"{self.file_of(uri)}:{span[0]}-{span[1]}"

"""Bytes that records name by digest: images, and files before and after `edit` or `write`."""

import hashlib
from collections.abc import Collection
from pathlib import Path

from attrs import frozen

from skein_runtime.disk import replacing


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@frozen
class Blobs:
    folder: Path

    def put(self, content: bytes) -> str:
        path = self.folder / digest(content)
        if not path.exists():
            self.folder.mkdir(mode=0o700, exist_ok=True)
            with replacing(path) as draft:
                draft.touch(0o600, exist_ok=False)
                draft.write_bytes(content)
        return path.name

    def get(self, name: str) -> bytes:
        return (self.folder / Path(name).name).read_bytes()

    def files_beside(self, names: Collection[str]) -> list[Path]:
        """The files that these blobs do not need."""
        return [path for path in self.folder.glob("*") if path.name not in names]

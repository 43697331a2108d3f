"""Bytes that records name by digest: images, and files before and after `edit` or `write`.

A blob is one file. A large text is instead a list of parts, most of which its next version shares.
"""

import errno
import hashlib
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path

from attrs import frozen

from skein_runtime.disk import replacing

LARGE_BYTES = 128 * 2**10
PART_BYTES = 16 * 2**10  # on average
_LIST = ".parts"


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@frozen
class Blobs:
    folder: Path

    def put(self, content: bytes) -> str:
        name = digest(content)
        if len(content) < LARGE_BYTES or b"\0" in content:  # so an image stays a plain file
            self._write(name, content)
        elif not (self.folder / f"{name}{_LIST}").exists():
            parts = [self._write(digest(part), part) for part in _parts(content)]
            self._write(f"{name}{_LIST}", "\n".join(parts).encode())
        return name

    def get(self, name: str) -> bytes:
        name = Path(name).name
        if not (parts := self._parts_of(name)):
            return (self.folder / name).read_bytes()
        content = b"".join((self.folder / part).read_bytes() for part in parts)
        if digest(content) != name:
            raise OSError(errno.EIO, "A part is damaged", str(self.folder / f"{name}{_LIST}"))
        return content

    def files_beside(self, names: Collection[str]) -> list[Path]:
        """The files that these blobs do not need."""
        needed = {*names, *(part for name in names for part in self._parts_of(name))}
        return [path for path in self.folder.glob("*") if path.stem not in needed]

    def _parts_of(self, name: str) -> list[str]:
        try:
            listed = (self.folder / f"{name}{_LIST}").read_bytes()
        except FileNotFoundError:
            return []
        return [part.decode() for part in listed.split() if part.isalnum()]

    def _write(self, name: str, content: bytes) -> str:
        path = self.folder / name
        if not path.exists():
            self.folder.mkdir(mode=0o700, exist_ok=True)
            with replacing(path) as draft:
                draft.touch(0o600, exist_ok=False)
                draft.write_bytes(content)
        return name


def _parts(text: bytes) -> Iterator[bytes]:
    """Cut where the text nearby says so, so that an edit moves no cut that is far from it."""
    # After a line, or in a text with few lines, after something else that is common in it.
    mark = next((m for m in b"\n,; 0e" if text.count(m) > len(text) // 1000), b"\n"[0])
    start = previous = 0
    while end := text.find(mark, previous) + 1:
        chosen = zlib.crc32(text[max(0, end - 128) : end]) % PART_BYTES < end - previous
        if chosen and end - start >= PART_BYTES // 8:
            yield text[start:end]
            start = end
        previous = end
    yield text[start:]

"""The bytes behind versions of files: in the store of snapshots, or among a session's blobs."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from skein_core.events import Version
from skein_runtime.errors import SkeinError
from skein_runtime.history.git_store import object_name
from skein_runtime.history.snapshots import GONE, Snapshots
from skein_runtime.store.blobs import Blobs


def blobs_of(versions: Iterable[Version | None]) -> set[str]:
    return {version.blob for version in versions if version and version.blob}


class Contents:
    def __init__(self, snapshots: Snapshots, blobs: Blobs) -> None:
        self.snapshots, self.blobs = snapshots, blobs
        self._names: dict[str, str] = {}  # git's, by the digest of a blob
        self._beside_the_store: dict[str, tuple[int, Callable[[], bytes]]] = {}  # size and reader

    def of_edit(self, digest: str | None, mode: int) -> Version | None:
        """What `edit` or `write` found or left. Where that blob is gone, it cannot be read."""
        if digest and digest not in self._names:
            self._names[digest] = digest
            with suppress(OSError):
                content = self.blobs.get(digest)
                name = self._names[digest] = object_name(content)
                self._beside_the_store[name] = len(content), partial(self.blobs.get, digest)
        return Version(mode, self._names[digest]) if digest else None

    def of_merge(self, content: bytes, mode: int) -> Version:
        self._beside_the_store[name := object_name(content)] = len(content), lambda: content
        return Version(mode, name)

    async def sizes(self, versions: Iterable[Version | None]) -> dict[str, int]:
        """By blob, of those that can be read."""
        stored, beside = self._split(versions)
        sizes = {name: self._beside_the_store[name][0] for name in beside}
        return sizes | await self.snapshots.store.sizes(stored)

    async def read(self, versions: Iterable[Version | None]) -> dict[str, bytes]:
        """By blob. Raises `SkeinError` if one is gone."""
        versions = list(versions)
        stored = self._split(versions)[0]
        if len(found := await self.snapshots.store.read(stored)) < len(stored):
            raise SkeinError(GONE.format(self.snapshots.store.folder))
        return found | self.beside_the_store(versions)

    def beside_the_store(self, versions: Iterable[Version | None]) -> dict[str, bytes]:
        try:
            return {name: self._beside_the_store[name][1]() for name in self._split(versions)[1]}
        except OSError:
            raise SkeinError(GONE.format(self.blobs.folder)) from None

    def _split(self, versions: Iterable[Version | None]) -> tuple[set[str], set[str]]:
        names = blobs_of(versions)
        beside = {name for name in names if name in self._beside_the_store}
        return names - beside, beside

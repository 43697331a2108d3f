"""Overlays: views of folders that can be written to, while the folders stay as they are."""

import marshal
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from attrs import frozen

from skein_runtime.disk import remove_tree

_SETUP = Path(__file__).with_name("overlay_setup.py")


@frozen
class Overlay:
    lower: tuple[Path, ...]  # what it shows, topmost first
    view: Path  # where it is mounted; bubblewrap takes it from there
    needed: bool = False  # if not, and it cannot be mounted, its place stays as it was

    @property
    def written(self) -> Path:
        return Path(f"{self.view}-upper")

    @property
    def mount(self) -> tuple[str, Path]:
        return "--bind" if self.needed else "--bind-try", self.view


def setup(plan: Path, overlays: Iterable[Overlay], copy: Mapping[str, object] = {}) -> list[str]:
    """Write `plan`, and return the arguments that go before a program to carry it out."""
    rows = [([*map(str, each.lower)], str(each.view), each.needed) for each in overlays]
    plan.write_bytes(marshal.dumps((rows, dict(copy))))
    return [sys.executable, "-E", "-S", "-B", str(_SETUP), str(plan)]


def tidy(overlays: Iterable[Overlay]) -> None:
    """A work folder lacks the rights that `du`, `cp` and `rm` need."""
    for each in overlays:
        remove_tree(Path(f"{each.view}-work"))


def places(folders: Iterable[Path], left_out: list[Path]) -> list[Path]:
    """The fewest folders that can have an overlay and cover as much of `folders` as can be."""
    mounted = _mount_points()

    def parts(folder: Path) -> Iterator[Path]:
        if any(map(folder.is_relative_to, left_out)):
            return
        if not any(folder in point.parents for point in mounted):
            yield folder
            return
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    yield from parts(Path(entry))

    real = {Path(os.path.realpath(folder)) for folder in folders if os.path.isdir(folder)}
    found = {part for folder in real - {Path("/"), Path("/tmp")} for part in parts(folder)}
    return sorted(path for path in found if found.isdisjoint(path.parents))


def mounted_in(folder: Path) -> list[Path]:
    """An overlay would uncover what lies under these mount points, so `folder` cannot have one."""
    return [point for point in _mount_points() if folder in point.parents]


def _mount_points() -> list[Path]:
    def unescaped(name: bytes) -> bytes:
        return re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), name)

    table = Path("/proc/self/mountinfo")
    lines = table.read_bytes().split(b"\n")[:-1] if sys.platform == "linux" else []
    return [Path(os.fsdecode(unescaped(line.split(b" ")[4]))) for line in lines]

"""A side copy at another path, for machines and folders that cannot have an overlay."""

import json
import os
import shutil
from pathlib import Path

import anyio

from skein_runtime.shell import caches, repository
from skein_runtime.shell.guards import Guard, Room
from skein_runtime.shell.mirror import Mirror, repointed
from skein_runtime.shell.processes import PLAIN_BASH
from skein_runtime.shell.sandbox import own_folders
from skein_runtime.shell.swapping import Contents, swap

_PYTHON_START = Path(__file__).with_name("python_start.py")
_ENTER = 'cd "$0" && exec env "$@"'


def variables(source: Path, copy: Path, folder: Path) -> dict[str, str]:
    """Those that point Python and Cargo at a copy of `source`. `folder` gets their files."""
    (python := folder / "skein-python").mkdir(exist_ok=True)
    shutil.copy(_PYTHON_START, python / "sitecustomize.py")
    # In an attempt, `source` is a copy itself.
    moves = [*json.loads(os.environ.get("SKEIN_COPY", "[]")), [str(source), str(copy)]]
    given = repointed(os.environ.get("PYTHONPATH", ""), str(source), str(copy)).split(":")
    others = ":".join(each for each in given if not each.endswith(f"/{python.name}"))
    found = {"SKEIN_COPY": json.dumps(moves), "PYTHONPATH": f"{python}:{others}".rstrip(":")}
    if os.path.isabs(os.environ.get("CARGO_TARGET_DIR", "")):
        found["CARGO_TARGET_DIR"] = str(folder / "cargo")
    return found


class PlainCopy:
    """Of the whole repository, since a check may need what lies above the workspace."""

    def __init__(self, root: Path, folder: Path, guard: Guard) -> None:
        """Raises `OSError` if that is too large. It is copied into `folder` for the first trial."""
        self._repository = found = repository.around(root)
        self._source = found.top if found else root
        self._top = folder / "mirror/copy" / (self._source.name or "root")
        self._root = self._top / root.relative_to(self._source)
        self._guard, self._own = guard, folder / "mirror"
        left_out = [folder, *own_folders(), *([self._source / ".git"] if found else [])]
        self._mirror = Mirror(str(self._source), str(self._top), {*map(str, left_out)})
        self._caches = caches.writable(
            caches.UNSPOILABLE, self._own / "caches", self._source, self.inward
        )
        self._variables = variables(self._source, self._top, self._own)

    def prepare(self, folder: Path, swaps: Contents, last_run: float, command: str) -> list[str]:
        self._mirror.update(anyio.from_thread.check_cancelled)
        if self._repository:  # git reads the real history, which the guard keeps from changing
            (self._top / ".git").write_bytes(b"gitdir: %s\n" % os.fsencode(self._repository.own))
        swap(str(self._root), swaps, last_run)
        for cache in self._caches.values():
            cache.mkdir(parents=True, exist_ok=True)
        # Or uv would install the project again, which takes the network.
        values = self._variables | self._caches | {"TMPDIR": folder / "tmp", "UV_NO_SYNC": "1"}
        room = Room(
            self._source, folder / "tmp", (self._own, *self._caches.values()), mentions=command
        )
        entering = [*PLAIN_BASH, _ENTER, str(self._root)]
        return [*self._guard.wrapper(room), *entering, *(f"{n}={v}" for n, v in values.items())]

    def inward(self, text: str) -> str:
        return self._mirror.pointed_here(text)

    def outward(self, text: str) -> str:
        return text.replace(str(self._top), str(self._source))

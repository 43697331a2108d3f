"""A side copy at another path, for machines and folders that cannot have an overlay."""

import json
import os
import shutil
from pathlib import Path

import anyio

from skein_runtime.shell import caches, repository
from skein_runtime.shell.guards import Guard, Room
from skein_runtime.shell.mirror import Mirror
from skein_runtime.shell.processes import PLAIN_BASH
from skein_runtime.shell.sandbox import own_folders
from skein_runtime.shell.swapping import Contents, swap

_PYTHON_START = Path(__file__).with_name("python_start.py")
_ENTER = 'cd "$0" && PYTHONPATH="$1${PYTHONPATH:+:$PYTHONPATH}" exec env "${@:2}"'


class PlainCopy:
    """Of the whole repository, since a check may need what lies above the workspace."""

    def __init__(self, root: Path, folder: Path, guard: Guard) -> None:
        """Raises `OSError` if that is too large. It is copied into `folder` for the first trial."""
        self._repository = found = repository.around(root)
        self._source = found.top if found else root
        self._top = folder / "mirror/copy" / (self._source.name or "root")
        self._root = self._top / root.relative_to(self._source)
        self._guard, self._python = guard, folder / "mirror/python"
        left_out = [folder, *own_folders(), *([self._source / ".git"] if found else [])]
        self._mirror = Mirror(str(self._source), str(self._top), {*map(str, left_out)})
        self._caches = caches.shared_with_trials(folder / "mirror/caches")
        for name, cache in self._caches.items():
            if cache.is_relative_to(self._source):
                self._caches[name] = Path(self.inward(str(cache)))
            elif self._source.is_relative_to(cache):
                self._caches[name] = folder / "mirror/caches" / name.lower()
        self._python.mkdir()
        shutil.copy(_PYTHON_START, self._python / "sitecustomize.py")

    def prepare(self, folder: Path, swaps: Contents, last_run: float) -> list[str]:
        self._mirror.update(anyio.from_thread.check_cancelled)
        if self._repository:  # git reads the real history, which the guard keeps from changing
            (self._top / ".git").write_bytes(b"gitdir: %s\n" % os.fsencode(self._repository.own))
        swap(str(self._root), swaps, last_run)
        for cache in self._caches.values():
            cache.mkdir(parents=True, exist_ok=True)
        variables = self._caches | {
            "TMPDIR": folder / "tmp",
            "SKEIN_COPY": json.dumps([str(self._source), str(self._top)]),
            "UV_NO_SYNC": "1",  # or uv would install the project again, which takes the network
        }
        if os.path.isabs(self.inward(os.environ.get("CARGO_TARGET_DIR", ""))):
            variables["CARGO_TARGET_DIR"] = self._python.with_name("cargo")
        room = Room(self._source, folder / "tmp", (self._python.parent, *self._caches.values()))
        entering = [*PLAIN_BASH, _ENTER, str(self._root), str(self._python)]
        return [*self._guard.wrapper(room), *entering, *(f"{n}={v}" for n, v in variables.items())]

    def inward(self, text: str) -> str:
        return self._mirror.pointed_here(text)

    def outward(self, text: str) -> str:
        return text.replace(str(self._top), str(self._source))

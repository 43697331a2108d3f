"""Side copies: throw-away views of the workspace, with some files swapped, in which trials run."""

import base64
import os
import subprocess
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Protocol

import anyio
from attrs import frozen

from skein_core import events as e
from skein_runtime.errors import SkeinError
from skein_runtime.shell import guards, sandbox
from skein_runtime.shell.caches import Caches
from skein_runtime.shell.output import plain
from skein_runtime.shell.overlay_copy import OverlayCopy
from skein_runtime.shell.plain_copy import PlainCopy
from skein_runtime.shell.processes import PLAIN_BASH, capture, own_environment
from skein_runtime.shell.swapping import Contents

PROBE_TIMEOUT = 20  # seconds
MOST_AT_ONCE = 4  # trials

_OPEN = 'exec "$@" 9>"$0"'
# The last step before the command. Without this line in `started`, an exit code is not its own.
_ANNOUNCE = 'echo >&9; exec "$@" 9>&-'
# The same, and then a line for each file that fits the glob in $0 and was written meanwhile.
_COLLECT = r"""echo >&9; "$@" 9>&-; code=$?; IFS=; shopt -s nullglob globstar 2>/dev/null; new=()
for file in $0; do [[ -f $file && ! $file -ot /dev/fd/9 ]] && new+=("$file"); done
for file in "${new[@]}"; do base64 <"$file" | tr -d '\n'; echo; done >&9; exit $code"""


@frozen
class File:
    content: bytes  # for a link, its target
    mode: int  # as in st_mode: a regular file or a link


Swaps = Mapping[str, File | None]  # by path relative to the workspace; None: absent in the copy


class Copier(Protocol):
    def prepare(self, folder: Path, swaps: Contents, last_run: float, command: str) -> list[str]:
        """The arguments that go before a program, to run it in a fresh copy. Raises `OSError`.

        `folder` serves this one run, and holds an empty `tmp`. `last_run` is when a real command
        last ended.
        """

    def inward(self, text: str) -> str:
        """With the workspace's path as a command in the copy needs it."""

    def outward(self, text: str) -> str:
        """With the copy's path as the user knows it."""


@frozen
class SideCopy:
    """Serves one command."""

    wrapper: list[str]
    started: Path

    def confirm(self, output: str) -> tuple[bytes, ...]:
        """The collected files. Raises if the command was not reached: `output` holds the cause."""
        with suppress(OSError):
            if lines := self.started.read_bytes():
                return tuple(map(base64.b64decode, lines.split()))
        raise OSError(" ".join(plain(output).split()) or "its setup was killed")


class SideCopies:
    """Overlays where they work, and otherwise a copy at another path. Finding that out blocks."""

    def __init__(
        self, root: Path, folder: Path, tmp: Path, caches: Caches, hiding: Callable[[], list[str]]
    ) -> None:
        """`folder` is the session's own. `tmp` and `caches` are as its commands see them.

        `hiding` gives the options by which its sandbox hides files.
        """
        self._folder, self._hiding = folder, hiding
        self.guard = guards.BUBBLEWRAP
        self._copier: Copier = OverlayCopy(root, tmp, caches)
        self.no_overlay = sandbox.problem("An overlay") or self._try()  # why, if there is none
        self.problem = ""
        # Only overlays give each trial its own files and ports. A runner may use two cores itself.
        self._at_once = max(1, min((os.cpu_count() or 1) // 2, MOST_AT_ONCE))
        if self.no_overlay:
            try:
                self.guard, self._at_once = guards.best(folder), 1
                self._copier = PlainCopy(root, folder, self.guard)
            except OSError as error:
                self.problem = not_made(error)
        self.inward, self.outward = self._copier.inward, self._copier.outward

    @property
    def facts(self) -> e.Copying:
        return e.Copying(bool(self.no_overlay), self.guard.keeps_from, self._at_once)

    @asynccontextmanager
    async def opened(
        self, swaps: Swaps, last_run: float, collect: str, command: str
    ) -> AsyncIterator[SideCopy]:
        """`collect` is a glob of the files to bring back. Raises `OSError` if it cannot be made."""
        if self.problem:
            raise SkeinError(self.problem)
        with self._scratch() as folder:
            plan = folder, swaps, last_run, collect, command
            yield await anyio.to_thread.run_sync(self._make, *plan)

    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory("", "copy-", self._folder, ignore_cleanup_errors=True)

    def _make(
        self, folder: str, swaps: Swaps, last_run: float, collect: str, command: str
    ) -> SideCopy:
        for name in swaps:
            if "\0" in name or {"", ".", ".."} & set(name.split("/")):
                raise OSError(f"{name!r} is not a path within the workspace")
        contents = {name: (new.content, new.mode) if new else None for name, new in swaps.items()}
        Path(folder, "tmp").mkdir()
        entering = self._copier.prepare(Path(folder), contents, last_run, command)
        if self.guard is guards.BUBBLEWRAP:
            end = entering.index("--")
            entering[end:end] = self._hiding()
        started = Path(folder, "started")
        last_step = [_COLLECT, collect] if collect else [_ANNOUNCE, "bash"]
        wrapper = [*PLAIN_BASH, _OPEN, str(started), *entering, *PLAIN_BASH, *last_step]
        return SideCopy(wrapper, started)

    def _try(self) -> str:
        try:
            with self._scratch() as folder:
                copy = self._make(folder, {}, 0, "", "true")
                ran = capture([*copy.wrapper, "true"], own_environment(), PROBE_TIMEOUT)
                copy.confirm(ran.stderr.decode(errors="replace"))
        except (OSError, subprocess.TimeoutExpired) as error:
            return f"There can be no overlay: {str(error).rstrip('.')}."
        return ""


def not_made(error: OSError) -> str:
    return f"The workspace could not be copied: {str(error).rstrip('.')}."

"""The one place that starts git for Skein's own purposes."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import anyio
from attrs import frozen

from skein_runtime.errors import SkeinError
from skein_runtime.shell import environment
from skein_runtime.shell.processes import own_environment

Finished = subprocess.CompletedProcess[bytes]
Inherits = Literal["nothing", "settings", "as_a_command", "everything"]

# What git gets of the user's environment, and so of the user's settings.
_ENVIRONMENTS: dict[Inherits, Callable[[], dict[str, str]]] = {
    # With no protocol, a repository's settings cannot name a program that fetches objects.
    "nothing": lambda: own_environment() | {"GIT_ALLOW_PROTOCOL": ""},
    "settings": environment.for_settings,
    "as_a_command": environment.for_commands,
    # With the GIT_DIR and GIT_INDEX_FILE of a git hook that runs Skein.
    "everything": lambda: os.environ | {"GIT_OPTIONAL_LOCKS": "0"},
}


class NotInstalled(SkeinError, FileNotFoundError):
    """git is not on PATH."""


@frozen
class Git:
    """git in one folder. By default, no setting or variable of the user's reaches it."""

    folder: Path | None = None
    inherits: Inherits = "nothing"
    variables: Mapping[str, str] = {}

    def run(
        self, *arguments: str | Path, feed: bytes = b"", timeout: float | None = None
    ) -> Finished:
        """`feed` is the standard input. The caller judges the exit code, as with `output_of`."""
        with _needing_git():
            return subprocess.run(
                self._command(arguments),
                input=feed,
                capture_output=True,
                cwd=self.folder,
                env=self._environment(),
                timeout=timeout,
            )

    async def run_async(self, *arguments: str | Path, feed: bytes = b"") -> Finished:
        """Like `run`. Cancelling the call ends git."""
        # The input is a file, since a pipe would break if git gave up before reading all of it.
        with _needing_git(), tempfile.TemporaryFile() if feed else open(os.devnull, "r+b") as stdin:
            stdin.write(feed)
            stdin.seek(0)
            return await anyio.run_process(
                self._command(arguments),
                stdin=stdin,
                check=False,
                cwd=self.folder,
                env=self._environment(),
                # Ctrl-C is for Skein to handle, but the user's filters may need the terminal.
                start_new_session=self.inherits == "nothing",
            )

    def _command(self, arguments: tuple[str | Path, ...]) -> list[str | Path]:
        no_monitor = ["-c", "core.fsmonitor="] if self.inherits == "nothing" else []
        return ["git", *no_monitor, *arguments]

    def _environment(self) -> dict[str, str]:
        return {**_ENVIRONMENTS[self.inherits](), **self.variables}


def is_installed() -> bool:
    return shutil.which("git") is not None


def output_of(finished: Finished) -> bytes:
    """Raises `SkeinError`, with git's own message, if git failed."""
    if finished.returncode:
        raise SkeinError(" ".join(["git:", *finished.stderr.decode(errors="replace").split()]))
    return finished.stdout


async def tracked_files(folder: Path, top: Path, git_folder: Path) -> list[str]:
    """The index's paths under `folder`, relative to it. Empty if git cannot read the index."""
    where = f"--git-dir={git_folder}", f"--work-tree={top}"
    finished = await Git(folder).run_async(*where, "ls-files", "-z")
    return os.fsdecode(finished.stdout).split("\0")[:-1]


@contextmanager
def _needing_git() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        if error.filename == "git":
            raise NotInstalled("git is not on PATH. Install it.") from None
        raise

"""Child processes: what they inherit, and how they end with Skein however Skein ends."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from skein_runtime.shell import watchdog

CHUNK = 1 << 20  # bytes; one read empties the largest pipe
BASH = ("bash", "--norc", "-c")  # over ssh, bash reads ~/.bashrc even for -c
# For Skein's own lines. It passes the user's functions and BASH_ENV on, but uses neither.
PLAIN_BASH = ("bash", "--norc", "-p", "-c")

# A new shell first sends its id to the watchdog, whose pipe is its standard input. The pipe stays
# open until then, so the watchdog learns of every command even if Skein dies at that moment.
_REGISTER = "echo $$ >&0; exec </dev/null;"
_NEEDED_TO_START = ("PATH", "TMPDIR", "LD_LIBRARY_PATH", "DEVELOPER_DIR")


def own_environment() -> dict[str, str]:
    """For Skein's own git and rg: no inherited variable or personal setting reaches them."""
    return {name: os.environ[name] for name in _NEEDED_TO_START if name in os.environ} | {
        "HOME": os.devnull,
        "LC_ALL": "C",
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_ATTR_NOSYSTEM": "1",
        "GIT_OPTIONAL_LOCKS": "0",
        "GIT_TERMINAL_PROMPT": "0",
    }


def capture(
    command: Sequence[str], env: Mapping[str, str], timeout: float | None, cwd: Path | None = None
) -> subprocess.CompletedProcess[bytes]:
    """Run a short program that gets no input, and keep its output."""
    return subprocess.run(
        command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout
    )


def registering(wrapper: Sequence[str], command: str, has_functions: bool) -> list[str]:
    """The program that tells the watchdog of itself, and then runs the command in `wrapper`.

    Starting bash is a large part of a short turn, so one serves for both where it can. It cannot
    within a sandbox, or where a function of the user's might stand in for `echo`.
    """
    if wrapper or has_functions:
        return [*PLAIN_BASH, f'{_REGISTER} exec "$@"', "bash", *wrapper, *BASH, command]
    return [*BASH, f"{_REGISTER} {command}"]  # on one line, so that line numbers stay right


class Watchdog:
    """Starts programs. When Skein closes it or dies, it ends them all and removes `folder`.

    If Skein dies, it also notes in `crash_marker` when that was.
    """

    def __init__(self, folder: Path, crash_marker: Path | None) -> None:
        self._paths = folder, crash_marker or folder / "died"
        self._process: subprocess.Popen[bytes] | None = None
        self.borrowed: int | None = None  # the pipe of another Skein's watchdog, to serve instead

    def start(self) -> subprocess.Popen[bytes]:
        """Unless it runs already."""
        if self._process is None or self._process.poll() is not None:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", watchdog.__file__, *self._paths],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env=own_environment(),
                start_new_session=True,
            )
        return self._process

    def spawn(
        self, program: Sequence[str], cwd: Path, environment: Mapping[str, str], output: int
    ) -> subprocess.Popen[bytes]:
        """Run a `registering` program as the leader of a new session, which has no terminal."""
        return subprocess.Popen(
            program,
            stdin=self.borrowed or self.start().stdin,
            stdout=output,
            stderr=output,
            cwd=cwd,
            env=environment,
            start_new_session=True,
        )

    def close(self) -> None:
        if self._process:
            # Closing the pipe is not enough: a fork of this process may hold it open.
            self._process.communicate(b"end\n")
            self._process = None


def exit_code(process: subprocess.Popen[bytes]) -> int:
    """Wait for the process. After signal n the code is 128 + n, as in bash."""
    code = process.wait()
    return code if code >= 0 else 128 - code

"""Background commands: their logs, and the `kill` that stops one."""

import os
import re
from contextlib import suppress
from io import FileIO
from pathlib import Path
from subprocess import Popen
from threading import Thread

from skein_runtime.shell import processes, watchdog
from skein_runtime.shell.output import KEPT, Output

LOG_LIMIT = 2 * KEPT  # characters at which a log is cut back to its head and tail
STOP_GRACE = 2.0  # seconds that a server gets to shut down by itself

_KILL = re.compile(
    r"""kill (\ (-|-s\ |-n\ )((SIG)?(TERM|KILL|INT)|15|9|2))? (\ --)?
    (?P<targets>(\ -?[0-9]{1,9})+) (\ 2>\ ?/dev/null|\ 2>&1)? (\ \|\|\ true)? ;?""",
    re.VERBOSE,
)


class Job:
    """A command that runs in the background, and writes a log named for its process group."""

    def __init__(
        self, command: str, process: Popen[bytes], pipe: FileIO, output: Output, logs: Path
    ) -> None:
        self.command, self.pid = command, process.pid
        self.log = logs / f"{self.pid}.log"
        self.stop_command = f"kill -- -{self.pid}"
        self.exit_code: int | None = None  # None until the log is complete
        length = self._write("w", output.text())  # what it printed in the foreground
        following = process, pipe, output, length
        self._logger = Thread(target=self._follow, args=following, daemon=True)
        self._logger.start()

    def stop(self) -> None:
        # Once a job has ended, its id may belong to an unrelated process.
        if self.exit_code is None:
            watchdog.end([self.pid], STOP_GRACE)
            self._logger.join(STOP_GRACE)

    def _follow(self, process: Popen[bytes], pipe: FileIO, output: Output, length: int) -> None:
        os.set_blocking(pipe.fileno(), True)
        with pipe:
            while chunk := pipe.read(processes.CHUNK):
                text = output.feed(chunk)
                if length + len(text) <= LOG_LIMIT:
                    length += self._write("a", text)
                else:
                    length = self._write("w", output.text())
        code = processes.exit_code(process)
        self._write("a", output.feed(b"") + f"\n[ended with exit code {code}]\n")
        self.exit_code = code

    def _write(self, mode: str, text: str) -> int:
        # A full disk, or a log that was removed, is no reason to stall the command.
        with suppress(OSError), self.log.open(mode, encoding="utf-8") as file:
            file.write(text)
        return len(text)


def to_stop(command: str, jobs: list[Job]) -> list[Job]:
    """The jobs that `command` ends, if it is a `kill` of these and does nothing else."""
    if "\n" in command.strip() or not (kill := _KILL.fullmatch(" ".join(command.split()))):
        return []
    # If the id of an ended job is still in use, it may belong to an unrelated process.
    known = (job for job in jobs if job.exit_code is None or not watchdog.is_alive(job.pid))
    ours = {job.pid: job for job in known}
    pids = dict.fromkeys(abs(int(word)) for word in kill["targets"].split())
    return [ours[pid] for pid in pids] if pids.keys() <= ours.keys() else []

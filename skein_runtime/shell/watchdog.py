"""Ending the processes of commands, and the program that does so when Skein closes or dies.

That program runs beside Skein all the time. So it imports only the standard library, and imports
`subprocess` and `shutil`, which would add a third to its memory, only where it needs them.
"""

import os
import select
import signal
import sys
import time
from collections.abc import Collection
from contextlib import suppress

GRACE = 0.1  # seconds from SIGTERM to SIGKILL: enough for git to remove its lock files
FORGET_AFTER = 1.0  # seconds between the watchdog's looks for sessions that have ended


def is_alive(session: int) -> bool:
    return bool(_groups([session]))


def end(sessions: Collection[int], grace: float = GRACE) -> None:
    """End whole sessions: `timeout` and job control leave the process group of their shell."""
    _signal(sessions, signal.SIGTERM)
    deadline = time.monotonic() + grace
    while _groups(sessions) and time.monotonic() < deadline:
        time.sleep(GRACE / 20)
    _signal(sessions, signal.SIGKILL)


def _signal(sessions: Collection[int], number: int) -> None:
    for group in _groups(sessions):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, number)


def _groups(sessions: Collection[int]) -> dict[int, int]:
    """The process groups that live in these sessions, each with its session."""
    if sys.platform == "linux":
        pids = [name for name in os.listdir("/proc") if name.isdigit()]
    else:
        import subprocess

        pids = subprocess.check_output(["/bin/ps", "-axo", "pid="], text=True).split()
    groups = {}
    for pid in map(int, pids):
        with suppress(ProcessLookupError, PermissionError):
            if (session := os.getsid(pid)) in sessions:
                groups[os.getpgid(pid)] = session
    return groups


def remove_folder(folder: str) -> None:
    import shutil
    import subprocess

    # Go's modules and an overlay's work folder lack the rights that removing them takes.
    subprocess.run(["chmod", "-R", "u+rwX", folder], stderr=subprocess.DEVNULL)
    shutil.rmtree(folder, ignore_errors=True)


def _watch(folder: str, crash_marker: str) -> None:
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    sessions: set[int] = set()
    checked = time.monotonic()
    with open(0, "rb", buffering=0) as pipe:
        while True:
            if select.select([pipe], [], [], FORGET_AFTER if sessions else None)[0]:
                if not (line := pipe.readline().strip()).isdigit():
                    break
                sessions.add(int(line))
            # Forget sessions that have ended, since their ids will be reused.
            if time.monotonic() - checked >= FORGET_AFTER:
                sessions, checked = set(_groups(sessions).values()), time.monotonic()
    if not line:  # the pipe closed without "end", so Skein has died
        with suppress(OSError), open(crash_marker, "a") as times:
            print(time.time_ns(), file=times)
    end(sessions)
    remove_folder(folder)


if __name__ == "__main__":
    _watch(*sys.argv[1:])

"""One confinement for every agent: bubblewrap around the whole program, not just its commands."""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bench import peers, task
from bench.campaign.relay import Relay
from bench.campaign.results import Settings
from skein_runtime import SkeinError
from skein_runtime.config.folders import config_dir, data_dir
from skein_runtime.store import sessions

REPOSITORY = task.TASKS.parents[1]
NOBODY = "65534"

# Runs where there is only a private loopback. It opens the relay's port there, hands the listening
# socket out to the relay, and becomes the agent.
_OPEN_PORT = """
import os, socket, sys
with socket.socket(fileno=int(sys.argv[1])) as channel:
    with socket.create_server(("127.0.0.1", int(sys.argv[2]))) as port:
        socket.send_fds(channel, [b"."], [port.fileno()])
os.execv(sys.argv[3], sys.argv[3:])
"""


@contextmanager
def started(
    launch: peers.Launch, workspace: Path, attempt: Path, relay: Relay, settings: Settings
) -> Iterator[subprocess.Popen[bytes]]:
    """The agent at work. It ends with the block, and so does all that it started."""
    argv = _bubblewrap(workspace.parent, attempt, settings.network) if settings.confined else []
    ours, theirs = socket.socketpair()
    if not settings.network:
        argv += [sys.executable, "-ISc", _OPEN_PORT, str(theirs.fileno()), str(relay.server_port)]
    with theirs, (attempt / "output.txt").open("wb") as output:
        process = subprocess.Popen(
            [*argv, *launch.argv],
            cwd=workspace,
            env=launch.env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
    try:
        if not settings.network:
            if not (ports := socket.recv_fds(ours, 1, 1)[1]):
                raise SkeinError(f"The network could not be taken away. See {output.name}.")
            relay.socket.close()
            relay.socket = socket.socket(fileno=ports[0])
        yield process
    finally:
        ours.close()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        for session in attempt.glob("data/sessions/*"):  # a killed Skein keeps them, to resume
            sessions.remove_copies(session)


def _bubblewrap(scratch: Path, attempt: Path, network: bool) -> list[str]:
    words: list[str | Path] = ["bwrap", "--unshare-all", "--cap-drop", "ALL", "--die-with-parent"]
    words += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    words += ["--ro-bind", "/proc/sys", "/proc/sys"]
    # Skein's side copies are namespaces within this one. Linux gives them a /proc only where one
    # is mounted with no part covered, so such a one lies out of reach beneath the agent's /tmp.
    words += ["--tmpfs", "/tmp", "--bind", "/proc", "/tmp/proc", "--tmpfs", "/tmp"]
    if os.getuid() == 0:  # without capabilities, user 0 cannot enter a further namespace
        words += ["--unshare-user", "--uid", NOBODY, "--gid", NOBODY]
    words += ["--share-net"] if network else ["--tmpfs", "/run"]  # its sockets lead outside
    for needed in (REPOSITORY, sys.prefix, peers.CACHE):  # they may lie in /tmp
        words += ["--ro-bind-try", needed, needed]
    # The graders and solutions, the other trials, and the user's keys.
    for hidden in (task.TASKS, REPOSITORY / ".git", attempt.parents[1], config_dir(), data_dir()):
        words += ["--tmpfs", hidden.resolve()] * hidden.is_dir()
    for writable in (scratch, attempt / "data"):
        words += ["--bind", writable, writable]
    return [*map(str, words), "--"]

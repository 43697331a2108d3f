"""The installed `skein` command."""

import atexit
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

SKEIN = str(Path(sys.executable).with_name("skein"))

_READ_AT_LAUNCH = ("PYTHON", "LANG", "LC_", "LD_", "TZ")  # how those variables' names start
_one_fork_at_a_time = threading.Lock()


def skein(*words, input="", cwd=".", **options):
    """Run a command in a process of its own, as `subprocess.run` would.

    Imports are most of a short command's time, so the process is forked from a Python that has done
    them. For a real launch, give any further option, such as `env`, or start `SKEIN` yourself.
    """
    words = [SKEIN, *map(str, words)]
    if options or sys.platform != "linux" or _one_fork_at_a_time.locked():
        return subprocess.run(
            words, input=input, cwd=cwd, capture_output=True, text=True, **options
        )
    with _one_fork_at_a_time:
        return _run_forked(words, input, cwd)


def flags(endpoint, workspace):
    return ["--dir", str(workspace), "--base-url", endpoint.url, "--model", "mock"]


@cache
def _warm_skein(variables):
    """The socket of a tests/warm_skein.py that was launched with these variables."""
    line, other_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
    program = [sys.executable, "-P", Path(__file__).with_name("warm_skein.py")]
    with other_end:
        server = subprocess.Popen(program, stdin=other_end, cwd="/", env=dict(variables))
    atexit.register(server.wait)
    atexit.register(line.shutdown, socket.SHUT_RDWR)
    return line


def _run_forked(words, input, cwd):
    variables = frozenset(
        item for item in os.environ.items() if item[0].startswith(_READ_AT_LAUNCH)
    )
    line = _warm_skein(variables)
    request = json.dumps({"words": words, "cwd": os.path.abspath(cwd), "env": dict(os.environ)})
    (its_stdin, stdin), (stdout, its_stdout), (stderr, its_stderr) = (os.pipe() for _ in range(3))
    socket.send_fds(line, [request.encode()], [its_stdin, its_stdout, its_stderr])
    for stream in its_stdin, its_stdout, its_stderr:
        os.close(stream)
    with ThreadPoolExecutor(3) as threads:
        threads.submit(_write, stdin, input)
        outputs = [threads.submit(_read, stream) for stream in (stdout, stderr)]
        pid = int(line.recv(32))
        try:
            code = int(line.recv(32))
        except BaseException:  # the test has timed out, or was interrupted
            _warm_skein.cache_clear()
            os.kill(pid, signal.SIGKILL)
            raise
    return subprocess.CompletedProcess(words, code, *(each.result() for each in outputs))


def _write(descriptor, text):
    with suppress(BrokenPipeError), open(descriptor, "w") as stream:
        stream.write(text)


def _read(descriptor):
    with open(descriptor) as stream:
        return stream.read()

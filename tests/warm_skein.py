"""A Python that has imported Skein, and forks once for each command. See `tests.command.skein`.

Standard input is a socket. A request is the command's words, folder and variables, with its three
standard streams. There are two replies: the fork's id, and later its exit code.
"""

import gc
import importlib
import json
import os
import socket
import sys

# What most commands import only when they need it.
LIBRARIES = ("anyio._backends._asyncio", "cattrs", "httpcore", "httpx", "pathspec", "structlog")


def warm_up():
    from skein_cli.main import COMMANDS, skein

    for name in sorted(COMMANDS.keys() - {"acp"}):  # its library takes a second to import
        skein.get_command(None, name)
    for name in LIBRARIES:
        importlib.import_module(name)


def serve(line):
    """Returns only in a fork, with the request that it is for."""
    while True:
        request, streams, *_ = socket.recv_fds(line, 1 << 20, 3)
        if not request:
            os._exit(0)
        if not (pid := os.fork()):
            return json.loads(request), streams
        for stream in streams:
            os.close(stream)
        line.send(b"%d" % pid)
        line.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def take_over(request, streams):
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.argv = request["words"]
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])


if __name__ == "__main__":
    from skein_cli.__main__ import main

    gc.disable()
    warm_up()
    with socket.socket(fileno=os.dup(0)) as line:
        take_over(*serve(line))
    main()

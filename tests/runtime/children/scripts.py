"""Models for children, which call at once and in any order. Each answers from the request alone."""

import os
import time
from pathlib import Path

from tests.calculator import BEND, FIX
from tests.endpoint import call, reply

WRONG = FIX | {"new": "$1 / $2"}
SCRIPTS = {
    "wrong": [call("edit", **WRONG)],
    "bends": [call("edit", **BEND)],
    "right": [call("edit", **FIX)],
    "wordy": [call("edit", **FIX), call("write", path="notes.sh", content="# a\n# b\n")],
}


def turn_of(request):
    """How many replies follow the user's latest message."""
    turn = 0
    for message in request["messages"]:
        is_new = message["role"] == "user" and "Start state Route" in message["content"]
        turn = 0 if is_new else turn + (message["role"] == "assistant")
    return turn


def by_model(cost=None, **more):
    """A script for each model's name. A step may be a function, and then gives the step."""

    def answer(request):
        steps, turn = (SCRIPTS | more).get(request["model"], []), turn_of(request)
        step = steps[turn] if turn < len(steps) else f"The report of {request['model']}."
        step = step(request) if callable(step) else step
        if isinstance(step, str) or "name" in step:
            return reply(step, cost=cost) if isinstance(step, str) else reply("", step, cost=cost)
        return step

    return answer


def models(*names):
    options = [word for name in names for word in ("--attempt-model", name)]
    return ["--attempts", len(names), *options]


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def wait_until(holds, seconds=60):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def processes_of(home):
    """Those that a test's Skein started, found by the test's own folders."""
    found = []
    for pid in (
        name for name in os.listdir("/proc") if name.isdigit() and int(name) != os.getpid()
    ):
        try:
            about = b"".join(
                Path("/proc", pid, name).read_bytes() for name in ("environ", "cmdline")
            )
        except OSError:
            continue
        found += [int(pid)] * (f"{home}/data".encode() in about)
    return found

"""Models for children, which call at once and in any order. Each answers from the request alone."""

import os
import time
from contextlib import contextmanager
from pathlib import Path

from skein_llm import Connection, connect
from skein_runtime import Agent
from tests.calculator import BEND, FIX
from tests.endpoint import Endpoint, call, reply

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


@contextmanager
def attempting(workspace, scripts, **options):
    """An agent whose attempts play these scripts, one each, and the endpoint behind them."""
    named = {f"m{number}": steps for number, steps in enumerate(scripts, 1)}
    with Endpoint(by_model(**named)) as endpoint:
        models = [connect(Connection("custom", name, endpoint.url)) for name in named]
        with Agent(models[0], workspace, attempt_models=models, **{"yes": True} | options) as agent:
            yield agent, endpoint


def attempted(workspace, *scripts, **options):
    """The result, and by each attempt's number all that its tools gave back."""
    with attempting(workspace, scripts, **options) as (agent, endpoint):
        result = agent.run_sync("Go.", attempts=len(scripts))
    seen = {
        int(request["model"][1:]): "\n".join(
            message["content"] for message in request["messages"] if message["role"] == "tool"
        )
        for request in endpoint.requests
    }
    return result, seen


def bash(command):
    return call("bash", command=command)

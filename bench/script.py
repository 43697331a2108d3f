"""Work as a list of steps, and the replies that make each agent do it with its own tools."""

import json
import shlex
from collections.abc import Iterable

from attrs import frozen

from bench.mock import Reply


@frozen
class Shell:
    command: str


@frozen
class Read:
    path: str


@frozen
class Edit:
    path: str
    old: str  # for sed too, so it holds nothing that is special there
    new: str


@frozen
class Move:
    """Skein alone gets this step: a stop, and the choice of the next state."""

    state: str
    goal: str
    stop: str = ""
    check: str | None = None


Step = Shell | Read | Edit | Move | Reply


def in_one_state(*steps: Step) -> list[Step]:
    return [
        Move("Patch", "Do what the request says."),
        *steps,
        Move("Verification", "Hold the work against the request.", "The work is done."),
        Move("End", "Report.", "The request is met."),
    ]


def replies(agent: str, request: str, steps: Iterable[Step], report: str) -> list[Reply]:
    if agent.startswith("skein"):
        work = [_reply("skein", step) for step in steps]
        return [_call("task", request=request), *work, Reply(report)]
    work = [_reply(agent, step) for step in steps if not isinstance(step, Move)]
    if agent == "mini-swe-agent":
        return [*work, _call("bash", report, command="echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")]
    return [*work, Reply(report)]


def _reply(agent: str, step: Step) -> Reply:
    match agent, step:
        case _, Reply() as reply:
            return reply
        case _, Move(state, goal, stop, check):
            return _call("move", stop, state=state, goal=goal, check=check)
        case _, Shell(command):
            return _call("bash", command=command)
        case "skein" | "pi", Read(path):
            return _call("read", path=path)
        case "opencode", Read(path):
            return _call("read", filePath=path)
        case "mini-swe-agent", Read(path):
            return _call("bash", command=f"cat {path}")
        case "skein", Edit(path, old, new):
            return _call("edit", path=path, old=old, new=new)
        case "pi", Edit(path, old, new):
            return _call("edit", path=path, edits=[{"oldText": old, "newText": new}])
        case "opencode", Edit(path, old, new):
            return _call("edit", filePath=path, oldString=old, newString=new)
        case "mini-swe-agent", Edit(path, old, new):
            return _call("bash", command=shlex.join(["sed", "-i", f"s|{old}|{new}|", path]))
    raise ValueError(f"{agent} has no tool for {step}")


def _call(tool: str, text: str = "", /, **arguments: object) -> Reply:
    given = {name: value for name, value in arguments.items() if value is not None}
    return Reply(text, tool, json.dumps(given), "tool_calls")

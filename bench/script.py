"""Work as a list of steps, and the replies that make each agent do it with its own tools."""

import json
from collections.abc import Iterable
from typing import Literal

from attrs import frozen

from bench.apis import Reply, ToolCall


@frozen
class Shell:
    command: str


@frozen
class Test:
    """A command that Skein's default protocol runs with `check`, and the others with `bash`."""

    command: str


@frozen
class Read:
    path: str


@frozen
class Edit:
    path: str
    old: str
    new: str


Step = Shell | Test | Read | Edit | ToolCall


@frozen
class Turn:
    """One reply of the model."""

    steps: tuple[Step, ...] = ()
    text: str = ""
    needs: tuple[str, ...] = ()  # files that the model must see for it, besides those it edits


@frozen
class Message:
    """What the user says, the model's work on it, and its last words."""

    text: str
    operation: Literal["respond", "general", "revision", "task"]  # what `--strict` is told
    turns: tuple[Turn, ...]
    report: str
    needs: tuple[str, ...] = ()  # files that the model must see to write the report


def turns(agent: str, message: Message) -> list[Turn]:
    """Every reply that the agent needs for the message, if it forgets no file."""
    report = Turn((), message.report, message.needs)
    if agent == "mini-swe-agent":
        report = Turn((Shell("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"),), message.report)
    if agent != "skein-strict":
        return [*message.turns, report]
    if message.operation == "respond":
        return [Turn((call("respond", text=message.report),))]
    opening = Turn((call(message.operation, request=message.text),))
    if message.operation != "task":
        return [opening, *message.turns, report]
    tests = [s.command for turn in message.turns for s in turn.steps if isinstance(s, Test)]
    named = {"check": tests[-1]} if tests else {}
    verify = call("move", state="Verification", goal="Hold the work against the request.", **named)
    return [
        opening,
        Turn((call("move", state="Patch", goal="Do what the request says."),)),
        *message.turns,
        Turn((verify,), message.report),
        Turn((call("move", state="End", goal="Report."),), "The request is met."),
        report,
    ]


def replies(agent: str, request: str, steps: Iterable[Step], report: str) -> list[Reply]:
    """For a task of one step a reply."""
    message = Message(request, "task", tuple(Turn((step,)) for step in steps), report)
    return [reply(agent, turn) for turn in turns(agent, message)]


def reply(agent: str, turn: Turn) -> Reply:
    return Reply(turn.text, tuple(_tool_call(agent, step) for step in turn.steps))


def call(tool: str, /, **arguments: object) -> ToolCall:
    return ToolCall(tool, json.dumps(arguments))


def _tool_call(agent: str, step: Step) -> ToolCall:
    match agent, step:
        case _, ToolCall() as given:
            return given
        case "skein" | "skein-litellm", Test(command):
            return call("check", command=command)
        case "codex", Shell(command) | Test(command):
            return call("exec_command", cmd=command)
        case _, Shell(command) | Test(command):
            return call("bash", command=command)
        case "opencode", Read(path):
            return call("read", filePath=path)
        case _, Read(path):
            return call("read", path=path)
        case "opencode", Edit(path, old, new):
            return call("edit", filePath=path, oldString=old, newString=new)
        case "pi", Edit(path, old, new):
            return call("edit", path=path, edits=[{"oldText": old, "newText": new}])
        case _, Edit(path, old, new):
            return call("edit", path=path, old=old, new=new)
    raise ValueError(f"{agent} has no tool for {step}")

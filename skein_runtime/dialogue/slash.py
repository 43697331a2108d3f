"""Slash commands: one table for every frontend that holds a dialogue."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Literal, Protocol

from attrs import frozen
from msgspec.structs import replace

from skein_core import events as e
from skein_core.analysis.attempt_table import progress
from skein_core.analysis.receipt import Spending
from skein_core.analysis.text import dollars
from skein_core.analysis.window import window_used
from skein_core.clips import one_line
from skein_core.rules import checks
from skein_core.state import Plan, Unit
from skein_runtime import restoring
from skein_runtime.agent import Agent
from skein_runtime.config.settings import EFFORTS
from skein_runtime.configuration import record_choices
from skein_runtime.dialogue import controls
from skein_runtime.errors import SkeinError
from skein_runtime.inbox import operation_for
from skein_runtime.model import Model

if TYPE_CHECKING:
    from skein_core.analysis.session import Session
    from skein_runtime.history.ledger import Direction


@frozen
class Response:
    """Text to show as it is, and what the frontend is to do next."""

    text: str = ""
    then: Literal["work", "redraw", "quit"] | None = None  # work: await `agent.run()`
    is_diff: bool = False
    draft: str = ""  # to be put into the input
    ran: e.UserRan | None = None  # the user's command, to show now: its record comes later
    preface: str = ""  # to show before the text; it is never a diff
    ranked: e.Ranked | None = None  # what the text is a table of


class Efforts(Protocol):
    """How /effort reads and changes the reasoning effort of the model in use."""

    def effort(self) -> str | None: ...

    def model_with_effort(self, level: str) -> Model: ...


@frozen
class Dialogue:
    """Turns a line that the user typed into a command or a message."""

    agent: Agent
    model_named: Callable[[str], Model] | None = None  # for /model NAME
    operation: str | None = None  # for every new request, in place of the session agent's choice
    efforts: Efforts | None = None
    notify: str = "bell"  # one of `settings.NOTIFY`
    # Asks a question with its details, for a yes or no. None where there is nobody to ask.
    confirm: Callable[[str, str], Awaitable[bool]] | None = None
    # Given a title, a note and labels by key, it gives the key that was picked, or None.
    choose: Callable[[str, str, Mapping[str, str]], Awaitable[str | None]] | None = None
    # Runs a shell command that has the terminal to itself, and gives its exit code.
    lend: Callable[[str], Awaitable[int]] | None = None
    show: Callable[[str], None] = lambda _: None  # live output of a command beside a unit
    copy: Callable[[str], None] | None = None  # to the clipboard
    document: "Callable[[str, Session], str] | None" = None  # a session in a format of exports
    notice: str = ""  # for an interface that hides what was printed before it opened

    def __attrs_post_init__(self) -> None:
        self.agent.engine.start_dialogue()
        self.agent.engine.extensions.reserved |= {"/exit", *(command.name for command in COMMANDS)}

    async def enter(self, line: str, attach: Sequence[e.Attachment] = ()) -> Response:
        """Raises `SkeinError` for a line that cannot be taken. It never waits for the model."""
        waiting = self.agent.engine.waiting
        count = len(waiting)
        with self.agent.engine.in_use():
            response = await self._enter(line)
        if attach and len(waiting) > count:  # a message, or a command that makes one
            waiting[-1] = replace(waiting[-1], attachments=(*waiting[-1].attachments, *attach))
        return response

    async def _enter(self, line: str) -> Response:
        word, argument = [*line.split(maxsplit=1), "", ""][:2]
        if line.startswith("!"):
            return await _in("own_commands", "run")(self, line[1:])
        if is_message(line):
            operation = operation_for(
                self.agent.engine.unfinished, self.operation, in_dialogue=True
            )
            return _message(self.agent, line, operation)
        name = "/quit" if word.lower() == "/exit" else word.lower()
        command = next((c for c in self.commands() if c.name == name), None)
        if command is None:
            skipped: list[str] = []
            self.agent.engine.extensions.commands(skipped.append)
            causes = [why for why in skipped if f"/{name[1:].split(':')[-1]}" in why.lower()]
            raise SkeinError(
                " ".join([f"There is no command {word}. /help lists them.", *causes[:1]])
            )
        if self.agent.working and not command.any_time:
            raise SkeinError(f"{word} has to wait while a unit works. /pause it first.")
        if command.argument[:1].isalpha() and not argument:
            raise SkeinError(f"Usage: {command.name} {command.argument}")
        if argument and not command.argument:
            raise SkeinError(f"{command.name} takes no argument, so nothing was done.")
        return await command.run(self, argument.strip())

    def commands(self) -> Sequence["SlashCommand"]:
        custom = (
            SlashCommand(f"/{name}", c.hint, c.description, partial(_custom, name), any_time=True)
            for name, c in self.agent.engine.extensions.commands().items()
        )
        return (*COMMANDS, *custom)


@frozen
class SlashCommand:
    name: str
    argument: str  # in brackets where it may be left out
    summary: str
    run: Callable[[Dialogue, str], Awaitable[Response]]
    any_time: bool = False  # also while a unit works


def is_message(line: str) -> bool:
    """A path such as /etc/hosts starts a message, not a command."""
    word = "".join(line.split(maxsplit=1)[:1])
    return not line.startswith("!") and (word[:1] != "/" or "/" in word[1:] or "." in word)


def checklist(plan: Plan) -> str:
    marks = ["x"] * plan.done + [">"] * plan.running + [" "] * len(plan.items)
    rows = enumerate(zip(marks, plan.items, strict=False), 1)
    return "\n".join(f"[{mark}] {n}. {one_line(item.title, 100)}" for n, (mark, item) in rows)


async def _help(dialogue: Dialogue, _: str) -> Response:
    rows = [(f"{c.name} {c.argument}", c.summary) for c in dialogue.commands()]
    rows += OTHER_INPUT.items()
    return Response("\n".join(f"{usage:20} {one_line(summary, 100)}" for usage, summary in rows))


async def _new(dialogue: Dialogue, _: str) -> Response:
    dialogue.agent.switch(None)
    return Response("This is a new session.", "redraw")


async def _tasks(dialogue: Dialogue, _: str) -> Response:
    agent = dialogue.agent
    lines = [
        f"{unit.number:>3}  {unit.operation:14} {_progress(agent, unit):11} "
        + one_line(unit.request, 70)
        + (f" ({attempts})" if (attempts := progress(unit)) else "")
        for unit in controls.units(agent)
    ]
    if agent.state.plan:
        lines += ["", "Plan:", checklist(agent.state.plan)]
    return Response("\n".join(lines) or "No unit has run yet.")


def _progress(agent: Agent, unit: Unit) -> str:
    return "working" if agent.working and not unit.ended else checks.ending(unit).headline


async def _status(dialogue: Dialogue, _: str) -> Response:
    agent, spending = dialogue.agent, Spending.of(dialogue.agent.records)
    info, unit = await agent.model.info(), agent.engine.unfinished
    window = "an assumed" if info.window_is_assumed else "a"
    rows = {
        "Session": agent.session,
        "Workspace": agent.root,
        "Model": f"{info.provider} / {info.name}, with {window} window of {info.window:,} tokens",
        "In use": f"{window_used(agent.state) or 0:.0%} of the window",
        "Permission": agent.engine.workspace.mode,
        "Check": agent.engine.choices.check or agent.engine.default_check or "none",
        "Open unit": f"{unit.number} ({unit.operation}), {_progress(agent, unit)}"
        if unit
        else "none",
        "Tokens": spending,
        "Cost": dollars(spending.cost),
    }
    return Response("\n".join(f"{label:11}{value}" for label, value in rows.items()))


async def _model(dialogue: Dialogue, name: str) -> Response:
    agent = dialogue.agent
    if name:
        if not dialogue.model_named:
            raise SkeinError("The model cannot be changed here.")
        await controls.change_model(agent, dialogue.model_named(name))
        agent.engine.choices.model_name = name
        record_choices(agent.engine)
    info = await agent.model.info()
    return Response(f"The model is {info.name}, from {info.provider}.")


async def _effort(dialogue: Dialogue, level: str) -> Response:
    if (efforts := dialogue.efforts) is None:
        raise SkeinError("This model has no reasoning effort to set.")
    if level:
        if level.lower() not in EFFORTS:
            raise SkeinError(f"{level} is not a level of effort. Choose from {', '.join(EFFORTS)}.")
        await controls.change_model(dialogue.agent, efforts.model_with_effort(level.lower()))
    return Response(f"The reasoning effort is {efforts.effort() or 'left to the provider'}.")


async def _check(dialogue: Dialogue, command: str) -> Response:
    agent = dialogue.agent
    if command.lower() == "off":
        agent.engine.choices.check, agent.engine.choices.uses_default_check = None, False
        if (unit := agent.engine.unfinished) and unit.check and unit.check.by == "user":
            agent.engine.append(e.CheckChosen(None))
    elif command:
        agent.engine.choices.check = command
    if command:
        record_choices(agent.engine)
    check = agent.engine.choices.check or agent.engine.default_check
    return Response(f"The check is: {check}" if check else "You have set no check.")


async def _verify(dialogue: Dialogue, _: str) -> Response:
    dialogue.agent.verify()
    return Response(then="work")


async def _plan(dialogue: Dialogue, request: str) -> Response:
    if request:
        return _message(dialogue.agent, request, "plan")
    return Response(checklist(controls.current_plan(dialogue.agent)))


async def _execute(dialogue: Dialogue, _: str) -> Response:
    await controls.start_plan(dialogue.agent)
    return Response(then="work")


async def _rework(dialogue: Dialogue, correction: str) -> Response:
    controls.rework(dialogue.agent, correction)
    return Response(then="work")


async def _pause(dialogue: Dialogue, _: str) -> Response:
    if not dialogue.agent.working:
        raise SkeinError("No unit is at work.")
    dialogue.agent.interrupt()
    return Response()


async def _resume(dialogue: Dialogue, session: str) -> Response:
    agent = dialogue.agent
    if session:
        agent.switch(session)
        return Response(f"This is session {agent.session}.", "redraw")
    if not (agent.engine.unfinished or agent.engine.waiting or agent.engine.queued):
        raise SkeinError("No unit was cut short. /resume SESSION opens another session.")
    return Response(then="work")


async def _cancel(dialogue: Dialogue, _: str) -> Response:
    if not (dialogue.agent.engine.unfinished or dialogue.agent.working):
        raise SkeinError("There is no unit to give up.")
    await controls.give_up(dialogue.agent)
    return Response()


async def _clear(dialogue: Dialogue, _: str) -> Response:
    await controls.give_up(dialogue.agent)
    dialogue.agent.engine.append(e.Cleared())
    return Response("The model has forgotten the dialogue. The journal keeps it.", "redraw")


async def _restore(direction: "Direction", dialogue: Dialogue, argument: str) -> Response:
    from skein_runtime.history.wording import afterword, nothing_moved, proposal

    agent = dialogue.agent
    plan = await restoring.plan(agent.engine, direction, unit_number(direction, argument))
    uncertain = direction == "undo" and plan.by_commands.intersection(plan.preview().paths)
    question = f"Undo unit {plan.unit}?"
    if uncertain and dialogue.confirm and not await dialogue.confirm(question, proposal(plan)):
        return Response("Nothing was undone.")
    restored = restoring.restore(agent.engine, plan)
    text = afterword(plan, restored, agent.session, "/{} {}".format)
    stuck = restored.refused and not restored.paths  # so there is no record to show it
    return Response(f"{nothing_moved(restored)}\n{text}" if stuck else text)


_undo, _redo = partial(_restore, "undo"), partial(_restore, "redo")


def unit_number(command: str, argument: str) -> int | None:
    if argument and not re.fullmatch("[0-9]{1,9}", argument):
        raise SkeinError(f"Usage: /{command} [N], where N is a unit's number. /tasks lists them.")
    return int(argument) if argument else None


async def _quit(dialogue: Dialogue, _: str) -> Response:
    return Response(then="quit")


async def _custom(name: str, dialogue: Dialogue, request: str) -> Response:
    return _message(dialogue.agent, f"/{name} {request}")


def _message(agent: Agent, text: str, operation: str | None = None) -> Response:
    agent.steer(text, operation=operation)
    return Response(then=None if agent.working else "work")


def _in(module: str, function: str) -> Callable[[Dialogue, str], Awaitable[Response]]:
    """A command from another module of this folder, which is imported when it is first used."""
    return lambda *given: getattr(import_module(f"{__package__}.{module}"), function)(*given)


OTHER_INPUT = {
    "@PATH": "Attach a file or an image",
    "!COMMAND": "Run a shell command yourself",
    "!!COMMAND": "Run a program that needs the terminal",
}
COMMANDS = (
    SlashCommand("/help", "", "List the commands", _help, any_time=True),
    SlashCommand("/new", "", "Start a new session", _new),
    SlashCommand("/tasks", "", "List this session's units and its plan", _tasks, any_time=True),
    SlashCommand(
        "/status", "", "Show the model, the check, tokens and cost", _status, any_time=True
    ),
    SlashCommand("/model", "[NAME]", "Show or change the model", _model),
    SlashCommand("/effort", "[LEVEL]", "Show or change how hard the model thinks", _effort),
    SlashCommand(
        "/mode",
        "[NAME]",
        "Show or change what runs unasked",
        _in("permitting", "mode"),
        any_time=True,
    ),
    SlashCommand(
        "/permissions",
        "[remove N]",
        "List or remove what is always allowed",
        _in("permitting", "permissions"),
        any_time=True,
    ),
    SlashCommand("/check", "[COMMAND|off]", "Show or set the command that must pass", _check),
    SlashCommand("/verify", "", "Get the evidence for all of the session's changes", _verify),
    SlashCommand("/plan", "[REQUEST]", "Make a plan, or show the current one", _plan),
    SlashCommand("/execute", "", "Run the plan's open items, in order", _execute),
    SlashCommand(
        "/attempts",
        "[N REQUEST]",
        "Keep the best of N tries; alone, show the latest",
        _in("attempting", "attempts"),
        any_time=True,
    ),
    SlashCommand(
        "/attempt",
        "N",
        "Show attempt N's report and diff",
        _in("attempting", "attempt"),
        any_time=True,
    ),
    SlashCommand("/choose", "N", "Apply attempt N instead", _in("attempting", "choose")),
    SlashCommand("/rework", "CORRECTION", "Redo the last unit with a correction", _rework),
    SlashCommand("/pause", "", "Interrupt the unit at work", _pause, any_time=True),
    SlashCommand("/resume", "[SESSION]", "Go on with the unit, or open another session", _resume),
    SlashCommand("/cancel", "", "Give up the open unit", _cancel, any_time=True),
    SlashCommand(
        "/queue",
        "[MESSAGE]",
        "Send after the unit, or list what waits",
        _in("queueing", "queue"),
        any_time=True,
    ),
    SlashCommand(
        "/unqueue",
        "",
        "Take back the last waiting message",
        _in("queueing", "unqueue"),
        any_time=True,
    ),
    SlashCommand(
        "/background",
        "",
        "Stop waiting for the running command",
        _in("own_commands", "background"),
        any_time=True,
    ),
    SlashCommand("/rewind", "[N [WHAT]]", "Go back to a message", _in("rewind", "rewind")),
    SlashCommand("/undo", "[N]", "Take back the last file changes, or unit N's", _undo),
    SlashCommand("/redo", "[N]", "Bring back what /undo took", _redo),
    SlashCommand(
        "/diff",
        "[N]",
        "Show the session's changes, or unit N's",
        _in("diffing", "diff"),
        any_time=True,
    ),
    SlashCommand("/revert", "PATH", "Take back the changes to one file", _in("diffing", "revert")),
    SlashCommand(
        "/review",
        "[BASE]",
        "Have uncommitted changes or a branch reviewed",
        _in("review", "review"),
    ),
    SlashCommand(
        "/jobs", "[stop N]", "List or stop background commands", _in("jobs", "jobs"), any_time=True
    ),
    SlashCommand("/copy", "[N]", "Copy the last answer", _in("sharing", "copy"), any_time=True),
    SlashCommand("/export", "[FILE]", "Write the session to a file", _in("sharing", "export")),
    SlashCommand("/fork", "[NAME]", "Go on in a copy of the session", _in("branching", "fork")),
    SlashCommand("/rename", "NAME", "Name the session", _in("branching", "rename")),
    SlashCommand("/mcp", "[restart]", "Show the MCP servers", _in("servers", "mcp"), any_time=True),
    SlashCommand("/clear", "", "Give up any open unit, and forget the dialogue", _clear),
    SlashCommand("/quit", "", "Leave; the session can be resumed", _quit, any_time=True),
)

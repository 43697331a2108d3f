"""Slash commands: one table for every frontend that holds a dialogue."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Literal, Protocol

from attrs import frozen

from skein_core import events as e
from skein_core import prompts
from skein_core.analysis.receipt import Spending
from skein_core.analysis.text import dollars
from skein_core.clips import listing, one_line
from skein_core.state import Plan, Unit
from skein_runtime.agent import CRASHED, Agent
from skein_runtime.config.settings import EFFORTS
from skein_runtime.driver import CHECK_TIMEOUT, GIVEN_UP
from skein_runtime.errors import SkeinError
from skein_runtime.history import undo
from skein_runtime.model import Model


@frozen
class Answer:
    """Text to show as it is, and what the frontend is to do next."""

    text: str = ""
    then: Literal["work", "redraw", "quit"] | None = None  # work: await `agent.run()`
    is_diff: bool = False


class Efforts(Protocol):
    """How /effort reads and changes the reasoning effort of the model in use."""

    def effort(self) -> str | None: ...

    def model_with_effort(self, level: str) -> Model: ...


@frozen
class Dialogue:
    """Turns a line that the user typed into a command or a message."""

    agent: Agent
    model_named: Callable[[str], Model]
    operation: str | None = None  # for every new request, in place of the session agent's choice
    efforts: Efforts | None = None

    async def enter(self, line: str) -> Answer:
        """Raises `SkeinError` for a line that cannot be taken. It never waits for the model."""
        word, argument = [*line.split(maxsplit=1), "", ""][:2]
        if line.startswith("!"):
            return await _own_command(self, line[1:].strip())
        # A path such as /etc/hosts starts a message, not a command.
        if not word.startswith("/") or "/" in word[1:] or "." in word:
            self.agent.steer(line, operation=None if self.agent.unfinished else self.operation)
            return Answer(then=None if self.agent.working else "work")
        name = "/quit" if word.lower() == "/exit" else word.lower()
        command = next((c for c in self.commands() if c.name == name), None)
        if command is None:
            raise SkeinError(f"There is no command {word}. /help lists them.")
        if self.agent.working and not command.any_time:
            raise SkeinError(f"{word} has to wait while a unit works. /pause it first.")
        if command.argument[:1].isalpha() and not argument:
            raise SkeinError(f"Usage: {command.name} {command.argument}")
        return await command.run(self, argument.strip())

    def commands(self) -> Sequence["Command"]:
        taken = {command.name for command in COMMANDS}
        skills = (
            Command(f"/{name}", "[REQUEST]", summary, partial(_skill, name), any_time=True)
            for name, summary in self.agent.extensions.skills().items()
        )
        return (*COMMANDS, *(skill for skill in skills if skill.name not in taken))


@frozen
class Command:
    name: str
    argument: str  # in brackets where it may be left out
    summary: str
    run: Callable[[Dialogue, str], Awaitable[Answer]]
    any_time: bool = False


def units(agent: Agent) -> list[Unit]:
    found = [entry for entry in agent.state.dialogue if isinstance(entry, Unit)]
    return [unit for unit in (*found, agent.unfinished) if unit and unit.number]


def checklist(plan: Plan) -> str:
    marks = ["x"] * plan.done + [">"] * plan.running + [" "] * len(plan.items)
    rows = enumerate(zip(marks, plan.items, strict=False), 1)
    return "\n".join(f"[{mark}] {n}. {one_line(item.title, 100)}" for n, (mark, item) in rows)


async def restore(agent: Agent, direction: Literal["undo", "redo"]) -> e.Restored:
    if agent.unfinished and not agent.unfinished.ended:  # a crash left it with no checkpoint
        await agent.wind_up(CRASHED, resumable=True)
    move = undo.undo if direction == "undo" else undo.redo
    restored = await move(agent.records, agent.workspace.checkpoints, agent.driver.blobs)
    agent.append(restored)
    return restored


def restored_text(record: e.Restored) -> str:
    verb = "Took back" if record.direction == "undo" else "Brought back"
    lines = [f"{verb} the changes of unit {record.target}: {listing(record.paths) or 'no file'}"]
    return "\n".join(lines + [f"Refused {path}: {why}" for path, why in record.refused.items()])


async def _help(dialogue: Dialogue, _: str) -> Answer:
    rows = [(f"{c.name} {c.argument}", c.summary) for c in dialogue.commands()]
    rows += [("@PATH", "Attach a file or an image"), ("!COMMAND", "Run a shell command yourself")]
    return Answer("\n".join(f"{usage:20} {one_line(summary, 100)}" for usage, summary in rows))


async def _new(dialogue: Dialogue, _: str) -> Answer:
    dialogue.agent.switch(None)
    return Answer("This is a new session.", "redraw")


async def _tasks(dialogue: Dialogue, _: str) -> Answer:
    agent = dialogue.agent
    lines = [
        f"{unit.number:>3}  {unit.operation:14} {_standing(agent, unit):11} "
        + one_line(unit.request, 70)
        for unit in units(agent)
    ]
    if agent.state.plan:
        lines += ["", "Plan:", checklist(agent.state.plan)]
    return Answer("\n".join(lines) or "No unit has run yet.")


def _standing(agent: Agent, unit: Unit) -> str:
    return unit.ended.outcome if unit.ended else "working" if agent.working else "interrupted"


async def _status(dialogue: Dialogue, _: str) -> Answer:
    agent, spending = dialogue.agent, Spending.of(dialogue.agent.records)
    info, unit = await agent.driver.model.info(), agent.unfinished
    rows = {
        "Session": agent.session,
        "Workspace": agent.workspace.root,
        "Model": f"{info.provider} / {info.name}, with a window of {info.window:,} tokens",
        "Permission": agent.workspace.mode,
        "Check": agent.check or "none",
        "Open unit": f"{unit.number} ({unit.operation}), {_standing(agent, unit)}"
        if unit
        else "none",
        "Tokens": spending,
        "Cost": dollars(spending.cost),
    }
    return Answer("\n".join(f"{label:11}{value}" for label, value in rows.items()))


async def _model(dialogue: Dialogue, name: str) -> Answer:
    driver = dialogue.agent.driver
    if name:
        old, driver.model = driver.model, dialogue.model_named(name)
        await old.aclose()
        dialogue.agent.model_chosen = name
        dialogue.agent.record_choices()
    info = await driver.model.info()
    return Answer(f"The model is {info.name}, from {info.provider}.")


async def _effort(dialogue: Dialogue, level: str) -> Answer:
    driver, efforts = dialogue.agent.driver, dialogue.efforts
    if efforts is None:
        raise SkeinError("This model has no reasoning effort to set.")
    if level:
        if level.lower() not in EFFORTS:
            raise SkeinError(f"{level} is not a level of effort. Choose from {', '.join(EFFORTS)}.")
        old, driver.model = driver.model, efforts.model_with_effort(level.lower())
        await old.aclose()
    return Answer(f"The reasoning effort is {efforts.effort() or 'left to the provider'}.")


async def _check(dialogue: Dialogue, command: str) -> Answer:
    agent = dialogue.agent
    if command.lower() == "off":
        agent.check = None
        if (unit := agent.unfinished) and unit.check and unit.check.by == "user":
            agent.append(e.CheckChosen(None))
    elif command:
        agent.check = command
    if command:
        agent.record_choices()
    return Answer(f"The check is: {agent.check}" if agent.check else "You have set no check.")


async def _plan(dialogue: Dialogue, request: str) -> Answer:
    if request:
        dialogue.agent.steer(request, operation="plan")
        return Answer(then="work")
    return Answer(checklist(_the_plan(dialogue.agent)))


async def _execute(dialogue: Dialogue, _: str) -> Answer:
    agent, plan = dialogue.agent, _the_plan(dialogue.agent)
    if plan.done == len(plan.items):
        raise SkeinError("Every item of the plan is done. /plan REQUEST makes a new one.")
    if not (agent.unfinished and agent.unfinished.item is not None):
        await agent.wind_up("The user started the plan.", resumable=False)
        agent.append(e.PlanStarted())
    return Answer(then="work")


def _the_plan(agent: Agent) -> Plan:
    if agent.state.plan is None:
        raise SkeinError("There is no plan yet. /plan REQUEST makes one.")
    return agent.state.plan


async def _rework(dialogue: Dialogue, correction: str) -> Answer:
    for unit in units(dialogue.agent)[-1:]:
        said = [r for r in (*unit.said, *unit.kept) if isinstance(r, e.UserSaid)]
        lines = [unit.request]
        lines += [prompts.REWORK_SAID.format(text=r.text) for r in said if r.text not in lines[0]]
        lines += [prompts.REWORK_CHECK.format(command=unit.check.command)] if unit.check else []
        request = prompts.REWORK.format(request="\n".join(lines), correction=correction)
        dialogue.agent.steer(correction, operation=unit.operation, request=request)
        return Answer(then="work")
    raise SkeinError("No unit has run yet, so there is nothing to rework.")


async def _pause(dialogue: Dialogue, _: str) -> Answer:
    if not dialogue.agent.working:
        raise SkeinError("No unit is at work.")
    dialogue.agent.interrupt()
    return Answer()


async def _resume(dialogue: Dialogue, session: str) -> Answer:
    agent = dialogue.agent
    if session:
        agent.switch(session)
        return Answer(f"This is session {agent.session}.", "redraw")
    if not (agent.unfinished or agent.driver.inbox):
        raise SkeinError("No unit was cut short. /resume SESSION opens another session.")
    return Answer(then="work")


async def _cancel(dialogue: Dialogue, _: str) -> Answer:
    agent = dialogue.agent
    if not (agent.unfinished or agent.working):
        raise SkeinError("There is no unit to give up.")
    agent.driver.inbox.clear()
    if agent.working:
        agent.driver.interrupt(for_good=True)
    else:
        await agent.wind_up(GIVEN_UP, resumable=False)
    return Answer()


async def _clear(dialogue: Dialogue, _: str) -> Answer:
    dialogue.agent.driver.inbox.clear()
    await dialogue.agent.wind_up(GIVEN_UP, resumable=False)
    dialogue.agent.append(e.Cleared())
    return Answer("The model has forgotten the dialogue. The journal keeps it.", "redraw")


async def _undo(dialogue: Dialogue, _: str) -> Answer:
    await restore(dialogue.agent, "undo")
    return Answer()


async def _redo(dialogue: Dialogue, _: str) -> Answer:
    await restore(dialogue.agent, "redo")
    return Answer()


async def _diff(dialogue: Dialogue, _: str) -> Answer:
    for record in reversed(dialogue.agent.records):
        if isinstance(record, e.Checkpointed) and record.diff:
            return Answer(record.diff, is_diff=True)
    return Answer("No unit has changed a file yet.")


async def _quit(dialogue: Dialogue, _: str) -> Answer:
    return Answer(then="quit")


async def _skill(name: str, dialogue: Dialogue, request: str) -> Answer:
    agent = dialogue.agent
    agent.steer(f"/{name} {request}")
    return Answer(then=None if agent.working else "work")


async def _own_command(dialogue: Dialogue, command: str) -> Answer:
    agent = dialogue.agent
    if agent.working or not command:
        raise SkeinError("!COMMAND runs a shell command of yours, while no unit works.")
    live = agent.driver.live
    ran = await agent.workspace.shell.run(command, timeout=CHECK_TIMEOUT, show=live.show)
    live.flush()
    agent.append(e.UserRan(command, ran.output, ran.exit_code))
    return Answer()


COMMANDS = (
    Command("/help", "", "List the commands", _help, any_time=True),
    Command("/new", "", "Start a new session", _new),
    Command("/tasks", "", "List this session's units and its plan", _tasks, any_time=True),
    Command("/status", "", "Show the model, the check, tokens and cost", _status, any_time=True),
    Command("/model", "[NAME]", "Show or change the model", _model),
    Command("/effort", "[LEVEL]", "Show or change how hard the model thinks", _effort),
    Command("/check", "[COMMAND|off]", "Show or set the command that must pass", _check),
    Command("/plan", "[REQUEST]", "Make a plan, or show the current one", _plan),
    Command("/execute", "", "Run the plan's open items, in order", _execute),
    Command("/rework", "CORRECTION", "Redo the last unit with a correction", _rework),
    Command("/pause", "", "Interrupt the unit at work", _pause, any_time=True),
    Command("/resume", "[SESSION]", "Go on with the unit, or open another session", _resume),
    Command("/cancel", "", "Give up the open unit", _cancel, any_time=True),
    Command("/undo", "", "Take back the last unit's file changes", _undo),
    Command("/redo", "", "Bring back what /undo took", _redo),
    Command("/diff", "", "Show the last unit's file changes", _diff, any_time=True),
    Command("/clear", "", "Give up any open unit, and forget the dialogue", _clear),
    Command("/quit", "", "Leave; the session can be resumed", _quit, any_time=True),
)

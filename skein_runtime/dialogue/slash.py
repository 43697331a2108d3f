"""The dialogue, and the table of its slash commands. Their code is loaded on first use."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Literal, Protocol

from attrs import field, frozen
from msgspec.structs import replace

from skein_core import events as e
from skein_runtime.agent import Agent
from skein_runtime.errors import SkeinError
from skein_runtime.inbox import operation_for
from skein_runtime.model import Model

if TYPE_CHECKING:
    from skein_core.analysis.session import Session

# Asks a question with its details, for a yes or no.
Confirm = Callable[[str, str], Awaitable[bool]]
# Given a title, a note and labels by key, it gives the key that was picked, or None.
Choose = Callable[[str, str, Mapping[str, str]], Awaitable[str | None]]
# As `Confirm`, for files that are given as labels by path. It gives those that get a yes.
ConfirmFiles = Callable[[str, str, Mapping[str, str]], Awaitable[Sequence[str]]]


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
    confirm: Confirm | None = None  # None where there is nobody to ask
    choose: Choose | None = None
    confirm_files: ConfirmFiles | None = None  # without it, `confirm` asks file by file
    # Runs a shell command that has the terminal to itself, and gives its exit code.
    lend: Callable[[str], Awaitable[int]] | None = None
    show: Callable[[str], None] = lambda _: None  # live output of a command beside a task
    copy: Callable[[str], None] | None = None  # to the clipboard
    document: "Callable[[str, Session], str] | None" = None  # a session in a format of exports
    notice: str = ""  # for an interface that hides what was printed before it opened

    def __attrs_post_init__(self) -> None:
        engine = self.agent.engine
        engine.start_dialogue()
        engine.extensions.reserved |= {"/exit", *(c.name for c in COMMANDS if not c.is_replaceable)}

    async def enter(self, line: str, attach: Sequence[e.Attachment] = ()) -> Response:
        """Raises `SkeinError` for a line that cannot be taken. It never waits for the model."""
        engine = self.agent.engine
        waiting, count = engine.waiting, len(engine.waiting)
        with engine.in_use():
            response = await self._enter(line)
        if attach and len(waiting) > count:  # a message, or a command that makes one
            waiting[-1] = replace(waiting[-1], attachments=(*waiting[-1].attachments, *attach))
        return response

    def commands(self) -> Sequence["SlashCommand"]:
        """The built-in commands, then the skills and custom commands."""
        custom = {
            f"/{name}": SlashCommand(f"/{name}", each.hint, each.description, any_time=True)
            for name, each in self.agent.engine.extensions.commands().items()
        }
        return tuple(({command.name: command for command in COMMANDS} | custom).values())

    async def _enter(self, line: str) -> Response:
        word, argument = [*line.split(maxsplit=1), "", ""][:2]
        if line.startswith("!"):
            return await _call("own_commands.run", self, line[1:])
        if is_message(line):
            unfinished = self.agent.engine.unfinished
            operation = operation_for(unfinished, self.operation, in_dialogue=True)
            return send(self.agent, line, operation)
        name = "/quit" if word.lower() == "/exit" else word.lower()
        command = next((c for c in self.commands() if c.name == name), None)
        if command is None:
            raise SkeinError(self._why_unknown(word))
        if self.agent.working and not command.any_time:
            raise SkeinError(f"{word} has to wait while a task runs. /pause it first.")
        if command.argument[:1].isalpha() and not argument:
            raise SkeinError(f"Usage: {command.name} {command.argument}")
        if argument and not command.argument:
            raise SkeinError(f"{command.name} takes no argument, so nothing was done.")
        if not command.function:
            return send(self.agent, f"{name} {argument.strip()}")
        return await _call(command.function, self, argument.strip())

    def _why_unknown(self, word: str) -> str:
        """With the reason why a custom command of that name was skipped, or the nearest name."""
        from difflib import get_close_matches

        extensions, name, skipped = self.agent.engine.extensions, word[1:].lower(), list[str]()
        extensions.commands(skipped.append)
        hints = [why for why in skipped if f"/{name.split(':')[-1]}" in why.lower()]
        known = {each[1:] for each in (*extensions.reserved, *(c.name for c in self.commands()))}
        longer = sorted(each for each in known if name and each.startswith(name))
        hints += (f"Did you mean /{near}?" for near in longer or get_close_matches(name, known))
        return " ".join([f"There is no command {word}.", *hints[:1], "/help lists the commands."])


@frozen
class SlashCommand:
    name: str
    argument: str  # in brackets where it may be left out
    summary: str
    function: str = ""  # as `module.name` in this folder. A custom command is sent as a message.
    any_time: bool = field(default=False, kw_only=True)  # also while a task runs
    is_replaceable: bool = field(default=False, kw_only=True)  # by a custom command of its name


def is_message(line: str) -> bool:
    """A path such as /etc/hosts starts a message, not a command."""
    word = "".join(line.split(maxsplit=1)[:1])
    return not line.startswith("!") and (word[:1] != "/" or "/" in word[1:] or "." in word)


def send(agent: Agent, text: str, operation: str | None = None) -> Response:
    agent.steer(text, operation=operation)
    return Response(then=None if agent.working else "work")


async def _call(function: str, dialogue: Dialogue, argument: str) -> Response:
    module, name = function.split(".")
    run = getattr(import_module(f"{__package__}.{module}"), name)
    response: Response = await run(dialogue, argument)
    return response


OTHER_INPUT = {
    "@PATH": "Attach a file or an image",
    "!COMMAND": "Run a shell command yourself",
    "!!COMMAND": "Run a program that needs the terminal",
}
COMMANDS = (
    SlashCommand("/help", "", "List the commands", "overview.list_commands", any_time=True),
    SlashCommand(
        "/diff", "[N]", "Show the session's changes, or task N's", "diffing.diff", any_time=True
    ),
    SlashCommand("/undo", "[N]", "Take back the last file changes, or task N's", "undoing.undo"),
    SlashCommand("/redo", "[N]", "Bring back what /undo took", "undoing.redo"),
    SlashCommand("/rewind", "[N [WHAT]]", "Go back to a message", "rewind.rewind"),
    SlashCommand("/new", "", "Start a new session", "sessions.new"),
    SlashCommand("/tasks", "", "List the tasks and the plan", "overview.tasks", any_time=True),
    SlashCommand("/status", "", "Show the model, check and cost", "overview.status", any_time=True),
    SlashCommand(
        "/context",
        "",
        "Show what fills the model's window",
        "context.context",
        any_time=True,
        is_replaceable=True,
    ),
    SlashCommand(
        "/compact", "", "Make room in the window now", "context.compact", is_replaceable=True
    ),
    SlashCommand(
        "/init", "", "Write this project's .skein/config.toml", "choices.init", is_replaceable=True
    ),
    SlashCommand("/model", "[NAME]", "Show or change the model", "choices.model"),
    SlashCommand(
        "/effort", "[LEVEL]", "Show or change how hard the model thinks", "choices.effort"
    ),
    SlashCommand(
        "/mode", "[NAME]", "Show or change what runs unasked", "permitting.mode", any_time=True
    ),
    SlashCommand(
        "/permissions",
        "[remove N]",
        "List or remove what is always allowed",
        "permitting.permissions",
        any_time=True,
    ),
    SlashCommand(
        "/check", "[COMMAND|off]", "Show or set the command that must pass", "choices.check"
    ),
    SlashCommand("/verify", "", "Get the evidence for all of the session's changes", "work.verify"),
    SlashCommand("/plan", "[REQUEST]", "Make a plan, or show the current one", "work.plan"),
    SlashCommand("/execute", "", "Run the plan's open items, in order", "work.execute"),
    SlashCommand(
        "/attempts",
        "[N REQUEST]",
        "Keep the best of N tries; alone, show the latest",
        "attempting.attempts",
        any_time=True,
    ),
    SlashCommand(
        "/attempt", "N", "Show attempt N's report and diff", "attempting.attempt", any_time=True
    ),
    SlashCommand("/choose", "N", "Apply attempt N instead", "attempting.choose"),
    SlashCommand("/rework", "CORRECTION", "Redo the last task with a correction", "work.rework"),
    SlashCommand("/pause", "", "Interrupt the running task", "work.pause", any_time=True),
    SlashCommand(
        "/resume", "[SESSION]", "Go on with the task, or open another session", "work.resume"
    ),
    SlashCommand("/cancel", "", "Give up the open task", "work.cancel", any_time=True),
    SlashCommand(
        "/queue",
        "[MESSAGE]",
        "Send after the task, or list what waits",
        "queueing.queue",
        any_time=True,
    ),
    SlashCommand(
        "/unqueue", "", "Take back the last waiting message", "queueing.unqueue", any_time=True
    ),
    SlashCommand(
        "/background",
        "",
        "Stop waiting for the running command",
        "own_commands.background",
        any_time=True,
    ),
    SlashCommand("/revert", "PATH", "Take back the changes to one file", "diffing.revert"),
    SlashCommand(
        "/review", "[BASE]", "Have uncommitted changes or a branch reviewed", "review.review"
    ),
    SlashCommand(
        "/jobs", "[stop N]", "List or stop background commands", "jobs.jobs", any_time=True
    ),
    SlashCommand("/copy", "[N]", "Copy the last answer", "sharing.copy", any_time=True),
    SlashCommand("/export", "[FILE]", "Write the session to a file", "sharing.export"),
    SlashCommand("/fork", "[NAME]", "Go on in a copy of the session", "sessions.fork"),
    SlashCommand("/rename", "NAME", "Name the session", "sessions.rename"),
    SlashCommand("/mcp", "[restart]", "Show the MCP servers", "servers.mcp", any_time=True),
    SlashCommand("/clear", "", "Give up any open task, and forget the dialogue", "sessions.clear"),
    SlashCommand("/quit", "", "Leave; the session can be resumed", "sessions.leave", any_time=True),
)

"""The Agent Client Protocol: an editor's requests, answered by one agent for each session."""

import asyncio
import base64
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast
from uuid import uuid4

import acp
import anyio
from acp import schema as s
from attrs import evolve

from skein_cli.acp.paths import EditorPaths
from skein_cli.acp.view import View, quoted
from skein_cli.providers.connection import NotSetUp
from skein_cli.terminal.signals import on_signals
from skein_cli.wiring import ModelChoice, Options
from skein_core import events as e
from skein_runtime import SkeinError, visible

ANNOUNCE_AFTER = 0.1  # seconds: an editor drops updates for a session whose id it has yet to learn
LEAVE_THE_SESSION = ("/new", "/quit", "/fork", "/rewind")
# The editor has its own buttons for these.
NOT_OFFERED = (*LEAVE_THE_SESSION, "/pause", "/queue", "/unqueue", "/copy", "/export")
AUTH_REQUIRED = -32000  # the error at which an editor offers the ways to log in
CHOICES = (
    s.PermissionOption(option_id="once", name="Allow once", kind="allow_once"),
    s.PermissionOption(option_id="always", name="Always allow", kind="allow_always"),
    s.PermissionOption(option_id="no", name="Refuse", kind="reject_once"),
)


async def serve(options: Options) -> None:
    reader, writer = await acp.stdio_streams()
    editor = Editor(options)
    with redirect_stdout(sys.stderr):  # a library's stray print would break the protocol
        async with anyio.create_task_group() as tasks:
            await tasks.start(on_signals, lambda _: tasks.cancel_scope.cancel())
            tasks.start_soon(editor.deliver)
            await acp.run_agent(cast(acp.Agent, editor), writer, reader)
            tasks.cancel_scope.cancel()
        await asyncio.gather(*(session.close() for session in editor.sessions.values()))


@contextmanager
def _as_protocol_error() -> Iterator[None]:
    try:
        yield
    except NotSetUp as error:
        raise acp.RequestError(AUTH_REQUIRED, str(error)) from None
    except (SkeinError, OSError) as error:
        # JSON-RPC's code for an error that has no other. Editors show the message.
        raise acp.RequestError(-32603, str(error)) from None


def _login_method(in_terminal: bool) -> s.TerminalAuthMethod | s.AuthMethodAgent:
    if in_terminal:
        how = "Choose a provider and give its key."
        return s.TerminalAuthMethod(id="login", name="Log in", description=how, args=["--login"])
    how = "Run `skein auth login` in a terminal, and then choose this."
    return s.AuthMethodAgent(id="login", name="Log in", description=how)


def _mcp_servers(servers: list[object]) -> Iterator[tuple[str, dict[str, object]]]:
    for server in servers:
        match server:
            case s.McpServerStdio(name=name, command=command, args=args, env=env):
                yield (
                    name,
                    {"command": command, "args": args, "env": {v.name: v.value for v in env}},
                )
            case s.HttpMcpServer(name=name, url=url, headers=headers):
                yield name, {"url": url, "headers": {h.name: h.value for h in headers}}


class Editor:
    """The methods of the protocol. The library answers for those that are missing."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self.sessions: dict[str, EditorSession] = {}
        # Listeners cannot wait, so updates queue here. Join it before anything that follows them.
        self.outbox: asyncio.Queue[tuple[str, Any]] = asyncio.Queue()

    def on_connect(self, client: acp.Client) -> None:
        self.client = client

    async def deliver(self) -> None:
        while True:
            with suppress(ConnectionError):
                await self.client.session_update(*await self.outbox.get())
            self.outbox.task_done()

    async def initialize(
        self, client_capabilities: s.ClientCapabilities | None = None, **_: Any
    ) -> s.InitializeResponse:
        can = client_capabilities.auth if client_capabilities else None
        return s.InitializeResponse(
            auth_methods=[_login_method(in_terminal=bool(can and can.terminal))],
            protocol_version=acp.PROTOCOL_VERSION,
            agent_info=s.Implementation(name="skein", title="Skein", version=version("skein")),
            agent_capabilities=s.AgentCapabilities(
                load_session=True,
                prompt_capabilities=s.PromptCapabilities(image=True, embedded_context=True),
                mcp_capabilities=s.McpCapabilities(http=True),
            ),
        )

    async def authenticate(self, **_: Any) -> s.AuthenticateResponse:
        """The login itself takes place in a terminal. This says whether it has."""
        with _as_protocol_error():
            self._options.connection()
        return s.AuthenticateResponse()

    async def new_session(
        self, cwd: str, mcp_servers: list[object], **_: Any
    ) -> s.NewSessionResponse:
        return s.NewSessionResponse(session_id=await self._open(cwd, None, mcp_servers))

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: list[object], **_: Any
    ) -> s.LoadSessionResponse:
        if known := self.sessions.pop(session_id, None):
            await known.close()
        await self._open(cwd, session_id, mcp_servers)
        return s.LoadSessionResponse()

    async def prompt(self, session_id: str, prompt: list[object], **_: Any) -> s.PromptResponse:
        with _as_protocol_error():
            if session_id not in self.sessions:
                raise SkeinError(f"Session {session_id} is not open. Load it, or start a new one.")
            try:
                return s.PromptResponse(stop_reason=await self.sessions[session_id].prompt(prompt))
            finally:
                await self.outbox.join()

    async def cancel(self, session_id: str, **_: Any) -> None:
        await anyio.lowlevel.checkpoint()  # work that was asked for just before has to start first
        if session := self.sessions.get(session_id):
            session.cancel()

    async def _open(self, cwd: str, name: str | None, servers: list[object]) -> str:
        options = evolve(self._options, directory=Path(cwd), resume=name)
        with _as_protocol_error():
            session = EditorSession(self, options, dict(_mcp_servers(servers)))
        self.sessions[session.id] = session
        await self.outbox.join()
        asyncio.get_running_loop().call_later(ANNOUNCE_AFTER, session.announce)
        return session.id


class EditorSession:
    """One dialogue, and the user whom its agent asks."""

    def __init__(self, editor: Editor, options: Options, servers: dict[str, Any]) -> None:
        self._editor = editor
        self._agent = agent = options.agent(user=self, servers=servers)
        self._choice = ModelChoice(options)
        self._dialogue = self._choice.dialogue(agent)
        self.id = options.resume or agent.session
        agent.save()
        self._paths = EditorPaths(Path(options.directory or ".").absolute(), agent.root)
        self._view = View(agent, self._paths, self._send)
        self._view.replay()
        agent.listen(self._view.show)
        self._work: asyncio.Task[object] | None = None
        self._reply: asyncio.Future[str] | None = None  # to a question of the model's
        self._users_turn = asyncio.Event()
        self._users_turn.set()
        self._entering, self._cancelled = anyio.CancelScope(), False
        self._key_was_refused = False

    def announce(self) -> None:
        commands = [
            s.AvailableCommand(
                name=command.name[1:],
                description=command.summary,
                input=s.AvailableCommandInput(s.UnstructuredCommandInput(hint=command.argument))
                if command.argument
                else None,
            )
            for command in self._dialogue.commands()
            if command.name not in NOT_OFFERED
        ]
        self._send(s.AvailableCommandsUpdate(available_commands=commands))

    async def prompt(self, blocks: Sequence[object]) -> s.StopReason:
        """A turn lasts until the work ends, or the model asks: the next prompt is the answer."""
        parts = [self._part(block) for block in blocks]
        text = " ".join(words.strip(" ") for words, _ in parts).strip()
        attached = [attachment for _, attachment in parts if attachment]
        if self._cancelled and self._work:  # a unit that is winding up would not take the message
            await asyncio.wait([self._work])
        if self._key_was_refused:  # the user may have logged in since
            self._agent.model = self._choice.options.model_named()
            self._key_was_refused = False
        self._cancelled, known = False, len(self._agent.records)
        try:
            with anyio.CancelScope() as self._entering:
                await self._enter(text, attached)
            await self._users_turn.wait()
        except asyncio.CancelledError:
            self.cancel()
            raise
        if (work := self._work) and work.done():
            self._work = None
            work.result()
        return "cancelled" if self._cancelled else self._why_stopped(self._agent.records[known:])

    def _why_stopped(self, added: Sequence[e.Event]) -> s.StopReason:
        ends = [record for record in added if isinstance(record, e.UnitEnded)]
        if not ends or ends[-1].outcome != "stopped":
            return "end_turn"
        calls = [record for record in added if isinstance(record, e.ModelCall)]
        state = self._agent.state
        match calls[-1] if calls else None:
            case e.ModelFailed(cause="key", message=message):
                self._key_was_refused = True
                raise acp.RequestError(AUTH_REQUIRED, message)
            case e.ModelFailed(kind="refusal"):
                return "refusal"
            case e.ModelFailed(kind="overflow") | e.ModelReplied(cut_off=True):
                return "max_tokens"
            case e.ModelFailed():
                return "end_turn"
        spent = state.unit and state.unit.counts.model_calls >= state.config.max_turns
        return "max_turn_requests" if spent else "end_turn"

    def cancel(self) -> None:
        self._cancelled = True
        self._entering.cancel()
        self._agent.interrupt()

    async def close(self) -> None:
        async with self._agent:
            self.cancel()
            if self._work:
                await asyncio.wait([self._work])

    async def approve(self, question: e.ApprovalAsked) -> e.ApprovalAnswered:
        if self._view.call:
            return e.ApprovalAnswered(await self._ask(question, self._view.call))
        # A question outside any tool call, as about a workspace's MCP file, is shown as one.
        self._view.start(call := uuid4().hex, question.tool, question.reason, "pending")
        answer = await self._ask(question, call)
        self._view.finish(ok=answer in ("once", "always"))
        return e.ApprovalAnswered(answer)

    async def answer(self, question: str) -> str | None:
        self._view.say(f"{question}\n\n")
        self._reply = asyncio.get_running_loop().create_future()
        self._users_turn.set()
        return await self._reply

    def _send(self, update: object) -> None:
        self._editor.outbox.put_nowait((self.id, update))

    async def _ask(self, question: e.ApprovalAsked, call_id: str) -> e.Answer:
        """Anything but an option that was offered approves nothing, and interrupts the work."""
        rules = f"\nAlways would allow: {', '.join(question.rules)}" if question.rules else ""
        shown = [quoted(visible(text)) for text in (question.subject, question.reason + rules)]
        if question.diff:
            shown.append(quoted(visible(question.diff), "diff"))
        call = s.ToolCallUpdate(tool_call_id=call_id, content=[*shown])
        options = [option for option in CHOICES if rules or option.kind != "allow_always"]
        await self._editor.outbox.join()
        with suppress(acp.RequestError, ConnectionError, ValueError):
            picked = (await self._editor.client.request_permission(self.id, call, options)).outcome
            offered = [option.option_id for option in options]
            if isinstance(picked, s.AllowedOutcome) and picked.option_id in offered:
                return cast(e.Answer, picked.option_id)
        self.cancel()
        return "nobody"

    async def _enter(self, text: str, attached: list[e.Attachment]) -> None:
        word, *argument = text.lower().split(maxsplit=1) or [""]
        if word in LEAVE_THE_SESSION or (word == "/resume" and argument):
            raise SkeinError("Here the editor opens and closes sessions. Use its own commands.")
        if self._reply and not self._reply.done() and not word.startswith("/"):
            self._reply.set_result(text)
            self._users_turn.clear()
            if attached or '@"' in text:  # a mention is attached only to a message
                self._agent.steer(text, attach=attached)
            return
        answer = await self._dialogue.enter(text, attached)
        if answer.preface:
            self._view.note(answer.preface)
        if answer.text:
            self._view.note(answer.text, "diff" if answer.is_diff else "")
        if answer.then == "work" and self._users_turn.is_set():
            self._users_turn.clear()
            self._work = asyncio.create_task(self._agent.run())
            self._work.add_done_callback(lambda _: self._users_turn.set())

    def _part(self, block: object) -> tuple[str, e.Attachment | None]:
        """The words that stand for a block in the message, and what it attaches."""
        embedded = block.resource if isinstance(block, s.EmbeddedResourceContentBlock) else block
        source = getattr(embedded, "uri", None) or ""
        path = self._paths.file_of(source) if source.startswith("file:") else None
        match block:
            case s.TextContentBlock():
                return block.text, None
            case s.ResourceContentBlock():  # as a mention, so that the rules for those hold
                is_file = block.uri.startswith("file:")
                return f'@"{self._paths.label(block.uri)}"' if is_file else block.uri, None
            case s.EmbeddedResourceContentBlock(
                resource=s.TextResourceContents(uri=uri, text=text)
            ):
                label = self._paths.label(uri)
                return label, self._agent.attachment(label, text, path)
            case (
                s.ImageContentBlock(data=data)
                | s.EmbeddedResourceContentBlock(resource=s.BlobResourceContents(blob=data))
            ):
                with suppress(ValueError):
                    return "[image]", self._agent.attachment(
                        path or "pasted", base64.b64decode(data), path
                    )
        raise SkeinError("A message can hold text, files, and PNG, JPEG, GIF or WebP images.")

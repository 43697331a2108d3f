"""The one loop: ask the core for an effect, perform it, append what happened, and ask again."""

import base64
import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, assert_never

import anyio
from attrs import evolve
from msgspec.structs import replace

from skein_core import events as e
from skein_core import prompts
from skein_core.arguments import ArgumentError
from skein_core.clips import limit
from skein_core.cures import Cure
from skein_core.rules import effects
from skein_core.rules.decider import decide
from skein_core.state import Unit
from skein_core.tape.messages import Tape
from skein_core.tape.render import Renderer
from skein_core.transitions import COMMANDS, READING, WRITES
from skein_runtime import probe
from skein_runtime.diagnostics import log
from skein_runtime.disk import real_path
from skein_runtime.errors import SkeinError
from skein_runtime.evidence.checker import CHECK_TIMEOUT, Checker
from skein_runtime.evidence.protection import Protection
from skein_runtime.extensions.loader import Extensions
from skein_runtime.inbox import can_be_steered
from skein_runtime.live import Live, Masked
from skein_runtime.model import Model, ModelError
from skein_runtime.store.blobs import Blobs
from skein_runtime.store.journal import Journal
from skein_runtime.tools import bash
from skein_runtime.tools.tool import Context, Refusal, Tool
from skein_runtime.workspace import Workspace

if TYPE_CHECKING:
    from skein_runtime.project.automation import Automation, Ruling

INTERRUPTED = "The user interrupted the work."
GIVEN_UP = "The user gave up the work."
CHECK_HAS_TO_WAIT = f"The check cannot run while the mode is read only. {Cure.OTHER_MODE}."

in_thread = partial(anyio.to_thread.run_sync, abandon_on_cancel=True)


class User(Protocol):
    """Whoever can be asked. Without one, approvals are refused and the model decides alone."""

    async def approve(self, question: e.ApprovalAsked) -> e.ApprovalAnswered: ...

    async def answer(self, question: str) -> str | None:
        """None leaves the decision to the model."""


class Driver:
    def __init__(
        self,
        journal: Journal,
        workspace: Workspace,
        extensions: Extensions,
        model: Model,
        user: User | None,
        tell: Callable[[e.Record | Live], None],
    ) -> None:
        self.journal, self.workspace = journal, workspace
        self.model, self.user = model, user
        self.tools: dict[str, Tool] = {}
        self._extensions = extensions
        self.blobs = Blobs(journal.folder / "blobs")
        self.inbox: deque[e.UserSaid] = deque()  # messages that wait for the next turn
        self.interruption: e.Halted | None = None
        # A record in the middle of a model call would seem to have been on that call's tape.
        self.held: deque[e.UserRan] = deque()  # for the start of the next step
        self.automation: Automation | None = None  # where the set-up has hooks or formatters
        self._tell = tell
        self._render = Renderer()
        self._scope: anyio.CancelScope | None = None
        self.live = Masked(workspace.secrets, tell)
        self.checker = Checker(workspace, self.append, self.live)

    def append(self, *events: e.Record) -> None:
        for event in events:
            self._tell(self.journal.append(event))

    def close(self) -> None:
        if self.automation:
            self.automation.hooks.close()
        self.journal.close()

    def record_mode(self) -> None:
        """The user can switch at any moment. The journal says so before anything acts on it."""
        config, mode = self.journal.state.config, self.workspace.permissions.mode
        if config.mode not in (None, mode):
            self.append(replace(config, mode=mode))

    def interrupt(self, for_good: bool = False) -> None:
        unit = self.journal.state.unit
        if not (unit and unit.halt):  # a unit that is halting must take its last checkpoint
            reason = GIVEN_UP if for_good else INTERRUPTED
            self.interruption = e.Halted("interrupted", reason, resumable=not for_good)
            if self._scope:
                self._scope.cancel()

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        try:
            with anyio.CancelScope() as self._scope:
                yield
        finally:
            self._scope = None

    async def step(self) -> bool:
        """Perform one effect. False once there is nothing more to do."""
        self.record_mode()
        while self.held:
            self.append(self.held.popleft())
        unit = self.journal.state.unit
        if self.automation and (halt := self.automation.take_halt()):
            self.interruption = self.interruption or halt
        if self.interruption and unit and not unit.ended:
            self.append(self.interruption)
            self.interruption = None
        effect = decide(self.journal.state, self._render)
        if isinstance(effect, effects.CallModel) and self.inbox and can_be_steered(unit):
            await self.admit()
        elif isinstance(effect, effects.Done):
            return False
        else:
            log.debug("effect", kind=type(effect).__name__, after=self.journal.state.seq)
            with self.interruptible():
                await self._perform(effect)
        return True

    async def admit(self) -> None:
        """Give the unit the next message, unless a hook refuses it."""
        refusal = None
        if self.automation:
            with self.interruptible():
                refusal = await self.automation.screen(self.inbox)
        if refusal:
            self.append(e.Warned(refusal))
        elif self.inbox and not (self.automation and self.interruption):
            self.append(self.inbox.popleft())

    async def _perform(self, effect: effects.Effect) -> None:
        match effect:
            case effects.Append():
                self.append(*effect.events)
            case effects.CallModel():
                await self._call_model(effect.tape)
                if self.automation:
                    await self.automation.after_reply()
            case effects.RunTool():
                await self._run_tool(effect, self.tools[effect.name])
            # A run that fails only because it cannot write must not count as evidence.
            case effects.RunCheckCall() if self._read_only:
                arguments = effect.shell.arguments | {"timeout": CHECK_TIMEOUT}
                await self._run_tool(evolve(effect.shell, arguments=arguments), bash.BASH)
            case effects.RunCheck() | effects.RunTrial() if self._read_only:
                self.append(e.Halted("stopped", CHECK_HAS_TO_WAIT))
            case effects.RunCheckCall():
                tool = evolve(bash.BASH, run=partial(self._call_check, effect))
                await self._run_tool(effect.shell, tool)
            case effects.RunCheck():
                await self._run_check(effect)
            case effects.Compare():
                await self.checker.compare(self.journal.state.config, self._unit, effect)
            case effects.RunTrial():
                await self.checker.trial(self._unit, effect)
            case effects.AskApproval():
                await self._ask_approval(effect.question)
            case effects.AskUser():
                await self._ask_user(effect.question)
            case effects.Probe():
                self.append(e.Probed(await probe.describe(self.workspace, effect.read_only)))
            case effects.TakeCheckpoint():
                await self._checkpoint()
            case effects.Done():
                pass
            case _:
                assert_never(effect)

    async def _call_model(self, tape: Tape) -> None:
        config, started = self.journal.state.config, time.monotonic()

        def record(call: e.ModelReplied | e.ModelFailed) -> None:
            self.live.flush()
            seconds = round(time.monotonic() - started, 3)
            who = {"provider": config.provider, "model": config.model}
            self.append(replace(call, tape=tape.digest, size=tape.size, seconds=seconds, **who))

        try:
            record(await self.model.reply(with_images(tape, self.blobs), self.live.emit))
        except ModelError as error:
            paid = error.unused or e.ModelReplied(cost=0.0)
            record(e.ModelFailed(error.kind, str(error), error.window, paid.usage, paid.cost))
            log.info("model failed", kind=error.kind, message=str(error))
        except anyio.get_cancelled_exc_class():
            record(e.ModelFailed("interrupted", INTERRUPTED))
            raise

    async def _run_tool(self, call: effects.RunTool, tool: Tool) -> None:
        mode = self.workspace.permissions.mode
        call = evolve(call, read_only=True) if self._read_only else call
        context, shell = self._context(call), self.workspace.shell
        as_check = call.name != tool.spec.name

        def observe(result: e.Observed) -> None:
            self.live.flush()
            result = replace(result, tool=call.name, subject=call.subject)
            self.append(result, *self._extensions.after_result(result, context.records))

        ruling = await self.automation.before(call, tool) if self.automation else None
        if ruling and ruling.refusal:
            return observe(e.Observed(ruling.refusal, "refused"))
        call = ruling.call if ruling else call
        if tool.spec.group in WRITES and self._protected(call):
            return observe(e.Observed(prompts.IS_PROTECTED.format(path=call.subject), "refused"))
        if self._read_only and tool.spec.group not in READING:
            return observe(e.Observed(prompts.IS_READ_ONLY, "refused"))
        if not call.approved or self._read_only:  # which refuses what it cannot confine
            # Judging can take seconds, so it gets a thread, except where everything is allowed.
            quick = self.workspace.permissions.yes and not call.read_only
            judge = partial(tool.judge, call.arguments, context)
            try:
                question = judge() if quick else await in_thread(judge)
            except Exception as error:
                return observe(_failure(error))
            if (question := _with_hooks(question, ruling)) and not call.approved:
                return self.append(replace(question, tool=call.name) if as_check else question)
        if call.resumes and (call.name != "bash" or not await self._only_reads(call)):
            return self.append(e.Resumed(takes_over=True))
        may_write = not call.resumes and await self._before_writing(call, tool.spec.group)
        if self.workspace.permissions.mode != mode:  # switched meanwhile, so it is judged anew
            return None
        may_write |= bool(self.automation and self.automation.may_change_files(call, tool))
        self.append(e.ActionStarted(call.name, call.subject, may_write, as_check))
        shell.partial = ""
        try:
            result = await tool.run(call.arguments, context)
        except Exception as error:
            result = _failure(error)
        except anyio.get_cancelled_exc_class():
            text = prompts.INTERRUPTED.format(output=shell.partial).strip()
            observe(e.Observed(text, "interrupted"))
            raise
        try:
            if self.automation:
                result = await self.automation.after(call, tool, result, context)
        finally:  # an interruption of a formatter must not lose the edit's result
            observe(result)

    async def _before_writing(self, call: effects.RunTool, group: str) -> bool:
        """Whether the call may change any file. Reading never waits for the first checkpoint."""
        command = group in COMMANDS
        if not (command or group in WRITES) or self._unit.checkpointed:
            return command
        if call.read_only and command:
            return False
        if call.name == "bash" and await self._only_reads(call):
            return False
        await self._first_checkpoint()
        return command

    async def _only_reads(self, call: effects.RunTool) -> bool:
        return await in_thread(self.workspace.permissions.only_reads, call.subject)

    async def _first_checkpoint(self) -> None:
        if not (self._unit.checkpointed or self._unit.is_session_agent):
            await self._checkpoint()

    async def _checkpoint(self) -> None:
        records = list(self._unit.records)
        self.append(*await self.workspace.checkpoints.take(records, self.live.saving))

    def _protected(self, call: effects.RunTool) -> bool:
        root, globs = self.workspace.root, self.journal.state.config.protect
        if not globs:
            return False
        path = root / os.path.expanduser(call.subject)
        places = (Path(os.path.normpath(path)), real_path(path))  # by its name, or through a link
        names = (os.path.relpath(place, root) for place in places if place.is_relative_to(root))
        return any(map(Protection(root, globs).covers, names))

    async def _run_check(self, run: effects.RunCheck) -> None:
        mode = self.workspace.permissions.mode
        try:
            if not run.approved and (question := await self._judge_check(run.check.command)):
                return self.append(replace(question, tool="check"))
        except Refusal as refusal:
            return self.append(e.CheckChosen(None), e.Noted("check", str(refusal)))
        await self._first_checkpoint()
        if self.workspace.permissions.mode == mode:
            await self.checker.run(self._unit, run)

    async def _judge_check(self, command: str) -> e.ApprovalAsked | None:
        """One that the model or a plan chose is judged as a command is."""
        permissions = self.workspace.permissions
        call = effects.RunTool("check", {"command": command}, command, False, False, False)
        ruling = await self.automation.before(call, bash.BASH) if self.automation else None
        if ruling and ruling.refusal:
            raise Refusal(ruling.refusal)
        await in_thread(permissions.denials.check_command, command)
        unasked = self.workspace.shell.confines and permissions.mode != "ask-edits"
        question = None if unasked else await in_thread(permissions.for_command, command)
        return _with_hooks(question, ruling)

    async def _call_check(
        self, call: effects.RunCheckCall, _: object, context: Context
    ) -> e.Observed:
        return await self.checker.call(self.journal.state, call, context)

    async def _ask_approval(self, question: e.ApprovalAsked) -> None:
        if self.automation and self.user:
            await self.automation.hooks.on_question(question)
        answer = await self.user.approve(question) if self.user else e.ApprovalAnswered("nobody")
        self.append(answer)
        if answer.answer == "always":
            try:
                self.workspace.permissions.remember(question.rules)
            except SkeinError as error:
                self.append(e.Warned(f"The rule holds only until Skein ends. {error}"))

    async def _ask_user(self, question: str) -> None:
        answer = await self.user.answer(question) if self.user else None
        text = answer or prompts.NOBODY_ANSWERS
        self.append(e.Observed(text, "ok", "ask", question, keep=bool(answer)))

    def _context(self, call: effects.RunTool) -> Context:
        workspace = self.workspace
        return Context(
            root=workspace.root,
            permissions=workspace.permissions,
            shell=workspace.shell,
            blobs=self.blobs,
            secrets=workspace.secrets,
            records=self._known_records(),
            may_edit=call.may_edit,
            read_only=call.read_only,
            limit=limit(self.journal.state),
            show=self.live.show,
        )

    @property
    def _read_only(self) -> bool:
        return self.workspace.permissions.mode == "read-only"

    @property
    def _unit(self) -> Unit:
        assert self.journal.state.unit, "effects are only for a unit"
        return self.journal.state.unit

    def _known_records(self) -> list[e.Record]:
        """The unit's own, and those of earlier units that the model still has on its tape."""
        state = self.journal.state
        start = min(state.thread.cut, state.unit.opened) if state.thread and state.unit else 1
        return self.journal.records[start - 1 :]


def _with_hooks(
    question: e.ApprovalAsked | None, ruling: "Ruling | None"
) -> e.ApprovalAsked | None:
    if ruling and ruling.question:
        return replace(ruling.question, diff=question.diff if question else "")
    return None if ruling and ruling.allows else question


def _failure(error: Exception) -> e.Observed:
    """An exception in a tool becomes its result, so that the session goes on."""
    if isinstance(error, Refusal | ArgumentError):
        return e.Observed(str(error), "refused")
    log.info("tool failed", exc_info=error)
    return e.Observed(f"{type(error).__name__}: {error}", "error")


def with_images(tape: Tape, blobs: Blobs) -> Tape:
    """The tape with the bytes of its images, ready to be sent."""
    urls = {}
    for image in (image for message in tape.messages for image in message.images):
        try:
            content = base64.b64encode(blobs.get(image.digest)).decode()
        except OSError as error:
            raise ModelError("rejected", f"The image {image.name} is gone: {error}") from None
        urls[image.digest] = f"data:{image.media_type};base64,{content}"
    return evolve(tape, image_urls=urls) if urls else tape

"""The one loop: ask the core for an effect, perform it, append what happened, and ask again."""

import base64
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Protocol, assert_never

import anyio
from attrs import evolve
from msgspec.structs import replace

from skein_core import events as e
from skein_core import prompts
from skein_core.rules import checks, effects, proof
from skein_core.rules.decider import decide
from skein_core.tape.messages import Tape
from skein_core.tape.render import Renderer
from skein_runtime import probe
from skein_runtime.actions import Actions
from skein_runtime.diagnostics import log
from skein_runtime.errors import SkeinError
from skein_runtime.extensions.loader import Extensions
from skein_runtime.inbox import can_be_steered
from skein_runtime.live import Live, Masked
from skein_runtime.model import Model, ModelError
from skein_runtime.store.blobs import Blobs
from skein_runtime.store.journal import Journal
from skein_runtime.workspace import Workspace

INTERRUPTED = "The user interrupted the work."
CRASHED = "Skein ended while the task was at work."
GIVEN_UP = "The user gave up the work."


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
        attempts: Callable[[effects.OfAttempts], Awaitable[None]] | None,
    ) -> None:
        self.journal, self.workspace = journal, workspace
        self.model, self.user = model, user
        self.inbox: deque[e.UserSaid] = deque()  # messages that wait for the next turn
        self.interruption: e.Halted | None = None
        self.needs_evidence = False  # so an interruption pauses the trials, and does not end them
        # A record in the middle of a model call would seem to have been on that call's tape.
        self.held: deque[e.UserRan] = deque()  # for the start of the next step
        self._tell, self._attempts = tell, attempts
        self._render = Renderer()
        self._scope: anyio.CancelScope | None = None
        self.live = Masked(workspace.secrets, tell)
        self.actions = Actions(journal, workspace, extensions, self.append, self.live)

    def append(self, *events: e.Record) -> None:
        for event in events:
            self.workspace.secret_search.before_recording(event)
            self._tell(self.journal.append(event))

    def close(self) -> None:
        if self.actions.automation:
            self.actions.automation.hooks.close()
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

    def deliver(self, message: e.UserSaid) -> None:
        """A message waits for the model's next turn, but never for a trial."""
        self.inbox.append(message)
        if self._scope and self._has_trials_to_stop():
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
        if self.actions.automation and (halt := self.actions.automation.take_halt()):
            self.interruption = self.interruption or halt
        is_impatient = self.inbox or (self.interruption and self.interruption.resumable)
        if is_impatient and self._has_trials_to_stop():
            self.append(e.TrialsStopped())
        if self.interruption and unit and not unit.ended and not self._is_about_to_end():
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

    def _has_trials_to_stop(self) -> bool:
        unit = self.journal.state.unit
        if unit is None or self.needs_evidence:
            return False
        return proof.is_weighing(unit) and not checks.were_trials_stopped(unit)

    def _is_about_to_end(self) -> bool:
        """An interruption of the trials lets the unit end, with the verdict that is known."""
        state = self.journal.state
        if not (state.unit and checks.were_trials_stopped(state.unit)):
            return False
        quick = effects.Append | effects.Compare | effects.TakeCheckpoint
        return isinstance(decide(state, self._render), quick)

    async def admit(self) -> None:
        """Give the unit the next message, unless a hook refuses it."""
        refusal = None
        if self.actions.automation:
            with self.interruptible():
                refusal = await self.actions.automation.screen(self.inbox)
        if refusal:
            self.append(e.Warned(refusal))
        elif self.inbox and not (self.actions.automation and self.interruption):
            self.append(self.inbox.popleft())

    async def _perform(self, effect: effects.Effect) -> None:
        match effect:
            case effects.Append():
                self.append(*effect.events)
            case effects.CallModel():
                await self._call_model(effect.tape)
                if self.actions.automation:
                    await self.actions.automation.after_reply()
            case (
                effects.RunTool()
                | effects.RunCheckCall()
                | effects.RunCheck()
                | effects.Compare()
                | effects.RunTrial()
                | effects.Inspect()
                | effects.TakeCheckpoint()
            ):
                await self.actions.perform(effect)
            case effects.RunAttempts() | effects.CrossTest() | effects.ApplyAttempt():
                assert self._attempts, "a child makes no attempts"
                await self._attempts(effect)
            case effects.AskApproval():
                await self._ask_approval(effect.question)
            case effects.AskUser():
                await self._ask_user(effect.question)
            case effects.Probe():
                note = await probe.describe(self.workspace, effect.read_only)
                self.append(e.Probed(f"{note}\n{self.workspace.note}".rstrip()))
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
            record(await self.model.reply(with_images(tape, self.actions.blobs), self.live.emit))
        except ModelError as error:
            paid = error.unused or e.ModelReplied(cost=0.0)
            failed = e.ModelFailed(error.kind, str(error), error.window, paid.usage, paid.cost)
            record(replace(failed, cause=error.cause, tool=error.tool))
            log.info("model failed", kind=error.kind, message=str(error))
        except anyio.get_cancelled_exc_class():
            record(e.ModelFailed("interrupted", INTERRUPTED))
            raise

    async def _ask_approval(self, question: e.ApprovalAsked) -> None:
        if self.actions.automation and self.user:
            await self.actions.automation.hooks.on_question(question)
        answer = await self.user.approve(question) if self.user else e.ApprovalAnswered("nobody")
        self.append(answer)
        if answer.answer == "always":
            try:
                self.workspace.permissions.remember(question.rules)
            except SkeinError as error:
                self.append(e.Warned(f"The rule holds only until Skein ends. {error}"))

    async def _ask_user(self, question: str) -> None:
        answer = (await self.user.answer(question) if self.user else None) or ""
        text = answer or prompts.NOBODY_ANSWERS
        self.append(e.Observed(text, "ok", "ask", question, keep=bool(answer), from_user=answer))


def with_images(tape: Tape, blobs: Blobs) -> Tape:
    """The tape with the bytes of its images, ready to be sent."""
    urls = {}
    for image in (image for message in tape.messages for image in message.images):
        try:
            content = base64.b64encode(blobs.get(image.digest)).decode()
        except OSError as error:
            problem = f"The image {image.name} is gone: {error}"
            raise ModelError("rejected", problem, cause="image") from None
        urls[image.digest] = f"data:{image.media_type};base64,{content}"
    return evolve(tape, image_urls=urls) if urls else tape

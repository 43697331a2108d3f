"""From the messages that wait to the driver's steps: hooks, and what becomes of unfinished work."""

from collections.abc import AsyncIterator, Iterable

from msgspec.structs import replace

from skein_core import events as e
from skein_core import prompts
from skein_core.rules.decider import decide
from skein_core.rules.effects import Done
from skein_core.state import Unit, user_check
from skein_core.transitions import CHECK_AGAIN, OPERATIONS
from skein_runtime.attachments.contents import mentioned
from skein_runtime.configuration import configure
from skein_runtime.driver import CRASHED
from skein_runtime.engine import Engine
from skein_runtime.errors import SkeinError
from skein_runtime.inbox import Impact, check_message, checked_attempts, impact

NEW_MESSAGE = "The user sent a new message."
NOT_SCREENED = "The message was not sent: you interrupted before its hooks had finished."
NOTHING_TO_VERIFY = "This session has changed no file, so there is nothing to verify."
NO_CHECK = "There is no check to verify the changes by. Give one with /check."
STILL_OPEN = "Some work was cut short. /resume it or /cancel it first."


class Intake:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._is_starting = False  # the work is being set up for the first waiting message
        self._to_verify: e.UnitOpened | None = None

    def send(
        self,
        text: str,
        *,
        operation: str | None = None,
        request: str = "",
        attach: Iterable[e.Attachment] = (),
        attempts: int | e.Attempts | None = None,
    ) -> None:
        """Leave a message, with the skill, the command and the files that it names."""
        engine, from_file = self._engine, ""
        check_message(text, operation)
        attempts = None if attempts is None else checked_attempts(attempts)
        engine.append()
        if called := engine.extensions.invoke(text):
            text, from_file = called.message, called.mentioning
            attach = [called.attachment, *attach]
            engine.append(*called.warnings)
        attached, warnings = mentioned(text, engine.workspace, engine.blobs, from_file)
        engine.append(*warnings)
        message = e.UserSaid(text, (*attach, *attached), operation, request, attempts=attempts)
        engine.driver.deliver(message)

    def take_back(self) -> str | None:
        """Remove the message that would be read last, and return its text."""
        engine = self._engine
        if engine.queued:
            return engine.queued.pop(-1).text
        spoken_for = 1 if engine.working and self._is_starting else 0
        return engine.waiting.pop().text if len(engine.waiting) > spoken_for else None

    def ask_to_verify(self) -> None:
        engine = self._engine
        if engine.unfinished:
            raise SkeinError(STILL_OPEN)
        changing = [r.unit for r in engine.records if isinstance(r, e.Checkpointed) and r.changed]
        if not changing:
            raise SkeinError(NOTHING_TO_VERIFY)
        ran = (r.check for r in reversed(engine.records) if isinstance(r, e.CheckFinished))
        own = (e.Check(check.command, "model") for check in ran if check.by != "user")
        if not (check := self._as_check(engine.current_check) or next(own, None)):
            raise SkeinError(NO_CHECK)
        self._to_verify = e.UnitOpened(CHECK_AGAIN, prompts.VERIFY, check, since=changing[0])

    async def work(self) -> None:
        async for _ in self.steps():
            pass

    async def steps(self) -> AsyncIterator[bool]:
        """Gives True after each step, until the work is done or cut short."""
        engine, steps = self._engine, self._steps()
        engine.driver.interruption = None
        while True:
            engine.working = True
            try:
                with engine.in_use():
                    if not await anext(steps, False):
                        return
            finally:
                engine.working = False
            yield True

    async def _steps(self) -> AsyncIterator[bool]:
        engine, driver, waiting = self._engine, self._engine.driver, self._engine.waiting
        opened, self._to_verify = self._to_verify, None
        if opened or (
            not engine.choices.in_dialogue and not waiting and (opened := await self._outdated())
        ):
            await self._check_again(opened)
            while await driver.step():
                yield True
            if not waiting:
                return
        while waiting or engine.state.unit:
            await self._start()
            while await driver.step():
                yield True
            if (unit := engine.unfinished) and unit is engine.state.unit:  # it was cut short
                while not unit.is_session_agent and self._next_impact() in ("pauses", "steers"):
                    if driver.actions.automation and driver.interruption:
                        break
                    await driver.admit()  # it waits in the journal, which outlives Skein
                return
            if engine.queued and not (waiting or engine.unfinished or driver.interruption):
                later = engine.queued.pop(0)
                self.send(later.text, operation=later.operation)
            if not waiting:
                return

    async def _start(self) -> None:
        engine, driver, waiting = self._engine, self._engine.driver, self._engine.waiting
        self._is_starting = bool(waiting)
        if self._next_impact() == "replaces":
            await engine.wind_up(NEW_MESSAGE, resumable=False)
        elif waiting and engine.unfinished and engine.unfinished.reply:  # drop its open calls
            await engine.wind_up(NEW_MESSAGE, resumable=True)
        unscreened = bool(waiting)
        with driver.interruptible():  # the unit then halts at its first step
            await configure(self._engine)
            if (hooks := driver.actions.automation) and (refusal := await hooks.screen(waiting)):
                raise SkeinError(refusal)
            unscreened = False
        if unscreened and engine.setup.screens_messages:
            waiting.popleft()
            raise SkeinError(NOT_SCREENED)
        if (unit := engine.unfinished) and self._next_impact() == "pauses":
            if not unit.ended:
                await engine.wind_up(CRASHED, resumable=True)
            waiting[0] = replace(waiting[0], beside_unit=True)
        elif unit:
            self._resume(unit)
        if waiting:
            engine.append(waiting.popleft())
        self._is_starting = False

    async def _outdated(self) -> e.UnitOpened | None:
        """A finished unit's verdict is repeated only while it speaks for the files as they are."""
        engine, unit = self._engine, self._engine.state.unit
        if unit is None or engine.unfinished or decide(engine.state) != Done():
            return None
        if unit.ranked and not unit.ranked.winner:  # no file is its work, so none can mend that
            return None
        if not (check := self._as_check(engine.choices.check) or unit.check):
            return None
        same = check == unit.check and unit.files.fingerprint
        if same and unit.files.fingerprint == await engine.workspace.checkpoints.fingerprint():
            return None
        return e.UnitOpened(
            CHECK_AGAIN, unit.request, check, since=unit.origin.first_covered or unit.number
        )

    async def _check_again(self, unit: e.UnitOpened) -> None:
        await configure(self._engine)
        (state,) = OPERATIONS[CHECK_AGAIN].first
        closed = e.StateClosed(state, prompts.CHECKED_AGAIN, "engine")
        self._engine.append(unit, e.StateOpened(state), closed)

    def _as_check(self, command: str | None) -> e.Check | None:
        return e.Check(self._engine.workspace.secrets.mask(command), "user") if command else None

    def _next_impact(self) -> Impact | None:
        engine = self._engine
        if not (engine.waiting and engine.unfinished):
            return None
        answers_first = engine.choices.in_dialogue and not engine.options.strict
        return impact(engine.waiting[0], engine.unfinished, answers_first)

    def _resume(self, unit: Unit) -> None:
        self._engine.append(e.Resumed())
        check = user_check(self._engine.state.config, OPERATIONS[unit.operation].changes_files)
        if check and check != unit.check and unit.origin.plan_item is None:
            self._engine.append(e.CheckChosen(check))

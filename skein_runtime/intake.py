"""From the messages that wait to the driver's steps: hooks, and what becomes of unfinished work."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from skein_core import events as e
from skein_core import prompts
from skein_core.rules.decider import decide
from skein_core.rules.effects import Done
from skein_core.state import Unit, user_check
from skein_core.transitions import CHECK_AGAIN, OPERATIONS
from skein_runtime.errors import SkeinError
from skein_runtime.inbox import Impact, impact

if TYPE_CHECKING:
    from skein_runtime.agent import Agent

CRASHED = "Skein ended while the unit was at work."
NEW_MESSAGE = "The user sent a new message."
NOT_SCREENED = "The message was not sent: you interrupted before its hooks had finished."
NOTHING_TO_VERIFY = "This session has changed no file, so there is nothing to verify."
NO_CHECK = "There is no check to verify the changes by. Give one with /check."
STILL_OPEN = "Some work was cut short. /resume it or /cancel it first."


class Intake:
    """`configure` records the model, the tools and the options as they are now."""

    def __init__(self, agent: "Agent", configure: Callable[[], Awaitable[None]]) -> None:
        self._agent, self._configure = agent, configure
        self.starting = False  # the work is being set up for the first waiting message
        self._to_verify: e.UnitOpened | None = None

    def ask_to_verify(self) -> None:
        agent = self._agent
        if agent.unfinished:
            raise SkeinError(STILL_OPEN)
        changing = [r.unit for r in agent.records if isinstance(r, e.Checkpointed) and r.changed]
        if not changing:
            raise SkeinError(NOTHING_TO_VERIFY)
        ran = (r.check for r in reversed(agent.records) if isinstance(r, e.CheckFinished))
        own = (e.Check(check.command, "model") for check in ran if check.by != "user")
        if not (check := self._as_check(agent.check or agent.default_check) or next(own, None)):
            raise SkeinError(NO_CHECK)
        self._to_verify = e.UnitOpened(CHECK_AGAIN, prompts.VERIFY, check, since=changing[0])

    async def steps(self) -> AsyncIterator[bool]:
        agent, driver, waiting = self._agent, self._agent.driver, self._agent.waiting
        opened, self._to_verify = self._to_verify, None
        if opened or (agent.check_always and not waiting and (opened := await self._outdated())):
            await self._check_again(opened)
            while await driver.step():
                yield True
            if not waiting:
                return
        while waiting or agent.state.unit:
            await self._start()
            while await driver.step():
                yield True
            if (unit := agent.unfinished) and unit is agent.state.unit:  # it was cut short
                while not unit.is_session_agent and self._next_impact() in ("pauses", "steers"):
                    if driver.actions.automation and driver.interruption:
                        break
                    await driver.admit()  # it waits in the journal, which outlives Skein
                return
            if agent.queued and not (waiting or agent.unfinished or driver.interruption):
                later = agent.queued.pop(0)
                agent.steer(later.text, operation=later.operation)
            if not waiting:
                return

    async def _start(self) -> None:
        agent, driver, waiting = self._agent, self._agent.driver, self._agent.waiting
        self.starting = bool(waiting)
        if self._next_impact() == "replaces":
            await agent.wind_up(NEW_MESSAGE, resumable=False)
        elif waiting and agent.unfinished and agent.unfinished.reply:  # drop its open calls
            await agent.wind_up(NEW_MESSAGE, resumable=True)
        unscreened = bool(waiting)
        with driver.interruptible():  # the unit then halts at its first step
            await self._configure()
            if (hooks := driver.actions.automation) and (refusal := await hooks.screen(waiting)):
                raise SkeinError(refusal)
            unscreened = False
        if unscreened and agent.setup.screens_messages:
            waiting.popleft()
            raise SkeinError(NOT_SCREENED)
        if (unit := agent.unfinished) and self._next_impact() == "pauses":
            if not unit.ended:
                await agent.wind_up(CRASHED, resumable=True)
            waiting[0] = replace(waiting[0], beside_unit=True)
        elif unit:
            self._resume(unit)
        if waiting:
            agent.append(waiting.popleft())
        self.starting = False

    async def _outdated(self) -> e.UnitOpened | None:
        """A finished unit's verdict is repeated only while it speaks for the files as they are."""
        agent, unit = self._agent, self._agent.state.unit
        if unit is None or agent.unfinished or decide(agent.state) != Done():
            return None
        if unit.ranked and not unit.ranked.winner:  # no file is its work, so none can mend that
            return None
        if not (check := self._as_check(agent.check) or unit.check):
            return None
        same = check == unit.check and unit.files.fingerprint
        if same and unit.files.fingerprint == await agent.workspace.checkpoints.fingerprint():
            return None
        return e.UnitOpened(
            CHECK_AGAIN, unit.request, check, since=unit.origin.first_covered or unit.number
        )

    async def _check_again(self, unit: e.UnitOpened) -> None:
        await self._configure()
        (state,) = OPERATIONS[CHECK_AGAIN].first
        closed = e.StateClosed(state, prompts.CHECKED_AGAIN, "engine")
        self._agent.append(unit, e.StateOpened(state), closed)

    def _as_check(self, command: str | None) -> e.Check | None:
        return e.Check(self._agent.workspace.secrets.mask(command), "user") if command else None

    def _next_impact(self) -> Impact | None:
        agent = self._agent
        if not (agent.waiting and agent.unfinished):
            return None
        return impact(agent.waiting[0], agent.unfinished, not (agent.check_always or agent.strict))

    def _resume(self, unit: Unit) -> None:
        self._agent.append(e.Resumed())
        check = user_check(self._agent.state.config, OPERATIONS[unit.operation].changes_files)
        if check and check != unit.check and unit.origin.plan_item is None:
            self._agent.append(e.CheckChosen(check))

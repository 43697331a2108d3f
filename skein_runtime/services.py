"""What a user can do with a session besides sending a message. Every frontend calls these."""

from __future__ import annotations

import os
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from msgspec.structs import replace

from skein_core import events as e
from skein_core import prompts
from skein_core.clips import one_line
from skein_core.journal import codec
from skein_core.journal.reading import SESSION_FILE
from skein_core.reducer import apply
from skein_core.rules.decider import decide
from skein_core.rules.effects import Append, TakeCheckpoint
from skein_core.state import Plan, State, Unit
from skein_core.transitions import FULL_OPERATION
from skein_runtime.agent import Agent
from skein_runtime.config.folders import existing_workspace
from skein_runtime.driver import GIVEN_UP
from skein_runtime.errors import SkeinError
from skein_runtime.evidence.checker import CHECK_TIMEOUT
from skein_runtime.inbox import CHOICES
from skein_runtime.intake import CRASHED
from skein_runtime.model import Model
from skein_runtime.shell.shell import CommandResult
from skein_runtime.store.journal import Journal

if TYPE_CHECKING:  # the first paint does without the history
    from skein_runtime.history import undo
    from skein_runtime.history.ledger import Direction


def units(agent: Agent) -> list[Unit]:
    found = [entry for entry in agent.state.dialogue if isinstance(entry, Unit)]
    return [unit for unit in (*found, agent.unfinished) if unit and not unit.is_session_agent]


async def plan_restore(agent: Agent, direction: Direction, unit: int | None) -> undo.Plan:
    from skein_runtime.history import undo

    if agent.unfinished and not agent.unfinished.ended:  # a crash left it with no checkpoint
        await agent.wind_up(CRASHED, resumable=True)
    snapshots = agent.workspace.checkpoints.snapshots
    return await undo.plan(direction, agent.records, snapshots, agent.folder, unit)


async def plan_stored_restore(
    journal: Journal, direction: Direction, unit: int | None, dry_run: bool = False
) -> undo.Plan:
    """As `plan_restore`, for a session that no agent has open. A dry run adds no record."""
    from skein_runtime.history import undo
    from skein_runtime.history.checkpoints import Checkpoints

    checkpoints, state = Checkpoints(existing_workspace(journal.state.root)), journal.state

    def add(event: e.Record) -> State:
        now = datetime.now(UTC)
        return apply(state, codec.stamp(state, event, now) if dry_run else journal.append(event))

    while (unit_at_work := state.unit) and not unit_at_work.ended:  # a crash left it so
        effect = decide(state) if unit_at_work.halt else Append(e.Halted("interrupted", CRASHED))
        assert isinstance(effect, Append | TakeCheckpoint), "a halting unit runs no model or tool"
        if isinstance(effect, TakeCheckpoint):
            effect = Append(*await checkpoints.take(unit_at_work, journal.folder))
        for event in effect.events:
            state = add(event)
    return await undo.plan(
        direction, list(state.records), checkpoints.snapshots, journal.folder, unit
    )


def restore(agent: Agent, plan: undo.Plan, partial: bool = False) -> e.Restored:
    """Carry out an undo or a redo. One in which every file was refused is not recorded."""

    def append(restored: e.Record) -> None:
        agent.append(replace(restored, partial=partial))

    return _restore(plan, agent.driver.journal, append)


def restore_stored(journal: Journal, plan: undo.Plan) -> e.Restored:
    """As `restore`, for a session that no agent has open."""
    return _restore(plan, journal, journal.append)


def _restore(plan: undo.Plan, journal: Journal, append: Callable[[e.Record], object]) -> e.Restored:
    if not os.access(file := journal.folder / SESSION_FILE, os.W_OK):
        raise SkeinError(f"{file} is read-only, so this cannot be recorded. No file was touched.")
    restored = plan.carry_out()
    if restored.paths or not restored.refused:
        try:
            append(restored)
        except SkeinError:
            raise SkeinError(
                f"The files of unit {plan.unit} were changed, but the journal in {journal.folder} "
                f"cannot be written. Mend that, and repeat the {plan.direction} to finish it."
            ) from None
    return restored


def rework(agent: Agent, correction: str) -> None:
    """Have the next `run` do the last unit again."""
    if not (earlier := units(agent)):
        raise SkeinError("No unit has run yet, so there is nothing to rework.")
    unit = earlier[-1]
    if any(said.choice for said in unit.origin.said):  # the request is that of the attempts
        unit = next(
            (each for each in reversed(earlier) if each.ranked and each.attempts.ended), unit
        )
    said = [r for r in (*unit.origin.said, *unit.context.kept) if isinstance(r, e.UserSaid)]
    lines = [unit.request]
    lines += [prompts.REWORK_SAID.format(text=r.text) for r in said if r.text not in unit.request]
    if unit.check:
        lines.append(prompts.REWORK_CHECK.format(command=unit.check.command))
    request = prompts.REWORK.format(request="\n".join(lines), correction=correction)
    operation = unit.operation if unit.operation in CHOICES else FULL_OPERATION
    agent.steer(correction, operation=operation, request=request)


def current_plan(agent: Agent) -> Plan:
    if agent.state.plan is None:
        raise SkeinError("There is no plan yet. /plan REQUEST makes one.")
    return agent.state.plan


async def start_plan(agent: Agent) -> None:
    """Have the next `run` work on the plan's open items."""
    plan = current_plan(agent)
    if plan.done == len(plan.items):
        raise SkeinError("Every item of the plan is done. /plan REQUEST makes a new one.")
    if agent.workspace.permissions.mode == "read-only":
        raise SkeinError("A plan cannot run while the mode is read only. /mode changes it.")
    if not (agent.unfinished and agent.unfinished.origin.plan_item is not None):
        await agent.wind_up("The user started the plan.", resumable=False)
        agent.append(e.PlanStarted())


async def give_up(agent: Agent) -> None:
    """End the unfinished unit for good, and drop the messages that wait for it."""
    agent.waiting.clear()
    agent.queued.replace(())
    if agent.working:
        agent.driver.interrupt(for_good=True)
    else:
        await agent.wind_up(GIVEN_UP, resumable=False)


def change_mode(agent: Agent, mode: e.Mode) -> None:
    """It holds from the next action on. One that is under way is not ended."""
    agent.workspace.permissions.mode = mode
    if not agent.working:  # or the driver records it, before its next step
        agent.driver.record_mode()


async def change_model(agent: Agent, model: Model) -> None:
    old, agent.model = agent.model, model
    await old.aclose()


async def run_users_command(
    agent: Agent, command: str, show_beside: Callable[[str], None]
) -> CommandResult:
    """While a unit works, the live output goes to `show_beside`, apart from the unit's."""
    shell, live, beside = agent.workspace.shell, agent.driver.live, agent.working
    try:
        show = show_beside if beside else live.show
        return await shell.run(
            command, timeout=CHECK_TIMEOUT, show=show, detachable=True, unconfined=True
        )
    finally:
        shell.partial = ""  # or the unit's next interrupted action would take it for its own
        if not beside:
            live.flush()


def record_users_command(agent: Agent, ran: e.UserRan) -> bool:
    """False where the record has to wait for the end of the unit's present step."""
    (agent.driver.held.append if agent.working else agent.append)(ran)
    return not agent.working


def send_to_background(agent: Agent) -> str:
    if (command := agent.workspace.shell.detach()) is None:
        raise SkeinError("No command runs that can go to the background. A check cannot.")
    return f"It goes on in the background: {one_line(command, 200)}"

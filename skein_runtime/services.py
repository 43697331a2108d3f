"""What a user can do with a session besides sending a message. Every frontend calls these."""

from pathlib import Path
from typing import Literal

from skein_core import events as e
from skein_core import prompts
from skein_core.state import Plan, Unit
from skein_runtime.agent import CRASHED, Agent
from skein_runtime.driver import CHECK_TIMEOUT, GIVEN_UP
from skein_runtime.errors import SkeinError
from skein_runtime.history import undo
from skein_runtime.model import Model, NoModel
from skein_runtime.store import sessions

Direction = Literal["undo", "redo"]


def units(agent: Agent) -> list[Unit]:
    found = [entry for entry in agent.state.dialogue if isinstance(entry, Unit)]
    return [unit for unit in (*found, agent.unfinished) if unit and not unit.is_session_agent]


async def restore(agent: Agent, direction: Direction) -> e.Restored:
    if agent.unfinished and not agent.unfinished.ended:  # a crash left it with no checkpoint
        await agent.wind_up(CRASHED, resumable=True)
    move = undo.undo if direction == "undo" else undo.redo
    restored = await move(agent.records, agent.workspace.checkpoints, agent.blobs)
    agent.append(restored)
    return restored


async def restore_stored(session: str | Path, direction: Direction) -> e.Restored:
    """As `restore`, for a session that nobody has open."""
    folder = sessions.folder_of(session)
    with Agent(NoModel(), sessions.workspace_of(folder) or ".", session=folder) as agent:
        return await restore(agent, direction)


def last_diff(agent: Agent) -> str | None:
    checkpoints = (r for r in reversed(agent.records) if isinstance(r, e.Checkpointed))
    return next((checkpoint.diff for checkpoint in checkpoints if checkpoint.diff), None)


def rework(agent: Agent, correction: str) -> None:
    """Have the next `run` do the last unit again."""
    if not (earlier := units(agent)):
        raise SkeinError("No unit has run yet, so there is nothing to rework.")
    unit = earlier[-1]
    said = [r for r in (*unit.said, *unit.kept) if isinstance(r, e.UserSaid)]
    lines = [unit.request]
    lines += [prompts.REWORK_SAID.format(text=r.text) for r in said if r.text not in unit.request]
    if unit.check:
        lines.append(prompts.REWORK_CHECK.format(command=unit.check.command))
    request = prompts.REWORK.format(request="\n".join(lines), correction=correction)
    agent.steer(correction, operation=unit.operation, request=request)


def current_plan(agent: Agent) -> Plan:
    if agent.state.plan is None:
        raise SkeinError("There is no plan yet. /plan REQUEST makes one.")
    return agent.state.plan


async def start_plan(agent: Agent) -> None:
    """Have the next `run` work on the plan's open items."""
    plan = current_plan(agent)
    if plan.done == len(plan.items):
        raise SkeinError("Every item of the plan is done. /plan REQUEST makes a new one.")
    if not (agent.unfinished and agent.unfinished.item is not None):
        await agent.wind_up("The user started the plan.", resumable=False)
        agent.append(e.PlanStarted())


async def give_up(agent: Agent) -> None:
    """End the unfinished unit for good, and drop the messages that wait for it."""
    agent.waiting.clear()
    if agent.working:
        agent.driver.interrupt(for_good=True)
    else:
        await agent.wind_up(GIVEN_UP, resumable=False)


async def change_model(agent: Agent, model: Model) -> None:
    old, agent.model = agent.model, model
    await old.aclose()


async def run_users_command(agent: Agent, command: str) -> None:
    live = agent.driver.live
    ran = await agent.workspace.shell.run(command, timeout=CHECK_TIMEOUT, show=live.show)
    live.flush()
    agent.append(e.UserRan(command, ran.output, ran.exit_code))

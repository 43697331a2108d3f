"""What a user can do with the work besides sending a message, by a command or by a key."""

from collections.abc import Callable

from skein_core import events as e
from skein_core import prompts
from skein_core.clips import one_line
from skein_core.state import Plan, Unit
from skein_core.transitions import FULL_OPERATION
from skein_runtime.agent import Agent
from skein_runtime.driver import GIVEN_UP
from skein_runtime.errors import SkeinError
from skein_runtime.evidence.checker import CHECK_TIMEOUT
from skein_runtime.inbox import CHOICES
from skein_runtime.model import Model
from skein_runtime.shell.shell import CommandResult


def units(agent: Agent) -> list[Unit]:
    found = [entry for entry in agent.state.dialogue if isinstance(entry, Unit)]
    return [
        unit for unit in (*found, agent.engine.unfinished) if unit and not unit.is_session_agent
    ]


def rework(agent: Agent, correction: str) -> None:
    """Have the next `run` do the last unit again."""
    if not (earlier := units(agent)):
        raise SkeinError("No task has run yet, so there is nothing to rework.")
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


def checklist(plan: Plan) -> str:
    marks = ["x"] * plan.done + [">"] * plan.running + [" "] * len(plan.items)
    rows = enumerate(zip(marks, plan.items, strict=False), 1)
    return "\n".join(f"[{mark}] {n}. {one_line(item.title, 100)}" for n, (mark, item) in rows)


async def start_plan(agent: Agent) -> None:
    """Have the next `run` work on the plan's open items."""
    plan = current_plan(agent)
    if plan.done == len(plan.items):
        raise SkeinError("Every item of the plan is done. /plan REQUEST makes a new one.")
    if agent.mode == "read-only":
        raise SkeinError("A plan cannot run while the mode is read only. /mode changes it.")
    engine = agent.engine
    if not (engine.unfinished and engine.unfinished.origin.plan_item is not None):
        await engine.wind_up("The user started the plan.", resumable=False)
        engine.append(e.PlanStarted())


async def give_up(agent: Agent) -> None:
    """End the unfinished unit for good, and drop the messages that wait for it."""
    engine = agent.engine
    engine.waiting.clear()
    engine.queued.replace(())
    if agent.working:
        engine.driver.interrupt(for_good=True)
    else:
        await engine.wind_up(GIVEN_UP, resumable=False)


async def change_model(agent: Agent, model: Model) -> None:
    old, agent.model = agent.model, model
    await old.aclose()


async def run_users_command(
    agent: Agent, command: str, show_beside: Callable[[str], None]
) -> CommandResult:
    """While a unit works, the live output goes to `show_beside`, apart from the unit's."""
    shell, live, beside = agent.engine.workspace.shell, agent.engine.driver.live, agent.working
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
    (agent.engine.driver.held.append if agent.working else agent.engine.append)(ran)
    return not agent.working


def send_to_background(agent: Agent) -> str:
    if (command := agent.engine.workspace.shell.detach()) is None:
        raise SkeinError("No command runs that can go to the background. A check cannot.")
    return f"It goes on in the background: {one_line(command, 200)}"

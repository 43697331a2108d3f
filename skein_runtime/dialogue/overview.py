"""/help, /tasks and /status."""

from skein_core.analysis.attempt_table import progress
from skein_core.analysis.receipt import Spending
from skein_core.analysis.text import dollars
from skein_core.analysis.window import window_used
from skein_core.clips import one_line
from skein_core.rules import checks
from skein_core.state import Unit
from skein_runtime.agent import Agent
from skein_runtime.dialogue import controls
from skein_runtime.dialogue.slash import OTHER_INPUT, Dialogue, Response


async def list_commands(dialogue: Dialogue, _: str) -> Response:
    rows = [(f"{c.name} {c.argument}", c.summary) for c in dialogue.commands()]
    rows += OTHER_INPUT.items()
    return Response("\n".join(f"{usage:20} {one_line(summary, 100)}" for usage, summary in rows))


async def tasks(dialogue: Dialogue, _: str) -> Response:
    agent = dialogue.agent
    lines = [
        f"{unit.number:>3}  {unit.operation:14} {_progress(agent, unit):11} "
        + one_line(unit.request, 70)
        + (f" ({attempts})" if (attempts := progress(unit)) else "")
        for unit in controls.units(agent)
    ]
    if agent.state.plan:
        lines += ["", "Plan:", controls.checklist(agent.state.plan)]
    return Response("\n".join(lines) or "No task has run yet.")


async def status(dialogue: Dialogue, _: str) -> Response:
    """A row with nothing to say is left out."""
    agent, engine = dialogue.agent, dialogue.agent.engine
    info, spending, unit = await agent.model.info(), Spending.of(agent.records), engine.unfinished
    window, used = "an assumed" if info.window_is_assumed else "a", window_used(agent.state)
    rows = {
        "Session": agent.session,
        "Workspace": agent.root,
        "Model": f"{info.provider} / {info.name}, with {window} window of {info.window:,} tokens",
        "In use": used and f"{used:.0%} of the window. /context shows what fills it.",
        "Permission": engine.workspace.mode,
        "Check": engine.current_check,
        "Open task": unit and _open_task(agent, unit),
        "Tokens": spending.calls and spending,
        "Cost": spending.calls and spending.cost is not None and dollars(spending.cost),
    }
    return Response("\n".join(f"{label:11}{value}" for label, value in rows.items() if value))


def _open_task(agent: Agent, unit: Unit) -> str:
    name = "your last message" if unit.is_session_agent else f"{unit.number} ({unit.operation})"
    return f"{name}, {_progress(agent, unit)}"


def _progress(agent: Agent, unit: Unit) -> str:
    return "working" if agent.working and not unit.ended else checks.ending(unit).headline

"""The steps that the engine takes by itself, so that the protocol costs no model calls.

The journal gets the same units, states and moves as in strict mode, where the model is asked.
"""

import re

from skein_core import events as e
from skein_core import prompts
from skein_core.evidence.untestable import has_something_to_test
from skein_core.rules import checks, proof, sending_back
from skein_core.rules.controls import CONTROLS, close, open_unit
from skein_core.rules.effects import Append, Effect
from skein_core.state import State, Unit, Visit
from skein_core.transitions import (
    COMMANDS,
    FULL_OPERATION,
    IMPLIED_OPERATIONS,
    OPERATIONS,
    STATES,
    WRITES,
    successors,
)

_OPTION = re.compile(r"\s*([-*•]|\(?\w[.)])\s")


def before_call(state: State, unit: Unit, visit: Visit, tool: e.ToolSpec) -> Effect | None:
    """The step that a call implies. The call then runs in the unit or state that it leads to."""
    row = STATES[visit.state]
    if unit.is_session_agent:
        return _from_the_dialogue(state, unit, tool) if FULL_OPERATION in row.tools else None
    if tool.group in WRITES and row.on_edit:
        return Append(close(unit, "", by="engine"))
    if row.tools and (wanted := IMPLIED_OPERATIONS.get(tool.group)):
        if wanted != unit.operation and _can_hand_over(unit, visit, tool, wanted):
            stop = prompts.HANDED_OVER.format(operation=wanted)
            return Append(e.Escalated(wanted), close(unit, stop, by="engine"))
        if tool.group not in row.tools and tool.group != "outline":
            return Append(e.Accepted(tool.name, prompts.UNIT_IS_OPEN))
    return None


def _from_the_dialogue(state: State, unit: Unit, tool: e.ToolSpec) -> Effect | None:
    if state.paused:
        return _beside_a_paused_unit(state.paused, tool)
    if tool.group in STATES[unit.visits[-1].state].tools | {"submit_plan"}:
        return None
    if tool.group == "reading" and tool.name in CONTROLS:
        return None  # it needs only the journal, or the user
    operation = IMPLIED_OPERATIONS.get(tool.group, FULL_OPERATION)
    chosen = tool.group in IMPLIED_OPERATIONS or tool.group == "move"
    return Append(open_unit(state, operation, unit.request, chosen))


def _beside_a_paused_unit(paused: Unit, tool: e.ToolSpec) -> Effect | None:
    """A command resumes the unit only as it starts, since it may only read, or be declined."""
    if tool.group in OPERATIONS and not OPERATIONS[tool.group].changes_files:
        return None if tool.group == "respond" else Append(e.Accepted(tool.name, prompts.ACCEPTED))
    if tool.group == "submit_plan":
        resumes = paused.visit is not None and tool.group in STATES[paused.visit.state].tools
    else:
        resumes = tool.group not in COMMANDS | {"reading"}
    return Append(e.Resumed(takes_over=True)) if resumes else None


def _can_hand_over(unit: Unit, visit: Visit, tool: e.ToolSpec, wanted: str) -> bool:
    row = OPERATIONS[wanted]
    if "escalate" in STATES[visit.state].tools:
        return row.changes_files and tool.group != "escalate"
    # A model may look around first, and only then name an operation with a protocol of its own.
    return (
        not unit.origin.is_chosen and len(unit.visits) == 1 and not STATES[row.first[0]].text_stops
    )


def next_state(state: State, unit: Unit) -> Append | None:
    """Choose where the model did not, and take changed files through Patch."""
    if not unit.visits:
        return None if unit.move else Append(e.Moved(OPERATIONS[unit.operation].unasked))
    last = unit.visits[-1]
    row = STATES[last.state]
    tool = state.tools.get(unit.call.name) if unit.call else None
    if row.on_edit and not unit.move and tool and tool.group in WRITES:
        return Append(e.Moved(row.on_edit, prompts.FURTHER_CHANGE if row.opens_with_check else ""))
    ends = not STATES[unit.move.state if unit.move else successors(unit)[0]].successors
    changed = not set(last.changed).isdisjoint(checks.work(unit))
    if row.on_edit and not row.opens_with_check and changed and ends:
        opened, closed = e.StateOpened(row.on_edit), e.StateClosed(row.on_edit, "", "engine")
        return Append(e.Moved(row.on_edit), opened, closed)
    return None if unit.move else Append(e.Moved(successors(unit)[0]))


def in_state(state: State, unit: Unit, visit: Visit) -> Effect | None:
    """Verification and End call the model only when there is something for it to do."""
    row = STATES[visit.state]
    if any(
        isinstance(kept, e.UserSaid) and kept.seq > unit.turn.replied_at
        for kept in unit.context.kept
    ):
        return None
    if row.opens_with_check:
        return _verify(state, unit, visit)
    if row.tools or unit.turn.replied_at > visit.opened:
        return None
    text = report(unit)
    return Append(close(unit, text, by="engine")) if text else None


def _verify(state: State, unit: Unit, visit: Visit) -> Effect | None:
    run = unit.last_run
    if unit.turn.replied_at > visit.opened and not (run and run.seq > unit.turn.replied_at):
        return None  # the model is at work here, and has results to see
    if checks.says_nothing(state, unit):
        return Append(e.CheckChosen(None))
    if unit.check is None:
        asks = _should_ask_for_check(unit) and not waits_for_user(state, unit)
        return None if asks else Append(close(unit, "", by="engine"))
    step, run = proof.settle(state, unit, unit.check), checks.standing_run(unit)
    if step or run is None:
        return step
    stop = prompts.CHECK_FAILED.format(code=run.exit_code) if run.exit_code else ""
    back, goal = STATES[visit.state].on_failure, send_back(state, unit, run)
    moved = [e.Moved(back, goal)] if back and goal else []
    return Append(close(unit, stop, by="engine"), *moved)


def _should_ask_for_check(unit: Unit) -> bool:
    for visit in unit.visits:
        asked = STATES[visit.state].opens_with_check
        for turn in visit.turns:
            if asked and isinstance(turn, e.ModelReplied):
                return False
            if isinstance(turn, e.Observed) and (turn.tool, turn.status) == ("check", "refused"):
                return False
    return has_something_to_test(checks.work(unit))


def send_back(state: State, unit: Unit, run: e.CheckFinished) -> str | None:
    """The goal with which this run of the check sends the work back, if it does."""
    if not checks.expects_a_pass(unit) or waits_for_user(state, unit):
        return None
    goal = sending_back.goal(state, unit, run)
    return goal and f"{goal} {prompts.REPORT_AGAIN}"


def waits_for_user(state: State, unit: Unit) -> bool:
    """In a dialogue, a text that ends with a question gives the user the turn."""
    lines = report(unit).splitlines()
    while lines and (not lines[-1].strip() or _OPTION.match(lines[-1])) and "?" not in lines[-1]:
        lines.pop()  # the answers to choose from
    ending = "".join(lines[-1:]).rstrip(" \t\r\n*_`\"')”’")
    return not state.config.check_always and ending.endswith(("?", "？", "؟"))


def report(unit: Unit) -> str:
    """The working state's last text, followed by Verification's if it has one."""
    verified = ""
    for visit in reversed(unit.visits):
        row, closed = STATES[visit.state], visit.closed
        stop = closed.stop.strip() if closed and closed.by == "model" else ""
        if row.opens_with_check:
            verified = verified or stop
        elif row.tools and (stop or any(isinstance(turn, e.Observed) for turn in visit.turns)):
            return "\n\n".join(dict.fromkeys(filter(None, (stop, verified))))  # not said twice
    return verified

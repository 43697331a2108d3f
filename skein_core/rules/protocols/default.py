"""The default protocol: the engine infers units and moves, so that they cost no model calls.

`Rules` in this package says what each public name is for, apart from `report`.
"""

import re
from collections.abc import Mapping

from skein_core import arguments, prompts
from skein_core import events as e
from skein_core.evidence.untestable import has_something_to_test
from skein_core.rules import checks, collapse, proof, sending_back
from skein_core.rules.boundaries import close, open_unit
from skein_core.rules.effects import Append, Effect
from skein_core.state import State, Unit, Visit, user_check
from skein_core.transitions import (
    CHOICES,
    COMMANDS,
    FULL_OPERATION,
    IMPLIED_OPERATIONS,
    OPERATIONS,
    STATES,
    WRITES,
    StateRow,
    successors,
)

PROMPT = prompts.PROTOCOL
BRIEFS: Mapping[str, prompts.Brief] = {name: row.brief for name, row in STATES.items()}
HIDDEN_TOOLS = CHOICES | {"move", "escalate"}
SESSION_AGENT_SEES_WORKSPACE = True  # its first reply may start the work
STEERING_CALL_MUST_BE_ALONE = False
MOVE_NEEDS_STOP = False
ACCEPTS_MOVE_TO_OPEN_STATE = True  # an edit may have brought the work there already
SUGGESTS_TOOLS_OF_OTHER_STATES = True

_NEEDS_NO_UNIT = {"recall", "search", "ask"}  # these tools reach only the journal or the user
_OPTION = re.compile(r"\s*([-*•]|\(?\w[.)])\s")

due_collapse = collapse.when_it_saves_enough


def announced_check(state: State, unit: Unit) -> e.Check | None:
    if unit.is_session_agent:  # the work may start in this reply
        return user_check(state.config, changes_files=True) or unit.check
    return unit.check


def opening_lines(unit: Unit, row: StateRow) -> list[str]:
    return []


def allowed_groups(state: State, row: StateRow) -> frozenset[str]:
    groups = row.tools
    if row.text_stops:
        groups |= {"respond"}
    if row.takes_plan:
        groups |= {"submit_plan"}
    if FULL_OPERATION in row.tools:  # the session agent may look around before it chooses
        groups |= {"reading"}
    if state.paused:
        groups |= COMMANDS
    return groups


def is_an_aside(unit: Unit) -> bool:
    """Where text can end the work, the answer to a message does."""
    row = unit.visit and STATES[unit.visit.state]
    return unit.turn.owes_answer and not (row and row.text_stops)


def chooses_next_state(call: e.Call) -> bool:
    return call.name == "move"


def before_work(state: State, unit: Unit) -> Effect | None:
    return None


def before_call(state: State, unit: Unit, visit: Visit, call: e.Call) -> Effect | None:
    arguments.parse(call.arguments)  # raises, so that a call that cannot be read implies nothing
    row, tool = STATES[visit.state], state.tools[call.name]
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
    if tool.group == "reading" and tool.name in _NEEDS_NO_UNIT:
        return None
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


def between_states(state: State, unit: Unit) -> Effect | None:
    """Choose the next state if the model did not. Work that changed files always visits Patch."""
    if not unit.visits:
        return None if unit.move else Append(e.Moved(OPERATIONS[unit.operation].default_state))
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
    if checks.is_needless(state, unit):
        return Append(e.CheckChosen(None))
    if unit.check is None:
        asks = _should_ask_for_check(unit) and not waits_for_user(state, unit)
        return None if asks else Append(close(unit, "", by="engine"))
    step, run = proof.settle(state, unit, unit.check), checks.standing_run(unit)
    if step or run is None:
        return step
    stop = prompts.CHECK_FAILED.format(code=run.exit_code) if run.exit_code else ""
    back, goal = STATES[visit.state].on_failure, _goal_after_failure(state, unit, run)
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


def before_ending(state: State, unit: Unit, check: e.Check) -> Effect | None:
    if checks.is_needless(state, unit):
        return Append(e.CheckChosen(None))
    step, run = proof.settle(state, unit, check), checks.standing_run(unit)
    if step or run is None:
        return step
    return sending_back.step(unit, _goal_after_failure(state, unit, run))


def _goal_after_failure(state: State, unit: Unit, run: e.CheckFinished) -> str | None:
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
    return state.config.in_dialogue and ending.endswith(("?", "？", "؟"))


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

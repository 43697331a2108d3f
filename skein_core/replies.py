"""What the engine makes of a reply: each call gets one result, and text may be a stop."""

from typing import Any

from skein_core import arguments, prompts
from skein_core import events as e
from skein_core.arguments import ArgumentError
from skein_core.clips import one_line
from skein_core.controls import CONTROLS, close
from skein_core.effects import Append, Effect, RunTool
from skein_core.state import State, Unit
from skein_core.transitions import MOVE, OPERATIONS, STATES, successors

_STEERING = {name for name, control in CONTROLS.items() if control.steers}


def answer_text(unit: Unit, reply: e.ModelReplied) -> Append:
    if not reply.text.strip():
        return Append(e.Noted("blank", prompts.EMPTY_REPLY))
    if reply.cut_off:
        return Append(e.Noted("blank", prompts.CUT_REPLY))
    if not unit.visit:
        return Append(e.Noted("stray", _only_move(unit)))
    if unit.asked:
        return Append(e.Noted("aside", prompts.ASIDE))
    if unit.outline and unit.saved == len(unit.sections):
        return Append(e.SectionWritten(unit.saved))
    row = STATES[unit.visit.state]
    if not row.text_stops:
        names = " or ".join(f"`{name}`" for name in sorted(row.tools & _STEERING))
        return Append(e.Noted("stray", prompts.NEEDS_TOOL.format(names=names)))
    return Append(close(unit, unit.partial + reply.text))


def answer_call(state: State, unit: Unit, reply: e.ModelReplied) -> Effect:
    call = reply.calls[unit.answered]
    allowed = STATES[unit.visit.state].tools if unit.visit else MOVE
    try:
        if reply.cut_off and unit.answered == len(reply.calls) - 1:
            raise ArgumentError(prompts.CUT_CALL)
        _must_be_allowed(state, unit, call.name, allowed)
        if call.name in _STEERING and len(reply.calls) > 1:
            raise ArgumentError(prompts.ALONE.format(name=call.name))
        values = arguments.parse(call.arguments)
        if control := CONTROLS.get(call.name):
            return control.act(state, unit, arguments.read(values, control.arguments))
    except ArgumentError as refusal:
        # Where only a step of the protocol would do, any refusal brings the engine's own nearer.
        stray = allowed <= _STEERING or (call.name in _STEERING and len(reply.calls) == 1)
        return Append(result(call, str(refusal), "refused", stray))
    return run_tool(unit, call.name, values, may_edit="edit" in allowed)


def run_tool(unit: Unit, name: str, values: dict[str, Any], may_edit: bool) -> Effect:
    subject = subject_of(values)
    match unit.approval:
        case e.ApprovalAnswered(answer="no", reason=reason):
            text = prompts.DECLINED.format(reason=reason).strip()
        case e.ApprovalAnswered(answer="nobody"):
            text = prompts.NOBODY_APPROVES
        case approval:
            read_only = not OPERATIONS[unit.operation].commands_write
            return RunTool(name, values, subject, approval is not None, may_edit, read_only)
    return Append(e.Observed(text, "refused", name, subject))


def result(call: e.Call, text: str, status: e.Status, stray: bool = False) -> e.Observed:
    try:
        subject = subject_of(arguments.parse(call.arguments))
    except ArgumentError:
        subject = one_line(call.arguments, 80)
    return e.Observed(text, status, one_line(call.name, 64), subject, stray)


def subject_of(values: dict[str, Any]) -> str:
    """The argument by which a person would recognise the call."""
    named = [values.get(name) for name in ("command", "pattern", "path", "state")]
    return next((value for value in (*named, *values.values()) if isinstance(value, str)), "")


def _only_move(unit: Unit) -> str:
    return prompts.ONLY_MOVE.format(states=", ".join(successors(unit)))


def _must_be_allowed(state: State, unit: Unit, name: str, allowed: frozenset[str]) -> None:
    offered = state.toolsets[unit.operation]
    if name in offered and state.tools[name].group in allowed:
        return
    if not unit.visit:
        raise ArgumentError(_only_move(unit))
    if not allowed:
        raise ArgumentError(prompts.TEXT_ONLY)
    names = ", ".join(other for other in offered if state.tools[other].group in allowed)
    if name not in offered:
        raise ArgumentError(prompts.UNKNOWN_TOOL.format(name=one_line(name, 64), names=names))
    ways = [other for other in successors(unit) if state.tools[name].group in STATES[other].tools]
    advice = prompts.AVAILABLE.format(names=names)
    advice = prompts.MOVE_FOR_IT.format(states=" or ".join(ways)) if ways else advice
    raise ArgumentError(
        prompts.WRONG_STATE.format(name=name, state=unit.visit.state, advice=advice)
    )

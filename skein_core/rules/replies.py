"""What the engine makes of a reply: each call gets one result, and text may be a stop."""

import json
import re
from typing import Any

from skein_core import arguments, prompts
from skein_core import events as e
from skein_core.arguments import ArgumentError
from skein_core.clips import one_line
from skein_core.rules.boundaries import close
from skein_core.rules.controls import CONTROLS, refusal
from skein_core.rules.effects import Append, Effect, RunTool
from skein_core.rules.protocols import protocol_of
from skein_core.state import State, Unit
from skein_core.tape.render import OFFERED
from skein_core.transitions import DELEGATED, MOVE, OPERATIONS, STATES, successors

MCP_CALL = "mcp_call"
MAX_UNUSABLE = 3  # replies in a row that miss the protocol
CALLS_AS_TEXT = (
    "The model wrote {count} tool calls in a row as text, so nothing ran. Its server probably does "
    "not parse this model's tool calls: turn that on (llama.cpp: --jinja; vLLM: "
    "--enable-auto-tool-choice and --tool-call-parser), or choose a model that supports tools."
)

_STEERING = {name for name, control in CONTROLS.items() if control.group is None}
# How the open model families write a call, at the start of a line.
_CALL_MARKUP = re.compile(
    r"^\s*(<tool_call>|<function[= ]|<function_calls>|<invoke |\[TOOL_CALLS\]|<\|python_tag\|>"
    r"|<[|｜]tool.calls?.(section.)?begin[|｜]>|<\|channel\|>commentary to=|<\|tool_call>)",
    re.MULTILINE,
)
_PATCHED = re.compile(r"(?m)^\*\*\* (?:\w+ File|Move to): *(.*\S)")
_FENCED = re.compile(r"(?s)```\w*\n(.*?)```")


def answer_text(state: State, unit: Unit, reply: e.ModelReplied) -> Append:
    if not reply.text.strip():
        return Append(e.Noted("blank", prompts.EMPTY_REPLY))
    if reply.cut_off:
        return Append(e.Noted("blank", prompts.CUT_REPLY))
    if not unit.document.outline and _is_a_call(state, reply.text):
        told = e.Noted("stray", prompts.CALL_AS_TEXT)
        if unit.counts.unusable_replies + 1 < MAX_UNUSABLE or unit.halt:
            return Append(told)
        return Append(told, e.Halted("stopped", CALLS_AS_TEXT.format(count=MAX_UNUSABLE)))
    if not unit.visit:
        return Append(e.Noted("stray", _only_move(unit)))
    if protocol_of(state).is_an_aside(unit):
        return Append(e.Noted("aside", prompts.ASIDE))
    if unit.document.outline and unit.document.saved_sections == len(unit.document.sections):
        return Append(e.SectionWritten(unit.document.saved_sections))
    row = STATES[unit.visit.state]
    if not row.text_stops:
        names = " or ".join(f"`{name}`" for name in sorted(row.tools & _STEERING))
        return Append(e.Noted("stray", prompts.NEEDS_TOOL.format(names=names)))
    return Append(close(unit, unit.turn.cut_off_text + reply.text))


def _is_a_call(state: State, text: str) -> bool:
    """Whether the text is a tool call. Markup inside a code block is only being quoted."""
    if _CALL_MARKUP.search(_FENCED.sub("", text)):
        return True
    fenced = _FENCED.fullmatch(text.strip())
    body = (fenced[1] if fenced else text).strip()
    named = body.startswith(("{", "[")) and re.search(r'"(?:name|tool)"\s*:\s*"([\w-]+)"', body)
    given = re.search(r'"(arguments|parameters|input|args)"\s*:', body)
    return bool(named and given and named[1] in state.tools)


def answer_call(state: State, unit: Unit, reply: e.ModelReplied) -> Effect:
    call, protocol = reply.calls[unit.turn.answered_calls], protocol_of(state)
    groups = protocol.allowed_groups(state, STATES[unit.visit.state]) if unit.visit else MOVE
    steers = call.name in _STEERING
    try:
        if reply.cut_off and unit.turn.answered_calls == len(reply.calls) - 1:
            raise ArgumentError(prompts.CUT_CALL)
        call = _through_mcp_call(call, _offered(state, unit))
        visit = unit.visit if _can_be_called(state, unit, call.name) else None
        if visit and (step := protocol.before_call(state, unit, visit, call)):
            return step
        _must_be_allowed(state, unit, call.name, groups)
        if protocol.STEERING_CALL_MUST_BE_ALONE and steers and len(reply.calls) > 1:
            raise ArgumentError(prompts.ALONE.format(name=call.name))
        # The model wrote this call before it saw that an earlier one failed.
        if unit.turn.has_failed_call and call.name in ("move", "respond"):
            return Append(result(call, prompts.NOT_AFTER_SLIP, "error"))
        values = arguments.parse(call.arguments)
        if control := CONTROLS.get(call.name):
            return control.act(state, unit, arguments.read(values, control.arguments))
    except ArgumentError as error:
        # Count it as a miss of the protocol; after a few, the engine takes the step by itself.
        stray = groups <= _STEERING or (steers and len(reply.calls) == 1)
        return Append(result(call, str(error), "refused", stray))
    resumes = state.paused is not None and state.tools[call.name].group != "reading"
    return run_tool(unit, call.name, values, may_edit="edit" in groups, resumes=resumes)


def run_tool(
    unit: Unit, name: str, values: dict[str, Any], may_edit: bool, resumes: bool = False
) -> Effect:
    subject, approved = subject_of(values), unit.turn.approval is not None
    read_only = not OPERATIONS[unit.operation].commands_write
    effect = RunTool(name, values, subject, approved, may_edit, read_only, resumes)
    if name == MCP_CALL and approved:  # the user was asked about the tool that it names
        asked = next(r for r in reversed(unit.records) if isinstance(r, e.ApprovalAsked))
        name, subject = asked.tool, asked.subject
    return refusal(unit, name, subject) or effect


def _through_mcp_call(call: e.Call, offered: tuple[str, ...]) -> e.Call:
    """An MCP tool that is offered on demand also answers to its own name."""
    if call.name in offered or MCP_CALL not in offered or not call.name.startswith("mcp__"):
        return call
    values = {"name": call.name, "arguments": arguments.parse(call.arguments)}
    return e.Call(MCP_CALL, json.dumps(values), call.id)


def result(call: e.Call, text: str, status: e.Status, stray: bool = False) -> e.Observed:
    try:
        subject = subject_of(arguments.parse(call.arguments))
    except ArgumentError:
        subject = one_line(call.arguments, 80)
    return e.Observed(text, status, one_line(call.name, 64), subject, stray)


def subject_of(values: dict[str, Any]) -> str:
    """The argument by which a person would recognise the call."""
    named = [values.get(name) for name in ("command", "pattern", "path", "state")]
    named.append(", ".join(dict.fromkeys(_PATCHED.findall(str(values.get("input"))))) or None)
    return next((value for value in (*named, *values.values()) if isinstance(value, str)), "")


def _only_move(unit: Unit) -> str:
    return prompts.ONLY_MOVE.format(states=", ".join(successors(unit)))


def _offered(state: State, unit: Unit) -> tuple[str, ...]:
    return state.toolsets[OFFERED if state.thread else unit.operation]


def _can_be_called(state: State, unit: Unit, name: str) -> bool:
    is_hidden = name in protocol_of(state).HIDDEN_TOOLS and unit.operation != DELEGATED
    return name in _offered(state, unit) or (is_hidden and name in state.tools)


def _must_be_allowed(state: State, unit: Unit, name: str, groups: frozenset[str]) -> None:
    offered = _offered(state, unit)
    if _can_be_called(state, unit, name) and state.tools[name].group in groups:
        return
    if not unit.visit:
        raise ArgumentError(_only_move(unit))
    if not STATES[unit.visit.state].tools:
        raise ArgumentError(prompts.TEXT_ONLY)
    usable = [other for other in offered if state.tools[other].group in groups]
    if not _can_be_called(state, unit, name):
        names = ", ".join(offered if protocol_of(state).SUGGESTS_TOOLS_OF_OTHER_STATES else usable)
        raise ArgumentError(prompts.UNKNOWN_TOOL.format(name=one_line(name, 64), names=names))
    ways = [other for other in successors(unit) if state.tools[name].group in STATES[other].tools]
    advice = prompts.AVAILABLE.format(names=", ".join(usable))
    advice = (
        prompts.MOVE_FOR_IT.format(states=" or ".join(ways))
        if ways and "move" in offered
        else advice
    )
    raise ArgumentError(
        prompts.WRONG_STATE.format(name=name, state=unit.visit.state, advice=advice)
    )

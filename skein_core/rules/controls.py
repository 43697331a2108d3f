"""The core's own tools: they read the journal, steer the unit, or name its check."""

from collections.abc import Callable
from typing import Any

from attrs import frozen

from skein_core import events as e
from skein_core import prompts
from skein_core.arguments import ArgumentError, about, schema
from skein_core.clips import limit
from skein_core.rules import checks
from skein_core.rules.boundaries import close, open_unit
from skein_core.rules.effects import Append, AskUser, Effect, RunCheckCall, RunTool, TakeCheckpoint
from skein_core.rules.protocols import protocol_of
from skein_core.rules.recall import image_of, recall, search
from skein_core.state import State, Unit
from skein_core.transitions import FULL_OPERATION, OPERATIONS, successors


@frozen
class Control:
    description: str
    arguments: type
    act: Callable[[State, Unit, Any], Effect]  # raises ArgumentError to refuse
    group: str | None = None  # None: it steers the unit, and is a group of its own

    def spec(self, name: str) -> e.ToolSpec:
        return e.ToolSpec(name, self.description, schema(self.arguments), self.group or name)


@frozen
class Check:
    command: str


@frozen
class Recall:
    id: int
    offset: int = about(prompts.RECALL_OFFSET, 1)
    limit: int | None = None


@frozen
class Search:
    pattern: str


@frozen
class Ask:
    question: str


@frozen
class Move:
    state: str
    goal: str = ""
    stop: str = about(prompts.MOVE_STOP, "")
    check: str = ""


@frozen
class Escalate:
    reason: str = about(prompts.ESCALATE_REASON)


@frozen
class Item:
    title: str
    detail: str = ""
    check: str | None = None


@frozen
class SubmitPlan:
    items: tuple[Item, ...]
    start: bool = about(prompts.SUBMIT_START, False)


@frozen
class Part:
    title: str
    brief: str = ""


@frozen
class Outline:
    path: str
    title: str
    sections: tuple[Part, ...]


@frozen
class Respond:
    text: str


@frozen
class Operation:
    request: str = ""


@frozen
class Task:
    request: str = ""
    state: str = ""


def refusal(unit: Unit, name: str, subject: str) -> Append | None:
    """The result of a call for which approval was asked and not given."""
    result = declined(unit.turn.approval, name, subject)
    return Append(result) if result else None


def declined(answer: e.Record | None, name: str, subject: str) -> e.Observed | None:
    match answer:
        case e.ApprovalAnswered(answer="no", reason=reason):
            text = prompts.DECLINED.format(reason=reason.strip()).strip()
            return e.Observed(text, "refused", name, subject, from_user=reason.strip())
        case e.ApprovalAnswered(answer="nobody"):
            return e.Observed(prompts.NOBODY_APPROVES, "refused", name, subject)
    return None


def _accepted(unit: Unit, *events: e.Record) -> Append:
    """The call's result is appended last, so that a crash before it repeats the call."""
    return Append(*events, e.Accepted(unit.call.name if unit.call else "", prompts.ACCEPTED))


def _given(name: str, value: str | tuple[object, ...]) -> None:
    if not (value.strip() if isinstance(value, str) else value):
        raise ArgumentError(prompts.EMPTY_ARGUMENT.format(name=name))


def _check(state: State, unit: Unit, wanted: Check) -> Effect:
    _given("command", wanted.command)
    if unit.files.changed_since_checkpoint:  # to know which of the changes this run has seen
        return TakeCheckpoint()
    command, standing = wanted.command.strip(), unit.check
    check = standing if standing and standing.command == command else e.Check(command, "model")
    read_only = not OPERATIONS[unit.operation].commands_write
    adopts = check != standing and checks.replaceable(unit) and not read_only
    remark = ""
    if standing and check != standing and not adopts:
        remark = prompts.CHECK_STAYS.format(by=standing.by, command=standing.command)
    approved = (
        unit.turn.approval is not None
        or check.by == "user"
        or command in unit.evidence.approved_commands
    )
    shell = RunTool(
        "check",
        {"command": command},
        command,
        approved,
        may_edit=False,
        read_only=read_only,
        resumes=bool(state.paused),
    )
    return refusal(unit, "check", command) or RunCheckCall(shell, check, adopts, remark)


def _recall(state: State, unit: Unit, wanted: Recall) -> Effect:
    try:
        text = recall(state, wanted.id, wanted.offset, wanted.limit, size=limit(state))
    except LookupError as error:
        raise ArgumentError(str(error)) from None
    image = image_of(state, wanted.id)
    return Append(e.Observed(text, tool="recall", subject=f"#{wanted.id}", image=image))


def _search(state: State, unit: Unit, wanted: Search) -> Effect:
    _given("pattern", wanted.pattern)
    found = search(state, wanted.pattern)
    return Append(e.Observed(found, tool="search", subject=wanted.pattern))


def _ask(state: State, unit: Unit, ask: Ask) -> Effect:
    _given("question", ask.question)
    return AskUser(ask.question)


def _named(wanted: str, legal: tuple[str, ...]) -> str:
    for name in legal:
        if name.lower() == wanted.strip().lower():
            return name
    raise ArgumentError(prompts.ILLEGAL_MOVE.format(state=wanted, states=", ".join(legal)))


def _move(state: State, unit: Unit, move: Move) -> Effect:
    events: list[e.Record] = []
    command = move.check.strip()
    if command and checks.replaceable(unit) and command != (unit.check and unit.check.command):
        events.append(e.CheckChosen(e.Check(command, "model")))
    visit, protocol = unit.visit, protocol_of(state)
    is_open = visit and move.state.strip().lower() == visit.state.lower()
    if is_open and protocol.ACCEPTS_MOVE_TO_OPEN_STATE:
        return _accepted(unit, *events)
    target = _named(move.state, successors(unit))
    if visit:
        stop = (
            move.stop
            if move.stop.strip()
            else unit.turn.cut_off_text + (unit.reply.text if unit.reply else "")
        )
        if protocol.MOVE_NEEDS_STOP and not stop.strip():
            raise ArgumentError(prompts.BARE_MOVE.format(state=visit.state))
        events.insert(0, close(unit, stop))
    return _accepted(unit, *events, e.Moved(target, move.goal, by="model"))


def _escalate(state: State, unit: Unit, escalate: Escalate) -> Effect:
    stop = prompts.ESCALATED.format(reason=escalate.reason)
    return _accepted(unit, e.Escalated(FULL_OPERATION), close(unit, stop))


def _submit_plan(state: State, unit: Unit, plan: SubmitPlan) -> Effect:
    _given("items", plan.items)
    if unit.origin.plan_item is not None:
        raise ArgumentError(prompts.PLAN_IS_RUNNING)
    items = tuple(
        e.PlanItem(item.title, item.detail, (item.check or "").strip() or None)
        for item in plan.items
    )
    # The user must have had the chance to read a plan before it starts.
    old = state.plan
    seen = old is not None and old.made < unit.opened and old.done < len(old.items)
    started = [e.PlanStarted()] if plan.start and seen else []
    return _accepted(unit, e.Planned(items), *started, close(unit, checklist(items)))


def checklist(items: tuple[e.PlanItem, ...]) -> str:
    lines = []
    for number, item in enumerate(items, 1):
        lines.append(f"- [ ] {number}. {item.title}")
        in_code = False
        for line in filter(str.strip, item.detail.splitlines()):
            is_fence = line.lstrip().startswith("```") and line.count("```") == 1
            lines.append(f"  {line}" if in_code or is_fence else f"  - {line}")
            in_code ^= is_fence
        if in_code:
            lines.append("  ```")
        if item.check:
            ticks = "`" * (item.check.count("`") + 1)
            gap = " " if "`" in item.check else ""
            lines.append(f"  - Check: {ticks}{gap}{item.check}{gap}{ticks}")
    return "\n".join(lines)


def _outline(state: State, unit: Unit, outline: Outline) -> Effect:
    _given("path", outline.path)
    if outline.path.endswith(("/", ".")):
        raise ArgumentError(prompts.NOT_A_FILE)
    _given("sections", outline.sections)
    sections = tuple(e.Section(part.title, part.brief) for part in outline.sections)
    return _accepted(unit, e.Outlined(outline.path, outline.title, sections))


def _respond(state: State, unit: Unit, respond: Respond) -> Effect:
    _given("text", respond.text)
    return _accepted(unit, close(unit, respond.text))


def _operation(name: str) -> Control:
    first = OPERATIONS[name].first

    def act(state: State, unit: Unit, wanted: Operation | Task) -> Effect:
        opened = open_unit(state, name, wanted.request if wanted.request.strip() else unit.request)
        if isinstance(wanted, Task) and wanted.state.strip():
            return _accepted(unit, opened, e.Moved(_named(wanted.state, first), by="model"))
        return _accepted(unit, opened)

    return Control(prompts.CHOICES[name], Task if len(first) > 1 else Operation, act)


CONTROLS = {
    "check": Control(prompts.CHECK, Check, _check, "check"),
    "recall": Control(prompts.RECALL, Recall, _recall, "reading"),
    "search": Control(prompts.SEARCH, Search, _search, "reading"),
    "ask": Control(prompts.ASK, Ask, _ask, "reading"),
    "move": Control(prompts.MOVE, Move, _move),
    "escalate": Control(prompts.ESCALATE, Escalate, _escalate),
    "submit_plan": Control(prompts.SUBMIT_PLAN, SubmitPlan, _submit_plan),
    "outline": Control(prompts.OUTLINE, Outline, _outline),
    "respond": Control(prompts.CHOICES["respond"], Respond, _respond),
    **{
        name: _operation(name) for name, row in OPERATIONS.items() if row.opens_unit and row.offered
    },
}

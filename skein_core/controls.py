"""The tools that need nothing from the world: they read the journal, or steer the unit."""

from collections.abc import Callable
from typing import Any

from attrs import frozen

from skein_core import checks, prompts
from skein_core import events as e
from skein_core.arguments import ArgumentError, about, schema
from skein_core.clips import limit
from skein_core.effects import Append, AskUser, Effect
from skein_core.recall import recall, search
from skein_core.state import State, Unit
from skein_core.transitions import FULL_OPERATION, OPERATIONS, successors


@frozen
class Control:
    description: str
    arguments: type
    act: Callable[[State, Unit, Any], Effect]  # raises ArgumentError to refuse
    steers: bool = True  # it ends a step of the protocol, so it must be its reply's only call

    def spec(self, name: str) -> e.ToolSpec:
        group = name if self.steers else "reading"
        return e.ToolSpec(name, self.description, schema(self.arguments), group)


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
    goal: str = about(prompts.MOVE_GOAL, "")
    check: str = about(prompts.MOVE_CHECK, "")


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
class Delegate:
    request: str


def close(unit: Unit, stop: str) -> e.StateClosed:
    return e.StateClosed(unit.visits[-1].state, stop)


def open_unit(state: State, operation: str, request: str) -> e.UnitOpened:
    config = state.config
    applies = OPERATIONS[operation].changes_files or config.check_always
    check = e.Check(config.check, "user") if config.check and applies else None
    return e.UnitOpened(operation, request, check)


def _given(name: str, value: str | tuple[object, ...]) -> None:
    if not (value.strip() if isinstance(value, str) else value):
        raise ArgumentError(prompts.EMPTY_ARGUMENT.format(name=name))


def _recall(state: State, unit: Unit, wanted: Recall) -> Effect:
    try:
        text = recall(unit, wanted.id, wanted.offset, wanted.limit, size=limit(state))
    except LookupError as error:
        raise ArgumentError(str(error)) from None
    return Append(e.Observed(text, tool="recall", subject=f"#{wanted.id}"))


def _search(state: State, unit: Unit, wanted: Search) -> Effect:
    _given("pattern", wanted.pattern)
    return Append(e.Observed(search(unit, wanted.pattern), tool="search", subject=wanted.pattern))


def _ask(state: State, unit: Unit, ask: Ask) -> Effect:
    _given("question", ask.question)
    return AskUser(ask.question)


def _move(state: State, unit: Unit, move: Move) -> Effect:
    legal = successors(unit)
    target = next((name for name in legal if name.lower() == move.state.strip().lower()), None)
    if target is None:
        raise ArgumentError(prompts.ILLEGAL_MOVE.format(state=move.state, states=", ".join(legal)))
    events: list[e.Record] = []
    if unit.visit:
        stop = unit.partial + (unit.reply.text if unit.reply else "")
        if not stop.strip():
            raise ArgumentError(prompts.BARE_MOVE.format(state=unit.visit.state))
        events.append(close(unit, stop))
    command = move.check.strip()
    if command and checks.replaceable(unit) and command != (unit.check and unit.check.command):
        events.append(e.CheckChosen(e.Check(command, "model")))
    return Append(*events, e.Moved(target, move.goal, by="model"))


def _escalate(state: State, unit: Unit, escalate: Escalate) -> Effect:
    stop = prompts.ESCALATED.format(reason=escalate.reason)
    return Append(e.Escalated(FULL_OPERATION), close(unit, stop))


def _submit_plan(state: State, unit: Unit, plan: SubmitPlan) -> Effect:
    _given("items", plan.items)
    items = tuple(
        e.PlanItem(item.title, item.detail, (item.check or "").strip() or None)
        for item in plan.items
    )
    return Append(e.Planned(items), close(unit, checklist(items)))


def checklist(items: tuple[e.PlanItem, ...]) -> str:
    lines = []
    for number, item in enumerate(items, 1):
        lines.append(f"- [ ] {number}. {item.title}")
        details = item.detail.splitlines() + ([f"Check: `{item.check}`"] if item.check else [])
        lines += [f"  - {line}" for line in details if line.strip()]
    return "\n".join(lines)


def _outline(state: State, unit: Unit, outline: Outline) -> Effect:
    _given("path", outline.path)
    if outline.path.endswith(("/", ".")):
        raise ArgumentError(prompts.NOT_A_FILE)
    _given("sections", outline.sections)
    sections = tuple(e.Section(part.title, part.brief) for part in outline.sections)
    return Append(e.Outlined(outline.path, outline.title, sections))


def _respond(state: State, unit: Unit, respond: Respond) -> Effect:
    _given("text", respond.text)
    return Append(close(unit, respond.text))


def _delegation(operation: str) -> Control:
    def act(state: State, unit: Unit, delegate: Delegate) -> Effect:
        _given("request", delegate.request)
        return Append(open_unit(state, operation, delegate.request))

    return Control(prompts.CHOICES[operation], Delegate, act)


CONTROLS = {
    "recall": Control(prompts.RECALL, Recall, _recall, steers=False),
    "search": Control(prompts.SEARCH, Search, _search, steers=False),
    "ask": Control(prompts.ASK, Ask, _ask, steers=False),
    "move": Control(prompts.MOVE, Move, _move),
    "escalate": Control(prompts.ESCALATE, Escalate, _escalate),
    "submit_plan": Control(prompts.SUBMIT_PLAN, SubmitPlan, _submit_plan),
    "outline": Control(prompts.OUTLINE, Outline, _outline),
    "respond": Control(prompts.CHOICES["respond"], Respond, _respond),
    **{name: _delegation(name) for name, row in OPERATIONS.items() if row.opens_unit},
}

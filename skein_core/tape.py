"""`render(state)`: what the model sees. Every word comes from the journal, and no table is read.

While a state is open, only its turns grow and only the working prompt changes, so each request
minus its last message is a prefix of the next, and stays in the provider's cache.

A journal holds the digest of each tape, so the layout here is a part of the stored format.
"""

from collections.abc import Iterable, Iterator

from skein_core import events as e
from skein_core.clips import clip, limit, listing, one_line, say
from skein_core.dialogue import dialogue_messages, earlier_units
from skein_core.messages import Block, BlockKind, Message, Tape
from skein_core.state import State, Unit, Visit
from skein_core.turns import attachment_messages, check_text, index, kept_messages, turn_messages

GOAL_SIZE = 240  # keeps the working prompt within 500 characters
INDEX_LINES = 10
FULL_HAND_OVERS = 6  # older ones shrink to a line, so that a long route fits too


def render(state: State) -> Tape:
    unit = state.unit
    if unit is None or unit.operation not in state.toolsets:
        raise ValueError(f"there is no tape at #{state.seq}: no message or no prompts yet")
    parts: dict[BlockKind, Iterable[Message | str]] = {"base": [_base(state, unit)]}
    if unit.number:
        parts["request"] = _request(state, unit)
        parts["closed"] = _closed_states(state, unit)
        parts["open"] = [_open_state(state, unit, unit.visit)] if unit.visit else []
        parts["workspace"] = [_workspace(state, unit)]
    else:
        parts["dialogue"] = dialogue_messages(state, unit)
    parts["turns"] = turn_messages(state, unit)
    parts["working"] = [_working(state, unit, unit.visit) if unit.visit else _question(state, unit)]
    blocks = (Block(kind, _messages(part)) for kind, part in parts.items())
    tools = tuple(state.tools[name] for name in state.toolsets[unit.operation])
    return Tape(tuple(block for block in blocks if block.messages), tools)


def _messages(part: Iterable[Message | str]) -> tuple[Message, ...]:
    return tuple(Message("user", item) if isinstance(item, str) else item for item in part if item)


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def _base(state: State, unit: Unit) -> Message:
    instructions = clip(state, state.phrases.get("instructions", ""), 4 * limit(state))
    return Message("system", _paragraphs(say(state, f"base.{unit.operation}"), instructions))


def _request(state: State, unit: Unit) -> Iterator[Message | str]:
    if not (unit.evicted and unit.evicted.summaries):
        yield earlier_units(state)
    words = _paragraphs(*(said.text for said in unit.said if said.text != unit.request))
    check = unit.check
    yield _paragraphs(
        say(state, "request", request=unit.request),
        words and say(state, "request.said", text=words),
        say(state, f"request.check.{check.by}", command=check.command) if check else "",
    )
    for said in unit.said:
        yield from attachment_messages(state, unit, said)
    # What came later still stands among the turns.
    last = unit.visits[-1] if unit.visits else None
    since = (last.closed.seq if last.closed else last.opened) if last else 0
    for record in unit.kept:
        if record.seq < since:
            yield from kept_messages(state, unit, record)


def _closed_states(state: State, unit: Unit) -> Iterator[str]:
    for age, visit in zip(range(len(unit.visits), 0, -1), unit.visits, strict=True):
        if not visit.closed:
            continue
        full, stop = age <= FULL_HAND_OVERS, visit.closed.stop
        stop = (
            clip(state, stop, limit(state) // 2, visit.closed.seq) if full else one_line(stop, 200)
        )
        lines = [
            say(state, "start", state=visit.state),
            say(state, "finish", state=visit.state, stop=stop),
        ]
        if visit.changed:
            lines.append(say(state, "changed", paths=listing(visit.changed)))
        if full and (turns := index(state, visit.turns, INDEX_LINES)):
            lines.append(say(state, "index", lines=turns))
        yield "\n".join(lines)


def _open_state(state: State, unit: Unit, visit: Visit) -> str:
    lines = [say(state, "start", state=visit.state)]
    if len(visit.goal) > GOAL_SIZE:
        lines.append(say(state, "start.goal", goal=clip(state, visit.goal, limit(state) // 4)))
    lines.append(say(state, f"{visit.state}.guidance"))
    if unit.check is None and f"{visit.state}.unchecked" in state.phrases:
        lines.append(say(state, f"{visit.state}.unchecked"))
    return "\n".join(lines)


def _workspace(state: State, unit: Unit) -> str:
    visit = unit.visit
    if visit is None:
        shown = not unit.runs or unit.runs[-1] in unit.turns
        return _paragraphs(
            unit.workspace or "", "" if shown else check_text(state, unit.runs[-1], 0)
        )
    # A run that opens the state would contradict an older one above it.
    rerun = isinstance(next(iter(unit.turns), None), e.CheckFinished)
    diff = clip(state, visit.diff, limit(state) * 3 // 8, head=0.7)
    return _paragraphs(
        unit.workspace or "",
        diff and say(state, "diff", diff=diff.rstrip("\n")),
        check_text(state, visit.run, limit(state) // 5) if visit.run and not rerun else "",
    )


def _working(state: State, unit: Unit, visit: Visit) -> str:
    written = len(unit.sections)
    if unit.saved < written:
        return say(state, "section.unsaved")
    if unit.outline and written < len(unit.outline.sections):
        section, count = unit.outline.sections[written], len(unit.outline.sections)
        title, brief = one_line(section.title, 80), one_line(section.brief, GOAL_SIZE - 40)
        return say(state, "section", number=written + 1, count=count, title=title, brief=brief)
    goal = one_line(visit.goal, GOAL_SIZE) or say(state, f"{visit.state}.goal")
    return say(state, f"{visit.state}.working", goal=goal)


def _question(state: State, unit: Unit) -> str:
    if not unit.visits:
        return say(state, f"question.first.{unit.operation}")
    question = say(state, f"{unit.visits[-1].state}.question")
    if unit.check is None:
        return f"{question}\n{say(state, 'question.check')}"
    return f"{question}\n{say(state, 'question.keep')}" if unit.check.by == "model" else question

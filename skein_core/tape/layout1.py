"""Tape layout 1, frozen: it rebuilds what the model saw in journals of format 1.

Those journals hold the digest of each tape, so nothing here may change, the constants included.
That is why this file repeats helpers that the rest of the core is free to improve.
"""

import functools
import re
from collections.abc import Iterable, Iterator
from itertools import takewhile
from string import Template

from msgspec.structs import replace

from skein_core import arguments
from skein_core import events as e
from skein_core.state import Entry, Kept, State, Unit, Visit
from skein_core.tape.messages import Block, BlockKind, Message, Tape

MAX_RESULT = 16_000  # characters
LINE_SIZE = 400  # to `recall`, a longer line is several
GOAL_SIZE = 240
INDEX_LINES = 10
FULL_HAND_OVERS = 6  # older ones shrink to a line
REPORT_SIZE = 1_500  # characters of any report but the latest
BROKEN_EXITS = (126, 127, 141)
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_ID = re.compile(r"[\w+/=.:|-]+", re.ASCII)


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
    if not (unit.context.evicted and unit.context.evicted.summaries):
        yield earlier_units(state)
    words = _paragraphs(*(said.text for said in unit.origin.said if said.text != unit.request))
    check = unit.check
    yield _paragraphs(
        say(state, "request", request=unit.request),
        words and say(state, "request.said", text=words),
        say(state, f"request.check.{check.by}", command=check.command) if check else "",
    )
    for said in unit.origin.said:
        yield from attachment_messages(state, unit, said)
    # What came later still stands among the turns.
    last = unit.visits[-1] if unit.visits else None
    since = (last.closed.seq if last.closed else last.opened) if last else 0
    for record in unit.context.kept:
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
        shown = not unit.evidence.runs or unit.evidence.runs[-1] in unit.context.turns
        return _paragraphs(
            unit.context.workspace_note or "",
            "" if shown else check_text(state, unit.evidence.runs[-1], 0),
        )
    # A run that opens the state would contradict an older one above it.
    rerun = isinstance(next(iter(unit.context.turns), None), e.CheckFinished)
    diff = clip(state, visit.diff, limit(state) * 3 // 8, head=0.7)
    return _paragraphs(
        unit.context.workspace_note or "",
        diff and say(state, "diff", diff=diff.rstrip("\n")),
        check_text(state, visit.run, limit(state) // 5) if visit.run and not rerun else "",
    )


def _working(state: State, unit: Unit, visit: Visit) -> str:
    written = len(unit.document.sections)
    if unit.document.saved_sections < written:
        return say(state, "section.unsaved")
    if unit.document.outline and written < len(unit.document.outline.sections):
        section, count = (
            unit.document.outline.sections[written],
            len(unit.document.outline.sections),
        )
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


# Turns


def turn_messages(state: State, unit: Unit) -> Iterator[Message]:
    evicted = unit.context.evicted or e.Evicted(0, 0, 0)
    gone = takewhile(lambda record: record.seq < evicted.turns_before, unit.context.turns)
    if lines := index(state, gone, limit(state) // 400):
        yield Message("user", say(state, "evicted", lines=lines))
    size = limit(state)
    used: set[str] = set()
    waiting: list[str] = []  # ids of the calls whose results are still to come
    held: list[Message] = []  # nothing else may stand between a call and its result

    def release() -> Iterator[Message]:
        # A call that steered the unit has no result of its own.
        yield from (Message("tool", say(state, "accepted"), call_id=id) for id in waiting)
        yield from held
        waiting.clear()
        held.clear()

    for record in unit.context.turns:
        if record.seq < evicted.turns_before:
            if isinstance(record, Kept) and record in unit.context.kept:
                held += kept_messages(state, unit, record)
        elif isinstance(record, e.Observed):
            stub = record.seq < evicted.results_before and not record.keep
            text = _stub(state, record.seq, record.text) if stub else _result(state, record, size)
            if waiting:
                yield Message("tool", text, call_id=waiting.pop(0))
            elif record.status != "ok":
                held.append(Message("user", text))
            if record.image and not stub:
                held.append(image_message(state, unit, record.image))
        elif isinstance(record, e.ModelReplied):
            if waiting or held:
                yield from release()
            if record.calls or record.text.strip():
                message = _reply(state, record, used)
                waiting += [call.id for call in message.calls]
                yield message
        else:
            held += _engine_messages(state, unit, record, record.seq < evicted.results_before)
    yield from release()


def _reply(state: State, reply: e.ModelReplied, used: set[str]) -> Message:
    own = reply.model == state.config.model and reply.provider == state.config.provider
    calls = []
    for number, call in enumerate(reply.calls):
        valid = _valid(call.name, call.arguments, call.id)
        if not own or not valid.id or valid.id in used:
            id = f"s{reply.seq:05x}{number:03x}"  # nine letters and digits suit every provider
            while id in used:
                id += "x"
            valid = replace(valid, id=id)
        used.add(valid.id)
        calls.append(replace(valid, extra=call.extra) if own and call.extra else valid)
    return Message("assistant", reply.text, tuple(calls), "", reply.reasoning if own else None)


@functools.lru_cache(maxsize=4096)  # each call is rendered again on every later turn
def _valid(name: str, raw: str, id: str) -> e.Call:
    try:
        arguments.parse(raw)
    except arguments.ArgumentError:
        raw = ""
    name, id = name if _NAME.fullmatch(name) else "unknown", id if _ID.fullmatch(id) else ""
    return e.Call(name, raw.strip() or "{}", id)


def _result(state: State, record: e.Observed, size: int) -> str:
    # The margin lets a tool fill a page to the limit and still say how to go on.
    return f"#{record.seq}\n{clip(state, record.text, size * 17 // 16, record.seq)}"


def _stub(state: State, seq: int, text: str) -> str:
    stub = say(state, "stub", id=seq, size=len(text))
    return stub if len(stub) < len(text) else f"#{seq}\n{text}"


def _engine_messages(state: State, unit: Unit, record: e.Record, stub: bool) -> list[Message]:
    match record:
        case e.Noted():
            return [Message("user", record.text)]
        case e.CheckFinished():
            return [Message("user", check_text(state, record, 0 if stub else limit(state) // 2))]
        case e.SectionWritten():
            return [Message("user", say(state, "section.taken", number=record.index + 1))]
        case e.UserSaid() | e.Instructed() | e.Outlined():
            return kept_messages(state, unit, record)
    return []


def kept_messages(state: State, unit: Unit, record: Kept) -> list[Message]:
    match record:
        case e.UserSaid():
            said = Message("user", say(state, "user.added", text=record.text))
            return [said, *attachment_messages(state, unit, record)]
        case e.Instructed():
            text = clip(state, record.text, 2 * limit(state), record.seq)
            text = say(state, "instructions.nested", path=record.path, text=text)
        case e.Outlined():
            rows = (f"{n}. {part.title}: {part.brief}" for n, part in enumerate(record.sections, 1))
            sections = "\n".join(rows)
            text = say(state, "outline", path=record.path, title=record.title, sections=sections)
        case e.Observed():
            text = _result(state, record, limit(state))
            text = say(state, "kept", tool=record.tool, subject=record.subject, text=text)
    return [Message("user", text)]


def attachment_messages(state: State, unit: Unit, said: e.UserSaid) -> Iterator[Message]:
    for attached in said.attachments:
        if attached.image:
            yield image_message(state, unit, attached.image)
        else:
            text = clip(state, attached.text, 2 * limit(state))
            yield Message("user", say(state, "user.attached", name=attached.name, text=text))


def image_message(state: State, unit: Unit, image: e.Image) -> Message:
    if state.config.sees_images and not (unit.context.evicted and unit.context.evicted.images):
        return Message("user", say(state, "image", name=image.name), images=(image,))
    return Message("user", say(state, "image.unseen", name=image.name))


def broken(run: e.CheckFinished) -> bool:
    return run.check.by != "user" and run.exit_code in BROKEN_EXITS


def check_text(state: State, run: e.CheckFinished, size: int) -> str:
    key = "passed" if run.exit_code == 0 else "broken" if broken(run) else "failed"
    key = "before" if run.baseline else key
    output = clip(state, run.output, size, run.seq, head=0) if size else ""
    return say(state, f"check.{key}", id=run.seq, code=run.exit_code, output=output).rstrip()


def index(state: State, turns: Iterable[e.Record], most: int) -> str:
    """One line for each of the last few results, so that the model knows what it can recall."""
    results = [turn for turn in turns if isinstance(turn, e.Observed) and not turn.stray]
    hidden = max(0, len(results) - most)
    lines = [say(state, "index.more", count=hidden)] if hidden else []
    for result in results[hidden:]:
        status = "" if result.status == "ok" else f" ({result.status})"
        lines.append(f"#{result.seq} {one_line(f'{result.tool} {result.subject}', 56)}{status}")
    return "\n".join(lines)


# The dialogue


def dialogue_messages(state: State, unit: Unit) -> Iterator[Message]:
    evicted = unit.context.evicted or e.Evicted(0, 0, 0)
    entries = [entry for entry in state.dialogue if _seq(entry) >= evicted.turns_before]
    if dropped := len(state.dialogue) - len(entries):
        yield Message("user", say(state, "earlier.dropped", count=dropped))
    latest = _latest_report(state)
    for entry in entries:
        # Summaries go as `user`: a model imitates whatever it is shown as its own words.
        if isinstance(entry, Unit) and not entry.number:
            if not entry.ended or entry.ended.outcome == "interrupted":
                continue
            message = Message("assistant", entry.ended.report)
        else:
            message = Message("user", _text(state, entry, entry is latest))
        stub = _seq(entry) < evicted.results_before
        yield Message(message.role, one_line(message.text, 160)) if stub else message


def earlier_units(state: State) -> str:
    """Summaries, as many of the newest as fit."""
    latest = _latest_report(state)
    entries = [
        entry
        for entry in state.dialogue
        if isinstance(entry, e.Restored)
        or (isinstance(entry, Unit) and (entry.number or entry is latest))
    ]
    texts: list[str] = []
    room = 2 * limit(state)
    while entries and room > 0:
        entry = entries.pop()
        texts.append(_text(state, entry, entry is latest))
        room -= len(texts[-1])
    if entries:
        texts.append(say(state, "earlier.dropped", count=len(entries)))
    return "\n\n".join([say(state, "earlier"), *reversed(texts)]) if texts else ""


def _seq(entry: Entry) -> int:
    if isinstance(entry, Unit):
        return entry.ended.seq if entry.ended else 0
    return entry.seq


def _latest_report(state: State) -> Unit | None:
    return next((entry for entry in reversed(state.dialogue) if isinstance(entry, Unit)), None)


def _text(state: State, entry: Entry, whole: bool) -> str:
    match entry:
        case e.UserSaid(attachments=()):
            return entry.text
        case e.UserSaid():
            names = listing(tuple(attached.name for attached in entry.attachments))
            return f"{entry.text}\n{say(state, 'user.attachments', names=names)}"
        case e.UserRan():
            output = clip(state, entry.output, limit(state) // 4)
            return say(
                state, "user.ran", command=entry.command, code=entry.exit_code, output=output
            )
        case e.Restored():
            paths = listing(entry.paths)
            return say(state, f"user.{entry.direction}", number=entry.target, paths=paths)
        case Unit():
            return _summary(state, entry, whole)


def _summary(state: State, unit: Unit, whole: bool) -> str:
    assert unit.ended, "only a unit that has ended joins the dialogue"
    short = min(REPORT_SIZE, limit(state) // 2)
    report = clip(state, unit.ended.report, 2 * limit(state) if whole else short, head=0.8)
    if not unit.number:
        return say(state, "summary.answer", report=report)
    head = {"number": unit.number, "operation": unit.operation, "outcome": unit.ended.outcome}
    lines = [say(state, "summary", request=clip(state, unit.request, short), **head)]
    if unit.changed:
        lines.append(say(state, "changed", paths=listing(unit.changed)))
    for run in unit.evidence.runs[-1:]:
        lines.append(say(state, "summary.check", command=run.check.command, code=run.exit_code))
    return "\n".join([*lines, say(state, "summary.report", report=report)])


# Clips


def limit(state: State) -> int:
    """The longest result that is shown whole: about a tenth of a small window."""
    return min(MAX_RESULT, state.window * 2 // 5)


def say(state: State, key: str, /, **values: object) -> str:
    """A phrase as the journal recorded it."""
    return Template(state.phrases[key]).safe_substitute(values)


def clip(state: State, text: str, size: int, source: int | None = None, head: float = 0.5) -> str:
    """The head and tail of `text`, with a pointer to the record `source` that holds all of it."""
    if len(text) <= size:
        return text
    start = int(size * head)
    end = len(text) - (size - start)
    # Cut between lines, unless a line is so long that this would cost much.
    start = max(text.rfind("\n", start * 3 // 4, start), 0) or start
    end = text.find("\n", end, end + size // 8) + 1 or end
    line = len(lines_of(text[: start + 1]))
    gap = say(state, "clip" if source else "clip.plain", count=end - start, id=source, line=line)
    return text[:start] + gap + text[end:]


def lines_of(text: str) -> list[str]:
    """Pieces that join to `text` again."""
    *ended, last = text.split("\n")
    lines = [f"{line}\n" for line in ended] + [last]
    return [line[at : at + LINE_SIZE] for line in lines for at in range(0, len(line), LINE_SIZE)]


def one_line(text: str, size: int) -> str:
    line = " ".join(text[: size * 4].split())
    return line if len(line) <= size else line[: size - 1] + "…"


def listing(names: tuple[str, ...], most: int = 20) -> str:
    more = f" (+{len(names) - most})" if len(names) > most else ""
    return ", ".join(one_line(name, 120) for name in names[:most]) + more

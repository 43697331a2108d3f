"""Turns as messages. Whatever the model sent, what goes back is a request that providers accept."""

import functools
import re
from collections.abc import Iterable, Iterator
from itertools import takewhile

from msgspec.structs import replace

from skein_core import arguments
from skein_core import events as e
from skein_core.clips import clip, limit, one_line, say
from skein_core.messages import Message
from skein_core.state import Kept, State, Unit

BROKEN_EXITS = (126, 127, 141)  # not executable, not found, broken pipe
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_ID = re.compile(r"[\w+/=.:|-]+", re.ASCII)


def turn_messages(state: State, unit: Unit) -> Iterator[Message]:
    evicted = unit.evicted or e.Evicted(0, 0, 0)
    gone = takewhile(lambda record: record.seq < evicted.turns_before, unit.turns)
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

    for record in unit.turns:
        if record.seq < evicted.turns_before:
            if isinstance(record, Kept) and record in unit.kept:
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
    if state.config.sees_images and not (unit.evicted and unit.evicted.images):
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

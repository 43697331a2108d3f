"""Records as they stand on the tape until they collapse."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from skein_core import arguments
from skein_core import events as e
from skein_core.clips import listing
from skein_core.tape.draft import Entry
from skein_core.tape.messages import Message
from skein_core.tape.words import Words, attached_before

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_ID = re.compile(r"[\w+/=.:|-]+", re.ASCII)


def reply_message(words: Words, reply: e.ModelReplied, used: set[str]) -> Message:
    """Whatever the model sent, what goes back is something that providers accept."""
    origin = words.state
    own = (reply.provider, reply.model) == (origin.config.provider, origin.config.model)
    is_refused, calls = words.is_refused(reply.seq), []
    for number, call in enumerate(reply.calls):
        id = call.id
        if not own or not _ID.fullmatch(id) or id in used:
            id = f"s{reply.seq:05x}{number:03x}"  # nine letters and digits suit every provider
            while id in used:
                id += "x"
        used.add(id)
        name = call.name if _NAME.fullmatch(call.name) else "unknown"
        values = "{}" if is_refused else _valid(call.arguments)
        calls.append(e.Call(name, values, id, call.extra if own else None))
    # Reasoning is bound to all that preceded it, so it does not outlive a rewrite.
    reasoning = reply.reasoning if own and reply.seq > origin.seq else None
    text = words.say("refused") if is_refused else reply.text
    return Message("assistant", text, tuple(calls), "", reasoning)


def _valid(raw: str) -> str:
    try:
        arguments.parse(raw)
    except arguments.ArgumentError:
        return "{}"
    return raw.strip() or "{}"


def result_text(words: Words, result: e.Observed) -> str:
    if _is_stub(words, result):
        stub = words.say("stub", id=result.seq, size=len(result.text))
        if len(stub) < len(result.text):
            return stub
    size = words.sizes.instructions if result.is_instructions else words.sizes.result
    text = result.text
    if result.from_user:  # Claude distrusts words in a result that claim to be the user's
        text = text.removesuffix(result.from_user) + words.say("user.follows")
    text = words.clip(text, words.scaled(size), result.seq)
    return f"#{result.seq}\n{words.escaped(text)}"


def after_result(words: Words, result: e.Observed) -> Iterator[Entry]:
    """The parts of a result that go in a message of the user's."""
    if result.image and not _is_stub(words, result):
        yield _image(words, result.image, result.seq)
    if result.from_user:
        yield Entry("words", _unless_refused(words, result.from_user, result.seq))


def _unless_refused(words: Words, text: str, seq: int) -> str:
    return words.clip(text, len(text), seq)


def _is_stub(words: Words, result: e.Observed) -> bool:
    return result.seq < words.thread.evicted.results_before and not result.keep


def entries(words: Words, record: e.Record, most: int | None = None) -> Iterator[Entry]:
    """What a record other than a reply adds. `most` clips its text further than usual."""
    sizes = words.sizes

    def size(usual: int) -> int:
        return words.scaled(usual) if most is None else min(most, words.scaled(usual))

    def note(text: str, material: str = "") -> Entry:
        return Entry("note", words.engine(text, material))

    match record:
        case e.UserSaid():
            yield Entry("words", _unless_refused(words, record.text, record.seq))
            has_skill = any(attached.is_instructions for attached in record.attachments)
            room = sizes.instructions if has_skill else sizes.attachment
            yield from attachments(words, record, size(room))
        case e.UserRan():
            output = words.clip(record.output, size(sizes.result), record.seq)
            yield note(words.say("user.ran", command=record.command, code=record.exit_code), output)
        case e.Restored():
            paths = listing(record.paths + record.already, sizes.paths)
            yield note(words.say(f"user.{record.direction}", number=record.target, paths=paths))
        case e.Prompted():
            yield note("\n".join(record.parts.values()))
        case e.Noted():
            yield note(record.text)
        case e.CheckFinished(called=False):  # otherwise the call's result shows it
            stub = record.seq < words.thread.evicted.results_before
            output = words.clip(record.output, 0 if stub else size(sizes.output), record.seq, 0)
            key = "before" if record.baseline else "failed" if record.exit_code else "passed"
            facts = {"id": record.seq, "command": record.check.command, "code": record.exit_code}
            # Only an isolated Verification has to judge a pass by its output.
            needed = key != "passed" or words.thread.collapsed.isolated
            yield note(words.say(f"check.{key}", **facts), output if needed else "")
        case e.Instructed():
            text = words.clip(record.text, size(sizes.attachment), record.seq)
            yield note(words.say("instructions.nested", path=record.path, text=text))
        case e.Outlined():
            rows = (f"{n}. {part.title}: {part.brief}" for n, part in enumerate(record.sections, 1))
            sections = "\n".join(rows)
            yield note(words.say("outline", path=record.path, title=record.title, rows=sections))
        case e.Ranked():
            said = words.say("attempts", reason=record.reason)
            report = "".join(a.report for a in record.attempts if a.number == record.winner)
            said += f" {words.say('attempts.report')}" if report else ""
            yield note(said, words.clip(report, size(sizes.hand_over), record.seq))
        case e.ApplyFinished() if record.refused:
            yield note(words.say("attempts.refused"))
        case e.SectionWritten():
            yield note(words.say("section.taken", number=record.index + 1))
        case e.Observed():  # its call has left the tape, or it is the engine's own write
            heading = words.say("result", tool=record.tool, subject=record.subject)
            whole = replace(record, from_user="")  # the note is in a message of the user's anyway
            shown = replace(whole, text=words.clip(record.text, size(sizes.result), record.seq))
            yield note(heading, result_text(words, whole if most is None else shown))


def attachments(words: Words, said: e.UserSaid, size: int) -> Iterator[Entry]:
    for number, attached in enumerate(said.attachments):
        if attached.image and size > words.sizes.clipped:
            yield _image(words, attached.image, said.seq)
        elif attached.image:
            gone = words.say("image.gone", name=attached.name, id=said.seq)
            yield Entry("note", words.engine(gone))
        else:
            text = words.clip(attached.text, size, said.seq, before=attached_before(said, number))
            yield Entry("note", words.engine(words.say("user.attached", name=attached.name), text))


def _image(words: Words, image: e.Image, seq: int) -> Entry:
    evicted = words.thread.evicted
    if evicted.images or not words.state.config.sees_images:
        phrase = "image.unseen"
    elif image.digest in evicted.without_images:
        phrase = "image.refused"
    elif seq < evicted.images_before:
        phrase = "image.old"
    else:
        return Entry("note", words.engine(words.say("image", name=image.name)), (image,))
    return Entry("note", words.engine(words.say(phrase, name=image.name)))

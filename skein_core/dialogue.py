"""What carries over: the whole dialogue for the session agent, and only summaries for a unit."""

from collections.abc import Iterator

from skein_core import events as e
from skein_core.clips import clip, limit, listing, one_line, say
from skein_core.messages import Message
from skein_core.state import Entry, State, Unit

REPORT_SIZE = 1_500  # characters of any report but the latest


def dialogue_messages(state: State, unit: Unit) -> Iterator[Message]:
    evicted = unit.evicted or e.Evicted(0, 0, 0)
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
    for run in unit.runs[-1:]:
        lines.append(say(state, "summary.check", command=run.check.command, code=run.exit_code))
    return "\n".join([*lines, say(state, "summary.report", report=report)])

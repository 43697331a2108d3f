"""A session as people read it: the entries that the page and the Markdown both lay out."""

from collections.abc import Iterator
from typing import Literal

from attrs import evolve, frozen

from skein_core import Session, apply
from skein_core import events as e
from skein_core.analysis.receipt import Spending, dollars, receipt
from skein_core.clips import listing, one_line
from skein_core.state import State

ANSWERS = {
    "once": "allowed",
    "always": "allowed always",
    "no": "declined",
    "nobody": "nobody to ask",
}


@frozen
class Entry:
    kind: Literal["user", "unit", "state", "call", "action", "stop", "note", "end"]
    label: str
    text: str = ""
    subject: str = ""
    status: str = ""
    diff: str = ""
    receipt: tuple[tuple[str, str], ...] = ()
    call: int = 0  # counted from 1, where the entry is a model call
    seq: int = 0


def title(session: Session) -> str:
    said = (record.text for record in session.records if isinstance(record, e.UserSaid))
    return one_line(next(said, "A session"), 120)


def facts(session: Session) -> list[tuple[str, str]]:
    models = {record.model for record in session.records if isinstance(record, e.ModelCall)}
    spending = Spending.of(session.records)
    return [
        ("Session", session.id),
        ("Started", f"{session.records[0].at:%Y-%m-%d %H:%M %Z}"),
        ("Model", listing(tuple(sorted(models))) or "none"),
        ("Tokens", str(spending)),
        ("Cost", dollars(spending.cost)),
    ]


def entries(session: Session) -> Iterator[Entry]:
    reports = {(r.unit, r.report) for r in session.records if isinstance(r, e.UnitEnded)}
    state, calls = State(), 0
    for record in session.records:
        state = apply(state, record)
        calls += isinstance(record, e.ModelCall)
        entry = _entry(record, calls)
        if entry and entry.call and (record.unit, entry.text) in reports:
            entry = evolve(entry, text="")  # it follows, over the receipt
        if isinstance(record, e.UnitEnded) and (unit := state.unit):
            label = "Report" if unit.number else "Answer"
            rows = tuple(receipt(unit).rows()) if unit.number or unit.check else ()
            status = record.outcome if rows or record.resumable else ""
            entry = Entry("end", label, record.report, status=status, diff=unit.diff, receipt=rows)
        if entry:
            yield evolve(entry, seq=record.seq)
    if (unit := state.unit) and not unit.ended:
        running = unit.running and f"{unit.running.tool} {unit.running.subject}"
        text = f"This has no result yet: {running}" if running else ""
        yield Entry("note", "The journal ends here", text, status="unfinished", seq=state.seq)


def _entry(record: e.Record, call: int) -> Entry | None:
    match record:
        case e.UserSaid():
            attached = listing(tuple(attachment.name for attachment in record.attachments))
            return Entry("user", "User", record.text, attached)
        case e.UnitOpened():
            return Entry("unit", f"Unit {record.unit}: {record.operation}", record.request)
        case e.StateOpened() if record.unit:
            return Entry("state", record.state + " goes on" * record.again, record.goal)
        case e.ModelReplied():
            names = ", ".join(one_line(each.name, 64) for each in record.calls)
            status = "cut off" if record.cut_off else ""
            return Entry("call", f"Call {call}", record.text, names, status, call=call)
        case e.ModelFailed():
            return Entry("call", f"Call {call}", record.message, record.kind, "failed", call=call)
        case e.Observed():
            status = "" if record.status == "ok" else record.status
            return Entry("action", record.tool, record.text, record.subject, status, record.diff)
        case e.CheckFinished(called=False):
            label = "check before the work" if record.baseline else "check"
            status = f"failed with exit {record.exit_code}" if record.exit_code else "passed"
            return Entry("action", label, record.output, record.check.command, status)
        case e.UserRan():
            status = f"exit {record.exit_code}" if record.exit_code else ""
            return Entry("action", "the user ran", record.output, record.command, status)
        case e.StateClosed() if record.unit and record.stop:
            return Entry("stop", f"{record.state} stops")
        case e.ApprovalAsked():
            return Entry("action", "asks to allow", record.reason, record.subject)
        case e.ApprovalAnswered():
            return Entry("note", "Approval", record.reason, status=ANSWERS[record.answer])
        case e.Noted():
            return Entry("note", "Engine", record.text)
        case e.Warned():
            return Entry("note", "Warning", record.text)
        case e.Collapsed():
            return Entry("note", "Collapse", "Closed turns gave way to their summaries.")
        case e.Evicted(results_before=0):
            return Entry("note", "Eviction", "The tape was made anew, with every turn on it.")
        case e.Evicted():
            return Entry("note", "Eviction", "Older turns left the tape to make room.")
        case e.Restored():
            refused = "\n".join(f"Refused {path}: {why}" for path, why in record.refused.items())
            label = f"{record.direction.title()} of unit {record.target}"
            return Entry("note", label, refused, listing(record.paths))
        case e.Resumed() | e.Cleared():
            return Entry("note", type(record).__name__)
    return None

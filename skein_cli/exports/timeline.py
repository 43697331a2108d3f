"""A session as people read it: the display items that the page and the Markdown both lay out."""

from collections.abc import Iterator

from msgspec.structs import replace

from skein_core import Session
from skein_core import events as e
from skein_core.analysis.attempt_table import colour, headline
from skein_core.analysis.display import Item, Projection
from skein_core.analysis.receipt import Spending
from skein_core.analysis.text import dollars
from skein_core.clips import listing, one_line

CALLS = ("reply", "failure")
ACTIONS = ("question", "result", "check", "trial", "command", "attempt")
_SHOWN = ("user", "unit", "state", "stop", "engine", "note", "report", *CALLS, *ACTIONS)
_OF_CHILDREN = ("child", "ranking")


def title(session: Session) -> str:
    said = (record.text for record in session.records if isinstance(record, e.UserSaid))
    return one_line(next(said, "A session"), 120)


def facts(session: Session) -> list[tuple[str, str]]:
    models = {r.model for r in session.records if isinstance(r, e.ModelCall | e.ChildStarted)}
    spending = Spending.of(session.records)
    return [
        ("Session", session.id),
        ("Started", f"{session.records[0].at:%Y-%m-%d %H:%M %Z}"),
        ("Model", listing(tuple(sorted(models))) or "none"),
        ("Tokens", str(spending)),
        ("Cost", dollars(spending.cost)),
    ]


def items(session: Session) -> Iterator[Item]:
    """A unit, a report and an attempt have their headline as status, and its colour as variant."""
    reports = {(r.unit, r.report) for r in session.records if isinstance(r, e.UnitEnded)}
    receipts = {unit.number: unit.receipt for unit in session.units if unit.outcome}
    projection = Projection()
    for record in session.records:
        for item in projection.add(record):
            is_report = item.kind in CALLS and (record.unit, item.text) in reports
            if is_report or item.kind == "stop":  # the report or the reply shows the same text
                yield replace(item, text="")
            elif item.kind == "question":
                yield replace(item, label="asks to allow")
            elif isinstance(record, e.AttemptEnded):
                yield replace(item, status=headline(record.attempt), variant=colour(record.attempt))
            elif receipt := receipts.get(record.unit) if item.kind == "unit" else item.receipt:
                yield replace(
                    item, status=receipt.summary.split(":")[0], variant=receipt.ending.colour
                )
            elif item.kind in _SHOWN + _OF_CHILDREN:
                yield item
    if (unit := projection.state.unit) and not unit.ended:
        running = unit.turn.running and f"{unit.turn.running.tool} {unit.turn.running.subject}"
        text = f"This has no result yet: {running}" if running else ""
        seq = projection.state.seq
        yield Item("note", "The journal ends here", text, status="unfinished", seq=seq)

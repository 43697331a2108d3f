"""One offline page: a template, a stylesheet and a script, with the session as JSON."""

import base64
import hashlib
from collections.abc import Iterator
from importlib.resources import files
from itertools import takewhile
from string import Template

import msgspec
from attrs import frozen

from skein_cli.exports import timeline
from skein_cli.terminal.progress import ALTERED, say
from skein_core import Session, Tape
from skein_core import events as e
from skein_core.analysis import marks
from skein_core.analysis.attempt_table import Table
from skein_core.analysis.display import Projection
from skein_core.tape.messages import Json, message_text

CUTS = {"collapse": "collapse", "routine collapse": "collapse", "eviction": "eviction"}
Shown = tuple[str, str, str]  # a message's role and text, and the id of its tool call


@frozen
class BlockChange:
    """Stored as a change to the last block of its kind, so the page grows with the journal."""

    kind: str
    size: int
    kept: int  # how many of that block's messages this one starts with
    added: list[int]  # places in the page's list of messages


@frozen
class Bar:
    """One model call in the chart."""

    unit: int
    state: str
    cut: str  # why turns left the tape since the call before, if any did
    blocks: list[BlockChange]


def document(session: Session) -> str:
    messages: dict[Shown, int] = {}
    data = {
        "title": timeline.title(session),
        "facts": timeline.facts(session),
        "entries": list(_entries(session)),
        "calls": list(_bars(session, messages)),
        "messages": [(role, text) for role, text, _ in messages],
    }
    page, style, script = (
        files(__package__).joinpath(f"page.{ending}").read_text("utf-8")
        for ending in ("html", "css", "js")
    )
    return Template(page).substitute(
        style=style,
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # With no `<` in it, nothing can end the element or start a comment.
        data=msgspec.json.encode(data).decode().replace("<", r"\u003c"),
    )


def _entries(session: Session) -> Iterator[Json]:
    numbers = {call.seq: number for number, call in enumerate(session.model_calls, 1)}
    for item in timeline.items(session):
        names = "label", "text", "subject", "status", "variant", "seq"
        yield (
            {name: getattr(item, name) for name in names}
            | {
                "kind": "action" if item.kind in timeline.ACTIONS else item.kind,
                "receipt": item.receipt.rows() if item.receipt else (),
                "diff": marks.in_diff(item.diff, item.receipt.marks if item.receipt else ()),
                "call": numbers.get(item.seq, 0),
            }
            | ({"table": _table(item.ranked)} if item.ranked else {})
        )


def _table(ranked: e.Ranked) -> Json:
    table = Table.of(ranked)
    return {"head": table.head, "rows": table.rows, "notes": table.notes, "reason": table.reason}


def _bars(session: Session, messages: dict[Shown, int]) -> Iterator[Bar]:
    latest: dict[str, list[int]] = {}  # the messages of the last block of each kind
    rows = session.calls()[: len(session.model_calls)]  # a child's tapes are in its own journal
    for (call, tape), row, cut in zip(session.tapes(), rows, _cuts(session), strict=True):
        if tape.digest != call.tape:
            say(ALTERED.format(call=row["call"]), err=True, fg="yellow")
        blocks = []
        for kind, size, skipped, shown in _blocks(tape):
            old = latest.setdefault(kind, [])
            new = [messages.setdefault(message, len(messages)) for message in shown]
            pairs = zip(old[skipped:], new, strict=False)
            same = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
            old[skipped:] = new
            blocks.append(BlockChange(kind, size, skipped + same, new[same:]))
        yield Bar(row["unit"], row["state"], cut, blocks)


def _blocks(tape: Tape) -> Iterator[tuple[str, int, int, list[Shown]]]:
    """Each block's kind and size, how many of its messages were sent before, and the others."""
    schemas = [msgspec.json.encode(tool.parameters).decode() for tool in tape.tools]
    tools = [
        ("schema", f"{tool.name}: {tool.description}\n{schema}", "")
        for tool, schema in zip(tape.tools, schemas, strict=True)
    ]
    # Only the last block grows, so its size is what the others leave, and is not added up again.
    sizes = [len(msgspec.json.encode(tape.tools)), *(block.size for block in tape.blocks[:-1])]
    sizes.append(tape.size - sum(sizes))
    yield "tools", sizes[0], 0, tools
    sent = tape.sent
    for block, size in zip(tape.blocks, sizes[1:], strict=True):
        skipped = min(sent, len(block.messages))
        sent -= skipped
        shown: list[Shown] = [
            (m.role, message_text(m), m.calls[0].id if m.calls else m.call_id)
            for m in block.messages[skipped:]
        ]
        yield block.kind, size, skipped, shown


def _cuts(session: Session) -> Iterator[str]:
    """For each model call, why turns left the tape since the call before."""
    projection, cut = Projection(), ""
    for record in session.records:
        for item in projection.add(record):
            cut = CUTS.get(item.variant, cut)
        if isinstance(record, e.ModelCall):
            yield cut
            cut = ""
        elif projection.state.layout == 1:  # a closed state collapsed with no record of that
            match record:
                case e.StateClosed():
                    cut = "collapse"
                case e.UnitOpened() | e.StateOpened(again=True) | e.UnitEnded(resumable=False):
                    cut = ""

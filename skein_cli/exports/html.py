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
from skein_core.tape.messages import message_text

Shown = tuple[str, str, str]  # a message's role and text, and what tells it from its twins


@frozen
class Block:
    """Stored as a change to the last block of its kind, so the page grows with the journal."""

    kind: str
    size: int
    kept: int  # how many of that block's messages this one starts with
    added: list[int]  # places in the page's list of messages


@frozen
class Call:
    unit: int
    state: str
    cut: str  # why turns left the tape since the call before, if any did
    blocks: list[Block]


def document(session: Session) -> str:
    messages: dict[Shown, int] = {}
    data = {
        "title": timeline.title(session),
        "facts": timeline.facts(session),
        "entries": list(timeline.entries(session)),
        "calls": list(_calls(session, messages)),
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


def _calls(session: Session, messages: dict[Shown, int]) -> Iterator[Call]:
    latest: dict[str, list[int]] = {}
    for (call, tape), row, cut in zip(
        session.tapes(), session.calls(), _cuts(session), strict=True
    ):
        if tape.digest != call.tape:
            say(ALTERED.format(call=row["call"]), err=True, fg="yellow")
        blocks = []
        for kind, size, shown in _blocks(tape):
            ids = [messages.setdefault(message, len(messages)) for message in shown]
            pairs = zip(latest.get(kind, ()), ids, strict=False)
            kept = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
            blocks.append(Block(kind, size, kept, ids[kept:]))
            latest[kind] = ids
        yield Call(row["unit"], row["state"], cut, blocks)


def _blocks(tape: Tape) -> Iterator[tuple[str, int, list[Shown]]]:
    schemas = [msgspec.json.encode(tool.parameters).decode() for tool in tape.tools]
    tools = [
        ("schema", f"{tool.name}: {tool.description}\n{schema}", "")
        for tool, schema in zip(tape.tools, schemas, strict=True)
    ]
    yield "tools", len(msgspec.json.encode(tape.tools)), tools
    for block in tape.blocks:
        shown: list[Shown] = [
            (m.role, message_text(m), m.calls[0].id if m.calls else m.call_id)
            for m in block.messages
        ]
        yield block.kind, block.size, shown


def _cuts(session: Session) -> Iterator[str]:
    cut, layout = "", 1
    for record in session.records:
        match record:
            case e.LaidOut():
                layout = record.layout
            case e.Collapsed():
                cut = "collapse"
            case e.Evicted():
                cut = "eviction"
            case e.StateClosed() if layout == 1:  # which has no record of a collapse
                cut = "collapse"
            case e.UnitOpened() | e.StateOpened(again=True) | e.UnitEnded(resumable=False) if (
                layout == 1
            ):
                cut = ""
            case e.ModelReplied() | e.ModelFailed():
                yield cut
                cut = ""

"""The timeline as Markdown. Text from the journal is fenced or escaped, and never markup."""

import re
from collections.abc import Iterable, Iterator, Sequence

from skein_cli.exports import timeline
from skein_core import Session
from skein_core.analysis.attempt_table import Table
from skein_core.analysis.display import Item
from skein_core.analysis.text import backticks, fenced
from skein_runtime.shell.output import plain

HEADINGS = {"user": "##", "unit": "##", "state": "###", "report": "###", "ranking": "###"}
_MARKUP = re.compile(r"[\\`*_\[\]<>&|#~$]|^[-+]|(?<=\d)[.)](?= |$)")


def document(session: Session) -> str:
    parts = [f"# {_inline(timeline.title(session))}", _table(timeline.facts(session))]
    for item in timeline.items(session):
        parts += _paragraphs(item)
    return "\n\n".join(parts) + "\n"


def _paragraphs(item: Item) -> Iterator[str]:
    label, subject = _inline(item.label) or "?", plain(item.subject).strip()
    words = [f"{HEADINGS[item.kind]} {label}" if item.kind in HEADINGS else f"**{label}**"]
    if subject and "\n" not in subject:
        ticks = backticks(subject, 1)
        words.append(f"{ticks} {subject} {ticks}" if "`" in subject else f"`{subject}`")
    yield " · ".join(filter(None, [*words, item.status, f"\\#{item.seq}"]))
    if "\n" in subject:
        yield fenced(subject, "text")
    if text := plain(item.text).strip("\n"):
        # A quotation wraps, but only a fence keeps lines and indents as they are.
        keeps_lines = item.kind in timeline.ACTIONS or "\n" in text
        yield fenced(text, "text") if keeps_lines else f"> {_inline(text)}"
    if item.receipt:
        yield _table(item.receipt.rows())
    if item.ranked:
        table = Table.of(item.ranked)
        yield _table(table.grid())
        yield from map(_inline, (*table.notes, table.reason))
    if item.diff:
        yield fenced(plain(item.diff), "diff")


def _inline(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(plain(text).split()))


def _table(rows: Iterable[Sequence[str]]) -> str:
    cells = [[*map(_inline, row)] for row in rows]
    head, *body = (f"| {' | '.join(row)} |" for row in cells)
    return "\n".join([head, "|---" * len(cells[0]) + "|", *body])

"""The timeline as Markdown. Text from the journal is fenced or escaped, and never markup."""

import re
from collections.abc import Iterable, Iterator

from skein_cli.exports import timeline
from skein_cli.exports.timeline import Entry
from skein_core import Session
from skein_runtime.shell.output import plain

HEADINGS = {"user": "##", "unit": "##", "state": "###", "end": "###"}
_MARKUP = re.compile(r"[\\`*_\[\]<>&|#~$]|^[-+]|(?<=\d)[.)](?= |$)")


def document(session: Session) -> str:
    parts = [f"# {_inline(timeline.title(session))}", _table(timeline.facts(session))]
    for entry in timeline.entries(session):
        parts += _paragraphs(entry)
    return "\n\n".join(parts) + "\n"


def _paragraphs(entry: Entry) -> Iterator[str]:
    label, subject = _inline(entry.label) or "?", plain(entry.subject).strip()
    words = [f"{HEADINGS[entry.kind]} {label}" if entry.kind in HEADINGS else f"**{label}**"]
    if subject and "\n" not in subject:
        ticks = _backticks(subject, 1)
        words.append(f"{ticks} {subject} {ticks}" if "`" in subject else f"`{subject}`")
    yield " · ".join(filter(None, [*words, entry.status, f"\\#{entry.seq}"]))
    if "\n" in subject:
        yield _fenced(subject)
    if text := plain(entry.text).strip("\n"):
        # A quotation wraps, but only a fence keeps lines and indents as they are.
        yield _fenced(text) if entry.kind == "action" or "\n" in text else f"> {_inline(text)}"
    if entry.receipt:
        yield _table(entry.receipt)
    if entry.diff:
        yield _fenced(plain(entry.diff).rstrip("\n"), "diff")


def _inline(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(plain(text).split()))


def _table(rows: Iterable[tuple[str, str]]) -> str:
    head, *body = (f"| {label} | {_inline(value)} |" for label, value in rows)
    return "\n".join([head, "|---|---|", *body])


def _fenced(text: str, language: str = "text") -> str:
    fence = _backticks(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"


def _backticks(text: str, least: int) -> str:
    """More of them than any run inside the text."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])

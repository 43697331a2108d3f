"""Small pieces of text that every frontend and export words alike."""

import re

from skein_core import events as e
from skein_core.clips import listing


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else noun + 's'}"


def dollars(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:.4f}"


def restored_text(record: e.Restored) -> str:
    verb = "Took back" if record.direction == "undo" else "Brought back"
    first = f"{verb} the changes of task {record.target}: {listing(record.paths)}"
    if not record.paths:
        first = f"The {record.direction} of task {record.target} changed no file."
    refusals = (f"Refused {listing((path,))}: {why}" for path, why in record.refused.items())
    return "\n".join([first, *already_lines(record), *refusals])


def already_lines(record: e.Restored) -> list[str]:
    how = "found" if record.direction == "undo" else "left"
    text = f"Already as task {record.target} {how} them: {listing(record.already)}"
    return [text] if record.already else []


def reasoning_text(reply: e.ModelReplied) -> str:
    """The readable part of a reply's reasoning, in whichever field its provider put it."""
    fields = reply.reasoning or {}
    blocks = [block for block in fields.get("thinking_blocks") or () if isinstance(block, dict)]
    thought = fields.get("reasoning_content") or fields.get("reasoning")
    return str(thought or "\n\n".join(str(block.get("thinking", "")) for block in blocks)).strip()


def fenced(text: str, language: str = "") -> str:
    """A Markdown code block that the text cannot close, so that the text stays text."""
    fence = backticks(text, 3)
    return "\n".join([fence + language, text.strip("\n"), fence])


def backticks(text: str, least: int) -> str:
    """More backticks than any run of them inside the text."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])

"""`recall` and `search`: the way back to whatever has left the tape."""

import re

from skein_core import events as e
from skein_core import prompts
from skein_core.clips import lines_of, one_line
from skein_core.state import Unit

MAX_MATCHES = 30


def text_of(record: e.Record) -> str:
    match record:
        case e.Observed() | e.Noted() | e.UserSaid() | e.Instructed():
            return record.text
        case e.ModelReplied():
            calls = (f"{call.name} {call.arguments}" for call in record.calls)
            return "\n".join(filter(None, (record.text, *calls)))
        case e.CheckFinished():
            return record.output
        case e.StateClosed():
            return record.stop
    return ""


def recall(unit: Unit, id: int, offset: int = 1, limit: int | None = None, *, size: int) -> str:
    """Lines of one record, at most `size` characters of them. `LookupError` if there are none."""
    record = next((record for record in unit.records if record.seq == id), None)
    lines = lines_of(text_of(record)) if record else []
    if not lines:
        raise LookupError(prompts.NO_SUCH_TURN.format(id=id))
    start = end = max(offset, 1) - 1
    if start >= len(lines):
        raise LookupError(prompts.RECALL_PAST_END.format(id=id, count=len(lines)))
    stop = min(len(lines), start + limit) if limit and limit > 0 else len(lines)
    while end < stop and (end == start or size >= len(lines[end])):
        size -= len(lines[end])
        end += 1
    more = prompts.RECALL_MORE.format(count=len(lines) - end, id=id, line=end + 1)
    return "".join(lines[start:end]) + (more if end < len(lines) else "")


def search(unit: Unit, pattern: str) -> str:
    """The newest turns that hold the pattern, as text or as an expression, in any letter case."""
    literal, expression = re.compile(re.escape(pattern), re.IGNORECASE), _tame(pattern)
    matches = []
    for record in unit.records:
        if record is unit.reply or getattr(record, "tool", "") in ("search", "recall"):
            continue
        text = text_of(record)
        at = found.start() if (found := literal.search(text)) else _find(expression, text)
        if at is not None:
            start = max(text.rfind("\n", 0, at) + 1, at - 60)
            excerpt = one_line(text[start : at + 200].split("\n")[0], 160)
            matches.append(f"#{record.seq} line {len(lines_of(text[: at + 1]))}: {excerpt}")
    hidden = len(matches) - MAX_MATCHES
    more = [prompts.MORE_MATCHES.format(count=hidden)] if hidden > 0 else []
    nothing = prompts.NO_MATCH if expression else prompts.NO_LITERAL_MATCH
    return "\n".join(more + matches[-MAX_MATCHES:]) or nothing


def _tame(pattern: str) -> re.Pattern[str] | None:
    """A pure function cannot time a match out, so it takes no pattern that could run away."""
    pattern = pattern.removeprefix(".*")
    shape = re.sub(r"\\\D|\[\^?\]?(\\.|[^]\\])*\]", "x", pattern)  # without escapes and sets
    for option in [shape] if "(" in shape else shape.split("|"):
        repeats, choices = len(re.findall(r"[*+{]", option)), len(re.findall(r"[?|]", option))
        if repeats > 2 or choices > 8 or re.search(r"\)[*+{]|\\\d", option):
            return None
    try:
        return re.compile(pattern, re.IGNORECASE)
    except (re.error, OverflowError, RecursionError):
        return None


def _find(expression: re.Pattern[str] | None, text: str) -> int | None:
    at = 0
    for line in lines_of(text) if expression else ():  # short pieces bound the backtracking
        if expression and (found := expression.search(line)):
            return at + found.start()
        at += len(line)
    return None

"""`recall` and `search`: the way back to whatever has left the tape."""

import itertools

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
    """The newest turns that hold the pattern, or one of its `|` alternatives, in any letter case.

    It is no regular expression, since a pure function cannot time one out. The two habits that
    models bring from them are honoured: `.*` for a gap, and a backslash before punctuation.
    """
    wanted = [[pattern.lower()]] + [
        [piece.replace("\\", "") for piece in option.split(".*")]
        for option in pattern.lower().split("|")
        if option.strip()
    ]
    matches = []
    for record in unit.records:
        if record is unit.reply or getattr(record, "tool", "") in ("search", "recall"):
            continue
        text = text_of(record)
        lowered = text.lower()
        at = max(_find(lowered, pieces) for pieces in wanted)
        if at >= 0:
            start = max(text.rfind("\n", 0, at) + 1, at - 60)
            excerpt = one_line(text[start : at + 200].split("\n")[0], 160)
            line = len(lines_of(text[: at + 1]))
            matches.append(f"#{record.seq} line {line}: {excerpt}")
    hidden = len(matches) - MAX_MATCHES
    more = [prompts.MORE_MATCHES.format(count=hidden)] if hidden > 0 else []
    return "\n".join(more + matches[-MAX_MATCHES:]) or prompts.NO_MATCH


def _find(text: str, pieces: list[str]) -> int:
    first = at = text.find(pieces[0])
    for before, piece in itertools.pairwise(pieces):
        at = text.find(piece, at + len(before)) if at >= 0 else -1
    return first if at >= 0 else -1

"""`recall` and `search`: the way back to whatever has left the tape."""

import re
from bisect import bisect_left
from collections.abc import Callable
from itertools import chain, pairwise

from skein_core import events as e
from skein_core import prompts
from skein_core.clips import lines_of, one_line
from skein_core.rules.patterns import linear_regex
from skein_core.state import State
from skein_core.tape.words import attached_before

MAX_MATCHES = 30
# Characters that a backtracking expression is tried on at once, by the repeats that it has.
_PIECES = (400, 400, 100)
_LOOK_AROUND = re.compile(r"(?<!\\)\(\?<?[=!]([^()]*)(?<!\\)\)")
_SEARCHED = (
    e.Observed | e.Noted | e.UserSaid | e.UserRan | e.Instructed | e.ModelReplied | e.CheckFinished
)

Finder = Callable[[str], int | None]  # a place within the first match in a text


def text_of(record: e.Record) -> str:
    match record:
        case e.UserSaid() if record.attachments:
            return attached_before(record, len(record.attachments))
        case e.Observed() | e.Noted() | e.UserSaid() | e.Instructed():
            return record.text
        case e.ModelReplied():
            calls = (f"{call.name} {call.arguments}" for call in record.calls)
            return "\n".join(filter(None, (record.text, *calls)))
        case e.CheckFinished() | e.UserRan():
            return record.output
        case e.StateClosed():
            return record.stop
        case e.UnitEnded():
            return record.report
        case e.Ranked():
            return "".join(a.report for a in record.attempts if a.number == record.winner)
        case e.Checkpointed():
            return record.diff
        case e.Worded():
            return record.phrases.get("instructions", "")
    return ""


def _record(state: State, id: int) -> e.Record | None:
    """What `/clear` took stays forgotten."""
    reachable = id > state.cleared or id == state.instructed > 0
    return next(state.records.after(id - 1), None) if reachable else None


def _lines(state: State, text: str) -> list[str]:
    return lines_of(text, (state.thread.sizes if state.thread else e.Sizes()).line)


def _unit_text(state: State, opened: e.UnitOpened) -> str:
    """The request, and a line for each turn."""
    lines = [opened.request]
    for record in state.records.after(opened.seq):
        match record:
            case e.UnitOpened():
                break
            case e.Observed():
                action = one_line(f"{record.tool} {record.subject}", 120)
                lines.append(f"#{record.seq} {action} ({record.status})")
            case e.CheckFinished(called=False):
                action = one_line(f"check {record.check.command}", 120)
                lines.append(f"#{record.seq} {action} (exit {record.exit_code})")
            case e.Checkpointed() if record.changed:
                lines.append(f"#{record.seq} diff, after changes to {', '.join(record.changed)}")
    return "\n".join(lines)


def image_of(state: State, id: int) -> e.Image | None:
    match _record(state, id):
        case e.Observed(image=image):
            return image
        case e.UserSaid(attachments=attachments):
            return next((each.image for each in attachments if each.image), None)
    return None


def recall(state: State, id: int, offset: int = 1, limit: int | None = None, *, size: int) -> str:
    """Lines of one record, at most `size` characters of them. `LookupError` if there are none."""
    record = _record(state, id)
    text = _unit_text(state, record) if isinstance(record, e.UnitOpened) else None
    lines = _lines(state, text or text_of(record)) if record else []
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


def search(state: State, pattern: str) -> str:
    """The newest turns that hold the pattern, as text or as an expression, in any letter case."""
    literal = re.compile(re.escape(pattern), re.IGNORECASE)
    expression = _linear_finder(pattern) or _backtracking_finder(pattern)
    matches = []
    asking = state.unit and state.unit.reply
    for before, record in pairwise(chain([None], state.records.after(state.cleared))):
        if record is None or not _is_searched(record, before) or record is asking:
            continue
        text = text_of(record)
        at = found.start() if (found := literal.search(text)) else expression and expression(text)
        if at is not None:
            start = max(text.rfind("\n", 0, at) + 1, at - 60)
            excerpt = one_line(text[start : at + 200].split("\n")[0], 160)
            matches.append(f"#{record.seq} line {len(_lines(state, text[: at + 1]))}: {excerpt}")
    hidden = len(matches) - MAX_MATCHES
    more = [prompts.MORE_MATCHES.format(count=hidden)] if hidden > 0 else []
    nothing = prompts.NO_MATCH if expression else prompts.NO_LITERAL_MATCH
    return "\n".join(more + matches[-MAX_MATCHES:]) or nothing


def _is_searched(record: e.Record, before: e.Record | None) -> bool:
    """Not those that repeat another record's text."""
    if isinstance(before, e.CheckFinished) and before.called:
        return False
    return isinstance(record, _SEARCHED) and getattr(record, "tool", "") not in ("search", "recall")


def _linear_finder(pattern: str) -> Finder | None:
    if not (matches := linear_regex(f"(?i){pattern}")):
        return None

    def find(text: str) -> int | None:
        at = 0
        for line in lines_of(text, len(text) + 1):
            if matches(line.removesuffix("\n")) or matches(line):
                return at + _start_of_match(line, matches)
            at += len(line)
        return None

    return find


def _start_of_match(line: str, matches: Callable[[str], bool]) -> int:
    """The engine says only yes or no, so the line is narrowed from both ends by halving."""
    end = bisect_left(range(len(line)), True, key=lambda size: matches(line[:size]))
    return bisect_left(range(1, end), True, key=lambda start: not matches(line[start:end]))


def _backtracking_finder(pattern: str) -> Finder | None:
    """For what only Python reads, such as look-around. None if it could take very long.

    A pure function has no timeout, so it is few repeats and short pieces that bound the time.
    """
    pattern, repeats = pattern.removeprefix(".*"), 0
    shape = re.sub(r"\\\D|\[\^?\]?(\\.|[^]\\])*\]", "x", pattern)  # without escapes and sets
    for option in [shape] if "(" in shape else shape.split("|"):
        repeats = max(repeats, len(re.findall(r"[*+]|\{[\d,]+\}", option)))
        choices = len(re.findall(r"[?|]", option))
        if repeats >= len(_PIECES) or choices > 8 or re.search(r"\)[*+{]|\\\d", option):
            return None
    try:
        expression = re.compile(pattern, re.IGNORECASE)
    except (re.error, OverflowError, RecursionError):
        return None
    sieves = [sieve for part in _necessary(pattern) if (sieve := linear_regex(f"(?i){part}"))]

    def find(text: str) -> int | None:
        at = 0
        for piece in lines_of(text, _PIECES[repeats]):
            hopeful = all(sieve(piece) or sieve(piece.removesuffix("\n")) for sieve in sieves)
            if hopeful and (found := expression.search(piece)):
                return at + found.start()
            at += len(piece)
        return None

    return find


def _necessary(pattern: str) -> list[str]:
    """Patterns that match wherever this one does, to rule out most text in linear time."""
    parts = [_LOOK_AROUND.sub("", pattern)]
    if not re.search(r"\||\)\?|\(\?<?!", pattern):  # so every look-around in it must match
        parts += _LOOK_AROUND.findall(pattern)
    return parts

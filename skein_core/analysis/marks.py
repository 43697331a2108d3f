"""What the probes found out about the changed lines, for receipts and for JSON."""

import re
from collections.abc import Iterator, Sequence

from skein_core import events as e
from skein_core.clips import listing, one_line

MOST_NAMED = 8  # places in a row
LABELS = {"untested": "Untested", "special": "Special", "untried": "Untried", "noticed": "Noticed"}
SIGNS = {"untested": "!", "special": "!", "untried": "?", "noticed": "✓"}


def place(lines: e.Lines) -> str:
    end = f"-{lines.end}" if lines.end > lines.start else ""
    return f"{lines.path}:{lines.start}{end}"


def untested(marks: Sequence[e.Mark]) -> tuple[e.Lines, ...] | None:
    """Empty only if all the changed lines were tried, and noticed."""
    found = _lines(marks, "untested")
    return found if found or (_lines(marks, "noticed") and not _lines(marks, "untried")) else None


def facts(marks: Sequence[e.Mark]) -> dict[str, object]:
    def spans(found: Sequence[e.Lines]) -> list[dict[str, object]]:
        return [{"path": each.path, "start": each.start, "end": each.end} for each in found]

    found = untested(marks)
    return {
        "untested": None if found is None else spans(found),
        "untried": spans(_lines(marks, "untried")),
        "special_cases": spans(_lines(marks, "special")),
    }


def rows(marks: Sequence[e.Mark]) -> Iterator[tuple[str, str]]:
    """One for each reason to read some lines."""
    for state in ("untested", "special", "untried"):
        by_note: dict[str, list[str]] = {}
        for mark in (mark for mark in marks if mark.state == state):
            by_note.setdefault(mark.note, []).append(place(mark.lines))
        for note, places in by_note.items():
            yield LABELS[state], f"{listing(places, MOST_NAMED)}: {note}"


def in_diff(diff: str, marks: Sequence[e.Mark]) -> str:
    """A diff with a row under the lines of each mark. Such a row starts with one of `SIGNS`.

    Where git's headers name a file, only the marks on that very content count.
    """
    rows, own, waiting, number = list[str](), list(marks), list[e.Mark](), 0
    for row in diff.removesuffix("\n").split("\n"):
        if not row.startswith(("+", "-", "\\")):  # the changed lines end here
            rows += (_row(mark) for mark in waiting if mark.lines.end < number)
            waiting = [mark for mark in waiting if mark.lines.end >= number]
        if row.startswith("diff --git "):
            own, number = [m for m in marks if row.endswith((f" b/{m.lines.path}", '"'))], 0
        elif blobs := re.match(r"index \w+\.\.(\w+)", row):
            own = [mark for mark in own if mark.lines.blob.startswith(blobs[1])]
        elif head := re.match(r"@@ \S+ \+(\d+)(?:,(\d+))?", row):
            rows += map(_row, waiting)
            number, count = int(head[1]), int(head[2] or 1)
            waiting = [mark for mark in own if number <= mark.lines.start < number + max(count, 1)]
        elif number and row.startswith((" ", "+")):
            number += 1
        if not number or row.startswith("["):
            rows += map(_row, waiting)
            waiting = []
        rows.append(row)
    return "\n".join([*rows, *map(_row, waiting), ""]) if diff else ""


def _row(mark: e.Mark) -> str:
    start, end = mark.lines.start, mark.lines.end
    where = f"lines {start}-{end}" if end > start else f"line {start}"
    return f"{SIGNS[mark.state]} {LABELS[mark.state]}, {where}: {one_line(mark.note, 300)}"


def _lines(marks: Sequence[e.Mark], state: str) -> tuple[e.Lines, ...]:
    return tuple(dict.fromkeys(mark.lines for mark in marks if mark.state == state))

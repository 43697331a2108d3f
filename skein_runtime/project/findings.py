"""A linter's output as single findings, so that those which were there before can be left out."""

import re
from collections import Counter

from attrs import define

# a.py:3, a.ts(3,1), ESLint's indented 3:1, "line 3", and the line=3 of GitHub's format
_PLACE = re.compile(r"[^\s\d:]\d*:(\d+)\b|\((\d+),\d+\)|^\s+(\d+):\d+\s|\b[Ll]ine[ =](\d+)")
_QUOTED_CODE = re.compile(r"[\s>]*\d*\s*[|│]")
_ARROW = re.compile(r"\s*--> ")  # in the layout of rustc and ruff, the message stands above it


@define
class Finding:
    text: str
    kind: str  # its message without numbers, which stays the same when lines move
    line: int = 0


def parse(output: str, failed: bool) -> list[Finding]:
    """Where none names a place, each line of a run that failed counts as one."""
    found: list[Finding] = []
    rows, goes_on = output.splitlines(), False
    for row, above, below in zip(rows, ["", *rows], [*rows[1:], ""], strict=False):
        if not _QUOTED_CODE.match(row) and (place := _PLACE.search(row)):
            head = f"{above}\n{row}" if _ARROW.match(row) else row
            found.append(Finding(head, _kind(head), int(next(filter(None, place.groups())))))
            goes_on = True
        elif not row.strip() or _ARROW.match(below):
            goes_on = False
        elif goes_on and (row[0].isspace() or _QUOTED_CODE.match(row) or row.startswith("help")):
            found[-1].text += f"\n{row}"
    if found or not failed:
        return found
    return [Finding(row, _kind(row)) for row in rows if row.strip()]


def new_ones(now: list[Finding], before: list[Finding], text: str, old_text: str) -> list[Finding]:
    """Of several alike, those on lines that the file did not have are taken for the new ones."""
    lines, old_lines = text.split("\n"), set(map(str.strip, old_text.split("\n")))

    def is_on_an_old_line(index: int) -> bool:
        number = now[index].line
        return 0 < number <= len(lines) and lines[number - 1].strip() in old_lines

    surplus = Counter(each.kind for each in now) - Counter(each.kind for each in before)
    chosen = []
    for index in sorted(range(len(now)), key=is_on_an_old_line):
        if surplus[now[index].kind] > 0:
            surplus[now[index].kind] -= 1
            chosen.append(index)
    return [now[index] for index in sorted(chosen)]


def _kind(head: str) -> str:
    return " ".join(re.sub(r"\b\d+\b", "", head).split())

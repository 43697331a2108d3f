"""Unified diffs of a bounded size."""

import re
import subprocess
from collections import deque
from itertools import takewhile
from operator import eq

from skein_runtime.shell.compare import diff_contents
from skein_runtime.store.secrets import Secrets
from skein_runtime.tools import files

MAX_DIFF_LINES = 400
DIFF_SECONDS = 5
IN_THE_FILE = "`read` shows the file as it now is."


def unified(name: str, before: str, after: str, secrets: Secrets, rest: str) -> str:
    """`rest` is a sentence on where to find what the diff leaves out."""
    try:
        done = diff_contents(files.encode(before), files.encode(after), timeout=DIFF_SECONDS)
    except subprocess.TimeoutExpired:
        return f"[Too many changes to show. {rest}]\n"
    lines = files.decode(done.stdout).split("\n")[4:-1]  # without git's own header
    if not lines:
        return ""
    name = name.lstrip("/")
    rows = [f"--- {files.quoted(f'a/{name}')}", f"+++ {files.quoted(f'b/{name}')}"]
    differs_at = _first_differences(lines[:MAX_DIFF_LINES])
    for number, line in enumerate(lines[:MAX_DIFF_LINES]):
        if hunk := re.match("@@.*?@@", line):
            rows.append(hunk[0])  # git adds a line of the file, cut where it might halve a key
        else:
            rows.append(line[:1] + files.shown_around(line[1:], differs_at.get(number, 0), secrets))
    if len(lines) > MAX_DIFF_LINES:
        rows.append(f"[{len(lines) - MAX_DIFF_LINES:,} more lines of changes. {rest}]")
    rows += files.note_on_cuts(rows, rest)
    return "\n".join(rows) + "\n"


def _first_differences(lines: list[str]) -> dict[int, int]:
    """For each line that replaces another, and for that one, by their places in the diff."""
    found, removed = {}, deque[int]()
    for number, line in enumerate(lines):
        if line.startswith("-"):
            removed.append(number)
        elif line.startswith("+") and removed:
            other = removed.popleft()
            same = takewhile(bool, map(eq, line[1:], lines[other][1:]))
            found[number] = found[other] = sum(same)
        elif not line.startswith("\\"):  # git's note on a missing newline
            removed.clear()
    return found


def new_side(diff: str) -> list[str]:
    """The changed lines and their neighbours as they are now, with their numbers."""
    rows: list[str] = []
    number = 0
    for line in diff.split("\n"):
        if hunk := re.match(r"@@ \S+ \+(\d+)", line):
            number = int(hunk[1])
            rows += ["..."] if rows else []
        elif number and line.startswith((" ", "+")):  # not the header
            rows.append(files.numbered(number, line[1:]))
            number += 1
        elif line.startswith("["):
            rows.append(line)
    return rows

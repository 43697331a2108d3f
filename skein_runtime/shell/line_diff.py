"""A unified diff as git writes it, for a machine that has no git."""

import difflib
import io
import re

MAX_PAIRS = 2_000**2  # of an old and a new line: about a second of difflib's time


def unified_diff(before: bytes, after: bytes, context: int) -> bytes | None:
    """The hunks, or None where finding them would take too long.

    difflib is slow and cannot be stopped, so it gets only the lines from the first change to the
    last.
    """
    old, new = io.BytesIO(before).readlines(), io.BytesIO(after).readlines()
    start = max(_lines_alike(old, new) - context, 0)
    old, new = old[start:], new[start:]
    end = max(_lines_alike(old[context:][::-1], new[context:][::-1]) - context, 0)
    old, new = old[: len(old) - end], new[: len(new) - end]
    if len(old) * len(new) > MAX_PAIRS:
        return None
    lines = []
    for line in list(difflib.diff_bytes(difflib.unified_diff, old, new, n=context))[2:]:
        if line.startswith(b"@@"):
            line = re.sub(rb"(?<=[-+])\d+", lambda number: b"%d" % (int(number[0]) + start), line)
        lines.append(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n")
    return b"".join(lines)


def _lines_alike(old: list[bytes], new: list[bytes]) -> int:
    """How many lines both start with."""
    pairs = enumerate(zip(old, new, strict=False))
    return next((at for at, (one, other) in pairs if one != other), min(len(old), len(new)))

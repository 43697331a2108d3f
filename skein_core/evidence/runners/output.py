"""What all runners' output is read with. In patterns, `^` and `$` match at each line."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec.structs import replace

from skein_core import events as e

# The first line of a stack trace, of quoted source, or of a build's log.
_AFTER_MESSAGE = r"(?m)^(?:[ \t]++at | *+❯ |[ >]*+\d+ *\||\d+: import |⎯|\[[A-Z]+\] )"
# What differs between two runs of the same failure, or between the workspace and a copy.
_UNSTABLE = (
    (r"\b0x[0-9a-fA-F]{7,}", "0x…"),
    (r"\bid='\d{7,}'", "id=…"),  # of a Python mock
    (r"(?<![\w.:/])(?:/[\w.@+-]+)+/(?=[\w-]+\.[a-zA-Z])", "…/"),  # the folders of a file
    (r"(?<![\w./])(?:/private)?/(?:tmp|var/tmp|var/folders)/[^\s'\":,)]*", "…/tmp"),
    (r"\btmp(?!_)[a-z0-9_]{8}\b", "tmp…"),
    (r"(\.[a-z]{1,4}|localhost|127\.0\.0\.1):\d+(?::\d+)?", r"\1"),  # a line, or a port
    (r" ?\(\d+:\d+\)", ""),  # a line and a column
    (r"\b\d\d:\d\d:\d\d\.\d+", "…"),
    (r"(?<![\w.])\d+\.\d+ ?(?:[nµum]?s|sec|seconds)\b", "…s"),
    (r"\(\d+ ?ms( total)?\)", "(…s)"),
    (r"\b(after|in|took) \d+ ?[nµum]?s\b", r"\1 …s"),
)


class Unreadable(Exception):
    """The output is a runner's, but its counts or names would be a guess."""


def require(is_true: object) -> None:
    if not is_true:
        raise Unreadable


def sections(heading: str, text: str) -> Iterator[tuple[re.Match[str], str]]:
    """Each match, with the text from there to the next."""
    for found, following in pairwise([*re.finditer(heading, text, re.MULTILINE), None]):
        assert found
        yield found, text[found.end() : following.start() if following else None]


def ended_by(summary: str, text: str) -> Iterator[tuple[str, re.Match[str]]]:
    """Each match, after the text since the one before."""
    start = 0
    for found in re.finditer(summary, text, re.MULTILINE):
        yield text[start : found.start()], found
        start = found.end()


def tally(summary: str) -> Counter[str]:
    """The numbers in a text such as `1 failed, 2 errors`, by their words in the singular."""
    counts: Counter[str] = Counter()
    for number, word in re.findall(r"\b(\d{1,9}) ([a-z]+?)s?\b", summary):
        counts[word] += int(number)
    return counts


def message(report: str) -> str:
    """An error and its diff, without the stack and the source that follow."""
    return re.split(_AFTER_MESSAGE, report[:4000], maxsplit=1)[0].strip()


def total(runs: Sequence[e.TestRun]) -> e.TestRun | None:
    """The sum, with repeated names numbered, and errors that another run would give alike."""
    if not runs:
        return None
    seen: Counter[str] = Counter()
    failed = []
    for test in (test for run in runs for test in run.failed):
        seen[test.name] += 1
        name = test.name if seen[test.name] == 1 else f"{test.name} #{seen[test.name]}"
        failed.append(replace(test, name=name, error=_stable(test.error)))
    passed = [run.passed for run in runs]
    return e.TestRun(
        runner=runs[0].runner if len({run.runner for run in runs}) == 1 else "several",
        passed=None if None in passed else sum(count or 0 for count in passed),
        skipped=sum(run.skipped for run in runs),
        failed=tuple(failed),
        stopped_early=any(run.stopped_early for run in runs),
    )


def _stable(error: str) -> str:
    error = " ".join(_ends(error, 1000).split())
    for pattern, replacement in _UNSTABLE:
        error = re.sub(pattern, replacement, error)
    return _ends(error, 149)


def _ends(text: str, length: int) -> str:
    return text if len(text) <= 2 * length else f"{text[:length]}…{text[-length:]}"

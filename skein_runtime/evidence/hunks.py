"""The pieces of a file's change that can be taken back one by one."""

import re
from collections.abc import Iterator
from itertools import pairwise

from attrs import frozen

from skein_runtime.evidence.source import Source
from skein_runtime.shell.compare import diff_contents

DIFF_SECONDS = 5
_HEAD = re.compile(rb"(?m)^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_DEFINITION = re.compile(
    r"\s*(?:@.*\s+)*(?:export |async |static |unsafe )*(?:def|class|function|func|fn|impl|struct) "
)
_IMPORT = re.compile(r"""(?m)^\s*(?:(?:import|from|use|#include)\b|"[\w./-]+"\s*$)""")
_ASSIGNMENT = re.compile(r"\s*(?:self\.|this\.)?(\w+) +:?= ")


@frozen
class Hunk:
    old: range  # lines, counted from 0
    new: range
    is_import: bool = False  # and changes nothing else


def hunks_between(old: Source, new: Source) -> Iterator[Hunk]:
    """Only imports, and those that may change what the code does. Raises `TimeoutExpired`."""
    before, after = (source.content.replace(b"\r\n", b"\n") for source in (old, new))
    diff = diff_contents(before, after, "--unified=0", timeout=DIFF_SECONDS).stdout
    joined: list[Hunk] = []
    for head in _HEAD.finditer(diff):
        numbers = [int(number) for number in head.groups(b"1")]
        hunk = Hunk(_lines(*numbers[:2]), _lines(*numbers[2:]))
        is_near = joined and not new.words(range(joined[-1].new.stop, hunk.new.start))
        if is_near and not (
            _starts_a_statement(old, hunk.old) and _starts_a_statement(new, hunk.new)
        ):
            last = joined.pop()
            hunk = Hunk(range(last.old.start, hunk.old.stop), range(last.new.start, hunk.new.stop))
        joined.append(hunk)
    for hunk in (part for each in joined for part in _by_definition(each, new)):
        if _matters(hunk, old, new):
            yield hunk
        elif _IMPORT.search(f"{old.text[old.span(hunk.old)]}\n{new.text[new.span(hunk.new)]}"):
            yield Hunk(hunk.old, hunk.new, is_import=True)


def _lines(first: int, count: int) -> range:
    start = first - 1 if count else first
    return range(start, start + count)


def _starts_a_statement(source: Source, lines: range) -> bool:
    """Of the file's own, outside any block."""
    return bool(re.match(r"\w", source.text[source.span(lines)]))


def _by_definition(hunk: Hunk, new: Source) -> Iterator[Hunk]:
    """Functions that were added together are tried apart, since a test may call only one."""
    texts = {n: new.text[new.span(range(n, n + 1))] for n in (() if hunk.old else hunk.new)}
    indents = {n: len(text) - len(text.lstrip()) for n, text in texts.items() if text.strip()}
    first, outermost = min(indents, default=0), min(indents.values(), default=0)
    cuts = [
        n
        for n, indent in indents.items()
        if n > first and n - 1 not in indents and indent == outermost
        if _DEFINITION.match(new.masked, new.starts[n], new.starts[hunk.new.stop])
    ]
    for start, stop in pairwise([hunk.new.start, *cuts, hunk.new.stop]):
        yield Hunk(hunk.old, range(start, stop))


def _matters(hunk: Hunk, old: Source, new: Source) -> bool:
    before, after = old.words(hunk.old), new.words(hunk.new)
    if not after and _is_dead_code(old.masked[old.span(hunk.old)], new):
        return False
    if len(hunk.old) != len(hunk.new):  # wrapping a line may take parentheses
        before, after = ([w for w in words if w not in ("(", ")")] for words in (before, after))
    if before != after:
        return True
    # The hunk alone cannot show whether a further line starts a statement, or wraps one.
    indents = zip(_indents(old, hunk.old), _indents(new, hunk.new), strict=False)
    return new.family == "python" and any(one != other for one, other in indents)


def _is_dead_code(removed: str, new: Source) -> bool:
    """A definition, which a test could not miss, or assignments to names that are gone."""
    targets = [_ASSIGNMENT.match(line) for line in removed.splitlines() if line.strip()]
    are_gone = all(name and not re.search(rf"\b{name[1]}\b", new.masked) for name in targets)
    return are_gone or bool(_DEFINITION.match(removed))


def _indents(source: Source, lines: range) -> list[int]:
    """Of the lines that start a statement, as far as the hunk alone shows."""
    indents, depth = [], 0
    for line in filter(None, map(source.line, lines)):
        if depth <= 0:
            indents.append(len(line) - len(line.lstrip()))
        depth += len(re.findall(r"[(\[{]", line)) - len(re.findall(r"[)\]}]", line))
    return indents

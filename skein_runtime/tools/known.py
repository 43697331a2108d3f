"""How much of a file the model knows, from the results of its reads, edits and writes."""

import re
from collections.abc import Iterable
from itertools import count, takewhile
from operator import eq

from attrs import Factory, define

from skein_core.events import FileUse, Observed
from skein_runtime.store.blobs import Blobs
from skein_runtime.tools import files


@define
class Known:
    whole: str | None = None  # the digest of the last content that it knew all of
    digest: str | None = None  # of the content that it is reading
    lines: set[int] = Factory(set)  # the numbers of the lines of that which it has seen whole
    cut: set[int] = Factory(set)  # and of those that were too long for a page
    length: int | None = None  # in lines, once a page has reached the end

    @property
    def first_unread(self) -> int:
        return next(number for number in count(1) if number not in self.lines)


def of_file(results: Iterable[Observed], blobs: Blobs) -> Known:
    """`results` are those about one file. An edit to unknown content does not make it known."""
    known = Known()
    for result in results:
        use = result.file
        assert use
        if not use.wrote:
            if use.digest != known.digest:
                known = Known(known.whole, use.digest)
            _add_page(known, result.text, use)
        elif use.before in (None, known.whole) or result.tool == "write" or not use.digest:
            known = Known(use.digest)
        elif use.before == known.digest:
            known = _after_edit(known, blobs.get(use.before), blobs.get(use.digest), use.digest)
        if known.length is not None and len(known.lines) >= known.length:
            known = Known(known.digest)
    return known


def _add_page(known: Known, page: str, use: FileUse) -> None:
    rows = {int(number) for number in re.findall(r"(?m)^(\d+)\t", page)}
    notes = set(page.split("\n"))
    cut = {number for number in rows if files.rest_of_line(number) in notes}
    known.lines |= rows - cut
    known.cut |= cut
    if not use.partly:
        known.length = max(rows, default=0)


def _after_edit(known: Known, before: bytes, after: bytes, digest: str) -> Known:
    """Lines around the change keep their standing. Changed ones are known if the old ones were."""
    old, new = (content.removesuffix(b"\n").split(b"\n") for content in (before, after))
    head = sum(takewhile(bool, map(eq, old, new)))
    tail = sum(takewhile(bool, map(eq, reversed(old[head:]), reversed(new[head:]))))
    lines = {number for number in known.lines if number <= head}
    lines |= {number + len(new) - len(old) for number in known.lines if number > len(old) - tail}
    if known.lines.issuperset(range(head + 1, len(old) - tail + 1)):
        lines.update(range(head + 1, len(new) - tail + 1))
    return Known(known.whole, digest, lines, length=len(new))

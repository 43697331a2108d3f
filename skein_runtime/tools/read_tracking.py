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
class ReadState:
    whole: str | None = None  # the digest of the last content that the model knew in full
    digest: str | None = None  # of the content that the model is reading now
    lines: set[int] = Factory(set)  # the numbers of the lines that were shown in full
    cut: set[int] = Factory(set)  # the numbers of the lines that were too long for a page
    length: int | None = None  # in lines, once a page has reached the end

    @property
    def first_unread(self) -> int:
        return next(number for number in count(1) if number not in self.lines)


def of_file(results: Iterable[Observed], blobs: Blobs) -> ReadState:
    """`results` are those about one file. An edit to unknown content does not make it known."""
    state = ReadState()
    for result in results:
        use = result.file
        assert use
        if not use.wrote:
            if use.digest != state.digest:
                state = ReadState(state.whole, use.digest)
            _add_page(state, result.text, use)
        elif use.before in (None, state.whole) or result.tool == "write" or not use.digest:
            state = ReadState(use.digest)
        elif use.before == state.digest:
            state = _after_edit(state, blobs.get(use.before), blobs.get(use.digest), use.digest)
        if state.length is not None and len(state.lines) >= state.length:
            state = ReadState(state.digest)
    return state


def _add_page(state: ReadState, page: str, use: FileUse) -> None:
    rows = {int(number) for number in re.findall(r"(?m)^(\d+)\t", page)}
    notes = set(page.split("\n"))
    cut = {number for number in rows if files.rest_of_line(number) in notes}
    state.lines |= rows - cut
    state.cut |= cut
    if not use.partly:
        state.length = max(rows, default=0)


def _after_edit(state: ReadState, before: bytes, after: bytes, digest: str) -> ReadState:
    """Unchanged lines stay read or unread. New lines count as read if the old ones were read."""
    old, new = (content.removesuffix(b"\n").split(b"\n") for content in (before, after))
    head = sum(takewhile(bool, map(eq, old, new)))
    tail = sum(takewhile(bool, map(eq, reversed(old[head:]), reversed(new[head:]))))
    lines = {number for number in state.lines if number <= head}
    lines |= {number + len(new) - len(old) for number in state.lines if number > len(old) - tail}
    if state.lines.issuperset(range(head + 1, len(old) - tail + 1)):
        lines.update(range(head + 1, len(new) - tail + 1))
    return ReadState(state.whole, digest, lines, length=len(new))

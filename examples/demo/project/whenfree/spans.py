"""Stretches of one day, in minutes since midnight."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

DAY = 24 * 60


@dataclass(frozen=True, order=True)
class Span:
    """From `start` up to, but not including, `end`."""

    start: int
    end: int

    @classmethod
    def parse(cls, text: str) -> "Span":
        match = re.fullmatch(r"(\d\d?):([0-5]\d)-(\d\d?):([0-5]\d)", text)
        if not match:
            raise ValueError(f"expected a time such as 09:00-10:30, not {text!r}")
        start = int(match[1]) * 60 + int(match[2])
        end = int(match[3]) * 60 + int(match[4])
        if not start < end <= DAY:
            raise ValueError(f"{text} must end after it starts, on the same day")
        return cls(start, end)

    @property
    def minutes(self) -> int:
        return self.end - self.start

    def overlaps(self, other: "Span") -> bool:
        return self.start < other.end and other.start < self.end

    def __str__(self) -> str:
        return "-".join(f"{at // 60:02}:{at % 60:02}" for at in (self.start, self.end))


def merge(spans: Iterable[Span]) -> list[Span]:
    """The same time as separate spans, earliest first."""
    merged: list[Span] = []
    for span in sorted(spans):
        if merged and span.start <= merged[-1].end:
            merged[-1] = Span(merged[-1].start, span.end)
        else:
            merged.append(span)
    return merged


def gaps(spans: Iterable[Span], within: Span) -> list[Span]:
    """The parts of `within` that the spans leave open."""
    found = []
    cursor = within.start
    for span in merge(spans):
        if not span.overlaps(within):
            continue
        if span.start > cursor:
            found.append(Span(cursor, span.start))
        cursor = span.end
    if cursor < within.end:
        found.append(Span(cursor, within.end))
    return found

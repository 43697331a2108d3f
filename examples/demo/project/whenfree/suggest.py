"""Times that suit everybody."""

from datetime import date, timedelta

from .diary import Diary
from .spans import Span, gaps

OFFICE_HOURS = Span(9 * 60, 17 * 60)
STEP = 15
SEARCH_DAYS = 28


def openings(diary: Diary, people: list[str], day: date, minutes: int) -> list[Span]:
    """Every stretch of the day in which a meeting of this length would fit."""
    if day.weekday() >= 5:
        return []
    busy = [span for person in people for span in diary.busy(person, day)]
    candidates = [Span(round_up(gap.start), gap.end) for gap in gaps(busy, OFFICE_HOURS)]
    return [span for span in candidates if span.minutes >= minutes]


def earliest(diary: Diary, people: list[str], first: date, minutes: int) -> tuple[date, Span]:
    """The first time for the meeting, on the given day or after it."""
    for offset in range(SEARCH_DAYS):
        day = first + timedelta(days=offset)
        if found := openings(diary, people, day, minutes):
            return day, Span(found[0].start, found[0].start + minutes)
    raise ValueError(f"no time for {minutes} minutes in the next {SEARCH_DAYS} days")


def round_up(minute: int) -> int:
    return minute + -minute % STEP

"""The diary file: who is doing what, and when."""

from dataclasses import dataclass
from datetime import date

from .spans import Span

DAY_NAMES = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")


@dataclass(frozen=True)
class Entry:
    days: date | frozenset[int]
    span: Span
    people: frozenset[str]
    title: str

    def falls_on(self, day: date) -> bool:
        if isinstance(self.days, date):
            return day == self.days
        return day.weekday() in self.days


@dataclass(frozen=True)
class Diary:
    entries: tuple[Entry, ...]

    @classmethod
    def parse(cls, text: str) -> "Diary":
        entries = []
        for number, line in enumerate(text.splitlines(), start=1):
            line = line.strip()
            if not line or line.startswith("#"):
                continue
            try:
                entries.append(parse_entry(line))
            except ValueError as error:
                raise ValueError(f"line {number}: {error}") from None
        return cls(tuple(entries))

    @property
    def people(self) -> set[str]:
        return {person for entry in self.entries for person in entry.people}

    def busy(self, person: str, day: date) -> list[Span]:
        person = person.lower()
        if person not in self.people:
            raise ValueError(f"{person} is not in the diary")
        return sorted(
            entry.span for entry in self.entries if person in entry.people and entry.falls_on(day)
        )


def parse_entry(line: str) -> Entry:
    fields = line.split(maxsplit=3)
    if len(fields) < 4:
        raise ValueError("expected a day, a time, people and a title")
    days, span, people, title = fields
    return Entry(parse_days(days), Span.parse(span), frozenset(people.lower().split(",")), title)


def parse_days(text: str) -> date | frozenset[int]:
    text = text.lower()
    if text == "weekdays":
        return frozenset(range(5))
    if text in DAY_NAMES:
        return frozenset({DAY_NAMES.index(text)})
    return date.fromisoformat(text)

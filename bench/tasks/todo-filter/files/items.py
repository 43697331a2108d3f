from dataclasses import dataclass
from datetime import date


@dataclass
class Item:
    number: int
    text: str
    done: bool
    due: date | None


def parse(text):
    """One item a line: "x " marks it done, "#word" is a tag, "due:YYYY-MM-DD" its last day."""
    items = []
    for number, line in enumerate(text.splitlines(), start=1):
        if line.strip():
            days = [word[4:] for word in line.split() if word.startswith("due:")]
            due = date.fromisoformat(days[0]) if days else None
            items.append(Item(number, line, line.startswith("x "), due))
    return items

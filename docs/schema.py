"""Writes journal.schema.json from the event types: `python docs/schema.py`."""

import json
from pathlib import Path

import msgspec

from skein_core import events

FILE = Path(__file__).with_name("journal.schema.json")


def text() -> str:
    head = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"One line of a Skein journal, format {events.FORMAT}",
    }
    return json.dumps(head | msgspec.json.schema(events.Record), indent=1) + "\n"


if __name__ == "__main__":
    FILE.write_text(text())

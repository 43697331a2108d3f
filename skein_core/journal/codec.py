"""A record as one line of JSON, and back."""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from skein_core import events as e
from skein_core.reducer import SessionRecord
from skein_core.state import State

_encoder = msgspec.json.Encoder()
decode: Callable[[bytes], e.Record] = msgspec.json.Decoder(e.Record).decode


def encode(record: e.Record) -> bytes:
    try:
        return _encoder.encode(record) + b"\n"
    except UnicodeEncodeError:  # some text in it holds a file name that is not UTF-8
        return encode(map_text(record, journal_path))


def journal_path(path: str) -> str:
    """A path as the journal holds it: a byte that is not UTF-8 becomes text such as `\\udcff`."""
    return path.encode(errors="backslashreplace").decode()


def disk_path(name: str) -> str:
    """The reverse of `journal_path`."""
    return re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda escape: chr(int(escape[1], 16)), name)


def stamp(state: State, event: e.Record, at: datetime) -> e.Record:
    """The event as the record that comes next."""
    return replace(event, seq=state.seq + 1, at=at, unit=_unit_of(state, event))


def _unit_of(state: State, event: e.Record) -> int:
    match event:
        case e.UnitOpened():
            return state.units + 1
        case e.UserSaid() if event.beside_unit or state.paused:
            return 0
        case e.Resumed(takes_over=True) if state.paused:
            return state.paused.number
        case _ if isinstance(event, SessionRecord):
            return 0
    if state.unit and state.unit.resumable:
        return state.unit.number
    return state.paused.number if state.paused else 0


def map_text(value: Any, change: Callable[[str], str]) -> Any:
    """A record, or any part of one, with each of its strings changed."""
    match value:
        case str():
            return change(value)
        case tuple() | list():
            return type(value)(map_text(item, change) for item in value)
        case dict():
            return {change(key): map_text(item, change) for key, item in value.items()}
        case msgspec.Struct():
            return type(value)(**map_text(msgspec.structs.asdict(value), change))
    return value

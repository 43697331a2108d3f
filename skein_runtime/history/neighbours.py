"""Other Skeins in the same folders, and the changes that their journals account for."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from skein_core import events as e
from skein_core.journal import reading
from skein_core.journal.codec import journal_path
from skein_core.state import may_change_files
from skein_runtime.history.authorship import TICK_NS, CommandRun, commands_of, nanoseconds
from skein_runtime.history.scan import change_time
from skein_runtime.store import sessions

Owner = Literal["ours", "theirs", "both"]

_NAMED = 2  # as `CommandRun.closeness` gives it


def open_beside(root: Path, ours: Sequence[e.Record]) -> list[str]:
    """The sessions that another Skein has open on these files. `ours` are a unit's records."""
    return [
        folder.name
        for folder, _ in sessions.overlapping(root, sessions.is_open)
        if ours and not _holds(folder, ours[-1])
    ]


def _holds(folder: Path, ours: e.Record) -> bool:
    """Which tells our own session from the others."""
    records = _readable(folder / reading.file_name(ours.unit))
    return any((record.seq, record.at) == (ours.seq, ours.at) for record in records)


def _readable(file: Path) -> Iterator[e.Record]:
    with suppress(reading.JournalError):
        yield from reading.FileReader(file).new_records()


class Neighbours:
    """What other sessions did to the workspace since a time, by the paths that we give files."""

    def __init__(self, root: Path, ours: Sequence[e.Record], since: int) -> None:
        self.commands: list[CommandRun] = []
        self.edits: dict[str, list[e.FileUse]] = {}
        self._root, self._since = root, since
        self._restored: dict[str, int] = {}  # when, by undo or redo
        self._claimed: set[str] = set()  # by their checkpoints
        latest = next(record for record in reversed(ours) if may_change_files(record))
        stamps = {(record.seq, record.at) for record in ours}  # a fork has copies of some
        for folder, theirs in sessions.overlapping(root, self._is_active):
            files, is_open = reading.journal_files(folder), sessions.is_open(folder)
            recent = {file for file in files if change_time(file) >= since - TICK_NS}
            if is_open:
                recent.add(files[-1])  # silent for as long as one command runs
            if recent and not _holds(folder, latest):
                for file in sorted(recent):
                    records = [r for r in _readable(file) if (r.seq, r.at) not in stamps]
                    self._add(records, theirs, time.time_ns() if is_open else 0)

    def _is_active(self, folder: str) -> bool:
        with suppress(OSError):
            times = (change_time(f"{folder}/{name}") for name in os.listdir(folder))
            return sessions.is_open(folder) or any(at >= self._since - TICK_NS for at in times)
        return False

    def _add(self, records: list[e.Record], theirs: Path, alive_until: int) -> None:
        def here(path: str) -> str:
            place = theirs / path
            inside = place.is_relative_to(root := journal_path(str(self._root)))
            return os.path.relpath(place, root) + "/" * path.endswith("/") if inside else str(place)

        self.commands += (c for c in commands_of(records, alive_until) if c.end >= self._since)
        for record in (each for each in records if nanoseconds(each.at) >= self._since):
            match record:
                case e.Observed(file=e.FileUse(wrote=True) as use):
                    self.edits.setdefault(here(use.path), []).append(use)
                case e.Restored():
                    self._restored |= dict.fromkeys(map(here, record.paths), nanoseconds(record.at))
                case e.ApplyStarted():
                    self._claimed.update(map(here, record.files))
                case e.Checkpointed():
                    self._claimed.update(map(here, record.changed))

    def owner(self, path: str, ours: Sequence[CommandRun], in_their_time: bool) -> Owner:
        """Of a file that changed during one of our commands, and that they did not `edit`."""
        name = journal_path(path)
        if name in self._restored:
            return "theirs" if change_time(self._root / path) <= self._restored[name] else "both"
        # Where two commands ran at once, the one that names the file is the likelier.
        we, they = (
            max((command.closeness(path) for command in commands), default=0)
            for commands in (ours, self.commands)
        )
        if in_their_time and they > we:
            return "theirs"
        shared = (in_their_time and they == we) or they == _NAMED or name in self._claimed
        return "both" if shared else "ours"

"""Reading a journal from disk: the core's only I/O. It never changes a file."""

import codecs
from collections.abc import Iterator
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import get_args

import msgspec

from skein_core import events as e
from skein_core.journal.codec import decode

SESSION_FILE = "session.jsonl"
_UNREADABLE = (msgspec.DecodeError, UnicodeError)
_TOO_NEW = "which comes from a newer Skein. Upgrade Skein."


class JournalError(ValueError):
    """A file is no journal, is too new or is damaged. The message names the place.

    `records` holds the session up to the damage.
    """

    def __init__(self, message: str, records: list[e.Record] | None = None) -> None:
        super().__init__(message)
        self.records = records or []


class _Header(msgspec.Struct):
    type: str
    format: int


class _Stamp(msgspec.Struct):
    type: str
    seq: int


def file_name(unit: int) -> str:
    return f"unit-{unit:04}.jsonl" if unit else SESSION_FILE


def journal_files(folder: Path) -> list[Path]:
    return [folder / SESSION_FILE, *sorted(folder.glob("unit-*.jsonl"))]


def session_path(path: Path) -> Path:
    """The session's folder if `path` is one of its several files, and otherwise `path`."""
    files = [] if path.is_dir() else journal_files(path.parent)  # which lists all its siblings
    return path.parent if path in files and len(files) > 1 and files[0].exists() else path


def read_journal(path: Path) -> list[e.Record]:
    """The records of a session's folder, or of one file, in order."""
    is_folder = path.is_dir()
    for _ in range(3):  # a writer may get ahead between the reading of one file and the next
        records: list[e.Record] = []
        faults = []
        for file in journal_files(path) if is_folder else [path]:
            try:
                for record in FileReader(file).new_records():
                    records.append(record)
            except JournalError as fault:
                faults.append(str(fault))
        if is_folder and records and isinstance(header := records[0], e.SessionStarted):
            records += _inherited(path, header)
        records.sort(key=attrgetter("seq"))
        gap = next((n for n, record in enumerate(records) if record.seq != n + 1), None)
        if is_folder and gap is not None:
            faults.append(f"{path}: record #{gap + 1} is missing or doubled")
            del records[gap:]
        if not faults:
            return records
    raise JournalError(faults[0], records)


def _inherited(folder: Path, header: e.SessionStarted) -> list[e.Record]:
    """The conversation that an attempt started from. Its folder is PARENT/children/ID."""
    if header.inherits < 2:
        return []
    try:
        records = read_journal(folder.resolve().parent.parent)
    except JournalError as error:
        records = error.records
    if len(records) < header.inherits:
        raise JournalError(
            f"{folder} is an attempt, which goes on from session {header.forked_from}. It can be "
            "read only within that session's folder. `skein fork` there makes it a whole session."
        )
    return records[1 : header.inherits]


def record_in(line: bytes) -> e.Record | None:
    """The record on one line, or None if the line holds anything else."""
    with suppress(*_UNREADABLE):
        return decode(line.removeprefix(codecs.BOM_UTF8))
    return None


class FileReader:
    """Reads one file of a journal. Each reading goes on where the last one stopped."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._offset = 0
        self._line_number = 1
        self._has_header = False

    def new_records(self) -> Iterator[e.Record]:
        try:
            with self._file.open("rb") as lines:
                lines.seek(self._offset)
                for line in lines:
                    if record := self._decode(line):
                        yield record
                    elif not line.endswith(b"\n"):
                        return  # the writer may yet finish it
                    self._offset += len(line)
                    self._line_number += line.endswith(b"\n")
        except OSError as error:
            raise JournalError(f"{self._file}: {error.strerror}") from None

    def _decode(self, line: bytes) -> e.Record | None:
        try:
            if not self._has_header:
                line = line.removeprefix(codecs.BOM_UTF8)
                _check_header(self._file, line)
            record = decode(line)
        except _UNREADABLE as error:
            # `skein run --json` ends its records with a result.
            if not line.strip() or _torn(line) or line.startswith(b'{"type":"result"'):
                return None
            if kind := _unknown_type(line):
                raise self._fault(f"is a record of the type {kind!r}, {_TOO_NEW}") from None
            what = "is damaged" if self._has_header else "does not start a Skein journal"
            raise self._fault(f"{what} ({error})") from None
        if type(record) is e.LaidOut and record.layout > e.LaidOut().layout:
            raise self._fault(f"starts tape layout {record.layout}, {_TOO_NEW}")
        self._has_header = True
        return record

    def _fault(self, what: str) -> JournalError:
        return JournalError(f"{self._file}: line {self._line_number} {what}")


def _unknown_type(line: bytes) -> str | None:
    """The type of a line that is a complete record, but of no type that this Skein has."""
    try:
        kind = msgspec.json.decode(line, type=_Stamp).type
    except _UNREADABLE:
        return None
    known = [record.__struct_config__.tag for record in get_args(e.Record)]
    return None if kind in known else kind


def _torn(line: bytes) -> bool:
    """Whether the line is unfinished: its writer died in it, or is still writing it."""
    if line.endswith(b"\n") or b"\r{" in line:  # the second is a file with CR alone between lines
        return False
    return b'{"type":"'.startswith(line[:9]) or b"\0" in line[:1]


def _check_header(file: Path, line: bytes) -> None:
    header = msgspec.json.decode(line, type=_Header)
    if header.format > e.FORMAT:
        raise JournalError(
            f"{file}: line 1 is of journal format {header.format}, and this Skein reads formats "
            f"up to {e.FORMAT}. Upgrade Skein."
        )

"""Reading a journal from disk: the core's only I/O. It never changes a file."""

import codecs
from operator import attrgetter
from pathlib import Path
from typing import get_args

import msgspec

from skein_core import events as e
from skein_core.journal.codec import decode

SESSION_FILE = "session.jsonl"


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
    files = journal_files(path.parent)
    return path.parent if path in files and len(files) > 1 and files[0].exists() else path


def read_journal(path: Path) -> list[e.Record]:
    """The records of a session's folder, or of one file, in order."""
    is_folder = path.is_dir()
    for _ in range(3):  # a writer may get ahead between the reading of one file and the next
        records: list[e.Record] = []
        faults = []
        for file in journal_files(path) if is_folder else [path]:
            try:
                records += _read_file(file)
            except JournalError as fault:
                records += fault.records
                faults.append(str(fault))
        records.sort(key=attrgetter("seq"))
        gap = next((n for n, record in enumerate(records) if record.seq != n + 1), None)
        if is_folder and gap is not None:
            faults.append(f"{path}: record #{gap + 1} is missing or doubled")
            del records[gap:]
        if not faults:
            return records
    raise JournalError(faults[0], records)


def _read_file(file: Path) -> list[e.Record]:
    records: list[e.Record] = []
    try:
        with file.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                try:
                    if not records:
                        line = line.removeprefix(codecs.BOM_UTF8)
                        _check_header(file, line)
                    records.append(record := decode(line))
                    if type(record) is e.LaidOut and record.layout > e.LaidOut().layout:
                        raise JournalError(
                            f"{file}: line {number} starts tape layout {record.layout}, which "
                            "comes from a newer Skein. Upgrade Skein.",
                            records[:-1],
                        )
                except (msgspec.DecodeError, UnicodeError) as error:
                    if not line.strip() or _torn(line) or line.startswith(b'{"type":"result"'):
                        continue  # `skein run --json` ends its records with a result
                    if kind := _unknown_type(line):
                        raise JournalError(
                            f"{file}: line {number} is a record of the type {kind!r}, which comes "
                            "from a newer Skein. Upgrade Skein.",
                            records,
                        ) from None
                    what = "is damaged" if records else "does not start a Skein journal"
                    raise JournalError(f"{file}: line {number} {what} ({error})", records) from None
    except OSError as error:
        raise JournalError(f"{file}: {error.strerror}") from None
    return records


def _unknown_type(line: bytes) -> str | None:
    """The type of a line that is a whole record, but of no type that this Skein has."""
    try:
        kind = msgspec.json.decode(line, type=_Stamp).type
    except (msgspec.DecodeError, UnicodeError):
        return None
    return (
        None if any(kind == known.__struct_config__.tag for known in get_args(e.Record)) else kind
    )


def _torn(line: bytes) -> bool:
    """The writer died in this line, or is still at it."""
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

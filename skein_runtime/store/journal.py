"""A session's journal on disk, with its one writer."""

import os
from datetime import UTC, datetime
from pathlib import Path

from skein_core import advice
from skein_core import events as e
from skein_core.journal import codec, reading
from skein_core.reducer import apply, fold
from skein_runtime.disk import make_private_folder, try_lock
from skein_runtime.errors import SkeinError
from skein_runtime.store.secrets import Secrets

# These are synced to disk at once, because an action or a result for the user comes next.
_SYNCED = (e.ActionStarted, e.CheckStarted, e.ApplyStarted, e.UnitEnded, e.Restored)


class Journal:
    """Takes the session's lock, and holds its records and the state that they fold to."""

    def __init__(self, folder: Path, secrets: Secrets) -> None:
        self.folder = folder
        self._secrets = secrets
        self._file: tuple[int, int] | None = None  # the unit last written to, and its descriptor
        self._lock: int | None = None
        self._closed = False
        self.records: list[e.Record] = []
        if folder.exists():
            self._take_lock()
            try:
                self.records = reading.read_journal(folder)
            except reading.JournalError as error:
                self.close()
                cure = f"`skein fork {folder.name}` makes a session of what precedes it."
                raise SkeinError(f"{error}. {cure if error.records else ''}".strip()) from None
        self.state = fold(self.records)

    def append(self, event: e.Record) -> e.Record:
        """Mask, stamp, write and apply. The record is what a later reading will find."""
        event = codec.map_text(event, self._secrets.mask)
        return self.copy(codec.stamp(self.state, event, datetime.now(UTC)))

    def copy(self, record: e.Record) -> e.Record:
        """Append a record that has its stamp already."""
        if self._closed:
            name = self.folder.name
            raise SkeinError(f"This agent is closed. A new one with session={name!r} goes on.")
        line = codec.encode(record)
        record = codec.decode(line)
        state = apply(self.state, record)
        try:
            self._write(record.unit, line, sync=isinstance(record, _SYNCED))
        except OSError as error:
            raise SkeinError(
                f"The journal in {self.folder} cannot be written: {error.strerror}. What it holds "
                f"is safe: mend that, and {advice.CONTINUE}."
            ) from None
        self.records.append(record)
        self.state = state
        return record

    def close(self) -> None:
        self._closed = True
        self._close_file()
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def _take_lock(self) -> None:
        lock = os.open(self.folder, os.O_RDONLY)
        if not try_lock(lock):
            os.close(lock)
            raise SkeinError(
                f"Session {self.folder.name} is open in another Skein. Close that one, or start a "
                "new session."
            )
        self._lock = lock

    def _write(self, unit: int, line: bytes, sync: bool) -> None:
        if self._file is None or self._file[0] != unit:
            self._file = unit, self._open(unit)
        file = self._file[1]
        end = os.lseek(file, 0, os.SEEK_END)
        try:
            while line:
                line = line[os.write(file, line) :]
            if sync:
                os.fsync(file)
        except OSError:
            os.ftruncate(file, end)
            raise

    def _open(self, unit: int) -> int:
        if self._lock is None:
            make_private_folder(self.folder.parent)
            self.folder.mkdir(mode=0o700)
            self._take_lock()
        elif self._file is None:
            for path in filter(Path.exists, reading.journal_files(self.folder)):
                _mend_last_line(path)
        if self._file:  # or a crash could keep a later record and lose an earlier one
            os.fsync(self._file[1])
        self._close_file()
        path = self.folder / reading.file_name(unit)
        file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        if self._lock is not None:
            os.fsync(self._lock)  # the folder, with the new name in it
        return file

    def _close_file(self) -> None:
        if self._file:
            os.close(self._file[1])
            self._file = None


def _mend_last_line(path: Path) -> None:
    """Remove a last line that a crash left unfinished, unless it lacks only its newline."""
    with path.open("r+b") as file:
        content = file.read()
        if last := content[content.rfind(b"\n") + 1 :]:
            if reading.record_in(last):
                file.write(b"\n")
            else:
                file.truncate(len(content) - len(last))

"""Which turn wrote each line of a file: its recorded changes, followed up to the file as it is."""

import re
from array import array
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path

import msgspec
from attrs import evolve, frozen

from skein_core import JournalError, Session, load
from skein_core import events as e
from skein_core.analysis.rows import Row
from skein_core.journal import reading
from skein_core.journal.codec import disk_path, journal_path
from skein_runtime.errors import SkeinError
from skein_runtime.history.contents import Contents
from skein_runtime.history.ledger import Ledger
from skein_runtime.history.pairs import NO_COPY, Recorded, Step, pairs_of, touched_paths
from skein_runtime.history.snapshots import Snapshots
from skein_runtime.shell.compare import diff_contents
from skein_runtime.store import sessions
from skein_runtime.store.blobs import Blobs, digest
from skein_runtime.tools import files
from skein_runtime.tools.tool import Refusal

GONE = "Some copies of the file are gone for session {}."
_HUNK = re.compile(rb"^@@ -(\d+),?(\d*) \+\d+,?(\d*) @@", re.MULTILINE)


@frozen
class Author:
    session: str
    unit: int
    state: str
    turn: int  # the id of the tool's result
    call: int  # the model call that asked for it
    exact: bool  # otherwise it appeared while that turn's command ran


@frozen
class _Change:
    at: datetime
    before: e.Version | None
    after: e.Version | None
    author: Author
    contents: Contents  # they are read one at a time, since together they may be large


async def blame(file: Path) -> tuple[list[tuple[Author | None, str]], list[str]]:
    """Each line with its author if that was an agent, and warnings of what could not be read."""
    path = file.expanduser().resolve()
    try:
        now = files.encode(files.load(path, Path.cwd()))
    except Refusal:
        what = f"is no text file of up to {files.MAX_FILE_BYTES:,} bytes"
        raise SkeinError(f"{file} {what if path.exists() else 'does not exist'}.") from None
    changes: dict[tuple[datetime, bool], tuple[datetime, _Change]] = {}
    warnings: list[str] = []
    stores = cache(lambda root: Snapshots(Path(disk_path(root))))
    for session, folder in _sessions_that_changed(path, warnings):
        started = session.records[0].at
        async for change in _changes(session, folder, stores(session.root), path, warnings):
            key = change.at, change.author.exact
            # The oldest session counts, since a fork repeats the changes of its original.
            if key not in changes or started < changes[key][0]:
                changes[key] = started, change
    history = _History()
    for _, (_, change) in sorted(changes.items()):
        try:
            held = await change.contents.read([change.before, change.after])
        except SkeinError:
            warnings.append(GONE.format(change.author.session))
            continue
        for side, author in ((change.before, None), (change.after, change.author)):
            history.advance_to(held[side.blob] if side else b"", author)
    history.advance_to(now, None)
    return list(zip(history.authors(), history.lines, strict=True)), list(dict.fromkeys(warnings))


def _sessions_that_changed(path: Path, warnings: list[str]) -> Iterator[tuple[Session, Path]]:
    """Each with its folder, and one at a time, since together they may be large."""
    for folder, root in sessions.overlapping(path.parent):
        if root in path.parents and _changed_it(folder, journal_path(str(path.relative_to(root)))):
            try:
                yield load(folder), folder
            except JournalError as error:
                warnings.append(f"{error}. Only what precedes it counts.")
                if error.records:
                    yield Session(error.records), folder


def _changed_it(folder: Path, name: str) -> bool:
    """Decodes only the lines that name the file, since most sessions never changed it."""
    quoted = msgspec.json.encode(name)
    with suppress(OSError):  # loading it then says what is wrong
        for file in reading.journal_files(folder)[1:]:
            content = file.read_bytes()
            lines = content.split(b"\n") if quoted in content else ()
            for record in (reading.record_in(line) for line in lines if quoted in line):
                if name in touched_paths([record] if record else ()):
                    return True
                if isinstance(record, e.Checkpointed) and name in record.changed:
                    return True
        return False
    return True


async def _changes(
    session: Session, folder: Path, snapshots: Snapshots, path: Path, warnings: list[str]
) -> AsyncIterator[_Change]:
    contents = Contents(snapshots, Blobs(folder / "blobs"))
    name = str(path.relative_to(snapshots.root))
    turns = {row["seq"]: row for row in session.tools()}
    for step in (step for work in Ledger(session.records).works for step in work.steps):
        named = {*touched_paths(step.records), *(step.end.changed if step.end else ())}
        if journal_path(name) not in named:
            continue
        if applied := [record for record in step.records if isinstance(record, e.ApplyStarted)]:
            async for change in _of_an_attempt(applied[-1], folder, snapshots, path, warnings):
                yield change
            continue
        pairs = [pair for pair in await pairs_of(step, contents) if pair.path == name]
        commands = [turns[seq] for seq in _command_results(step) if seq in turns]
        for number, pair in enumerate(pairs):
            blobs = [side.blob if side else None for side in (pair.before, pair.after)]
            row = _turn_of(pair, pairs[number + 1 :], turns, commands)
            if pair.before == NO_COPY:
                warnings.append(GONE.format(session.id))
            elif row and "" not in blobs and blobs[0] != blobs[1]:
                author = _author(row, exact=not pair.watched_since)
                yield _Change(row["at"], pair.before, pair.after, author, contents)


def _command_results(step: Step) -> Iterator[int]:
    is_command = False
    for record in step.records:
        if isinstance(record, e.ActionStarted):
            is_command = record.command
        elif isinstance(record, e.Observed) and is_command:
            is_command = False
            yield record.seq


def _turn_of(
    pair: Recorded, later: list[Recorded], turns: dict[int, Row], commands: list[Row]
) -> Row | None:
    """None for the engine's own run of a check, which no turn asked for."""
    match pair.record:
        case e.CheckFinished(called=called, seq=seq):
            return next((row for row in commands if called and row["seq"] > seq), None)
        case e.Checkpointed(seq=seq):  # after a crash, or in formats 1 and 2: take the likeliest
            earlier = [
                row for row in commands if row["seq"] < (later[0].record.seq if later else seq)
            ]
            naming = [row for row in earlier if Path(pair.path).name in row["subject"]]
            return next(reversed(naming or earlier), None)
    return turns.get(pair.record.seq)


async def _of_an_attempt(
    applied: e.ApplyStarted, parent: Path, snapshots: Snapshots, path: Path, warnings: list[str]
) -> AsyncIterator[_Change]:
    """Its own turns, in their order, as if they had been taken when it was applied."""
    folder = parent / sessions.CHILDREN / applied.session
    if not folder.exists():  # a fork has no children, and its original speaks for it
        return
    try:
        child, at = load(folder), applied.at
    except JournalError as error:
        warnings.append(f"{error}. That attempt does not count.")
        return
    async for change in _changes(child, folder, snapshots, path, warnings):
        if change.at > child.records[0].at:  # the rest is the conversation that it started from
            at += timedelta(microseconds=1)
            yield evolve(change, at=at)


def _author(row: Row, exact: bool) -> Author:
    return Author(row["session"], row["unit"], row["state"], row["seq"], row["call"], exact)


class _History:
    """A file's lines and their authors, from one version to the next."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._numbers: dict[Author | None, int] = {}
        self._now = array("I")  # for each line, its author's number
        self._earlier: dict[str, array[int]] = {}  # the same, by the digest of each version

    def authors(self) -> list[Author | None]:
        return [*map([*self._numbers].__getitem__, self._now)]

    def advance_to(self, content: bytes, author: Author | None) -> None:
        text = content.decode("utf-8-sig", "replace").replace("\r\n", "\n")
        lines, name = text.removesuffix("\n").split("\n") if text else [], digest(content)
        # An undo, or a checkout, brings a version back with the authors that it had.
        numbers = None if author and author.exact else self._earlier.get(name)
        if numbers is None:
            numbers, done = array("I"), 0
            own = array("I", [self._numbers.setdefault(author, len(self._numbers))])
            for start, removed, added in _hunks(self.lines, lines):
                numbers += self._now[done:start] + own * added
                done = start + removed
            numbers += self._now[done:]
        self.lines, self._now, self._earlier[name] = lines, numbers, numbers


def _hunks(old: list[str], new: list[str]) -> Iterator[tuple[int, int, int]]:
    """For each change: its index in `old`, the number of lines removed, and the number added."""
    before, after = ("\n".join([*lines, ""]).encode() for lines in (old, new))
    done = diff_contents(before, after, "--unified=0")
    if done.returncode > 1:
        raise SkeinError(f"git diff failed: {done.stderr.decode(errors='replace').strip()}")
    for start, removed, added in _HUNK.findall(done.stdout):
        yield int(start) - (removed != b"0"), int(removed or 1), int(added or 1)

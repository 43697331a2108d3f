"""A unit's changes, read from its records: each is a pair, one file before and after one action.

What lies between two pairs is the user's.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import pairwise

from attrs import evolve, frozen

from skein_core import events as e
from skein_core.journal.codec import disk_path, journal_path
from skein_runtime.errors import SkeinError
from skein_runtime.history.contents import Contents
from skein_runtime.history.paths import folders_over, lineage, parent
from skein_runtime.history.restore import NO_MODE, same
from skein_runtime.history.snapshot import differences

NO_COPY = e.Version(0, left_out="its checkpoint is gone")


@frozen
class Step:
    """A unit's records from one checkpoint to the next."""

    start: e.Checkpointed | None  # None where no earlier one has files
    records: Sequence[e.Record]
    end: e.Checkpointed | None  # None where the unit is at work, or was cut short


@frozen
class Recorded:
    """A pair, with the record that holds it."""

    path: str  # as on disk; that of a folder ends in a slash
    before: e.Version | None
    after: e.Version | None
    record: e.Record
    # For a command, when its first snapshot began. None where Skein itself wrote the file.
    watched_since: datetime | None = None


def snapshot_of(record: e.Record) -> str | None:
    match record:
        case e.ActionStarted() | e.Observed() | e.CheckStarted() | e.CheckFinished():
            return record.snapshot
    return record.commit if isinstance(record, e.Checkpointed) else None


def pairs_in(
    records: Iterable[e.Record], contents: Contents, since: datetime | None = None
) -> list[Recorded]:
    """In the order in which they happened. `since` is the time of the record before these."""
    done: list[Recorded] = []
    edits: list[Recorded] = []  # since the last snapshot, so the next one's pairs include them
    previous = since
    for record in records:
        match record:
            case e.Observed(file=e.FileUse(wrote=True)):
                edits += (pair for use in record.files for pair in _of_edit(use, record, contents))
            case e.ApplyStarted() | e.Restored():
                done += [*edits, *(_read(pair, record) for pair in record.pairs)]
                edits = []
            case e.ApplyFinished() if record.refused:  # it put everything back
                while done and isinstance(done[-1].record, e.ApplyStarted):
                    done.pop()
        if snapshot_of(record):
            if isinstance(record, e.Observed | e.CheckFinished | e.Checkpointed):
                seen = [_read(pair, record, since or record.at) for pair in record.pairs or ()]
                edits = list(_around(edits, seen))
            done += edits
            edits, since = [], previous
        previous = record.at
    return done + edits


async def pairs_of(step: Step, contents: Contents) -> list[Recorded]:
    own, end = step.records, step.end
    if end and end.pairs is None and end.commit and step.start:
        end = await _with_pairs(str(step.start.commit), end, contents)
    return pairs_in([*own, end] if end else own, contents, step.start.at if step.start else None)


def touched_paths(records: Iterable[e.Record]) -> Iterator[str]:
    """The paths of the records' pairs, as the journal has them. No content is read."""
    for record in records:
        if isinstance(record, e.Observed):
            yield from (use.path for use in record.files if use.wrote)
        if isinstance(record, e.Observed | e.CheckFinished | e.Checkpointed | e.ApplyStarted):
            yield from (pair.path for pair in record.pairs or ())


def by_path(pairs: Iterable[Recorded]) -> dict[str, list[Recorded]]:
    chains: dict[str, list[Recorded]] = {}
    for pair in pairs:
        chains.setdefault(pair.path, []).append(pair)
    return chains


def is_unbroken(chain: Sequence[Recorded]) -> bool:
    """Whether nobody else changed the file between its pairs."""
    return all(same(one.after, other.before) for one, other in pairwise(chain))


def changed_paths(chains: dict[str, list[Recorded]]) -> list[str]:
    """Without what ended as it began, and folders that only came or went with their files."""
    ends = {path: (chain[0].before, chain[-1].after) for path, chain in chains.items()}
    paths = [p for p in sorted(chains) if not (same(*ends[p]) and is_unbroken(chains[p]))]
    over = folders_over(paths)
    return [path for path in paths if path not in over or all(ends[path])]


def _read(pair: e.Pair, record: e.Record, since: datetime | None = None) -> Recorded:
    return Recorded(disk_path(pair.path), pair.before, pair.after, record, since)


def _of_edit(use: e.FileUse, record: e.Record, contents: Contents) -> Iterator[Recorded]:
    path, mode = disk_path(use.path), use.mode or NO_MODE
    for folder, its_mode in zip(lineage(parent(path)), use.new_folders, strict=False):
        yield Recorded(f"{folder}/", None, e.Version(its_mode), record)
    before, after = (contents.of_edit(digest, mode) for digest in (use.before, use.digest))
    yield Recorded(path, before, after, record)


def _around(edits: list[Recorded], seen: list[Recorded]) -> Iterator[Recorded]:
    """Two snapshots saw the edits between them too, so only the rest is a command's."""
    edited = by_path(edits)
    for pair in seen:
        if not (own := edited.pop(pair.path, None)) or pair.path.endswith("/"):
            yield pair
        elif any(side and side.left_out for side in (pair.before, pair.after)):
            yield from own
        else:
            known = pair.before
            for edit in own:
                yield from _rest(pair, known, edit.before)
                yield edit
                known = edit.after
            yield from _rest(pair, known, pair.after)
    yield from (edit for own in edited.values() for edit in own)


def _rest(pair: Recorded, before: e.Version | None, after: e.Version | None) -> Iterator[Recorded]:
    if before != after:  # perhaps only in that one knows the mode
        since = None if same(before, after) else pair.watched_since
        yield evolve(pair, before=before, after=after, watched_since=since)


async def _with_pairs(start: str, end: e.Checkpointed, contents: Contents) -> e.Checkpointed:
    """In formats 1 and 2, a checkpoint only names the files that it found to be the agent's."""
    try:
        old, new = [await contents.snapshots.load(each) for each in (start, str(end.commit))]
    except SkeinError:
        pairs = [e.Pair(name, NO_COPY, None) for name in end.changed]
    else:
        names = {*end.changed} | folders_over(end.changed)
        pairs = [pair for pair in differences(old, new) if journal_path(pair.path) in names]
        pairs = [p for p in pairs if not _is_kept_folder(p) or journal_path(p.path) in end.changed]
    return e.Checkpointed(end.commit, pairs=tuple(pairs), seq=end.seq, at=end.at, unit=end.unit)


def _is_kept_folder(pair: e.Pair) -> bool:
    return pair.path.endswith("/") and bool(pair.before and pair.after)

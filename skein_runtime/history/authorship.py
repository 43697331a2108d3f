"""Who changed a file: the agent, if the file's change time falls within one of its commands."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache
from itertools import zip_longest
from pathlib import Path

from attrs import evolve, frozen

from skein_core import events as e
from skein_core.journal.codec import journal_path
from skein_core.state import may_change_files
from skein_runtime.history.scan import change_time, lineage, parent
from skein_runtime.history.snapshots import Snapshot, Version

TICK_NS = 10**7  # the clock that stamps files lags the real one by up to this
UNKNOWN_NS = 10 * 10**9  # how long a command is taken to have run if the machine went down

UNKNOWN = "unknown"  # in place of the digest of a file that a snapshot does not cover
NO_CONTENT = ("", "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391")  # a folder's, an empty file's


def nanoseconds(at: datetime) -> int:
    return int(at.timestamp() * 10**9)


@frozen
class CommandRun:
    """A command of the agent, and when it ran, in nanoseconds."""

    line: str
    start: int
    end: int

    def mentions(self, path: str) -> bool:
        return "*" in self.line or self.has_word(*path.split("/"))

    def has_word(self, *words: str) -> bool:
        found = (re.escape(word) for word in words if word and word in self.line)
        return any(re.search(rf"(?<!\w){word}(?!\w)", self.line) for word in found)

    def closeness(self, path: str) -> int:
        """2 if the line has the file's name, 1 if it has a folder's or a `*`, and otherwise 0."""
        return self.has_word(Path(path).name) + self.mentions(path)

    def moves(self, sources: Sequence[str], path: str) -> bool:
        """Whether a `mv` in the line seems to take one of `sources` to `path`."""
        names = path.split("/")
        for line in re.split(r"[;&|\n]", self.line) if sources else ():
            if (part := evolve(self, line=line)).has_word("mv"):
                renames = part.has_word(names[-1])
                fitting = (s for s in sources if renames or os.path.basename(s) in names)
                if any(map(part.mentions, fitting)):
                    return True
        return False

    def may_copy(self, source: str, path: str) -> bool:
        """Whether one pipeline of the line names both `path` and `source`, or a folder over it."""
        parts = (evolve(self, line=line) for line in re.split(r"[;&\n]", self.line))
        return any(p.has_word(Path(path).name) and p.has_word(*source.split("/")) for p in parts)

    def ran_at(self, time: int, path: str) -> bool:
        # A change stamped just before the start is the user's, or that of a very quick command.
        # A command that quick is a simple one, which names its files.
        early = self.start - TICK_NS <= time < self.start
        return self.start <= time <= self.end or (early and self.mentions(path))


def commands_of(records: Sequence[e.Record], died: int) -> Iterator[CommandRun]:
    """The commands in the records. One with no result ended when Skein `died`, if known."""
    kinds = e.ActionStarted | e.Observed | e.CheckStarted | e.CheckFinished
    steps = [record for record in records if isinstance(record, kinds)]
    for step, following in zip_longest(steps, steps[1:]):
        if isinstance(step, e.ActionStarted | e.CheckStarted) and may_change_files(step):
            line = step.subject if isinstance(step, e.ActionStarted) else step.check.command
            start = nanoseconds(step.at)
            end = died if died >= start - TICK_NS else start + UNKNOWN_NS
            match following:
                case e.Observed(status="unknown") | e.ActionStarted() | e.CheckStarted():
                    end = min(end, nanoseconds(following.at))
                case e.Observed() | e.CheckFinished():
                    end = nanoseconds(following.at)
            yield CommandRun(line, start, end)


def applied_in(records: Sequence[e.Record]) -> dict[str, str | None]:
    """The files that an attempt was applied to, also in part, as `ApplyStarted` has them."""
    files: dict[str, str | None] = {}
    for record in records:
        if isinstance(record, e.ApplyStarted):
            files = record.files
        elif isinstance(record, e.ApplyFinished) and record.refused:
            files = {}
    return files


def changed_by_others(records: Sequence[e.Record], name: str, known: str | None) -> bool:
    """Whether a file tool found the file changed, with no command since it was last seen."""
    for record in records:
        if not isinstance(record, e.Observed):
            known = UNKNOWN if may_change_files(record) else known
        elif (use := record.file) and journal_path(use.path) == name:
            if known not in (use.before if use.wrote else use.digest, UNKNOWN):
                return True
            known = use.digest
    return False


def was_moved_in(
    root: Path, path: str, commands: Sequence[CommandRun], gone: Sequence[str], edited: bool
) -> bool:
    """Whether content that no checkpoint held was moved to `path`, and not made there.

    `gone` are the files that checkpoints leave out and that are no longer in their place.
    """
    if any(command.moves(gone, path) for command in commands):
        return True
    try:
        written = (root / path).lstat().st_mtime_ns  # a move keeps this time
    except OSError:
        return False
    if edited or any(command.start - TICK_NS <= written <= command.end for command in commands):
        return False
    # These keep it too, and leave the original where it is.
    copies = any(command.has_word("cp", "tar", "unzip") for command in commands)
    return not copies or bool(gone) or any(command.has_word("mv", "rm") for command in commands)


class Attribution:
    """Tells from change times which of the changed paths the commands changed."""

    def __init__(self, root: Path, commands: list[CommandRun], since: int, then: Snapshot) -> None:
        self._root, self._commands, self._since, self._then = root, commands, since, then
        self._just_saved_in = cache(last_change_was_a_save)

    def changed_by_commands(
        self, paths: set[str], old: dict[str, Version], new: dict[str, Version]
    ) -> set[str]:
        sources = {old[path].blob for path in paths if path in old and path not in new}
        arrived = {path for path in paths if path not in old and self._then.covers(path)}
        verdicts = {
            p: self._made(p, p in arrived or new[p].blob in sources) for p in paths if p in new
        }
        # The old and the new name of a renamed file get the same verdict.
        moved = {new[p].blob: made for p, made in verdicts.items() if p not in old}
        for path in paths - new.keys():
            if path in old and old[path].blob in moved and old[path].blob not in NO_CONTENT:
                verdicts[path] = moved[old[path].blob]
            else:
                verdicts[path] = self._removed(path.rstrip("/"))
        return {path for path, made in verdicts.items() if made}

    def touched(self, old: dict[str, Version]) -> Iterator[str]:
        """From times alone. A new folder is named, and not what it holds."""
        for path in old:
            if os.path.lexists(self._root / path):
                if path[-1] != "/" and self._during_a_command(change_time(self._root / path), path):
                    yield path
            elif self._removed(path.rstrip("/")):
                yield path
        for folder in self._then.folders:
            with suppress(OSError):
                for place in (self._root / folder).iterdir():
                    path = str(place.relative_to(self._root))
                    is_new = path not in old and f"{path}/" not in old and self._then.covers(path)
                    if is_new and self._during_a_command(change_time(place), path):
                        yield path + "/" * place.is_dir()

    def _during_a_command(self, time: int, path: str) -> bool:
        return any(command.ran_at(time, path) for command in self._commands)

    def _made(self, path: str, renamed: bool) -> bool:
        time = change_time(self._root / path)
        if self._during_a_command(time, path.rstrip("/")):
            return True
        if renamed and time < self._since:  # it kept its time, so a folder over it was renamed
            new = [p for p in lineage(parent(path)) if p not in self._then.folders]
            return any(self._listing_changed(p, p) for p in new or lineage(parent(path)))
        return False

    def _removed(self, path: str) -> bool:
        time = change_time(self._root / path)
        if time and not os.path.isdir(self._root / path):  # it is there, but left out or replaced
            return self._during_a_command(time, path)
        survivors = (p for p in lineage(parent(path)) if os.path.isdir(self._root / p))
        return self._listing_changed(next(survivors, ""), path)

    def _listing_changed(self, folder: str, path: str) -> bool:
        """A folder keeps only the time of its last change, so an earlier one may be a command's."""
        time = change_time(self._root / folder)
        return self._during_a_command(time, path) or any(
            command.start - TICK_NS <= time
            and (command.mentions(path) or self._just_saved_in(self._root / folder))
            for command in self._commands
        )


def last_change_was_a_save(folder: Path) -> bool:
    """Whether the folder's last change was the saving of a file, and so no deletion."""
    time = change_time(folder)
    with suppress(OSError):
        return any(change_time(entry) >= time for entry in folder.iterdir())
    return False

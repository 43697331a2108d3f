"""What the agent's own commands did to ignored files, judged by change times."""

import os
import stat
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from pathlib import Path

from anyio.from_thread import check_cancelled
from attrs import frozen

from skein_core import events as e
from skein_core.journal.codec import journal_path
from skein_core.state import may_change_files
from skein_runtime.history import authorship
from skein_runtime.history.authorship import TICK_NS, CommandRun
from skein_runtime.history.by_products import CommandLine, How
from skein_runtime.history.ignored import Listing, is_gone, lstat
from skein_runtime.history.scan import change_time, lineage, parent

MAX_IN_A_FOLDER = 3  # more than this are named by their folder
MAX_NAMED = 12


@frozen
class Change:
    path: str
    how: How
    command: CommandRun
    same_content: bool = False  # only its mode, owner or links changed


class Commands:
    """A unit's commands and checks from some record on. What a check does is a by-product."""

    def __init__(self, root: str, unit: Sequence[e.Record], since: int, died: int) -> None:
        self._root, records = root, unit[since:]
        self._all = list(authorship.commands_of(records, died))
        starts = [
            record
            for record in records
            if isinstance(record, e.ActionStarted | e.CheckStarted) and may_change_files(record)
        ]
        with_check = (r for r in unit if isinstance(r, e.UnitOpened | e.CheckFinished))
        checks = {record.check.command for record in with_check if record.check}
        self.own = {
            run: CommandLine.read(run.line)
            for run, start in zip(self._all, starts, strict=True)
            if isinstance(start, e.ActionStarted) and not start.as_check and run.line not in checks
        }
        uses = (r.file for r in records if isinstance(r, e.Observed) and r.file)
        self._edited = {use.path for use in uses if use.wrote}
        self._just_saved_in = cache(authorship.last_change_was_a_save)
        self._survivor = cache(self._nearest_folder_left)

    def changes(self, before: Listing, after: Listing) -> list[Change]:
        """Runs in a worker thread."""
        return [
            change
            for change in self._all_changes(before, after)
            if change.command in self.own
            and self.own[change.command].means(change.path, change.how)
            and journal_path(change.path) not in self._edited
        ]

    def rewrote(self, path: str, busy: bool) -> bool:
        """For a file that checkpoints leave out. A busy one has another writer too."""
        about = lstat(f"{self._root}/{path}")
        run = about and stat.S_ISREG(about.st_mode) and self._at(about.st_mtime_ns, path)
        return bool(run and run in self.own and (not busy or run.has_word(os.path.basename(path))))

    def _all_changes(self, before: Listing, after: Listing) -> Iterator[Change]:
        old, new = before.files(), after.files()
        since = self._all[0].start - TICK_NS
        for path in new:
            check_cancelled()
            about = lstat(f"{self._root}/{path}")
            if not about:
                continue
            if about.st_ctime_ns >= since:
                written = self._at(about.st_mtime_ns, path)
                if run := written or self._at(about.st_ctime_ns, path):
                    same = not written and run.has_word("chmod", "chown", "chgrp", "ln")
                    yield Change(path, "edited" if path in old else "added", run, same)
            elif path not in old and not any(p in before.unseen for p in lineage(path)):
                # It kept its time, so a folder over it was moved here, or is newly ignored.
                moved = [p for p in lineage(parent(path)) if p not in before.folders]
                times = (change_time(f"{self._root}/{folder}") for folder in moved)
                if run := next(filter(None, (self._at(time, path) for time in times)), None):
                    yield Change(path, "added", run)
        for path in old - new:
            check_cancelled()
            if is_gone(f"{self._root}/{path}") and (run := self._deleter(path)):
                yield Change(path, "deleted", run)

    def _at(self, time: int, path: str) -> CommandRun | None:
        runs = [run for run in self._all if run.start - TICK_NS <= time <= run.end]
        if len(runs) < 2:
            return next(iter(runs), None)
        return max(runs, key=lambda run: run.closeness(path))  # the clock is too coarse to tell

    def _deleter(self, path: str) -> CommandRun | None:
        """A folder keeps only the time of its last change, which may have come after this one."""
        folder, time = self._survivor(parent(path))
        if (last := self._at(time, path)) in self.own:
            return last
        earlier = [run for run in self.own if run.start - TICK_NS <= time]
        if naming := [run for run in earlier if run.has_word(*path.split("/"))]:
            return naming[-1]
        no_check_ran = len(self.own) == len(self._all)
        if earlier and no_check_ran and self._just_saved_in(Path(self._root, folder)):
            return earlier[-1]
        return None

    def _nearest_folder_left(self, folder: str) -> tuple[str, int]:
        """This folder or one over it, and its change time."""
        left = next((p for p in lineage(folder) if os.path.isdir(f"{self._root}/{p}")), "")
        return left, change_time(f"{self._root}/{left}")


def folded(paths: Collection[str], whole: Collection[str] = ()) -> list[str]:
    """A short list, in which a folder, with a slash, stands for files in it.

    Of the folders in `whole`, every file is meant.
    """
    names = set()
    for path in paths:
        over = [folder for folder in lineage(parent(path)) if folder in whole]
        names.add(f"{over[-1]}/" if over else path)
    for depth in range(max((name.count("/") for name in names), default=0), 0, -1):
        over_name = {n: "/".join(n.split("/")[:depth]) for n in names if n.count("/") >= depth}
        counts = Counter(over_name.values())
        most = 1 if len(names) > MAX_NAMED else MAX_IN_A_FOLDER
        names = {f"{over_name[n]}/" if counts[over_name.get(n, "")] > most else n for n in names}
    return sorted(names) if len(names) <= MAX_NAMED else [*sorted(names)[: MAX_NAMED - 1], "./"]

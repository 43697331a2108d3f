"""The workspace beside its starting files: what changed, and what a trial swaps."""

import os
import stat
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import anyio
from attrs import frozen

from skein_core import events as e
from skein_core.evidence.runs import Trial, put_back
from skein_core.evidence.trial_files import Reader, altered, content_for
from skein_core.journal.codec import journal_path
from skein_runtime.evidence.protection import Protection
from skein_runtime.history.by_products import is_by_product
from skein_runtime.history.scan import MAX_FILE_BYTES
from skein_runtime.shell.side_copy import File, Swaps

BATCH = 200  # files whose starting content is in memory at once


@frozen
class Comparison:
    root: Path
    paths: Sequence[str]  # that may differ, and whose starting content is known
    read_start: Callable[[Sequence[str]], Awaitable[Sequence[File | None]]]
    starting_paths: Collection[str] = ()
    unsaved: Collection[str] = ()  # changed too

    async def compared(
        self, command: str, protection: Protection, by_checks: Collection[str] = ()
    ) -> e.Compared:
        reader = Reader(command, partial(text_at, self.root))
        changes, unsaved, differing = [], set(self.unsaved), set(self.unsaved)
        async for path, old in self._starting(self.paths):
            name = journal_path(path)
            try:
                new = file_at(self.root / path)
            except OSError:
                unsaved.add(name)
                differing.add(name)
                continue
            if old == new or (old is None and is_by_product(path, "test_output")):
                continue
            differing.add(name)
            change = reader.change(name, *(file.content if file else None for file in (old, new)))
            # A check may rewrite its own tests, but its other output is no part of the work.
            if change and not (name in by_checks and _is_output(change)):
                changes.append(change)
        return e.Compared(
            tuple(changes),
            tuple(sorted(unsaved)),
            tuple(sorted(filter(protection.covers, differing))),
            had_tests=reader.had_tests(self.starting_paths),
        )

    async def swaps(self, compared: e.Compared, trial: Trial) -> Swaps:
        """Every changed file, also in its final form, so that no build rests on an earlier one."""
        changed = {change.path for change in compared.changes}
        back = {change.path: change for change in put_back(compared, trial.files)}
        swaps = {p: file_at(self.root / p) for p in self.paths if journal_path(p) in changed}
        wanted = {*back, *(each.lines.path for each in trial.alterations)}
        async for path, old, new in self.both_ends(wanted):
            name, (start, final) = (
                journal_path(path),
                (f.content if f else None for f in (old, new)),
            )
            if name in back:
                content = content_for(back[name], compared, trial.files, start, final)
            else:
                own = [each for each in trial.alterations if each.lines.path == name]
                content = altered(own, start, final)
            model = old or new
            swaps[path] = File(content, model.mode) if model and content is not None else None
        return swaps

    async def both_ends(
        self, names: Collection[str]
    ) -> AsyncIterator[tuple[str, File | None, File | None]]:
        """Each file's path, and what it was and is. `names` are as the journal has them."""
        async for path, old in self._starting([p for p in self.paths if journal_path(p) in names]):
            yield path, old, file_at(self.root / path)

    async def _starting(self, paths: Sequence[str]) -> AsyncIterator[tuple[str, File | None]]:
        for start in range(0, len(paths), BATCH):
            batch = paths[start : start + BATCH]
            for pair in zip(batch, await self.read_start(batch), strict=True):
                yield pair
            await anyio.lowlevel.checkpoint()


def text_at(root: Path, path: str) -> str:
    """Nothing where there is no such file."""
    with suppress(OSError, ValueError):
        if file := file_at(root / path):
            return file.content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    return ""


def file_at(path: Path) -> File | None:
    """None for a folder too. Raises `OSError` for what no checkpoint would hold."""
    try:
        about = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISLNK(about.st_mode):
        return File(os.fsencode(os.readlink(path)), stat.S_IFLNK)
    if stat.S_ISDIR(about.st_mode):
        return None
    if not stat.S_ISREG(about.st_mode) or about.st_size > MAX_FILE_BYTES:
        raise OSError(f"{path} is too large, or no regular file")
    return File(path.read_bytes(), about.st_mode)


def _is_output(change: e.Change) -> bool:
    made = change.how == "added" and (change.role != "setup" or change.named)
    return change.role == "code" or made or is_by_product(change.path, "test_output")

"""The files that no checkpoint holds, and what the user is told about them."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from anyio.to_thread import run_sync

from skein_core import events as e
from skein_core.clips import listing
from skein_core.journal.codec import journal_path
from skein_runtime.history import ignored
from skein_runtime.history.by_products import is_built, is_installed
from skein_runtime.history.ignored import Listing, is_gone
from skein_runtime.history.ignored_changes import Change, Commands, folded
from skein_runtime.history.scan import BUSY, IGNORED, change_time, lineage
from skein_runtime.history.snapshots import Snapshot, Snapshots

MAX_NAMED = 20  # in one warning


def unsaveable(snapshot: Snapshot) -> set[str]:
    """What is left out though not ignored: too large, busy, unreadable or no regular file."""
    return {path for path, why in snapshot.skipped.items() if why != IGNORED}


class LeftOut:
    def __init__(self, snapshots: Snapshots, crash_marker: Path) -> None:
        self._snapshots, self._crash_marker = snapshots, crash_marker
        self._named: set[str] = set()
        self._before: Listing | None = None  # the ignored files at the last checkpoint
        self._made: set[str] = set()  # those that the agent's commands made, which are no loss
        self._told_of_limit = False

    def warnings(self, now: Snapshot) -> list[e.Warned]:
        """Called at each checkpoint. A file is named once a session."""
        left_out = {f"{journal_path(path)} ({now.skipped[path]})" for path in unsaveable(now)}
        new = sorted(left_out - self._named)
        self._named.update(new)
        more = f" and {len(new) - MAX_NAMED:,} more" if len(new) > MAX_NAMED else ""
        text = f"Checkpoints leave out {', '.join(new[:MAX_NAMED])}{more}."
        warnings = [e.Warned(text)] if new else []
        self._before = self._snapshots.ignored
        if self._before.unseen and not self._told_of_limit:
            self._told_of_limit = True
            tops = {p for path in self._before.unseen for p in lineage(path) if p in now.skipped}
            text = f"There are over {ignored.MAX_NAMES:,} ignored files, so Skein may miss what "
            warnings.append(e.Warned(f"{text}commands change in {listing(_names(tops))}."))
        return warnings

    async def changed(
        self, records: Sequence[e.Record], since: int, now: Snapshot
    ) -> tuple[tuple[str, ...], tuple[str, ...], list[e.Warned]]:
        """The files that no checkpoint holds and commands changed, the lost ones, and warnings.

        `records` are the unit's, and `since` is the place of its last checkpoint among them.
        """
        previous = records[since]
        assert isinstance(previous, e.Checkpointed)
        root, after = str(self._snapshots.root), self._snapshots.ignored
        commands = Commands(root, records, since, change_time(self._crash_marker))
        if not commands.own:
            return (), (), []
        # After a restart there is no earlier list: deletions are missed, and new files seem edited.
        before = self._before or after
        changes = await run_sync(commands.changes, before, after)
        gone = {p for p in before.folders.keys() - after.folders.keys() if is_gone(f"{root}/{p}")}
        names = await run_sync(folded, [change.path for change in changes], gone)
        lost = [change for change in changes if self._before and self._is_a_loss(change)]
        self._made.update(change.path for change in changes if change.how == "added")

        warnings = []
        deleted = folded([c.path for c in lost if c.how == "deleted"], gone)
        then = now
        if previous.commit != now.commit and (unsaveable(now) or is_gone(f"{root}/.git")):
            then = await self._snapshots.load(str(previous.commit))
            deleted += [".git/"] if ".git" in then.skipped and is_gone(f"{root}/.git") else []
        unsaved = unsaveable(then) & unsaveable(now)
        if rewritten := [p for p in unsaved if commands.rewrote(p, now.skipped[p] == BUSY)]:
            text = "Undo cannot bring back the earlier content of these files, which it leaves out"
            warnings.append(e.Warned(f"{text}: {listing(_names(rewritten))}"))
        if deleted:
            text = "Undo cannot bring back these ignored files, which are gone"
            warnings.append(e.Warned(f"{text}: {listing(_names(deleted))}"))
        if overwritten := folded([c.path for c in lost if c.how == "edited"]):
            text = "Undo cannot bring back the earlier content of these ignored files"
            warnings.append(e.Warned(f"{text}: {listing(_names(overwritten))}"))
        return _names([*names, *rewritten]), _names({*deleted, *overwritten, *rewritten}), warnings

    def _is_a_loss(self, change: Change) -> bool:
        """Whether the earlier content was the user's, and nothing can make it again."""
        if change.how == "added" or change.same_content:
            return False
        return not (change.path in self._made or is_installed(change.path) or is_built(change.path))


def _names(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(map(journal_path, paths)))

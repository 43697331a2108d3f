"""Putting an attempt's files into the workspace: all of them, or none.

They are written by a process of its own, which finishes even if Skein is killed meanwhile.
"""

import json
import pickle
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from skein_core import events as e
from skein_core.clips import listing
from skein_core.journal.codec import journal_path
from skein_runtime.children import spawning
from skein_runtime.driver import Driver
from skein_runtime.errors import SkeinError
from skein_runtime.history.contents import Contents
from skein_runtime.history.paths import folders_over
from skein_runtime.history.restore import CHANGED, Move, Restore, version_on_disk

SAVED_MEANWHILE = "somebody changed it after the attempts had started"
IN_THE_WAY = "a new or ignored file of yours is in its way; move that aside"
LEFT_OUT = "Attempt {} also changed {}. That is not applied."
ALREADY = "The files of attempt {} are in the workspace already."


async def apply(driver: Driver, attempt: e.Attempt, earlier: Sequence[e.Attempt]) -> None:
    snapshots = driver.workspace.checkpoints.snapshots
    contents = Contents(snapshots, driver.actions.blobs)
    try:
        plan, refused = await _plan(contents, attempt, earlier) if attempt.commits else (None, {})
    except (SkeinError, OSError) as error:
        return driver.append(
            e.Halted("stopped", f"Attempt {attempt.number} is not applied. {error}")
        )
    if plan and plan.moves and not refused:
        files = {journal_path(m.path): m.to.blob if m.to else None for m in plan.moves}
        # The process keeps the lock, so that after a kill the next checkpoint waits for it.
        async with snapshots.store.locked() as lock:
            with anyio.CancelScope(shield=True):
                driver.append(e.ApplyStarted(attempt.session, files, _pairs(plan)))
                refused = await run_sync(_carry_out_apart, plan, [lock])
    elif attempt.changed and not refused:
        driver.append(e.Warned(ALREADY.format(attempt.number)))
    if attempt.left_out and not refused:
        driver.append(e.Warned(LEFT_OUT.format(attempt.number, listing(attempt.left_out, 5))))
    driver.append(e.ApplyFinished(refused))


async def _plan(
    contents: Contents, attempt: e.Attempt, earlier: Sequence[e.Attempt]
) -> tuple[Restore, dict[str, str]]:
    """A file may be replaced only if it is as an attempt found it, or as an earlier one left it."""
    snapshots = contents.snapshots
    goals: dict[str, e.Version | None] = {}
    folders: dict[str, e.Version | None] = {}  # the goals of those that hold the files
    replaceable: dict[str, set[e.Version | None]] = {}
    for each in (*earlier, attempt):
        old, new = [(await snapshots.load(commit)).files for commit in each.commits]
        changed = set(each.changed)
        own = [path for path in old.keys() | new.keys() if journal_path(path) in changed]
        wanted = new if each is attempt else old
        folders |= {
            path: wanted.get(path) for path in (*own, *folders_over(own)) if path[-1] == "/"
        }
        for path in own:
            goals[path] = wanted.get(path)
            replaceable.setdefault(path, set()).update((old.get(path), new.get(path)))

    def on_disk(path: str) -> e.Version | None:
        links = (up for up in Path(path).parents if str(up) in goals)
        if any((snapshots.root / up).is_symlink() for up in links):  # which makes way for a folder
            return None
        return version_on_disk(snapshots.root, path)

    found = {path: on_disk(path) for path in goals}
    refused = {
        journal_path(path): IN_THE_WAY if path not in old else SAVED_MEANWHILE
        for path in goals
        if found[path] not in replaceable[path]
    }
    paths = [] if refused else [path for path in goals if found[path] != goals[path]]
    moves = [Move(path, found[path], goals[path]) for path in paths]
    held = await contents.read(side for move in moves for side in (move.expected, move.to))
    # No copies are needed, since checkpoints hold all that is replaced.
    restore = Restore(snapshots.root, moves, held, folders, None, ".skein-apply")
    return restore, dict(sorted(refused.items()))


def _pairs(plan: Restore) -> tuple[e.Pair, ...]:
    sides = {move.path: (move.expected, move.to) for move in plan.moves}
    for path, goal in plan.folders.items():
        if bool(found := version_on_disk(plan.root, path)) != bool(goal):
            sides[path] = found, goal
    return tuple(e.Pair(journal_path(path), *each) for path, each in sorted(sides.items()))


def _carry_out_apart(plan: Restore, lock: Sequence[int]) -> dict[str, str]:
    with tempfile.TemporaryFile() as output:
        process = spawning.start("applying", output, lock)
        spawning.give(process, plan)
        process.communicate()
        if process.returncode:
            cause = spawning.last_words(output) or "It was killed."
            raise SkeinError(f"The attempt's files may be applied only in part. {cause}")
        refused: dict[str, str] = json.loads(spawning.last_words(output))
    return refused


def main() -> None:
    plan: Restore = pickle.load(sys.stdin.buffer)
    refused = plan.run(all_or_nothing=True).refused.items()
    print(
        json.dumps(
            {journal_path(p): SAVED_MEANWHILE if why == CHANGED else why for p, why in refused}
        )
    )

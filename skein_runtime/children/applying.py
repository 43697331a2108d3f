"""Putting an attempt's files into the workspace: all of them, or none.

They are written by a process of its own, which finishes even if Skein is killed meanwhile.
"""

import json
import pickle
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import anyio
from anyio.to_thread import run_sync
from attrs import evolve, frozen

from skein_core import events as e
from skein_core.clips import listing
from skein_core.journal.codec import journal_path
from skein_runtime.children import apart
from skein_runtime.driver import Driver
from skein_runtime.errors import SkeinError
from skein_runtime.history.mover import CHANGED, Move, Mover, in_order, version_on_disk
from skein_runtime.history.scan import lineage, parent
from skein_runtime.history.snapshots import Snapshot, Snapshots, Version

SAVED_MEANWHILE = "somebody changed it after the attempts had started"
IN_THE_WAY = "a new or ignored file of yours is in its way; move that aside"
FOLDER_STAYS = "a folder is in its way, with files that are new or that checkpoints leave out"
LEFT_OUT = "Attempt {} also changed {}. That is not applied: only files that checkpoints hold are."
ALREADY = "The files of attempt {} are in the workspace already."


@frozen
class _Plan:
    root: Path
    goal: Snapshot
    moves: list[Move]
    present: dict[str, bytes]  # by path, to put back if a later move fails


async def apply(driver: Driver, attempt: e.Attempt, earlier: Sequence[e.Attempt]) -> None:
    snapshots = driver.workspace.checkpoints.snapshots
    try:
        plan, refused = await _plan(snapshots, attempt, earlier) if attempt.commits else (None, {})
    except (SkeinError, OSError) as error:
        return driver.append(
            e.Halted("stopped", f"Attempt {attempt.number} is not applied. {error}")
        )
    if plan and plan.moves and not refused:
        files = {journal_path(m.path): m.to.blob if m.to else None for m in plan.moves}
        # The process keeps the lock, so that after a kill the next checkpoint waits for it.
        async with snapshots.locked() as lock:
            with anyio.CancelScope(shield=True):
                driver.append(e.ApplyStarted(attempt.session, files))
                refused = await run_sync(_carry_out_apart, plan, lock)
    elif attempt.changed and not refused:
        driver.append(e.Warned(ALREADY.format(attempt.number)))
    if attempt.left_out and not refused:
        driver.append(e.Warned(LEFT_OUT.format(attempt.number, listing(attempt.left_out, 5))))
    driver.append(e.ApplyFinished(refused))


async def _plan(
    snapshots: Snapshots, attempt: e.Attempt, earlier: Sequence[e.Attempt]
) -> tuple[_Plan, dict[str, str]]:
    """A file may be replaced only if it is as an attempt found it, or as an earlier one left it."""
    goals: dict[str, Version | None] = {}
    replaceable: dict[str, set[Version | None]] = {}
    for each in (*earlier, attempt):
        start, end = [await snapshots.load(commit) for commit in each.commits]
        old, new, changed = (
            await snapshots.files(start),
            await snapshots.files(end),
            {*each.changed},
        )
        for path in (path for path in old.keys() | new.keys() if journal_path(path) in changed):
            goals[path] = (new if each is attempt else old).get(path)
            replaceable.setdefault(path, set()).update((old.get(path), new.get(path)))

    def on_disk(path: str) -> Version | None:
        links = (up for up in Path(path).parents if str(up) in goals)
        if any((snapshots.root / up).is_symlink() for up in links):  # which makes way for a folder
            return None
        return version_on_disk(snapshots.root / path, is_folder=False)

    found = {path: on_disk(path) for path in goals}
    refused = {
        journal_path(path): IN_THE_WAY if path not in old else SAVED_MEANWHILE
        for path in goals
        if found[path] not in replaceable[path]
    }
    paths = [] if refused else [path for path in goals if found[path] != goals[path]]
    blobs = [*{version.blob for p in paths for version in (found[p], goals[p]) if version}]
    contents = dict(zip(blobs, await snapshots.read(blobs), strict=True))

    def content(version: Version | None) -> bytes:
        if (held := contents[version.blob] if version else b"") is None:
            raise SkeinError(f"{snapshots.store} is damaged. No file was touched.")
        return held

    moves = [Move(path, found[path], goals[path], content(goals[path]), False) for path in paths]
    present = {path: content(found[path]) for path in paths}
    return _Plan(snapshots.root, end, in_order(moves), present), dict(sorted(refused.items()))


def _carry_out_apart(plan: _Plan, lock: Sequence[int]) -> dict[str, str]:
    with tempfile.TemporaryFile() as output:
        process = apart.start("applying", output, lock)
        apart.give(process, plan)
        process.communicate()
        if process.returncode:
            cause = apart.last_words(output) or "It was killed."
            raise SkeinError(f"The attempt's files may be applied only in part. {cause}")
        refused: dict[str, str] = json.loads(apart.last_words(output))
    return refused


def main() -> None:
    plan: _Plan = pickle.load(sys.stdin.buffer)
    with tempfile.TemporaryDirectory() as kept:  # checkpoints hold all that is replaced
        print(json.dumps(_carry_out(plan, Mover(plan.root, plan.goal, Path(kept), ".skein-apply"))))


def _carry_out(plan: _Plan, mover: Mover) -> dict[str, str]:
    done: list[Move] = []
    folders = {up for move in plan.moves for up in lineage(parent(move.path))}
    new_folders = sorted(up for up in folders if not (plan.root / up).is_dir())
    for move in plan.moves:
        try:
            why = mover.move(move)
        except IsADirectoryError:
            why = FOLDER_STAYS
        except OSError as error:
            why = f"it cannot be written ({error.strerror})"
        if why:
            for back in reversed(done):
                with suppress(OSError):
                    mover.move(back)
            for folder in reversed(new_folders):
                with suppress(OSError):
                    (plan.root / folder).rmdir()
            return {journal_path(move.path): SAVED_MEANWHILE if why == CHANGED else why}
        done.append(
            evolve(move, expected=move.to, to=move.expected, content=plan.present[move.path])
        )
    return {}

"""A session's changes to files: listing them, and planning and recording an undo or a redo."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from attrs import evolve
from msgspec.structs import replace

from skein_core import events as e
from skein_core.journal import codec
from skein_core.journal.reading import SESSION_FILE
from skein_core.reducer import apply
from skein_core.rules.decider import decide
from skein_core.rules.effects import Append, TakeCheckpoint
from skein_core.state import State
from skein_runtime.config.folders import existing_workspace
from skein_runtime.driver import CRASHED
from skein_runtime.engine import Engine
from skein_runtime.errors import SkeinError
from skein_runtime.store.journal import Journal
from skein_runtime.store.secret_files import is_secret_file

if TYPE_CHECKING:  # the first paint does without the history
    from skein_runtime.history import undo
    from skein_runtime.history.change_set import ChangeSet
    from skein_runtime.history.contents import Contents
    from skein_runtime.history.ledger import Direction

MAX_VERSIONS = 2_000_000  # bytes, before and after together


async def wind_up_after_crash(engine: Engine) -> None:
    """Give a unit that a crash left open its last checkpoint. It can still be resumed."""
    if engine.unfinished and not engine.unfinished.ended:
        await engine.wind_up(CRASHED, resumable=True)


async def plan(engine: Engine, direction: Direction, unit: int | None) -> undo.Plan:
    from skein_runtime.history import undo

    await wind_up_after_crash(engine)
    snapshots = engine.workspace.checkpoints.snapshots
    return await undo.plan(direction, engine.records, snapshots, engine.folder, unit)


async def plan_stored(
    journal: Journal, direction: Direction, unit: int | None, dry_run: bool = False
) -> undo.Plan:
    """As `plan`, for a session that no agent has open. A dry run adds no record."""
    from skein_runtime.history import undo
    from skein_runtime.history.checkpoints import Checkpoints

    checkpoints, state = Checkpoints(existing_workspace(journal.state.root)), journal.state

    def add(event: e.Record) -> State:
        now = datetime.now(UTC)
        return apply(state, codec.stamp(state, event, now) if dry_run else journal.append(event))

    while (unit_at_work := state.unit) and not unit_at_work.ended:  # a crash left it so
        effect = decide(state) if unit_at_work.halt else Append(e.Halted("interrupted", CRASHED))
        assert isinstance(effect, Append | TakeCheckpoint), "a halting unit runs no model or tool"
        if isinstance(effect, TakeCheckpoint):
            effect = Append(*await checkpoints.take(unit_at_work, journal.folder))
        for event in effect.events:
            state = add(event)
    return await undo.plan(
        direction, list(state.records), checkpoints.snapshots, journal.folder, unit
    )


def without(plan: undo.Plan, names: Collection[str]) -> undo.Plan:
    """The plan, less the files with these names. `restore` is then to be told `partial`."""
    moves = [move for move in plan.restore.moves if codec.journal_path(move.path) not in names]
    refused = {name: why for name, why in plan.refused.items() if name not in names}
    return evolve(plan, restore=evolve(plan.restore, moves=moves), refused=refused)


def restore(engine: Engine, plan: undo.Plan, partial: bool = False) -> e.Restored:
    """Carry out an undo or a redo. One in which every file was refused is not recorded."""

    def append(restored: e.Record) -> None:
        engine.append(replace(restored, partial=partial))

    return _restore(plan, engine.driver.journal, append)


def restore_stored(journal: Journal, plan: undo.Plan) -> e.Restored:
    """As `restore`, for a session that no agent has open."""
    return _restore(plan, journal, journal.append)


def _restore(plan: undo.Plan, journal: Journal, append: Callable[[e.Record], object]) -> e.Restored:
    if not os.access(file := journal.folder / SESSION_FILE, os.W_OK):
        raise SkeinError(f"{file} is read-only, so this cannot be recorded. No file was touched.")
    restored = plan.carry_out()
    if restored.paths or not restored.refused:
        try:
            append(restored)
        except SkeinError:
            raise SkeinError(
                f"The files of task {plan.unit} were changed, but the journal in {journal.folder} "
                f"cannot be written. Mend that, and repeat the {plan.direction} to finish it."
            ) from None
    return restored


def contents(engine: Engine) -> Contents:
    from skein_runtime.history.contents import Contents

    return Contents(engine.workspace.checkpoints.snapshots, engine.blobs)


async def changes(engine: Engine, unit: int | None) -> ChangeSet:
    from skein_runtime.history.change_set import ChangeSet

    return await ChangeSet.of(list(engine.records), contents(engine), unit)


def versions(engine: Engine, edit: e.FileUse) -> tuple[str | None, str] | None:
    """None for a read, a deletion, a file of secrets, and one that is too large or not kept."""
    if not (edit.wrote and edit.digest) or is_secret_file(engine.workspace.root / edit.path):
        return None
    try:
        sides = [engine.blobs.get(each) if each else b"" for each in (edit.before, edit.digest)]
    except OSError:
        return None
    if sum(map(len, sides)) > MAX_VERSIONS:
        return None
    before, after = (engine.workspace.secrets.mask(side.decode(errors="replace")) for side in sides)
    return before if edit.before else None, after

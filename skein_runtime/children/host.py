"""The process in which attempts run, each in a thread that has mounts of its own.

There, an overlay lies over the workspace. So an ordinary `Agent` sees a private copy at the usual
path, and so does every command, hook and server that it starts. An ordinary user may mount only
in a user namespace, which a process with threads cannot enter: hence this second process.
"""

import fcntl
import os
import pickle
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from threading import Lock, Thread

import anyio
from attrs import frozen

from skein_core import events as e
from skein_core import prompts
from skein_core.analysis.receipt import receipt
from skein_core.cures import Cure
from skein_runtime.children import copies
from skein_runtime.children.child import Child
from skein_runtime.children.link import Order, Orders, Parent
from skein_runtime.errors import SkeinError
from skein_runtime.history.places import crash_marker_of
from skein_runtime.shell import overlay_setup
from skein_runtime.shell.processes import Watchdog
from skein_runtime.shell.temporary import TemporaryFolder

LAST_SECONDS = 10  # for the attempts to wind up in, once the parent has gone
COLLIDED = f"A check found its port or database in use, perhaps by another attempt. {Cure.SERIAL}."


@frozen
class _Shared:
    orders: Orders
    watchdog: Watchdog
    turns: "Lock | None"


def main() -> None:
    overlay_setup.leave_the_real_mounts()
    orders: Orders = pickle.load(sys.stdin.buffer)
    Thread(target=_end_with_the_parent, daemon=True).start()
    # After a kill, the process of the earlier attempts may still be winding them up.
    fcntl.flock(os.open(orders.attempts[0].folder.parent, os.O_RDONLY), fcntl.LOCK_EX)
    turns = Lock() if orders.serial_checks else None
    with _one_watchdog(orders.heritage.root) as watchdog:
        shared = _Shared(orders, watchdog, turns)
        threads = [Thread(target=_attempt, args=(shared, each)) for each in orders.attempts]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    for each in orders.attempts:
        copies.tidy(each.folder)
    os._exit(0)  # a thread that was given up must not hold the exit up


@contextmanager
def _one_watchdog(root: Path) -> Iterator[Watchdog]:
    """One for each attempt would take more memory than the attempts do."""
    with closing(TemporaryFolder(root)) as folder:
        tempfile.tempdir = str(folder.path)  # so that it removes the attempts' folders too
        with closing(Watchdog(folder.path, crash_marker_of(root))) as watchdog:
            watchdog.start()  # here, where the mounts are the real ones
            yield watchdog


def _end_with_the_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    time.sleep(LAST_SECONDS)
    os._exit(1)


def _attempt(shared: _Shared, order: Order) -> None:
    with Connection(order.line) as line:
        parent = Parent(line, order.model)
        try:
            _enter_a_copy(shared.orders.places, order.folder)
            parent.tell("ended", anyio.run(_work, shared, order, parent))
        except SkeinError as error:
            parent.tell("broken", str(error))


def _enter_a_copy(places: list[Path], folder: Path) -> None:
    for place in places:
        try:
            overlay_setup.cover_for_this_thread(str(place), str(copies.of(folder, place).view))
        except OSError as error:
            raise SkeinError(
                f"No side copy of {place} could be made in {folder} ({error.strerror}). "
                "Set SKEIN_DATA_DIR to a folder on a local file system."
            ) from None


async def _work(shared: _Shared, order: Order, parent: Parent) -> e.Attempt:
    orders = shared.orders
    user, tools = parent if orders.has_user else None, map(parent.tool, orders.tools)
    failure: SkeinError | None = None
    with Child(orders.heritage, order.folder, parent, user, tools) as child:
        workspace, start = child.workspace, orders.message.seq - 1
        child.driver.needs_evidence = True  # the ranking rests on it
        workspace.note = prompts.IN_AN_ATTEMPT
        workspace.shell.turns, workspace.shell.shared_watchdog = shared.turns, shared.watchdog
        workspace.checkpoints.snapshots.of_a_copy = True
        child.watch(partial(parent.tell, "show"), partial(parent.tell, "warn"))
        set_mode = partial(setattr, workspace.permissions, "mode")
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(parent.listen, set_mode, child.interrupt)
            try:
                await child.finish(orders.message, start)
            except SkeinError as error:  # raised below, so that the task group does not wrap it
                failure = error
            tasks.cancel_scope.cancel()
        if failure:
            raise failure
        return _ending(child, start, order.model.name)


def _ending(child: Child, start: int, model: str) -> e.Attempt:
    """All that its own journal says. The parent adds its number, its files and its cost."""
    unit, own = child.state.unit, child.records[start:]
    assert unit and unit.ended
    facts, marks = receipt(unit), [r for r in own if isinstance(r, e.Checkpointed)]
    judged = facts.judged or e.Judged("unchecked")
    ends = [mark for mark in marks[:1] + marks[-1:] if mark.commit]
    if any(map(_found_a_port_taken, own)):
        child.append(e.Warned(COLLIDED))
    return e.Attempt(
        0,
        child.session,
        model,
        facts.outcome,
        unit.ended.report,
        facts.summary,
        facts.check,
        facts.evidence,
        judged.reason,
        judged.starting_tests,
        facts.tests_changed,
        commits=tuple(str(mark.commit) for mark in ends),
        fingerprints=tuple(str(mark.fingerprint) for mark in ends),
        judged=facts.judged,
    )


def _found_a_port_taken(record: e.Record) -> bool:
    signs = "address already in use", "eaddrinuse", "database is locked"
    failed = (
        record.output.lower() if isinstance(record, e.CheckFinished) and record.exit_code else ""
    )
    return any(sign in failed for sign in signs)

"""An attempt's process: an ordinary engine in a copy, which `launch` has put under a guard."""

import os
import pickle
import sys
import time
from contextlib import ExitStack, closing
from functools import partial
from multiprocessing.connection import Connection
from threading import Thread

import anyio
from attrs import evolve
from msgspec.structs import replace

from skein_core import events as e
from skein_core import prompts
from skein_core.analysis.receipt import receipt
from skein_core.evidence.crossing import own_tests
from skein_core.rules import ranking
from skein_core.rules.case import case_of
from skein_runtime.children.child import HOOKS_OF_THE_PARENT, finish, watch
from skein_runtime.children.link import Order, Parent
from skein_runtime.config.folders import keeping_data_in
from skein_runtime.engine import Engine, Equipment, Role
from skein_runtime.errors import Refusal, SkeinError
from skein_runtime.shell.output import found_a_port_taken
from skein_runtime.store.journal import Journal
from skein_runtime.tools import delegate

LAST_SECONDS = 10  # to wind up in, once the parent has gone
COLLIDED = (
    "A check found its port or database in use, perhaps by another attempt. "
    "Try again with --serial-checks."
)


def main() -> None:
    order: Order = pickle.load(sys.stdin.buffer)
    Thread(target=_end_with_the_parent, daemon=True).start()
    parent = Parent(Connection(order.line), order.model)
    try:
        parent.tell("ended", anyio.run(_work, order, parent))
    except SkeinError as error:
        parent.tell("broken", str(error))
    os._exit(0)  # a thread that was given up must not hold the exit up


def _end_with_the_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    time.sleep(LAST_SECONDS)
    os._exit(1)


async def _work(order: Order, parent: Parent) -> e.Attempt:
    tools = [parent.tool(spec) for spec in order.tools]
    options = evolve(order.options, tools=tools)
    role = Role(_refuse_to_delegate, skipped_hooks=HOOKS_OF_THE_PARENT)
    user = parent if order.has_user else None
    failure: SkeinError | None = None
    with (
        keeping_data_in(options.data_folder),
        closing(Equipment.open(order.root, options)) as equipment,
        ExitStack() as stack,
    ):
        journal = Journal(order.folder, equipment.workspace.secrets)
        child = stack.enter_context(
            closing(Engine(options, equipment, role, journal, parent, user))
        )
        child.setup.answers = order.answers
        workspace, start = child.workspace, order.message.seq - 1
        child.driver.needs_evidence = True  # the ranking rests on it
        workspace.note, workspace.shell.turns = prompts.IN_AN_ATTEMPT, order.turns
        workspace.shell.watchdog.borrowed = order.watchdog
        workspace.stand_in_for(order.original)
        watch(child, partial(parent.tell, "show"), partial(parent.tell, "warn"))
        set_mode = partial(setattr, workspace.permissions, "mode")
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(parent.listen, set_mode, child.driver.interrupt)
            try:
                await finish(child, order.message, start)
            except SkeinError as error:  # raised below, so that the task group does not wrap it
                failure = error
            tasks.cancel_scope.cancel()
        if failure:
            raise failure
        return _ending(child, start, order.model.name)


async def _refuse_to_delegate(_: Engine, __: str) -> e.Observed:
    """The tool stays on an attempt's list, so that its tape stays in the provider's cache."""
    raise Refusal(prompts.NOT_IN_AN_ATTEMPT.format(name=delegate.NAME))


def _ending(child: Engine, start: int, model: str) -> e.Attempt:
    """All that its own journal says. The parent adds its number, its files and its cost."""
    unit, own = child.state.unit, child.records[start:]
    assert unit and unit.ended
    facts, marks = receipt(unit), [r for r in own if isinstance(r, e.Checkpointed)]
    judged = facts.judged or e.Judged("unchecked")
    if any(map(_has_collided, own)):
        child.append(e.Warned(COLLIDED))
    attempt = e.Attempt(
        0,
        child.folder.name,
        next((r.model for r in reversed(own) if isinstance(r, e.ModelCall)), model),
        facts.outcome,
        unit.ended.report,
        facts.summary,
        facts.check,
        facts.evidence,
        judged.reason,
        judged.starting_tests,
        facts.tests_changed,
        fingerprints=tuple(mark.fingerprint or "" for mark in marks[:1] + marks[-1:]),
        judged=facts.judged,
    )
    if unit.evidence.compared and ranking.passes(attempt):
        return replace(
            attempt, own_tests=own_tests(case_of(child.state, unit, unit.evidence.compared))
        )
    return attempt


def _has_collided(record: e.Record) -> bool:
    if not isinstance(record, e.CheckFinished) or not record.exit_code:
        return False
    return found_a_port_taken(record.output) or "database is locked" in record.output

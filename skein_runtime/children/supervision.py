"""The parent's side of attempts: it starts them, answers what they ask, and records their ends."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

import anyio
from anyio.to_thread import run_sync
from attrs import evolve
from msgspec.structs import replace

from skein_core import events as e
from skein_core.analysis.receipt import Spending
from skein_core.headlines import CUT_SHORT
from skein_core.journal.codec import map_text
from skein_core.state import user_check
from skein_runtime.children import copies, launch, link, result, spawning
from skein_runtime.children.child import folder_for, options_from
from skein_runtime.children.copies import Copy
from skein_runtime.children.shared import Family
from skein_runtime.disk import remove_tree, wait_for_lock
from skein_runtime.engine import Engine
from skein_runtime.errors import SkeinError
from skein_runtime.history.places import crash_marker_of, store_of
from skein_runtime.model import Model, ModelError, ModelInfo
from skein_runtime.shell import guards, overlays
from skein_runtime.shell.processes import Watchdog
from skein_runtime.store.sessions import COPY
from skein_runtime.tools import saving
from skein_runtime.workspace import Original

TMP = "attempts"  # in the parent's temporary folder, with one for each
NO_ATTEMPTS = "No attempts can be made here. {cause}"
NO_GUARD = "Nothing on this machine could keep them from your files. Install bubblewrap."
OTHER_MODEL = "Attempt {number} began with {before}, and goes on with {model}."


async def run(parent: Engine, models: Sequence[Model], numbers: Sequence[int]) -> None:
    try:
        made = await _copies(parent, numbers)
    except (SkeinError, OSError) as error:
        cause = f"{str(error).rstrip('.')}."
        return parent.append(e.Halted("stopped", NO_ATTEMPTS.format(cause=cause)))
    family = Family(parent.driver)
    attempts = [_Attempt(parent, family, n, made[n], models[(n - 1) % len(models)]) for n in made]
    for each in attempts:
        await each.announce()
    folder, marker = parent.workspace.shell.folder / TMP, crash_marker_of(parent.workspace.root)
    try:
        with closing(Watchdog(folder, marker)) as watchdog:
            pipe = watchdog.start().stdin
            assert pipe
            async with anyio.create_task_group() as tasks:
                for each in attempts:
                    tasks.start_soon(each.run, pipe.fileno())
    except ExceptionGroup as failures:  # as the model's or the user's own would arrive
        raise failures.exceptions[0] from None


async def _copies(parent: Engine, numbers: Sequence[int]) -> dict[int, Copy]:
    """All are made before any attempt starts, so that none is paid for in vain."""
    workspace, unit, header = parent.workspace, parent.state.unit, parent.records[0]
    assert unit and isinstance(header, e.SessionStarted)
    root, trials = workspace.root, await run_sync(lambda: workspace.shell.copies)
    if trials.problem or trials.guard is guards.NONE:
        raise SkeinError(trials.problem or NO_GUARD)
    saving.repair()  # or an attempt would mend a torn file in its copy only
    try:
        start = await workspace.checkpoints.snapshots.take(parent.driver.live.saving)
    except (SkeinError, OSError) as error:
        raise SkeinError(f"They need checkpoints, but {error}") from None
    may_overlay = not trials.no_overlay and await run_sync(copies.are_all_ours, root, start.files)
    made = {}
    for number in numbers:
        folder = folder_for(parent, unit.opened, number) / COPY
        made[number] = await run_sync(copies.copy_in, folder, root, may_overlay)
        await run_sync(launch.begin, made[number], header, unit.origin.said[-1].seq - 1)
    return made


class _Attempt:
    def __init__(
        self, parent: Engine, family: Family, number: int, copy: Copy, model: Model
    ) -> None:
        self._parent, self._family, self._copy, self._model = parent, family, copy, model
        self._child = e.ChildStarted(copy.folder.parent.name, "", number)
        self._info = ModelInfo("", "")

    async def announce(self) -> None:
        parent, child = self._parent, self._child
        info = self._info = await self._model.info()
        parent.workspace.secrets.add([info.key] if info.key else [])
        starts = (r for r in reversed(parent.records) if isinstance(r, e.ChildStarted))
        before = next((r.model for r in starts if r.session == child.session), info.name)
        ended = parent.state.unit.attempts.ended.get(child.attempt) if parent.state.unit else None
        if before != info.name and not (ended and ended.attempt.outcome not in CUT_SHORT):
            text = OTHER_MODEL.format(number=child.attempt, before=before, model=info.name)
            self._family.warn(text)
        self._child = replace(child, model=info.name)
        parent.append(self._child)

    async def run(self, watchdog: int) -> None:
        parent, child, copy = self._parent, self._child, self._copy
        self._family.show(child, "starting", "")
        try:
            attempt = map_text(await self._in_a_process(watchdog), copy.outward)
        except (SkeinError, OSError) as error:
            attempt = e.Attempt(0, child.session, child.model, "stopped", str(error))
        else:
            snapshots = parent.workspace.checkpoints.snapshots
            attempt = await result.with_its_files(attempt, copy, snapshots)
        calls = (r for r in parent.records if isinstance(r, e.ChildCalled))
        spent = Spending.of(call for call in calls if call.session == child.session)
        attempt = replace(attempt, number=child.attempt, calls=spent.calls, cost=spent.cost)
        parent.append(e.AttemptEnded(attempt))
        self._family.show(child, attempt.outcome, "")

    async def _in_a_process(self, watchdog: int) -> e.Attempt:
        workspace, copy = self._parent.workspace, self._copy
        tmp = workspace.shell.folder / TMP / str(self._child.attempt)
        with ExitStack() as stack:
            # The process holds this lock too. After a kill, the earlier one may still wind up.
            lock = os.open(copy.folder, os.O_RDONLY)
            stack.callback(os.close, lock)
            await wait_for_lock(lock)
            stack.callback(remove_tree, tmp)
            stack.callback(overlays.tidy, copy.views.values())
            guard, state = workspace.shell.copies.guard, self._parent.state
            check = user_check(state.config, changes_files=True)
            request = f"{state.unit and state.unit.request} {check and check.command}"
            confined = await run_sync(launch.confinement, copy, workspace.root, guard, tmp, request)
            line, far_end = map(stack.enter_context, Pipe())
            order = self._order(far_end, watchdog)
            output = stack.enter_context(tempfile.TemporaryFile())
            process = spawning.start(
                "process",
                output,
                [order.line, watchdog, lock],
                confined.wrapper,
                confined.variables,
            )
            try:
                far_end.close()
                await run_sync(spawning.give, process, order)
                attempt = await self._serve(line)
            finally:
                line.close()
                with anyio.CancelScope(shield=True):
                    await run_sync(process.communicate)
            if attempt is None:
                raise SkeinError(f"Its process has ended. {spawning.last_words(output)}".strip())
            return attempt

    def _order(self, line: Connection, watchdog: int) -> link.Order:
        parent, copy, unit = self._parent, self._copy, self._parent.state.unit
        assert unit
        said, root, permissions = (
            unit.origin.said[-1],
            parent.workspace.root,
            parent.workspace.permissions,
        )
        takes_turns = said.attempts and said.attempts.serial_checks
        return link.Order(
            copy.folder.parent.resolve(),
            self._info,
            line.fileno(),
            watchdog,
            Path(copy.inward(str(root))),
            launch.options_in(copy, evolve(options_from(parent), tools=())),
            parent.setup.answers,
            Original(root, permissions.project, [*map(copy.inward, permissions.stored())]),
            replace(said, attempts=None),
            [tool.spec for tool in parent.options.tools],
            has_user=parent.driver.user is not None,
            turns=store_of(root) if takes_turns else None,
        )

    async def _serve(self, line: Connection) -> e.Attempt | None:
        """None if the process ends without a word."""
        family, permissions = self._family, self._parent.workspace.permissions
        while True:
            match await link.receive(line):
                case "show", state, doing:
                    family.show(self._child, state, self._copy.outward(doing))
                case "warn", text:
                    family.warn(self._copy.outward(text))
                case "ended", e.Attempt() as attempt:
                    return attempt
                case "broken", why:
                    raise SkeinError(why)
                case None:
                    return None
                case request:
                    response = await self._respond(request)
                    link.send(line, (permissions.mode, response))

    async def _respond(self, request: Any) -> object:
        parent, family, child = self._parent, self._family, self._child
        match request:
            case "reply", tape:
                try:  # under the parent's id, by which some providers find what they have cached
                    tape = evolve(tape, session=parent.folder.name)
                    return await family.reply(child, self._model, tape)
                except ModelError as error:
                    return error.kind, str(error), error.window, error.cause, error.tool
            case "approve", question:
                return await self._approve(question)
            case "answer", question:
                return await family.answer(child, question)
            case _:
                return await parent.driver.actions.run_for_a_child(self._approve, *request[1:])

    async def _approve(self, question: e.ApprovalAsked) -> e.ApprovalAnswered:
        question = replace(question, rules=tuple(map(self._copy.outward, question.rules)))
        answer = await self._family.approve(self._child, question)
        if answer.answer == "always" and question.tool != "set-up":
            try:
                self._parent.workspace.permissions.remember(question.rules)
            except SkeinError as error:
                self._family.warn(str(error))
        return answer

"""The parent's side of attempts: it starts them, answers what they ask, and records their ends."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

import anyio
from anyio.to_thread import run_sync
from attrs import evolve
from msgspec.structs import replace

from skein_core import events as e
from skein_core.analysis.receipt import Spending
from skein_runtime.agent import Agent
from skein_runtime.children import apart, changes, copies, link
from skein_runtime.children.child import Heritage, folder_for
from skein_runtime.children.family import Family
from skein_runtime.errors import SkeinError
from skein_runtime.model import Model, ModelError
from skein_runtime.tools import saving

NO_ATTEMPTS = "No attempts can be made here. {cause}"
OTHER_MODEL = "Attempt {number} began with {before}, and goes on with {model}."


async def run(parent: Agent, numbers: Sequence[int]) -> None:
    try:
        places = await _places(parent)
    except SkeinError as error:
        return parent.append(e.Halted("stopped", NO_ATTEMPTS.format(cause=error)))
    try:
        await _Round(parent, places).run(numbers)
    except OSError as error:
        parent.append(e.Halted("stopped", NO_ATTEMPTS.format(cause=f"{error}.")))
    except ExceptionGroup as failures:  # as the model's or the user's own would arrive
        raise failures.exceptions[0] from None


async def _places(parent: Agent) -> list[Path]:
    workspace = parent.workspace
    if problem := await run_sync(lambda: workspace.shell.copies.no_overlay):
        raise SkeinError(problem)
    places = await run_sync(copies.places, workspace.root)
    saving.mend()  # or an attempt would mend a torn file in its copy only
    try:
        # The winner's files come from checkpoints, and each attempt builds on this one.
        start = await workspace.checkpoints.snapshots.take(parent.driver.live.saving)
    except (SkeinError, OSError) as error:
        raise SkeinError(f"They need checkpoints, but {str(error).rstrip('.')}.") from None
    await run_sync(copies.refuse_other_owners, workspace.root, start.files)
    return places


class _Round:
    """Attempts that run at once."""

    def __init__(self, parent: Agent, places: list[Path]) -> None:
        assert parent.state.unit
        self._parent, self._places, self._unit = parent, places, parent.state.unit
        self._family = Family(parent.driver)

    async def run(self, numbers: Sequence[int]) -> None:
        parent, said = self._parent, self._unit.said[-1]
        models = parent.attempt_models or [parent.model]
        with ExitStack() as stack:
            orders, served, far_ends = [], [], []
            for number in numbers:
                model, folder = models[(number - 1) % len(models)], self._folder(number)
                info = await model.info()
                parent.workspace.secrets.add([info.key] if info.key else [])
                await run_sync(copies.begin, folder, parent.folder, parent.records[: said.seq - 1])
                self._warn_of_another_model(number, folder.name, info.name)
                line, far_end = map(stack.enter_context, Pipe())
                far_ends.append(far_end)
                orders.append(link.Order(folder, info, far_end.fileno()))
                served.append((e.ChildStarted(folder.name, info.name, number), model, line))
            output = stack.enter_context(tempfile.TemporaryFile())
            host = apart.start("host", output, [order.line for order in orders])
            try:
                for far_end in far_ends:
                    far_end.close()
                parent.append(*(child for child, *_ in served))
                await run_sync(apart.give, host, self._orders(orders, said))
                async with anyio.create_task_group() as tasks:
                    for each in served:
                        tasks.start_soon(self._serve, *each, partial(apart.last_words, output))
            finally:
                for *_, line in served:
                    line.close()
                with anyio.CancelScope(shield=True):
                    await run_sync(host.communicate)

    def _folder(self, number: int) -> Path:
        return folder_for(self._parent, self._unit.opened, number)

    def _warn_of_another_model(self, number: int, session: str, model: str) -> None:
        starts = (r for r in reversed(self._parent.records) if isinstance(r, e.ChildStarted))
        if (before := next((r.model for r in starts if r.session == session), model)) != model:
            self._family.warn(OTHER_MODEL.format(number=number, before=before, model=model))

    def _orders(self, attempts: list[link.Order], said: e.UserSaid) -> link.Orders:
        parent = self._parent
        return link.Orders(
            attempts,
            Heritage.of(parent),
            self._places,
            replace(said, attempts=None),
            [tool.spec for tool in parent.own_tools],
            has_user=parent.driver.user is not None,
            serial_checks=bool(said.attempts and said.attempts.serial_checks),
        )

    async def _serve(
        self, child: e.ChildStarted, model: Model, line: Connection, last_words: Callable[[], str]
    ) -> None:
        family, permissions = self._family, self._parent.workspace.permissions
        family.show(child, "starting", "")
        while True:
            match await link.receive(line):
                case "show", state, doing:
                    family.show(child, state, doing)
                case "warn", text:
                    family.warn(text)
                case "ended", attempt:
                    return await self._end(child, attempt)
                case "broken", why:
                    break
                case None:
                    why = f"The process of the attempts has ended. {last_words()}".strip()
                    break
                case request:
                    response = await self._respond(child, model, request)
                    link.send(line, (permissions.mode, response))
        await self._end(child, e.Attempt(0, child.session, child.model, "stopped", why))

    async def _respond(self, child: e.ChildStarted, model: Model, request: Any) -> object:
        parent, family = self._parent, self._family
        match request:
            case "reply", tape:
                try:  # under the parent's id, by which some providers find what they have cached
                    return await family.reply(child, model, evolve(tape, session=parent.session))
                except ModelError as error:
                    return error.kind, str(error), error.window
            case "approve", question:
                answer = await family.approve(child, question)
                if answer.answer == "always" and question.tool not in ("mcp", "set-up"):
                    with suppress(SkeinError):  # the attempt tries too, and warns
                        parent.workspace.permissions.remember(question.rules)
                return answer
            case "answer", question:
                return await family.answer(child, question)
            case _:
                return await parent.driver.actions.run_for_a_child(*request[1:])

    async def _end(self, child: e.ChildStarted, attempt: e.Attempt) -> None:
        parent, folder = self._parent, self._folder(child.attempt)
        snapshots = parent.workspace.checkpoints.snapshots
        attempt = await changes.with_its_files(attempt, folder, self._places, snapshots)
        calls = (r for r in parent.records if isinstance(r, e.ChildCalled))
        spent = Spending.of(call for call in calls if call.session == child.session)
        attempt = replace(attempt, number=child.attempt, calls=spent.calls, cost=spent.cost)
        parent.append(e.AttemptEnded(attempt))
        self._family.show(child, attempt.outcome, "")

"""`delegate`: children that only read. Those of one reply work at once."""

from contextlib import closing, suppress
from functools import partial
from itertools import takewhile
from pathlib import Path

import anyio
from attrs import evolve, frozen

from skein_core import arguments, prompts
from skein_core import events as e
from skein_core.arguments import ArgumentError
from skein_core.clips import one_line
from skein_core.tape.messages import Tape
from skein_core.transitions import DELEGATED
from skein_runtime.children.child import (
    HOOKS_OF_THE_PARENT,
    finish,
    folder_for,
    options_from,
    watch,
)
from skein_runtime.children.shared import Family
from skein_runtime.driver import INTERRUPTED
from skein_runtime.engine import Engine, Equipment, Role
from skein_runtime.errors import Refusal, SkeinError
from skein_runtime.live import Emit
from skein_runtime.model import Model, ModelInfo
from skein_runtime.store.journal import Journal
from skein_runtime.tools import delegate

AT_ONCE = 8  # any more of one reply wait their turn


class Readers:
    """The first call of a row starts them all, and each later one finds its answer here."""

    def __init__(self, parent: Engine) -> None:
        self._parent = parent
        self._answers: dict[tuple[Path, str], e.Observed] = {}  # by folder and request

    async def ask(self, request: str) -> e.Observed:
        parent, unit = self._parent, self._parent.state.unit
        assert unit and unit.reply, "a tool is run for a reply"
        if not request.strip():
            raise Refusal(prompts.EMPTY_ARGUMENT.format(name="request"))
        folder = partial(folder_for, parent, unit.reply.seq)
        ours = folder(unit.turn.answered_calls), request
        if ours not in self._answers:
            # A guard has to see each call before it runs.
            guarded = (hooks := parent.driver.actions.automation) and hooks.hooks.watch(
                "PreToolUse", delegate.NAME
            )
            later = () if guarded else _next_requests(unit.reply, unit.turn.answered_calls + 1)
            family, places = Family(parent.driver), anyio.Semaphore(AT_ONCE)
            self._answers = {}
            try:
                async with anyio.create_task_group() as tasks:
                    for number, each in enumerate((request, *later), unit.turn.answered_calls):
                        tasks.start_soon(self._answer, family, places, folder(number), each)
            except anyio.get_cancelled_exc_class():  # the answers so far are paid for
                parent.workspace.shell.partial = "\n\n".join(
                    prompts.ANSWERED_BEFORE.format(request=one_line(asked, 200), answer=answer.text)
                    for (_, asked), answer in self._answers.items()
                )
                raise
        return self._answers.pop(ours)

    async def _answer(
        self, family: Family, places: anyio.Semaphore, folder: Path, request: str
    ) -> None:
        parent = self._parent
        async with places:
            started = e.ChildStarted(folder.name, parent.state.config.model, request=request)
            parent.append(started)
            try:
                through = _Through(family, started, parent.driver.model)
                with closing(_reader(parent, folder, through)) as child:
                    watch(child, partial(family.show, started), family.warn)
                    ended = await _read(child, request)
            except SkeinError as error:
                ended = e.UnitEnded("stopped", str(error))
        answered = ended.outcome == "unchecked"
        family.show(started, "answered" if answered else ended.outcome, "")
        text = ended.report if answered else prompts.NO_ANSWER.format(reason=ended.report)
        self._answers[folder, request] = e.Observed(text, "ok" if answered else "error")


def _next_requests(reply: e.ModelReplied, start: int) -> list[str]:
    """Of the calls that follow at once. One after an edit has to see that edit."""
    calls = reply.calls[start : len(reply.calls) - reply.cut_off]
    requests = []
    with suppress(ArgumentError):
        for call in takewhile(lambda call: call.name == delegate.NAME, calls):
            requests.append(arguments.read(arguments.parse(call.arguments), delegate.Delegate))
    return [*takewhile(str.strip, (each.request for each in requests))]


@frozen
class _Through:
    """The parent's model and user, as one child reaches them."""

    family: Family
    child: e.ChildStarted
    model: Model

    async def info(self) -> ModelInfo:
        return await self.model.info()

    async def reply(self, tape: Tape, emit: Emit) -> e.ModelReplied:
        return await self.family.reply(self.child, self.model, tape)

    async def aclose(self) -> None:
        pass

    async def approve(self, question: e.ApprovalAsked) -> e.ApprovalAnswered:
        return await self.family.approve(self.child, question)

    async def answer(self, question: str) -> str | None:
        return await self.family.answer(self.child, question)


def _reader(parent: Engine, folder: Path, through: _Through) -> Engine:
    """It uses the parent's own workspace, so rules and mode are the same ones."""
    return Engine(
        evolve(options_from(parent), check=None, uses_default_check=False, strict=False),
        Equipment(parent.workspace, parent.extensions, parent.setup),
        Role(delegate=None, skipped_hooks=HOOKS_OF_THE_PARENT | {"Stop"}),
        Journal(folder, parent.workspace.secrets),
        through,
        through if parent.driver.user else None,
    )


async def _read(child: Engine, request: str) -> e.UnitEnded:
    try:
        await finish(child, e.UserSaid(request, operation=DELEGATED))
    except anyio.get_cancelled_exc_class():
        with anyio.CancelScope(shield=True):
            await child.wind_up(INTERRUPTED, resumable=False)
        raise
    assert child.state.unit and child.state.unit.ended
    return child.state.unit.ended

"""The agent that programs and frontends hold. docs/library.md describes its members."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self, overload

import anyio
from anyio.from_thread import start_blocking_portal
from attrs import evolve, fields_dict

from skein_core import events as e
from skein_core.analysis.receipt import receipt
from skein_core.journal.codec import journal_path
from skein_core.rules.effects import ApplyAttempt, CrossTest, OfAttempts, RunAttempts
from skein_core.state import State
from skein_runtime import restoring
from skein_runtime.attachments.contents import given_by_a_frontend
from skein_runtime.config.folders import existing_workspace, keeping_data_in
from skein_runtime.driver import User
from skein_runtime.engine import Engine, Equipment, Listener, Role
from skein_runtime.errors import SkeinError
from skein_runtime.evidence.protection import Protection
from skein_runtime.inbox import choice_of
from skein_runtime.intake import Intake
from skein_runtime.live import Live
from skein_runtime.model import Model
from skein_runtime.options import Options
from skein_runtime.permissions.modes import mode_named
from skein_runtime.result import FileDiff, Result
from skein_runtime.store import sessions
from skein_runtime.store.journal import Journal
from skein_runtime.tools.tool import Tool

if TYPE_CHECKING:
    from skein_runtime.children.readers import Readers

Tries = int | e.Attempts | None


class Agent:
    """Use it in `with` or `async with`: closing ends its commands and frees the session.

    `engine` and `intake` are for Skein's own frontends, and may change in any release.
    """

    def __init__(
        self,
        model: Model,
        workspace: str | Path = ".",
        *,
        session: str | Path | None = None,
        user: User | None = None,
        attempt_models: Iterable[Model] = (),
        check: str | None = None,
        tools: Iterable[Tool] = (),
        builtin_tools: Iterable[str] | None = None,
        servers: Mapping[str, Mapping[str, object]] | None = None,
        instructions: str = "",
        user_setup: bool = True,
        strict: bool = False,
        yes: bool = False,
        mode: e.Mode | None = None,
        allow: Iterable[str] = (),
        deny: Iterable[str] = (),
        sandbox: bool = False,
        network: bool = False,
        secrets: Iterable[str] = (),
        protect: Iterable[str] = (),
        trials: bool = True,
        allow_old_failures: bool = False,
        require_tested: bool = False,
        deep: bool = False,
        max_turns: int = 200,
        max_cost: float | None = None,
        data_folder: str | Path | None = None,
        verbose: bool = False,
    ) -> None:
        given = {name: value for name, value in locals().items() if name in fields_dict(Options)}
        self._attempt_models = tuple(attempt_models)
        for each in model, *self._attempt_models:
            _must_be_a_model(each)
        if yes and mode not in (None, "allow-all"):
            raise SkeinError(f"`yes` allows everything, and the mode {mode} does not. Give one.")
        options, root = Options(**given), existing_workspace(workspace)
        protection = Protection(root, options.protect)
        options = evolve(options, protect=protection.globs)
        self._readers: Readers | None = None
        self._step: asyncio.Future[bool] | None = None  # that `stream` has started
        with keeping_data_in(options.data_folder), ExitStack() as undo:
            self._equipment = Equipment.open(root, options)
            undo.callback(self._equipment.close)
            if mistyped := protection.warning():
                self._equipment.setup.warn(mistyped)
            role, journal = Role(self._delegate, self._attempts), self._journal(session)
            self.engine = Engine(options, self._equipment, role, journal, model, user)
            undo.pop_all()
        self.intake = Intake(self.engine)

    # The session

    @property
    def session(self) -> str:
        return self.folder.name

    @property
    def folder(self) -> Path:
        """Where the journal is, from the first message on."""
        return self.engine.folder

    @property
    def root(self) -> Path:
        """The workspace."""
        return self.engine.workspace.root

    @property
    def records(self) -> Sequence[e.Record]:
        return self.engine.records

    @property
    def state(self) -> State:
        return self.engine.state

    def save(self) -> None:
        """Write the session now, so that its id can be opened even if nothing is ever said."""
        self.engine.append()

    def switch(self, session: str | Path | None) -> None:
        """Go over to another session of this workspace, or with None to a new one."""
        self._must_be_idle()
        with self.engine.in_use():
            if session is None or sessions.find(session) != self.folder:
                self.engine.switch(self._journal(session))
                self.intake = Intake(self.engine)

    async def fork(self) -> str:
        """Copy the session so far, and give the copy's id. Both work on the same files."""
        from skein_runtime.history.fork import fork

        self._must_be_idle()
        if not any(isinstance(record, e.UserSaid) for record in self.records):
            raise SkeinError("Nothing has been said in this session, so there is nothing to fork.")
        with self.engine.in_use():
            return (await fork(self.folder)).session

    # What can be changed at any time

    @property
    def model(self) -> Model:
        return self.engine.driver.model

    @model.setter
    def model(self, model: Model) -> None:
        self.engine.driver.model = _must_be_a_model(model)

    @property
    def user(self) -> User | None:
        return self.engine.driver.user

    @user.setter
    def user(self, user: User | None) -> None:
        self.engine.driver.user = user

    @property
    def mode(self) -> e.Mode:
        return self.engine.workspace.permissions.mode

    @mode.setter
    def mode(self, mode: e.Mode) -> None:
        """It holds from the next action on. One that is under way is not ended."""
        self.engine.workspace.permissions.mode = mode_named(mode)
        if not self.working:  # or the driver records it, before its next step
            self.engine.driver.record_mode()

    def listen(self, listener: Listener) -> None:
        """Be told of each new record, and of streamed text and live output, as they come."""
        self.engine.listeners.append(listener)

    # Work

    @property
    def working(self) -> bool:
        return self.engine.working

    async def run(
        self, request: str | None = None, *, operation: str | None = None, attempts: Tries = None
    ) -> Result:
        """Work on a request until it is done. Without one, finish the unit that was cut short."""
        await self._begin(request, operation, attempts)
        await self.intake.work()
        return self.result()

    @overload
    def stream(
        self,
        request: str | None = None,
        *,
        operation: str | None = None,
        attempts: Tries = None,
        fragments: Literal[False] = False,
    ) -> AsyncIterator[e.Record]: ...

    @overload
    def stream(
        self,
        request: str | None = None,
        *,
        operation: str | None = None,
        attempts: Tries = None,
        fragments: bool,
    ) -> AsyncIterator[e.Record | Live]: ...

    async def stream(
        self,
        request: str | None = None,
        *,
        operation: str | None = None,
        attempts: Tries = None,
        fragments: bool = False,
    ) -> AsyncIterator[e.Record | Live]:
        """As `run`, giving each record as it is made. The next step waits until you have all."""
        news: asyncio.Queue[e.Record | Live | None] = asyncio.Queue()  # None ends a step
        self.listen(listener := news.put_nowait)
        try:
            await self._begin(request, operation, attempts)
            steps, has_more = self.intake.steps(), True
            while has_more:
                step = self._step = asyncio.ensure_future(anext(steps, False))
                step.add_done_callback(lambda _: news.put_nowait(None))
                while (item := await news.get()) is not None:
                    if fragments or isinstance(item, e.Event):
                        yield item
                has_more = step.result()
        except asyncio.CancelledError:
            await self._end_step(at_once=True)
            raise
        finally:
            self.engine.listeners.remove(listener)

    def run_sync(
        self, request: str | None = None, *, operation: str | None = None, attempts: Tries = None
    ) -> Result:
        """As `run`, for plain code and notebook cells. Ctrl-C interrupts the unit."""

        async def work() -> Result:
            try:
                return await self.run(request, operation=operation, attempts=attempts)
            finally:
                await self._close_models()

        # In a thread of its own, since a notebook's thread has an event loop already.
        with start_blocking_portal() as portal:
            future = portal.start_task_soon(work)
            try:
                return future.result()
            except KeyboardInterrupt:
                portal.call(self.interrupt)
                future.result()
                raise

    def steer(
        self,
        text: str,
        *,
        operation: str | None = None,
        request: str = "",
        attach: Iterable[e.Attachment] = (),
        attempts: Tries = None,
    ) -> None:
        """Leave a message, which the unit at work gets at its next turn."""
        self.intake.send(
            text, operation=operation, request=request, attach=attach, attempts=attempts
        )

    def attachment(
        self, name: str, content: str | bytes, path: str | Path | None = None
    ) -> e.Attachment:
        """Text, or an image's bytes. With the `path` that it came from, that file's rules hold."""
        return given_by_a_frontend(name, content, path, self.engine.workspace, self.engine.blobs)

    def choose(self, attempt: int) -> None:
        """Have the next `run` apply this one of the latest attempts, in place of any other."""
        self.engine.waiting.append(choice_of(self.state, attempt))

    def verify(self) -> None:
        """Have the next `run` judge all that the session has changed. It calls no model."""
        self.intake.ask_to_verify()

    def interrupt(self) -> None:
        """Cut the work short, at once. It can be resumed."""
        self.engine.driver.interrupt()

    def result(self) -> Result:
        """How the latest unit ended."""
        unit = self.state.unit
        if unit is None:
            raise SkeinError("There is no work to finish in this session. Give a request.")
        if unit.ended is None:
            raise SkeinError("The task has not ended yet. `run()` finishes it.")
        return Result(unit.ended.outcome, self.session, unit.ended.report, receipt(unit))

    # The files

    async def changes(self, unit: int | None = None) -> list[FileDiff]:
        """What the session, or one unit, has done to each file."""
        from skein_runtime.history.diff import for_people

        with self.engine.in_use():
            changes, secrets = (
                await restoring.changes(self.engine, unit),
                self.engine.workspace.secrets,
            )
            return [
                FileDiff(f.name, f.how, await for_people(changes, f, secrets), f.taken_back)
                for f in changes.files
            ]

    def versions(self, edit: e.FileUse) -> tuple[str | None, str] | None:
        """A file's whole text before and after an edit, if that may be shown."""
        return restoring.versions(self.engine, edit)

    async def undo(self, unit: int | None = None) -> e.Restored:
        """Take back the changes of the latest unit that has any, or of this one."""
        return await self._restore("undo", unit)

    async def redo(self, unit: int | None = None) -> e.Restored:
        return await self._restore("redo", unit)

    # Closing

    def close(self) -> None:
        if self._step and not self._step.done():
            self._step.cancel()
        with self.engine.in_use():
            self._equipment.close()
            self.engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._end_step(at_once=True)
        self.close()
        with anyio.CancelScope(shield=True):
            await self._close_models()

    async def _begin(self, request: str | None, operation: str | None, attempts: Tries) -> None:
        await self._end_step(at_once=False)
        self._must_be_idle()
        if request is not None or attempts is not None:
            self.steer(request or "", operation=operation, attempts=attempts)

    async def _end_step(self, at_once: bool) -> None:
        """A program may have left its loop over `stream` in the middle of a step."""
        step, self._step = self._step, None
        if step and not step.done():
            if at_once:
                step.cancel()
            with anyio.CancelScope(shield=at_once):
                await asyncio.wait([step])

    def _must_be_idle(self) -> None:
        if self.working:
            raise SkeinError("The agent is at work already. Steer it, or interrupt it first.")

    async def _restore(self, direction: Literal["undo", "redo"], unit: int | None) -> e.Restored:
        self._must_be_idle()
        with self.engine.in_use():
            return restoring.restore(
                self.engine, await restoring.plan(self.engine, direction, unit)
            )

    def _journal(self, session: str | Path | None) -> Journal:
        workspace = self._equipment.workspace
        folder = sessions.new_folder() if session is None else sessions.folder_of(session)
        journal = Journal(folder, workspace.secrets)
        if journal.records and journal.state.root != journal_path(str(workspace.root)):
            journal.close()
            raise SkeinError(
                f"Session {folder.name} belongs to {journal.state.root}. Resume it there, or use "
                f"`skein fork {folder.name} --dir DIR` if the workspace has moved."
            )
        return journal

    async def _delegate(self, engine: Engine, request: str) -> e.Observed:
        from skein_runtime.children.readers import Readers  # launch does without children

        self._readers = self._readers or Readers(engine)
        return await self._readers.ask(request)

    async def _attempts(self, engine: Engine, effect: OfAttempts) -> None:
        from skein_runtime.children import applying, cross_tests, supervision

        match effect:
            case RunAttempts():
                await supervision.run(engine, self._attempt_models or [self.model], effect.numbers)
            case CrossTest():
                await cross_tests.run(engine.driver, effect)
            case ApplyAttempt():
                await applying.apply(engine.driver, effect.attempt, effect.earlier)

    async def _close_models(self) -> None:
        for model in self.model, *self._attempt_models:
            await model.aclose()


def _must_be_a_model(model: Model) -> Model:
    if not isinstance(model, Model):
        raise SkeinError(f"{model!r} is no model. `skein_llm.connect(Connection(…))` makes one.")
    return model

"""The agent that frontends and programs hold: one session in one workspace."""

from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import anyio
from anyio.from_thread import start_blocking_portal
from msgspec.structs import replace

from skein_core import events as e
from skein_core.analysis.receipt import receipt
from skein_core.journal.codec import journal_path, map_text
from skein_core.rules.controls import CONTROLS
from skein_core.rules.decider import decide
from skein_core.rules.effects import ApplyAttempt, CrossTest, Done, OfAttempts, RunAttempts
from skein_core.rules.wording import reworded
from skein_core.state import State, Unit
from skein_runtime.attachments.contents import mentioned
from skein_runtime.config.folders import existing_workspace
from skein_runtime.diagnostics import LogFile, log
from skein_runtime.driver import Driver, User
from skein_runtime.errors import SkeinError
from skein_runtime.evidence.protection import Protection
from skein_runtime.extensions import mcp_on_demand, skills
from skein_runtime.extensions.instructions import of_program
from skein_runtime.extensions.loader import Extensions
from skein_runtime.inbox import check_message, checked_attempts, choice_of
from skein_runtime.intake import Intake
from skein_runtime.live import Live
from skein_runtime.model import Model
from skein_runtime.project.setup import SetUp
from skein_runtime.result import Result
from skein_runtime.shell.sandbox import Sandbox
from skein_runtime.store import sessions
from skein_runtime.store.blobs import Blobs
from skein_runtime.store.journal import Journal
from skein_runtime.store.queue import Queue, Queued
from skein_runtime.store.secrets import Secrets
from skein_runtime.tools import bash, delegate, fetch, patch
from skein_runtime.tools.edit import EDIT
from skein_runtime.tools.tool import Tool
from skein_runtime.workspace import BUILT_IN, Workspace

if TYPE_CHECKING:
    from skein_runtime.children.readers import Readers

COST_IS_UNKNOWN = "The cost of this model is unknown, so --max-cost cannot hold. --max-turns does."
_OF_THE_WORKSPACE = "yes", "allow", "deny", "sandbox", "network"
Tries = int | e.Attempts | None
Listener = Callable[[e.Record | Live], None]


def _dialogue_check(config: e.Configured) -> str | None:
    return config.dialogue_check if config.check_always else config.check


def _check_own_tools(tools: Iterable[Tool]) -> None:
    taken = {*CONTROLS, *(t.spec.name for t in BUILT_IN), fetch.NAME, delegate.NAME, skills.NAME}
    taken |= {mcp_on_demand.SEARCH, mcp_on_demand.CALL}
    for tool in tools:
        if not isinstance(tool, Tool):
            raise SkeinError("Each of `tools` must be made by `tool(function)`.")
        if (name := tool.spec.name) in taken:
            raise SkeinError(f"There is a tool named {name!r} already. Rename your function.")
        taken.add(name)


class Agent:
    """Use it in `with` or `async with`: closing ends its commands and frees the session."""

    # Where children differ
    SKIPPED_HOOKS: frozenset[str] = frozenset()
    ONLY_READS = False

    def __init__(
        self,
        model: Model,
        workspace: str | Path = ".",
        *,
        session: str | Path | None = None,
        check: str | None = None,
        tools: Iterable[Tool] = (),
        yes: bool = False,
        allow: Iterable[str] = (),
        sandbox: bool = False,
        network: bool = False,
        max_turns: int = 200,
        max_cost: float | None = None,
        user: User | None = None,
        secrets: Iterable[str] = (),
        verbose: bool = False,
        strict: bool = False,
        protect: Iterable[str] = (),
        trials: bool = True,
        instructions: str = "",
        deny: Iterable[str] = (),
        attempt_models: Iterable[Model] = (),
        allow_old_failures: bool = False,
        require_tested: bool = False,
        deep: bool = False,
    ) -> None:
        self.attempt_models, self.own_tools = tuple(attempt_models), tuple(tools)
        for each in model, *self.attempt_models:
            if not isinstance(each, Model):
                raise SkeinError(
                    f"{each!r} is no model. `skein_llm.connect(Connection(…))` makes one."
                )
        _check_own_tools(self.own_tools)
        lists = ([x] if isinstance(x, str) else [*x] for x in (allow, secrets, protect, deny))
        allow, secrets, protect, deny = lists
        # Those that never change. Children are made with them.
        self.options: dict[str, Any] = {
            **dict(zip(_OF_THE_WORKSPACE, (yes, allow, deny, sandbox, network), strict=True)),
            "max_turns": max_turns,
            "verbose": verbose,
            "trials": trials,
            "allow_old_failures": allow_old_failures,
            "require_tested": require_tested,
            "deep": deep,
            "instructions": instructions,
        }
        self._tools = [*BUILT_IN, *self.own_tools]
        if sandbox:
            self._tools[BUILT_IN.index(bash.BASH)] = bash.IN_A_SANDBOX
        if network or not sandbox:
            self._tools.append(fetch.tool())
        if not self.ONLY_READS:
            self._tools.append(delegate.tool(self._delegate))
        root, instructions = existing_workspace(workspace), of_program(instructions)
        protection = Protection(root, protect)
        self._protect = protection.globs
        self.check = check
        self.uses_default_check = True  # the set-up's, where `check` is None
        self.check_always = True  # also after an answer that changed nothing
        self.strict = strict
        self.model_chosen = ""  # the name that the user gave to `/model`
        self.working = False
        self._max_cost = max_cost
        self._listeners: list[Listener] = []
        self._readers: Readers | None = None
        self.workspace, self.extensions, self.setup = self._equip(root, secrets, instructions)
        try:
            if mistyped := protection.warning():
                self.setup.warn(mistyped)
            self._enter(self._journal(session), model, user)
        except BaseException:
            self._unequip()
            raise

    @property
    def session(self) -> str:
        return self.folder.name

    @property
    def folder(self) -> Path:
        """Where the journal is, from the first message on."""
        return self.driver.journal.folder

    @property
    def records(self) -> Sequence[e.Record]:
        return self.driver.journal.records

    @property
    def state(self) -> State:
        return self.driver.journal.state

    @property
    def unfinished(self) -> Unit | None:
        """The unit that is at work, or was cut short."""
        unit = self.state.unit
        return unit if unit and unit.resumable else self.state.paused

    @property
    def model(self) -> Model:
        return self.driver.model

    @model.setter
    def model(self, model: Model) -> None:
        self.driver.model = model

    @property
    def waiting(self) -> deque[e.UserSaid]:
        """The messages that no unit has read yet."""
        return self.driver.inbox

    @property
    def default_check(self) -> str | None:
        return self.setup.check.command if self.uses_default_check else None

    @property
    def blobs(self) -> Blobs:
        return self.driver.actions.blobs

    def set_user(self, user: User) -> None:
        self.driver.user = user

    def start_dialogue(self) -> None:
        """For frontends in which the user stays to talk. The session's check still holds."""
        self.check_always, self.check = False, self.check or _dialogue_check(self.state.config)

    def record_choices(self) -> None:
        """Keep the user's choice of check and model, also if no message follows it."""
        self._record(replace(self.state.config, **self._choices()))

    def listen(self, listener: Listener) -> None:
        """Be told of each new record, and of streamed text and live output, as they come."""
        self._listeners.append(listener)

    async def run(
        self, request: str | None = None, *, operation: str | None = None, attempts: Tries = None
    ) -> Result:
        """Work on a request until it is done. Without one, finish the unit that was cut short."""
        async for _ in self.stream(request, operation=operation, attempts=attempts):
            pass
        return self.result()

    async def stream(
        self, request: str | None = None, *, operation: str | None = None, attempts: Tries = None
    ) -> AsyncIterator[e.Record]:
        """As `run`, giving the new records after each step. The work waits for you meanwhile."""
        if self.working:
            raise SkeinError("The agent is at work already. Steer it, or interrupt it first.")
        given = len(self.records)
        if request is not None or attempts is not None:
            self.steer(request or "", operation=operation, attempts=attempts)
        self.driver.interruption, more = None, True
        steps = self._intake.steps()
        while more:
            self.working = True
            try:
                with self._log.in_use():
                    more = await anext(steps, False)
            finally:
                self.working = False
            new, given = self.records[given:], len(self.records)
            for record in new:
                yield record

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
        check_message(text, operation)
        attempts = None if attempts is None else checked_attempts(attempts)
        from_file = ""
        self.append()
        if called := self.extensions.invoke(text):
            text, from_file = called.message, called.mentioning
            attach = [called.attachment, *attach]
            self.append(*called.warnings)
        attached, warnings = mentioned(text, self.workspace, self.blobs, from_file)
        self.append(*warnings)
        self.driver.deliver(
            e.UserSaid(text, (*attach, *attached), operation, request, attempts=attempts)
        )

    def choose(self, attempt: int) -> None:
        """Have the next `run` apply this one of the latest attempts, in place of any other."""
        self.waiting.append(choice_of(self.state, attempt))

    def verify(self) -> None:
        """Have the next `run` judge all that the session has changed. It calls no model."""
        self._intake.ask_to_verify()

    def take_back(self) -> str | None:
        """Remove the message that would be read last, and return its text."""
        if self.queued:
            return self.queued.pop(-1).text
        spoken_for = self.working and self._intake.starting
        return self.waiting.pop().text if len(self.waiting) > spoken_for else None

    def interrupt(self) -> None:
        """Cut the work short, at once. It can be resumed."""
        self.driver.interrupt()

    def result(self) -> Result:
        """How the latest unit ended."""
        unit = self.state.unit
        if unit is None:
            raise SkeinError("There is no work to finish in this session. Give a request.")
        if unit.ended is None:
            raise SkeinError("The unit has not ended yet. `run()` finishes it.")
        return Result(unit.ended.outcome, self.session, unit.ended.report, receipt(unit))

    def append(self, *events: e.Record) -> None:
        """The first call also writes the header, so an unused session leaves no file."""
        if not self.records:
            self.driver.append(e.SessionStarted(self.session, str(self.workspace.root)))
        self.driver.append(*events)

    async def wind_up(self, reason: str, resumable: bool) -> None:
        """End the unfinished unit, running none of the calls that it has left."""
        while self.unfinished:
            self.driver.interruption = None
            self.append(e.Halted("interrupted", reason, resumable))
            while self.unfinished and self.unfinished.halt:
                await self.driver.step()
            if resumable:  # otherwise a paused unit may be waiting behind the session agent
                return

    def switch(self, session: str | Path | None) -> None:
        """Go over to another session of this workspace, or to a new one."""
        if session is None or sessions.find(session) != self.folder:
            old, journal = self.driver, self._journal(session)
            self._queue_unread()
            old.close()
            self._enter(journal, old.model, old.user)

    def close(self) -> None:
        self._queue_unread()
        self._unequip()
        self.driver.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()
        with anyio.CancelScope(shield=True):
            await self._close_models()

    def _queue_unread(self) -> None:
        """What the user typed in a dialogue, and no unit has read, is queued for later."""
        typed = [said for said in self.waiting if not (said.attempts or said.choice)]
        if typed and self.records and not self.check_always:
            self.waiting.clear()
            with suppress(SkeinError):  # closing must go on
                unread = (Queued(said.request or said.text, said.operation) for said in typed)
                self.queued.replace([*unread, *self.queued.messages])

    def _journal(self, session: str | Path | None) -> Journal:
        folder = sessions.new_folder() if session is None else sessions.folder_of(session)
        journal = Journal(folder, self.workspace.secrets)
        if journal.records and journal.state.root != journal_path(str(self.workspace.root)):
            journal.close()
            raise SkeinError(
                f"Session {folder.name} belongs to {journal.state.root}. Resume it there, or use "
                f"`skein fork {folder.name} --dir DIR` if the workspace has moved."
            )
        return journal

    def _enter(self, journal: Journal, model: Model, user: User | None) -> None:
        self.driver = Driver(
            journal, self.workspace, self.extensions, model, user, self._tell, self._side_by_side
        )
        self._log = LogFile(
            journal.folder / "log.txt", self.workspace.secrets, self.options["verbose"]
        )
        self.queued = Queue(journal.folder, self.workspace.secrets)  # sent once no work is left
        self._intake = Intake(self, self._configure)
        self._cost_limit: float | None = None
        self._said_cost_is_unknown = False
        self._model_warning = ""
        self.model_chosen = self.state.config.model_chosen
        if not self.check_always:
            self.start_dialogue()
        if self.unfinished or decide(self.state) != Done():
            self.check = self.check or self.state.config.check
            self._protect = self._protect or self.state.config.protect

    async def _configure(self) -> None:
        info, workspace = await self.model.info(), self.workspace
        workspace.secrets.add([info.key] if info.key else [])
        workspace.shell.key_in_use = info.key
        # Going on from a unit that the budget stopped grants the budget again.
        spent = self._cost_limit is None or (
            self.unfinished and self.state.cost >= self._cost_limit
        )
        if self._max_cost is not None and spent:
            self._cost_limit = self.state.cost + self._max_cost
        user = self.driver.user
        await self.setup.load(user.approve if user else None)
        if self.setup.runs_commands and not self.driver.actions.automation:
            from skein_runtime.project.automation import Automation  # launch does without it

            self.driver.actions.automation = Automation(
                self.setup,
                workspace,
                self.driver.journal,
                self.append,
                self.driver.live.saving,
                self.SKIPPED_HOOKS,
            )
        model = info.provider, info.name, info.window, info.sees_images
        self._record(
            e.Configured(*model, self.options["max_turns"], self._cost_limit, **self._choices())
        )
        if self.state.thread is None:
            self.append(e.LaidOut())
        if info.warning and info.warning != self._model_warning:
            self._model_warning = info.warning
            self.append(e.Warned(info.warning))
        loaded = await self.extensions.load(None if self.ONLY_READS else self.setup.server_files)
        self.append(*self.setup.new_warnings(), *loaded.warnings)
        tools = [*self._tools, *loaded.tools]
        if patch.suits(info.name) and all(tool.spec.name != patch.NAME for tool in tools):
            tools[tools.index(EDIT)] = patch.APPLY_PATCH
        self.driver.actions.tools = {tool.spec.name: tool for tool in tools}
        specs = [tool.spec for tool in self.driver.actions.tools.values()]
        if worded := reworded(self.state, specs, loaded.instructions, self.ONLY_READS):
            self.append(worded)

    def _choices(self) -> dict[str, Any]:
        return {
            "check": self.check,
            "check_always": self.check_always,
            "strict": self.strict,
            "mode": self.workspace.permissions.mode,
            "default_check": self.default_check,
            "trusted": self.setup.trusted,
            "protect": tuple(dict.fromkeys([*self._protect, *self.setup.protect])),
            "proof": "trials" if self.options["trials"] else "journal",
            "allow_old_failures": self.options["allow_old_failures"]
            or (self.check is None and self.setup.check.allow_old_failures),
            "require_tested": self.options["require_tested"],
            "deep": self.options["deep"],
            "report": self.setup.check.report,
            "model_chosen": self.model_chosen,
            "name": self.state.config.name,
            "dialogue_check": _dialogue_check(self.state.config) if self.check_always else None,
        }

    def _record(self, config: e.Configured) -> None:
        self.driver.actions.checker.remember(config.check or config.default_check or "")
        known, config = self.state.config, map_text(config, self.workspace.secrets.mask)
        if replace(config, seq=known.seq, at=known.at) != known:
            self.append(config)

    def _equip(
        self, root: Path, secrets: Iterable[str], instructions: str
    ) -> tuple[Workspace, Extensions, SetUp]:
        yes, allow, deny, sandbox, network = map(self.options.__getitem__, _OF_THE_WORKSPACE)
        confined = Sandbox(network, commits=yes) if sandbox else None
        workspace = Workspace(root, Secrets(secrets), confined, yes, allow, deny)
        try:
            return workspace, Extensions(workspace, instructions), SetUp(workspace)
        except BaseException:
            workspace.shell.close()
            raise

    def _unequip(self) -> None:
        self.extensions.close()
        self.workspace.close()

    async def _delegate(self, request: str) -> e.Observed:
        from skein_runtime.children.readers import Readers  # launch does without children

        self._readers = self._readers or Readers(self)
        return await self._readers.ask(request)

    async def _side_by_side(self, effect: OfAttempts) -> None:
        from skein_runtime.children import applying, attempts, cross_tests

        match effect:
            case RunAttempts():
                await attempts.run(self, effect.numbers)
            case CrossTest():
                await cross_tests.run(self.driver, effect)
            case ApplyAttempt():
                await applying.apply(self.driver, effect.attempt, effect.earlier)

    async def _close_models(self) -> None:
        for model in self.model, *self.attempt_models:
            await model.aclose()

    def _tell(self, item: e.Record | Live) -> None:
        for listener in self._listeners:
            listener(item)
        if isinstance(item, e.UnitEnded):
            log.info("unit ended", unit=item.unit, outcome=item.outcome)
            if not (item.resumable or self.unfinished):
                sessions.remove_copies(self.folder)
        unpriced = isinstance(item, e.ModelReplied | e.ChildCalled) and item.cost is None
        if unpriced and self._max_cost is not None and not self._said_cost_is_unknown:
            self._said_cost_is_unknown = True
            self.append(e.Warned(COST_IS_UNKNOWN))

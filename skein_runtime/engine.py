"""One session that is open in a workspace. An `Agent` has an engine, and so has each child."""

from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from attrs import define, frozen

from skein_core import events as e
from skein_core.rules.decider import decide
from skein_core.rules.effects import Done, OfAttempts
from skein_core.state import State, Unit
from skein_runtime.config.folders import keeping_data_in
from skein_runtime.diagnostics import LogFile, log
from skein_runtime.driver import Driver, User
from skein_runtime.errors import SkeinError
from skein_runtime.extensions.loader import Extensions
from skein_runtime.live import Live
from skein_runtime.model import Model
from skein_runtime.options import Options
from skein_runtime.permissions.deny import DenyRule
from skein_runtime.project.setup import SetUp
from skein_runtime.shell.sandbox import Sandbox
from skein_runtime.store import sessions
from skein_runtime.store.blobs import Blobs
from skein_runtime.store.journal import Journal
from skein_runtime.store.queue import Queue, Queued
from skein_runtime.store.secrets import Secrets
from skein_runtime.workspace import Workspace, check_rule_names

COST_IS_UNKNOWN = "The cost of this model is unknown, so --max-cost cannot hold. --max-turns does."
Listener = Callable[[e.Record | Live], None]


@frozen
class Equipment:
    """What an engine works with. A reader borrows its parent's."""

    workspace: Workspace
    extensions: Extensions
    setup: SetUp

    @classmethod
    def open(cls, root: Path, options: Options) -> "Equipment":
        check_rule_names([*options.allow, *options.deny], [t.spec.name for t in options.tools])
        denied = [DenyRule.parse(rule, root) for rule in (*options.deny, *options.implied_denials)]
        commits = options.yes or options.mode == "allow-all"
        sandbox = Sandbox(options.network, commits) if options.sandbox else None
        workspace = Workspace(root, Secrets(options.secrets), sandbox, options.yes, options.allow)
        try:
            workspace.permissions.denials.add([*denied, *options.denied])
            workspace.permissions.mode = options.mode or workspace.permissions.mode
            extensions = Extensions(
                workspace, options.instructions, options.servers, options.user_setup
            )
            return cls(workspace, extensions, SetUp(workspace, options.user_setup))
        except BaseException:
            workspace.close()
            raise

    def close(self) -> None:
        self.extensions.close()
        self.workspace.close()


@frozen
class Role:
    """How the user's own engine and its children differ."""

    # Answers a call of `delegate`. None for a reader, which is offered only tools that read.
    delegate: Callable[["Engine", str], Awaitable[e.Observed]] | None
    attempts: Callable[["Engine", OfAttempts], Awaitable[None]] | None = None
    skipped_hooks: frozenset[str] = frozenset()

    @property
    def only_reads(self) -> bool:
        return self.delegate is None


@define
class Choices:
    """What the user can change between messages. They hold in the next session too."""

    check: str | None
    uses_default_check: bool  # the project's, where `check` is None
    protect: tuple[str, ...]
    in_dialogue: bool = False  # outside one, the check also follows an answer that changed nothing
    model_name: str = ""  # as the user gave it to `/model`


class Engine:
    def __init__(
        self,
        options: Options,
        equipment: Equipment,
        role: Role,
        journal: Journal,
        model: Model,
        user: User | None,
    ) -> None:
        self.options, self.role = options, role
        self.workspace, self.extensions = equipment.workspace, equipment.extensions
        self.setup = equipment.setup
        self.choices = Choices(options.check, options.uses_default_check, options.protect)
        self.listeners: list[Listener] = []
        self.working = False
        self._enter(journal, model, user)

    @property
    def folder(self) -> Path:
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
    def has_work_left(self) -> bool:
        return bool(self.unfinished) or decide(self.state) != Done()

    @property
    def waiting(self) -> deque[e.UserSaid]:
        """The messages that no unit has read yet."""
        return self.driver.inbox

    @property
    def default_check(self) -> str | None:
        return self.setup.check.command if self.choices.uses_default_check else None

    @property
    def current_check(self) -> str | None:
        return self.choices.check or self.default_check

    @property
    def dialogue_check(self) -> str | None:
        """The check that this session last had in a dialogue."""
        config = self.state.config
        return config.dialogue_check if config.check_always else config.check

    @property
    def blobs(self) -> Blobs:
        return self.driver.actions.blobs

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Within it, this engine's log and data folder are the ones that are meant."""
        with self._log.in_use(), keeping_data_in(self.options.data_folder):
            yield

    def append(self, *events: e.Record) -> None:
        """The first call also writes the header, so an unused session leaves no file."""
        if not self.records:
            self.driver.append(e.SessionStarted(self.folder.name, str(self.workspace.root)))
        self.driver.append(*events)

    def start_dialogue(self) -> None:
        """The user stays to talk. The session's check still holds."""
        self.choices.in_dialogue = True
        self.choices.check = self.choices.check or self.dialogue_check

    async def wind_up(self, reason: str, resumable: bool) -> None:
        """End the unfinished unit, running none of the calls that it has left."""
        while self.unfinished:
            self.driver.interruption = None
            self.append(e.Halted("interrupted", reason, resumable))
            while self.unfinished and self.unfinished.halt:
                await self.driver.step()
            if resumable:  # otherwise a paused unit may be waiting behind the session agent
                return

    def switch(self, journal: Journal) -> None:
        """Go over to another session of this workspace."""
        old = self.driver
        self.close()
        self._enter(journal, old.model, old.user)

    def close(self) -> None:
        """What the user typed in a dialogue, and no unit has read, is queued for later."""
        typed = [said for said in self.waiting if not (said.attempts or said.choice)]
        if typed and self.records and self.choices.in_dialogue:
            self.waiting.clear()
            with suppress(SkeinError):  # closing must go on
                unread = (Queued(said.request or said.text, said.operation) for said in typed)
                self.queued.replace([*unread, *self.queued.messages])
        self.driver.close()

    def _enter(self, journal: Journal, model: Model, user: User | None) -> None:
        attempts = self.role.attempts and partial(self.role.attempts, self)
        secrets, choices, config = self.workspace.secrets, self.choices, journal.state.config
        self.driver = Driver(
            journal, self.workspace, self.extensions, model, user, self._tell, attempts
        )
        self._log = LogFile(journal.folder / "log.txt", secrets, self.options.verbose)
        self.queued = Queue(journal.folder, secrets)  # sent once no work is left
        self.cost_limit: float | None = None  # on the session's total
        self._warned: set[str] = set()
        choices.model_name = config.model_chosen
        if choices.in_dialogue:
            self.start_dialogue()
        if self.has_work_left:
            choices.check = choices.check or config.check
            choices.protect = choices.protect or config.protect

    def warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self.append(e.Warned(text))

    def _tell(self, item: e.Record | Live) -> None:
        for listener in self.listeners:
            listener(item)
        if isinstance(item, e.UnitEnded):
            log.info("unit ended", unit=item.unit, outcome=item.outcome)
            if not (item.resumable or self.unfinished):
                sessions.remove_copies(self.folder)
        is_unpriced = isinstance(item, e.ModelReplied | e.ChildCalled) and item.cost is None
        if is_unpriced and self.options.max_cost is not None:
            self.warn_once(COST_IS_UNKNOWN)

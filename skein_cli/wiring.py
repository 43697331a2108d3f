"""From the options of the command line to an agent."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import asdict, evolve, frozen

from skein_cli.providers.connection import known_keys, resolve
from skein_core.events import Mode
from skein_llm import Connection, connect
from skein_runtime import Agent, Model, SkeinError, User
from skein_runtime.config import settings
from skein_runtime.config.folders import existing_workspace
from skein_runtime.store import sessions

if TYPE_CHECKING:
    from skein_runtime.dialogue.slash import Dialogue
    from skein_runtime.permissions.deny import DenyRule


@frozen
class Options:
    directory: Path | None = None
    check: str | None = None
    op: str | None = None
    strict: bool = False
    yes: bool = False
    allow: tuple[str, ...] = ()
    sandbox: bool = False
    network: bool = False
    last: bool = False
    resume: str | None = None
    max_turns: int | None = None
    max_cost: float | None = None
    verbose: bool = False
    provider: str | None = None
    model: str | None = None
    base_url: str | None = None
    transport: str | None = None
    reasoning_effort: str | None = None
    context_window: int | None = None
    env_file: Path | None = None
    protect: tuple[str, ...] = ()
    no_proof: bool = False
    allow_old_failures: bool = False
    require_tested: bool = False
    deep: bool = False
    deny: tuple[str, ...] = ()
    mode: Mode | None = None
    attempt_models: tuple[str, ...] = ()
    worktree: str | None = None  # empty where a name is to be made up
    # No flags give these two: entering a worktree sets them.
    denied: "tuple[DenyRule, ...]" = ()
    notice: str = ""

    @property
    def may_use_worktree(self) -> bool:
        return self.worktree is not None or bool(self.resume)

    def load(self) -> settings.Settings:
        return settings.load(asdict(self), self.env_file)

    def connection(self, model: str | None = None) -> Connection:
        """Another model keeps the provider, unless its name says otherwise."""
        flags = asdict(self) | ({"model": model} if model else {})
        return resolve(settings.load(flags, self.env_file))

    def model_named(self, name: str | None = None) -> Model:
        return connect(self.connection(name))

    def place(self) -> tuple[Path, Path | None]:
        """The workspace, and the session to go on with."""
        self.check_flags()
        if self.resume:
            folder = sessions.folder_of(self.resume)
            return existing_workspace(
                self.directory or sessions.workspace_of(folder) or "."
            ), folder
        root = existing_workspace(self.directory or ".")
        return root, sessions.last_in(root) if self.last else None

    def check_flags(self) -> None:
        if self.last and self.resume:
            raise SkeinError("--continue and --resume each name a session. Give one of them.")
        if self.check is not None and not self.check.strip():
            raise SkeinError("--check is empty. Give a shell command, or leave the option out.")
        if self.network and not self.sandbox:
            raise SkeinError("--network is for --sandbox. Without one, commands have the network.")
        if self.yes and self.mode not in (None, "allow-all"):
            raise SkeinError(f"--yes allows everything, and --mode {self.mode} does not. Give one.")

    def agent(
        self,
        model: Model | None = None,
        user: User | None = None,
        servers: Mapping[str, Mapping[str, object]] | None = None,
    ) -> Agent:
        (root, session), found = self.place(), self.load()
        agent = Agent(
            model or connect(resolve(found)),
            root,
            session=session,
            check=self.check,
            yes=self.yes or self.mode == "allow-all",
            mode=self.mode,
            servers=servers,
            allow=self.allow,
            deny=self.deny,
            sandbox=self.sandbox,
            network=self.network,
            max_turns=found.max_turns,
            max_cost=self.max_cost,
            user=user,
            secrets=known_keys(found),
            verbose=self.verbose,
            strict=self.strict,
            protect=self.protect,
            trials=not self.no_proof,
            allow_old_failures=self.allow_old_failures,
            require_tested=self.require_tested,
            deep=self.deep,
            attempt_models=map(self.model_named, self.attempt_models),
        )
        agent.engine.workspace.permissions.denials.add(self.denied)
        return agent


class ModelChoice:
    """The model and effort of a dialogue. /model keeps the effort, and /effort keeps the model."""

    def __init__(self, options: Options) -> None:
        self.options = options

    def dialogue(self, agent: Agent) -> "Dialogue":
        """The session's own check and model hold, unless the options name others."""
        from skein_runtime.dialogue.slash import Dialogue  # `skein run` starts without it

        if self.options.model or self.options.provider:
            agent.engine.choices.model_name = ""
        elif agent.engine.choices.model_name:
            with suppress(SkeinError):  # its provider's key may be gone
                agent.model = self.model_named(agent.engine.choices.model_name)
        return Dialogue(agent, self.model_named, self.options.op, self, self.options.load().notify)

    def model_named(self, name: str) -> Model:
        return self.change(evolve(self.options, model=name))

    def effort(self) -> str | None:
        return self.options.connection().reasoning_effort

    def model_with_effort(self, level: str) -> Model:
        return self.change(evolve(self.options, reasoning_effort=level))

    def change(self, options: Options) -> Model:
        model = options.model_named()  # first, so that a choice that fails changes nothing
        self.options = options
        return model

"""From the options of the command line to an agent."""

from pathlib import Path

from attrs import asdict, frozen

from skein_cli.connection import known_keys, resolve
from skein_llm import Connection, connect
from skein_runtime import Agent, Model, SkeinError, User, sessions, settings
from skein_runtime.workspace import existing


@frozen
class Options:
    directory: Path | None = None
    check: str | None = None
    op: str | None = None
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
    context_window: int | None = None
    env_file: Path | None = None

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
        if self.last and self.resume:
            raise SkeinError("--continue and --resume each name a session. Give one of them.")
        if self.resume:
            folder = sessions.folder_of(self.resume)
            return existing(self.directory or sessions.workspace_of(folder) or "."), folder
        root = existing(self.directory or ".")
        return root, sessions.last_in(root) if self.last else None

    def agent(self, model: Model | None = None, user: User | None = None) -> Agent:
        if self.check is not None and not self.check.strip():
            raise SkeinError("--check is empty. Give a shell command, or leave the option out.")
        if self.network and not self.sandbox:
            raise SkeinError("--network is for --sandbox. Without one, commands have the network.")
        (root, session), found = self.place(), self.load()
        return Agent(
            model or connect(resolve(found)),
            root,
            session=session,
            check=self.check,
            yes=self.yes,
            allow=self.allow,
            sandbox=self.sandbox,
            network=self.network,
            max_turns=found.max_turns,
            max_cost=self.max_cost,
            user=user,
            secrets=known_keys(found),
            verbose=self.verbose,
        )

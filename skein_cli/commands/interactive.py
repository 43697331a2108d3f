"""`skein` with no command: a dialogue, in the full-screen interface or the line REPL."""

import gc
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

import anyio
from attrs import evolve

from skein_cli.commands import auth
from skein_cli.providers.connection import NotSetUp, resolve
from skein_cli.wiring import ModelChoice, Options
from skein_llm.presets import OFFERED, PRESETS
from skein_runtime import Agent, Model, ModelInfo, ScriptedModel, SkeinError
from skein_runtime.dialogue.slash import Dialogue

if TYPE_CHECKING:
    from skein_tui.account import Account, Login


class _NoModel(ScriptedModel):
    """Holds the model's place until login."""

    def __init__(self, why: NotSetUp) -> None:
        super().__init__(())
        self._why = str(why).replace("`skein auth login`", "/login")

    async def info(self) -> ModelInfo:
        raise SkeinError(self._why)


def start(options: Options, plain: bool) -> None:
    options.place()  # a wrong directory is told before any login
    if plain:
        return _repl(options)
    _need_terminal()
    try:
        agent = options.agent()
    except NotSetUp as why:
        agent = options.agent(_NoModel(why))
        agent.strict = options.strict  # it is no script
    show(agent, options)


def show(agent: Agent, options: Options, first_message: str | None = None) -> None:
    """Open the full-screen interface on an agent, and close the agent when the user leaves."""
    with agent:
        _need_terminal()
        gc.disable()  # imports make no garbage, and looking for it holds up the first paint
        from skein_tui import terminal

        gc.freeze()
        gc.enable()
        code = terminal.show(*wired(agent, options), first_message)
    if agent.records:
        with suppress(OSError):  # the terminal may be gone
            print(f"To go on: skein --resume {agent.session}", flush=True)
    if code:
        sys.exit(code)


class _Setup(ModelChoice):
    """The provider in use. After a login it is that one, whatever the flags said."""

    async def models(self, login: "Login | None") -> list[str]:
        from skein_llm.catalog import list_models

        if login is None:
            return await list_models(self.options.connection())
        if PRESETS[login.provider].default_model:  # as in `skein auth login`
            return []
        server = resolve(self._after(login).load(), needs_model=False)
        return await list_models(evolve(server, api_key=login.key or server.api_key))

    def log_in(self, login: "Login") -> Model:
        auth.save_login(login.provider, login.key, login.model, login.url)
        return self.change(self._after(login))

    def _after(self, login: "Login") -> Options:
        options = evolve(self.options, transport=None)  # it was meant for the provider before
        return evolve(options, provider=login.provider, base_url=login.url, model=login.model)


def wired(agent: Agent, options: Options) -> tuple[Dialogue, "Account"]:
    """All that the interface is handed."""
    from skein_tui.account import Account, Provider

    setup = _Setup(options)
    providers = (
        Provider(
            id=preset.id,
            label=f"{preset.title:<18}{auth.TIERS[preset.tier]}",
            needs_url=preset.id == "custom",
            takes_key=preset.tier != "local",
            key_page=preset.key_page,
            default_model=preset.default_model,
        )
        for preset in OFFERED.values()
    )
    account = Account(tuple(providers), setup.models, setup.log_in)
    return setup.dialogue(agent), account


def _need_terminal() -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise SkeinError('The interface needs a terminal. Without one, use: skein run "REQUEST"')


def _repl(options: Options) -> None:
    from skein_cli.terminal.progress import say
    from skein_cli.terminal.repl import converse

    try:
        agent = options.agent()
    except NotSetUp as why:
        if not sys.stdin.isatty():
            raise
        say(str(why), dim=True)
        say("Skein needs a model. This is asked once; `skein auth login` changes it later.\n")
        auth.login_interactively()
        agent = options.agent()
    anyio.run(converse, agent, options)

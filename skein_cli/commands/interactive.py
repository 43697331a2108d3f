"""`skein` with no command: a dialogue, in the full-screen interface or the line REPL."""

import gc
import sys
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

import anyio
from attrs import evolve

from skein_cli.providers.connection import NotSetUp
from skein_cli.wiring import ModelChoice, Options
from skein_runtime import Agent, Model, SkeinError
from skein_runtime.dialogue.questions import Form
from skein_runtime.dialogue.slash import Dialogue
from skein_runtime.model import NoModel
from skein_tui.account import Account

if TYPE_CHECKING:
    from skein_core.analysis.session import Session


def start(options: Options, plain: bool, request: str | None = None) -> None:
    if options.worktree is None:
        options.place()  # a wrong directory is told before any login
    if not plain:
        _need_terminal()
    if options.may_use_worktree:
        from skein_cli.terminal import worktree

        options, _ = worktree.enter(options)
    if plain:
        return _repl(options, request)
    try:
        agent = options.agent()
    except NotSetUp as why:
        agent = options.agent(NoModel(str(why)))
    show(agent, options, request)


def show(agent: Agent, options: Options, first_message: str | None = None) -> None:
    """Open the full-screen interface on an agent, and close the agent when the user leaves."""
    with agent:
        _need_terminal()
        gc.disable()  # imports make no garbage, and looking for it holds up the first paint
        from skein_tui import terminal

        gc.freeze()
        code = terminal.show(*wired(agent, options), first_message)
    if agent.records:
        with suppress(OSError):  # the terminal may be gone
            print(f"To go on: skein --resume {agent.session}", flush=True)
    if code:
        sys.exit(code)


def wired(agent: Agent, options: Options) -> tuple[Dialogue, Account]:
    """All that the full-screen interface is handed."""
    choice = ModelChoice(options)

    async def models() -> list[str]:
        from skein_llm.catalog import list_models

        return await list_models(choice.options.connection())

    def log_in(form: Form) -> Model:
        """The provider that it sets up is used at once, whatever the flags said."""
        from skein_cli.providers.login import LoginFlow

        new = LoginFlow(form).run()
        agent.engine.workspace.secrets.add([new.key])
        kept = evolve(choice.options, transport=None)  # it was meant for the provider before
        return choice.change(
            evolve(kept, provider=new.provider, base_url=new.base_url, model=new.model)
        )

    dialogue = evolve(choice.dialogue(agent), document=_document, notice=options.notice)
    return dialogue, Account(models, log_in)


def _document(kind: str, session: "Session") -> str:
    text: str = import_module(f"skein_cli.exports.{kind}").document(session)
    return text


def _need_terminal() -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise SkeinError('The interface needs a terminal. Without one, use: skein run "REQUEST"')


def _repl(options: Options, request: str | None) -> None:
    from skein_cli.commands.auth import login_interactively
    from skein_cli.terminal.progress import say
    from skein_cli.terminal.repl import converse

    try:
        agent = options.agent()
    except NotSetUp as why:
        if not sys.stdin.isatty():
            raise
        say(str(why), dim=True)
        say("Skein needs a model. This is asked once; `skein auth login` changes it later.\n")
        login_interactively()
        agent = options.agent()
    with agent:
        dialogue = evolve(ModelChoice(options).dialogue(agent), document=_document)
        anyio.run(converse, dialogue, request)

"""The pickers, and the way through login."""

import asyncio
from collections.abc import Mapping

import anyio
from attrs import evolve
from textual import events
from textual.app import App, ComposeResult
from textual.containers import Vertical
from textual.screen import Screen
from textual.widgets import Input, OptionList, Static

from skein_runtime import Agent, Model, ModelError, SkeinError
from skein_runtime.store import sessions
from skein_runtime.store.secrets import Secrets
from skein_tui.account import Account, Login, Provider
from skein_tui.entries import styled
from skein_tui.question import Menu

MAX_SESSIONS = 100  # the latest; /resume SESSION opens any other


class Ask(Screen[str | None]):
    """Gives the option that was picked or, where none fits, what was typed. Esc gives None."""

    def __init__(
        self, title: str, note: str, options: Mapping[str, str] = {}, hidden: bool = False
    ) -> None:
        super().__init__()
        self._options, self._shown = options, list(options)
        self._menu, self._input = Menu(), Input(password=hidden)
        self._box = Vertical(Static(styled(note)), self._input, self._menu)
        self._box.border_title, self._box.border_subtitle = styled(title), "Enter · Esc"

    def compose(self) -> ComposeResult:
        yield self._box

    def on_mount(self) -> None:
        self._input.cursor_blink = False
        self._input.focus()
        self.on_input_changed()

    def on_input_changed(self) -> None:
        wanted = self._input.value.strip().lower()
        fitting = (key for key, label in self._options.items() if wanted in label.lower())
        self._shown = sorted(fitting, key=lambda key: key.lower() != wanted)
        self._menu.set_options(styled(self._options[key]) for key in self._shown).highlighted = 0
        self._menu.display = bool(self._shown)

    def on_key(self, event: events.Key) -> None:
        if event.key in ("up", "down"):
            self._menu.move(1 if event.key == "down" else -1)

    def on_input_submitted(self) -> None:
        picked = self._menu.highlighted
        self.dismiss(self._input.value.strip() if picked is None else self._shown[picked])

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(self._shown[event.option_index])


async def _ask(app: App[None], ask: Ask) -> str | None:
    answer: asyncio.Future[str | None] = asyncio.Future()
    app.push_screen(ask, lambda given: None if answer.done() else answer.set_result(given))
    return await answer


async def pick_session(app: App[None], agent: Agent) -> str | None:
    def found() -> list[sessions.Overview]:
        return [sessions.overview(f) for f in sessions.folders(agent.workspace.root)[:MAX_SESSIONS]]

    options = {
        each.id: f"{each.written:%m-%d %H:%M}  {each.outcome:11}  {each.title}"
        for each in await anyio.to_thread.run_sync(found)
        if each.id != agent.session
    }
    if not options:
        raise SkeinError("This workspace has no other session.")
    return await _ask(app, Ask("Sessions", "Type to narrow the list.", options))


async def pick_model(
    app: App[None], account: Account, login: Login | None = None, first: str | None = None
) -> str | None:
    """`first` is the model in use or, during a login, the provider's default."""
    names, note = [first] if first else [], "Type to narrow the list, or to name another."
    try:
        names += await account.models(login)
    except (ModelError, SkeinError) as error:
        if login and isinstance(error, SkeinError):  # such as a bad URL, which no name would mend
            raise
        note = f"{error}\nYou can type a model's name."
    options = {name: name + "  (in use)" * (name == first and not login) for name in names}
    return await _ask(app, Ask("Model", note, options))


async def log_in(app: App[None], account: Account, secrets: Secrets) -> Model | None:
    """Esc goes back to the list of providers, and from there gives up."""
    note = "Skein needs a model. Choose where it runs; /login changes that later."
    providers = {provider.id: provider for provider in account.providers}
    labels = {provider.id: provider.label for provider in account.providers}
    while (name := await _ask(app, Ask("Provider", note, labels))) is not None:
        try:
            if name in providers and (login := await _details(app, account, providers[name])):
                secrets.add([login.key or ""])
                return account.log_in(login)
        except SkeinError as error:
            note = str(error)
    return None


async def _details(app: App[None], account: Account, provider: Provider) -> Login | None:
    url = key = None
    if provider.needs_url:
        ask = Ask("Base URL", "Of an OpenAI-compatible server, such as http://127.0.0.1:8080/v1")
        if not (url := await _ask(app, ask)):
            return None
    if provider.takes_key:
        note = f"Get one at {provider.key_page}\n" if provider.key_page else ""
        note += "It is stored in a file that only you can read. Enter alone gives no new key."
        if (key := await _ask(app, Ask("Key", note, hidden=True))) is None:
            return None
    login = Login(provider.id, url, key or None)
    model = await pick_model(app, account, login, provider.default_model)
    return evolve(login, model=model) if model else None

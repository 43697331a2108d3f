"""The screens for picking a session, a model or files, and for logging in."""

import asyncio
from collections.abc import Mapping
from typing import TypeVar

import anyio
from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.containers import Vertical
from textual.screen import Screen
from textual.widgets import Input, OptionList, Static

from skein_runtime import Agent, Model, ModelError, SkeinError
from skein_runtime.store import sessions
from skein_tui.account import Account
from skein_tui.entries import styled
from skein_tui.question import Menu

T = TypeVar("T")
MAX_SESSIONS = 100  # the latest; /resume SESSION opens any other


class Picker(Screen[str | None]):
    """Gives the option that was picked or, where none fits, what was typed. Esc gives None."""

    def __init__(self, title: str, note: str, options: Mapping[str, str], hidden: bool) -> None:
        super().__init__()
        self._options, self._shown = options, list(options)
        self._wanted: str | None = None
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
        if wanted == self._wanted:  # a stray space must not move the cursor
            return
        self._wanted = wanted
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


class Ticker(Screen[list[str] | None]):
    """Gives the files that are ticked for an undo, as all are at first. Esc gives None."""

    def __init__(self, title: str, options: Mapping[str, str]) -> None:
        super().__init__()
        self._options, self._ticked, self._menu = options, dict.fromkeys(options, True), Menu()
        self._box = Vertical(self._menu)
        self._box.border_title = styled(title)
        self._box.border_subtitle = "Space ticks · Enter takes back the ticked files · Esc cancels"

    def compose(self) -> ComposeResult:
        yield self._box

    def on_mount(self) -> None:
        self._menu.set_options(map(self._row, self._options)).highlighted = 0

    def on_key(self, event: events.Key) -> None:
        if event.key in ("up", "down"):
            self._menu.move(1 if event.key == "down" else -1)
        elif event.key == "space":
            self._toggle(self._menu.highlighted or 0)
        elif event.key == "enter":
            self.dismiss([key for key, is_ticked in self._ticked.items() if is_ticked])

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self._toggle(event.option_index)

    def _toggle(self, index: int) -> None:
        key = list(self._options)[index]
        self._ticked[key] = not self._ticked[key]
        self._menu.replace_option_prompt_at_index(index, self._row(key))

    def _row(self, key: str) -> Text:
        return styled("[x] " if self._ticked[key] else "[ ] ", self._options[key])


async def _answer(app: App[None], screen: Screen[T | None]) -> T | None:
    answer: asyncio.Future[T | None] = asyncio.Future()
    app.push_screen(screen, lambda given: None if answer.done() else answer.set_result(given))
    return await answer


async def ask(
    app: App[None], title: str, note: str, options: Mapping[str, str], hidden: bool = False
) -> str | None:
    return await _answer(app, Picker(title, note, options, hidden))


async def tick(app: App[None], title: str, options: Mapping[str, str]) -> list[str]:
    return await _answer(app, Ticker(title, options)) or []


async def pick_session(app: App[None], agent: Agent) -> str | None:
    def found() -> list[sessions.Overview]:
        return [sessions.overview(f) for f in sessions.folders(agent.root)[:MAX_SESSIONS]]

    options = {
        each.id: f"{each.written:%m-%d %H:%M}  {each.outcome:11}  {each.title}"
        for each in await anyio.to_thread.run_sync(found)
        if each.id != agent.session
    }
    if not options:
        raise SkeinError("This workspace has no other session.")
    return await ask(app, "Sessions", "Type to narrow the list.", options)


async def pick_model(app: App[None], account: Account, in_use: str) -> str | None:
    names, note = [in_use], "Type to narrow the list, or to name another."
    try:
        names += await account.models()
    except (ModelError, SkeinError) as error:
        note = f"{error}\nYou can type a model's name."
    options = {name: f"{name}  (in use)" if name == in_use else name for name in names}
    return await ask(app, "Model", note, options)


async def log_in(app: App[None], account: Account) -> Model | None:
    """Esc goes back to the list of providers, and from there gives up."""
    note = "Skein needs a model. Choose where it runs; /login changes that later."
    while True:
        form = _LoginForm(app, note)
        try:
            return await anyio.to_thread.run_sync(account.log_in, form, abandon_on_cancel=True)
        except _Escaped:
            if len(form.asked) == 1:
                return None
        except SkeinError as error:
            if not form.asked:  # such as a broken settings file, which no answer would mend
                raise
            note = str(error)


class _Escaped(Exception):
    pass


class _LoginForm:
    """Called from the login's thread. What it is told to say appears with the next question."""

    shows_printed_text = False

    def __init__(self, app: App[None], note: str) -> None:
        self._app, self._notes = app, [note]
        self.asked: set[str] = set()

    def say(self, text: str) -> None:
        self._notes.append(text)

    def ask(self, question: str, options: Mapping[str, str], default: str | None) -> str:
        return self._show(question, {default: default, **options} if default else options, False)

    def ask_secret(self, question: str) -> str:
        self.say("It is stored in a file that only you can read.")
        return self._show(question, {}, True)

    def _show(self, question: str, options: Mapping[str, str], hidden: bool) -> str:
        note, self._notes = "\n".join(self._notes), []
        self.asked.add(question)
        answer = anyio.from_thread.run(ask, self._app, question, note, options, hidden)
        if answer is None:
            raise _Escaped
        return answer

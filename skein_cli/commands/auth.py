"""`skein auth`: choosing a provider, and the keys that are stored for it."""

import sys
from collections.abc import Mapping

import click

from skein_cli.providers.connection import NotSetUp, choose, key_in_environment, preset_named
from skein_cli.providers.login import LoginFlow
from skein_cli.providers.subscriptions import SUBSCRIPTIONS, subscription_of
from skein_cli.terminal.progress import say
from skein_llm.presets import PRESETS
from skein_runtime.config import settings
from skein_runtime.config.settings import Given
from skein_runtime.errors import SkeinError

MENU_LENGTH = 30  # options; any other can be typed by name


@click.group()
def auth() -> None:
    """Set up a provider and its key."""


@auth.command()
@click.argument("provider", required=False)
@click.option("--model", help="The model to use from now on.")
@click.option("--base-url", metavar="URL", help="The server, if not the provider's own.")
def login(provider: str | None, model: str | None, base_url: str | None) -> None:
    """Choose a provider, store its key and make it the current one.

    The key is asked for, or read from standard input where that is no terminal. For a
    subscription, PROVIDER is chatgpt or github_copilot, and you sign in with a browser.
    """
    _login(provider, model, base_url, asking=sys.stdin.isatty())
    click.echo("Next: `skein doctor` tries it out, and `skein` starts work in a project's folder.")


@auth.command()
@click.argument("provider", required=False)
def logout(provider: str | None) -> None:
    """Delete the stored key of PROVIDER, or of the current one."""
    found = settings.load({})
    name = provider or (found.config.provider and found.config.provider.value)
    if not name and len(found.logins) != 1:
        raise SkeinError("Name the provider to log out of. `skein auth list` shows them.")
    name = (name or next(iter(found.logins))).strip().lower()
    model = found.config.model.value if found.config.model and name == "litellm" else ""
    if plan := SUBSCRIPTIONS.get(name) or subscription_of(model):
        plan.token_file().unlink(missing_ok=True)
        say(f"Signed out of {plan.title}: there is no token in {plan.token_file()}.")
    elif name in found.logins:
        settings.forget(name)
        say(f"Deleted the key of {name} from {settings.auth_path()}.")
    else:
        say(f"No key is stored for {preset_named(Given(name, 'PROVIDER')).id}.")
    if name in PRESETS and (key := key_in_environment(found, PRESETS[name])):
        say(f"{key.source} is still set, and Skein will use it.")


@auth.command("list")
def list_providers() -> None:
    """Show each provider and where its key is. A * marks the current one."""
    found = settings.load({})
    try:
        current = choose(found)
    except NotSetUp as problem:
        current = None
        say(f"{problem}\n")
    for preset in PRESETS.values():
        stored = found.logins.get(preset.id)
        key = key_in_environment(found, preset) or (stored.key if stored else None)
        mark = " "
        if current and current.provider.value == preset.id:
            mark, key = "*", current.key
        lack = "no key" if preset.key_page else "no key needed"
        say(f"{mark} {preset.id:<11}{f'{key_hint(key.value)} from {key.source}' if key else lack}")
    for name, login in found.logins.items():
        if name not in (*PRESETS, "litellm"):
            advice = f"no such provider; `skein auth logout {name}` deletes the key"
            say(f"  {name:<10} {key_hint(login.key.value)} from {login.key.source} ({advice})")
    in_use = subscription_of(current.model.value) if current and current.model else None
    for plan in SUBSCRIPTIONS.values():
        if plan.token_file().exists():
            say(f"{'*' if plan is in_use else ' '} {plan.id:<10} token in {plan.token_file()}")


def key_hint(key: str) -> str:
    """Enough of a key to tell it from another."""
    return f"key ending in {key[-4:]}" if len(key) >= 20 else "key"


def login_interactively() -> None:
    _login(None, None, None, asking=True)


def _login(provider: str | None, model: str | None, url: str | None, asking: bool) -> None:
    flow = LoginFlow(_TerminalForm(), asking)
    done = flow.run(provider, model, url)
    overriding = ["SKEIN_PROVIDER", "SKEIN_MODEL", "SKEIN_API_URL"]
    if done.api_key:
        say(f"Its key is in {settings.auth_path()}, which only you can read.")
        overriding += ["SKEIN_API_KEY", *PRESETS[done.provider].key_variables]
    for name in dict.fromkeys(overriding):
        if name in flow.settings.variables:
            say(f"{name} is set and wins over this login. Unset it if it should not.")


class _TerminalForm:
    shows_printed_text = True
    _listed: Mapping[str, str] | None = None

    def say(self, text: str) -> None:
        say(text)

    def ask(self, question: str, options: Mapping[str, str], default: str | None) -> str:
        numbered = {str(number): key for number, key in enumerate(list(options)[:MENU_LENGTH], 1)}
        if options != self._listed:  # after a slip, the menu is still in view
            self._listed = options
            for number, key in numbered.items():
                say(f"{number:>3}  {options[key]}")
            if len(options) > MENU_LENGTH:
                say(f"     and {len(options) - MENU_LENGTH} more")
        while True:
            text: str = click.prompt(question, default).strip()
            if not (options and text.isdecimal()) or text in numbered:
                return numbered.get(text, text)
            say(f"Type a number from 1 to {len(numbered)}, or a name.")

    def ask_secret(self, question: str) -> str:
        return str(click.prompt(question, "", hide_input=True, show_default=False))

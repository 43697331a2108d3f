"""`skein auth`: choosing a provider, and the keys that are stored for it."""

import sys
from collections.abc import Callable
from typing import TypeVar

import anyio
import click

from skein_cli.providers.connection import (
    NotSetUp,
    choose,
    default_model,
    key_in_environment,
    preset_named,
    stored_key,
)
from skein_cli.providers.subscriptions import SUBSCRIPTIONS, Subscription, subscription_of
from skein_llm.connection import Connection
from skein_llm.presets import OFFERED, PRESETS, Preset
from skein_llm.transports import default_transport
from skein_runtime.config import settings
from skein_runtime.config.settings import Given, clean_key, clean_url
from skein_runtime.errors import SkeinError
from skein_runtime.model import ModelError
from skein_runtime.shell.output import plain

MAX_KEY_LENGTH = 16_384
MENU_LENGTH = 30  # models; any other can be typed by name

T = TypeVar("T")
TIERS = {"local": "on this machine, no key", "free": "free tier", "paid": ""}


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
        _say(f"Signed out of {plan.title}: there is no token in {plan.token_file()}.")
    elif name in found.logins:
        settings.forget(name)
        _say(f"Deleted the key of {name} from {settings.auth_path()}.")
    else:
        _say(f"No key is stored for {preset_named(Given(name, 'PROVIDER')).id}.")
    if name in PRESETS and (key := key_in_environment(found, PRESETS[name])):
        _say(f"{key.source} is still set, and Skein will use it.")


@auth.command("list")
def list_providers() -> None:
    """Show each provider and where its key is. A * marks the current one."""
    found = settings.load({})
    try:
        current = choose(found)
    except NotSetUp as problem:
        current = None
        _say(f"{problem}\n")
    for preset in PRESETS.values():
        stored = found.logins.get(preset.id)
        if preset.retired and not stored:
            continue
        key = key_in_environment(found, preset) or (stored.key if stored else None)
        mark = " "
        if current and current.provider.value == preset.id:
            mark, key = "*", current.key
        lack = "no key" if preset.key_page else "no key needed"
        _say(f"{mark} {preset.id:<11}{f'{hint(key.value)} from {key.source}' if key else lack}")
    in_use = subscription_of(current.model.value) if current and current.model else None
    for plan in SUBSCRIPTIONS.values():
        if plan.token_file().exists():
            _say(f"{'*' if plan is in_use else ' '} {plan.id:<10} token in {plan.token_file()}")


def hint(key: str) -> str:
    """Enough of a key to tell it from another."""
    return f"key ending in {key[-4:]}" if len(key) >= 20 else "key"


def save_login(provider: str, key: str | None, model: str | None, base_url: str | None) -> None:
    """Make this the current provider. With no key, the one that it already has stays in use."""
    found, preset = settings.load({}), preset_named(Given(provider, "PROVIDER"))
    url, key = _checked_url(preset, base_url), _checked_key(key or "")
    if preset.id == "custom" and not url:
        raise SkeinError("The provider custom needs the URL of its server. Give --base-url.")
    if not (key or url or _standing_key(found, preset, url)) and preset.key_page:
        raise SkeinError(f"{preset.title} needs a key. Get one at {preset.key_page}")
    named = settings.load({"model": model}).flags.model
    model = named.value if named else _standing_model(found, preset, url)
    settings.store(preset.id, key, model, url)


def login_interactively() -> None:
    _login(None, None, None, asking=True)


def _login(provider: str | None, model: str | None, url: str | None, asking: bool) -> None:
    found = settings.load({})  # a broken file is named before anything is typed
    if provider or url:
        chosen = _named(Given(provider or "custom", "PROVIDER"))
    elif asking:
        chosen = _ask_provider()
    else:
        names = "|".join([*OFFERED, *SUBSCRIPTIONS])
        raise SkeinError(f"Name the provider: `skein auth login {names}`.")
    overriding = ["SKEIN_PROVIDER", "SKEIN_MODEL", "SKEIN_API_URL"]
    if isinstance(chosen, Subscription):
        _sign_in(chosen, model, url, asking)
    elif _set_up(found, chosen, model, url, asking):
        _say(f"Its key is in {settings.auth_path()}, which only you can read.")
        overriding += ["SKEIN_API_KEY", *chosen.key_variables]
    for name in dict.fromkeys(overriding):
        if name in found.variables:
            _say(f"{name} is set and wins over this login. Unset it if it should not.")


def _named(name: Given[str]) -> Preset | Subscription:
    return SUBSCRIPTIONS.get(name.value.strip().lower()) or preset_named(name)


def _sign_in(plan: Subscription, model: str | None, url: str | None, asking: bool) -> None:
    if url:
        raise SkeinError(f"{plan.title} has an address of its own. Leave out --base-url.")
    if asking and not model:
        model = _ask("Model", str, plan.default_model)
    named = settings.load({"model": model}).flags.model
    name = named.value.removeprefix(f"{plan.id}/") if named else plan.default_model
    plan.sign_in()
    settings.store("litellm", None, f"{plan.id}/{name}", None)
    _say(f"The model is now {plan.id}/{name}. The token is in {plan.token_file()}.")


def _set_up(
    found: settings.Settings, preset: Preset, model: str | None, url: str | None, asking: bool
) -> bool:
    """Make this the current provider. True if a new key was stored."""
    url = _checked_url(preset, url)
    if preset.retired and not url:
        raise SkeinError(preset.retired)
    if preset.id == "custom" and not url and not asking:
        known = found.logins.get("custom")
        if not (known and known.base_url):
            raise SkeinError("The provider custom needs the URL of its server. Give --base-url.")
        url = known.base_url.value
    if preset.id == "custom" and not url:
        url = _ask("Base URL, such as http://127.0.0.1:8080/v1", lambda t: _checked_url(preset, t))

    standing = _standing_key(found, preset, url)
    key = None if preset.tier == "local" else _read_key(preset, url, standing, asking)
    if not model:
        usable = key or (clean_key(standing) if standing else None)
        server = Connection(preset.id, "", url, usable)
        default = default_model(preset, default_transport(preset.id, url))
        model = _pick_model(server, _standing_model(found, preset, url) or default, asking)
    save_login(preset.id, key, model, url)

    _say(f"The provider is now {preset.id}{f' at {url}' if url else ''}, with the model {model}.")
    return bool(key)


def _ask_provider() -> Preset | Subscription:
    rows = [(preset.id, preset.title, TIERS[preset.tier]) for preset in OFFERED.values()]
    rows += [(plan.id, plan.title, "subscription") for plan in SUBSCRIPTIONS.values()]
    for number, (name, title, tier) in enumerate(rows, 1):
        _say(f"{number:>3}  {name:<16}{title:<15} {tier}".rstrip())
    names = [name for name, *_ in rows]
    return _ask("Provider", lambda text: _named(Given(_picked(text, names), "That")))


def _read_key(preset: Preset, url: str | None, old: Given[str] | None, asking: bool) -> str | None:
    if preset.key_page:
        _say(f"Get a key at {preset.key_page}")
    if not asking:
        piped = sys.stdin.buffer.read(4 * MAX_KEY_LENGTH)
        return _checked_key(piped.decode("utf-8-sig", "replace"))
    if preset.key_page and not (old or url):
        return _ask("Key (hidden)", _checked_key, hidden=True)
    enter = f"keeps the one from {old.source}" if old else "for none"
    return _ask(f"Key (hidden; Enter {enter})", _checked_key, default="", hidden=True)


def _pick_model(server: Connection, default: str | None, asking: bool) -> str:
    if default and not asking:
        return default
    names = [] if PRESETS[server.provider].default_model else _served(server)
    if not asking:
        if len(names) != 1:
            raise SkeinError(f"Give --model. The server lists: {', '.join(names) or 'nothing'}.")
        return names[0]
    menu = names[:MENU_LENGTH]
    for number, name in enumerate(menu, 1):
        _say(f"{number:>3}  {name}")
    if len(names) > len(menu):
        _say(f"     and {len(names) - len(menu)} more")
    if menu and default not in names:
        default = menu[0]
    return _ask("Model", lambda text: _picked(text, menu), default)


def _served(server: Connection) -> list[str]:
    from skein_llm.catalog import list_models

    try:
        return [name for name in anyio.run(list_models, server) if name.isprintable()]
    except ModelError as error:
        _say(f"Cannot list the models. {error}")
        return []


def _ask(
    question: str, parse: Callable[[str], T], default: str | None = None, hidden: bool = False
) -> T:
    while True:
        answer = click.prompt(question, default, hide_input=hidden, show_default=bool(default))
        try:
            if answer.strip() or default == "":
                return parse(answer.strip())
        except SkeinError as error:
            _say(str(error))


def _picked(text: str, menu: list[str]) -> str:
    numbered = {str(number): name for number, name in enumerate(menu, 1)}
    if menu and text.isdecimal() and text not in numbered:
        raise SkeinError(f"Type a number from 1 to {len(menu)}, or a name.")
    return numbered.get(text, text)


def _standing_key(found: settings.Settings, preset: Preset, url: str | None) -> Given[str] | None:
    return key_in_environment(found, preset) or stored_key(found, preset, url)


def _standing_model(found: settings.Settings, preset: Preset, url: str | None) -> str | None:
    config = found.config
    server = [given and given.value for given in (config.provider, config.base_url)]
    return config.model.value if config.model and server == [preset.id, url] else None


def _checked_key(text: str) -> str | None:
    if len(text) > MAX_KEY_LENGTH:
        raise SkeinError(f"That is over {MAX_KEY_LENGTH:,} characters, so it is not a key.")
    return clean_key(Given(text, "your input")) or None


def _checked_url(preset: Preset, text: str | None) -> str | None:
    url = clean_url(Given(text, "The base URL")) if text else None
    return None if url == preset.base_url else url


def _say(text: str) -> None:
    click.echo(plain(text))

"""The steps of a login, for `skein auth login` and for /login. Each brings its own `Form`."""

import sys
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import anyio

from skein_cli.providers.connection import (
    default_model,
    key_in_environment,
    preset_named,
    stored_key,
)
from skein_cli.providers.subscriptions import SUBSCRIPTIONS, Subscription
from skein_llm.connection import Connection
from skein_llm.presets import PRESETS, Preset
from skein_runtime import ModelError, SkeinError
from skein_runtime.config import settings
from skein_runtime.config.settings import Given, clean_key, clean_url
from skein_runtime.dialogue.questions import Form

MAX_KEY_LENGTH = 16_384
TIERS = {"local": "on this machine, no key", "free": "free tier", "paid": ""}

T = TypeVar("T")


class LoginFlow:
    """With `asking` off, the key comes from standard input, and anything else must be given."""

    def __init__(self, form: Form, asking: bool = True) -> None:
        self._form, self._asking = form, asking
        self.settings = settings.load({})  # a broken file is named before anything is typed

    def run(
        self, provider: str | None = None, model: str | None = None, url: str | None = None
    ) -> Connection:
        """Store the choice as the current one. The result holds a key only if that is new."""
        if provider or url:
            chosen = _provider_named(provider or "custom", "PROVIDER")
        elif self._asking:
            chosen = self._ask_provider()
        else:
            names = "|".join([*PRESETS, *SUBSCRIPTIONS])
            raise SkeinError(f"Name the provider: `skein auth login {names}`.")
        if isinstance(chosen, Subscription):
            return self._sign_in(chosen, model, url)
        url = self._url(chosen, url)
        found = self.settings
        old_key = key_in_environment(found, chosen) or stored_key(found, chosen, url)
        key = None if chosen.tier == "local" else self._key(chosen, url, old_key)
        if not (model := _checked_model(model)):
            model = self._model(chosen, url, key or (clean_key(old_key) if old_key else None))
        settings.store(chosen.id, key, model, url)
        place = f" at {url}" if url else ""
        self._form.say(f"The provider is now {chosen.id}{place}, with the model {model}.")
        return Connection(chosen.id, model, url, key)

    def _ask_provider(self) -> Preset | Subscription:
        rows = [(preset.id, preset.title, TIERS[preset.tier]) for preset in PRESETS.values()]
        rows += [(plan.id, plan.title, "subscription") for plan in SUBSCRIPTIONS.values()]
        labels = {name: f"{name:<16}{title:<15} {tier}".rstrip() for name, title, tier in rows}
        ask = partial(self._form.ask, "Provider", labels, None)
        return self._until_valid(ask, lambda name: _provider_named(name, "That"))

    def _sign_in(self, plan: Subscription, model: str | None, url: str | None) -> Connection:
        if not self._form.shows_printed_text:
            raise SkeinError(f"To sign in to {plan.title}, use a shell: skein auth login {plan.id}")
        if url:
            raise SkeinError(f"{plan.title} has an address of its own. Leave out --base-url.")
        if self._asking and not model:
            model = self._form.ask("Model", {}, plan.default_model)
        name = (_checked_model(model) or plan.default_model).removeprefix(f"{plan.id}/")
        model = f"{plan.id}/{name}"
        plan.sign_in()
        settings.store("litellm", None, model, None)
        self._form.say(f"The model is now {model}. The token is in {plan.token_file()}.")
        return Connection("litellm", model)

    def _url(self, preset: Preset, given: str | None) -> str | None:
        """None stands for the provider's own."""
        if (url := given and _checked_url(given)) and url != preset.base_url:
            return url
        if preset.id != "custom":
            return None
        if self._asking:
            ask = partial(self._form.ask, "Base URL, such as http://127.0.0.1:8080/v1", {}, None)
            return self._until_valid(ask, _checked_url)
        if (known := self.settings.logins.get("custom")) and known.base_url:
            return known.base_url.value
        raise SkeinError("The provider custom needs the URL of its server. Give --base-url.")

    def _key(self, preset: Preset, url: str | None, old: Given[str] | None) -> str | None:
        """A new key. With None, the old one stays in use."""
        required = preset.key_page and not (old or url)

        def checked(text: str) -> str | None:
            if len(text) > MAX_KEY_LENGTH:
                raise SkeinError(f"That is over {MAX_KEY_LENGTH:,} characters, so it is not a key.")
            if required and not text.strip():
                raise SkeinError(f"{preset.title} needs a key. Get one at {preset.key_page}")
            return clean_key(Given(text, "your input")) or None

        if preset.key_page:
            self._form.say(f"Get a key at {preset.key_page}")
        if not self._asking:
            return checked(sys.stdin.buffer.read(4 * MAX_KEY_LENGTH).decode("utf-8-sig", "replace"))
        enter = f"keeps the one from {old.source}" if old else "for none"
        question = "Key (hidden)" if required else f"Key (hidden; Enter {enter})"
        return self._until_valid(partial(self._form.ask_secret, question), checked)

    def _model(self, preset: Preset, url: str | None, key: str | None) -> str:
        config, connection = self.settings.config, Connection(preset.id, "", url, key)
        default = usual = default_model(preset, connection.transport)
        server = [given and given.value for given in (config.provider, config.base_url)]
        if config.model and server == [preset.id, url]:
            default = config.model.value
        if default and not self._asking:
            return default
        names = [] if usual else self._served(connection)
        if not self._asking:
            if len(names) == 1:
                return names[0]
            raise SkeinError(f"Give --model. The server lists: {', '.join(names) or 'nothing'}.")
        if names and default not in names:
            default = names[0]
        while True:
            answer = self._form.ask("Model", {name: name for name in names}, default)
            if model := _checked_model(answer):
                return model

    def _served(self, server: Connection) -> list[str]:
        from skein_llm.catalog import list_models

        try:
            return [name for name in anyio.run(list_models, server) if name.isprintable()]
        except ModelError as error:
            self._form.say(f"Cannot list the models. {error}")
            return []

    def _until_valid(self, ask: Callable[[], str], parse: Callable[[str], T]) -> T:
        while True:
            try:
                return parse(ask())
            except SkeinError as error:
                self._form.say(str(error))


def _provider_named(name: str, source: str) -> Preset | Subscription:
    return SUBSCRIPTIONS.get(name.strip().lower()) or preset_named(Given(name, source))


def _checked_model(text: str | None) -> str | None:
    given = settings.load({"model": text}).flags.model
    return given.value if given else None


def _checked_url(text: str) -> str:
    return clean_url(Given(text, "The base URL"))

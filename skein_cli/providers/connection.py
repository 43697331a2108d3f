"""From settings and presets to one connection. A key only goes to the server that it is for."""

import re
from typing import TypeVar

from attrs import frozen

from skein_cli.providers.subscriptions import SUBSCRIPTIONS, subscription_of
from skein_core import advice
from skein_llm.connection import Connection
from skein_llm.presets import PRESETS, Preset
from skein_llm.transport_names import TRANSPORTS, TransportName
from skein_runtime.config.settings import Given, Layer, Settings, clean_key
from skein_runtime.errors import SkeinError

T = TypeVar("T")

# Stands for every provider that LiteLLM knows and Skein has no row for.
_LITELLM = Preset("litellm", "LiteLLM", None)
# The presets that LiteLLM knows by name, under its prefix for each.
_BY_PREFIX = {p.litellm_prefix: p.id for p in PRESETS.values()} | {"openai": "openai"}
# LiteLLM prefixes that no router's own model names begin with.
_CLOUDS = {"azure", "azure_ai", "bedrock", "gemini", "sagemaker", "vertex_ai", *SUBSCRIPTIONS}
_KEY_VARIABLE = re.compile(
    r".+_(API_KEY|API_TOKEN|SECRET_ACCESS_KEY|SESSION_TOKEN|CLIENT_SECRET|AD_TOKEN)"
    r"|AWS_BEARER_TOKEN_BEDROCK|HF_TOKEN|GITHUB_TOKEN|GH_TOKEN"
)


class NotSetUp(SkeinError):
    """No provider is chosen, or its key is missing. A login cures it."""


@frozen
class Choice:
    """What the settings come to, and where each part came from."""

    provider: Given[str]
    model: Given[str] | None
    base_url: Given[str] | None  # None is the preset's own
    key: Given[str] | None
    transport: Given[TransportName]
    effort: Given[str] | None


def resolve(settings: Settings, *, needs_model: bool = True) -> Connection:
    choice = choose(settings)
    preset = _preset(choice.provider)
    transport, effort = choice.transport.value, _value(choice.effort)
    if transport != "litellm" and not (choice.base_url or preset.base_url):
        raise SkeinError(
            f"--transport {transport} needs --base-url with {preset.id}. Leave it out."
        )
    if needs_model and not choice.model:
        raise SkeinError(
            f"No model is chosen for {preset.id}. Give --model, set SKEIN_MODEL, or use /login. "
            "`skein models` lists them."
        )
    return Connection(
        provider=preset.id,
        model=_value(choice.model) or "",
        base_url=_value(choice.base_url),
        api_key=clean_key(choice.key) if choice.key else None,
        transport=transport,
        window=_value(settings.context_window),
        max_tokens=_value(settings.max_tokens),
        temperature=_value(settings.temperature),
        reasoning_effort=None if effort == "default" else effort,
    )


def known_keys(settings: Settings) -> list[str]:
    """Every key within Skein's sight, in use or not, for masking."""
    named = {name for preset in PRESETS.values() for name in preset.key_variables}
    keys = [login.key.value for login in settings.logins.values()]
    for name, given in (*settings.variables.items(), *settings.file_variables.items()):
        if name in named or _KEY_VARIABLE.fullmatch(name):
            keys.append(given.value)
    return list(dict.fromkeys(keys))


def preset_named(name: Given[str]) -> Preset:
    if preset := PRESETS.get(name.value.strip().lower()):
        return preset
    raise SkeinError(f"{name.source} names no provider. Choose from {', '.join(PRESETS)}.")


def key_in_environment(settings: Settings, preset: Preset) -> Given[str] | None:
    return _first(*map(settings.variables.get, preset.key_variables))


def stored_key(settings: Settings, preset: Preset, url: str | None) -> Given[str] | None:
    login = settings.logins.get(preset.id)
    return login.key if login and _value(login.base_url) in (None, url or preset.base_url) else None


def choose(settings: Settings) -> Choice:
    provider = _provider(settings)
    preset = _preset(provider)
    # A file's or a variable's URL holds only for the provider that is named beside it.
    layers = [settings.flags]
    if not settings.environment.provider or _id_in(settings.environment) == preset.id:
        layers.append(settings.environment)
    if _id_in(settings.config) in (None, preset.id):
        layers.append(settings.config)
    url = _first(*(layer.base_url for layer in layers))
    if not url and _id_in(settings.config) != preset.id and preset.id in settings.logins:
        url = settings.logins[preset.id].base_url  # an earlier login, called back by --provider
    if _value(url) == preset.base_url:
        url = None
    if preset.id == "custom" and not url:
        raise NotSetUp(
            "The provider custom has no URL. Give it with --base-url, `skein auth login` or /login."
        )
    model = _first(settings.flags.model, settings.environment.model, layers[-1].model)
    transport = _transport(settings, preset, _value(url))
    model = _model(preset, model, url, transport.value)
    effort = settings.reasoning_effort or _effort(settings, preset, model, transport.value)
    return Choice(provider, model, url, _key(settings, preset, model, url), transport, effort)


def default_model(preset: Preset, transport: TransportName) -> str | None:
    """OpenAI's default model calls tools only through Responses, so elsewhere the user chooses."""
    return None if preset.id == "openai" and transport != "responses" else preset.default_model


def _transport(settings: Settings, preset: Preset, url: str | None) -> Given[TransportName]:
    if not (given := settings.transport):
        return Given(Connection(preset.id, "", url).transport, "the preset")
    for name in TRANSPORTS:
        if name == given.value:
            return Given(name, given.source)
    raise SkeinError(f"{given.source} must be one of {', '.join(TRANSPORTS)}.")


def _effort(
    settings: Settings, preset: Preset, model: Given[str] | None, transport: TransportName
) -> Given[str] | None:
    name, temperature = _value(model) or "", _value(settings.temperature)
    level = Connection(
        preset.id, name, transport=transport, temperature=temperature
    ).reasoning_effort
    return Given(level, "the preset") if level else None


def _provider(settings: Settings) -> Given[str]:
    if explicit := _named(settings.flags) or _named(settings.environment):
        return explicit
    model = _first(settings.flags.model, settings.environment.model)
    if configured := _named(settings.config):
        if configured.value not in (*PRESETS, _LITELLM.id):
            raise NotSetUp(
                f"{configured.source} names no provider. "
                "Choose one with --provider, `skein auth login` or /login."
            )
        candidates = [configured]
    else:
        candidates, model = _providers_with_keys(settings), model or settings.config.model
    if model and "/" in model.value and not model.value.startswith("~"):  # ~ is a router's alias
        candidates = [name for name in candidates if _could_serve(_preset(name), model.value)]
        if len(candidates) != 1:
            return _by_prefix(model)
    if len(candidates) > 1:
        names = " and ".join(name.value for name in candidates)
        raise NotSetUp(
            f"There are keys for {names}. Choose one with --provider, `skein auth login` or /login."
        )
    if not candidates:
        raise NotSetUp(
            "No provider is set up. Run `skein auth login` or /login, or give --base-url."
        )
    return candidates[0]


def _named(layer: Layer) -> Given[str] | None:
    if layer.base_url and not layer.provider:
        return Given("custom", layer.base_url.source)
    return layer.provider


def _id_in(layer: Layer) -> str | None:
    return _value(_named(layer))


def _providers_with_keys(settings: Settings) -> list[Given[str]]:
    # SKEIN_API_KEY could be anybody's.
    exported = [
        Given(preset.id, key.source)
        for preset in PRESETS.values()
        if preset.id != "custom" and (key := key_in_environment(settings, preset))
    ]
    stored = [Given(n, login.key.source) for n, login in settings.logins.items() if n in PRESETS]
    # Whoever has RouterAI's variable is likely to come from Skein 0.1, where it was enough.
    return [name for name in exported if name.value == "routerai"] or exported or stored


def _could_serve(preset: Preset, model: str) -> bool:
    """Whether a name with a slash could be the provider's own, and so no LiteLLM string."""
    if preset.default_model is None:
        return True
    return "/" in preset.default_model and model.partition("/")[0] not in _CLOUDS


def _by_prefix(model: Given[str]) -> Given[str]:
    prefix = model.value.partition("/")[0]
    return Given(_BY_PREFIX.get(prefix, _LITELLM.id), model.source)


def _model(
    preset: Preset, model: Given[str] | None, url: Given[str] | None, transport: TransportName
) -> Given[str] | None:
    if not model:
        default = default_model(preset, transport)
        return Given(default, "the preset") if default else None
    if url or preset.id not in _BY_PREFIX.values():
        return model
    name = model.value.removeprefix(f"{preset.litellm_prefix}/")
    if preset.id == "openrouter" and "/" not in name:  # its own, such as openrouter/free
        return model
    return Given(name, model.source)


def _key(
    settings: Settings, preset: Preset, model: Given[str] | None, url: Given[str] | None
) -> Given[str] | None:
    flags, environment = settings.flags, settings.environment
    # SKEIN_API_KEY goes with the provider or the URL that is set beside it, if there is one.
    if environment.provider:
        meant_for = _id_in(environment)
    else:
        meant_for = None if flags.base_url or environment.base_url else _id_in(settings.config)
    general = settings.variables.get("SKEIN_API_KEY") if meant_for in (None, preset.id) else None

    own = key_in_environment(settings, preset) if preset.id != "custom" else None
    if preset is _LITELLM and model:
        own = settings.variables.get(f"{model.value.partition('/')[0].upper()}_API_KEY")
    stored = stored_key(settings, preset, _value(url))

    if url and url is environment.base_url and flags.provider and not environment.provider:
        if preset.id != "custom" and not general and (own or stored):
            raise SkeinError(
                f"{url.source} would get the key of {preset.id}. Unset it, or give that URL with "
                "--base-url if it should."
            )
        return general or stored
    is_named = any(_id_in(layer) == preset.id for layer in (flags, environment, settings.config))
    key = _first(general if is_named else None, own, general, stored)
    if not key and preset.key_page and not url:
        raise NotSetUp(
            f"There is no key for {preset.id}. Run {advice.log_in(preset.id)}, "
            f"or set {preset.key_variables[0]}."
        )
    plan = subscription_of(model.value) if preset is _LITELLM and model else None
    if plan and not key and not plan.token_file().exists():
        cure = advice.log_in(plan.id)
        raise NotSetUp(f"You are not signed in to {plan.title}. Run {cure}.")
    return key


def _preset(name: Given[str]) -> Preset:
    return _LITELLM if name.value == _LITELLM.id else preset_named(name)


def _first(*options: Given[str] | None) -> Given[str] | None:
    return next(filter(None, options), None)


def _value(given: Given[T] | None) -> T | None:
    return given.value if given else None

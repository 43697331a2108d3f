"""What the user has set by flag, environment and file. Nothing here knows any provider."""

import io
import json
import math
import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar
from urllib.parse import urlsplit

from attrs import field, frozen

from skein_runtime.config.folders import config_dir, data_dir
from skein_runtime.disk import read_text, write_json
from skein_runtime.errors import SkeinError

VERSION = 1  # of config.json and auth.json
MAX_FILE_LENGTH = 1_000_000
DEFAULT_MAX_TURNS = 200
# Levels of reasoning effort. With "default" none is sent, so the provider decides.
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max", "default")
NOTIFY = ("bell", "desktop", "title", "off")  # how a dialogue calls the user; first the default

_NAMES = "version", "provider", "providers", "model", "baseURL", "apiKey", "notify"
_FIELDS = {name.lower(): name for name in _NAMES}

T = TypeVar("T")
Json = dict[str, Any]


@frozen
class Given(Generic[T]):
    """A setting's value, and where the user gave it."""

    value: T = field(repr=False)  # it may be a key
    source: str  # for people: a flag, a variable, or a field of a file


@frozen
class Layer:
    """What one place says about the model to use."""

    provider: Given[str] | None
    model: Given[str] | None
    base_url: Given[str] | None


@frozen
class Login:
    key: Given[str]
    base_url: Given[str] | None  # a key that was stored with a URL goes to no other


@frozen
class Settings:
    flags: Layer
    environment: Layer
    config: Layer
    logins: Mapping[str, Login]  # by provider
    variables: Mapping[str, Given[str]] = field(repr=False)  # the environment over the env file
    file_variables: Mapping[str, Given[str]] = field(repr=False)  # the env file alone
    transport: Given[str] | None
    context_window: Given[int] | None
    turns: Given[int]
    max_tokens: Given[int] | None
    temperature: Given[float] | None
    reasoning_effort: Given[str] | None
    notify: str

    @property
    def max_turns(self) -> int:
        return self.turns.value


def config_path() -> Path:
    return config_dir() / "config.json"


def auth_path() -> Path:
    return data_dir() / "auth.json"


def load(flags: Mapping[str, object], env_file: Path | None = None) -> Settings:
    file_variables = _env_file(Path(env_file).expanduser()) if env_file else {}
    variables = file_variables | _given(os.environ)
    variable = variables.get
    flag = _given({f"--{name.replace('_', '-')}": value for name, value in flags.items()}).get
    document = _read_document(config_path())
    config = _config(document)
    notify = variable("SKEIN_NOTIFY") or _text_field(document, "notify", config_path())
    notify = _parse(partial(_one_of, NOTIFY), notify)
    turns = _parse(_positive_integer, flag("--max-turns") or variable("SKEIN_MAX_TURNS"))
    return Settings(
        flags=_layer(flag("--provider"), flag("--model"), flag("--base-url")),
        environment=_layer(*map(variable, ("SKEIN_PROVIDER", "SKEIN_MODEL", "SKEIN_API_URL"))),
        config=config,
        logins=_logins(_read_document(auth_path()), config),
        variables=variables,
        file_variables=file_variables,
        transport=_parse(str.lower, flag("--transport")),
        context_window=_parse(_positive_integer, flag("--context-window")),
        turns=turns or Given(DEFAULT_MAX_TURNS, "the default"),
        max_tokens=_parse(_positive_integer, variable("SKEIN_MAX_TOKENS")),
        temperature=_parse(_temperature, variable("SKEIN_TEMPERATURE")),
        # The variable takes any word, since a server may have levels of its own.
        reasoning_effort=_parse(partial(_one_of, EFFORTS), flag("--reasoning-effort"))
        or _parse(str.lower, variable("SKEIN_REASONING_EFFORT")),
        notify=notify.value if notify else NOTIFY[0],
    )


def store(provider: str, key: str | None, model: str | None, base_url: str | None) -> None:
    """Make this the current provider. With no new key, the stored one is kept."""
    config, auth = _read_document(config_path()), _read_document(auth_path())
    logins, entries = _logins(auth, _config(config)), _provider_entries(auth)
    for name, login in logins.items():
        if login.base_url:  # keep it with the key, since config.json's URL may be replaced
            entries[name]["baseURL"] = login.base_url.value
    if key:
        entries[provider] = _updated(entries.get(provider, {}), apiKey=key, baseURL=base_url)
    _write_document(auth_path(), _updated(auth, providers=entries))
    config = _updated(config, provider=provider, model=model, baseURL=base_url)
    _write_document(config_path(), config)


def forget(provider: str) -> None:
    auth = _read_document(auth_path())
    entries = {name: entry for name, entry in _provider_entries(auth).items() if name != provider}
    _write_document(auth_path(), _updated(auth, providers=entries))


# Values. An error never repeats the value, which may be a key in the wrong place.


def clean_key(given: Given[str]) -> str:
    key = given.value.strip()
    if not (key.isascii() and key.isprintable()) or " " in key:
        raise SkeinError(
            f"The key from {given.source} holds white space or a character outside ASCII. "
            "Copy it again from the provider, with nothing around it."
        )
    return key


def clean_url(given: Given[str]) -> str:
    text = given.value.strip()
    try:
        url = urlsplit(text)
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid or not text.isprintable() or " " in text:
        raise SkeinError(f"{given.source} must be a URL such as http://127.0.0.1:8080/v1.")
    if "@" in url.netloc or url.query or url.fragment:
        raise SkeinError(
            f"{given.source} must hold no password, ? or #. A key belongs in SKEIN_API_KEY."
        )
    path = url.path.rstrip("/").removesuffix("/chat/completions").rstrip("/")
    return f"{url.scheme}://{url.netloc.lower()}{path}"


def _positive_integer(text: str) -> int:
    if not (text.isdecimal() and len(text) < 19 and int(text) > 0):
        raise ValueError("a whole number above 0, in digits alone")
    return int(text)


def _temperature(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 <= number <= 2:
        raise ValueError("a number from 0 to 2, such as 0.7")
    return number


def _one_of(words: tuple[str, ...], text: str) -> str:
    if text.lower() not in words:
        raise ValueError(f"one of {', '.join(words)}")
    return text.lower()


def _parse(parse: Callable[[str], T], given: Given[str] | None) -> Given[T] | None:
    try:
        return Given(parse(given.value), given.source) if given else None
    except ValueError as wanted:
        raise SkeinError(f"{given and given.source} must be {wanted}.") from None


def _given(values: Mapping[str, object], place: str = "") -> dict[str, Given[str]]:
    texts = {name: str(value).strip() for name, value in values.items() if value is not None}
    return {name: Given(text, name + place) for name, text in texts.items() if text}


def _layer(provider: Given[str] | None, model: Given[str] | None, url: Given[str] | None) -> Layer:
    if model and not model.value.isprintable():
        raise SkeinError(f"{model.source} must be a model's name, on one line.")
    return Layer(_parse(str.lower, provider), model, _url(url))


def _url(given: Given[str] | None) -> Given[str] | None:
    return Given(clean_url(given), given.source) if given else None


# Files


def _config(document: Json) -> Layer:
    fields = ("provider", "model", "baseURL")
    return _layer(*(_text_field(document, name, config_path()) for name in fields))


def _logins(document: Json, config: Layer) -> dict[str, Login]:
    logins = {}
    for name, entry in _provider_entries(document).items():
        if key := _text_field(entry, "apiKey", auth_path(), f"providers.{name}."):
            url = _url(_text_field(entry, "baseURL", auth_path(), f"providers.{name}."))
            # Skein 0.1 kept the URL of a key in config.json alone.
            current = config.provider.value if config.provider else "custom"
            logins[name] = Login(key, url or (config.base_url if name == current else None))
    return logins


def _provider_entries(document: Json) -> dict[str, Json]:
    entries = document.get("providers") or {}
    if not isinstance(entries, dict):
        raise SkeinError(f"providers in {auth_path()} must be an object. Fix or delete the file.")
    place = f" in {auth_path()}"
    return {n.strip().lower(): _object(e, f"providers.{n}{place}") for n, e in entries.items()}


def _text_field(fields: Json, name: str, path: Path, parent: str = "") -> Given[str] | None:
    value, source = fields.get(name), f"{parent}{name} in {path}"
    if not isinstance(value, str | None):
        raise SkeinError(f"{source} must be text in double quotes.")
    return Given(value.strip(), source) if value and value.strip() else None


def _object(value: object, source: str) -> Json:
    """Accepts `base_url` for `baseURL`, and so on: ignoring it would send requests elsewhere."""
    if not isinstance(value, dict):
        raise SkeinError(f"{source} must be a JSON object. Fix or delete the file.")
    fields: Json = value
    return {_FIELDS.get(name.lower().replace("_", ""), name): v for name, v in fields.items()}


def _updated(document: Json, **fields: object) -> Json:
    merged = document | fields
    return {name: v for name, v in merged.items() if v is not None or name not in fields}


def _read_document(path: Path) -> Json:
    text = read_text(path, MAX_FILE_LENGTH) if os.path.lexists(path) else ""
    try:
        document = _object(json.loads(text) if text.strip() else {}, str(path))
    except json.JSONDecodeError as error:
        place = f"{path}, line {error.lineno}, column {error.colno}"
        raise SkeinError(f"{place}: not JSON ({error.msg}). Fix or delete the file.") from None
    except (RecursionError, ValueError):
        raise SkeinError(f"{path} holds no usable settings. Fix or delete the file.") from None
    if document.get("version") not in (None, VERSION, str(VERSION)):
        raise SkeinError(f"version in {path} is not {VERSION}. Upgrade Skein, or fix the file.")
    return document


def _env_file(path: Path) -> dict[str, Given[str]]:
    from dotenv import dotenv_values, parser

    text = read_text(path, MAX_FILE_LENGTH)
    for binding in parser.parse_stream(io.StringIO(text)):
        if binding.error or (binding.key and binding.value is None):
            lines, first = binding.original  # the blank lines before it come with it
            line = first + lines[: -len(lines.lstrip())].count("\n")
            raise SkeinError(f"{path}, line {line}: write NAME=value, with any quotes closed.")
    values = dotenv_values(stream=io.StringIO(text))
    return _given({name.upper(): value for name, value in values.items()}, f" in {path}")


def _write_document(path: Path, document: Json) -> None:
    try:
        write_json(path, {"version": VERSION} | document)
    except OSError as error:
        raise SkeinError(f"Cannot write {path.resolve()}: {error.strerror}.") from None

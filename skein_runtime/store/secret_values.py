"""Telling secret values by their names, and by the text around them. Each comes with a name."""

import io
import os
import re
from collections.abc import Iterable, Iterator

Named = Iterator[tuple[str, str]]

_SECRET_NAME = re.compile(
    r"""(?ix) (token|secret|pass(word|wd|phrase)?|_pwd|key(-data)?|_pat|auth(orization)?
              |credentials?|cookie|salt|_dsn|webhook(_url)?) (_?\d+|_(prod|dev|test|live)\w*)? $
            | secret_key"""
)
_PATH = re.compile(
    r"(~|\.\.?)/.*|[\w./-]+/[\w.-]+\.[a-z]{2,4}|[\w./-]+\.(json|pem|key|p12|txt|ya?ml|toml|ini)"
)
# A long name is a token too. A password with any of these brackets is a template, or a mask.
_IN_URL = re.compile(
    r"""://(?P<user>[^\s/:@'"]{0,300})(?::(?![$*]|%\()(?P<password>[^\s/'"<>{}[\],]{1,2000}))?"""
    r"@(?P<host>[\w.-]*)"
)
_WHOLE_URL = re.compile(r"[\w+.:-]+://([^\s/:@]*):(?!\d+/|\$\{)(\S+)@([\w.-]*)[^\s@]*")
_IN_HEADER = re.compile(r"(?i)authorization: (?:basic|bearer) ((?=\S*\d)[\w+/.=-]{20,})")
# `SORT_KEY=created_at` is no secret, and `API_KEY` with such a value is one.
_ANY_KEY = re.compile(r"(?i)(?!.*(api|secret|private|access|master|auth|sign|crypt)).*key")
_WORDS = re.compile(r"[A-Za-z][a-z]+(?:(?:[_.:/-][A-Za-z]|[A-Z])[a-z]+){0,6}|[A-Z_]+")
_TOKEN = re.compile(r"(?=.*\d)[\w-]{20,}")
_PRIVATE_KEY = re.compile(r"(?s)-----BEGIN [A-Z ]{0,30}PRIVATE KEY(.{0,20000}?)(?:-----END |\Z)")
_KEY_LINE = re.compile(r"(?m)(?:^|(?<=\\n)|(?<=[\s:+-]))[A-Za-z0-9+/]{8,}={0,2}(?=\\n|[\r\"']|$)")
_SETTING = re.compile(
    r"""(?<![\w-])([\w-]{1,80})["']?[ \t]*[=: >][ \t]*["']?(?!-----)"""
    r"""(?=((?:\\"|(?!;[\w ]{1,80}=)[^\s"',<]){1,2000}))"""
)


def by_name(variables: Iterable[tuple[str, str]]) -> Named:
    for name, value in variables:
        yield from in_text(value)
        value = re.sub(r"(?i)^(bearer|basic|token) ", "", value.strip())
        if url := _WHOLE_URL.fullmatch(value):  # its password may hold a slash
            yield f"{url[1]}@{url[3]}", url[2]
        is_plain = _is_path(value) or (_ANY_KEY.fullmatch(name) and _WORDS.fullmatch(value))
        if _SECRET_NAME.search(name) and "\n" not in value and not is_plain:
            yield name, value


def in_text(text: str) -> Named:
    """The passwords in URLs and headers, and the lines of private keys."""
    for url in _IN_URL.finditer(text) if "@" in text else ():
        if url["password"]:
            yield f"{url['user']}@{url['host']}", url["password"]
        if _TOKEN.fullmatch(url["user"]):
            yield url["host"], url["user"]
    yield from (("header", token) for token in _IN_HEADER.findall(text))
    for key in _PRIVATE_KEY.findall(text) if "PRIVATE KEY" in text else ():
        yield from ((line, line) for line in _KEY_LINE.findall(key))


def in_file(name: str, text: str) -> Named:
    """Of one that is known to hold secrets."""
    yield from in_text(text)
    settings = _SETTING.findall(text)
    if "env" in name.lower() or name == ".dev.vars":
        from dotenv.parser import parse_stream  # launch does without it

        bindings = parse_stream(io.StringIO(text))
        settings = [*((b.key, b.value) for b in bindings if b.key and b.value), *settings]
    elif name.startswith(".pgpass"):
        settings = [("password", line.split(":", 4)[-1]) for line in text.splitlines()]
    elif len(text.split()) == 1 and not settings:  # the whole file is the key
        settings = [("key", text)]
    yield from by_name(settings)


def _is_path(value: str) -> bool:
    """A key may start with a slash too."""
    is_there = value.startswith("/") and os.path.exists("/".join(value.split("/")[:2]))
    return is_there or bool(_PATH.fullmatch(value))

"""What a failed call means: try again, shrink the tape, or tell the user the cause and the hint."""

import json
import os
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

import msgspec

from skein_core import advice
from skein_core.events import Cause
from skein_llm.connection import Connection
from skein_runtime.model import ModelError
from skein_runtime.store.secrets import Secrets

_WEB_PAGE = "a web page"
QUOTE_LIMIT = 300  # characters of a provider's own words in a message
SCAN_LIMIT = 20_000  # characters of an error that are searched for its meaning

# Providers agree on neither status nor code, so their words decide.
_OVERFLOW = (
    r"context[ _](length|size|window|limit)|maximum context|exceed\w* (the )?context"
    r"|(prompt|input) (is )?too (long|large)|request (body )?too large|too many (input )?tokens"
    r"|maximum (number of tokens|model length|prompt length)|tokens exceed the configured limit"
    r"|reduce the length of the messages"
)
_WINDOWS = (
    r'"n_ctx": ?(\d+)',  # llama.cpp
    r"(\d+) maximum",  # Anthropic, Mistral
    r"\d+ \+ \d+ > (\d+)",  # Anthropic, counting the output
    r"(?:context (?:length|size|window)|(?:model|prompt) length|tokens allowed|max size)"
    r"(?: is| of)?(?: only)?[ :(]+(\d+)",
    r"limit(?: is| of)? (\d+)",  # Cerebras, Groq, OpenAI
)
_NO_CREDIT = (
    r"insufficient[ _](quota|balance|credits|funds)|credit balance is too low"
    r"|api usage (limits|threshold)|key limit exceeded"
)
_PER_DAY = r"per[ -]?day|daily"
_PER_MINUTE = r"per[ -]?(min|sec)|\b[tr]pm\b"
_BAD_SETTING = (
    r"reasoning[._ ]effort|output_config|effort (parameter|level)|not support thinking"
    r"|\btemperature\b|max_(output_|completion_)?tokens"
)
_POLICY = r"(bio|cyber)_policy|misalignment_policy_violation|input was flagged"
_BAD_KEY = r"api[ _]key (is )?(not valid|invalid|expired)|(invalid|incorrect)[ _]api[ _]key"
_NO_MODEL = (
    r"model[ _]not[ _](found|exist)|(unknown|invalid)[ _]model|not a valid model|decommissioned"
)
_ECHO = re.compile(r'"(?:input|failed_generation)": ?')
_NO_TOOLS = r"support (tool use|tools|tool.call)|enable-auto-tool-choice|requires --jinja"
_NO_IMAGES = (
    r"support (image|vision|multimodal)|image input is not supported|not a multimodal model"
    r"|unknown variant .image_url|image_url is only supported"
)
_MANY_IMAGES = (
    r"many-image|too many images|too much media|(at most|up to|maximum( of)?) \d+ image"
    r"|number of (allowed )?images"
)
_CONTENT = (
    r"content[ _](filter|policy|management|exists risk)|data_inspection_failed|invalid_prompt"
    r"|(inappropriate|sensitive|prohibited|unsafe) content|usage polic|moderation"
)
_TOOL_BY_NUMBER = r"function_declarations\[(\d+)|\btools[.\[](\d+)"
_SECONDS = {"ms": 0.001, "mil": 0.001, "s": 1, "m": 60, "h": 3600}
_TIME = r"(\d+(?:\.\d+)?) ?(ms|mil|[smh])[a-z]*"
_WAIT = rf"(?:(?:again|retry|resets?|available) (?:in|after)|wait(?: for)?) ((?:{_TIME} ?)+)"
LONGEST_WAIT = 300.0  # seconds for a limit to lift
STALE_THINKING = "bound to a different conversation"  # Claude, of a block whose prefix changed

# An error inside a stream has no status, so its type or code stands in for one.
_STATUSES = {
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error|rate_limit_exceeded|insufficient_quota": 429,
    r"invalid_\w+|\w*image\w*|\w+_policy\w*|data_residency_mismatch": 400,
}
# Stop reasons after which a reply must not be used, by their hint. In lower case.
_DECLINED = (
    *("refusal", "content_filter", "content_filtered", "guardrail_intervened", "sensitive"),
    *("safety", "recitation", "blocklist", "prohibited_content", "spii"),
)
_WINDOW_FULL = ("model_context_window_exceeded", "model_length")
_MALFORMED = (
    *("malformed_function_call", "malformed_response", "unexpected_tool_call"),
    *("malformed_tool_use", "malformed_model_output", "schema_enforcement_failed"),
)
_BROKEN = ("error", "abort", "insufficient_system_resource", "network_error", "failed", "cancelled")


class ProviderError(Exception):
    """The provider's error as it came. One from inside a stream has no status."""

    def __init__(
        self, status: int | None, body: str, headers: Mapping[str, str] | None = None
    ) -> None:
        self.status, self.body, self.headers = status, body[:SCAN_LIMIT], headers or {}

    @property
    def own_words(self) -> str:
        """An error may echo the request, whose words must not be taken for the provider's."""
        return _ECHO.split(self.body, maxsplit=1)[0]

    @classmethod
    def in_stream(cls, problem: object) -> "ProviderError":
        return cls(None, msgspec.json.encode({"error": problem}).decode())


class Transient(Exception):
    """A failure that another attempt may not meet."""

    def __init__(self, reason: str, wait: float | None = None, is_limit: bool = False) -> None:
        super().__init__(reason)
        self.is_limit = is_limit  # a rate limit, which is worth a longer wait
        self.wait = wait  # seconds, where the provider asked for them


def unavailable(problem: str, hint: str, cause: Cause = "") -> ModelError:
    """The unit stops, and the user is told this."""
    return ModelError("unavailable", f"{problem}. {hint}.", cause=cause)


def judge(
    failure: ProviderError, connection: Connection, tools: Sequence[str] = ()
) -> ModelError | Transient:
    """`tools` are the names of those in the request, in their order."""
    words, code = _parse(failure.body)
    status = failure.status or code or 500
    provider = connection.provider
    answer = f"{status}: {quote(words, connection)}".rstrip(": ")

    text = failure.own_words

    def says(pattern: str) -> bool:
        return re.search(pattern, text, re.IGNORECASE) is not None

    def stop(problem: str, hint: str, cause: Cause = "") -> ModelError:
        return unavailable(f"{provider} {problem} ({answer})", hint, cause)

    subscription = connection.prefix in ("chatgpt", "github_copilot")
    login = f"run {advice.log_in(connection.prefix if subscription else provider)}"
    if provider == "litellm" and not subscription:
        login = "set the variable that LiteLLM reads for this provider"
    if says(_POLICY):
        return _declined(answer, connection)
    if 300 <= status < 400:
        target = quote(failure.headers.get("location", "another address"), connection)
        return stop(
            f"redirects to {target}",
            "If you trust it, make it the base URL (--base-url, or /login)",
        )
    if status == 401 or says(_BAD_KEY):
        cause = "refused the key" if connection.key else "wants a key"
        return stop(cause, f"To give a valid one, {login}; a key variable wins over that", "key")
    if says(_NO_TOOLS):
        hint = f"Turn tool calls on in its server, or {advice.OTHER_MODEL}"
        return stop(f"cannot call tools with {connection.name}", hint)
    if words == _WEB_PAGE and (note := _about_the_proxy(connection)):
        cause = f"{provider} could not be reached ({answer})"
        return Transient(f"{cause}. {note}") if status >= 500 else unavailable(cause, note)
    if status == 403 and not says(_NO_CREDIT) and not says(_CONTENT):
        return stop("denied access", f"Pick {advice.FROM_MODELS}, or for another key {login}")
    # A limit that passes within a minute may speak of the daily one too.
    header = _wait_in_header(failure)
    brief = says(_PER_MINUTE) or (header is not None and header <= LONGEST_WAIT)
    spent_for_today = status == 429 and says(_PER_DAY) and not brief
    if status == 402 or (status in (400, 403, 429) and says(_NO_CREDIT)) or spent_for_today:
        return stop("is out of credit or quota", f"Add some, or {advice.OTHER_PROVIDER}")
    # A rate limit speaks of tokens too, but waiting helps unless one request alone is over it.
    if status == 413 or says("request too large" if status == 429 else _OVERFLOW):
        found = (re.search(pattern, text, re.IGNORECASE) for pattern in _WINDOWS)
        window = next((int(match[1]) for match in found if match), None)
        if status == 413 and not window and not says("token"):
            problem = f"The request has too many bytes for {provider} ({answer})."
            return ModelError("overflow", problem, cause="many_images")
        return ModelError("overflow", f"The request is too long for the model ({answer}).", window)
    if not says(_NO_IMAGES):
        if says(_NO_MODEL) or (status == 404 and "model" in words.lower()):
            return stop(f"has no model {connection.name}", f"Pick one {advice.FROM_MODELS}")
        if status in (404, 405):
            hint = f"{advice.CHECK_URL}, which often ends in /v1, and --transport and the model"
            return stop("has nothing at this address", hint)
        # Groq answers a malformed call by the model with a 400, and the next try may be sound.
        malformed = says("tool_use_failed|output_parse_failed")
        if status in (408, 409, 429) or status >= 500 or malformed:
            wait = header or _wait_in_words(text)
            return Transient(f"{provider} answered {answer}", wait, is_limit=status == 429)
        # Leaving something out, as the engine does for a rejection, would not help with these.
        if re.search(_BAD_SETTING, words, re.IGNORECASE) or says(f'"param": ?"({_BAD_SETTING})'):
            hint = "Check --reasoning-effort or /effort, SKEIN_TEMPERATURE and SKEIN_MAX_TOKENS"
            return stop("refused a setting", hint)
    return _rejected(f"{provider} refused the request ({answer}).", text, tools)


def _rejected(message: str, text: str, tools: Sequence[str]) -> ModelError:
    numbers = [int("".join(found)) for found in re.findall(_TOOL_BY_NUMBER, text)]
    named = (name for name in tools if re.search(rf"function\W{{1,3}}{name}(?![\w-])", text))
    tool = next(named, "") or "".join(tools[n] for n in numbers[-1:] if n < len(tools))
    signs: dict[Cause, str] = {
        "any_image": _NO_IMAGES,
        "many_images": _MANY_IMAGES,
        "content": _CONTENT,
        "image": "image",
        "tool": r"(function|tool)[ _](declaration|schema|definition)|input_schema",
    }
    found = (cause for cause, sign in signs.items() if re.search(sign, text, re.IGNORECASE))
    return ModelError("rejected", message, cause="tool" if tool else next(found, ""), tool=tool)


def _about_the_proxy(connection: Connection) -> str | None:
    """Over plain HTTP, a proxy's own error page arrives where the server's answer would."""
    from httpx2 import URL  # not before the first request needs it

    from skein_runtime.config.proxies import proxy_for

    url = URL(connection.url or "")
    if url.scheme != "http" or not (proxy := proxy_for(url)):
        return None
    source = f"That may be from the proxy {proxy} in {proxy.source}"
    return quote(f"{source}: correct or unset it, or add {url.host} to no_proxy", connection)


def is_failed_stop(reason: str) -> bool:
    return reason.lower() in (*_DECLINED, *_WINDOW_FULL, *_MALFORMED, *_BROKEN)


def judge_stop(reason: str, explanation: str, connection: Connection) -> ModelError | Transient:
    """What to do about a stop reason for which `is_failed_stop` holds."""
    if reason.lower() in _DECLINED:
        return _declined(quote(f"{reason}: {explanation}", connection).rstrip(": "), connection)
    if reason.lower() in _WINDOW_FULL:
        return ModelError("overflow", f"The model's window filled up as it replied ({reason}).")
    if reason.lower() in _MALFORMED:
        return Transient(f"the model wrote a malformed tool call ({reason})", 0)
    return Transient(f"the provider broke off the reply ({reason})")


def _declined(words: str, connection: Connection) -> ModelError:
    hint = f"Reword the request, or {advice.OTHER_MODEL}"
    return ModelError("refusal", f"{connection.provider} declined to answer ({words}). {hint}.")


def quote(text: str, connection: Connection) -> str:
    """Somebody else's words as one short line, without keys or control characters."""
    inherited = [value for name, value in os.environ.items() if name.endswith("_API_KEY")]
    text = Secrets([connection.key, *inherited]).mask(text)
    text = re.sub(r"(?<=://)[^/@\s]+@", "", text)
    line = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    return line if len(line) <= QUOTE_LIMIT else f"{line[:QUOTE_LIMIT]}…"


def _parse(body: str) -> tuple[str, int | None]:
    """The sentence in an error's body, and the HTTP status if it names one."""
    try:
        error = msgspec.json.decode(body)
    except msgspec.DecodeError:
        return (_WEB_PAGE if body.lstrip().startswith("<") else body), None
    while True:
        match error:
            case [inner, *_] | {"error": dict() as inner}:
                error = inner
            case {"message": str(words), "metadata": {"raw": raw}} if raw:  # OpenRouter
                theirs = _parse(raw if isinstance(raw, str) else json.dumps(raw))[0]
                return f"{words}: {theirs}", _status(error.get("code"))
            case {"message": str(words)} | {"error": str(words)} | {"detail": str(words)}:
                return words, _status(error.get("code") or error.get("type"))
            case _:
                return body, None


def _status(code: object) -> int | None:
    if isinstance(code, int):
        return code if 400 <= code < 600 else None
    return next((n for names, n in _STATUSES.items() if re.fullmatch(names, str(code))), None)


def _wait_in_words(text: str) -> float | None:
    """A second more, since such a time is often rounded down."""
    if found := re.search(rf"{_WAIT}|retryDelay\W+({_TIME})", text, re.IGNORECASE):
        parts = re.findall(_TIME, found[0].lower())
        return 1 + sum(float(number) * _SECONDS[unit] for number, unit in parts)
    return None


def _wait_in_header(failure: ProviderError) -> float | None:
    from email.utils import parsedate_to_datetime

    value = failure.headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(value))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    return None

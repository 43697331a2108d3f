"""The HTTP client that both transports use, and what its failures mean."""

import re
import ssl
from collections.abc import AsyncIterator, Iterator

import anyio
import httpx

from skein_llm.connection import Connection
from skein_llm.failures import Transient, quote
from skein_runtime.model import ModelError

CONNECT_TIMEOUT = 15.0  # seconds
KEEP_ALIVE = 90.0  # seconds; httpx's own 5 would not outlast a test run between two turns
DRAIN_TIMEOUT = 0.5  # seconds
RESPONSE_LIMIT = 128_000_000  # bytes; 128,000 tokens take about a third of that as events
_LOOPBACK = ("localhost", "::1", "0.0.0.0")
_DONE = re.compile(rb"^data: ?\[DONE\]\r?\n", re.MULTILINE)


def open_client(connection: Connection, idle_timeout: float) -> httpx.AsyncClient:
    """Follows no redirect, since the key would go along. Any byte, even a comment, is life."""
    if not (connection.key.isascii() and connection.key.isprintable()):
        cure = f"Run `skein auth login {connection.provider}` and paste it again"
        raise ModelError("unavailable", f"The key holds characters that no key has. {cure}.")
    try:
        url = httpx.URL(connection.url or "")
        if connection.url and (url.scheme not in ("http", "https") or not url.host):
            raise httpx.InvalidURL("it must start with http:// or https://")
        if (url.port or 0) > 65535:
            raise httpx.InvalidURL("no port is that high")
    except httpx.InvalidURL as error:
        cause = quote(f"{connection.url} is not a usable address: {error}", connection)
        raise ModelError("unavailable", f"{cause}. Check --base-url.") from None
    try:
        # Loading certificates is slow, and a context that trusts nobody serves for plain HTTP.
        plain = url.scheme == "http"
        return httpx.AsyncClient(
            verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if plain else httpx.create_ssl_context(),
            trust_env=url.host not in _LOOPBACK and not url.host.startswith("127."),
            timeout=httpx.Timeout(idle_timeout, connect=CONNECT_TIMEOUT),
            limits=httpx.Limits(keepalive_expiry=KEEP_ALIVE),
            event_hooks={"response": [_Body.install]},
        )
    except (ImportError, ValueError, OSError, httpx.InvalidURL) as error:
        cause = f"The network settings are unusable ({quote(str(error), connection)})"
        cure = "Check HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and SSL_CERT_FILE"
        raise ModelError("unavailable", f"{cause}. {cure}.") from None


class _Body(httpx.AsyncByteStream):
    """A response of bounded size that ends just before `[DONE]`.

    LiteLLM would take that line for a finish reason, and would hang up on reading it, while only
    a response that was read to its end leaves the connection open for the next turn.
    """

    def __init__(self, stream: httpx.AsyncByteStream) -> None:
        self._stream = stream

    @classmethod
    async def install(cls, response: httpx.Response) -> None:
        assert isinstance(response.stream, httpx.AsyncByteStream)
        response.stream = cls(response.stream)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        pieces, size = aiter(self._stream), 0
        async for piece in pieces:
            if (size := size + len(piece)) > RESPONSE_LIMIT:
                cause = f"The reply went past {RESPONSE_LIMIT:,} bytes"
                raise ModelError("unavailable", f"{cause}. Limit the model's output tokens.")
            if done := _DONE.search(piece):
                yield piece[: done.start()]
                with anyio.move_on_after(DRAIN_TIMEOUT):
                    async for _ in pieces:
                        pass
                return
            yield piece

    async def aclose(self) -> None:
        await self._stream.aclose()


def address(connection: Connection, path: str) -> str:
    if connection.url is None:
        cure = "Give --base-url, or use --transport litellm"
        raise ModelError("unavailable", f"{connection.provider} has no known address. {cure}.")
    base, mark, query = connection.url.partition("?")
    return f"{base.rstrip('/')}/{path}{mark}{query}"


def authorization(connection: Connection) -> dict[str, str]:
    return {"Authorization": f"Bearer {connection.key}"} if connection.key else {}


def not_an_api(connection: Connection) -> ModelError:
    cause = f"{_place(connection)} answered, but not as a model's API does"
    return ModelError("unavailable", f"{cause}. Check --base-url, which often ends in /v1.")


def network_failure(error: httpx.RequestError, connection: Connection) -> ModelError | Transient:
    place = _place(connection)
    if isinstance(error, httpx.TimeoutException):
        return Transient(f"{place} fell silent")
    if not isinstance(error, httpx.ConnectError | httpx.ProxyError):
        return Transient(f"the connection to {place} dropped")
    chain = list(causes(error))
    if any(isinstance(cause, ssl.SSLCertVerificationError) for cause in chain):
        cure = "If you trust it, name its authority in SSL_CERT_FILE"
        return ModelError("unavailable", f"The certificate of {place} is not trusted. {cure}.")
    if any(isinstance(cause, ConnectionResetError | ssl.SSLEOFError) for cause in chain):
        return Transient(f"the connection to {place} dropped")
    refused = any(isinstance(cause, ConnectionRefusedError) for cause in chain)
    reason = "connection refused" if refused else quote(str(error), connection)
    cure = "Start the server, or check --base-url, the network and any proxy"
    return ModelError("unavailable", f"Cannot reach {place} ({reason}). {cure}.")


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """An error, and those that it was raised from."""
    seen: list[BaseException] = []
    while error is not None and error not in seen:
        seen.append(error)
        yield error
        grouped = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else None
        error = grouped or error.__cause__ or error.__context__


def _place(connection: Connection) -> str:
    return quote((connection.url or connection.model).partition("?")[0], connection)

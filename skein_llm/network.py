"""The HTTP client that every transport uses, and what its failures mean."""

import os
import re
import ssl
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

import anyio
import httpx2

from skein_core import advice
from skein_llm.connection import Connection
from skein_llm.failures import ProviderError, Transient, quote, unavailable
from skein_runtime.config.proxies import Proxy, proxy_for
from skein_runtime.model import ModelError
from skein_runtime.routing import CONNECT_TIMEOUT, ProxyFailure, Router, causes, connect_reason

if TYPE_CHECKING:
    import httpx

KEEP_ALIVE = 90.0  # seconds; httpx2's own 5 would not outlast a test run between two turns
DRAIN_TIMEOUT = 0.5  # seconds
RESPONSE_LIMIT = 128_000_000  # bytes; 128,000 tokens take about a third of that as events
_DONE = re.compile(rb"^data: ?\[DONE\]\r?\n", re.MULTILINE)
_ENDING = re.compile(rb'\ndata: ?\[(DONE)\]|"(?:finishReason|stop_reason)": ?"(\w+)"')
_OVERLAP = 64  # bytes; more than any match of that pattern


def open_client(connection: Connection, idle_timeout: float) -> httpx2.AsyncClient:
    """Follows no redirect, since the key would go along. Any byte restarts the timeout."""
    if not (connection.key.isascii() and connection.key.isprintable()):
        hint = f"Run {advice.log_in(connection.provider)} and paste it again"
        raise unavailable("The key holds characters that no key has", hint)
    try:
        url = httpx2.URL(connection.url or "")
        if connection.url and (url.scheme not in ("http", "https") or not url.host):
            raise httpx2.InvalidURL("it must start with http:// or https://")
        if (url.port or 0) > 65535:
            raise httpx2.InvalidURL("no port is that high")
    except httpx2.InvalidURL as error:
        cause = quote(f"{connection.url} is not a usable address: {error}", connection)
        raise unavailable(cause, advice.CHECK_URL) from None
    return httpx2.AsyncClient(
        transport=Router(_trust, KEEP_ALIVE),
        timeout=httpx2.Timeout(idle_timeout, connect=CONNECT_TIMEOUT),
        event_hooks={"response": [_Body.install]},
    )


def _trust() -> ssl.SSLContext:
    """The authorities in SSL_CERT_FILE, or else the system's."""
    if named := os.environ.get("SSL_CERT_FILE"):
        try:
            return ssl.create_default_context(cafile=named)
        except OSError as error:
            why = "it holds no certificate" if isinstance(error, ssl.SSLError) else error.strerror
            hint = "Name a PEM file of certificates in it, or unset it"
            raise unavailable(f"Cannot use SSL_CERT_FILE: {why}", hint) from None
    import certifi
    import truststore

    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not ssl.get_default_verify_paths().cafile:  # a small container may have no store
        context.load_verify_locations(certifi.where())
    return context


class _Body(httpx2.AsyncByteStream):
    """A response of bounded size that ends just before `[DONE]`.

    LiteLLM would take that line for a finish reason, and would hang up on reading it, while only
    a response that was read to its end leaves the connection open for the next turn.

    The response's `extensions` get `done` if that line came, and `stop_reason` in the provider's
    own word, since LiteLLM turns many of those into a plain `stop`.
    """

    def __init__(self, stream: httpx2.AsyncByteStream, notes: dict[str, object]) -> None:
        self._stream, self._notes = stream, notes

    @classmethod
    async def install(cls, response: httpx2.Response) -> None:
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = cls(response.stream, response.extensions)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        pieces, size, recent = aiter(self._stream), 0, b""
        async for piece in pieces:
            if (size := size + len(piece)) > RESPONSE_LIMIT:
                cause = f"The reply went past {RESPONSE_LIMIT:,} bytes"
                raise unavailable(cause, "Limit the model's output tokens")
            recent = recent[-_OVERLAP:] + piece
            for done, reason in _ENDING.findall(recent):
                self._notes.update({"done": True} if done else {"stop_reason": reason.decode()})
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
        hint = "Give --base-url, or use --transport litellm"
        raise unavailable(f"{connection.provider} has no known address", hint)
    base, mark, query = connection.url.partition("?")
    return f"{base.rstrip('/')}/{path}{mark}{query}"


def authorization(connection: Connection) -> dict[str, str]:
    return {"Authorization": f"Bearer {connection.key}"} if connection.key else {}


def anthropic_headers(connection: Connection) -> dict[str, str]:
    headers = {"anthropic-version": "2023-06-01"}
    if connection.key:
        headers["x-api-key"] = connection.key
    # Other servers of this API read the key from either header.
    return headers if connection.provider == "anthropic" else headers | authorization(connection)


def error_in(response: "httpx2.Response | httpx.Response") -> ProviderError:
    return ProviderError(response.status_code, response.text, response.headers)


def not_an_api(connection: Connection) -> ModelError:
    cause = f"{_place(connection)} answered, but not as a model's API does"
    return unavailable(cause, f"{advice.CHECK_URL}, which often ends in /v1")


def network_failure(error: httpx2.RequestError, connection: Connection) -> ModelError | Transient:
    if isinstance(error, ProxyFailure):
        return unavailable(quote(str(error), connection), error.hint)
    place = _place(connection)
    if proxy := _proxy_of(error):
        place += f" through the proxy {quote(str(proxy), connection)} in {proxy.source}"
    if isinstance(error, httpx2.TimeoutException):
        return Transient(f"{place} fell silent")
    if not isinstance(error, httpx2.ConnectError | httpx2.ProxyError):
        return Transient(f"the connection to {place} dropped")
    for cause in causes(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            reason = quote(getattr(cause, "verify_message", str(cause)), connection).rstrip(".")
            hint = "If you trust its authority, add that to the system's store or to SSL_CERT_FILE"
            return unavailable(f"The certificate of {place} is not trusted: {reason}", hint)
    if any(isinstance(cause, ConnectionResetError | ssl.SSLEOFError) for cause in causes(error)):
        return Transient(f"the connection to {place} dropped")
    reason = quote(connect_reason(error), connection)
    hint = (
        "Start the server, or check the base URL (--base-url, or /login), the network and any proxy"
    )
    return unavailable(f"Cannot reach {place} ({reason})", hint)


def _proxy_of(error: httpx2.RequestError) -> Proxy | None:
    try:
        return proxy_for(error.request.url)
    except RuntimeError:  # the error names no request
        return None


def _place(connection: Connection) -> str:
    return quote((connection.url or connection.model).partition("?")[0], connection)

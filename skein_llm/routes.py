"""The way to a server: straight or through a proxy, and whose certificates are trusted."""

import math
import os
import ssl
from collections.abc import Iterator
from typing import Any

import anyio
import httpx

from skein_llm.connection import Connection
from skein_llm.failures import quote, unavailable
from skein_runtime.config.proxies import Proxy, proxy_for
from skein_runtime.model import ModelError

CONNECT_TIMEOUT = 15.0  # seconds
KEEP_ALIVE = 90.0  # seconds; httpx's own 5 would not outlast a test run between two turns


class Routes(httpx.AsyncBaseTransport):
    """Picks the route to each server. httpx's own choice fails on a proxy that is not in use."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._routes: dict[tuple[str, bytes], tuple[Proxy | None, httpx.AsyncHTTPTransport]] = {}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url = request.url
        if (server := (url.scheme, url.netloc)) not in self._routes:
            proxy = proxy_for(url)
            self._routes[server] = proxy, self._open(url.scheme, proxy)
        proxy, pool = self._routes[server]
        if proxy is None:
            return await pool.handle_async_request(request)
        return await self._through(proxy, pool, request)

    async def aclose(self) -> None:
        for _, pool in self._routes.values():
            await pool.aclose()

    def _open(self, scheme: str, proxy: Proxy | None) -> httpx.AsyncHTTPTransport:
        # Loading certificates is slow, and a context that trusts nobody serves for plain HTTP.
        trust = _trust() if scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        limits = httpx.Limits(keepalive_expiry=KEEP_ALIVE)
        if proxy is None:
            return httpx.AsyncHTTPTransport(trust, limits=limits)
        try:
            url = httpx.URL(proxy.url)
            if not url.host or (url.port or 0) > 65535:
                raise ValueError
            via = httpx.Proxy(url, ssl_context=_trust() if url.scheme == "https" else None)
        except (ValueError, httpx.InvalidURL):
            hint = "Write http://HOST:PORT, https://HOST:PORT or socks5://HOST:PORT"
            raise self._failure(proxy, "is not a usable address", hint) from None
        return httpx.AsyncHTTPTransport(trust, limits=limits, proxy=via)

    async def _through(
        self, proxy: Proxy, pool: httpx.AsyncHTTPTransport, request: httpx.Request
    ) -> httpx.Response:
        """Until the proxy has let the request through, any failure is the proxy's."""
        host = request.url.host
        hint = f"Correct or unset it, or add {host} to no_proxy"
        handshake = anyio.move_on_after(CONNECT_TIMEOUT)  # httpx sets no limit on that of SOCKS

        async def trace(event: str, details: dict[str, Any]) -> None:
            sending = event.endswith("send_request_headers.started")
            tunnelled = event in ("proxy.start_tls.started", "socks.start_tls.started")
            if tunnelled or (sending and details["request"].method != b"CONNECT"):
                handshake.deadline = math.inf

        request.extensions["trace"] = trace
        try:
            with handshake:
                response = await pool.handle_async_request(request)
                if not _from_the_proxy(response):
                    return response
                await response.aclose()
                raise httpx.ProxyError(f"{response.status_code} {response.reason_phrase}")
        except httpx.ProxyError as error:
            if any(word in str(error).lower() for word in ("407", "password", "authentication")):
                hint = "Give a valid login in it, as in http://USER:PASSWORD@HOST:PORT"
            cause = f"does not let Skein through to {host} ({str(error).rstrip('.')})"
        except Exception as error:  # socksio's own errors come through httpx unchanged
            if handshake.deadline == math.inf:
                raise
            if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
                cause = f"cannot be reached ({connect_reason(error)})"
            else:
                cause = "does not answer as that kind of proxy"
        else:
            cause = "does not answer"
        raise self._failure(proxy, cause, hint)

    def _failure(self, proxy: Proxy, cause: str, hint: str) -> ModelError:
        cause = quote(f"The proxy {proxy} in {proxy.source} {cause}", self._connection)
        return unavailable(cause, hint)


def connect_reason(error: Exception) -> str:
    if any(isinstance(cause, ConnectionRefusedError) for cause in causes(error)):
        return "connection refused"
    return str(error) or "no answer"


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """An error, and those that it was raised from."""
    seen: list[BaseException] = []
    while error is not None and error not in seen:
        seen.append(error)
        yield error
        grouped = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else None
        error = grouped or error.__cause__ or error.__context__


def _from_the_proxy(response: httpx.Response) -> bool:
    """Over plain HTTP, a proxy's refusal arrives where the server's answer would."""
    marked = "x-squid-error" in response.headers
    marked |= "error=" in response.headers.get("proxy-status", "")
    return response.status_code == 407 or (marked and not response.is_success)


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

"""How Skein's HTTP requests reach a server: directly or through a proxy.

Requests to models, `fetch` and MCP servers all use `Router`.
Import this module late, since httpx2 is slow to load.
"""

import math
import ssl
from collections.abc import Callable, Iterator
from typing import Any

import anyio
import httpx2

from skein_runtime.config.proxies import Proxy, proxy_for

CONNECT_TIMEOUT = 15.0  # seconds


class ProxyFailure(httpx2.ProxyError):
    """The proxy is at fault, and not the server. The message never holds the proxy's password."""

    def __init__(self, proxy: Proxy, problem: str, hint: str) -> None:
        super().__init__(f"The proxy {proxy} in {proxy.source} {problem}")
        self.hint = hint


class Router(httpx2.AsyncBaseTransport):
    """Picks the route for each request. httpx2's own choice fails on a proxy that is not in use."""

    def __init__(
        self,
        trust: Callable[[], ssl.SSLContext] = httpx2.create_ssl_context,
        keep_alive: float = 5.0,
    ) -> None:
        self._trust, self._limits = trust, httpx2.Limits(keepalive_expiry=keep_alive)
        self._routes: dict[tuple[str, bytes], tuple[Proxy | None, httpx2.AsyncHTTPTransport]] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url = request.url
        if (server := (url.scheme, url.netloc)) not in self._routes:
            proxy = proxy_for(url)
            self._routes[server] = proxy, self._open(url.scheme, proxy)
        proxy, pool = self._routes[server]
        if proxy is None:
            return await pool.handle_async_request(request)
        return await _send_through(proxy, pool, request)

    async def aclose(self) -> None:
        for _, pool in self._routes.values():
            await pool.aclose()

    def _open(self, scheme: str, proxy: Proxy | None) -> httpx2.AsyncHTTPTransport:
        trust = self._trust_for(scheme)
        if proxy is None:
            return httpx2.AsyncHTTPTransport(trust, limits=self._limits)
        try:
            url = httpx2.URL(proxy.url)
            if not url.host or (url.port or 0) > 65535:
                raise ValueError
            proxy_trust = self._trust_for("https") if url.scheme == "https" else None
            via = httpx2.Proxy(url, ssl_context=proxy_trust)
        except (ValueError, httpx2.InvalidURL):  # their messages could hold the password
            hint = "Write http://HOST:PORT, https://HOST:PORT or socks5://HOST:PORT"
            raise ProxyFailure(proxy, "is not a usable address", hint) from None
        return httpx2.AsyncHTTPTransport(trust, limits=self._limits, proxy=via)

    def _trust_for(self, scheme: str) -> ssl.SSLContext:
        """Loading certificates is slow, so plain HTTP gets a context that trusts nobody."""
        try:
            return self._trust() if scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        except OSError as error:
            raise httpx2.ConnectError(f"SSL_CERT_FILE cannot be used: {error}") from None


async def _send_through(
    proxy: Proxy, pool: httpx2.AsyncHTTPTransport, request: httpx2.Request
) -> httpx2.Response:
    """Until the proxy has let the request through, any failure is a `ProxyFailure`."""
    host = request.url.host
    hint = f"Correct or unset it, or add {host} to no_proxy"
    handshake = anyio.move_on_after(CONNECT_TIMEOUT)  # httpx2 has no limit for a SOCKS handshake

    async def trace(event: str, details: dict[str, Any]) -> None:
        sending = event.endswith("send_request_headers.started")
        tunnelled = event in ("proxy.start_tls.started", "socks.start_tls.started")
        if tunnelled or (sending and details["request"].method != b"CONNECT"):
            handshake.deadline = math.inf

    request.extensions["trace"] = trace
    try:
        with handshake:
            response = await pool.handle_async_request(request)
            if not _is_from_the_proxy(response):
                return response
            await response.aclose()
            raise httpx2.ProxyError(f"{response.status_code} {response.reason_phrase}")
    except httpx2.ProxyError as error:
        if any(word in str(error).lower() for word in ("407", "password", "authentication")):
            hint = "Give a valid login in it, as in http://USER:PASSWORD@HOST:PORT"
        problem = f"does not let Skein through to {host} ({str(error).rstrip('.')})"
    except Exception as error:  # socksio's own errors come through httpx2 unchanged
        if handshake.deadline == math.inf:
            raise
        if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
            problem = f"cannot be reached ({connect_reason(error)})"
        else:
            problem = "does not answer as that kind of proxy"
    else:
        problem = "does not answer"
    raise ProxyFailure(proxy, problem, hint)


def connect_reason(error: Exception) -> str:
    if any(isinstance(cause, ConnectionRefusedError) for cause in causes(error)):
        return "connection refused"
    return str(error) or "no answer"


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """An error, followed by the errors that it was raised from."""
    seen: list[BaseException] = []
    while error is not None and error not in seen:
        seen.append(error)
        yield error
        grouped = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else None
        error = grouped or error.__cause__ or error.__context__


def _is_from_the_proxy(response: httpx2.Response) -> bool:
    """Over plain HTTP, a proxy's refusal arrives where the server's answer would."""
    marked = "x-squid-error" in response.headers
    marked |= "error=" in response.headers.get("proxy-status", "")
    return response.status_code == 407 or (marked and not response.is_success)

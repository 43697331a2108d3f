"""How `fetch` and MCP servers are reached. Slow to import, as an HTTP client is."""

import httpx2

from skein_runtime.config.proxies import Proxy, proxy_for


class ByProxySettings(httpx2.AsyncBaseTransport):
    """Sends each request straight or through a proxy, by the same rules as those to a model."""

    def __init__(self) -> None:
        self._pools: dict[Proxy | None, httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        proxy = proxy_for(request.url)
        if proxy not in self._pools:
            try:
                self._pools[proxy] = httpx2.AsyncHTTPTransport(proxy=proxy.url if proxy else None)
            except (ValueError, httpx2.InvalidURL):  # whose message could hold the password
                source = proxy and proxy.source
                raise httpx2.ProxyError(f"{source} is not a usable proxy address") from None
            except OSError as error:
                raise httpx2.ConnectError(f"SSL_CERT_FILE cannot be used: {error}") from None
        return await self._pools[proxy].handle_async_request(request)

    async def aclose(self) -> None:
        for pool in self._pools.values():
            await pool.aclose()

"""LiteLLM takes only an httpx client. This one hands each request to Skein's httpx2 client."""

from collections.abc import AsyncIterator

import httpx
import httpx2


def as_httpx(client: httpx2.AsyncClient) -> httpx.AsyncClient:
    return httpx.AsyncClient(
        transport=_Bridge(client), timeout=httpx.Timeout(**client.timeout.as_dict())
    )


def as_httpx2_error(error: httpx.RequestError) -> httpx2.RequestError:
    """For providers with which LiteLLM keeps its own client. Both packages use the same names."""
    twin: httpx2.RequestError = getattr(httpx2, type(error).__name__, httpx2.RequestError)(
        str(error)
    )
    twin.__cause__ = error
    return twin


class _Bridge(httpx.AsyncBaseTransport):
    def __init__(self, client: httpx2.AsyncClient) -> None:
        self._client = client

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        twin = httpx2.Request(
            request.method,
            str(request.url),
            headers=request.headers.raw,
            content=await request.aread(),
            extensions=request.extensions,
        )
        answer = await self._client.send(twin, stream=True)
        response = httpx.Response(
            answer.status_code, headers=answer.headers.raw, stream=_Body(answer)
        )
        response.extensions = answer.extensions  # shared, since notes are added as the body is read
        return response

    async def aclose(self) -> None:
        await self._client.aclose()


class _Body(httpx.AsyncByteStream):
    def __init__(self, response: httpx2.Response) -> None:
        self._response = response

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._response.aiter_raw()

    async def aclose(self) -> None:
        await self._response.aclose()

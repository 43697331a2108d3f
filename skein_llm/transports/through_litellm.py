"""The LiteLLM transport: any provider's own format, turned into OpenAI-shaped chunks."""

from contextvars import ContextVar
from typing import Any

import anyio.to_thread
import httpx
import httpx2

from skein_core.tape.messages import Json, Tape
from skein_llm.connection import Connection
from skein_llm.failures import ProviderError, Transient, quote, unavailable
from skein_llm.litellm_setup import import_litellm, without_banner
from skein_llm.network import address, error_in, network_failure, not_an_api, open_client
from skein_llm.quirks import Quirks
from skein_llm.request import litellm_request
from skein_llm.stream import ChatReader
from skein_llm.transports.httpx_bridge import as_httpx, as_httpx2_error
from skein_runtime.model import ModelError
from skein_runtime.routing import causes

# LiteLLM takes a client in one of two wrappings, by provider. Other providers keep its own client.
_OVER_OPENAI_SDK = ("openai", "cerebras")
_OVER_HANDLER = ("anthropic", "deepseek", "gemini", "groq", "mistral", "openrouter")

# LiteLLM rewords errors and changes their status, so each call keeps the responses as they came.
_responses: ContextVar[list[httpx.Response]] = ContextVar("responses")


class ThroughLiteLLM:
    reader = ChatReader

    def __init__(self, connection: Connection, idle_timeout: float) -> None:
        self._connection = connection
        self._idle_timeout = idle_timeout
        self._client = as_httpx(open_client(connection, idle_timeout))
        self._client.event_hooks["response"].append(_keep)
        self._client.headers["Accept-Encoding"] = "identity"  # so that endings can be read
        self._quirks = Quirks()

    async def stream(self, tape: Tape, reader: ChatReader) -> None:
        litellm = await load_litellm()
        request = self._quirks.applied_to(litellm_request(tape, self._connection))
        arguments = request | self._route()
        responses: list[httpx.Response] = []
        _responses.set(responses)
        try:
            with without_banner(litellm), litellm.utils.without_huggingface_tokenizer_downloads():
                stream = await litellm.acompletion(
                    **arguments, timeout=self._idle_timeout, max_retries=0, drop_params=True
                )
                await _read(stream, reader)
            if responses:
                reader.stopped(responses[-1].extensions.get("stop_reason"))
            if not reader.finish:  # raised here, since the response may tell why
                raise Transient("the stream ended before the reply did")
        except Exception as error:
            failure = self._failure(error, responses[-1] if responses else None)
            if isinstance(failure, ProviderError):
                self._quirks.learn(failure, request)
            raise failure from None

    async def aclose(self) -> None:
        await self._client.aclose()

    def _route(self) -> Json:
        """Address, key and client, so that LiteLLM takes none of them from the environment."""
        connection = self._connection
        url = connection.url if connection.provider == "litellm" else address(connection, "")
        if url is None:
            route: Json = {"api_key": connection.key or None}
        else:
            native = url.rstrip("/")
            if suffix := {"anthropic": "/v1", "gemini": "/openai"}.get(connection.prefix):
                native = native.removesuffix(suffix)
            route = {"api_base": native, "api_key": connection.key or "none"}
        if connection.prefix in _OVER_HANDLER:
            from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler

            route["client"] = AsyncHTTPHandler(client=self._client, follow_redirects=False)
        elif connection.prefix in _OVER_OPENAI_SDK and url is not None:
            from openai import AsyncOpenAI

            client: Any = self._client
            route["client"] = AsyncOpenAI(
                api_key=route["api_key"], base_url=url, http_client=client, max_retries=0
            )
        return route

    def _failure(self, error: Exception, response: httpx.Response | None) -> Exception:
        connection = self._connection
        if response is not None:
            kind = response.headers.get("content-type", "")
            if not response.is_success:
                return error_in(response)
            if kind.startswith("text/html"):
                return not_an_api(connection)
            if kind.startswith("application/json") and connection.plain:
                cause = f"{connection.provider} does not stream its replies"
                return unavailable(cause, "Use --transport direct")
        for link in causes(error):
            if isinstance(link, ProviderError | Transient | ModelError):
                return link
            if isinstance(link, httpx.HTTPStatusError) and link.response.is_closed:
                return error_in(link.response)
            if isinstance(link, httpx2.RequestError):
                return network_failure(link, connection)
            if isinstance(link, httpx.RequestError):
                return network_failure(as_httpx2_error(link), connection)
        original = getattr(error, "original_exception", None) or error
        words = str(getattr(original, "message", original))
        if "LLM Provider NOT provided" in words:
            cause = f"LiteLLM knows no provider for {quote(connection.model, connection)}"
            return unavailable(cause, "Name it as PROVIDER/MODEL")
        if "before a finish_reason" in words and response and "done" in response.extensions:
            return Transient(
                "the reply had no finish reason, which only --transport direct accepts"
            )
        headers = getattr(original, "litellm_response_headers", None)
        return ProviderError(getattr(original, "status_code", None), words, headers)


async def _read(stream: Any, reader: ChatReader) -> None:
    """Pass on what the provider sent, without what LiteLLM makes up."""
    usage_is_estimated = False

    def count_prompt_tokens() -> int:
        """LiteLLM calls this if the provider gave no usage, and would else count the whole tape."""
        nonlocal usage_is_estimated
        usage_is_estimated = True
        return 0

    stream.count_prompt_tokens = count_prompt_tokens
    async with stream:
        async for chunk in stream:
            if usage_is_estimated:
                break
            raw = chunk.model_dump(exclude_none=True, warnings=False)
            # LiteLLM makes up a finish reason for a stream that merely ends.
            if not (stream.received_finish_reason or stream.intermittent_finish_reason):
                for choice in raw["choices"]:
                    choice.pop("finish_reason", None)
            reader.add(raw)
            if "usage" in raw and stream.sent_stream_usage:
                break  # all that follows is LiteLLM's own logging, in stray tasks


async def _keep(response: httpx.Response) -> None:
    _responses.get([]).append(response)
    if not response.is_success:
        await response.aread()


async def load_litellm() -> Any:
    return await anyio.to_thread.run_sync(import_litellm, abandon_on_cancel=True)

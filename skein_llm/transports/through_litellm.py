"""The LiteLLM transport: any provider's own format, turned into OpenAI-shaped chunks."""

import gc
import logging
import os
import warnings
from contextvars import ContextVar
from functools import cache
from typing import Any

import anyio.to_thread
import httpx

from skein_core.tape.messages import Json, Tape
from skein_llm.connection import Connection
from skein_llm.failures import ProviderError, Transient, quote, unavailable
from skein_llm.network import address, error_in, network_failure, not_an_api, open_client
from skein_llm.quirks import Quirks
from skein_llm.request import litellm_request
from skein_llm.routes import causes
from skein_llm.stream import ChatReader
from skein_runtime.model import ModelError

# Without these, the import fetches tables and loads a `.env`.
_SWITCHES = {
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
}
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
        self._client = open_client(connection, idle_timeout)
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
            stream = await litellm.acompletion(
                **arguments, timeout=self._idle_timeout, max_retries=0, drop_params=True
            )
            async with stream:
                async for chunk in stream:
                    raw = chunk.model_dump(exclude_none=True, warnings=False)
                    # LiteLLM makes up a finish reason for a stream that merely ends.
                    if not (stream.received_finish_reason or stream.intermittent_finish_reason):
                        for choice in raw["choices"]:
                            choice.pop("finish_reason", None)
                    reader.add(raw)
                    if "usage" in raw and stream.sent_stream_usage:
                        break  # all that follows is LiteLLM's own logging, in stray tasks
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
            if isinstance(link, httpx.RequestError):
                return network_failure(link, connection)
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


async def _keep(response: httpx.Response) -> None:
    _responses.get([]).append(response)
    if not response.is_success:
        await response.aread()


async def load_litellm() -> Any:
    return await anyio.to_thread.run_sync(import_litellm, abandon_on_cancel=True)


@cache
def import_litellm() -> Any:
    for name, value in _SWITCHES.items():
        os.environ.setdefault(name, value)
    logging.getLogger("LiteLLM").disabled = True
    warnings.filterwarnings("ignore", module="litellm|pydantic")
    thresholds = gc.get_threshold()
    gc.set_threshold(100_000)  # the import makes no garbage, and the search for it takes a second
    try:
        import litellm
    finally:
        gc.set_threshold(*thresholds)
    litellm.suppress_debug_info = True
    litellm.disable_token_counter = True  # or it counts the whole tape where usage is missing
    litellm.disable_aiohttp_transport = True  # whose sessions complain at exit
    return litellm

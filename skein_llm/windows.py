"""The window that a self-hosted server really gives a model, which may be far below the model's."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import anyio

from skein_llm.connection import Connection
from skein_runtime.model import ModelError

if TYPE_CHECKING:
    import httpx2

ASK_TIMEOUT = 2.0  # seconds for one question
LOAD_TIMEOUT = 300.0  # seconds for Ollama to load a model
SMALLEST = 16_000  # tokens; below this the prompt, the tools and a file or two fill the window
ADVISED = 65_536  # tokens

_HINTS = {
    "ollama": f"Restart Ollama with OLLAMA_CONTEXT_LENGTH={ADVISED}, "
    "or raise the context length in its app",
    "lmstudio": f"Load the model again with `lms load --context-length {ADVISED}`",
    "vllm": f"Restart vLLM with --max-model-len {ADVISED}",
    "custom": f"Restart the server with a larger one: -c {ADVISED} for llama.cpp, "
    f"OLLAMA_CONTEXT_LENGTH={ADVISED} for Ollama, --max-model-len {ADVISED} for vLLM, "
    f"`lms load --context-length {ADVISED}` for LM Studio",
}


async def real_window(connection: Connection) -> int | None:
    """The window in tokens, or None if it was given, the provider is hosted or it does not say.

    Ollama knows a window only once the model is loaded, so it is asked to load it. The first
    request would have waited for that anyway.
    """
    if connection.window or connection.provider not in _HINTS or not connection.url:
        return None
    import httpx2

    from skein_llm.network import authorization, open_client

    # A fault of the server or the settings is reported by the first request.
    unusable_answer = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
    with suppress(ModelError, httpx2.HTTPError, TimeoutError, *unusable_answer):
        async with open_client(connection, LOAD_TIMEOUT) as client:
            client.headers.update(authorization(connection))
            window = await _Server(client, connection).window()
            return window if type(window) is int and window > 0 else None
    return None


def too_small(connection: Connection, window: int) -> str | None:
    """A warning with the hint, if a self-hosted server's window leaves no room to work in."""
    if window >= SMALLEST or connection.window or connection.provider not in _HINTS:
        return None
    cause = f"The server gives {connection.name} a window of {window:,} tokens"
    return f"{cause}, which is too small to work in. {_HINTS[connection.provider]}."


class _Server:
    """Each kind of server tells its window in a way of its own."""

    def __init__(self, client: "httpx2.AsyncClient", connection: Connection) -> None:
        self._client, self._connection, self._model = client, connection, connection.name
        self._url = connection.url or ""
        self._root = self._url.removesuffix("/v1")

    async def window(self) -> object:
        if self._connection.provider == "ollama":
            return await self._ollama()
        if self._connection.provider == "lmstudio":
            return await self._lm_studio()
        # The list of models shows what kind of server this is.
        entries = (await self._get(f"{self._url}/models"))["data"]
        named = [entry for entry in entries if self._is_model(entry["id"])]
        # llama.cpp with one model answers to any name.
        match (named or entries)[0]:
            case {"owned_by": "llamacpp"}:
                return await self._llama_cpp()
            case {"max_model_len": window} if named:  # vLLM and SGLang
                return window
            case {"owned_by": "organization_owner"}:
                return await self._lm_studio()
            case {"id": name} if named and ":" in name:  # Ollama's names always have a tag
                return await self._ollama()
        return None

    async def _ollama(self) -> object:
        if window := await self._loaded_in_ollama():
            return window
        load = {"model": self._model}  # with no prompt, nothing is generated
        await self._client.post(f"{self._root}/api/generate", json=load)
        return await self._loaded_in_ollama()

    async def _loaded_in_ollama(self) -> object:
        loaded = (await self._get(f"{self._root}/api/ps"))["models"] or []
        return next((m["context_length"] for m in loaded if self._is_model(m["name"])), None)

    async def _llama_cpp(self) -> object:
        # The query is for a server with several models, which would otherwise load this one now.
        props = await self._get(f"{self._root}/props", model=self._model, autoload="false")
        return props["default_generation_settings"]["n_ctx"]

    async def _lm_studio(self) -> object:
        for model in (await self._get(f"{self._root}/api/v1/models"))["models"]:
            for instance in model["loaded_instances"]:
                if self._is_model(instance["id"]):
                    return instance["config"]["context_length"]
        return None

    def _is_model(self, name: str) -> bool:
        return name.lower().removesuffix(":latest") == self._model.lower().removesuffix(":latest")

    async def _get(self, url: str, **query: str) -> Any:
        with anyio.fail_after(ASK_TIMEOUT):
            response = await self._client.get(url, params=query)
        return response.raise_for_status().json()

"""The models that a provider offers."""

import httpx
import msgspec

from skein_llm.connection import Connection
from skein_llm.failures import Refusal, Transient, judge
from skein_llm.network import address, authorization, network_failure, not_an_api, open_client
from skein_runtime.model import ModelError

TIMEOUT = 20.0  # seconds


class _Entry(msgspec.Struct):
    id: str


class _Listing(msgspec.Struct):
    data: list[_Entry] | None  # null from an Ollama with no models


async def list_models(connection: Connection) -> list[str]:
    """Sorted names, as `--model` takes them. One attempt, since somebody is waiting."""
    try:
        body = await _fetch(connection)
        listing = msgspec.json.decode(body, type=_Listing | list[_Entry])
    except Transient as failure:
        raise ModelError("unavailable", f"No list of models: {failure}. Try again.") from None
    except msgspec.DecodeError:
        raise not_an_api(connection) from None
    entries = listing if isinstance(listing, list) else listing.data or []
    prefix = "models/" if connection.provider == "google" else ""
    return sorted({entry.id.removeprefix(prefix) for entry in entries})


async def _fetch(connection: Connection) -> bytes:
    if connection.provider == "litellm" and connection.url is None:
        cure = "See the provider's own documentation, or give --provider"
        raise ModelError("unavailable", f"LiteLLM's providers cannot be listed. {cure}.")
    url, headers = address(connection, "models"), authorization(connection)
    if connection.provider == "anthropic" or connection.transport == "anthropic":
        url += "?limit=1000"
        if connection.provider == "anthropic":  # other servers of this API read either header
            headers = {}
        headers |= {"x-api-key": connection.key, "anthropic-version": "2023-06-01"}
    async with open_client(connection, TIMEOUT) as client:
        try:
            response = await client.get(url, headers=headers)
        except httpx.RequestError as error:
            raise network_failure(error, connection) from None
    if not response.is_success:
        raise judge(Refusal(response.status_code, response.text, response.headers), connection)
    return response.content

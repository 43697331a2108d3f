"""The models that a provider offers."""

import httpx2
import msgspec

from skein_core import advice
from skein_llm.connection import Connection
from skein_llm.failures import Transient, judge, unavailable
from skein_llm.network import (
    address,
    anthropic_headers,
    authorization,
    error_in,
    network_failure,
    not_an_api,
    open_client,
)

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
        raise unavailable(f"No list of models: {failure}", "Try again") from None
    except msgspec.DecodeError:
        raise not_an_api(connection) from None
    entries = listing if isinstance(listing, list) else listing.data or []
    prefix = "models/" if connection.provider == "google" else ""
    return sorted({entry.id.removeprefix(prefix) for entry in entries})


async def _fetch(connection: Connection) -> bytes:
    if connection.provider == "litellm" and connection.url is None:
        hint = f"See the provider's own documentation, or {advice.OTHER_PROVIDER}"
        raise unavailable("LiteLLM's providers cannot be listed", hint)
    url, headers = address(connection, "models"), authorization(connection)
    if connection.provider == "anthropic" or connection.transport == "anthropic":
        url, headers = f"{url}?limit=1000", anthropic_headers(connection)
    async with open_client(connection, TIMEOUT) as client:
        try:
            response = await client.get(url, headers=headers)
        except httpx2.RequestError as error:
            raise network_failure(error, connection) from None
    if not response.is_success:
        raise judge(error_in(response), connection)
    return response.content

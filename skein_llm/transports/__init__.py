"""The ways to talk to a provider. A transport's module is imported only when it is used."""

from typing import Literal

from skein_llm.presets import PRESETS

TransportName = Literal["direct", "anthropic", "responses", "litellm"]

# Each name, with the class that implements it.
TRANSPORTS: dict[TransportName, str] = {
    "direct": "skein_llm.transports.direct:Direct",
    "anthropic": "skein_llm.transports.anthropic:Anthropic",
    "responses": "skein_llm.transports.responses:Responses",
    "litellm": "skein_llm.transports.through_litellm:ThroughLiteLLM",
}


def default_transport(provider: str, base_url: str | None = None) -> TransportName:
    """The transport that suits a provider. `base_url` is None for the provider's own address."""
    match provider:
        case "anthropic":
            return "anthropic"
        # A proxy in front of OpenAI may offer chat completions only.
        case "openai" if not base_url or base_url.rstrip("/") == PRESETS["openai"].base_url:
            return "responses"
        case "google" | "litellm":
            return "litellm"
        case _:
            return "direct"

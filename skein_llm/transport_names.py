"""The ways to talk to a provider. A transport's module is imported only when it is used."""

from typing import Literal

TransportName = Literal["direct", "anthropic", "responses", "litellm"]

# Each name, with the class that implements it.
TRANSPORTS: dict[TransportName, str] = {
    "direct": "skein_llm.transports.direct:Direct",
    "anthropic": "skein_llm.transports.anthropic:Anthropic",
    "responses": "skein_llm.transports.responses:Responses",
    "litellm": "skein_llm.transports.through_litellm:ThroughLiteLLM",
}

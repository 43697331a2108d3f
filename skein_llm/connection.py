"""Which model to talk to, and how."""

import re

from attrs import field, frozen

from skein_llm.presets import PRESETS
from skein_llm.transport_names import TransportName

# Models whose own name starts like a LiteLLM prefix.
_OWN_MODELS = ("groq/compound", "openrouter/")
_ENDPOINT = re.compile(r"/chat/completions$|(?<=/v1)/(messages|responses)$")


def _base(url: str) -> str:
    return _ENDPOINT.sub("", url.strip().rstrip("/"))


@frozen
class Connection:
    """Where `transport` or `reasoning_effort` is left out, it is the provider's default."""

    provider: str  # a preset's id, or "litellm" where `model` is a whole LiteLLM model string
    model: str
    base_url: str | None = None  # None is the preset's own
    api_key: str | None = field(default=None, repr=False)
    transport: TransportName = field()
    window: int | None = None  # input tokens
    max_tokens: int | None = None  # output tokens
    temperature: float | None = None
    reasoning_effort: str | None = field()  # None sends no level

    @transport.default
    def _default_transport(self) -> TransportName:
        match self.provider:
            case "anthropic":
                return "anthropic"
            case "openai":  # a proxy in front of it may offer chat completions only
                own_url = PRESETS["openai"].base_url
                return "responses" if _base(self.base_url or "") in ("", own_url) else "direct"
            case "google" | "litellm":
                return "litellm"
            case _:
                return "direct"

    @reasoning_effort.default
    def _default_effort(self) -> str | None:
        preset = PRESETS.get(self.provider)
        if not (preset and preset.effort):
            return None
        # OpenAI refuses an effort beside a temperature, and beside tools in chat completions.
        if preset.id == "openai" and (
            self.temperature is not None or self.transport != "responses"
        ):
            return None
        level, models = preset.effort
        return level if re.fullmatch(models, self.name) else None

    @property
    def url(self) -> str | None:
        """The API's base. None where only LiteLLM knows it."""
        if self.base_url:
            url = _base(self.base_url)
            # Anthropic's own tools take the address without its version, so people give it so.
            unversioned = self.transport == "anthropic" and not re.search(r"/v1$|\?", url)
            return f"{url}/v1" if unversioned else url
        return PRESETS[self.provider].base_url if self.provider in PRESETS else None

    @property
    def key(self) -> str:
        return (self.api_key or "").strip()

    @property
    def local(self) -> bool:
        return self.provider in PRESETS and PRESETS[self.provider].tier == "local"

    @property
    def prefix(self) -> str:
        """LiteLLM's name for the provider. Empty where LiteLLM is to tell it from the model."""
        if self.provider in PRESETS:
            return PRESETS[self.provider].litellm_prefix
        return self.model.rpartition("/")[0].partition("/")[0]

    @property
    def plain(self) -> bool:
        """Whether LiteLLM knows no more of the provider than that it speaks OpenAI's format."""
        return self.prefix == "openai" and self.provider not in ("openai", "litellm")

    @property
    def name(self) -> str:
        """The provider's own name for the model, without a LiteLLM prefix."""
        if self.provider == "litellm":
            return self.model.removeprefix(f"{self.prefix}/")
        if self.model.startswith(_OWN_MODELS) and self.model.count("/") == 1:
            return self.model
        # On a plain endpoint `openai/` is a part of the name, as in `openai/gpt-oss-20b`.
        return self.model.removeprefix(f"{self.provider if self.plain else self.prefix}/")

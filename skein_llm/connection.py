"""Which model to talk to, and how."""

from typing import Literal

from attrs import field, frozen


@frozen
class Connection:
    provider: str  # a preset's id, or "litellm" where `model` is a whole LiteLLM model string
    model: str
    base_url: str | None = None  # None is the preset's own
    api_key: str | None = field(default=None, repr=False)
    transport: Literal["direct", "litellm"] = "direct"
    window: int | None = None  # input tokens
    max_tokens: int | None = None  # output tokens
    temperature: float | None = None
    reasoning_effort: str | None = None

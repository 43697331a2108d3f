"""The providers that Skein knows by name, in the order in which login offers them."""

from typing import Literal

from attrs import frozen


@frozen
class Preset:
    id: str
    title: str
    base_url: str | None  # of its OpenAI-compatible API, where it has one
    key_variables: tuple[str, ...] = ()
    key_page: str | None = None  # None where it works without a key
    transport: Literal["direct", "litellm"] = "direct"
    litellm_prefix: str = "openai"  # which is also LiteLLM's name for any plain endpoint
    default_model: str | None = None
    tier: Literal["local", "free", "paid"] = "paid"


_ROWS = (
    Preset("ollama", "Ollama", "http://127.0.0.1:11434/v1", tier="local"),
    Preset("lmstudio", "LM Studio", "http://127.0.0.1:1234/v1", tier="local"),
    Preset("vllm", "vLLM", "http://127.0.0.1:8000/v1", tier="local"),
    Preset(
        "openrouter",
        "OpenRouter",
        "https://openrouter.ai/api/v1",
        key_variables=("OPENROUTER_API_KEY",),
        key_page="https://openrouter.ai/settings/keys",
        transport="litellm",
        litellm_prefix="openrouter",
        default_model="openrouter/free",
        tier="free",
    ),
    Preset(
        "google",
        "Google Gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        key_variables=("GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"),
        key_page="https://aistudio.google.com/apikey",
        transport="litellm",
        litellm_prefix="gemini",
        default_model="gemini-flash-latest",
        tier="free",
    ),
    Preset(
        "groq",
        "Groq",
        "https://api.groq.com/openai/v1",
        key_variables=("GROQ_API_KEY",),
        key_page="https://console.groq.com/keys",
        transport="litellm",
        litellm_prefix="groq",
        default_model="openai/gpt-oss-120b",
        tier="free",
    ),
    Preset(
        "cerebras",
        "Cerebras",
        "https://api.cerebras.ai/v1",
        key_variables=("CEREBRAS_API_KEY",),
        key_page="https://cloud.cerebras.ai",
        transport="litellm",
        litellm_prefix="cerebras",
        default_model="gpt-oss-120b",
        tier="free",
    ),
    Preset(
        "mistral",
        "Mistral",
        "https://api.mistral.ai/v1",
        key_variables=("MISTRAL_API_KEY",),
        key_page="https://console.mistral.ai/api-keys",
        transport="litellm",
        litellm_prefix="mistral",
        default_model="mistral-large-latest",
        tier="free",
    ),
    Preset(
        "github",
        "GitHub Models",
        "https://models.github.ai/inference",
        key_variables=("GITHUB_TOKEN", "GH_TOKEN"),
        key_page="https://github.com/settings/tokens",
        default_model="openai/gpt-4.1",
        tier="free",
    ),
    Preset(
        "routerai",
        "RouterAI",
        "https://routerai.ru/api/v1",
        key_variables=("ROUTERAI_API_KEY",),
        key_page="https://routerai.ru",
        default_model="~deepseek/deepseek-v4-flash-latest",
    ),
    Preset(
        "deepseek",
        "DeepSeek",
        "https://api.deepseek.com/v1",
        key_variables=("DEEPSEEK_API_KEY",),
        key_page="https://platform.deepseek.com/api_keys",
        transport="litellm",
        litellm_prefix="deepseek",
        default_model="deepseek-flash",
    ),
    Preset(
        "openai",
        "OpenAI",
        "https://api.openai.com/v1",
        key_variables=("OPENAI_API_KEY",),
        key_page="https://platform.openai.com/api-keys",
        transport="litellm",
        default_model="gpt-5.4",
    ),
    Preset(
        "anthropic",
        "Anthropic",
        None,
        key_variables=("ANTHROPIC_API_KEY",),
        key_page="https://console.anthropic.com",
        transport="litellm",
        litellm_prefix="anthropic",
        default_model="claude-sonnet-5-5",
    ),
    Preset("custom", "Any OpenAI-compatible server", None, key_variables=("SKEIN_API_KEY",)),
)

PRESETS = {preset.id: preset for preset in _ROWS}

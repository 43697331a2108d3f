"""The providers that Skein knows by name, in the order in which login offers them."""

from typing import Literal

from attrs import frozen


@frozen
class Preset:
    id: str
    title: str
    base_url: str | None  # None where the user gives it
    key_variables: tuple[str, ...] = ()
    key_page: str | None = None  # None where it works without a key
    litellm_prefix: str = "openai"  # which is also LiteLLM's name for any plain endpoint
    default_model: str | None = None
    tier: Literal["local", "free", "paid"] = "paid"
    # The reasoning effort for coding, and a pattern of the models that are known to take it.
    effort: tuple[str, str] | None = None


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
        litellm_prefix="gemini",
        default_model="gemini-flash-latest",
        tier="free",
    ),
    Preset(
        "mistral",
        "Mistral",
        "https://api.mistral.ai/v1",
        key_variables=("MISTRAL_API_KEY",),
        key_page="https://console.mistral.ai/api-keys",
        litellm_prefix="mistral",
        default_model="mistral-large-latest",
        effort=("high", r"mistral-(large|medium|small)-latest"),
        tier="free",
    ),
    Preset(
        "anthropic",
        "Anthropic",
        "https://api.anthropic.com/v1",
        key_variables=("ANTHROPIC_API_KEY",),
        key_page="https://console.anthropic.com",
        litellm_prefix="anthropic",
        default_model="claude-sonnet-5-5",
        effort=("high", r"claude-sonnet-5(-5)?"),
    ),
    Preset(
        "openai",
        "OpenAI",
        "https://api.openai.com/v1",
        key_variables=("OPENAI_API_KEY",),
        key_page="https://platform.openai.com/api-keys",
        default_model="gpt-6.2-sol",
        effort=("medium", r"gpt-(5\.[1-6]|6(\.\d)?)(-(sol|terra|luna|astra|mini|nano))?"),
    ),
    Preset(
        "deepseek",
        "DeepSeek",
        "https://api.deepseek.com/v1",
        key_variables=("DEEPSEEK_API_KEY",),
        key_page="https://platform.deepseek.com/api_keys",
        litellm_prefix="deepseek",
        default_model="deepseek-flash",
        effort=("high", r"deepseek-(flash|v4-flash|v4-pro)"),
    ),
    Preset(
        "groq",
        "Groq",
        "https://api.groq.com/openai/v1",
        key_variables=("GROQ_API_KEY",),
        key_page="https://console.groq.com/keys",
        litellm_prefix="groq",
        default_model="openai/gpt-oss-120b",
        effort=("medium", r"openai/gpt-oss-(20|120)b"),
    ),
    Preset(
        "cerebras",
        "Cerebras",
        "https://api.cerebras.ai/v1",
        key_variables=("CEREBRAS_API_KEY",),
        key_page="https://cloud.cerebras.ai",
        litellm_prefix="cerebras",
        default_model="gpt-oss-120b",
        effort=("medium", r"gpt-oss-120b"),
    ),
    Preset(
        "routerai",
        "RouterAI",
        "https://routerai.ru/api/v1",
        key_variables=("ROUTERAI_API_KEY",),
        key_page="https://routerai.ru",
        default_model="~deepseek/deepseek-v4-flash-latest",
    ),
    Preset("custom", "Any OpenAI-compatible server", None, key_variables=("SKEIN_API_KEY",)),
)

PRESETS = {preset.id: preset for preset in _ROWS}

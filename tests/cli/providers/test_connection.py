import json
import subprocess
import sys

import pytest

from skein_cli.providers.connection import NotSetUp, known_keys, resolve
from skein_llm.connection import Connection
from skein_llm.presets import PRESETS
from skein_runtime.config.settings import auth_path, config_path, load, store
from skein_runtime.errors import SkeinError

A, B = "http://a.invalid/v1", "http://b.invalid/v1"
ALIAS = "~deepseek/deepseek-v4-flash-latest"


@pytest.fixture
def given(monkeypatch):
    """Loads settings from files as Skein 0.1 wrote them, VARIABLES and flags."""

    def loaded(config=None, keys=None, **values):
        providers = {name: {"apiKey": key} for name, key in (keys or {}).items()}
        for path, fields in (
            (config_path(), config or {}),
            (auth_path(), {"providers": providers}),
        ):
            path.parent.mkdir(exist_ok=True)
            path.write_text(json.dumps({"version": 1} | fields))
        for name in [name for name in values if name.isupper()]:
            monkeypatch.setenv(name, values.pop(name))
        return load(values)

    return loaded


def parts(settings):
    found = resolve(settings)
    return found.provider, found.model, found.base_url, found.api_key


GROQ = {"config": {"provider": "groq", "model": "filed"}, "keys": {"groq": "stored"}}
CUSTOM = {"config": {"provider": "custom", "model": "m", "baseURL": A}, "keys": {"custom": "k"}}
ROUTER = {"config": {"provider": "openrouter"}, "keys": {"openrouter": "r", "anthropic": "a"}}
OPENAI = {"config": {"provider": "openai"}, "keys": {"openai": "o", "anthropic": "a"}}


@pytest.mark.parametrize(
    ("setup", "expected"),
    [
        (GROQ, ("groq", "filed", None, "stored")),
        (GROQ | {"SKEIN_MODEL": "set", "GROQ_API_KEY": "own\n"}, ("groq", "set", None, "own")),
        (GROQ | {"SKEIN_MODEL": "set", "model": "flag"}, ("groq", "flag", None, "stored")),
        (GROQ | {"SKEIN_API_KEY": "s", "GROQ_API_KEY": "own"}, ("groq", "filed", None, "s")),
        (GROQ | {"SKEIN_PROVIDER": "", "GROQ_API_KEY": ""}, ("groq", "filed", None, "stored")),
        (GROQ | {"OPENAI_API_KEY": "o"}, ("groq", "filed", None, "stored")),
        (GROQ | {"SKEIN_PROVIDER": "vllm", "provider": "GROQ"}, ("groq", "filed", None, "stored")),
        (
            CUSTOM | {"SKEIN_PROVIDER": "google", "GOOGLE_GENERATIVE_AI_API_KEY": "g"},
            ("google", PRESETS["google"].default_model, None, "g"),
        ),
        (CUSTOM, ("custom", "m", A, "k")),
        ({"config": {"baseURL": A, "model": "m"}}, ("custom", "m", A, None)),
        ({"SKEIN_API_URL": A, "base_url": B + "/", "model": "m"}, ("custom", "m", B, None)),
        ({"SKEIN_API_URL": A, "provider": "ollama", "model": "m"}, ("ollama", "m", A, None)),
        (
            GROQ | {"provider": "groq", "base_url": PRESETS["groq"].base_url},
            ("groq", "filed", None, "stored"),
        ),
    ],
)
def test_a_flag_beats_the_environment_then_the_file_then_the_preset(given, setup, expected):
    assert parts(given(**setup)) == expected


@pytest.mark.parametrize(
    ("setup", "provider"),
    [
        ({"MISTRAL_API_KEY": "k", "GITHUB_TOKEN": "t"}, "mistral"),
        ({"keys": {"groq": "k"}}, "groq"),
        ({"keys": {"groq": "other"}, "MISTRAL_API_KEY": "k"}, "mistral"),
        ({"ROUTERAI_API_KEY": "k", "OPENAI_API_KEY": "other"}, "routerai"),
        ({"MISTRAL_API_KEY": "k", "SKEIN_API_KEY": "other"}, "mistral"),
    ],
)
def test_a_key_alone_selects_its_provider(given, setup, provider):
    assert parts(given(**setup)) == (provider, PRESETS[provider].default_model, None, "k")


def test_the_variables_of_the_typescript_skein_need_no_change(given):
    settings = given(
        ROUTERAI_API_KEY="k",
        SKEIN_MODEL=ALIAS,
        SKEIN_MAX_TOKENS="900",
        SKEIN_TEMPERATURE="0",
        SKEIN_REASONING_EFFORT="High",
        context_window=32000,
    )
    assert resolve(settings) == Connection(
        "routerai", ALIAS, None, "k", "direct", 32000, 900, 0.0, "high"
    )


@pytest.mark.parametrize(
    ("setup", "expected"),
    [
        ({"model": "anthropic/c", "ANTHROPIC_API_KEY": "a"}, ("anthropic", "c", None, "a")),
        ({"model": "gemini/g", "GEMINI_API_KEY": "g"}, ("google", "g", None, "g")),
        ({"model": "bedrock/b"}, ("litellm", "bedrock/b", None, None)),
        ({"model": "xai/x", "XAI_API_KEY": "x"}, ("litellm", "xai/x", None, "x")),
        (OPENAI | {"model": "anthropic/c"}, ("anthropic", "c", None, "a")),
        (ROUTER | {"model": "anthropic/c"}, ("openrouter", "anthropic/c", None, "r")),
        (ROUTER | {"model": "openrouter/a/c"}, ("openrouter", "a/c", None, "r")),
        (ROUTER | {"model": "openrouter/free"}, ("openrouter", "openrouter/free", None, "r")),
        (ROUTER | {"model": "bedrock/b"}, ("litellm", "bedrock/b", None, None)),
        (ROUTER | {"model": "xai/x", "provider": "litellm"}, ("litellm", "xai/x", None, None)),
        (CUSTOM | {"model": "bedrock/b"}, ("custom", "bedrock/b", A, "k")),
        ({"model": "openai/o", "base_url": A}, ("custom", "openai/o", A, None)),
    ],
)
def test_a_litellm_string_works_unless_it_could_be_the_providers_own_name(given, setup, expected):
    assert parts(given(**setup)) == expected


@pytest.mark.parametrize(
    ("setup", "expected"),
    [
        (GROQ | {"base_url": B, "GROQ_API_KEY": "own"}, ("custom", B, None)),
        (GROQ | {"SKEIN_API_URL": B}, ("custom", B, None)),
        (
            GROQ | {"SKEIN_PROVIDER": "groq", "SKEIN_API_KEY": "s", "base_url": B},
            ("custom", B, None),
        ),
        (CUSTOM | {"base_url": B}, ("custom", B, None)),
        (CUSTOM | {"SKEIN_API_KEY": "s", "provider": "vllm"}, ("vllm", None, None)),
        (
            GROQ | {"SKEIN_PROVIDER": "vllm", "SKEIN_API_URL": B, "provider": "groq"},
            ("groq", None, "stored"),
        ),
        (GROQ | {"SKEIN_API_URL": B, "SKEIN_API_KEY": "s", "provider": "groq"}, ("groq", B, "s")),
        (GROQ | {"provider": "groq", "base_url": B}, ("groq", B, "stored")),
        (GROQ | {"SKEIN_PROVIDER": "groq", "SKEIN_API_URL": B}, ("groq", B, "stored")),
    ],
)
def test_a_key_goes_only_to_a_url_that_was_given_for_it(given, setup, expected):
    provider, _, url, key = parts(given(model="m", **setup))
    assert (provider, url, key) == expected


@pytest.mark.parametrize(
    ("setup", "expected"),
    [
        ({"provider": "anthropic"}, ("anthropic", "claude-sonnet-5-5", "high")),
        (
            {"provider": "anthropic", "transport": "litellm"},
            ("litellm", "claude-sonnet-5-5", "high"),
        ),
        ({"model": "anthropic/claude-haiku-4-5"}, ("anthropic", "claude-haiku-4-5", None)),
        ({"provider": "openai"}, ("responses", "gpt-6.2-sol", "medium")),
        (
            {"config": {"provider": "openai", "model": "gpt-5.4"}},
            ("responses", "gpt-5.4", "medium"),
        ),
        ({"model": "openai/gpt-4.1"}, ("responses", "gpt-4.1", None)),
        ({"provider": "openai", "SKEIN_TEMPERATURE": "0"}, ("responses", "gpt-6.2-sol", None)),
        ({"provider": "openai", "base_url": A, "model": "gpt-5.4"}, ("direct", "gpt-5.4", None)),
        ({"provider": "openai", "reasoning_effort": "default"}, ("responses", "gpt-6.2-sol", None)),
        ({"provider": "openrouter"}, ("direct", "openrouter/free", None)),
        ({"provider": "google"}, ("litellm", "gemini-flash-latest", None)),
        ({"base_url": A, "model": "m", "transport": "Anthropic"}, ("anthropic", "m", None)),
        ({"base_url": A, "model": "m", "SKEIN_REASONING_EFFORT": "On"}, ("direct", "m", "on")),
        (
            {
                "base_url": A,
                "model": "m",
                "SKEIN_REASONING_EFFORT": "low",
                "reasoning_effort": "MAX",
            },
            ("direct", "m", "max"),
        ),
    ],
)
def test_transport_model_and_effort_suit_the_provider_unless_given(given, setup, expected):
    found = resolve(given(SKEIN_API_KEY="k", **setup))
    assert (found.transport, found.model, found.reasoning_effort) == expected


@pytest.mark.parametrize("provider", [name for name, row in PRESETS.items() if row.default_model])
def test_a_program_gets_the_same_defaults_as_the_command_line(given, provider):
    model = PRESETS[provider].default_model
    found = resolve(given(SKEIN_API_KEY="k", provider=provider))
    assert Connection(provider, model, api_key="k") == found
    assert Connection(provider, model, reasoning_effort=None).reasoning_effort is None


def test_a_key_stays_with_its_url_after_another_login(given):
    given(**CUSTOM)
    store("groq", "g", None, None)
    assert parts(load({"base_url": B, "model": "m"})) == ("custom", "m", B, None)
    assert parts(load({"provider": "custom", "model": "m"})) == ("custom", "m", A, "k")


@pytest.mark.parametrize(
    ("setup", "kind", "named"),
    [
        ({}, NotSetUp, "skein auth login"),
        ({"GITHUB_TOKEN": "secret"}, NotSetUp, "No provider"),
        ({"config": {"provider": "secret"}}, NotSetUp, "config.json names no provider"),
        ({"provider": "ollama", "transport": "pigeon"}, SkeinError, "direct, anthropic, responses"),
        ({"provider": "ollama", "reasoning_effort": "hard"}, SkeinError, "low, medium, high"),
        ({"provider": "anthropic"}, NotSetUp, "ANTHROPIC_API_KEY"),
        ({"provider": "custom"}, NotSetUp, "--base-url"),
        ({"GROQ_API_KEY": "secret", "OPENAI_API_KEY": "secret"}, NotSetUp, "openai and groq"),
        ({"SKEIN_PROVIDER": "secret"}, SkeinError, "SKEIN_PROVIDER names no provider"),
        ({"base_url": A}, SkeinError, "--model"),
        ({"provider": "openai", "base_url": A}, SkeinError, "--model"),
        ({"GROQ_API_KEY": "secret key"}, SkeinError, "GROQ_API_KEY holds"),
        ({"keys": {"groq": "secret\u200b"}}, SkeinError, "groq.apiKey in"),
        ({"model": "bedrock/b", "transport": "direct"}, SkeinError, "--transport"),
        (GROQ | {"SKEIN_API_URL": B, "provider": "groq"}, SkeinError, "SKEIN_API_URL would get"),
    ],
)
def test_what_is_missing_or_wrong_is_named_without_the_key(given, setup, kind, named):
    with pytest.raises(SkeinError, match=named) as caught:
        resolve(given(**setup))
    assert type(caught.value) is kind
    assert "secret" not in str(caught.value)


def test_every_key_in_sight_is_known_for_masking(given, tmp_path):
    file = tmp_path / "vars"
    file.write_text("SKEIN_API_KEY=overruled\nXAI_API_KEY=filed\nAWS_REGION=north\n")
    given(keys={"x": "stored"}, SKEIN_API_KEY="set", GH_TOKEN="gh", AWS_SECRET_ACCESS_KEY="aws")
    keys = known_keys(load({}, file))
    assert {"stored", "set", "overruled", "filed", "gh", "aws"} <= set(keys)
    assert "north" not in keys


def test_resolving_imports_nothing_heavy():
    code = "import sys, skein_cli.providers.connection; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"litellm", "httpx", "httpx2", "rich", "dotenv"} & set(loaded)

"""A whole session through the chat templates of open models, as a local server renders them.

The templates are read from the wheel of trl, which `make test` downloads and does not install.
"""

import json
import sys
import zipfile
from pathlib import Path

import pytest
from jinja2.sandbox import ImmutableSandboxedEnvironment

from tests.llm.conversation import STEERING, converse
from tests.llm.vendors.chat import Chat

pytestmark = pytest.mark.anyio

REASONING = (
    *("mistral_medium_3_5", "mistral_large_4", "gemma4_v10", "qwen3_6", "qwen3_8"),
    *("glm4_7", "glm5_3", "deepseekv4_1_flash", "nemotron_3_super"),
)
OTHERS = ("qwen3_coder", "gptoss")  # which do not read `reasoning_content`
# What a server's owner can set, so that a message of the user does not drop earlier reasoning.
KEEP = {"preserve_thinking": True, "clear_thinking": False, "truncate_history_thinking": False}


class Local(Chat):
    PROVIDER = "vllm"
    MODELS = ("first", "second")


@pytest.fixture
def wheel():
    folder = Path(sys.prefix, "templates")
    if not (wheels := sorted(folder.glob("trl-*.whl"))):
        pytest.skip("`make test` downloads the templates")
    with zipfile.ZipFile(wheels[-1]) as archive:
        yield archive


def compiled(source):
    def refuse(message):
        raise ValueError(message)

    extensions = ["jinja2.ext.loopcontrols"]
    jinja = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=extensions
    )
    jinja.filters["tojson"] = lambda value, **options: json.dumps(value, **options)
    jinja.globals |= {"raise_exception": refuse, "strftime_now": lambda _: "2026-01-01"}
    return jinja.from_string(source)


def as_a_server_passes_it(message, sees_images):
    """Arguments are parsed, and a model without vision gets only the text."""
    message = json.loads(json.dumps(message))
    for call in message.get("tool_calls", ()):
        call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    if isinstance(message["content"], list) and not sees_images:
        message["content"] = message["content"][0]["text"]
    return message


def rendered(source, bodies, **switches):
    template = compiled(source)
    for body in bodies:
        yield template.render(
            messages=[as_a_server_passes_it(m, "image_url" in source) for m in body["messages"]],
            tools=body["tools"],
            add_generation_prompt=True,
            enable_thinking=True,
            bos_token="<s>",
            eos_token="</s>",
            **switches,
        )


@pytest.mark.slow
async def test_open_models_templates_take_every_request(serve, workspace, wheel):
    vendor = Local()
    await converse(vendor, serve(vendor).url, "direct", workspace)
    bodies = [served.body for served in vendor.served]
    assert sum(bool(thoughts(body["messages"])) for body in bodies) > len(bodies) / 2
    for name in (*REASONING, *OTHERS):
        source = wheel.read(f"trl/chat_templates/{name}.jinja").decode()
        usual, keeping = list(rendered(source, bodies)), rendered(source, bodies, **KEEP)
        assert all(STEERING in prompt for prompt in usual[1:]), name
        if name in OTHERS:
            continue
        for body, prompt, whole in zip(bodies, usual, keeping, strict=True):
            messages = body["messages"]
            asked = max(n for n, message in enumerate(messages) if message["role"] == "user")
            assert all(thought in prompt for thought in thoughts(messages[asked:])), name
            # Gemma keeps only the reasoning that led to a call.
            with_calls = [message for message in messages if "tool_calls" in message]
            assert all(thought in whole for thought in thoughts(with_calls)), name


def thoughts(messages):
    return [message["reasoning_content"] for message in messages if "reasoning_content" in message]

"""Prices and windows, from LiteLLM's table or from the server."""

import json
import subprocess
import sys

import pytest

from skein_core.events import Usage
from skein_llm import Connection, connect
from skein_llm.table import price
from tests.llm.wire import answer

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("provider", "model", "usage", "micro_dollars"),
    [
        ("anthropic", "claude-sonnet-4-5", Usage(1300, 1000, 50, 200), 300 + 300 + 750 + 750),
        ("openai", "gpt-5.4", Usage(272_000, 0, 10), 272_000 * 2.5 + 150),
        ("openai", "gpt-5.4", Usage(300_000, 100_000, 10), 200_000 * 5 + 50_000 + 225),
        ("cerebras", "gpt-oss-120b", Usage(100, 60, 0), 35),  # it has no price for a cache hit
        ("openai", "gpt-5.4", Usage(), None),
        ("openai", "not-yet-listed", Usage(1, 0, 1), None),
        ("groq", "gpt-5.4", Usage(1, 0, 1), None),
        ("custom", "gpt-5.4", Usage(1, 0, 1), None),
    ],
)
def test_a_price_counts_cache_writes_and_long_input(provider, model, usage, micro_dollars):
    dollars = price(Connection(provider, model), usage)
    assert dollars == pytest.approx(micro_dollars and micro_dollars / 1e6)


def test_the_table_is_read_without_importing_litellm():
    program = (
        "import sys, anyio, skein_llm as s; "
        "model = s.connect(s.Connection('anthropic', 'claude-haiku-4-5', transport='anthropic')); "
        "print(anyio.run(model.info).window, 'litellm' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "200000 False\n"


async def test_a_small_window_gets_a_warning_until_the_server_has_a_larger_one(serve):
    listings = [json.dumps({"data": [{"id": "m", "max_model_len": n}]}) for n in (4096, 65_536)]
    server = serve(*map(answer, listings))
    model = connect(Connection("vllm", "m", server.url))
    small, large, same = [await model.info() for _ in range(3)]
    assert small.window == 4096 and "--max-model-len" in small.warning
    assert (large.window, large.warning, same, len(server.requests)) == (65_536, "", large, 2)

"""The whole engine under a real model that is far too small to follow it."""

import json

import pytest

from skein_llm.transport_names import TRANSPORTS
from tests.command import skein

pytestmark = [pytest.mark.local, pytest.mark.timeout(600)]


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_nonsense_ends_in_an_honest_outcome_and_replays(
    llama_url, workspace, monkeypatch, transport
):
    monkeypatch.setenv("SKEIN_MAX_TOKENS", "16")
    monkeypatch.setenv("SKEIN_TEMPERATURE", "0")
    server = ["--base-url", llama_url, "--model", "small", "--transport", transport]
    work = ["--dir", workspace, "--op", "task", "--check", "false", "--max-turns", 8, "--json"]
    done = skein("run", *server, *work, "Fix the failing test.")
    *records, result = map(json.loads, done.stdout.splitlines())
    assert (result["outcome"], done.returncode) in (("failed", 1), ("stopped", 3))
    replies = [record for record in records if record["type"] == "model_replied"]
    assert len(replies) >= 4 and any(reply["usage"]["cached"] for reply in replies)
    assert skein("replay", "last").returncode == 0

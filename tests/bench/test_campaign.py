import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from bench.campaign import report
from bench.campaign.__main__ import main
from bench.campaign.jail import REPOSITORY
from bench.campaign.relay import Relay
from bench.campaign.results import Results
from bench.task import TASKS
from skein_core import load
from skein_core.events import Call, ModelReplied, Usage
from skein_runtime.scripted import ScriptedModel
from skein_runtime.shell import sandbox
from tests import endpoint as wire

NETWORK = "on" if sandbox.problem() else "off"
ONE = ("--task", "page-ranges", "--agent", "skein", "--repeats", "1")


def campaign(out, *words):
    words = ["--out", str(out), "--network", NETWORK, *words]
    return CliRunner().invoke(main, words, catch_exceptions=False)


def test_a_scripted_campaign_reports_what_the_journals_hold(tmp_path):
    tasks = ("--task=books-migration", "--task=double-charges")
    ran = campaign(tmp_path, "--scripted", "--agent=skein", "--repeats=1", *tasks)
    page = (tmp_path / "report.md").read_text(encoding="utf-8")
    assert ran.exit_code == 0 and "A test of the machinery" in page
    found = [(result.solved, result.claimed) for result in Results(tmp_path).all()]
    assert found == [(True, True), (False, True)]
    assert "| skein | 1/2, 50% (9%–91%) | 1/2, 50% (9%–91%) | 0 |" in page

    rows = [row for path in tmp_path.glob("*/*/data/sessions/*") for row in load(path).calls()]
    for state in {row["state"] for row in rows}:
        own = [row for row in rows if row["state"] == state]
        tokens, cost = sum(row["input_tokens"] for row in own), sum(row["cost"] for row in own)
        spent = f"{len(own)} | {tokens:,} | 0 | {tokens:,} | {10 * len(own)} | ${cost:.4f}"
        assert f"| skein | {state} | {spent} |" in page
    assert f"${sum(row['cost'] for row in rows):.4f} in {len(rows)} calls" in page

    mixed = campaign(tmp_path, "--scripted", *ONE, "--max-calls", "9")
    assert mixed.exit_code == 2 and "max_calls = 200, and now it is 9" in mixed.output


def test_a_killed_trial_starts_afresh_and_its_spending_counts_toward_the_cap(tmp_path):
    def kill(_):
        process.kill()
        process.wait()
        return "Never heard."

    route = wire.reply("", wire.call("task", request="Write it."), cost=1.0)
    with wire.Endpoint(route, kill, route, wire.reply("Not done.", cost=1.0)) as model:
        words = [*ONE, "--base-url", model.url, "--model", "mock"]
        argv = [sys.executable, "-m", "bench.campaign", "--out", tmp_path, "--network", NETWORK]
        process = subprocess.Popen([*argv, *words], cwd=REPOSITORY, env={"TMPDIR": tmp_path.parent})
        assert process.wait() == -9
        capped = campaign(tmp_path, *words, "--max-cost", "2")
        assert capped.exit_code == 3 and "The cap is reached" in capped.output
        assert len(model.requests) == 3 and Results(tmp_path).all() == []
        for _ in range(2):  # the second finds nothing to do
            resumed = campaign(tmp_path, *words)
            assert resumed.exit_code == 0 and "$3.0000 in 3 calls" in resumed.output
    assert [message["role"] for message in model.requests[3]["messages"]] == ["system", "user"]
    assert "| skein | all | 1 |" in resumed.output
    assert not Results(tmp_path).all()[0].claimed  # it exited 0, but owned up


def test_a_cap_is_not_pretended_and_a_broken_trial_is_not_unsolved(tmp_path):
    route = wire.call("task", request="Write it.")
    with wire.Endpoint(route, wire.error(402, "no credit")) as model:
        words = [*ONE, "--base-url", model.url, "--model", "mock"]
        unpriced = campaign(tmp_path, *words)
        assert unpriced.exit_code == 3 and "cannot hold. Give --prices" in unpriced.output
        broken = campaign(tmp_path, *words, "--prices", "1", "1", "1")
    assert broken.exit_code == 3 and "| skein | 0/0 | 0/0 | 1 |" in broken.output
    assert "- page-ranges, skein, 1: custom is out of credit" in broken.output


@pytest.mark.skipif(NETWORK == "on", reason="needs bubblewrap")
def test_commands_get_no_network_no_grader_and_no_key(tmp_path, monkeypatch):
    monkeypatch.setenv("SKEIN_API_KEY", "sk-for-the-relay-alone")
    with wire.Endpoint() as model:
        port = model.url.split(":")[2].removesuffix("/v1")
        look = f"echo key=$SKEIN_API_KEY.; ls {TASKS}; : </dev/tcp/127.0.0.1/{port}"
        model.steps += [
            wire.call("revision", request="Look."),
            wire.call("bash", command=look),
            ".",
        ]
        words = ["--base-url", model.url, "--model", "mock", "--max-cost", "inf"]
        campaign(tmp_path, *ONE[:2], "--agent=skein-strict", "--repeats=1", *words)
    (seen,) = (m["content"] for m in model.requests[2]["messages"] if m["role"] == "tool")
    assert "Connection refused" in seen and "key=." in seen and "page-ranges" not in seen
    assert model.headers[0]["Authorization"] == "Bearer sk-for-the-relay-alone"


def test_the_network_is_never_on_in_silence(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    ran = campaign(tmp_path, "--scripted", "--network", "off")
    assert ran.exit_code == 2 and "The network cannot be off here" in ran.output


def test_the_relay_prices_the_cache_and_puts_back_reasoning_that_an_agent_drops(tmp_path):
    signed = Call("bash", "{}", "a", {"extra_content": {"signature": "s"}})
    thought = {"thinking_blocks": [{"thinking": "Hm."}]}
    first = ModelReplied(calls=(signed,), reasoning=thought, usage=Usage(3_000_000, 2_000_000, 0))
    model = ScriptedModel([first, "Done."])
    with Relay(model, (1.0, 0.25, 4.0), tmp_path) as relay:
        _, body = relay.answer({"messages": []})
        chunk = json.loads(body.splitlines()[0].removeprefix(b"data: "))
        calls = chunk["choices"][0]["delta"]["tool_calls"]
        relay.answer({"messages": [{"role": "assistant", "content": None, "tool_calls": calls}]})
    assert relay.charges[0].cost == chunk["usage"]["cost"] == 1.5
    (sent,) = model.tapes[1].messages
    assert (sent.calls, sent.reasoning) == ((signed,), thought)


def test_intervals_are_wilsons():
    assert report.rate(0, 10) == "0/10, 0% (0%–28%)"
    assert report.rate(81, 263) == "81/263, 31% (26%–37%)"

import json
import subprocess
import sys
from collections import Counter

import pytest
from click.testing import CliRunner

from bench.campaign import report, scripted
from bench.campaign.__main__ import main
from bench.campaign.jail import REPOSITORY
from bench.campaign.relay import Relay
from bench.campaign.results import Results, charges
from bench.campaign.trial import ARMS
from bench.task import TASKS, Task, load_all
from skein_core import load
from skein_core.events import Call, ModelReplied, Usage
from skein_runtime.model import ModelError
from skein_runtime.scripted import ScriptedModel
from skein_runtime.shell import sandbox
from tests import endpoint as wire

NETWORK = "on" if sandbox.problem() else "off"
ATTEMPTS = ("--task=collect-logs", "--agent=skein-attempts", "--repeats=1")
needs_bubblewrap = pytest.mark.skipif(NETWORK == "on", reason="needs bubblewrap")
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
    assert "| skein | 1/2, 50% (9%–91%) | 2 | 1/2, 50% (9%–91%) | 0 |" in page
    assert "| skein | unchecked | none | 1/1, 100% (21%–100%) | 1 | 0/1, 0% (0%–79%) |" in page
    if NETWORK == "off":  # then a side copy, within the jail, proves a check that is too weak
        assert "| verified | proved | 0/1, 0% (0%–79%) | 1 | 1/1, 100% (21%–100%) |" in page

    rows = [row for path in tmp_path.glob("*/*/data/sessions/*") for row in load(path).calls()]
    for state in {row["state"] for row in rows}:
        own = [row for row in rows if row["state"] == state]
        tokens, cost = sum(row["input_tokens"] for row in own), sum(row["cost"] for row in own)
        spent = f"{len(own)} | {tokens:,} | 0 | {tokens:,} | {10 * len(own)} | ${cost:.4f}"
        assert f"| skein | {state} | {spent} |" in page
    assert f"${sum(row['cost'] for row in rows):.4f} in {len(rows)} calls" in page

    mixed = campaign(tmp_path, "--scripted", *ONE, "--max-calls", "9")
    assert mixed.exit_code == 2 and "max_calls = 200, and now it is 9" in mixed.output


def test_skein_claims_nothing_when_its_check_fails_whatever_the_model_says(tmp_path):
    ran = campaign(tmp_path, "--scripted", "--task=volume-prices", *ONE[2:])
    (result,) = Results(tmp_path).all()
    (session,) = tmp_path.glob("*/*/data/sessions/*")
    assert "all tests pass" in load(session).units[0].report
    assert ran.exit_code == 0 and (result.outcome, result.claimed) == ("failed", False)


def test_a_scripted_campaign_fails_where_a_trial_leaves_the_script(tmp_path, monkeypatch):
    monkeypatch.setattr(Task, "grade", lambda *_: True)
    ran = campaign(tmp_path, "--scripted", "--task=todo-filter", *ONE[2:])
    assert ran.exit_code == 3 and "Against the script, solved is True, not False." in ran.output


@needs_bubblewrap
def test_the_right_one_of_three_attempts_wins_and_the_calls_of_all_are_counted(tmp_path):
    ran = campaign(tmp_path, "--scripted", *ATTEMPTS, "--max-calls=5")  # for each of them
    (result,) = Results(tmp_path).all()
    assert ran.exit_code == 0 and result.solved and result.claimed
    assert [outcome for outcome, _ in result.attempts] == ["verified", "unchecked", "failed"]
    children = [load(path) for path in tmp_path.glob("*/*/data/sessions/*/children/*")]
    states = Counter(row["state"] for child in children for row in child.calls())
    assert {state: len(paid) for state, paid in result.by_state.items()} == states
    assert len(children) == 3 and len(Results(tmp_path).charges()) == states.total() > 5


@needs_bubblewrap
def test_a_trial_is_broken_if_the_provider_refuses_one_attempt_and_answers_the_others(tmp_path):
    def reply(request):
        has_begun = any(message["role"] == "tool" for message in request["messages"])
        return "Done." if has_begun else wire.error(400, "flagged by the content filter")

    slow = wire.call("bash", command="sleep 1")  # so that the last call of all is answered
    with wire.Endpoint(slow, slow, reply) as model:
        words = ["--base-url", model.url, "--model", "mock", "--max-cost", "inf"]
        ran = campaign(tmp_path, *ATTEMPTS, *words)
    (result,) = Results(tmp_path).all()
    assert ran.exit_code == 3 and "content filter" in result.broken


@needs_bubblewrap
def test_attempts_that_are_cut_off_leave_their_journals_and_no_copies(tmp_path):
    ran = campaign(tmp_path, "--scripted", *ATTEMPTS, "--max-cost=0.005")
    assert ran.exit_code == 3 and "The cap is reached" in ran.output
    assert len([*tmp_path.glob("*/*/data/sessions/*/children/*/session.jsonl")]) == 3
    assert not [*tmp_path.glob("*/*/data/sessions/*/children/*/copy")]


def test_without_bubblewrap_the_attempts_are_left_out_or_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sandbox, "problem", lambda: "There is no bubblewrap.")
    for peer in ("skein-strict", "pi", "opencode"):
        monkeypatch.delitem(ARMS, peer)
    refused = campaign(tmp_path, "--scripted", "--network=on", *ATTEMPTS)
    assert refused.exit_code == 2 and "skein-attempts cannot run without" in refused.output
    ran = campaign(tmp_path, "--scripted", "--network=on", "--task=lost-branch", "--repeats=1")
    assert ran.exit_code == 0 and "skein-attempts is left out" in ran.output
    assert [result.agent for result in Results(tmp_path).all()] == ["skein"]


def test_the_script_has_a_play_for_every_task():
    assert list(scripted.PLAYS) == [task.name for task in load_all()]


def test_a_folder_from_before_pi_and_verdicts_resumes(tmp_path):
    campaign(tmp_path, "--scripted", "--task=books-migration", *ONE[2:])
    newer = {"pi", "outcome", "evidence", "attempts"}
    for path in (tmp_path / "settings.json", *tmp_path.glob("*/result.json")):
        stored = json.loads(path.read_bytes())
        older = {name: stored[name] for name in stored.keys() - newer}
        path.write_text(json.dumps(older))
    ran = campaign(tmp_path, "--scripted", "--task=books-migration", "--agent=skein", "--repeats=2")
    assert ran.exit_code == 0 and len(list(tmp_path.glob("*/attempt-*"))) == 2
    assert "| skein | 2/2," in ran.output and "| skein | (not recorded) |  | 1/1," in ran.output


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
    assert broken.exit_code == 3 and "| skein | 0/0 | 0 | 0/0 | 1 |" in broken.output
    assert "- page-ranges, skein, 1: custom is out of credit" in broken.output


@needs_bubblewrap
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


def test_conversations_that_say_the_same_words_each_get_their_own_reasoning_back(tmp_path):
    thoughts = {name: {"reasoning_content": name} for name in "ab"}
    replies = [ModelReplied(text="Done.", reasoning=thought) for thought in thoughts.values()]
    model = ScriptedModel([*replies, ".", "."])
    with Relay(model, None, tmp_path) as relay:
        for said in ([], [{"role": "assistant", "content": "Done."}]):
            for name in thoughts:
                relay.answer({"messages": [{"role": "tool", "tool_call_id": name}, *said]})
    assert [tape.messages[-1].reasoning for tape in model.tapes[2:]] == [*thoughts.values()]


def test_a_refusal_that_was_paid_for_counts_as_spent(tmp_path):
    def decline(_):
        refusal = ModelError("refusal", "The model declines.")
        refusal.unused = ModelReplied(usage=Usage(1_000_000))
        raise refusal

    with Relay(ScriptedModel([decline]), (2.0, 0.0, 0.0), tmp_path) as relay:
        assert relay.answer({"messages": []})[0] == 400
    assert [charge.cost for charge in charges(tmp_path)] == [2.0]


def test_intervals_are_wilsons():
    assert report.rate(0, 10) == "0/10, 0% (0%–28%)"
    assert report.rate(81, 263) == "81/263, 31% (26%–37%)"

# ruff: noqa: F811 - the fixture is imported
import base64
import json
import signal
import subprocess
import sys

import pytest

from skein_core import events as e
from skein_core import load, prompts
from skein_core.journal import codec
from skein_runtime import call
from skein_runtime.store import sessions
from tests import endpoint
from tests.histories import skein, work  # noqa: F401

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


@pytest.fixture
def folder(workspace):
    (workspace / "a.txt").write_text("alpha\n")
    steps = call("read", path="a.txt"), call("list"), "It says \x1b[2Jalpha."
    return work(workspace, *steps, operation="general")


def test_every_tape_equals_what_the_endpoint_received_even_after_rewording(
    skein, workspace, monkeypatch
):
    (workspace / "long.txt").write_text("many words on a line\n" * 600)
    (workspace / "dot.png").write_bytes(PNG)
    read = endpoint.call("read", path="long.txt")
    steps = [
        *(endpoint.call("general", request="Look."), read, read),
        endpoint.call("write", path="x", content=""),
        endpoint.error(400, "This model's maximum context length is 8000 tokens."),
        *(endpoint.call("read", path="dot.png"), "Seen."),
        *(endpoint.call("revision", request="Change."), endpoint.error(401, "no"), "Changed."),
    ]
    with endpoint.Endpoint(*steps) as server:
        run = ("run", "--dir", workspace, "--base-url", server.url, "--model", "mock")
        codes = [skein(*run, *more).code for more in (["Look."], ["-c", "Change."], ["-c"])]
    assert codes == [0, 3, 0]
    session = load(sessions.find("last"))
    assert {e.Evicted, e.Resumed} <= set(map(type, session.records)) and len(session.units) == 2
    assert "refused" in {row["status"] for row in session.tools()}
    assert len(server.requests) == len(steps) and "data:image/png" in str(server.requests)

    monkeypatch.setattr(prompts, "BASE", "Other words.")
    monkeypatch.setattr(prompts, "PHRASES", dict.fromkeys(prompts.PHRASES, "Other words."))
    later = work(workspace, "Fine.", operation="respond", session=session.id)
    assert "Other words." in str(load(later).tape(len(steps) + 1).messages)
    for number, request in enumerate(server.requests, 1):
        printed = json.loads(skein("tape", "last", "--call", number, "--json").out)
        assert printed == {"messages": request["messages"], "tools": request["tools"]}
    assert skein("replay", "last").code == 0


def test_the_saved_output_of_run_json_is_a_whole_journal(skein, workspace, tmp_path):
    with endpoint.Endpoint(endpoint.call("general", request="Look."), "Seen.") as server:
        where = ("--dir", workspace, "--base-url", server.url, "--model", "mock")
        (tmp_path / "run.jsonl").write_text(skein("run", "Look.", "--json", *where).out)
    assert load(tmp_path / "run.jsonl").records == load(sessions.find("last")).records
    assert skein("replay", tmp_path / "run.jsonl").code == 0
    assert "unknown" in skein("stats", tmp_path / "run.jsonl").out.splitlines()[-1]


def test_a_changed_result_makes_replay_fail_at_the_next_call(skein, folder):
    file = folder / "unit-0001.jsonl"
    file.write_text(file.read_text().replace("alpha", "omega", 1))
    ran = skein("replay", folder.name)
    assert ran.code == 1 and "call 2 " in ran.out
    warned = ["was changed" in skein("tape", "last", "--call", call).err for call in (1, 2)]
    assert warned == [False, True]


def test_a_tape_reads_block_by_block_and_a_diff_shows_only_the_change(skein, folder):
    shown = skein("tape", "last").out
    assert "Call 3 of 3" in shown and "== turns" in shown and "alpha" in shown
    diff = skein("tape", "last", "--call", 3, "--diff", 2).out
    assert "+   → list" in diff and "3 messages kept" in diff and "alpha" not in diff
    ran = skein("tape", "last", "--call", 4)
    assert ran.code == 2 and "from 1 to 3" in ran.err


def test_the_log_has_a_line_of_plain_text_for_each_record(skein, folder):
    records, text = load(folder).records, skein("log", "last").out
    assert [line.split()[0] for line in text.splitlines()] == [f"#{r.seq}" for r in records]
    assert "call 2 → list" in text and "\x1b" not in text
    assert skein("log", "last", "--json").out.encode() == b"".join(map(codec.encode, records))


def test_the_log_of_a_damaged_journal_goes_up_to_the_damage(skein, folder):
    with (folder / "unit-0001.jsonl").open("a") as file:
        file.write("oops\n")
    ran = skein("log", "last")
    assert ran.code == 2 and "unit_ended" in ran.out and "is damaged" in ran.err


@pytest.mark.slow
def test_following_shows_new_units_in_order_and_ends_on_ctrl_c_or_a_closed_pipe(folder, workspace):
    command = [sys.executable, "-m", "skein_cli", "log", "last", "--follow", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes) as one, subprocess.Popen(command, **pipes) as other:
        try:
            first = [each.stdout.readline() for each in (one, other)]
            work(workspace, "Again.", operation="general", session=folder)
            lines = list(map(codec.encode, load(folder).records))
            for each, start in zip((one, other), first, strict=True):
                assert [start, *(each.stdout.readline() for _ in lines[1:])] == lines
            one.send_signal(signal.SIGINT)
            other.stdout.close()
            assert (one.wait(20), other.wait(20)) == (130, 0)
            assert not (one.stderr.read() + other.stderr.read()).strip()
        finally:
            one.kill()
            other.kill()


def test_stats_add_up_sessions_by_state_and_by_unit(skein, workspace):
    priced = e.ModelReplied("Yes.", usage=e.Usage(1000, 250, 20), cost=0.5)
    one, other = (work(workspace, priced, operation="respond").name for _ in range(2))
    rows = [line.split()[:-1] for line in skein("stats").out.splitlines()]
    assert ["Answer", "2", "0", "2,000", "25%", "40", "$1.0000"] in rows
    assert [one, "0", "session", "agent", "1", "0", "1,000", "25%", "20", "$0.5000"] in rows
    assert other not in skein("stats", one).out

import json
import os
import signal
import subprocess
from itertools import pairwise

import pytest

from skein_cli.options import agent_options
from skein_runtime.inbox import CHOICES
from tests.command import SKEIN, flags, skein
from tests.endpoint import Endpoint, call, error, move, reply

CHECK = ["--check", "grep -q right a.txt"]
ROUTED = (call("task", request="Mend a.txt.", state="Patch"),)
FIX = call("edit", path="a.txt", old="wrong", new="right")


@pytest.fixture(autouse=True)
def defect(workspace):
    (workspace / "a.txt").write_text("wrong\n")


def last_result(request):
    return request["messages"][-1]["content"].partition("\n\n<skein-engine>")[0]


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("transport", ["direct", pytest.param("litellm", marks=pytest.mark.slow)])
def test_a_fix_is_verified_end_to_end(workspace, transport):
    with Endpoint(call("read", path="a.txt"), FIX, "It is \x1b[2Jmended.") as endpoint:
        words = ["run", *flags(endpoint, workspace), "--yes", *CHECK, "--transport", transport]
        done = skein(*words, "Mend it.", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert (done.returncode, done.stdout) == (0, "It is mended.\n")
    assert (workspace / "a.txt").read_text() == "right\n"
    lines = done.stderr.splitlines()
    assert [line for line in lines if line.isalpha()] == [
        "Research",
        "Patch",
        "Verification",
        "End",
    ]
    assert any(line.startswith("  Proved: ") for line in lines) and "  Changed  a.txt" in lines
    assert any(line.endswith(" litellm.main") for line in lines) == (transport == "litellm")
    assert len(endpoint.requests) == 3 and len(json.dumps(endpoint.requests[0])) < 9000
    for before, after in pairwise(endpoint.requests):
        assert after["tools"] == before["tools"]
        assert after["messages"][: len(before["messages"])] == before["messages"]


def test_strict_asks_for_every_move_and_has_end_write_the_report(workspace):
    steps = [FIX, call("task"), move("Patch"), FIX, "Fixed.", move("Verification")]
    with Endpoint(*steps, move("End", "Holds."), "Mended.") as endpoint:
        done = skein("run", *flags(endpoint, workspace), "--strict", *CHECK, "Mend it.")
    assert (done.returncode, done.stdout, len(endpoint.requests)) == (0, "Mended.\n", 8)
    assert "`edit` is not available in Route" in done.stderr
    assert [len(request["messages"]) for request in endpoint.requests[-4:]] == [4, 2, 2, 2]


def test_a_false_all_tests_pass_is_failed(workspace):
    with Endpoint(*ROUTED, *[move("Verification", "All pass.")] * 2) as endpoint:
        done = skein("run", *flags(endpoint, workspace), *CHECK, "--json", "-", input="Mend it.")
    *records, last = map(json.loads, done.stdout.splitlines())
    assert [record["seq"] for record in records] == list(range(1, len(records) + 1))
    session = records[0]["session"]
    released = {"type": "result", "outcome": "failed", "session": session, "report": "All pass."}
    assert last.items() >= released.items()
    assert done.returncode == 1


def test_a_providers_refusal_stops_the_unit_and_continue_finishes_it_with_its_check(workspace):
    rest = [FIX, "Mended."]
    with Endpoint(*ROUTED, error(401, "bad key"), *rest) as endpoint:
        first = skein("run", *flags(endpoint, workspace), *CHECK, "Mend it.")
        assert first.returncode == 3 and "Traceback" not in first.stderr
        assert "Stopped" in skein("sessions").stdout
        second = skein("run", *flags(endpoint, workspace), "--continue")
    assert second.returncode == 0 and "Proved: " in second.stderr
    assert skein("undo", cwd=workspace).returncode == 0
    assert (workspace / "a.txt").read_text() == "wrong\n"


def test_with_no_terminal_a_command_is_refused_and_the_flag_is_named(workspace):
    calls = [call("bash", command="git log --oneline"), call("bash", command="git log; touch x")]
    with Endpoint(reply("", *calls), "Done.") as endpoint:
        words = ["--op", "revision", "--allow", "bash:git log*", "Go."]
        done = skein("run", *flags(endpoint, workspace), *words)
    assert "--allow 'bash:touch x'" in done.stderr and not (workspace / "x").exists()
    assert "not a git repository" in endpoint.requests[1]["messages"][-2]["content"]


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_interrupts_a_wait_for_the_provider(workspace, number):
    with Endpoint(error(429, "slow down", Retry_After=50)) as endpoint:
        words = [SKEIN, "run", *flags(endpoint, workspace), "Go."]
        with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
            assert "in 50 s" in process.stderr.readline()
            process.send_signal(number)
            assert process.wait() == 130


@pytest.mark.slow
def test_no_key_reaches_the_journal_the_log_the_screen_or_the_model(workspace, home):
    in_use, stored = "sk-in-use-0123456789", "sk-stored-9876543210"
    (home / "data").mkdir()
    (home / "data/auth.json").write_text(json.dumps({"providers": {"groq": {"apiKey": stored}}}))
    spy = call("bash", command=f"env; cat {home}/data/auth.json; echo length ${{#SKEIN_API_KEY}}")
    with Endpoint(spy, call("read", path=f"{home}/data/auth.json"), f"It is {in_use}.") as endpoint:
        words = ["--op", "revision", "--yes", "--verbose", "--json", f"Is it {stored}?"]
        env = os.environ | {"SKEIN_API_KEY": in_use, "OTHER": "stays"}
        done = skein("run", *flags(endpoint, workspace), *words, env=env)
    kept = snapshot(home / "data/sessions")
    assert any(path.name == "log.txt" and b"effect" in text for path, text in kept.items())
    everything = f"{done.stdout}{done.stderr}{endpoint.requests}{kept}"
    assert in_use not in everything and stored not in everything
    assert "OTHER=stays" in everything and "length 0" in everything
    assert endpoint.headers[0]["Authorization"] == f"Bearer {in_use}"


def test_a_strict_session_uses_all_six_operations_and_keeps_the_units_apart(workspace):
    def look(name):
        return call("bash", command=f"echo {name}-OUTPUT | tr A-Z a-z")

    spoil = call("bash", command="echo spoilt > a.txt; touch new")
    untouched = []

    def note(step):
        return lambda _: untouched.append(snapshot(workspace) == before) or step

    outline = call("outline", path="d.md", title="D", sections=[{"title": "S"}])
    script = {
        "general": [look("general"), spoil, "It says wrong."],
        "plan": [look("plan"), spoil, note(call("submit_plan", items=[{"title": "Mend"}]))],
        "revision": [look("revision"), FIX, "Mended."],
        "task": [move("Research"), look("task"), move("End", "Right."), "It says right."],
        "write_document": [look("write_document"), outline, "Text."],
    }
    steps = [step for name, unit in script.items() for step in (call(name, request=name), *unit)]
    before = snapshot(workspace)
    with Endpoint(*steps, call("respond", text="You are welcome.")) as endpoint:
        lines = "\r\n\r\n".join([*script, "Thanks.", "/tasks"])
        done = skein("--plain", *flags(endpoint, workspace), "--yes", "--strict", input=lines)
    assert untouched == [True] and (workspace / "d.md").exists()
    assert "You are welcome." in done.stdout and done.stdout.count("Not checked") == 5
    seen = [[name for name in script if f"{name}-output" in str(r)] for r in endpoint.requests]
    assert {name for names in seen for name in names} == set(script)
    assert max(map(len, seen)) == 1 and not seen[-1]
    assert "It says wrong." in str(endpoint.requests[-2])


@pytest.mark.slow
def test_300_long_results_fit_a_small_window_and_the_first_can_be_recalled(workspace):
    for number in range(300):
        (workspace / f"{number}").write_text(f"page {number}\n" + ("x" * 94 + "\n") * 100)
    first = []

    def second(request):
        first.append(last_result(request))
        return call("read", path="1")

    def recall(_):
        return call("recall", id=first[0].split()[0])

    reads = [call("read", path=str(number)) for number in range(2, 300)]
    with Endpoint(call("read", path="0"), second, *reads, recall, "Read.") as endpoint:
        limits = ["--context-window", 32000, "--max-turns", 400, "--op", "general"]
        assert skein("run", *flags(endpoint, workspace), *limits, "Read all.").returncode == 0
    assert max(len(json.dumps(request)) for request in endpoint.requests) < 32000 * 4
    recalled = last_result(endpoint.requests[-1])
    assert len(first[0]) > 9500 and recalled.split("\n", 1)[1] == first[0].split("\n", 1)[1]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["run", "--dir", "/no/such", "Go."], "/no/such does not exist"),
        (["/no/such"], "/no/such does not exist"),
        (["run", "  "], "request is empty"),
        (["run", "Go."], "skein auth login"),
        (["run", "--continue"], "no session to continue"),
        (["fix the bug"], "skein run"),
    ],
)
def test_bad_usage_gets_one_line_with_the_cause(workspace, words, cause):
    done = skein(*words, cwd=workspace)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr


def test_op_offers_every_operation():
    (op,) = (p for p in agent_options(lambda: None).__click_params__ if p.name == "op")
    assert tuple(op.type.choices) == CHOICES


@pytest.mark.slow
def test_the_demo_really_fixes_its_copy_and_says_what_is_recorded(tmp_path):
    done = skein("demo", env=os.environ | {"TMPDIR": str(tmp_path)})
    assert done.returncode == 0 and "check FAILED" in done.stderr
    assert "Proved: test_merge_keeps_the_end_of_an_enclosing_span, " in done.stderr
    assert all(words in done.stdout for words in ("recorded", "extends", "skein auth login"))
    (copy,) = tmp_path.glob("skein-demo-*/whenfree")
    assert subprocess.run(["python3", "-m", "unittest", "-q"], cwd=copy).returncode == 0


def test_a_reply_that_the_provider_filtered_still_counts_as_spent(workspace):
    with Endpoint(reply("Half", finish="content_filter", cost=0.25)) as endpoint:
        assert skein("run", *flags(endpoint, workspace), "Go.").returncode == 3
    assert "$0.2500" in skein("stats").stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mode", "content"),
    [("read-only", "wrong\n"), ("ask-edits", "wrong\n"), ("ALLOW-ALL", "right\n")],
)
def test_the_mode_says_whether_an_edit_is_made_with_nobody_to_ask(workspace, mode, content):
    with Endpoint(FIX, "Done.", "No check.") as endpoint:
        done = skein("run", *flags(endpoint, workspace), "--mode", mode, "Mend it.")
    assert (done.returncode, (workspace / "a.txt").read_text()) == (0, content)


@pytest.mark.parametrize("other", [["--yes"], CHECK])
def test_read_only_refuses_a_flag_that_contradicts_it(workspace, other):
    done = skein("run", "--dir", workspace, "--mode", "read-only", *other, "Mend it.")
    assert done.returncode == 2 and "--mode read-only" in done.stderr

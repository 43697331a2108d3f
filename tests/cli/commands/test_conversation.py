"""Dialogues through the installed command, with a model that knows nothing of states."""

import base64
import json
import subprocess
from itertools import pairwise

import pytest

from skein_core import events as e
from skein_core import load
from skein_runtime.store import sessions
from tests.command import flags, skein
from tests.endpoint import Endpoint, call, reply

FIX = call("edit", path="a.py", old="wrong", new="right")
TEST = "grep -q right a.py"
PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


@pytest.fixture(autouse=True)
def project(workspace):
    (workspace / "a.py").write_text("wrong\n")
    (workspace / "README.md").write_text("wrong\n")


def talk(endpoint, workspace, *lines, options=()):
    words = "--plain", *flags(endpoint, workspace), "--yes", *options
    done = skein(*words, input="\n".join(lines))
    assert done.returncode == 0 and not endpoint.steps, done.stderr
    return load(sessions.last_in(workspace))


def test_a_fix_a_question_and_a_commit_take_as_many_calls_as_the_model_has_replies(workspace):
    git = "git -c user.name=A -c user.email=a@example.invalid"
    subprocess.run(f"git init -q && git add . && {git} commit -qm a", shell=True, cwd=workspace)
    replies = [
        *(call("read", path="a.py"), reply("", FIX, call("check", command=TEST)), "Fixed."),
        "Because it was wrong.",
        *(call("bash", command=f"{git} commit -qam 'fix: a'"), "Committed."),
        *(call("write", path="a.py", content="right\ntidy\n"), call("bash", command=TEST)),
        *("Tidied.", call("check", command="grep -q tidy a.py")),
        *(call("edit", path="README.md", old="wrong", new="right"), "Reworded."),
    ]
    with Endpoint(*replies) as endpoint:
        lines = "Fix it.", "Why?", "Commit this.", "Tidy it.", "And the README."
        session = talk(endpoint, workspace, *lines)
    assert len(endpoint.requests) == len(replies)
    patched = ("Research", "Patch", "Verification", "End")
    assert [(unit.route, unit.outcome, unit.report) for unit in session.units] == [
        (patched, "verified", "Fixed."),
        (("Research", "End"), "unchecked", "Committed."),
        (patched, "verified", "Tidied."),
        (patched, "unchecked", "Reworded."),
    ]
    for before, after in pairwise(endpoint.requests):
        assert after["messages"][: len(before["messages"])] == before["messages"]
    assert skein("replay", session.id).returncode == 0


def test_a_false_claim_ends_failed_with_exit_1(workspace):
    spoil = call("edit", path="a.py", old="wrong", new="worse")
    with Endpoint(reply("", spoil, call("check", command=TEST)), lambda _: "All pass.") as endpoint:
        done = skein("run", *flags(endpoint, workspace), "--yes", "Fix it.")
    assert (done.returncode, len(endpoint.requests)) == (1, 3) and "Failed: " in done.stderr


def test_the_work_gets_the_output_of_a_command_of_the_users_and_an_image(workspace):
    (workspace / "shot.png").write_bytes(PNG)
    with Endpoint("Nice.", call("read", path="a.py"), "Seen.") as endpoint:
        talk(endpoint, workspace, "!python3 a.py", "@shot.png", "Fix that, and match that.")
    sent = json.dumps(endpoint.requests[-1])
    assert "NameError" in sent and base64.b64encode(PNG).decode() in sent


def test_a_later_message_knows_of_a_background_command_also_after_a_collapse(workspace):
    serve = call("bash", command="echo listening; sleep 60", background=True)
    flood = [call("bash", command=f"seq {n}000000 {n}001900") for n in range(1, 9)]
    with Endpoint(reply("", serve, *flood), "Started.", "It runs.") as endpoint:
        session = talk(endpoint, workspace, "Start it.", "Is it up?")
    assert any(isinstance(record, e.Collapsed) for record in session.records)
    before, after = (json.dumps(request["messages"]) for request in endpoint.requests[1:])
    assert len(before) > 116_000 and len(after) < 4000
    assert "`echo listening; sleep 60` is running" in after and "kill -- -" in after


@pytest.mark.slow
def test_the_check_and_the_model_are_kept_for_the_next_launch(workspace, monkeypatch):
    monkeypatch.setenv("SKEIN_MODEL", "mock")
    with Endpoint("Hello.", FIX, "Fixed.") as endpoint:
        words = "--plain", "--dir", workspace, "--base-url", endpoint.url, "--yes"
        skein(*words, input=f"/check {TEST}\n/model other\n")
        skein("run", *words[1:], "--continue", "Hi.")
        done = skein(*words, "--continue", input="Fix it.")
    assert "Proved: " in done.stderr and endpoint.requests[-1]["model"] == "other"

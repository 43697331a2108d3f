"""The installed command in a real pseudo-terminal."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pexpect
import pytest

from skein_core import events as e
from skein_core.journal.reading import read_journal
from skein_runtime.store import sessions
from tests.endpoint import Endpoint, call

pytestmark = pytest.mark.slow

SKEIN = str(Path(sys.executable).with_name("skein"))


def opened(workspace, endpoint, **variables):
    flags = [str(workspace), "--base-url", endpoint.url, "--model", "mock", "--op", "revision"]
    env = os.environ | {"TERM": "xterm-256color"} | variables
    child = pexpect.spawn(SKEIN, flags, env=env, encoding="utf-8", dimensions=(24, 80), timeout=40)
    child.expect("Observation")
    return child


def started(workspace, endpoint, **variables):
    child = opened(workspace, endpoint, **variables)
    child.send("make it\r")
    child.expect("Allow once")
    return child


def test_work_is_approved_without_colour_and_the_terminal_is_given_back(workspace):
    with Endpoint(call("bash", command="touch made"), "Finished.") as endpoint:
        child = started(workspace, endpoint, NO_COLOR="1")
        child.send("y\r")
        child.expect("Not checked")
        assert not re.search(r"[\[;][349][0-8][;m]", child.before)
        child.send("\x04")
        child.expect(r"\x1b\[\?1049l.*To go on: skein --resume (\w+)\r")
        assert child.match[1] == sessions.last_in(workspace).name
        child.expect(pexpect.EOF)
    assert child.getecho()
    assert child.wait() == 0
    assert (workspace / "made").exists()


def test_odd_bytes_and_a_pasted_answer_neither_crash_nor_approve(workspace):
    with Endpoint(call("bash", command="touch made"), "Finished.") as endpoint:
        child = started(workspace, endpoint)
        os.write(child.child_fd, b"\x1b[200~\x1b[0m\ry\r\x1b[0m\x1b[201~\xffend")
        child.expect("\ufffdend")
        child.send("\x11")
        child.expect(pexpect.EOF)
    assert child.wait() == 0
    said = [r.text for r in read_journal(sessions.last_in(workspace)) if isinstance(r, e.UserSaid)]
    assert said == ["make it"]
    assert not (workspace / "made").exists()


def test_a_paste_and_alt_enter_add_to_the_message_and_enter_sends_it(workspace):
    with Endpoint("Got it.") as endpoint:
        child = opened(workspace, endpoint)
        paste = b"\x1b[200~\x1b[31mred\x1b[0m\ry\r\xff\t\xe6\x97\xa5\x1b[A\x11\x1b[201~"
        os.write(child.child_fd, paste + b"k")
        child.expect("日k")
        child.send("\x1b\rend\r")
        child.expect("Got it")
        child.send("\x11")
        child.expect(pexpect.EOF)
    said = [r.text for r in read_journal(sessions.last_in(workspace)) if isinstance(r, e.UserSaid)]
    assert said == ["red\ny\n\ufffd\t日k\nend"]


def test_a_terminal_that_closes_on_an_approval_approves_nothing(workspace):
    with Endpoint(call("bash", command="touch made")) as endpoint:
        child = started(workspace, endpoint)
        child.send("y")
        child.ptyproc.fileobj.close()
        deadline = time.monotonic() + 20
        while child.isalive() and time.monotonic() < deadline:
            time.sleep(0.05)
        assert not child.isalive()
    last = read_journal(sessions.last_in(workspace))[-1]
    assert (type(last), last.outcome, last.resumable) == (e.UnitEnded, "interrupted", True)
    assert not (workspace / "made").exists()


def test_without_a_terminal_the_user_is_pointed_to_skein_run(workspace):
    ran = subprocess.run([SKEIN, workspace], input="", capture_output=True, text=True)
    assert (ran.returncode, "skein run" in ran.stderr) == (2, True)

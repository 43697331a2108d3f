"""A write that has to wait for the first checkpoint, in each interface and in a terminal."""

import os
import shutil

import pexpect
import pytest

from tests.command import SKEIN, flags
from tests.endpoint import Endpoint, call

pytestmark = pytest.mark.slow

PASTING_ON = "\x1b[?2004h"  # the prompt is ready
STUCK_GIT = """#!/bin/sh
case "$*" in *check-ignore*) echo $$ > {pid}; exec sleep 600;; esac
exec {git} "$@"
"""


@pytest.mark.parametrize(
    ("words", "prompt", "key"),
    [(["run", "Write b."], "", "\x03"), (["--plain"], PASTING_ON, "\x03"), ([], "mock", "\x1b")],
    ids=["command", "repl", "tui"],
)
def test_the_wait_is_shown_and_can_be_interrupted(workspace, tmp_path, words, prompt, key):
    (workspace / "a").write_text("a")
    git, pid = tmp_path / "git", tmp_path / "pid"
    git.write_text(STUCK_GIT.format(git=shutil.which("git"), pid=pid))
    git.chmod(0o755)
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "TERM": "xterm-256color"}
    with (
        Endpoint(call("read", path="a"), call("write", path="b", content="b")) as endpoint,
        pexpect.spawn(
            SKEIN, [*words, *flags(endpoint, workspace)], env=env, timeout=60, dimensions=(40, 120)
        ) as terminal,
    ):
        if prompt:
            terminal.expect_exact(prompt)
            terminal.send("Write b.")
            terminal.expect_exact("b.")
            terminal.send("\r")
        terminal.expect_exact("Saving a checkpoint: 1 files and folders found")
        assert len(endpoint.requests) == 2  # neither the first request nor the read waited
        terminal.send(key)
        terminal.expect_exact("the work was not finished")
        assert not (workspace / "b").exists()
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid.read_text()), 0)

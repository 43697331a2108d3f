import itertools
import json
import os
import random
import re
import signal
import subprocess
import sys
import time

import pytest

from skein_core import events as e
from skein_core.journal.reading import read_journal
from skein_runtime.store import sessions
from tests.command import SKEIN, flags, skein
from tests.endpoint import Endpoint, call, move

pytestmark = pytest.mark.slow

# Forks a Skein for each line of arguments, which spares the test fifty launches.
LAUNCHER = """
import json, os, sys
import skein_cli.main, skein_cli.commands.run, skein_llm.transports.direct, structlog
for line in sys.stdin:
    if not (pid := os.fork()):
        print(json.dumps({"pid": os.getpid()}), flush=True)
        sys.argv[1:] = json.loads(line)
        skein_cli.main.main()
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)  # unreaped, so its id is not reused
    print("\\n" + json.dumps({"gone": True}), flush=True)
"""


def running(workspace):
    pids = (workspace / "pids").read_text().split() if (workspace / "pids").exists() else []
    listing = subprocess.run(["ps", "-o", "stat=", "-p", ",".join(pids)], capture_output=True)
    return [state for state in listing.stdout.split() if not state.startswith(b"Z")]


def test_a_task_survives_sigkill_at_fifty_moments(workspace):
    numbers, seeded, kills = itertools.count(), random.Random(7), 0

    def model(request):
        state = re.findall(r"Start state (\w+)", str(request["messages"]))[-1]
        if kills == 50:
            return "Done."
        if (number := next(numbers)) % 6 == 5:
            return move("Research" if state == "Patch" else "Patch", "Seen.")
        return call("bash", command=f"echo {number} >> log; sleep 60 & echo $! >> pids; sleep .01")

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with (
        Endpoint(model) as endpoint,
        subprocess.Popen([sys.executable, "-c", LAUNCHER], **pipes) as launcher,
    ):
        start = ["--op", "task", "--check", "true", "Go."]
        while True:
            words = ["run", *flags(endpoint, workspace), "--yes", "--json", *start]
            launcher.stdin.write(json.dumps(words).encode() + b"\n")
            launcher.stdin.flush()
            pid, printed = json.loads(launcher.stdout.readline())["pid"], []
            doomed = seeded.randint(3, 8) if kills < 50 else None
            for line in iter(launcher.stdout.readline, b'{"gone": true}\n'):
                printed += [json.loads(line)] if line.endswith(b"}\n") else []
                if len(printed) == doomed:
                    time.sleep(seeded.random() * 0.015)
                    os.kill(pid, signal.SIGKILL)
                    doomed, kills = None, kills + 1
            records = read_journal(sessions.last_in(workspace))
            assert len(records) >= max(record.get("seq", 0) for record in printed)
            deadline = time.monotonic() + 10
            while running(workspace):
                assert time.monotonic() < deadline, "a command outlived Skein"
            if printed[-1]["type"] == "result":
                break
            start = ["--continue"]
    assert (kills, printed[-1]["outcome"]) == (50, "unchecked")
    ran = (workspace / "log").read_text().split()
    started = [
        record.subject.split()[1] for record in records if isinstance(record, e.ActionStarted)
    ]
    assert (
        len(set(started)) == len(started) and len(set(ran)) == len(ran) and set(ran) <= set(started)
    )
    assert any(isinstance(record, e.Observed) and record.status == "unknown" for record in records)


def test_undo_after_a_crash_leaves_what_the_user_saved_since(workspace):
    for name in ("old", "deleted by me"):
        (workspace / name[:3]).mkdir()
        (workspace / name[:3] / name).write_text(name)
    with Endpoint(call("bash", command="mv old/old its; echo $$ > pids; sleep 60")) as endpoint:
        words = [SKEIN, "run", *flags(endpoint, workspace), "--yes", "--op", "revision", "Go."]
        with subprocess.Popen(words, stderr=subprocess.DEVNULL) as process:
            while not running(workspace):
                time.sleep(0.01)
            process.kill()
    while running(workspace):
        time.sleep(0.01)
    time.sleep(0.02)  # a tick of the clock that stamps files
    (workspace / "old/mine").touch()
    (workspace / "del/deleted by me").unlink()
    shown = skein("diff", cwd=workspace)
    assert "a command that has not ended" in shown.stderr
    assert skein("undo", cwd=workspace).returncode == 0
    left = {str(path.relative_to(workspace)) for path in workspace.rglob("*")}
    assert left == {"del", "old", "old/mine", "old/old"}

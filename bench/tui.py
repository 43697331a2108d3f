"""The full-screen interface in a pseudo-terminal: its first paint beside pi's, and a keystroke
with a long session loaded beside one in an empty session, and the review screen on 500 changed
files beside that on five."""

import json
import os
import signal
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pexpect
from attrs import evolve

from bench import fold, peers
from skein_core import events as e
from skein_runtime import Agent, ScriptedModel, call

LAUNCHES = 9
TURNS = 5_000  # model calls
CHANGED = 500  # files
KEYS = "абвгдежзийклмнопрстуфхцчшщъыьэюя"  # on no screen until they are typed
FOLDER = "painted"  # both show the workspace's name under the input, in their first whole frame
PROVIDER = peers.Provider("http://127.0.0.1:9/v1")  # never called


def skein(home: Path, *options: str) -> peers.Launch:
    flags = ["--base-url", PROVIDER.url, "--model", PROVIDER.model, *options]
    return evolve(peers.launch("skein", "", home, PROVIDER), argv=[str(peers.SKEIN), *flags])


def opened(launch: peers.Launch, workspace: Path) -> tuple[pexpect.spawn, float]:
    """The program once it has painted, and the seconds that this took."""
    env, start = launch.env | {"TERM": "xterm-256color"}, time.perf_counter()
    child = pexpect.spawn(
        launch.argv[0], launch.argv[1:], cwd=workspace, env=env, dimensions=(50, 160), timeout=60
    )
    child.delaybeforesend = None
    child.expect_exact(FOLDER)
    return child, time.perf_counter() - start


def first_paint(launch: peers.Launch, workspace: Path) -> float:
    child, seconds = opened(launch, workspace)
    child.kill(signal.SIGKILL)
    child.wait()
    child.close()
    return seconds


def keystroke(child: pexpect.spawn, key: str) -> float:
    child.expect([pexpect.TIMEOUT], timeout=0.1)  # at rest, as between a person's keys
    start = time.perf_counter()
    child.send(key.encode())
    child.expect_exact(key.encode())
    return time.perf_counter() - start


def long_session(folder: Path, workspace: Path) -> None:
    task = list(fold.task())
    turns = sum(isinstance(event, e.ModelReplied) for event in task)
    fold.build(folder, TURNS * len(task) // turns, str(workspace))


def changed_files(home: Path, count: int) -> tuple[Path, Path]:
    """A workspace, and a session that changed that many of its files, one huge and one binary."""
    workspace = home / str(count) / FOLDER
    workspace.mkdir(parents=True)
    for number in range(count - 2):
        (workspace / f"file{number}.py").write_text(f"value = {number}\n" * 200)
    command = r"sed -i '1s/value/altered/' *.py; seq 1000000 > huge; printf '\0' > picture"
    model = ScriptedModel([call("bash", command=command), "Done."])
    with (
        patch.dict(os.environ, skein(home).env, clear=True),
        Agent(model, workspace, yes=True) as agent,
    ):
        result = agent.run_sync("Change them.", operation="revision")
    assert len(result.receipt.changed) == count
    return workspace, agent.folder


def review(home: Path, workspace: Path, session: Path) -> float:
    """From Enter on a launch's first `/diff`, until the first file's diff is on the screen."""
    child, _ = opened(skein(home, "--resume", str(session)), workspace)
    with closing(child):
        child.send("/diff ")
        child.expect([pexpect.TIMEOUT], timeout=1)
        start = time.perf_counter()
        child.send("\r")
        child.expect_exact("Files")
        child.expect_exact("altered")
        return time.perf_counter() - start


def measure_review(home: Path) -> dict[str, object]:
    sides = [changed_files(home, count) for count in (5, CHANGED)]
    rounds = [[review(home, *side) for side in sides] for _ in range(LAUNCHES + 1)]
    few, many = map(statistics.median, zip(*rounds[1:], strict=True))
    return {
        "review_few_files_s": round(few, 3),
        "review_500_files_s": round(many, 3),
        "review_ratio": round(many / few, 2),
    }


def measure() -> dict[str, object]:
    """Medians. The sides take turns, so that the machine's other work falls on all alike."""
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch).resolve()
        workspace, session = home / FOLDER, home / "long"
        workspace.mkdir()
        long_session(session, workspace)
        sides = skein(home), skein(home, "--transport", "litellm"), peers.pi_tui(home, PROVIDER)
        paints = [[first_paint(side, workspace) for side in sides] for _ in range(LAUNCHES + 1)]
        empty, _ = opened(skein(home), workspace)
        loaded, resume = opened(skein(home, "--resume", str(session)), workspace)
        with closing(empty), closing(loaded):
            keys = [[keystroke(child, key) for child in (empty, loaded)] for key in KEYS]
        reviews = measure_review(home)
    # The first round fills the caches of the disk and of Python.
    ours, with_litellm, theirs = map(statistics.median, zip(*paints[1:], strict=True))
    short, long = map(statistics.median, zip(*keys, strict=True))
    return {
        "first_paint_s": round(ours, 3),
        "first_paint_litellm_s": round(with_litellm, 3),
        "pi_first_paint_s": round(theirs, 3),
        "first_paint_ratio": round(ours / theirs, 2),
        "turns": TURNS,
        "first_paint_loaded_s": round(resume, 3),
        "keystroke_empty_ms": round(short * 1000, 1),
        "keystroke_loaded_ms": round(long * 1000, 1),
        "keystroke_ratio": round(long / short, 2),
        **reviews,
    }


if __name__ == "__main__":
    peers.install("pi")
    peers.isolate()
    print(json.dumps(measure(), indent=2))

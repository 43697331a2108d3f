"""The full-screen interface in a pseudo-terminal: its first paint beside pi's, and a keystroke
with a long session loaded beside one in an empty session."""

import json
import signal
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pexpect
from attrs import evolve

from bench import fold, peers
from skein_core import events as e

LAUNCHES = 9
TURNS = 5_000  # model calls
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
    }


if __name__ == "__main__":
    peers.install("pi")
    peers.isolate()
    print(json.dumps(measure(), indent=2))

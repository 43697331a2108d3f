"""A checkpoint of an unchanged 50,000-file workspace, beside `git status` there."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import anyio

from skein_core.events import Checkpointed
from skein_runtime.history.checkpoints import Checkpoints
from skein_runtime.history.scan import SETTLED_NS
from skein_runtime.shell.processes import own_environment

FILES = 50_000
FILES_A_FOLDER = 20
ROUNDS = 21


def git(root: Path, *arguments: str) -> None:
    settings = ["-c", "user.name=bench", "-c", "user.email=bench@localhost", "-c", "gc.auto=0"]
    command = ["git", *settings, *arguments]
    subprocess.run(command, cwd=root, env=own_environment(), check=True, capture_output=True)


def build(root: Path) -> None:
    for number in range(FILES):
        folder = number // FILES_A_FOLDER
        path = root / f"package{folder // 50}" / f"module{folder}" / f"file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"VALUE = {number}\n")
    (root / ".gitignore").write_text("*.log\nbuild/\n")
    time.sleep(SETTLED_NS / 1e9)  # both sides look twice at files that were only just written
    git(root, "init")
    git(root, "add", ".")
    git(root, "commit", "-m", "Start")


async def checkpoint(root: Path) -> float:
    """Seconds, on a new object, as for the first unit of a session."""
    start = time.perf_counter()
    (taken,) = await Checkpoints(root).take([])
    assert isinstance(taken, Checkpointed) and taken.commit
    return time.perf_counter() - start


def status(root: Path) -> float:
    start = time.perf_counter()
    git(root, "status")
    return time.perf_counter() - start


def summary(seconds: list[float]) -> dict[str, float]:
    figures = {"median": statistics.median(seconds), "min": min(seconds), "max": max(seconds)}
    return {name: round(value * 1000, 1) for name, value in figures.items()}


async def compare(root: Path) -> dict[str, object]:
    first = await checkpoint(root)
    rounds = [(await checkpoint(root), status(root)) for _ in range(ROUNDS + 1)][1:]
    ours, theirs = (summary(list(side)) for side in zip(*rounds, strict=True))
    return {
        "files": FILES,
        "first_checkpoint_s": round(first, 1),
        "checkpoint_ms": ours,
        "git_status_ms": theirs,
        "ratio": round(ours["median"] / theirs["median"], 2),
    }


def measure() -> dict[str, object]:
    with (
        tempfile.TemporaryDirectory() as scratch,
        patch.dict(os.environ, SKEIN_DATA_DIR=f"{scratch}/data"),
    ):
        build(Path(scratch, "workspace"))
        return anyio.run(compare, Path(scratch, "workspace"))


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))

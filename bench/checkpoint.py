"""What checkpoints cost in a workspace of 50,000 files.

The first request with a cold store is set beside that in a workspace of 50 files, an unchanged
checkpoint beside `git status` (also as the first of a later session, which loads and checks the
list of files), and the search for changed ignored files beside `find`.
"""

import json
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import anyio

from bench import project, trial
from bench.script import Read, replies
from skein_core.events import Checkpointed, Observed
from skein_runtime import Agent, ScriptedModel, call
from skein_runtime.history.snapshots import Snapshots
from skein_runtime.shell.processes import own_environment

FILES, FEW_FILES = 50_000, 50
ROUNDS, SLOW_ROUNDS = 21, 5
FIRST_FILE = "package0/module0/file0.py"
REQUEST = f"Fix the value in {FIRST_FILE}."


@contextmanager
def workspace(count: int, under: str = "") -> Iterator[Path]:
    files = {f"{under}{path}": text for path, text in project.many_files(count).items()}
    files[".gitignore"] = "*.log\nnode_modules/\n"
    with (
        trial.workspace(files) as root,
        patch.dict(os.environ, SKEIN_DATA_DIR=str(root.with_name("data"))),
    ):
        time.sleep(2)  # both sides look twice at files that were only just written
        yield root


def first_request(root: Path) -> float:
    """Seconds from the launch of `skein run`, in a home that holds no checkpoint."""
    shutil.rmtree(root.with_name("home"))
    root.with_name("home").mkdir()
    script = replies("skein", REQUEST, [Read(FIRST_FILE)], "It is right as it is.")
    ran = trial.run("skein", REQUEST, script, root)
    if ran.exit_code or len(ran.scripted) != len(script):
        raise RuntimeError(f"Skein did not follow the script:\n{ran.output[-2000:]}")
    return ran.scripted[0].arrived - ran.started


def snapshot(snapshots: Snapshots) -> float:
    async def timed() -> float:  # asyncio would format a whole snapshot if that were the result
        start = time.perf_counter()
        await snapshots.take()
        return time.perf_counter() - start

    return anyio.run(timed)


def after_a_patch(root: Path) -> float:
    """Seconds from the end of a command that changes an ignored file to the checkpoint."""
    path = f"node_modules/{FIRST_FILE}"
    steps = [call("bash", command=f"echo patched >> {path}"), "Done."]
    with Agent(ScriptedModel(steps), root, yes=True) as agent:
        agent.run_sync(REQUEST, operation="revision")
        kinds = Observed | Checkpointed
        *_, ended, taken = (record for record in agent.records if isinstance(record, kinds))
    assert isinstance(taken, Checkpointed) and taken.ignored == (path,)
    return (taken.at - ended.at).total_seconds()


def command(root: Path, *words: str) -> float:
    start = time.perf_counter()
    subprocess.run(words, cwd=root, env=own_environment(), check=True, capture_output=True)
    return time.perf_counter() - start


def compare(rounds: int, ratio: str, **sides: Callable[[], float]) -> dict[str, object]:
    """Two sides take turns, after a round that warms both up. The ratio is of their medians."""
    rows = [[side() for side in sides.values()] for _ in range(rounds + 1)][1:]
    ours, theirs = map(summary, zip(*rows, strict=True))
    figures: dict[str, object] = dict(zip(sides, (ours, theirs), strict=True))
    return figures | {ratio: round(ours["median"] / theirs["median"], 2)}


def summary(seconds: tuple[float, ...]) -> dict[str, float]:
    figures = {"median": statistics.median(seconds), "min": min(seconds), "max": max(seconds)}
    return {name: round(value * 1000, 1) for name, value in figures.items()}


def measure() -> dict[str, object]:
    figures: dict[str, object] = {"files": FILES}
    with workspace(FEW_FILES) as small, workspace(FILES) as root:
        figures |= compare(
            SLOW_ROUNDS,
            "first_request_ratio",
            first_request_ms=partial(first_request, root),
            first_request_among_50_files_ms=partial(first_request, small),
        )
        snapshots, git_status = Snapshots(root), partial(command, root, "git", "status")
        figures["first_checkpoint_s"] = round(snapshot(snapshots), 1)
        figures |= compare(
            ROUNDS, "ratio", checkpoint_ms=partial(snapshot, snapshots), git_status_ms=git_status
        )
        figures |= compare(
            SLOW_ROUNDS,
            "new_session_ratio",
            first_of_a_later_session_ms=lambda: snapshot(Snapshots(root)),
            git_status_beside_it_ms=git_status,
        )
    with workspace(FILES, "node_modules/") as root:
        return figures | compare(
            SLOW_ROUNDS,
            "ignored_ratio",
            checkpoint_with_all_files_ignored_ms=partial(after_a_patch, root),
            find_ms=partial(command, root, "find", "node_modules", "-cnewer", ".git/HEAD"),
        )


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))

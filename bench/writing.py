"""Turns whose shell command changes a file, in a small and in a large git repository.

Each command adds a line to another tracked file. An agent that can undo has to read every file
once, so the first turn is reported apart. It is timed from the launch, since agents do that reading
at different moments. The figure for a later turn is the median of the next twenty. Every run has a
new home, which was used once in another repository. `git status` is timed in the same repository
and round. No ratio is to opencode, so it runs in the first round only.
"""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Collection, Sequence
from pathlib import Path

from bench import project, trial, turns
from bench.script import Shell, replies
from bench.turns import REQUEST, Figures

AGENTS = ("skein", "pi", "codex", "opencode")
SIZES = (1_000, 50_000)  # files
LATER_TURNS = 20
GIT_STATUS = "`git status`"
SETTLING_SECONDS = 3  # git and Skein both read a file again if it was only just written


def run(agent: str, root: Path, paths: Sequence[str]) -> Figures:
    """One turn for each of the paths."""
    _renew_home(agent, root)
    expected = [(root / path).read_bytes() + b"pass\n" for path in paths]
    script = replies(agent, REQUEST, (Shell(f"echo pass >> {path}") for path in paths), "Done.")
    ran = trial.run(agent, REQUEST, script, root, keep_bodies=False)
    if ran.exit_code or [(root / path).read_bytes() for path in paths] != expected:
        raise RuntimeError(f"{agent} did not follow the script:\n{ran.output[-2000:]}")
    (_, after_first), *later = ran.around(script, "echo pass")
    seconds = statistics.median(after.arrived - before.answered for before, after in later)
    return {"first_write_s": after_first.arrived - ran.started, "turn_ms": 1000 * seconds}


def git_status(root: Path) -> Figures:
    def seconds() -> float:
        env = {"PATH": os.environ["PATH"]}  # without HOME, no setting of the user's speeds it up
        start = time.perf_counter()
        subprocess.run(["git", "status"], cwd=root, env=env, check=True, capture_output=True)
        return time.perf_counter() - start

    return {"turn_ms": 1000 * statistics.median(seconds() for _ in range(LATER_TURNS))}


def side_by_side(agents: Collection[str], repeats: int, size: int) -> dict[str, list[Figures]]:
    """Agents take turns, so that a busy spell of the machine falls on all of them."""
    files = project.many_files(size)
    paths = list(files)[:: size // (1 + LATER_TURNS)][: 1 + LATER_TURNS]
    runs: dict[str, list[Figures]] = {name: [] for name in (*agents, GIT_STATUS)}
    with trial.workspace(files) as root:
        time.sleep(SETTLING_SECONDS)
        for repeat in range(repeats):
            print(f"  {size:,} files, round {repeat + 1} of {repeats}", file=sys.stderr)
            runs[GIT_STATUS].append(git_status(root))
            for agent in agents:
                if agent != "opencode" or repeat == 0:
                    runs[agent].append(run(agent, root, paths))
    return runs


def measure(agents: Collection[str], repeats: int) -> dict[str, dict[str, list[Figures]]]:
    chosen = [agent for agent in AGENTS if agent in agents]
    return {str(size): side_by_side(chosen, repeats, size) for size in SIZES}


def _renew_home(agent: str, root: Path) -> None:
    """Leave a home that the agent has set up, and that holds nothing about this repository."""
    home, other = root.with_name("home"), root.with_name("other")
    shutil.rmtree(home)
    home.mkdir()
    trial.succeeds(f"git init {other.name}", root.parent)
    turns.run(agent, 1, other)

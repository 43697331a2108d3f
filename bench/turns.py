"""The harness's own time and memory, over shell turns to which the model replies at once.

A turn is timed from the moment that a reply leaves the mock until the next request has arrived,
so it includes the command, which is the same for every agent.
"""

import statistics
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from bench import faults, fix, trial
from bench.script import Shell, in_one_state, replies

TURNS, LONG = 200, 2_000
STRETCH = 20  # turns; "at turn 200" is the median of turns 181 to 200
REQUEST = "Run the commands, one a turn."
METHOD = (
    "Each command prints 2,000 bytes, and all of Skein's turns are in one state. Its first request "
    "is the session agent's. Memory is the sum of the peak resident sizes of the processes that "
    "are alive at a request. Each home has been used once before."
)
Figures = dict[str, float]


def run(agent: str, turns: int, root: Path) -> Figures:
    firsts = range(1_000_000, 1_000_000 + 250 * turns, 250)  # 250 lines of 8 bytes, never the same
    steps = in_one_state(*(Shell(f"seq {first} {first + 249}") for first in firsts))
    script = replies(agent, REQUEST, steps, "Done.")
    options = ("--max-turns", str(len(script))) if agent.startswith("skein") else ()
    window = max(1_000_000, turns * 2_000)  # so that no agent shortens its history
    ran = trial.run(agent, REQUEST, script, root, *options, window=window, keep_bodies=False)
    pairs = ran.around(script, "seq ")
    if ran.exit_code or len(ran.scripted) != len(script) or pairs[-1][1].size < 2_000 * turns:
        raise RuntimeError(f"{agent} did not follow the script:\n{ran.output[-2000:]}")
    figures = {
        "launch_s": min(call.arrived for call in ran.calls) - ran.started,
        "launch_to_work_s": pairs[0][0].arrived - ran.started,
        "memory_mib": max(call.memory for call in ran.calls),
    }
    for end in range(STRETCH, turns + 1, STRETCH):
        stretch = pairs[end - STRETCH : end]
        seconds = [after.arrived - before.answered for before, after in stretch]
        figures[f"turn_{end}_ms"] = 1000 * statistics.median(seconds)
        figures[f"request_{end}_kb"] = statistics.median(after.size for _, after in stretch) / 1000
    return figures


def side_by_side(agents: Iterable[str], repeats: int) -> dict[str, list[Figures]]:
    """Agents take turns, so that a busy spell of the machine falls on all of them."""
    runs: dict[str, list[Figures]] = {agent: [] for agent in agents}
    with ExitStack() as stack:
        roots = {agent: stack.enter_context(trial.workspace(fix.files(20))) for agent in runs}
        for agent, root in roots.items():
            run(agent, 1, root)  # the first launch in a new home sets it up, and is not counted
        for repeat in range(repeats):
            print(f"  round {repeat + 1} of {repeats}", file=sys.stderr)
            for agent, root in roots.items():
                runs[agent].append(run(agent, TURNS, root))
    return runs


def growth() -> Figures:
    """Skein alone, and once, since the run takes minutes and holds a hundred medians."""
    with trial.workspace(fix.files(20)) as root:
        return run("skein", LONG, root)


def flood(repeats: int) -> list[Figures]:
    """Skein alone: the memory that 200 MB of output adds, in lines and as a single line."""
    return [
        {shape: faults.flooded("skein", command)[0] for shape, command in faults.FLOODS.items()}
        for _ in range(repeats)
    ]

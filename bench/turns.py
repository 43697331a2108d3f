"""The harness's own time and memory, over shell turns that change no file.

The model replies at once. A turn is timed from the moment that a reply leaves the mock until the
next request has arrived, so it includes the command, which is the same for every agent.
"""

import statistics
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from bench import faults, fold, peers, project, trial
from bench.script import Shell, replies
from skein_cli.exports import html
from skein_core import load

TURNS, LONG = 200, 2_000
STRETCH = 20  # turns; "at turn 200" is the median of turns 181 to 200
REPLAYS = 5
REQUEST = "Run the commands, one a turn."
METHOD = (
    "Each command prints 2,000 bytes, and no agent shortens its history. Skein syncs its journal "
    "before each command. Memory is the sum of the peak resident sizes of the processes that are "
    "alive at a request. Each home has been used once before. No ratio is to opencode, so it runs "
    "in the first round only."
)
Figures = dict[str, float]


def run(agent: str, turns: int, root: Path, provider: str = "") -> Figures:
    firsts = range(1_000_000, 1_000_000 + 250 * turns, 250)  # 250 lines of 8 bytes, never the same
    steps = (Shell(f"seq {first} {first + 249}") for first in firsts)
    script = replies(agent, REQUEST, steps, "Done.")
    options = ("--max-turns", str(len(script))) if agent.startswith("skein") else ()
    window = max(1_000_000, turns * 2_000)  # so that no agent shortens its history
    ran = trial.run(
        agent, REQUEST, script, root, *options, window=window, provider=provider, keep_bodies=False
    )
    pairs = ran.around(script, "seq ")
    if ran.exit_code or len(ran.scripted) != len(script) or pairs[-1][1].size < 2_000 * turns:
        raise RuntimeError(f"{agent} did not follow the script:\n{ran.output[-2000:]}")
    figures = {
        "launch_s": min(call.arrived for call in ran.calls) - ran.started,
        "first_request_bytes": ran.scripted[0].size,
        "memory_mib": max(call.memory for call in ran.calls),
    }
    for end in range(STRETCH, turns + 1, STRETCH):
        stretch = pairs[end - STRETCH : end]
        seconds = [after.arrived - before.answered for before, after in stretch]
        figures[f"turn_{end}_ms"] = 1000 * statistics.median(seconds)
        figures[f"request_{end}_kb"] = statistics.median(after.size for _, after in stretch) / 1000
    return figures


def side_by_side(
    agents: Iterable[str], repeats: int, provider: str = ""
) -> dict[str, list[Figures]]:
    """Agents take turns, so that a busy spell of the machine falls on all of them."""
    runs: dict[str, list[Figures]] = {agent: [] for agent in agents}
    with ExitStack() as stack:
        roots = {agent: stack.enter_context(trial.workspace(project.files())) for agent in runs}
        for agent, root in roots.items():
            run(agent, 1, root, provider)  # the first launch sets up the home, and is not counted
        for repeat in range(repeats):
            print(f"  round {repeat + 1} of {repeats}", file=sys.stderr)
            for agent, root in roots.items():
                if agent != "opencode" or repeat == 0:
                    runs[agent].append(run(agent, TURNS, root, provider))
    return runs


def providers(agents: Iterable[str], repeats: int) -> dict[str, dict[str, list[Figures]]]:
    """The same turns, with Skein and pi both speaking a hosted provider's API to the mock."""
    chosen = [agent for agent in agents if agent in ("skein", "pi")]
    return {provider: side_by_side(chosen, repeats, provider) for provider in peers.PI_APIS}


def growth() -> Figures:
    """Skein alone, and once, since the long run holds a hundred medians."""
    with trial.workspace(project.files()) as short, trial.workspace(project.files()) as long:
        run("skein", TURNS, short)
        figures = run("skein", LONG, long)
        for name, work in (("replay", replay), ("export", export)):
            jobs = [partial(work, session_of(root)) for root in (short, long)]
            rounds = [[fold.seconds(job) for job in jobs] for _ in range(REPLAYS)]
            best = map(min, zip(*rounds, strict=True))
            figures |= {f"{name}_{n}_s": s for n, s in zip((TURNS, LONG), best, strict=True)}
    return figures


def session_of(root: Path) -> Path:
    (journal,) = root.with_name("home").rglob("session.jsonl")
    return journal.parent


def replay(session: Path) -> None:
    """What `skein replay` does, without the launch."""
    if any(tape.digest != call.tape for call, tape in load(session).tapes()):
        raise RuntimeError(f"The session in {session} does not replay.")


def export(session: Path) -> str:
    """What `skein export --format html` does, without the launch."""
    return html.document(load(session))


def flood(repeats: int) -> list[Figures]:
    """Skein alone: the memory that 200 MB of output adds, in lines and as a single line."""
    return [
        {shape: faults.flooded("skein", command)[0] for shape, command in faults.FLOODS.items()}
        for _ in range(repeats)
    ]

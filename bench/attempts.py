"""Eight attempts beside one, and their memory beside one pi's, on the same small fix.

The model takes a second for each of its six replies, and the check takes next to no time. A run is
timed from its start to its exit, so it includes the trials, the ranking and applying the winner.
`plain` is the same work without `--attempts`.
"""

import json
import statistics
import time
from collections.abc import Sequence

from bench import mock, script, trial
from bench.apis import Reply
from bench.script import Edit, Read, Shell, Test

ATTEMPTS = 8
REPLY_SECONDS = 1.0
ROUNDS = 5
FILES = 500
REQUEST = "Mend code.js."
CHECK = "grep -q right code.js"
STEPS = (
    Shell("grep -rl wrong ."),
    Read("code.js"),
    Edit("code.js", "wrong", "right"),
    Shell("git diff"),
    Test(CHECK),
)


def slowly(replies: Sequence[Reply], seconds: float) -> mock.Script:
    """Many conversations run at once, so each request says itself how far it has come."""

    def reply(body: bytes, has_tools: bool) -> Reply:
        time.sleep(seconds)
        return replies[sum(m["role"] == "assistant" for m in json.loads(body)["messages"])]

    return reply


def fix(agent: str, attempts: int, seconds: float) -> dict[str, float]:
    files = {f"src/{n // 20}/{n}.js": f"export const value = {n};\n" for n in range(FILES)}
    replies = script.replies(agent, REQUEST, STEPS, "Mended.")
    options = ("--attempts", str(attempts)) if attempts else ()
    with trial.workspace(files | {"code.js": "wrong\n"}) as root:
        run = trial.run(agent, REQUEST, slowly(replies, seconds), root, *options)
        took = time.perf_counter() - run.started
        done = len(run.calls) == len(replies) * max(attempts, 1) and trial.succeeds(CHECK, root)
        if run.exit_code or not done:
            raise RuntimeError(f"{agent} {' '.join(options)} did not do the work:\n{run.output}")
    return {"seconds": took, "memory_mib": max(call.memory for call in run.calls)}


def measure(
    with_pi: bool = True, rounds: int = ROUNDS, seconds: float = REPLY_SECONDS
) -> dict[str, object]:
    """Medians. A ratio is of two runs in the same round."""
    arms = {"plain": ("skein", 0), "one": ("skein", 1), "eight": ("skein", ATTEMPTS)}
    arms |= {"pi": ("pi", 0)} if with_pi else {}
    runs = [{name: fix(*arm, seconds) for name, arm in arms.items()} for _ in range(rounds)]

    def ratio(figure: str, other: str) -> float:
        return statistics.median(run["eight"][figure] / run[other][figure] for run in runs)

    return {
        **{
            name: {key: statistics.median(run[name][key] for run in runs) for key in runs[0][name]}
            for name in arms
        },
        "ratio": ratio("seconds", "one"),
        "ratio_to_plain": ratio("seconds", "plain"),
        **({"memory_ratio": ratio("memory_mib", "pi")} if with_pi else {}),
    }

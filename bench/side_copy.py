"""What trials add to the check's own runs, in a project with a large `node_modules`.

A scripted agent mends one file, and its check takes next to no time. `trial_s` runs from the
record that starts a trial to the one that ends it: reading the checkpoint, making the copy and
removing it. `proof_s` runs from the passing check to the verdict: the comparison with the starting
files, and all three trials. The check's own time is taken off both.
"""

import json
import os
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from unittest.mock import patch

from skein_core import events as e
from skein_runtime import Agent, ScriptedModel, call

FILES = 5_000  # and then ten times as many
MODULE_FILES = 50_000  # in node_modules, which is ignored
FILES_A_FOLDER = 20
ROUNDS = 5
CHECK = "grep -q right code.js && test -f node_modules/package0/file0.js"


class NoTrials(Exception):
    """This machine cannot run them in an overlay. The message says why."""


def fill(root: Path, count: int) -> None:
    for number in range(count):
        path = root / f"package{number // FILES_A_FOLDER}" / f"file{number}.js"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"export const value = {number};\n")


def prove_a_fix(root: Path) -> dict[str, float]:
    (root / "code.js").write_text("wrong\n")
    script = [call("edit", path="code.js", old="wrong", new="right"), call("check", command=CHECK)]
    times: defaultdict[type, list[float]] = defaultdict(list)
    with Agent(ScriptedModel([*script, "Mended."]), root, yes=True, strict=False) as agent:
        agent.listen(lambda told: times[type(told)].append(time.perf_counter()))
        result = agent.run_sync("Mend code.js.")
        if problem := agent.engine.workspace.shell.copies.no_overlay:
            raise NoTrials(problem)
        (own,) = (record.seconds for record in agent.records if isinstance(record, e.CheckFinished))
    assert result.evidence == "proved", result.receipt
    spans = zip(times[e.TrialStarted], times[e.TrialFinished], strict=True)
    trials = [end - start - own for start, end in spans]
    proof = times[e.Judged][-1] - times[e.CheckFinished][-1] - own * len(trials)
    return {"trial_s": max(trials), "proof_s": proof}


def measure(
    files: int = FILES, module_files: int = MODULE_FILES, rounds: int = ROUNDS
) -> dict[str, object]:
    """The median of the rounds, each of which gives its slowest trial."""
    sizes = {}
    with (
        tempfile.TemporaryDirectory() as scratch,
        patch.dict(os.environ, SKEIN_DATA_DIR=f"{scratch}/data"),
    ):
        root = Path(scratch, "workspace")
        fill(root / "node_modules", module_files)
        (root / ".gitignore").write_text("node_modules/\n")
        for count in files, 10 * files:
            fill(root / "src", count)
            try:
                runs = [prove_a_fix(root) for _ in range(rounds)]
            except NoTrials as reason:
                return {"not_measured": str(reason)}
            sizes[count] = {name: statistics.median(run[name] for run in runs) for name in runs[0]}
    small, large = sizes.values()
    return {
        "node_modules_files": module_files,
        "by_files": sizes,
        "trial_s": small["trial_s"],
        "growth": max(large[name] / small[name] for name in small),
    }


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))

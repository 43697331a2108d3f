"""What a trial adds where there can be no overlay, beside `cp -a` of the same folder.

    python -m bench.plain_copy DIR

Each round opens a new session in DIR, and runs `true` twice in its side copy. The first trial
makes the copy, and the second brings it up to date. The figures are medians.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from unittest.mock import patch

import anyio

from skein_runtime.shell.shell import Shell
from skein_runtime.store.secrets import Secrets

ROUNDS = 5


def one_round(folder: Path) -> dict[str, float]:
    times = {}
    with tempfile.TemporaryDirectory() as scratch:
        started = time.perf_counter()
        subprocess.run(["cp", "-a", folder, scratch], check=True)
        times["cp_s"] = time.perf_counter() - started
    with closing(Shell(folder, Secrets())) as shell:
        for name in "first_trial_s", "second_trial_s":
            started = time.perf_counter()
            ran = anyio.run(partial(shell.run, "true", timeout=60, show=print, swaps={}))
            times[name] = time.perf_counter() - started
            assert ran.exit_code == 0, ran.output
    return times


def measure(folder: Path, rounds: int = ROUNDS) -> dict[str, float]:
    with patch("skein_runtime.shell.sandbox.problem", return_value="Overlays are turned off."):
        runs = [one_round(folder) for _ in range(rounds)]
    sizes = [
        path.lstat().st_size
        for path in folder.rglob("*")
        if path.parts[len(folder.parts)] != ".git"
    ]
    times = {name: round(statistics.median(run[name] for run in runs), 3) for name in runs[0]}
    return {"entries": len(sizes), "megabytes": round(sum(sizes) / 1e6)} | times


if __name__ == "__main__":
    if len(sys.argv) != 2 or not Path(sys.argv[1]).is_dir():
        sys.exit(__doc__)
    print(json.dumps(measure(Path(sys.argv[1]).resolve()), indent=2))

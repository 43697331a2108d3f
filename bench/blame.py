"""`skein blame` among 500 sessions, beside 50. In CPU time, with that of git and without launch."""

import json
import os
import resource
import tempfile
from pathlib import Path
from unittest.mock import patch

import anyio

from skein_core.events import Call
from skein_runtime import Agent, ScriptedModel, call
from skein_runtime.history.blame import blame

FEW, MANY = 50, 500
ROUNDS = 5
RARE_EDITS = 5  # the first sessions also change `rare.py`, and all change `common.py`


def build(place: Path, count: int) -> None:
    """Real sessions, each of which changes a line of its own."""
    (root := place / "workspace").mkdir(parents=True)
    for name in ("common.py", "rare.py"):
        (root / name).write_text("".join(f"VALUE_{n} = None\n" for n in range(MANY)))
    os.environ["SKEIN_DATA_DIR"] = str(place / "data")
    for number in range(count):
        old, new = f"VALUE_{number} = None", f"VALUE_{number} = {number}"
        names = ["common.py", "rare.py"] if number < RARE_EDITS else ["common.py"]
        edits: list[str | Call] = [call("edit", path=name, old=old, new=new) for name in names]
        with Agent(ScriptedModel([edits, "Done."]), root) as agent:
            agent.run_sync("Set the value.", operation="revision")


def cpu_time() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def seconds(place: Path, name: str, count: int) -> float:
    os.environ["SKEIN_DATA_DIR"] = str(place / "data")
    file, authors = place / f"workspace/{name}.py", RARE_EDITS if name == "rare" else count
    # Both sizes take about as long, or the shorter would more often fall in a quiet spell.
    start, times = cpu_time(), MANY // count
    for _ in range(times):
        lines = anyio.run(blame, file)[0]
    spent = (cpu_time() - start) / times
    if len({author.session for author, _ in lines if author}) != authors:
        raise RuntimeError(f"blame did not find the {authors} sessions that wrote {file.name}.")
    return spent


def measure() -> dict[str, float]:
    """The best of a few rounds, in which the two sizes take turns."""
    with tempfile.TemporaryDirectory() as scratch, patch.dict(os.environ, SKEIN_CONFIG_DIR=scratch):
        for count in (FEW, MANY):
            build(Path(scratch, str(count)), count)
        cases = [(name, count) for name in ("common", "rare") for count in (FEW, MANY)]
        rounds = [
            [seconds(Path(scratch, str(n)), name, n) for name, n in cases] for _ in range(ROUNDS)
        ]
    best = dict(zip(cases, map(min, zip(*rounds, strict=True)), strict=True))
    figures = {f"{name}_{count}_s": round(spent, 3) for (name, count), spent in best.items()}
    return figures | {"growth": round(max(best[n, MANY] / best[n, FEW] for n, _ in cases), 1)}


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))

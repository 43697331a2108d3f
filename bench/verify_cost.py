"""What `skein verify` takes in a real repository, beside the project's check alone.

    python -m bench.verify_cost DIR --base REF --check COMMAND [--rounds N] [--json]

Each round runs the check and then the installed `skein verify`, after one round that warms the
caches and is not counted. A ratio is of two runs in the same round, and leaves out the probes. The
check must really run its tests each time: give `go test` -count=1, and Gradle --rerun.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from attrs import asdict, frozen

from bench.peers import SKEIN

ROUNDS = 5
_CACHED = re.compile(r"(?m)^ok\s.*\(cached\)|^> Task \S*:test (UP-TO-DATE|FROM-CACHE)")


class NotMeasured(Exception):
    """The message says why."""


@frozen
class Round:
    check_s: float
    verify_s: float
    check_exit_code: int
    evidence: str | None
    summary: str


@frozen
class Cost:
    """Medians over the rounds. The exit code and Skein's words are those of the last round."""

    rounds: int
    check_s: float
    verify_s: float
    ratio: float
    ratio_range: tuple[float, float]
    check_exit_code: int
    evidence: str | None
    summary: str


def timed(
    words: list[str], folder: Path, env: dict[str, str]
) -> tuple[float, subprocess.CompletedProcess[str]]:
    started = time.perf_counter()
    ran = subprocess.run(
        words,
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    return time.perf_counter() - started, ran


def one_round(folder: Path, base: str, check: str) -> Round:
    # With a data folder of its own, no round can reuse what Skein found in an earlier one.
    with tempfile.TemporaryDirectory() as data:
        env = os.environ | {"SKEIN_DATA_DIR": data}
        check_s, alone = timed(["bash", "--norc", "-c", check], folder, env)
        if cached := _CACHED.search(alone.stdout):
            raise NotMeasured(f"The check reused a result, so it ran no tests: {cached[0]}")
        verify = [str(SKEIN), "verify", "--json", "--base", base, "--check", check]
        verify_s, verified = timed(verify, folder, env)
    try:
        result = json.loads(verified.stdout)
        verify_s -= result["seconds"]["probes"]
        return Round(check_s, verify_s, alone.returncode, result["evidence"], result["summary"])
    except (ValueError, KeyError):
        raise NotMeasured(f"skein verify gave no verdict:\n{verified.stderr}") from None


def measure(folder: Path, base: str, check: str, rounds: int = ROUNDS) -> Cost:
    one_round(folder, base, check)
    runs = [one_round(folder, base, check) for _ in range(rounds)]
    outcomes = [(run.check_exit_code, run.evidence) for run in runs]
    if len(set(outcomes)) > 1:
        raise NotMeasured(f"The rounds differ in the check's exit code or the evidence: {outcomes}")
    ratios = [run.verify_s / run.check_s for run in runs]
    return Cost(
        rounds=rounds,
        check_s=statistics.median(run.check_s for run in runs),
        verify_s=statistics.median(run.verify_s for run in runs),
        ratio=statistics.median(ratios),
        ratio_range=(min(ratios), max(ratios)),
        check_exit_code=runs[-1].check_exit_code,
        evidence=runs[-1].evidence,
        summary=runs[-1].summary,
    )


def as_text(cost: Cost) -> str:
    least, most = cost.ratio_range
    return (
        f"check alone   {cost.check_s:.2f} s, exit code {cost.check_exit_code}\n"
        f"skein verify  {cost.verify_s:.2f} s\n"
        f"ratio         {cost.ratio:.2f} ({least:.2f}–{most:.2f} over {cost.rounds} rounds)\n"
        f"evidence      {cost.evidence}\n"
        f"summary       {cost.summary}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, metavar="DIR", help="a git repository")
    parser.add_argument("--base", required=True, metavar="REF", help="where the work began")
    parser.add_argument("--check", required=True, metavar="COMMAND", help="the project's tests")
    parser.add_argument("--rounds", type=int, default=ROUNDS, metavar="N")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    options = parser.parse_args()
    if options.rounds < 1 or not options.folder.is_dir():
        parser.error("DIR must be a folder, and N at least 1")
    try:
        cost = measure(options.folder, options.base, options.check, options.rounds)
    except NotMeasured as reason:
        sys.exit(str(reason))
    print(json.dumps(asdict(cost), indent=2) if options.json else as_text(cost))


if __name__ == "__main__":
    main()

"""The table of test runners, and reading a run's output with it."""

import re
from itertools import pairwise

from msgspec.structs import replace

from skein_core import events as e
from skein_core.evidence.runners.c import CTEST
from skein_core.evidence.runners.go import GO
from skein_core.evidence.runners.java import GRADLE, MAVEN
from skein_core.evidence.runners.javascript import JEST, MOCHA, VITEST
from skein_core.evidence.runners.node import NODE
from skein_core.evidence.runners.output import Unreadable, total
from skein_core.evidence.runners.pytest import PYTEST
from skein_core.evidence.runners.ruby import RSPEC
from skein_core.evidence.runners.rust import CARGO
from skein_core.evidence.runners.unittest import UNITTEST

RUNNERS = {
    row.name: row
    for row in (PYTEST, UNITTEST, VITEST, JEST, MOCHA, NODE, GO, CARGO, CTEST, MAVEN, GRADLE, RSPEC)
}
_COLOUR = r"\x1b(?:\[[0-9;]*+[A-Za-z]|\(B)"
_PACKAGE_STARTS = r"(?m)^([\w.@/-]{1,200} [\w:.-]{1,80})\$ "
_NOT_STARTED = r"""(?mx)
    ^\S*python[\w.]{0,9}:\ No\ module\ named
  | Missing\ script: | missing\ script: | ERR_PNPM_NO_SCRIPT
  | (?:error|ERR_PNPM_\w{1,40})\W{1,3}Command\ "[^"\n]{1,99}"\ not\ found
  | Couldn't\ find\ a\ script\ named
  | ^g?make:\ \*\*\*\ No\ (?:targets\ specified|rule\ to\ make\ target\ \S+\.\ +Stop)
  | ^ERROR:\ (?:usage:|file\ or\ directory\ not\ found:|not\ found:)
"""
_SAME_BEHIND_MAKE = r"g?make(\[\d+\])?: \*\*\* \[.*\] Error 12[67]"  # make itself exits 2


_MISSES_COVERAGE = (
    r"Required test coverage of \S+ not reached|Coverage failure: total"
    r"|threshold for \w+ \(\S+\) not met|Coverage for \w+ \(\S+\) does not meet"
)
# What is left of a red run's end where `| tail` has cut off the rest.
_ENDS_RED = r"""(?mx)
    ^(?:FAILED|FAIL|BUILD\ FAILED|\[INFO\]\ BUILD\ FAILURE|test\ result:\ FAILED)\b(?!\W*0\b)
  | \b[1-9]\d*\ (?:failed|errors?)\b.{0,200}\ in\ [\d.]+s
  | ^\ *(?:Tests:?\ +[1-9]\d*\ failed|[1-9]\d*\ failing|[\#ℹ]\ fail\ [1-9]|\d+\ examples?,\ [1-9])
"""
UNNAMED_FAILURE = e.TestRun("unknown", None, 0, (e.FailedTest("an unnamed test"),), True)


def read(output: str) -> e.TestRun | None:
    """None where no summary is found, or one does not add up. Then the exit code is judged."""
    text = _plain(output)
    if not (scripts := re.findall(_PACKAGE_STARTS, text)):
        return _read_one(text)
    # pnpm mixes the lines of a workspace's packages, each after its folder and its script.
    lines: dict[str, list[str]] = {script: [] for script in (*scripts, "")}
    for line in text.split("\n"):
        script, _, rest = line.partition(": ")
        lines[script if script in lines else ""].append(rest if script in lines else line)
    runs, has_packages = [], False
    for script, own in lines.items():
        run = _read_one("\n".join(own))
        if own[-1:] == ["Failed"] and not (run and run.failed):
            return None
        if run:
            runs.append(_in_folder(run, script.partition(" ")[0]) if script else run)
            has_packages |= bool(script)
    if not (has_packages and (whole := total(runs))):
        return runs[0] if runs else None
    return replace(whole, runner="packages", misses_coverage=any(r.misses_coverage for r in runs))


def _in_folder(run: e.TestRun, folder: str) -> e.TestRun:
    failed = (
        replace(test, name=f"{folder}/{test.name}", file=test.file and f"{folder}/{test.file}")
        for test in run.failed
    )
    return replace(run, failed=tuple(failed))


def _read_one(text: str) -> e.TestRun | None:
    rows = [row for row in RUNNERS.values() if re.search(row.sign, text, re.MULTILINE)]
    try:
        run = total([run for row in rows for run in row.read(text)])
    except Unreadable:
        return None
    # A failing test's output is shown, and that test may have started the other runner.
    if run is None or (run.failed and run.runner == "several"):
        return None
    return replace(run, misses_coverage=bool(re.search(_MISSES_COVERAGE, text[-200_000:])))


def ends_red(output: str) -> bool:
    """Whether the last lines of an unreadable output say that tests failed."""
    last_lines = _plain(output[-4000:]).rstrip().split("\n")[-10:]
    return bool(re.search(_ENDS_RED, "\n".join(last_lines)))


def cannot_start(exit_code: int, output: str) -> str:
    """The line that shows an unreadable check to be mistyped or not installed, if there is one."""
    lines = _plain(output[-4000:]).strip().split("\n")
    if exit_code in (126, 127):
        return lines[-1] or f"exit {exit_code}"
    for before, line in pairwise(["", *lines]):
        if exit_code and re.fullmatch(_SAME_BEHIND_MAKE, line):
            return before or line
    return next((line for line in lines if exit_code and re.search(_NOT_STARTED, line)), "")


def _plain(output: str) -> str:
    return re.sub(_COLOUR, "", output).replace("\r\n", "\n")

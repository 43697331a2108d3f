"""The table of test runners, and reading a run's output with it."""

import re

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
_NOT_STARTED = r"""(?mx)
    ^\S*python[\w.]{0,9}:\ No\ module\ named
  | Missing\ script: | missing\ script: | ERR_PNPM_NO_SCRIPT
  | (?:error|ERR_PNPM_\w{1,40})\W{1,3}Command\ "[^"\n]{1,99}"\ not\ found
  | Couldn't\ find\ a\ script\ named
  | ^g?make:\ \*\*\*\ No\ (?:targets\ specified|rule\ to\ make\ target\ \S+\.\ +Stop)
  | ^ERROR:\ (?:usage:|file\ or\ directory\ not\ found:|not\ found:)
"""


def read(output: str) -> e.TestRun | None:
    """None where no summary is found, or one does not add up. Then the exit code is judged."""
    text = _plain(output)
    rows = [row for row in RUNNERS.values() if re.search(row.sign, text, re.MULTILINE)]
    try:
        run = total([run for row in rows for run in row.read(text)])
    except Unreadable:
        return None
    # A failing test's output is shown, and that test may have started the other runner.
    return None if run and run.failed and run.runner == "several" else run


def cannot_start(exit_code: int, output: str) -> str:
    """The line that shows an unreadable check to be mistyped or not installed, if there is one."""
    lines = _plain(output[-4000:]).strip().split("\n")
    if exit_code in (126, 127):
        return lines[-1] or f"exit {exit_code}"
    return next((line for line in lines if exit_code and re.search(_NOT_STARTED, line)), "")


def _plain(output: str) -> str:
    return re.sub(_COLOUR, "", output).replace("\r\n", "\n")

"""The table of test runners, and reading a run's output with it."""

import re

from skein_core import events as e
from skein_core.evidence.runners import c, go, java, javascript, python, ruby, rust
from skein_core.evidence.runners.row import Runner, comparable, total

RUNNERS = {
    row.name: row
    for module in (python, javascript, go, rust, c, java, ruby)
    for row in module.RUNNERS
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
    """None where no runner's summary is found: such a run is judged by its exit code."""
    text = _plain(output)
    found = {row: run for row in RUNNERS.values() if (run := row.read(text))}
    runs = list(found.values())
    if len(found) > 1:
        runs = [run for row in found if (run := row.read(_outside_others(text, row, list(found))))]
    return comparable(total(runs)) if runs else None


def cannot_start(exit_code: int, output: str) -> bool:
    """Whether an unreadable check never reached its tests, as it is mistyped or not installed."""
    if exit_code in (126, 127):
        return True
    return exit_code != 0 and bool(re.search(_NOT_STARTED, _plain(output[-4000:])))


def _plain(output: str) -> str:
    return re.sub(_COLOUR, "", output).replace("\r\n", "\n")


def _outside_others(text: str, row: Runner, rows: list[Runner]) -> str:
    """The text without what the tests of the other runners printed."""
    for other in rows:
        if other is not row and other.captured:
            text = re.sub(other.captured, "", text)
    return text

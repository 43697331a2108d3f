"""The table of test runners, and reading a run's output with it."""

import re

from skein_core import events as e
from skein_core.evidence.runners import c, go, java, javascript, python, ruby, rust

RUNNERS = {
    row.name: row
    for module in (python, javascript, go, rust, c, java, ruby)
    for row in module.RUNNERS
}
_COLOUR = re.compile(r"\x1b(?:\[[0-9;]*[A-Za-z]|\(B)")


def read(output: str) -> e.TestRun | None:
    """None where no runner's summary is found: such a run is judged by its exit code."""
    text = _COLOUR.sub("", output).replace("\r\n", "\n")
    runs = [run for row in RUNNERS.values() if (run := row.read(text))]
    return runs[0] if len(runs) == 1 else None

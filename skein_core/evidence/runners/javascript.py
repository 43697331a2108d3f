"""The test runners of javascript."""

from skein_core.evidence.runners.row import Runner

RUNNERS: tuple[Runner, ...] = ()

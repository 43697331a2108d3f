"""The test runners of go."""

from skein_core.evidence.runners.row import Runner

RUNNERS: tuple[Runner, ...] = ()

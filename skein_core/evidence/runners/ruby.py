"""The test runners of ruby."""

from skein_core.evidence.runners.row import Runner

RUNNERS: tuple[Runner, ...] = ()

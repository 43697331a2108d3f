"""The test runners of rust."""

from skein_core.evidence.runners.row import Runner

RUNNERS: tuple[Runner, ...] = ()

"""The test runners of java."""

from skein_core.evidence.runners.row import Runner

RUNNERS: tuple[Runner, ...] = ()

"""The test runners of c."""

from skein_core.evidence.runners.row import Runner

RUNNERS: tuple[Runner, ...] = ()

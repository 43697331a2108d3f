"""The test runners of python."""

from skein_core.evidence.runners.row import Runner

RUNNERS: tuple[Runner, ...] = ()

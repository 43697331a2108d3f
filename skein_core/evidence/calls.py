"""Where a check starts its test runner, and a command that runs only some of its tests."""

from collections.abc import Callable, Sequence

from skein_core import events as e
from skein_core.evidence.runners.row import Target


def find(command: str, runner: str, read: Callable[[str], str]) -> e.RunnerCall | None:
    """`runner` is the one that the output shows. `read` gives a file's text, or "" for none."""
    return None


def narrowed(call: e.RunnerCall, targets: Sequence[Target]) -> str | None:
    """A command to run in the workspace. The targets' files count from `call.folder`."""
    return None

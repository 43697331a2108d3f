"""JUnit's XML reports, which nearly every runner can write."""

from collections.abc import Iterable

from skein_core import events as e


def read(reports: Iterable[bytes]) -> e.TestRun | None:
    return None

"""A run of a check as a record, with what its output and its reports say about the tests."""

import glob
import os
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from anyio.to_thread import run_sync

from skein_core import events as e
from skein_core.evidence import calls, runners
from skein_core.evidence.commands import Reach
from skein_core.evidence.conventions import role_of
from skein_core.evidence.runners import junit
from skein_runtime.evidence.comparison import text_at
from skein_runtime.history.paths import change_time
from skein_runtime.shell.shell import CommandResult


async def run_and_read(
    check: e.Check, start: Callable[[], Awaitable[CommandResult]], root: Path, report: str
) -> tuple[CommandResult, e.CheckFinished]:
    """`report` is a glob of JUnit files. Only those that this run writes count."""
    stale, started = _stamps(root, report), time.monotonic()
    ran = await start()
    seconds, reports = round(time.monotonic() - started, 3), []
    for path, _ in sorted(_stamps(root, report) - stale):
        with suppress(OSError):
            reports.append(path.read_bytes())
    tests, read = await tests_in(ran, reports), partial(text_at, root)
    # A report does not say which runner wrote it.
    shown = await tests_in(ran, ()) if reports else tests
    scripts = Reach(check.command, read).needed
    return ran, e.CheckFinished(
        check,
        ran.exit_code,
        ran.output,
        seconds=seconds,
        tests=tests,
        call=calls.find(check.command, shown.runner, read) if shown else None,
        runs_test_file=any(role_of(path) == "test" for path in scripts),
    )


async def tests_in(ran: CommandResult, reports: Sequence[bytes]) -> e.TestRun | None:
    if ran.timed_out:
        return None
    return await run_sync(lambda: junit.read(reports) if reports else runners.read(ran.whole))


def _stamps(root: Path, pattern: str) -> set[tuple[Path, int]]:
    paths = (root / name for name in glob.iglob(pattern, root_dir=root, recursive=True))
    return {(path, change_time(path)) for path in paths if os.path.isfile(path)}

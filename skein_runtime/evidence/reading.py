"""A run of a check as a record, with what its output and its reports say about the tests."""

import glob
import os
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from anyio.to_thread import run_sync
from msgspec.structs import replace

from skein_core import events as e
from skein_core.evidence import calls, runners
from skein_core.evidence.commands import Reach
from skein_core.evidence.conventions import role_of
from skein_core.evidence.runners import junit
from skein_runtime.evidence.comparison import text_at
from skein_runtime.history.paths import change_time
from skein_runtime.shell.output import KEPT_WHOLE
from skein_runtime.shell.shell import CommandResult

NO_REPORT = "The check wrote no readable file that fits the setting `report` ({})."


async def run_and_read(
    check: e.Check,
    start: Callable[[], Awaitable[CommandResult]],
    root: Path,
    report: str,
    tell: Callable[[e.Warned], None],
) -> tuple[CommandResult, e.CheckFinished]:
    """`report` is a glob of JUnit files. Only those that this run writes count."""
    stale, started = _stamps(root, report), time.monotonic()
    ran = await start()
    seconds = round(time.monotonic() - started, 3)
    reports = _contents([path for path, _ in sorted(_stamps(root, report) - stale)])
    read, tests = partial(text_at, root), await tests_in(ran, ())
    call = calls.find(check.command, tests.runner, read) if tests else None
    if reports and not ran.timed_out:
        tests, call = await run_sync(_with_reports, check.command, read, tests, reports)
    elif report and check.by == "user" and not tests:
        tell(e.Warned(NO_REPORT.format(report)))
    scripts = Reach(check.command, read).needed
    return ran, e.CheckFinished(
        check,
        ran.exit_code,
        ran.output,
        seconds=seconds,
        tests=tests,
        call=call,
        runs_test_file=any(role_of(path) == "test" for path in scripts),
    )


async def tests_in(ran: CommandResult, reports: Sequence[bytes]) -> e.TestRun | None:
    if ran.timed_out:
        return None
    tests = await run_sync(lambda: junit.read(reports) if reports else runners.read(ran.whole))
    hides_a_failure = tests is None and not ran.exit_code and runners.ends_red(ran.output)
    return runners.UNNAMED_FAILURE if hides_a_failure else tests


def _with_reports(
    command: str, read: Callable[[str], str], shown: e.TestRun | None, reports: Sequence[bytes]
) -> tuple[e.TestRun | None, e.RunnerCall | None]:
    """Reports vouch that a red run is whole, unless the command or its output says otherwise."""
    started = calls.all_in(command, read)
    call = calls.find(command, started[0].runner, read) if len(started) == 1 else None
    may_stop = len(started) > len(reports) or any(calls.fails_fast(c, read) for c in started)
    if (reported := junit.read(reports)) is None:
        return shown, call
    # Where the output tells as much, its names serve better: a narrow run can ask for them.
    if shown and call and shown.count >= reported.count:
        return shown, replace(call, complete=not may_stop)
    stopped = may_stop or reported.stopped_early or bool(shown and shown.stopped_early)
    misses_coverage = bool(shown and shown.misses_coverage)
    return replace(reported, stopped_early=stopped, misses_coverage=misses_coverage), call


def _contents(paths: list[Path]) -> list[bytes]:
    """All or none, since a part would hide failures."""
    with suppress(OSError):
        if sum(path.stat().st_size for path in paths) <= KEPT_WHOLE:
            return [path.read_bytes() for path in paths]
    return []


def _stamps(root: Path, pattern: str) -> set[tuple[Path, int]]:
    paths = (root / name for name in glob.iglob(pattern, root_dir=root, recursive=True))
    return {(path, change_time(path)) for path in paths if os.path.isfile(path)}

"""Running one attempt's tests on the code of the others, as trials in the parent's side copy."""

import time

import anyio

from skein_core import events as e
from skein_core.evidence import crossing
from skein_core.evidence.run import Run
from skein_core.journal.codec import disk_path
from skein_core.rules.effects import CrossTest
from skein_runtime.driver import Driver
from skein_runtime.errors import SkeinError
from skein_runtime.evidence.reading import tests_in
from skein_runtime.history.snapshots import Snapshots
from skein_runtime.live import Waiting
from skein_runtime.shell.side_copy import File

TRYING = "Trying the tests of attempt {} on the others' code\n"
_Files = dict[str, File | None]


async def run(driver: Driver, wanted: CrossTest) -> None:
    started, author = time.monotonic(), wanted.author
    driver.live.emit(Waiting("output", TRYING.format(author.number)))
    try:
        passed, failed = await _results(driver, author, wanted.others)
    except (SkeinError, OSError) as error:
        passed, failed = (), {}
        driver.append(e.Warned(f"The tests of attempt {author.number} were not tried. {error}"))
    seconds = round(time.monotonic() - started, 3)
    driver.append(e.CrossTested(author.number, passed, failed, seconds))


async def _results(
    driver: Driver, author: e.Attempt, others: tuple[e.Attempt, ...]
) -> tuple[tuple[int, ...], dict[int, tuple[str, ...]]]:
    tests, workspace = author.own_tests, driver.workspace
    assert tests
    snapshots = workspace.checkpoints.snapshots
    copies = await anyio.to_thread.run_sync(lambda: workspace.shell.copies)
    starting, ours = [await _files_of(snapshots, author, side) for side in (0, 1)]
    alike: dict[frozenset[tuple[str, File | None]], list[int]] = {}  # attempts, by their swaps
    for attempt in author, *others:
        swaps = _with_tests(await _files_of(snapshots, attempt, 1), starting, ours, tests)
        alike.setdefault(frozenset(swaps.items()), []).append(attempt.number)
    places, runs = anyio.Semaphore(copies.facts.at_once), dict[int, Run]()

    async def run_on(swaps: _Files, numbers: list[int]) -> None:
        async with places:
            ran = await workspace.shell.run(
                tests.command,
                timeout=tests.timeout,
                show=lambda _: None,
                pipefail=not (author.check and author.check.by == "user"),
                swaps=swaps,
                collect=driver.journal.state.config.report,
            )
        code, read = None if ran.timed_out else ran.exit_code, await tests_in(ran, ran.collected)
        runs.update(dict.fromkeys(numbers, Run(tests.command, None, code, ran.output, tests=read)))

    try:
        async with anyio.create_task_group() as tasks:
            for files, numbers in alike.items():
                tasks.start_soon(run_on, dict(files), numbers)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    control = runs.pop(author.number)
    failed = {number: crossing.failures(runs[number], control, tests) for number in sorted(runs)}
    passed = (number for number in sorted(runs) if crossing.shows_a_pass(runs[number]))
    return tuple(passed), {number: names for number, names in failed.items() if names}


async def _files_of(snapshots: Snapshots, attempt: e.Attempt, side: int) -> _Files:
    """Those that it changed: at side 0 as they were, and at side 1 as it left them."""
    new = (await snapshots.load(attempt.commits[side])).files
    versions = {path: new.get(path) for path in map(disk_path, attempt.changed) if path[-1] != "/"}
    contents = await snapshots.store.read({each.blob for each in versions.values() if each})
    return {
        p: File(contents[each.blob], each.mode) if each else None for p, each in versions.items()
    }


def _with_tests(theirs: _Files, starting: _Files, ours: _Files, tests: e.OwnTests) -> _Files:
    swaps = dict(theirs)
    for name in tests.files:
        path = disk_path(name)
        if not (own := ours.get(path)):
            continue
        if name not in tests.among_code:
            swaps[path] = own
        elif code := (starting | theirs).get(path):
            swaps[path] = File(crossing.with_tests_from(name, code.content, own.content), code.mode)
    return swaps

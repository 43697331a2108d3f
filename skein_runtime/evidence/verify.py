"""The evidence for changes that anyone made. It needs no model, and keeps no journal."""

import glob
import math
import os
import shlex
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from pathlib import Path

import anyio
from attrs import evolve
from msgspec.structs import replace

from skein_core import events as e
from skein_core.analysis.receipt import Receipt, Spending
from skein_core.clips import listing
from skein_core.evidence import judge
from skein_core.evidence.run import Run
from skein_core.evidence.runs import Case, Rerun, tests_of
from skein_core.evidence.untestable import is_only_prose
from skein_core.journal.codec import journal_path, map_text
from skein_runtime.errors import SkeinError
from skein_runtime.evidence.check_settings import CheckSettings
from skein_runtime.evidence.from_git import Repository
from skein_runtime.evidence.protection import Protection
from skein_runtime.evidence.reading import run_and_read
from skein_runtime.evidence.trials import run_trial
from skein_runtime.history.paths import change_time
from skein_runtime.shell.shell import Shell
from skein_runtime.store.secrets import Secrets

Tell = Callable[[e.Record], None]


async def verify(
    folder: Path,
    settings: CheckSettings,
    base: str,
    protect: Iterable[str],
    secrets: Secrets,
    tell: Tell,
    checks_prose: bool,
) -> Receipt:
    """The check runs in `folder`. Globs count from there, and paths from the repository's top."""
    repository = await Repository.around(folder)
    top, start = repository.top, await repository.start_of(base)
    command, report = settings.command or "", settings.report
    if folder != top:  # the copy has to be of the whole repository, or it would miss changes
        command = f"cd {shlex.quote(str(folder.relative_to(top)))} && {command}"
        report = report and os.path.join(glob.escape(str(folder.relative_to(top))), report)
    comparison = await repository.since(start)
    protection = Protection(folder, protect)
    compared = await comparison.compared(command, protection.seen_from(top))
    if not (compared.changes or compared.unsaved):
        cure = " For committed work, name where it began: --base main." if base == "HEAD" else ""
        raise SkeinError(f"No file differs from {base}, so there is nothing to verify.{cure}")

    def told(record: e.Record) -> None:
        tell(map_text(record, secrets.mask))

    if mistyped := protection.warning():
        told(e.Warned(mistyped))
    if base != "HEAD" and (loose := await repository.uncommitted()):
        told(e.Warned(f"This includes changes that are not committed: {listing(loose, 5)}"))
    changed = tuple(sorted([*(each.path for each in compared.changes), *compared.unsaved]))
    nothing_ran = Receipt("unchecked", None, None, (), changed, Spending.of(()), compared=compared)
    if is_only_prose(changed) and not (checks_prose or tests_of(compared) or compared.protected):
        return nothing_ran
    check = e.Check(command, "user")
    with closing(Shell(top, secrets)) as shell:
        run_check = partial(_run, check, report, shell, repository, told)
        first = last = await run_check()
        if first.changed and not first.exit_code:
            last = await run_check()
        obstacle = await anyio.to_thread.run_sync(shell.side_copy_problem)
        compared = replace(compared, obstacle=obstacle or "")
        runs = (Run.of_check(last, "final"),)
        case = Case(check, compared, runs, budget=math.inf)
        case = evolve(case, allow_old_failures=settings.allow_old_failures)
        while not isinstance(step := judge.next_step(case), e.Judged):
            if isinstance(step, Rerun):
                run = Run.of_check(last := await run_check(), "final")
            else:
                told(e.TrialStarted(step.command, step.files))
                trial = await run_trial(step, comparison, compared, shell, _unseen, report)
                told(trial)
                run = Run.of_trial(trial)
            case = evolve(case, runs=(*case.runs, run))
    return evolve(
        nothing_ran,
        outcome=step.outcome,
        check=e.Check(secrets.mask(command), "user"),
        exit_code=last.exit_code,
        judged=map_text(step, secrets.mask),
        unsteady=() if first.exit_code else first.changed,
    )


async def _run(
    check: e.Check, report: str, shell: Shell, repository: Repository, tell: Tell
) -> e.CheckFinished:
    async def stamps() -> set[tuple[str, int]]:
        return {(p, change_time(repository.top / p)) for p in await repository.edited("HEAD")}

    tell(e.CheckStarted(check))
    before, start = (
        await stamps(),
        partial(shell.run, check.command, timeout=math.inf, show=_unseen),
    )
    _, finished = await run_and_read(
        check, partial(start, keep_whole=True), repository.top, report, tell
    )
    changed = tuple(sorted({journal_path(path) for path, _ in before ^ await stamps()}))
    finished = replace(finished, changed=changed)
    tell(finished)
    return finished


def _unseen(_: str) -> None:
    """Output is shown once the run has ended, and only where it explains something."""

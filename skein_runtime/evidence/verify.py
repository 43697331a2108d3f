"""The evidence for changes that anyone made. It needs no model, and keeps no journal."""

import math
import shlex
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path

import anyio
from attrs import evolve
from msgspec.structs import replace

from skein_core import events as e
from skein_core.analysis.receipt import Receipt, Spending
from skein_core.clips import listing
from skein_core.evidence import judge
from skein_core.journal.codec import journal_path, map_text
from skein_runtime.errors import SkeinError
from skein_runtime.evidence.from_git import Repository
from skein_runtime.evidence.protection import Protection
from skein_runtime.evidence.trials import run_trial
from skein_runtime.history.paths import change_time
from skein_runtime.shell.shell import Shell
from skein_runtime.store.secrets import Secrets

Tell = Callable[[e.Record], None]


async def verify(
    folder: Path, command: str, base: str, protect: Iterable[str], secrets: Secrets, tell: Tell
) -> Receipt:
    """`command` runs in `folder`. Globs count from there, and paths from the repository's top."""
    repository = await Repository.around(folder)
    top, start = repository.top, await repository.start_of(base)
    if folder != top:  # the copy has to be of the whole repository, or it would miss changes
        command = f"cd {shlex.quote(str(folder.relative_to(top)))} && {command}"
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
    check = e.Check(command, "user")
    with closing(Shell(top, secrets)) as shell:
        first = run = await _run(check, shell, repository, told)
        if run.changed and not run.exit_code:
            run = await _run(check, shell, repository, told)
        obstacle = await anyio.to_thread.run_sync(shell.side_copy_problem)
        compared = replace(compared, obstacle=obstacle or "")
        case = judge.Case(check, not run.exit_code, compared, (), first.seconds, math.inf)
        while isinstance(step := judge.next_step(case), judge.Trial):
            told(e.TrialStarted(step.command, step.files))
            trial = await run_trial(step, comparison, compared, shell, _unseen, command=command)
            told(trial)
            case = evolve(case, trials=(*case.trials, trial))
    return Receipt(
        step.outcome,
        e.Check(secrets.mask(command), "user"),
        run.exit_code,
        seen_failing=step.evidence == "proved",
        replaced=(),
        refused=(),
        changed=tuple(sorted([*(each.path for each in compared.changes), *compared.unsaved])),
        spending=Spending.of(()),
        judged=step,
        compared=compared,
        unsteady=first.changed if run is not first else (),
    )


async def _run(check: e.Check, shell: Shell, repository: Repository, tell: Tell) -> e.CheckFinished:
    async def stamps() -> set[tuple[str, int]]:
        return {(p, change_time(repository.top / p)) for p in await repository.edited("HEAD")}

    tell(e.CheckStarted(check))
    before, started = await stamps(), time.monotonic()
    ran = await shell.run(check.command, timeout=math.inf, show=_unseen)
    seconds = time.monotonic() - started
    changed = tuple(sorted({journal_path(path) for path, _ in before ^ await stamps()}))
    finished = e.CheckFinished(check, ran.exit_code, ran.output, seconds=seconds, changed=changed)
    tell(finished)
    return finished


def _unseen(_: str) -> None:
    """Output is shown once the run has ended, and only where it explains something."""

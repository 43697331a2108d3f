"""The evidence for changes that anyone made. It needs no model, and keeps no journal."""

import glob
import math
import os
import shlex
from collections.abc import Awaitable, Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import anyio
from attrs import evolve, frozen
from msgspec.structs import replace

from skein_core import events as e
from skein_core.analysis.receipt import Receipt, Spending
from skein_core.clips import listing
from skein_core.evidence import judge
from skein_core.evidence.run import Run
from skein_core.evidence.runs import NOT_ALLOWED, Case, Inspect, Rerun, Step, tests_of
from skein_core.evidence.untestable import is_only_prose
from skein_core.journal.codec import journal_path, map_text
from skein_runtime.errors import SkeinError
from skein_runtime.evidence.check_settings import CheckSettings
from skein_runtime.evidence.comparison import Comparison
from skein_runtime.evidence.from_git import Repository
from skein_runtime.evidence.inspection import inspect
from skein_runtime.evidence.protection import Protection
from skein_runtime.evidence.reading import run_and_read
from skein_runtime.evidence.trials import UNGUARDED, Trials, with_copies
from skein_runtime.history.paths import change_time
from skein_runtime.permissions.secret_search import SecretSearch
from skein_runtime.shell.shell import Shell
from skein_runtime.store.secrets import Secrets

Tell = Callable[[e.Record | Receipt], None]
Approve = Callable[[e.ApprovalAsked], Awaitable[bool]]


class NothingToVerify(SkeinError):
    pass


@frozen
class Request:
    folder: Path  # where the check runs; globs count from there, and paths from the top
    settings: CheckSettings
    base: str = "HEAD"
    protect: tuple[str, ...] = ()
    checks_prose: bool = False
    require_tested: bool = False
    deep: bool = False


async def verify(request: Request, secrets: Secrets, tell: Tell, approve: Approve) -> Receipt:
    """`approve` is asked once, before the first trial, where nothing can guard trials.

    If the trials are cancelled, `tell` gets a receipt with what is known by then.
    """
    folder, settings, base = request.folder, request.settings, request.base
    repository = await Repository.around(folder)
    top, start = repository.top, await repository.start_of(base)
    command, report = settings.command or "", settings.report
    if folder != top:  # the copy has to be of the whole repository, or it would miss changes
        command = f"cd {shlex.quote(str(folder.relative_to(top)))} && {command}"
        report = report and os.path.join(glob.escape(str(folder.relative_to(top))), report)
    comparison = await repository.since(start)
    protection = Protection(folder, request.protect)
    compared = await comparison.compared(command, protection.seen_from(top))
    if not (compared.changes or compared.unsaved):
        hint = " For committed work, name where it began: --base main." if base == "HEAD" else ""
        raise NothingToVerify(f"No file differs from {base}, so there is nothing to verify.{hint}")

    records: list[e.Record] = []
    search = SecretSearch(top, secrets)

    def told(record: e.Record) -> None:
        records.append(record)
        search.before_recording(record)
        tell(map_text(record, secrets.mask))

    if mistyped := protection.warning():
        told(e.Warned(mistyped))
    if base != "HEAD" and (loose := await repository.uncommitted()):
        told(e.Warned(f"This includes changes that are not committed: {listing(loose, 5)}"))
    changed = tuple(sorted([*(each.path for each in compared.changes), *compared.unsaved]))
    nothing_ran = Receipt("unchecked", None, None, (), changed, Spending.of(()), compared=compared)
    if is_only_prose(changed) and not (
        request.checks_prose or tests_of(compared) or compared.protected
    ):
        return evolve(nothing_ran, seconds=_seconds([]))
    check = e.Check(command, "user")
    with closing(Shell(top, secrets)) as shell:
        run_check = partial(_run, check, report, shell, repository, told)
        first = last = await run_check()
        if first.changed and not first.exit_code:
            last = await run_check()
        case = Case(
            check,
            await with_copies(compared, shell),
            (Run.of_check(last, "final"),),
            budget=math.inf,
            allow_old_failures=settings.allow_old_failures,
            require_tested=request.require_tested,
            deep=request.deep,
        )

        async def same_comparison() -> Comparison:
            return comparison

        def receipt(judged: e.Judged, case: Case) -> Receipt:
            return evolve(
                nothing_ran,
                outcome=judged.outcome,
                check=e.Check(secrets.mask(command), "user"),
                exit_code=next(run.exit_code for run in reversed(case.runs) if not run.in_copy),
                judged=map_text(judged, secrets.mask),
                unsteady=() if first.exit_code else first.changed,
                seconds=_seconds(records),
            )

        trials = Trials(same_comparison, compared, shell, report)
        while not isinstance(step := judge.next_step(case), e.Judged):
            try:
                case = await _after(step, case, trials, run_check, told, approve)
            except anyio.get_cancelled_exc_class():
                if isinstance(known := judge.next_step(evolve(case, stopped=True)), e.Judged):
                    tell(receipt(known, case))
                raise
        return receipt(step, case)


def _seconds(records: list[e.Record]) -> dict[str, float]:
    """The probes come last, and may need trials of the final files too."""
    spent, phase = dict.fromkeys(("check", "trials", "probes"), 0.0), "trials"
    for record in records:
        if isinstance(record, e.CheckFinished):
            spent["check"] += record.seconds
        elif isinstance(record, e.TrialFinished | e.Inspected):
            is_probe = isinstance(record, e.Inspected) or record.files == "broken"
            phase = "probes" if is_probe else phase
            spent[phase] += record.seconds
    return {name: round(seconds, 2) for name, seconds in spent.items()}


async def _after(
    step: Step,
    case: Case,
    trials: Trials,
    run_check: Callable[[], Awaitable[e.CheckFinished]],
    tell: Callable[[e.Record], None],
    approve: Approve,
) -> Case:
    runs = list(case.runs)
    must_ask = case.compared.copying.guarded == "nothing" and not any(r.in_copy for r in runs)

    def note(record: e.Record) -> None:
        tell(record)
        if isinstance(record, e.TrialFinished):
            runs.append(Run.of_trial(record))

    if isinstance(step, Rerun):
        runs.append(Run.of_check(await run_check(), "final"))
    elif isinstance(step, Inspect):
        tell(inspected := await inspect(await trials.comparison(), case.compared, case.deep))
        return evolve(case, inspected=inspected)
    elif must_ask and not await approve(e.ApprovalAsked("trial", step.command, UNGUARDED)):
        return evolve(case, compared=replace(case.compared, obstacle=NOT_ALLOWED))
    else:
        await trials.run(step, note)
    return evolve(case, runs=tuple(runs))


async def _run(
    check: e.Check,
    report: str,
    shell: Shell,
    repository: Repository,
    tell: Callable[[e.Record], None],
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

"""Running trials."""

import time
from collections.abc import Awaitable, Callable

import anyio
from attrs import frozen
from msgspec.structs import replace

from skein_core import events as e
from skein_core.evidence.runs import Trial
from skein_runtime.errors import SkeinError
from skein_runtime.evidence.comparison import Comparison
from skein_runtime.evidence.reading import tests_in
from skein_runtime.shell.output import found_a_port_taken
from skein_runtime.shell.shell import Shell

KEPT = 4_000  # characters of the output, from its end
UNGUARDED = (
    "Trials run the tests on the old and the new code, in a copy of the workspace. "
    "On this machine, nothing can keep them from your own files and servers."
)


async def with_copies(compared: e.Compared, shell: Shell) -> e.Compared:
    """With the kind of side copy that its trials can have."""
    copies = await anyio.to_thread.run_sync(lambda: shell.copies)
    return replace(compared, obstacle=copies.problem, copying=copies.facts)


@frozen
class Trials:
    comparison: Callable[[], Awaitable[Comparison]]
    compared: e.Compared
    shell: Shell
    report: str  # a glob of the JUnit files that they may write
    show: Callable[[str], None] = lambda _: None
    pipefail: bool = False

    async def run(
        self, first: Trial, tell: Callable[[e.Record], None], typed: str | None = None
    ) -> None:
        """Also those beside it, and tells of them in turn. `typed` is the command with no masks."""
        beside = first.beside[: self.shell.copies.facts.at_once - 1]
        results: dict[Trial, e.TrialFinished] = {}

        async def run_one(trial: Trial) -> None:
            results[trial] = await self._result(trial, typed or trial.command)

        tell(e.TrialStarted(first.command, first.files, first.alterations))
        async with anyio.create_task_group() as tasks:
            for trial in first, *beside:
                tasks.start_soon(run_one, trial)
        tell(results[first])
        for trial in beside:
            tell(e.TrialStarted(trial.command, trial.files, trial.alterations))
            tell(results[trial])

    async def _result(self, trial: Trial, command: str) -> e.TrialFinished:
        started, code, tests = time.monotonic(), None, None
        try:
            ran = await self.shell.run(
                command,
                timeout=trial.timeout,
                show=(lambda _: None) if trial.alterations else self.show,
                pipefail=self.pipefail,
                swaps=await (await self.comparison()).swaps(self.compared, trial),
                collect=self.report if trial.by_report else "",
            )
        except (SkeinError, OSError) as error:
            output = f"the trial could not start ({str(error).rstrip('.')})"
        else:
            late = f"the check did not end within {trial.timeout:.0f} seconds"
            code, output = (None, late) if ran.timed_out else (ran.exit_code, ran.output[-KEPT:])
            tests = await tests_in(ran, ran.collected)
            # A plain copy shares its ports, so that failure may be another program's doing.
            if self.compared.copying.elsewhere and code and found_a_port_taken(ran.whole):
                code, output, tests = None, "the check found its port in use", None
        seconds = round(time.monotonic() - started, 3)
        result = code, output, seconds, tests, trial.alterations
        return e.TrialFinished(trial.command, trial.files, *result)

"""Running one trial."""

import time
from collections.abc import Callable

from skein_core import events as e
from skein_core.evidence.runs import Trial
from skein_runtime.errors import SkeinError
from skein_runtime.evidence.comparison import Comparison
from skein_runtime.evidence.reading import tests_in
from skein_runtime.shell.shell import Shell

KEPT = 4_000  # characters of the output, from its end


async def run_trial(
    trial: Trial,
    comparison: Comparison,
    compared: e.Compared,
    shell: Shell,
    show: Callable[[str], None],
    report: str,
    pipefail: bool = False,
) -> e.TrialFinished:
    """`report` is a glob of the JUnit files that it may write."""
    started, code, tests = time.monotonic(), None, None
    try:
        swaps = await comparison.swaps(compared, trial.files)
        ran = await shell.run(
            trial.command,
            timeout=trial.timeout,
            show=show,
            pipefail=pipefail,
            swaps=swaps,
            collect=report if trial.by_report else "",
        )
    except (SkeinError, OSError) as error:
        output = f"the trial could not start ({str(error).rstrip('.')})"
    else:
        late = f"the check did not end within {trial.timeout:.0f} seconds"
        code, output = (None, late) if ran.timed_out else (ran.exit_code, ran.output[-KEPT:])
        tests = await tests_in(ran, ran.collected)
    seconds = round(time.monotonic() - started, 3)
    return e.TrialFinished(trial.command, trial.files, code, output, seconds, tests)

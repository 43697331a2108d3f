"""The effects that concern a unit's check: its runs, the comparison with the start, and trials."""

from collections.abc import Awaitable, Callable
from functools import partial

import anyio
from attrs import evolve
from msgspec.structs import replace

from skein_core import events as e
from skein_core import prompts
from skein_core.evidence.run import Run
from skein_core.rules import effects
from skein_core.state import State, Unit
from skein_runtime.errors import SkeinError
from skein_runtime.evidence.protection import Protection
from skein_runtime.live import Masked
from skein_runtime.shell.shell import CommandResult
from skein_runtime.store.secrets import MASK
from skein_runtime.tools import bash
from skein_runtime.tools.tool import Context, Refusal
from skein_runtime.workspace import Workspace

CHECK_TIMEOUT = 1800  # seconds
PASSING_OUTPUT = 3_000  # characters of a passing check that the model sees: a summary comes last
KEY_IS_GONE = (
    "The check holds a key, which the journal does not keep. Give it again with --check or /check."
)
TRIALS_ARE_OFF = "They are turned off (--no-proof)."


class Checker:
    def __init__(
        self,
        workspace: Workspace,
        state: Callable[[], State],
        append: Callable[..., None],
        live: Masked,
    ) -> None:
        self._state = state
        self._workspace, self._append, self._live = workspace, append, live
        self._typed: dict[str, str] = {}  # the user's checks, by how the journal holds them

    def remember(self, typed: str) -> None:
        if (masked := self._workspace.secrets.mask(typed)) != typed:
            self._typed[masked] = typed

    async def run(self, run: effects.RunCheck) -> None:
        unit, check, shell = self._unit, run.check, self._workspace.shell
        if (command := self._as_typed(check)) is None:
            return self._append(e.Halted("stopped", KEY_IS_GONE))
        checkpoints = self._workspace.checkpoints
        before = await checkpoints.before_command(unit, self._live.saving, check.command)
        self._append(e.CheckStarted(check, before))
        start = partial(shell.run, command, timeout=CHECK_TIMEOUT, show=self._live.show)
        _, finished = await self._watch(check, start)
        self._append(replace(finished, baseline=run.baseline, replaced=check != unit.check))

    async def call(self, call: effects.RunCheckCall, _: object, context: Context) -> e.Observed:
        """The model's `check` call."""
        check = call.check
        if (typed := self._as_typed(check)) is None:
            raise Refusal(KEY_IS_GONE)
        if call.adopts:
            self._append(e.CheckChosen(check))
        command = bash.Bash(typed, CHECK_TIMEOUT)
        ran, finished = await self._watch(check, partial(bash.run_command, command, context))
        self._append(replace(finished, called=True))
        if not ran.exit_code and len(ran.output) > PASSING_OUTPUT:
            end, id = ran.output[-PASSING_OUTPUT:].split("\n", 1)[-1], self._state().seq
            ran = evolve(ran, output=prompts.CHECK_PASSED_AT_LENGTH.format(id=id, end=end))
        lines = bash.result_text(ran, command, context), _result_line(finished), call.remark
        return e.Observed("\n".join(filter(None, lines)), "error" if ran.exit_code else "ok")

    async def compare(self, wanted: effects.Compare) -> None:
        from skein_runtime.evidence.from_checkpoints import between  # launch does without
        from skein_runtime.evidence.trials import with_copies

        config, workspace = self._state().config, self._workspace
        protection = Protection(workspace.root, config.protect)
        try:
            comparison = await between(wanted, workspace.checkpoints.snapshots)
            compared = await comparison.compared(wanted.command, protection, wanted.by_checks)
        except (SkeinError, OSError):
            protected = tuple(filter(protection.covers, sorted(wanted.changed)))
            return self._append(e.Compared(protected=protected, known=False))
        if self._unit.origin.first_covered:  # between units, the user may have changed them
            own = (path for path in compared.protected if path in wanted.changed)
            compared = replace(compared, protected=tuple(own))
        if config.proof != "trials":
            compared = replace(compared, obstacle=TRIALS_ARE_OFF)
        elif compared.changes and wanted.command:
            compared = await with_copies(compared, workspace.shell)
        self._append(compared)

    async def inspect(self, wanted: effects.Inspect) -> None:
        from skein_runtime.evidence.from_checkpoints import between
        from skein_runtime.evidence.inspection import inspect, unread

        compared = self._unit.evidence.compared or e.Compared()
        try:
            comparison = await between(wanted.compare, self._workspace.checkpoints.snapshots)
            self._append(await inspect(comparison, compared, self._state().config.deep))
        except (SkeinError, OSError) as error:
            self._append(unread(compared, str(error)))

    async def trial(self, wanted: effects.RunTrial) -> None:
        from skein_runtime.evidence.from_checkpoints import between
        from skein_runtime.evidence.trials import UNGUARDED, Trials

        unit, trial, check, workspace = self._unit, wanted.trial, wanted.check, self._workspace
        copies = await anyio.to_thread.run_sync(lambda: workspace.shell.copies)
        is_allowed = unit.evidence.may_go_unguarded or workspace.permissions.yes
        if copies.facts.guarded == "nothing" and not is_allowed:
            return self._append(e.ApprovalAsked("trial", trial.command, UNGUARDED))
        trials = Trials(
            partial(between, wanted.compare, workspace.checkpoints.snapshots),
            unit.evidence.compared or e.Compared(),
            workspace.shell,
            self._state().config.report,
            self._live.show,
            pipefail=check.by != "user",
        )
        await trials.run(trial, self._flush_and_append, self._as_typed(check))

    def _flush_and_append(self, record: e.Record) -> None:
        self._live.flush()
        self._append(record)

    @property
    def _unit(self) -> Unit:
        unit = self._state().unit
        assert unit, "a check runs only for a unit"
        return unit

    def _as_typed(self, check: e.Check) -> str | None:
        """None where the user's check holds a key that only an earlier Skein was given."""
        if check.by == "user" and MASK.search(check.command):
            return self._typed.get(check.command)
        return check.command

    async def _watch(
        self, check: e.Check, start: Callable[..., Awaitable[CommandResult]]
    ) -> tuple[CommandResult, e.CheckFinished]:
        """Run the check, and see what happens to the files meanwhile."""
        from skein_runtime.evidence.reading import run_and_read

        start = partial(start, pipefail=check.by != "user", keep_whole=True)
        root, report = self._workspace.root, self._state().config.report
        ran, finished = await run_and_read(check, start, root, report, self._append)
        self._live.flush()
        late = prompts.CHECK_TIMED_OUT.format(seconds=CHECK_TIMEOUT) if ran.timed_out else ""
        files = await self._workspace.checkpoints.after_command(self._unit, self._live.saving)
        return ran, replace(
            finished,
            output=ran.output + late,
            fingerprint=files.fingerprint,
            changed=files.edited,
            snapshot=files.snapshot,
            pairs=files.pairs,
        )


def _result_line(run: e.CheckFinished) -> str:
    tests, result = run.tests, Run.of_check(run, "final")
    line = prompts.CHECK_FAILS if result.is_red else prompts.CHECK_PASSED
    line = prompts.CHECK_RAN_NOTHING if result.ran_no_test else line
    return (
        f"{line} [{prompts.TESTS_SKIPPED.format(tests.skipped)}]"
        if tests and tests.skipped
        else line
    )

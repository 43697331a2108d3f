"""The effects that touch the workspace: a tool call, a run of the check, and a checkpoint."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, assert_never

import anyio
from attrs import evolve
from msgspec.structs import replace

from skein_core import advice, prompts
from skein_core import events as e
from skein_core.arguments import ArgumentError
from skein_core.clips import limit, listing
from skein_core.rules import effects
from skein_core.rules.controls import declined
from skein_core.rules.replies import subject_of
from skein_core.state import Unit
from skein_core.transitions import COMMANDS, WRITES
from skein_runtime.approval import Decision, decide_on, in_thread, without_a_snapshot
from skein_runtime.diagnostics import log
from skein_runtime.evidence.checker import CHECK_TIMEOUT, Checker
from skein_runtime.extensions.loader import Extensions
from skein_runtime.live import Masked
from skein_runtime.project.setup import Approve
from skein_runtime.store.blobs import Blobs
from skein_runtime.store.journal import Journal
from skein_runtime.tools import bash
from skein_runtime.tools.tool import Arguments, Context, Refusal, Tool
from skein_runtime.workspace import Workspace

if TYPE_CHECKING:
    from skein_runtime.project.automation import Automation

CHECK_HAS_TO_WAIT = f"The check cannot run while the mode is read only. {advice.OTHER_MODE}."


Action = (
    effects.RunTool
    | effects.RunCheckCall
    | effects.RunCheck
    | effects.Compare
    | effects.RunTrial
    | effects.Inspect
    | effects.TakeCheckpoint
)


class Actions:
    def __init__(
        self,
        journal: Journal,
        workspace: Workspace,
        extensions: Extensions,
        append: Callable[..., None],
        live: Masked,
    ) -> None:
        self.journal, self.workspace, self._extensions = journal, workspace, extensions
        self.append, self.live = append, live
        self.tools: dict[str, Tool] = {}
        self.blobs = Blobs(journal.folder / "blobs")
        self.checker = Checker(workspace, lambda: journal.state, append, live)
        self.automation: Automation | None = None  # where the set-up has hooks or formatters

    async def perform(self, effect: Action) -> None:
        match effect:
            case effects.RunTool():
                await self._run_call(effect)
            # A run that fails only because it cannot write must not count as evidence.
            case effects.RunCheckCall() if self._read_only:
                arguments = effect.shell.arguments | {"timeout": CHECK_TIMEOUT}
                await self._run_tool(replace(effect.shell, arguments=arguments), bash.BASH)
            case effects.RunCheck() | effects.RunTrial() if self._read_only:
                self.append(e.Halted("stopped", CHECK_HAS_TO_WAIT))
            case effects.RunCheckCall():
                tool = evolve(bash.BASH, run=partial(self.checker.call, effect))
                await self._run_tool(effect.shell, tool)
            case effects.RunCheck():
                await self._run_check(effect)
            case effects.Compare():
                await self.checker.compare(effect)
            case effects.RunTrial():
                await self.checker.trial(effect)
            case effects.Inspect():
                await self.checker.inspect(effect)
            case effects.TakeCheckpoint():
                await self._checkpoint()
            case _:
                assert_never(effect)

    async def run_for_a_child(
        self, approve: Approve, name: str, arguments: Arguments
    ) -> e.Observed:
        """A program's own tool, which exists only in this process. The child records the call."""
        call = effects.RunTool(name, dict(arguments), "", True, may_edit=False, read_only=True)
        tool, context = self.tools[name], self._context(call)
        try:
            question = await in_thread(tool.judge, arguments, context)
            if question and (refused := declined(await approve(question), name, "")):
                return refused
            return await tool.run(arguments, context)
        except Exception as error:
            return _failure(error)

    async def _run_call(self, call: effects.RunTool) -> None:
        """Rules, hooks and records see the tool that really runs, with its own arguments."""
        tool = self.tools[call.name]
        if tool.unwrap:
            try:
                tool, given = await tool.unwrap(call.arguments)
            except Exception as error:
                return self.append(replace(_failure(error), tool=call.name, subject=call.subject))
            values = dict(given)
            call = replace(call, name=tool.spec.name, arguments=values, subject=subject_of(values))
        await self._run_tool(call, tool)

    async def _run_tool(self, call: effects.RunTool, tool: Tool) -> None:
        mode = self.workspace.permissions.mode
        call = replace(call, read_only=True) if self._read_only else call
        context, shell = self._context(call), self.workspace.shell
        as_check = call.name != tool.spec.name

        def observe(result: e.Observed) -> None:
            self.live.flush()
            result = replace(result, tool=call.name, subject=call.subject)
            self.append(result, *self._extensions.after_result(result, context.records))

        try:
            decision = await self._decide_on(call, tool)
        except Exception as error:
            return observe(_failure(error))
        if decision.question:
            return self.append(decision.question)
        call = decision.call
        if call.resumes and (call.name != "bash" or not await self._only_reads(call)):
            return self.append(e.Resumed(takes_over=True))
        may_write = not call.resumes and await self._before_writing(call, tool.spec.group)
        follows = bool(self.automation and self.automation.may_change_files(call, tool))
        before, leaves = None, bool(call.arguments.get("outside_sandbox"))
        if may_write or follows:
            before = await self.workspace.checkpoints.before_command(
                self._unit,
                self.live.saving,
                check=call.subject if as_check else None,
                thorough=may_write and not as_check,
                unconfined=tool.spec.group != "shell" or (call.approved and leaves),
            )
        if (
            may_write
            and not before
            and (question := await without_a_snapshot(decision, tool, context))
        ):
            return self.append(question)
        if self.workspace.permissions.mode != mode:  # switched meanwhile, so it is judged anew
            return None
        self.append(
            e.ActionStarted(call.name, call.subject, may_write or follows, as_check, before)
        )
        shell.partial, result = "", None
        try:
            try:
                result = await tool.run(call.arguments, context)
            except Exception as error:
                result = _failure(error)
            if self.automation:
                result = await self.automation.after(call, tool, result, context)
        finally:  # an interruption, also of a formatter, must lose neither result nor changes
            text = prompts.INTERRUPTED.format(output=shell.partial).strip()
            result = result or e.Observed(text, "interrupted")
            if before:
                files = await self.workspace.checkpoints.after_command(self._unit, self.live.saving)
                result = replace(result, snapshot=files.snapshot, pairs=files.pairs)
                if files.put_back:
                    note = prompts.PUT_BACK.format(files=listing(files.put_back))
                    result = replace(result, text=f"{result.text}\n{note}")
            observe(result)

    async def _before_writing(self, call: effects.RunTool, group: str) -> bool:
        """Whether the call is a command that may change files. Reading waits for no snapshot."""
        command = group in COMMANDS
        if command and call.read_only and not self._unit.files.checkpointed_at:
            return False
        if call.name == "bash" and await self._only_reads(call):
            return False
        if command or group in WRITES:
            await self._first_checkpoint()
        return command

    async def _only_reads(self, call: effects.RunTool) -> bool:
        return await in_thread(self.workspace.permissions.only_reads, call.subject)

    async def _first_checkpoint(self) -> None:
        if not (self._unit.files.checkpointed_at or self._unit.is_session_agent):
            await self._checkpoint()

    async def _checkpoint(self) -> None:
        checkpoints, folder = self.workspace.checkpoints, self.journal.folder
        self.append(*await checkpoints.take(self._unit, folder, self.live.saving))

    async def _decide_on(self, call: effects.RunTool, tool: Tool) -> Decision:
        protect = self.journal.state.config.protect
        return await decide_on(call, tool, self._context(call), self.automation, protect)

    async def _run_check(self, run: effects.RunCheck) -> None:
        """One that the model or a plan chose is judged as a command is."""
        mode, command = self.workspace.permissions.mode, run.check.command
        call = effects.RunTool(
            "check", {"command": command}, command, approved=False, may_edit=False, read_only=False
        )
        try:
            if not run.approved and (question := (await self._decide_on(call, bash.BASH)).question):
                return self.append(question)
        except (Refusal, ArgumentError) as refusal:
            return self.append(e.CheckChosen(None), e.Noted("check", str(refusal)))
        await self._first_checkpoint()
        if self.workspace.permissions.mode == mode:
            try:
                await self.checker.run(run)
            except anyio.get_cancelled_exc_class():
                if (
                    self._unit.files.checkpointed_at
                ):  # no other record is left to hold what it changed
                    with anyio.CancelScope(shield=True):
                        await self._checkpoint()
                raise

    def _context(self, call: effects.RunTool) -> Context:
        workspace = self.workspace
        return Context(
            root=workspace.root,
            permissions=workspace.permissions,
            shell=workspace.shell,
            blobs=self.blobs,
            secrets=workspace.secrets,
            records=self._known_records(),
            may_edit=call.may_edit,
            read_only=call.read_only,
            limit=limit(self.journal.state),
            show=self.live.show,
        )

    @property
    def _read_only(self) -> bool:
        return self.workspace.permissions.mode == "read-only"

    @property
    def _unit(self) -> Unit:
        assert self.journal.state.unit, "effects are only for a unit"
        return self.journal.state.unit

    def _known_records(self) -> list[e.Record]:
        """The unit's own, and those of earlier units that the model still has on its tape."""
        state = self.journal.state
        start = min(state.thread.cut, state.unit.opened) if state.thread and state.unit else 1
        return self.journal.records[start - 1 :]


def _failure(error: Exception) -> e.Observed:
    """An exception in a tool becomes its result, so that the session goes on."""
    if isinstance(error, Refusal | ArgumentError):
        return e.Observed(str(error), "refused")
    log.info("tool failed", exc_info=error)
    return e.Observed(f"{type(error).__name__}: {error}", "error")

"""What hooks and formatters make of a session's messages, calls and answers."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import anyio
from attrs import frozen
from msgspec.structs import replace

from skein_core import arguments, prompts
from skein_core import events as e
from skein_core.analysis.display import speaks_to_user
from skein_core.rules.effects import RunTool
from skein_core.rules.protocols import protocol_of
from skein_core.rules.replies import subject_of
from skein_core.transitions import WRITES
from skein_runtime.disk import real_path
from skein_runtime.errors import SkeinError
from skein_runtime.permissions.policy import BY_A_GUARD
from skein_runtime.project import hook_names
from skein_runtime.project.after_edit import AfterEdits
from skein_runtime.project.hook_runner import Said
from skein_runtime.project.hooks import Hooks
from skein_runtime.project.setup import SetUp
from skein_runtime.store.journal import Journal
from skein_runtime.tools import diffs, files
from skein_runtime.tools.notebooks import text_of
from skein_runtime.tools.patch import NAME as PATCH
from skein_runtime.tools.patch import single_calls
from skein_runtime.tools.tool import Context, Tool
from skein_runtime.workspace import Workspace

_AFTER = ("PostToolUse", "PostToolUseFailure")


@frozen
class Ruling:
    """Of the PreToolUse hooks, on one call."""

    call: RunTool  # as they rewrote it
    refusal: str = ""
    question: e.ApprovalAsked | None = None  # to be asked, whatever the mode and the rules
    allows: bool = False


class Automation:
    def __init__(
        self,
        setup: SetUp,
        workspace: Workspace,
        journal: Journal,
        append: Callable[..., None],
        show: Callable[[str], None],
        skipped_hooks: frozenset[str],
    ) -> None:
        self.hooks = Hooks(setup, workspace, journal, append, show, skipped_hooks)
        self._after_edits = AfterEdits(setup)
        self._setup, self._workspace, self._root = setup, workspace, workspace.root
        self._journal, self._append = journal, append
        self._screened: list[e.UserSaid] = []
        self._halt: e.Halted | None = None
        # A call comes by again after an approval, and its hooks must not run twice.
        self._ruled: tuple[object, Said] = None, Said()

    async def screen(self, inbox: deque[e.UserSaid]) -> str | None:
        """Show the next message to the hooks. One that they refuse is dropped, with this reason."""
        await self.hooks.on_start()
        if not inbox or any(inbox[0] is seen for seen in self._screened):
            return None
        message, refusal = inbox[0], None
        try:
            screened = await self.hooks.on_message(message)
        except SkeinError as error:
            refusal = str(error)
        if inbox and inbox[0] is message:  # or else the user has taken it back meanwhile
            inbox.popleft()
            self._screened = [] if refusal else [screened]
            inbox.extendleft(self._screened)
        return refusal

    async def before(self, call: RunTool, tool: Tool) -> Ruling:
        unit = self._journal.state.unit
        key = unit and (unit.turn.replied_at, unit.turn.answered_calls), call.name, call.arguments
        calls = single_calls(tool.spec.name, call.arguments)
        if self._ruled[0] != key:
            self._ruled = key, _together([await self.hooks.before_tool(*each) for each in calls])
            self._stop_for(self._ruled[1])
        said = self._ruled[1]
        if reasons := said.blocks + [prompts.HOOK_STOPPED] * bool(said.stops):
            return Ruling(call, prompts.HOOK_REFUSED.format(reason="\n".join(reasons)))
        allows = said.allows
        if said.updated_input and call.name == PATCH:
            return Ruling(call, prompts.HOOK_REWRITES_PATCH)
        if said.updated_input and call.name != tool.spec.name:
            allows = False  # a check has to stay as it is, and they allowed something else
        elif said.updated_input:
            known = tool.spec.parameters.get("properties", {})
            values = call.arguments | hook_names.arguments(call.name, said.updated_input, known)
            call = replace(call, arguments=values, subject=subject_of(values))
            calls = [(call.name, values)]
        guards = [
            guard
            for guard in self._setup.guards
            if any(guard.condition.fits(*each, self._root, widely=True) for each in calls)
        ]
        if refusing := [guard.reason for guard in guards if guard.refuses]:
            return Ruling(call, refusing[0])
        # A hook that failed has not agreed.
        doubts = [*said.asks, *said.failures, *(guard.reason for guard in guards)]
        reasons = [f"{BY_A_GUARD} {reason}" for reason in doubts]
        question = e.ApprovalAsked(call.name, call.subject, " ".join(reasons)) if reasons else None
        return Ruling(call, question=question, allows=allows)

    def may_change_files(self, call: RunTool, tool: Tool) -> bool:
        """Whether a command may follow this edit, so that what it changes is the unit's."""
        return tool.spec.group in WRITES and any(
            self._after_edits.concern(self._locate(str(values.get("path"))))
            or any(self.hooks.watch(event, name) for event in _AFTER)
            for name, values in single_calls(tool.spec.name, call.arguments)
        )

    async def after(
        self, call: RunTool, tool: Tool, result: e.Observed, context: Context
    ) -> e.Observed:
        """The result, with what the model is to know."""
        told = list(self._ruled[1].context)
        if tool.spec.group in WRITES:
            told.append(await self._after_edits.run(result, set(self._later_edits()), context))
        calls = single_calls(tool.spec.name, call.arguments)
        said = _together([await self.hooks.after_tool(*each, result) for each in calls])
        told += [prompts.HOOK_SAYS.format(text=text) for text in said.blocks + said.context]
        self._stop_for(said)
        if said.updated_output is not None:
            result = replace(result, text=said.updated_output, image=None)
        if result.file and result.file.wrote:
            result = _as_reformatted(result, context)
        self._append(*self._setup.new_warnings())
        return replace(result, text="\n".join(filter(None, [result.text, *told])))

    async def after_reply(self) -> None:
        """Stop hooks hear of a reply that ends the work, and can send it on."""
        state = self._journal.state
        unit = state.unit
        if not (unit and (reply := unit.reply) and speaks_to_user(state)):
            return
        is_an_aside = protocol_of(state).is_an_aside(unit)
        if reply.calls or reply.cut_off or not reply.text.strip() or is_an_aside:
            return
        sent_back = sum(isinstance(r, e.Noted) and r.reason == "hook" for r in unit.records)
        watched = unit.files.checkpointed_at and self.hooks.watch("Stop")  # one may format the work
        if watched:
            await self._checkpoint(hooks_ran=False)
        try:
            reasons = await self.hooks.on_stop(reply.text, sent_back)
        finally:
            if watched:
                with anyio.CancelScope(shield=True):
                    await self._checkpoint(hooks_ran=True)
        if reasons:
            self._append(e.Noted("hook", prompts.HOOK_SENDS_BACK.format(text="\n".join(reasons))))

    def take_halt(self) -> e.Halted | None:
        """Where a hook wants the work to stop, once the call has its result."""
        halt, self._halt = self._halt, None
        return halt

    async def _checkpoint(self, hooks_ran: bool) -> None:
        unit = self._journal.state.unit
        assert unit
        folder, checkpoints = self._journal.folder, self._workspace.checkpoints
        self._append(*await checkpoints.take(unit, folder, hooks_ran=hooks_ran))

    def _stop_for(self, said: Said) -> None:
        if said.stops:
            self._halt = e.Halted("stopped", f"A hook stopped the work: {' '.join(said.stops)}")

    def _later_edits(self) -> Iterator[Path]:
        unit = self._journal.state.unit
        for call in unit.reply.calls[unit.turn.answered_calls + 1 :] if unit and unit.reply else ():
            with suppress(arguments.ArgumentError):
                for name, values in single_calls(call.name, arguments.parse(call.arguments)):
                    if name in WRITES and isinstance(path := values.get("path"), str):
                        yield self._locate(path)

    def _locate(self, path: str) -> Path:
        return real_path(self._root / os.path.expanduser(path.replace("\0", "")))


def _together(answers: list[Said]) -> Said:
    """Of the hooks for each file of one call, which is allowed only if each file is."""
    said = Said(allows=bool(answers) and all(each.allows for each in answers))
    for each in answers:
        said.blocks += each.blocks
        said.asks += each.asks
        said.stops += each.stops
        said.failures += each.failures
        said.context += (text for text in each.context if text not in said.context)
        said.updated_input = said.updated_input or each.updated_input
        if each.updated_output is not None:
            said.updated_output = each.updated_output
    return said


def _as_reformatted(result: e.Observed, context: Context) -> e.Observed:
    """An edit and its formatting count as one write, so that undo knows it exactly."""

    def as_it_is(use: e.FileUse) -> e.FileUse:
        with suppress(OSError):
            return replace(use, digest=context.blobs.put((context.root / use.path).read_bytes()))
        return use

    def diff(use: e.FileUse, old: str | None) -> str:
        if files.is_secret(use.path, context):
            return ""
        contents = (context.blobs.get(side) if side else b"" for side in (old, use.digest))
        before, after = (text_of(Path(use.path), files.decode(each)) for each in contents)
        return diffs.unified(use.path, before, after, context.secrets, diffs.IN_THE_FILE)

    uses = tuple(map(as_it_is, result.files))
    if uses == result.files:
        return result
    formatting = "".join(map(diff, uses, (written.digest for written in result.files)))
    return replace(
        result,
        text=f"{result.text}\n{prompts.REFORMATTED}\n{formatting}".rstrip(),
        file=uses[0],
        other_files=uses[1:],
        diff="".join(diff(use, use.before) for use in uses) or result.diff,
    )

"""Whether a call runs, is refused, or is put to the user. Tool calls and checks both come here."""

import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
from attrs import frozen
from msgspec.structs import replace

from skein_core import events as e
from skein_core import prompts
from skein_core.rules.effects import RunTool
from skein_core.rules.replies import subject_of
from skein_core.transitions import READING, WRITES
from skein_runtime.disk import real_path
from skein_runtime.errors import Refusal
from skein_runtime.evidence.protection import Protection
from skein_runtime.permissions.policy import LEAVES_THE_SANDBOX
from skein_runtime.tools.patch import single_calls
from skein_runtime.tools.tool import Context, Tool

if TYPE_CHECKING:
    from skein_runtime.project.automation import Automation, Ruling

in_thread = partial(anyio.to_thread.run_sync, abandon_on_cancel=True)


@frozen
class Decision:
    call: RunTool  # as hooks rewrote it
    question: e.ApprovalAsked | None = None  # to be answered before it runs
    is_allowed_by_a_hook: bool = False


async def decide_on(
    call: RunTool,
    tool: Tool,
    context: Context,
    automation: "Automation | None",
    protect: tuple[str, ...],
) -> Decision:
    """Hooks come first, then protected files, the mode, and the tool's own rules.

    Raises `Refusal`, or whatever else the tool raises as it judges the call.
    """
    permissions = context.permissions
    ruling = await automation.before(call, tool) if automation else None
    if ruling and ruling.refusal:
        raise Refusal(ruling.refusal)
    call, is_allowed = (ruling.call, ruling.allows) if ruling else (call, False)
    if protect and tool.spec.group in WRITES:
        _refuse_if_protected(call, Protection(context.root, protect), context.root)
    is_read_only = permissions.mode == "read-only"
    if is_read_only and tool.spec.group not in READING:
        raise Refusal(prompts.IS_READ_ONLY)
    if call.approved and not is_read_only:  # that mode refuses what it cannot confine
        return Decision(call, None, is_allowed)
    # Judging can take seconds, so it gets a thread, except where everything is allowed.
    is_quick = permissions.yes and not (call.read_only or permissions.denials.rules)
    judge = partial(tool.judge, call.arguments, context)
    question = _with_hooks(judge() if is_quick else await in_thread(judge), ruling)
    if question and call.name != tool.spec.name:  # a check, which is judged as a command
        question = replace(question, tool=call.name)
    return Decision(call, None if call.approved else question, is_allowed)


async def without_a_snapshot(
    decision: Decision, tool: Tool, context: Context
) -> e.ApprovalAsked | None:
    """The sandbox stands in for approval only where undo could bring back what a command does."""
    call = decision.call
    if call.approved or call.read_only or decision.is_allowed_by_a_hook:
        return None
    if tool.spec.group != "shell" or not context.shell.confines:
        return None
    question = await in_thread(context.permissions.for_command, call.subject)
    return question and replace(question, tool=call.name)


def _refuse_if_protected(call: RunTool, protection: Protection, root: Path) -> None:
    for _, values in single_calls(call.name, call.arguments):
        name = subject_of(dict(values))
        path = root / os.path.expanduser(name)
        for place in Path(os.path.normpath(path)), real_path(path):  # by name, or through a link
            if place.is_relative_to(root) and protection.covers(os.path.relpath(place, root)):
                raise Refusal(prompts.IS_PROTECTED.format(path=name))


def _with_hooks(
    question: e.ApprovalAsked | None, ruling: "Ruling | None"
) -> e.ApprovalAsked | None:
    leaves = question.reason if question and question.reason.startswith(LEAVES_THE_SANDBOX) else ""
    if ruling and ruling.question:
        reason = f"{ruling.question.reason} {leaves}".strip()
        return replace(ruling.question, reason=reason, diff=question.diff if question else "")
    return None if ruling and ruling.allows and not leaves else question

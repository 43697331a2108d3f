"""Running hooks by Claude Code's protocol: JSON goes in, and an exit code or JSON comes back."""

import json
import shlex
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import anyio
import msgspec
from attrs import Factory, define
from msgspec import Struct, field

from skein_core import prompts
from skein_core.clips import one_line
from skein_runtime.project.parts import Hook
from skein_runtime.shell.output import plain
from skein_runtime.shell.shell import Shell

MAX_OUTPUT = 10_000_000  # bytes, past which a hook is ended; it may send a whole file back
MAX_TEXT = 10_000  # characters of a reason or of context
NO_REASON = "It gave no reason."
_PRINT_CONTEXT = ("SessionStart", "UserPromptSubmit")  # their plain output is for the model


@define
class Said:
    """What the hooks of one event want, all together."""

    blocks: list[str] = Factory(list)  # the reasons
    asks: list[str] = Factory(list)
    allows: bool = False
    stops: list[str] = Factory(list)
    context: list[str] = Factory(list)  # for the model
    messages: list[str] = Factory(list)  # for the user
    failures: list[str] = Factory(list)
    updated_input: dict[str, Any] | None = None
    updated_output: str | None = None  # in place of the tool's result


class _Specific(Struct, rename="camel"):
    permission_decision: Literal["allow", "deny", "ask"] | None = None
    permission_decision_reason: str | None = None
    updated_input: dict[str, Any] | None = None
    additional_context: str | None = None
    updated_tool_output: Any = None
    updated_mcp_output: Any = field(default=None, name="updatedMCPToolOutput")


class _Output(Struct, rename="camel"):
    goes_on: bool = field(default=True, name="continue")
    stop_reason: str | None = None
    system_message: str | None = None
    decision: Literal["block", "approve"] | None = None
    reason: str | None = None
    hook_specific_output: _Specific = field(default_factory=_Specific)

    @property
    def verdict(self) -> str | None:
        return self.hook_specific_output.permission_decision or self.decision


def named(hook: Hook) -> str:
    return f"The {hook.event} hook `{one_line(hook.command, 80)}`"


async def run(hook: Hook, base: Path, given: Mapping[str, Any], shell: Shell, said: Said) -> None:
    """Adds the hook's answer to `said`. One in the background has none."""
    folder = Path(tempfile.mkdtemp(dir=shell.scratch))
    (folder / "in").write_text(json.dumps(given))
    out, errors = (folder / name for name in ("out", "errors"))
    given_file, out_file, errors_file = (shlex.quote(str(p)) for p in (folder / "in", out, errors))
    start = f'export CLAUDE_PROJECT_DIR={shlex.quote(str(base))}; cd "$CLAUDE_PROJECT_DIR" || exit'
    if hook.background:
        await shell.start(f"exec <{given_file} &>/dev/null; {start}\n{hook.command}")
        return
    command = f"exec <{given_file} >{out_file} 2>{errors_file}; {start}\n{hook.command}"
    out.touch()
    errors.touch()

    def floods() -> bool:
        return out.stat().st_size + errors.stat().st_size > MAX_OUTPUT

    async def end_a_flood() -> None:
        while not floods():
            await anyio.sleep(0.02)
        tasks.cancel_scope.cancel()

    ran = None
    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(end_a_flood)
            ran = await shell.run(command, timeout=hook.timeout, show=lambda _: None)
            tasks.cancel_scope.cancel()
        if ran is None or floods():
            said.failures.append(f"{named(hook)} printed over {MAX_OUTPUT:,} bytes.")
        elif ran.timed_out:
            said.failures.append(f"{named(hook)} took over {hook.timeout:g} seconds.")
        else:
            output, complaint = (p.read_text("utf-8-sig", "replace").strip() for p in (out, errors))
            _understand(hook, ran.exit_code, output, _short(complaint or ran.output), said)
    finally:
        for path in (folder / "in", out, errors):
            path.unlink()
        folder.rmdir()


def _understand(hook: Hook, code: int, output: str, complaint: str, said: Said) -> None:
    """JSON counts with every exit code. Exit code 2 blocks, whatever the JSON says."""
    answer = _Output()
    if output.startswith("{"):
        try:
            answer = msgspec.json.decode(output, type=_Output)
        except (msgspec.DecodeError, RecursionError) as error:
            said.failures.append(f"{named(hook)} printed JSON that Skein cannot use: {error}.")
            if "ToolOutput" in output:
                said.updated_output = prompts.OUTPUT_WITHHELD
    elif output and not code and hook.event in _PRINT_CONTEXT:
        said.context.append(_short(output))
    reason = _short(answer.hook_specific_output.permission_decision_reason or answer.reason or "")
    if answer.verdict in ("deny", "block"):
        said.blocks.append(reason or (complaint if code else "") or NO_REASON)
    elif code == 2:
        said.blocks.append(complaint or NO_REASON)
    elif answer.verdict == "ask":
        said.asks.append(reason or NO_REASON)
    elif code and (hook.event == "PreToolUse" or answer == _Output()):
        # A guard that crashed has not agreed, even if it printed that first.
        last = one_line(complaint.strip().rpartition("\n")[2], 200)
        said.failures.append(f"{named(hook)} failed with exit code {code}. {last}".strip())
    elif answer.verdict in ("allow", "approve") and not hook.condition:
        # An `if` errs toward fitting, which suits only a restriction.
        said.allows = True
    _take_other_fields(answer, said)


def _take_other_fields(output: _Output, said: Said) -> None:
    specific = output.hook_specific_output
    for updated in specific.updated_mcp_output, specific.updated_tool_output:
        if updated is not None:
            texts = [*_texts_in(updated)]
            said.updated_output = (
                "\n".join(filter(None, texts)) if texts else prompts.OUTPUT_WITHHELD
            )
    said.updated_input = specific.updated_input or said.updated_input
    if not output.goes_on:
        said.stops.append(_short(output.stop_reason or NO_REASON))
    if output.system_message:
        said.messages.append(_short(output.system_message))
    if specific.additional_context:
        said.context.append(_short(specific.additional_context))


def _texts_in(output: Any) -> Iterator[str]:
    """Each tool's output has a shape of its own."""
    if isinstance(output, str):
        yield output
    elif isinstance(output, list):
        yield from (text for each in output for text in _texts_in(each))
    elif isinstance(output, dict):
        keys = "stdout", "stderr", "file", "content", "text", "result", "output"
        yield from (text for key in keys for text in _texts_in(output.get(key)))


def _short(text: str) -> str:
    return plain(text[:MAX_TEXT]) + f"\n[cut at {MAX_TEXT:,} characters]" * (len(text) > MAX_TEXT)

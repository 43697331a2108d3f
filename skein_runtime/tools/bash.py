"""The `bash` tool."""

import re

from attrs import frozen

from skein_core.arguments import ArgumentError, about
from skein_core.events import ApprovalAsked, Observed
from skein_runtime.secrets import MASK
from skein_runtime.tools.tool import Context, Refusal, typed_tool

DEFAULT_TIMEOUT = 120  # seconds
MAX_TIMEOUT = 1800


@frozen
class Bash:
    command: str
    timeout: float = about(
        f"Seconds; default {DEFAULT_TIMEOUT}, at most {MAX_TIMEOUT}", DEFAULT_TIMEOUT
    )
    background: bool = about("For servers: return at once and log to a file", False)


def _judge(call: Bash, context: Context) -> ApprovalAsked | None:
    if not call.command.strip():
        raise ArgumentError("The command is empty.")
    if not call.timeout > 0 and not call.background:
        raise ArgumentError("The timeout must be above 0 seconds. Leave it out for the default.")
    if mask := MASK.search(call.command):
        raise Refusal(
            f"{mask[0]} only stands for a key, and the command would use the mask itself. Take the"
            " key from the variable or file that holds it, or change that file with `edit`."
        )
    if context.shell.confines:
        return None
    if context.read_only and context.permissions.only_reads(call.command):
        return None
    if context.read_only and not context.shell.can_confine():
        raise Refusal(
            "Nothing may be changed here, and there is no sandbox to ensure that, so only commands"
            " that plainly just read can run (ls, cat, git log). Use those or `read`, `list` and"
            " `grep`. If the job needs this command, say so, or `escalate` if you have that tool."
        )
    return context.permissions.for_command(call.command)


def _needs_confining(call: Bash, context: Context) -> bool:
    if context.shell.confines or not context.permissions.only_reads(call.command):
        return True
    # `git diff` refreshes the index in spite of GIT_OPTIONAL_LOCKS, unless it cannot write.
    diffs = {"git", "diff"} <= set(re.findall(r"\w+", call.command))
    return diffs and (context.root / ".git").is_dir() and context.shell.can_confine()


async def _run(call: Bash, context: Context) -> Observed:
    read_only = context.read_only and _needs_confining(call, context)
    if call.background:
        log = await context.shell.start(call.command, read_only=read_only)
        sandboxed = read_only or context.shell.confines
        advice = (
            "It has a sandbox of its own: other commands cannot stop it, nor reach its ports unless"
            " the network is on. To test a server, start and query it in one command."
            if sandboxed
            else f"Stop it with `kill -- -{log.stem}`."
        )
        return Observed(f"Started in the background; its output goes to {log}\n{advice}")

    timeout = min(call.timeout, MAX_TIMEOUT)
    ran = await context.shell.run(
        call.command, timeout=timeout, show=context.show, read_only=read_only
    )
    lines = [ran.output.rstrip("\n")]
    if ran.timed_out:
        lines.append(
            f"[Timed out after {timeout:g} s and was ended. Run less at once, raise `timeout` (at"
            f" most {MAX_TIMEOUT}), or set `background` for what never exits.]"
        )
    elif ran.exit_code:
        lines.append(f"[exit code {ran.exit_code}]")
    text = "\n".join(filter(None, lines)) or "[no output]"
    return Observed(text, "error" if ran.exit_code else "ok")


BASH = typed_tool(
    "bash",
    "Run a bash command. Each starts in the workspace root, in a new shell with no terminal or"
    " input. Returns its output, and its exit code if not 0.",
    "shell",
    Bash,
    _run,
    _judge,
)

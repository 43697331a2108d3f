"""The `bash` tool."""

import re

from anyio import to_thread
from attrs import frozen

from skein_core import prompts
from skein_core.arguments import ArgumentError, about
from skein_core.events import ApprovalAsked, Observed
from skein_runtime.permissions.policy import LEAVES_THE_SANDBOX, Permissions
from skein_runtime.shell import environment
from skein_runtime.shell.commits import Reflog
from skein_runtime.shell.jobs import Job, to_stop
from skein_runtime.shell.shell import CommandResult
from skein_runtime.store.secrets import MASK
from skein_runtime.tools.tool import Context, Refusal, typed_tool

DEFAULT_TIMEOUT = 120  # seconds
MAX_TIMEOUT = 1800

_REFUSED_WRITE = re.compile(r"[Rr]ead-?only (file ?system|database)|EROFS")
_NO_CONNECTION = re.compile(
    r"(?i)connect|resol(ve|ution)|unreachable|ECONN|EAI_AGAIN|ENOTFOUND|from versions: none"
)
_ABOUT_PROCESSES = re.compile(r"(?<![\w./-])(ps|pgrep|pidof|lsof|fuser|kill|pkill|killall)(?!\S)")


@frozen
class Bash:
    command: str
    timeout: float = about(
        f"Seconds; default {DEFAULT_TIMEOUT}, at most {MAX_TIMEOUT}", DEFAULT_TIMEOUT
    )
    background: bool = about("For servers: return at once and log to a file", False)

    @property
    def seconds(self) -> float:
        # Some models fill in 0 for an argument that they mean to leave out.
        return min(self.timeout or DEFAULT_TIMEOUT, MAX_TIMEOUT)


@frozen
class SandboxedBash(Bash):
    outside_sandbox: bool = about(
        "Ask the user to run it unconfined, as to commit or download. Put nothing else in it", False
    )


def _leaves_the_sandbox(call: Bash) -> bool:
    return isinstance(call, SandboxedBash) and call.outside_sandbox


def _judge(call: Bash, context: Context) -> ApprovalAsked | None:
    if not call.command.strip():
        raise ArgumentError("The command is empty.")
    if not call.timeout >= 0 and not call.background:
        raise ArgumentError("The timeout must be above 0 seconds. Leave it out for the default.")
    if mask := MASK.search(call.command):
        raise Refusal(
            f"{mask[0]} only stands for a key, and the command would use the mask itself. Take the"
            " key from the variable or file that holds it, or change that file with `edit`."
        )
    is_confined = context.shell.confines and not _leaves_the_sandbox(call)
    context.permissions.check_command(call.command, is_confined)
    if to_stop(call.command, context.shell.jobs):
        return None
    if _leaves_the_sandbox(call):
        if context.read_only:
            raise Refusal("Nothing may be changed here, so no command can leave the sandbox.")
        return ApprovalAsked("bash", call.command, f"{LEAVES_THE_SANDBOX}, with all your rights")
    if is_confined:
        return context.permissions.for_confined_command(call.command)
    if context.read_only and context.permissions.only_reads(call.command):
        return None
    if context.read_only and not context.shell.can_confine():
        raise Refusal(
            "Nothing may be changed here, and there is no sandbox to ensure that, so only commands"
            " that plainly just read can run (ls, cat, git log). Use those or `read`, `list` and"
            " `grep`. If the job needs this command, say so"
            + ("." if _by_mode(context) else ", or `escalate` if you have that tool.")
        )
    return context.permissions.for_command(call.command)


def _by_mode(context: Context) -> bool:
    """Whether it is the user's mode that forbids writing, which no other unit would get around."""
    return context.permissions.mode == "read-only"


def _runs_read_only(call: Bash, context: Context) -> bool:
    if not context.read_only:
        return False
    if context.shell.confines or not context.permissions.only_reads(call.command):
        return True
    # `git diff` refreshes the index in spite of GIT_OPTIONAL_LOCKS, unless it cannot write.
    diffs = {"git", "diff"} <= set(re.findall(r"\w+", call.command))
    return diffs and (context.root / ".git").is_dir() and context.shell.can_confine()


async def runs_as_judged(command: str, permissions: Permissions) -> bool:
    """A command that only reads runs unasked, so the user's shell functions must not change it."""
    if not environment.defines_commands():
        return False
    return await to_thread.run_sync(permissions.only_reads, command, abandon_on_cancel=True)


async def run_command(
    call: Bash,
    context: Context,
    *,
    pipefail: bool,
    detachable: bool = False,
    keep_whole: bool = False,
) -> CommandResult:
    """Run a call that was judged, in the foreground, and confined as its unit requires."""
    return await context.shell.run(
        call.command,
        timeout=call.seconds,
        show=context.show,
        pipefail=pipefail,
        detachable=detachable,
        keep_whole=keep_whole,
        unconfined=_leaves_the_sandbox(call),
        read_only=_runs_read_only(call, context),
        as_judged=await runs_as_judged(call.command, context.permissions),
    )


def result_text(ran: CommandResult, call: Bash, context: Context) -> str:
    """What the model is told of a run: the output, how it ended, and what confined it."""
    lines = [ran.output.rstrip("\n")]
    if ran.job:
        lines.append(prompts.IN_BACKGROUND.format(log=ran.job.log, stop=ran.job.stop_command))
    elif ran.timed_out:
        lines.append(
            f"[Timed out after {call.seconds:g} s and was ended. Run less at once, raise `timeout`"
            f" (at most {MAX_TIMEOUT}), or set `background` for what never exits.]"
        )
    elif ran.exit_code:
        lines.append(f"[exit code {ran.exit_code}]")
    text = "\n".join(filter(None, lines)) or "[no output]"
    return "\n".join([text, *_confinement_notes(ran, call, context)])


def _confinement_notes(ran: CommandResult, call: Bash, context: Context) -> list[str]:
    """Without these, the model would blame the project for what the sandbox caused."""
    if _leaves_the_sandbox(call):
        return []
    shell, notes = context.shell, []
    read_only = context.read_only and not context.permissions.only_reads(call.command)
    way_out = "" if context.read_only else " `bash` with `outside_sandbox` asks the user."
    if (read_only or shell.confines) and _ABOUT_PROCESSES.search(call.command):
        notes.append(
            "[The command's sandbox hides all other processes. To stop a background command of"
            " yours, send its `kill -- -PID` as a command by itself.]"
        )
    if not shell.has_network and ran.exit_code and _NO_CONNECTION.search(ran.output):
        notes.append(f"[The sandbox has no network.{way_out}]")
    # Any failure counts, since a program may hide its cause or word it in another language.
    if read_only and (ran.exit_code or _REFUSED_WRITE.search(ran.output)):
        cause = "The mode is read only" if _by_mode(context) else "This unit changes nothing"
        way_out = "" if _by_mode(context) else "use `escalate` if you may, or "
        notes.append(
            f"[{cause}, so the command ran in a sandbox that keeps files only in"
            " $TMPDIR and hides the sockets in /run. If that may explain a failure, do not report"
            f" it as the project's: {way_out}say that it cannot run here.]"
        )
    elif shell.confines and ran.exit_code and _REFUSED_WRITE.search(ran.output):
        notes.append(f"[The sandbox makes that place read-only, but not $TMPDIR.{way_out}]")
    return notes


async def _run(call: Bash, context: Context) -> Observed:
    # Skein does this itself, since no command in a sandbox can reach another's processes.
    if jobs := to_stop(call.command, context.shell.jobs):
        text = "\n".join([await _stop(job) for job in jobs])
        return Observed(text, "error" if any(job.exit_code is None for job in jobs) else "ok")
    if call.background:
        return await _start(call, context)
    reflog = Reflog(context.root)
    ran = await run_command(call, context, pipefail=False, detachable=True)
    text, commits = result_text(ran, call, context), reflog.new_commits(context.secrets)
    return Observed(text, "error" if ran.exit_code else "ok", commits=commits)


async def _start(call: Bash, context: Context) -> Observed:
    job = await context.shell.start(
        call.command,
        unconfined=_leaves_the_sandbox(call),
        read_only=_runs_read_only(call, context),
        as_judged=await runs_as_judged(call.command, context.permissions),
    )
    text = (
        f"Started in the background; its output goes to {job.log}\n"
        f"Stop it with `{job.stop_command}`, as a command by itself."
    )
    if not (context.shell.has_network or _leaves_the_sandbox(call)):
        text += (
            " No other command can reach its ports: to test a server, start and query it in one."
        )
    return Observed(text)


async def _stop(job: Job) -> str:
    if job.exit_code is not None:
        return f"{job.pid} had already ended, with exit code {job.exit_code}. Its log is {job.log}"
    await to_thread.run_sync(job.stop, abandon_on_cancel=True)
    if job.exit_code is None:
        return f"{job.pid} was killed, but a process that it started has detached and still runs."
    return f"Stopped {job.pid}. Its log stays at {job.log}"


BASH = typed_tool(
    "bash",
    "Run a bash command. Each starts in the workspace root, in a new shell with no terminal or"
    " input. Returns its output, and its exit code if not 0.",
    "shell",
    Bash,
    _run,
    _judge,
)
IN_A_SANDBOX = typed_tool("bash", BASH.spec.description, "shell", SandboxedBash, _run, _judge)

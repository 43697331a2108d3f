"""The workspace note: what the model is told about where it works.

Each line is "Label: text". Its text stays the same for as long as the facts do, so that only the
lines that changed need to be told again.
"""

import os
import shutil
import sys
from contextlib import suppress
from datetime import date
from itertools import islice
from pathlib import Path

import anyio

from skein_core import prompts
from skein_runtime.permissions.deny import Denials
from skein_runtime.shell import git
from skein_runtime.shell.jobs import Job
from skein_runtime.shell.output import visible
from skein_runtime.workspace import Workspace

GIT_TIMEOUT = 0.25  # seconds, for all that git is asked
MAX_SCANNED = 1_000  # top-level entries
LISTING_LENGTH = 240  # characters
FEW = 8  # a folder with at most this many entries is listed with them
NAME_LENGTH = 40
COMMAND_LENGTH = 80
MAX_RULES = 12
MAX_ENDED = 3  # background commands that are still named after their end

SYSTEMS = {"linux": "Linux", "darwin": "macOS"}
_BUILD_TOOLS = (
    *("python", "python3", "uv", "pytest", "node", "npm", "pnpm", "cargo", "go"),
    *("java", "mvn", "gradle", "dotnet", "ruby", "make", "cmake", "cc"),
)
# Settings under which `git status` may start a program: a filter, or a fetch of missing objects.
_STARTS_PROGRAMS = r"^(filter\.|extensions\.partialclone|remote\..*\.promisor)"


async def describe(workspace: Workspace, read_only: bool) -> str:
    """The note for one unit. `read_only` says that the unit may change nothing."""
    tools = ", ".join(filter(shutil.which, _BUILD_TOOLS))
    return (
        f"{await describe_folder(workspace.root, workspace.permissions.denials)}\n"
        f"System: {SYSTEMS.get(sys.platform, sys.platform)} on {os.uname().machine}\n"
        f"Date: {date.today()}\n"
        f"On PATH: {tools or 'no common build tools'}\n"
        f"Sandbox: {await _sandbox_policy(workspace, read_only)}\n"
        f"Background commands: {_jobs(workspace.shell.jobs)}"
        f"{_denied(workspace.permissions.denials)}"
    )


async def describe_folder(root: Path, denials: Denials | None = None) -> str:
    """The lines that depend only on the folder, and not on Skein's options."""
    return (
        f"Workspace: {_one_line(str(root))}\n"
        f"Version control: {await _version_control(root)}\n"
        f"Top level: {_top_level(root, denials or Denials(root))}"
    )


async def _version_control(root: Path) -> str:
    if not any(os.path.exists(folder / ".git") for folder in (root, *root.parents)):
        return "no git repository"
    if not git.is_installed():
        return "git, which is not installed"
    branch, changes = "", "changes not looked at"
    readable = True

    async def ask_for_branch() -> None:
        nonlocal branch, readable
        answer = await _git(root, "branch", "--show-current")
        name = _short(os.fsdecode(answer.stdout.strip()))
        branch, readable = f"branch {name}" if name else "detached HEAD", answer.returncode == 0

    with anyio.move_on_after(GIT_TIMEOUT):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(ask_for_branch)
            if not (await _git(root, "config", "--get-regexp", _STARTS_PROGRAMS)).stdout:
                status = await _git(root, "status", "-s", "-uno", "--ignore-submodules=all", ".")
                if status.returncode == 0:
                    changes = "uncommitted changes" if status.stdout else "tracked files unchanged"
    if not readable:
        return "a .git that git cannot read"
    return ", ".join(filter(None, ("git", branch, changes)))


async def _git(root: Path, *words: str) -> git.Finished:
    # A repository of another owner is safe to ask, since none of its programs is run.
    return await git.Git().run_async("-C", root, "-c", "safe.directory=*", *words)


def _top_level(root: Path, denials: Denials) -> str:
    try:
        with os.scandir(root) as scan:
            entries = [entry for entry in islice(scan, MAX_SCANNED) if entry.name != ".git"]
            more_unseen = next(scan, None) is not None
    except OSError as error:
        return f"unreadable ({error.strerror})"
    entries = [entry for entry in entries if not denials.against("list", Path(entry))]
    entries.sort(key=lambda entry: (entry.name.startswith("."), entry.name))
    if len(entries) <= FEW * 2:
        detailed = ", ".join(_with_contents(entry, denials) for entry in entries)
        if len(detailed) <= LISTING_LENGTH:
            return detailed or "empty"
    names: list[str] = []
    for entry in entries:
        name = _label(entry)
        if len(", ".join([*names, name])) > LISTING_LENGTH:
            rest = "many" if more_unseen else len(entries) - len(names)
            return f"{', '.join(names)} and {rest} more (see `list`)"
        names.append(name)
    return ", ".join(names)


def _with_contents(entry: os.DirEntry[str], denials: Denials) -> str:
    """A small folder with its files, which saves the model a call to list them."""
    name = _label(entry)
    if not name.endswith("/") or entry.is_symlink() or name.startswith((".", "__")):
        return name
    with suppress(OSError), os.scandir(entry) as scan:
        shown = (each for each in scan if not denials.hides("list", Path(each)))
        inside = [_label(each) for each in islice(shown, FEW + 1)]
        if 0 < len(inside) <= FEW:
            return f"{name} ({', '.join(sorted(inside))})"
    return name


def _label(entry: os.DirEntry[str]) -> str:
    return _short(entry.name) + ("/" if os.path.isdir(entry) else "")


async def _sandbox_policy(workspace: Workspace, read_only: bool) -> str:
    if sandbox := workspace.sandbox:
        network = "the network is on" if sandbox.network else "no network"
        if read_only:
            return f"commands write only to a private /tmp, not to the workspace; {network}"
        git = "" if sandbox.commits else " (but not its .git)"
        places = f"the workspace{git} and a private /tmp"
        return f"commands write only to {places}; {network}. Set `outside_sandbox` for more"
    if not read_only:
        kind = "none but that of an attempt" if workspace.note else "none"
        return f"{kind}; the network is not restricted"
    if await anyio.to_thread.run_sync(workspace.shell.can_confine):
        return "commands keep files only in $TMPDIR and see no other process; the network is on"
    return "none is available, so only commands that plainly just read can run (ls, cat, git log)"


def _denied(denials: Denials) -> str:
    """A further line, where there are deny rules."""
    rules = list(dict.fromkeys(f"`{_short(rule.text, COMMAND_LENGTH)}`" for rule in denials.rules))
    more = f" and {len(rules) - MAX_RULES} more" if len(rules) > MAX_RULES else ""
    return "\n" + prompts.DENIED.format(rules=", ".join(rules[:MAX_RULES]) + more) if rules else ""


def _jobs(jobs: list[Job]) -> str:
    running, ended = [], []
    for job in jobs:
        command, log = _short(job.command, COMMAND_LENGTH), _one_line(str(job.log))
        if job.exit_code is None:
            running.append(f"`{command}` is running (log {log}, stop with `{job.stop_command}`)")
        else:
            ended.append(f"`{command}` ended with exit code {job.exit_code} (log {log})")
    return "; ".join(running + ended[-MAX_ENDED:]) or "none"


def _short(name: str, length: int = NAME_LENGTH) -> str:
    line = _one_line(name)
    return line if len(line) <= length else line[: length - 1] + "…"


def _one_line(text: str) -> str:
    return visible(text).replace("\n", r"\n").replace("\t", r"\t")

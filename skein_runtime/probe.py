"""The workspace note: what the model is told about where it works."""

import os
import shutil
from contextlib import suppress
from itertools import islice
from pathlib import Path
from subprocess import DEVNULL, CompletedProcess

import anyio

from skein_runtime.output import visible
from skein_runtime.processes import own_environment
from skein_runtime.sandbox import Sandbox

GIT_TIMEOUT = 0.25  # seconds, for all that git is asked
MAX_SCANNED = 1_000  # top-level entries
LISTING_LENGTH = 240  # characters
FEW = 8  # entries of a folder that is shown with them
NAME_LENGTH = 40

_BUILD_TOOLS = (
    *("python", "python3", "uv", "pytest", "node", "npm", "pnpm", "cargo", "go"),
    *("java", "mvn", "gradle", "dotnet", "ruby", "make", "cmake", "cc"),
)
# Settings under which `git status` may start a program: a filter, or a fetch of missing objects.
_STARTS_PROGRAMS = r"^(filter\.|extensions\.partialclone|remote\..*\.promisor)"


async def describe(root: Path, sandbox: Sandbox | None) -> str:
    tools = ", ".join(filter(shutil.which, _BUILD_TOOLS))
    return (
        f"Workspace: {_one_line(str(root))}\n"
        f"Version control: {await _version_control(root)}\n"
        f"Top level at the start: {_entries(root)}\n"
        f"On PATH: {tools or 'no common build tools'}\n"
        f"Sandbox: {_policy(sandbox)}"
    )


async def _version_control(root: Path) -> str:
    if not any(os.path.exists(folder / ".git") for folder in (root, *root.parents)):
        return "no git repository"
    facts = ["git"]
    with anyio.move_on_after(GIT_TIMEOUT):
        if not shutil.which("git"):
            return "git, which is not installed"
        branch = await _git(root, "branch", "--show-current")
        if branch.returncode:
            return "a .git that git cannot read"
        name = _short(os.fsdecode(branch.stdout.strip()))
        facts.append(f"branch {name}" if name else "detached HEAD")
        if not (await _git(root, "config", "--get-regexp", _STARTS_PROGRAMS)).stdout:
            status = await _git(root, "status", "-s", "-uno", "--ignore-submodules=all", ".")
            if status.returncode == 0:
                facts.append("uncommitted changes" if status.stdout else "tracked files unchanged")
    return ", ".join(facts)


async def _git(root: Path, *words: str) -> CompletedProcess[bytes]:
    # A repository of another owner is safe to ask, since none of its programs is run.
    settings = ("-c", "core.fsmonitor=", "-c", "safe.directory=*")
    return await anyio.run_process(
        ["git", "-C", root, *settings, *words], stdin=DEVNULL, env=own_environment(), check=False
    )


def _entries(root: Path) -> str:
    try:
        with os.scandir(root) as scan:
            entries = [entry for entry in islice(scan, MAX_SCANNED) if entry.name != ".git"]
            more_unseen = next(scan, None) is not None
    except OSError as error:
        return f"unreadable ({error.strerror})"
    entries.sort(key=lambda entry: (entry.name.startswith("."), entry.name))
    if (
        len(entries) <= FEW * 2
        and len(opened := ", ".join(map(_opened, entries))) <= LISTING_LENGTH
    ):
        return opened or "empty"
    names: list[str] = []
    for entry in entries:
        name = _short(entry.name) + ("/" if os.path.isdir(entry) else "")
        if len(", ".join([*names, name])) > LISTING_LENGTH:
            rest = "many" if more_unseen else len(entries) - len(names)
            return f"{', '.join(names)} and {rest} more"
        names.append(name)
    return ", ".join(names)


def _opened(entry: os.DirEntry[str]) -> str:
    """A small folder with its files, which saves the model a call to list them."""
    name = _short(entry.name)
    if not os.path.isdir(entry):
        return name
    if entry.is_symlink() or name.startswith((".", "__")):
        return f"{name}/"
    with suppress(OSError), os.scandir(entry) as scan:
        inside = [_short(each.name) + "/" * os.path.isdir(each) for each in islice(scan, FEW + 1)]
        if 0 < len(inside) <= FEW:
            return f"{name}/ ({', '.join(sorted(inside))})"
    return f"{name}/"


def _policy(sandbox: Sandbox | None) -> str:
    if sandbox is None:
        return "none; the network is not restricted"
    network = "the network is on" if sandbox.network else "no network"
    git = "" if sandbox.commits else " (but not its .git)"
    return f"commands write only to the workspace{git} and a private /tmp; {network}"


def _short(name: str) -> str:
    line = _one_line(name)
    return line if len(line) <= NAME_LENGTH else line[: NAME_LENGTH - 1] + "…"


def _one_line(text: str) -> str:
    return visible(text).replace("\n", r"\n").replace("\t", r"\t")

"""The files under a folder that are tracked or not ignored, in a repository or outside one."""

import math
import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import product
from pathlib import Path

from anyio import from_thread, to_thread

from skein_runtime.disk import real_path
from skein_runtime.shell.git import run_git
from skein_runtime.tools.ignore_rules import IgnoreRules
from skein_runtime.tools.tool import Refusal

MAX_GLOB_FORMS = 256  # alternatives that the braces of one glob may expand to

# The rules in force, the strongest first, each with the length of its folder's path from the top.
_Rules = list[tuple[int, IgnoreRules]]


async def walk(folder: Path, root: Path) -> list[str]:
    """Paths relative to `folder`. A link is named, and never followed."""
    repositories = (path for path in (folder, *folder.parents) if os.path.exists(path / ".git"))
    top = next(repositories, root if folder.is_relative_to(root) else folder)
    # A folder that is ignored as a whole, but was asked for, goes by its own rules alone.
    names = await _unignored(folder, top) or await _unignored(folder, folder)
    return await _with_tracked(names, folder, top)


def left_out(folder: Path, names: list[str]) -> list[str]:
    """What is on disk beside the `names` that `walk` gave. A folder's name ends in `/`."""
    folders = {""}
    for name in names:
        while (name := name.rpartition("/")[0]) not in folders:
            folders.add(name)
    covered, others = folders.union(names), []
    for parent in folders:
        with suppress(OSError), os.scandir(folder / parent) as entries:
            for entry in entries:
                name = os.path.join(parent, entry.name)
                if name in covered or entry.name == ".git":
                    continue
                if entry.is_symlink() or entry.is_file():
                    others.append(name)
                elif entry.is_dir() and not _is_empty(entry.path):
                    others.append(f"{name}/")
    return sorted(others, key=lambda name: (name.rstrip("/").count("/"), name))


def _is_empty(folder: str) -> bool:
    with suppress(OSError), os.scandir(folder) as entries:
        return next(entries, None) is None
    return False


async def _unignored(folder: Path, top: Path) -> list[str]:
    names, repositories = await to_thread.run_sync(_scan, folder, top)
    for name in repositories:  # the rules around a repository do not hold inside it
        inner = folder / name
        found = await _with_tracked(await _unignored(inner, inner), inner, inner)
        names += [f"{name}/{rest}" for rest in found]
    return names


def _scan(folder: Path, top: Path) -> tuple[list[str], list[str]]:
    """The files under `folder`, and the repositories, which it does not enter."""
    rules, start = [(0, IgnoreRules.read(top / ".git/info/exclude"))], ""
    for name in folder.relative_to(top).parts:
        rules = _with_rules_of(start, top, rules)
        if _is_ignored(start + name, True, rules):
            return [], []
        start += f"{name}/"
    files: list[str] = []
    repositories: list[str] = []
    waiting = [(start, rules)]
    while waiting:
        from_thread.check_cancelled()
        parent, rules = waiting.pop()
        rules = _with_rules_of(parent, top, rules)
        with suppress(OSError), os.scandir(top / parent) as entries:
            for entry in entries:
                path, is_folder = parent + entry.name, entry.is_dir(follow_symlinks=False)
                if entry.name == ".git" or _is_ignored(path, is_folder, rules):
                    continue
                if is_folder and os.path.exists(f"{entry.path}/.git"):
                    repositories.append(path.removeprefix(start))
                elif is_folder:
                    waiting.append((f"{path}/", rules))
                elif entry.is_symlink() or entry.is_file():
                    files.append(path.removeprefix(start))
    return files, repositories


def _with_rules_of(folder: str, top: Path, outer: _Rules) -> _Rules:
    file = f"{top}/{folder}.gitignore"
    if not os.path.exists(file) or os.path.islink(file):  # git follows no link here either
        return outer
    return [(len(folder), IgnoreRules.read(Path(file))), *outer]


def _is_ignored(path: str, is_folder: bool, rules: _Rules) -> bool:
    for start, each in rules:
        if (ignores := each.ignores(path[start:], is_folder)) is not None:
            return ignores
    return False


async def _with_tracked(names: list[str], folder: Path, top: Path) -> list[str]:
    """Adds the files that git tracks in spite of an ignore rule, where there is a git to ask."""
    if not (os.path.exists(top / ".git") and shutil.which("git")):
        return names
    # Its settings could name a program for git to run, as a monitor or to fetch objects.
    where = f"--git-dir={top / '.git'}", f"--work-tree={top}", "-c", "core.fsmonitor="
    done = await run_git(*where, "ls-files", "-z", cwd=folder, variables={"GIT_ALLOW_PROTOCOL": ""})
    more = set(os.fsdecode(done.stdout).split("\0")[:-1]).difference(names)
    return names + await to_thread.run_sync(_present, folder, sorted(more))


def _present(folder: Path, names: list[str]) -> list[str]:
    """Not those that were deleted, or whose folder has since become a link to somewhere else."""
    paths = ((name, folder / name) for name in names)
    return [
        name
        for name, path in paths
        if (os.path.isfile(path) or os.path.islink(path)) and real_path(path.parent) == path.parent
    ]


def matcher(glob: str) -> Callable[[str], bool]:
    """Globs such as `*.py` (at any depth), `src/*.py`, `src/**/*.{c,h}` and `!*.md`."""
    if glob.startswith("!"):
        excluded = matcher(glob.lstrip("!"))
        return lambda name: not excluded(name)
    if glob.endswith("/"):
        glob += "**"
    if "/" not in glob:
        forms = _expanded(glob)
        return lambda name: any(fnmatchcase(name.rpartition("/")[2], form) for form in forms)
    forms = _expanded(glob.removeprefix("./").replace("**/", "{**/,}"))
    # To fnmatch a `*` crosses folders, so the depth is compared as well.
    return lambda name: any(
        fnmatchcase(name, form) and ("**" in form or form.count("/") == name.count("/"))
        for form in forms
    )


def _expanded(glob: str) -> list[str]:
    parts = re.split(r"\{([^{}]*,[^{}]*)\}", glob)
    choices = [part.split(",") if index % 2 else [part] for index, part in enumerate(parts)]
    if math.prod(map(len, choices)) > MAX_GLOB_FORMS:
        raise Refusal(f"The glob has over {MAX_GLOB_FORMS} alternatives. Give a simpler one.")
    forms = ["".join(form) for form in product(*choices)]
    # Brackets are as often part of a name, as in `app/[id]/*.tsx`.
    return forms + [form.replace("[", "[[]") for form in forms if "[" in form]

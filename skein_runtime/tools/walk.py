"""The files under a folder that are not ignored. git applies the rules, repository or not."""

import math
import os
import re
import tempfile
from collections.abc import Callable
from fnmatch import fnmatchcase
from itertools import product
from pathlib import Path

from skein_runtime.shell.git import run_git
from skein_runtime.tools.tool import Refusal

MAX_GLOB_FORMS = 256  # alternatives that the braces of one glob may expand to


async def walk(folder: Path, root: Path) -> list[str]:
    """Paths relative to `folder`. A link is named, and never followed."""
    # With an empty repository every file is untracked, and no repository's settings run anything.
    with tempfile.TemporaryDirectory() as empty:
        await _git(folder, "init", "--bare", "--template=", empty)
        repositories = (path for path in (folder, *folder.parents) if (path / ".git").exists())
        top = next(repositories, root if folder.is_relative_to(root) else folder)
        # A folder that is ignored as a whole, but was asked for, goes by its own rules alone.
        return await _untracked(folder, top, empty) or await _untracked(folder, folder, empty)


async def _untracked(folder: Path, top: Path, empty: str) -> list[str]:
    command = [f"--git-dir={empty}", f"--work-tree={top}", "ls-files", "-zo", "--exclude-standard"]
    if (private_rules := top / ".git/info/exclude").is_file():
        command.append(f"--exclude-from={private_rules}")
    names = []
    for name in (await _git(folder, *command)).split("\0")[:-1]:
        if name.endswith("/"):  # git stops at a repository inside another
            inner = folder / name
            names += [name + rest for rest in await _untracked(inner, inner, empty)]
        else:
            names.append(name)
    return names


async def _git(folder: Path, *arguments: str) -> str:
    done = await run_git(*arguments, cwd=folder)
    if done.returncode:
        raise Refusal(f"git could not list the files: {done.stderr.decode(errors='replace')}")
    return os.fsdecode(done.stdout)


def matcher(glob: str) -> Callable[[str], bool]:
    """Globs such as `*.py` (at any depth), `src/*.py`, `src/**/*.{c,h}` and `!*.md`."""
    if glob.startswith("!"):
        excluded = matcher(glob.lstrip("!"))
        return lambda name: not excluded(name)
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
    return ["".join(form) for form in product(*choices)]

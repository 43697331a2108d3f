"""The files outside `.git` that say what git runs: hooks kept elsewhere, and included settings."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from skein_runtime.disk import real_path
from skein_runtime.shell.git import Git

GIT_SECONDS = 3


def role_of(path: Path, root: Path) -> str | None:
    """What a resolved path is to git, as the end of a sentence that starts with its name."""
    for top in path.parents:
        if not os.path.exists(top / ".git"):
            continue
        try:
            settings = list(_settings(top))
        except (OSError, subprocess.TimeoutExpired):
            return "may be a git hook: git did not say where they are"
        hooks = [top / ".git/hooks"]
        for origin, key, value in settings:
            named = os.path.expanduser(value)
            included = key.startswith("include") and key.endswith(".path")
            if _is(path, origin) or (included and _is(path, origin.parent / named)):
                return "holds git's settings"
            if key == "core.hookspath" and value:
                hooks.append(top / named)
        # husky gives git a folder `_`, whose hooks run those in the folder above.
        hooks += [folder.parent for folder in hooks if folder.name == "_"]
        if any(_is_among_hooks(path, real_path(folder), root) for folder in hooks):
            return "is among git's hooks"
    return None


def _settings(top: Path) -> Iterator[tuple[Path, str, str]]:
    """The file, key and value of each setting, the user's global ones included."""
    # With --git-dir, git also reads a repository that belongs to another user.
    command = ["--git-dir=.git", "config", "--list", "--show-origin", "--null"]
    listed = Git(top, inherits="settings").run(*command, timeout=GIT_SECONDS)
    fields = os.fsdecode(listed.stdout).split("\0")
    for origin, setting in zip(fields[::2], fields[1::2], strict=False):
        key, _, value = setting.partition("\n")
        yield top / origin.removeprefix("file:"), key, value


def _is_among_hooks(path: Path, folder: Path, root: Path) -> bool:
    if root.is_relative_to(folder):  # not the whole workspace: a hook's name has no suffix
        return path.parent == folder and "." not in path.name
    inside = any(_is(parent, folder) for parent in path.parents)
    return inside or any(_is(path, hook) for hook in folder.glob("*") if hook.is_symlink())


def _is(real: Path, other: Path) -> bool:
    """In any letter case, as a file system may not tell them apart."""
    return str(real).casefold() == str(real_path(other)).casefold()

"""The git repository around a workspace: where its folders are, and what git runs from it."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from attrs import frozen

from skein_runtime.disk import real_path
from skein_runtime.shell.git import Git

TIMEOUT = 5  # seconds


@frozen
class Repository:
    top: Path  # of the work tree
    own: Path  # the git folder of this work tree
    shared: Path  # the one with the objects, which differs in a linked worktree
    hooks: Path  # as core.hooksPath has it; it need not exist


def around(root: Path) -> Repository | None:
    """None also where a `.git` file points at a repository that is not this workspace's."""
    asked = ("--show-toplevel", "--git-dir", "--git-common-dir", "--git-path", "hooks")
    names = _git(root, "rev-parse", *asked).split("\n")[:-1]
    if len(names) != 4:
        return None
    top, own, shared = (real_path(root / name) for name in names[:3])
    found = Repository(top, own, shared, Path(os.path.normpath(root / names[3])))
    return found if root.is_relative_to(top) and _belongs(found) else None


def copy_for(found: Repository, top: Path) -> None:
    """Make `top` a repository of its own that is like this one, and borrows its objects."""

    def left_out(folder: str, names: list[str]) -> set[str]:
        if not {"HEAD", "objects"} <= {*names}:  # a submodule's git folder has them too
            return {name for name in names if Path(folder, name).is_socket()}
        info = top / ".git" / Path(folder).relative_to(found.shared) / "objects/info"
        info.mkdir(parents=True)
        (info / "alternates").write_bytes(os.fsencode(f"{folder}/objects\n"))
        return {"objects", "worktrees", "lfs", "fsmonitor--daemon.ipc", "index.lock"}

    shutil.copytree(found.shared, top / ".git", True, left_out, dirs_exist_ok=True)
    for name in ("HEAD", "index") if found.own != found.shared else ():
        with suppress(FileNotFoundError):
            shutil.copy2(found.own / name, top / ".git")
    for setting in "core.worktree", "core.bare":
        _git(top.parent, "config", "--file", str(top / ".git/config"), "--unset-all", setting)


def settings_files(root: Path) -> list[Path]:
    """All that git reads its settings from, with those that `include.path` adds."""
    listed = _git(root, "config", "--list", "-z", "--show-origin", "--name-only").split("\0")
    return [root / name[5:] for name in set(listed[::2]) if name.startswith("file:")]


def _belongs(found: Repository) -> bool:
    """Whether the git folder is this work tree's own. A `.git` file can name any repository."""
    if found.own == found.shared:  # a submodule's lies in the `.git` of a folder above
        return any(found.own.is_relative_to(up / ".git") for up in (found.top, *found.top.parents))
    with suppress(OSError):
        link_back = os.fsdecode((found.own / "gitdir").read_bytes().rstrip(b"\r\n"))
        is_listed = found.own.parent == found.shared / "worktrees"
        return is_listed and real_path(found.own / link_back) == found.top / ".git"
    return False


def _git(root: Path, *arguments: str) -> str:
    """The output, or nothing on failure. The user's settings apply: they too can name hooks."""
    with suppress(OSError, subprocess.TimeoutExpired):
        ran = Git(root, inherits="as_a_command").run(*arguments, timeout=TIMEOUT)
        if ran.returncode == 0:
            return os.fsdecode(ran.stdout)
    return ""

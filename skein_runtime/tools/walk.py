"""The files under a folder that are tracked or not ignored. git applies the rules in any folder."""

import os
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from anyio import to_thread

from skein_runtime import globs
from skein_runtime.disk import real_path
from skein_runtime.shell import git
from skein_runtime.tools.tool import Refusal

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


async def walk(folder: Path, root: Path) -> list[str]:
    """Paths relative to `folder`. A link is named, and never followed."""
    repositories = (path for path in (folder, *folder.parents) if os.path.exists(path / ".git"))
    top = next(repositories, root if folder.is_relative_to(root) else folder)
    # A folder that is ignored as a whole, but was asked for, goes by its own rules alone.
    if not git.is_installed():
        return await to_thread.run_sync(lambda: _by_rules(folder, top) or _by_rules(folder, folder))
    # With an empty repository every file is untracked, and no repository's settings run anything.
    with tempfile.TemporaryDirectory() as empty:
        await _git(folder, "init", "--bare", "--template=", empty)
        names = await _unignored(folder, top, empty) or await _unignored(folder, folder, empty)
        return await _with_tracked(names, folder, top)


def _by_rules(folder: Path, top: Path) -> list[str]:
    """For a machine without git. pathspec is ten times slower, and knows no tracked files."""

    @cache
    def rules(file: Path) -> "GitIgnoreSpec":
        with suppress(OSError, ValueError):
            if file.is_file():
                return globs.parse(os.fsdecode(file.read_bytes()).splitlines())
        return globs.parse([])

    def is_kept(path: Path, slash: str) -> bool:
        files = [(up, up / ".gitignore") for up in path.parents if up.is_relative_to(top)]
        for base, file in (*files, (top, top / ".git/info/exclude")):
            match = rules(file).check_file(f"{path.relative_to(base)}{slash}")
            if match.include is not None:
                return not match.include
        return path.name != ".git"

    names = []
    for place, folders, others in os.walk(folder):
        folders[:] = [name for name in folders if is_kept(Path(place, name), "/")]
        files = (Path(place, name) for name in others if os.path.isfile(f"{place}/{name}"))
        names += [str(file.relative_to(folder)) for file in files if is_kept(file, "")]
    return names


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


async def _unignored(folder: Path, top: Path, empty: str) -> list[str]:
    command = [f"--git-dir={empty}", f"--work-tree={top}", "ls-files", "-zo", "--exclude-standard"]
    if (private_rules := top / ".git/info/exclude").is_file():
        command.append(f"--exclude-from={private_rules}")
    names = []
    for name in (await _git(folder, *command)).split("\0")[:-1]:
        if name.endswith("/"):  # git stops at a repository inside another
            inner = folder / name
            found = await _with_tracked(await _unignored(inner, inner, empty), inner, inner)
            names += [name + rest for rest in found]
        else:
            names.append(name)
    return names


async def _with_tracked(names: list[str], folder: Path, top: Path) -> list[str]:
    """Adds the files that git tracks in spite of an ignore rule, if there is a repository."""
    if not (top / ".git").exists():
        return names
    more = set(await git.tracked_files(folder, top, top / ".git")).difference(names)
    return names + await to_thread.run_sync(_present, folder, sorted(more))


def _present(folder: Path, names: list[str]) -> list[str]:
    """Not those that were deleted, or whose folder has since become a link to somewhere else."""
    paths = ((name, folder / name) for name in names)
    return [
        name
        for name, path in paths
        if (os.path.isfile(path) or os.path.islink(path)) and real_path(path.parent) == path.parent
    ]


async def _git(folder: Path, *arguments: str) -> str:
    done = await git.Git(folder).run_async(*arguments)
    if done.returncode:
        raise Refusal(f"git could not list the files: {done.stderr.decode(errors='replace')}")
    return os.fsdecode(done.stdout)

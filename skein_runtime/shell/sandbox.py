"""The sandbox: what a command under bubblewrap can see and change."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from attrs import frozen

from skein_runtime.config.folders import config_dir, data_dir
from skein_runtime.disk import make_private_folder, real_path
from skein_runtime.shell.output import plain
from skein_runtime.shell.processes import capture, own_environment

TRIAL_TIMEOUT = 5  # seconds
MAX_OF_TMP = 200  # entries of the real /tmp that a read-only command sees; each takes a mount

TMP, _RUN = Path("/tmp"), Path("/run")
# Without --cap-drop, root could undo the mounts. With it, root could still write to /proc/sys.
ISOLATED = ("--unshare-all", "--cap-drop", "ALL")
_SYSTEM = ("--ro-bind", "/", "/")
_KERNEL = ("--dev", "/dev", "--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys")
# /run is emptied to hide its sockets, but these lead into it. NixOS keeps its programs there.
_KEPT_OF_RUN = (Path("/etc/resolv.conf"), Path("/run/current-system"))
_RUN_BY_GIT = ("hooks", "config", "config.worktree")
# These move what test runners and linters would write to the workspace or the home folder.
_CACHE_VARIABLES = (
    "TOX_ENV_DIR",  # pytest keeps its cache there; `-o cache_dir` fails with `-p no:cacheprovider`
    *("COVERAGE_FILE", "HYPOTHESIS_STORAGE_DIRECTORY", "MYPY_CACHE_DIR", "RUFF_CACHE_DIR"),
    *("UV_CACHE_DIR", "npm_config_cache", "GOCACHE", "CARGO_TARGET_DIR"),
)

Mounts = dict[Path, tuple[str | Path, ...]]  # bubblewrap's option, by the place that it covers


@frozen
class Sandbox:
    network: bool = False
    commits: bool = False  # the repository may be written, which undo cannot take back

    def wrapper(self, root: Path, tmp: Path, logs: Path, read_only: bool) -> list[str]:
        """The arguments that go before a program to run it in the sandbox, with `tmp` as /tmp."""
        mounts: Mounts = {TMP: ("--bind", tmp), logs: ("--ro-bind", logs)}
        mounts |= {path: ("--ro-bind-try", path) for path in programs_in_tmp(root)}
        if not read_only:
            mounts |= _git_guards(root, own_folders(), self.commits)
        mounts[root] = ("--ro-bind" if read_only else "--bind", root)
        options = [*ISOLATED, *(["--share-net"] if self.network else [])]
        return arguments(root, mounts, TMP, options + (_moved_caches(TMP) if read_only else []))


def read_only_wrapper(root: Path, tmp: Path, logs: Path) -> list[str]:
    """For a session with no sandbox: the network and /tmp's files stay, and `tmp` is TMPDIR."""
    mounts: Mounts = {TMP: ("--tmpfs",), tmp: ("--bind", tmp), logs: ("--ro-bind", logs)}
    # One by one, so that a command can still make new files in /tmp.
    for path in [*programs_in_tmp(root), *_newest_in_tmp()]:
        if not path.is_relative_to(root):
            with suppress(OSError):  # it has just been removed
                link = path.is_symlink()
                mounts[path] = ("--symlink", path.readlink()) if link else ("--ro-bind-try", path)
    mounts[root] = ("--ro-bind", root)
    return arguments(root, mounts, tmp, [*ISOLATED, "--share-net", *_moved_caches(tmp)])


def _moved_caches(tmp: Path) -> list[str]:
    return [
        word for name in _CACHE_VARIABLES for word in ("--setenv", name, f"{tmp}/{name.lower()}")
    ]


def arguments(root: Path, mounts: Mounts, tmp: Path, options: Sequence[str]) -> list[str]:
    """bubblewrap with `mounts` on a read-only system, whose sockets and keys are hidden."""
    emptied = [folder for folder in (_RUN, *own_folders()) if folder.is_dir()]
    kept = [path for link in _KEPT_OF_RUN for path in (link, link.resolve())]
    kept += [folder for folder in _path_folders() if not within(folder, [root, *kept])]
    mounts = mounts | {path: ("--ro-bind-try", path) for path in kept if _RUN in path.parents}
    mounts |= dict.fromkeys(emptied, ("--tmpfs",))

    words: list[str | Path] = [shutil.which("bwrap") or "bwrap", *options, *_SYSTEM, *_KERNEL]
    for place in sorted(mounts):  # a folder before what lies in it
        words += [*mounts[place], place]
    for folder in emptied:
        words += ["--remount-ro", folder]
    return [*map(str, words), "--setenv", "TMPDIR", str(tmp), "--chdir", str(root), "--"]


def own_folders() -> list[Path]:
    """Skein's own folders. They are made here, since only what exists can be covered."""
    folders = [config_dir().resolve(), data_dir().resolve()]
    for folder in folders:
        with suppress(OSError):
            make_private_folder(folder)
    return folders


def _path_folders() -> list[Path]:
    return [Path(os.path.normpath(name)) for name in os.get_exec_path() if os.path.isdir(name)]


def programs_in_tmp(root: Path) -> list[Path]:
    """The entries of /tmp that hold a folder of PATH or the workspace's virtual environment.

    Whole entries, since a program needs the libraries beside its folder.
    """
    folders = _path_folders()
    # A link in the workspace must not open up just any folder, such as one with tmux's socket.
    followed = [path for path in folders if not path.is_relative_to(root)]
    if os.path.isfile(root / ".venv/pyvenv.cfg"):
        followed.append(root / ".venv")
    folders += [real_path(path) for path in followed]
    outside = (path for path in folders if TMP in path.parents and not path.is_relative_to(root))
    return [Path(*path.parts[:3]) for path in outside]


def _newest_in_tmp() -> list[Path]:
    changed = {}
    with suppress(OSError):
        for path in TMP.iterdir():
            with suppress(OSError):
                if os.access(path, os.R_OK) and (path.is_dir() or path.is_file()):
                    changed[path] = path.lstat().st_mtime
    return sorted(changed, key=changed.__getitem__)[-MAX_OF_TMP:]


def repository_folders(root: Path) -> list[Path]:
    """The top of the repository around `root`, its git folder, and the one that worktrees share."""
    asked = ["--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir"]
    with suppress(OSError, subprocess.TimeoutExpired):
        found = capture(["git", "rev-parse", *asked], own_environment(), TRIAL_TIMEOUT, root)
        if found.returncode == 0 and len(names := found.stdout.split(b"\n")[:-1]) == 3:
            return [Path(os.fsdecode(name)) for name in names]
    return []


def _git_guards(root: Path, private: list[Path], commits: bool) -> Mounts:
    """Make .git read-only or, with `commits`, just the hooks and settings that run programs."""
    git = root / ".git"
    guarded = [git / name for name in _RUN_BY_GIT]
    if commits and git.is_dir() and not git.is_symlink():
        with suppress(OSError):
            (git / "hooks").mkdir(exist_ok=True)
    # No mount can hold a link in place, so the folder around it becomes read-only.
    if not commits or git.is_file() or any(path.is_symlink() for path in guarded):
        guarded.append(git)
    guarded = [
        path
        for path in (path.resolve() for path in guarded if path.exists())
        if root in path.parents and not within(path, private)
    ]
    # A mount point cannot be renamed, and so cannot be swapped for an unguarded copy.
    above = {up for path in guarded + private for up in path.parents if root in up.parents}
    mounts: Mounts = {path: ("--bind-try", path) for path in above if not within(path, guarded)}
    return mounts | {path: ("--ro-bind-try", path) for path in guarded}


def within(path: Path, folders: list[Path]) -> bool:
    return any(map(path.is_relative_to, folders))


def problem(subject: str = "The sandbox") -> str | None:
    """Why the sandbox cannot work here, with the cure."""
    if sys.platform != "linux":
        return f"{subject} needs Linux. Run Skein in a container instead."
    if not (program := shutil.which("bwrap")):
        return f"{subject} needs bubblewrap. Install it, as with `apt install bubblewrap`."
    command = [program, *ISOLATED, *_SYSTEM, *_KERNEL, "/bin/sh", "-c", ":"]
    try:
        trial = capture(command, own_environment(), TRIAL_TIMEOUT)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap does not run ({error}). Install it anew."
    if trial.returncode == 0:
        return None
    cause = " ".join(plain(trial.stderr.decode(errors="replace")).split())
    return (
        f"bubblewrap cannot make a sandbox here ({cause}). Allow it unprivileged user namespaces:"
        " a sysctl, an AppArmor profile or a container's seccomp profile may forbid them."
    )

"""The sandbox: what a command under bubblewrap can see and change."""

import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from attrs import frozen

from skein_runtime.folders import config_dir, data_dir
from skein_runtime.output import plain
from skein_runtime.processes import own_environment

TRIAL_TIMEOUT = 5  # seconds

# Without --cap-drop, root could undo the mounts. With it, root could still write to /proc/sys.
_ISOLATED = ("--unshare-all", "--cap-drop", "ALL")
_SYSTEM = ("--ro-bind", "/", "/")
_KERNEL = ("--dev", "/dev", "--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys")
# Links into /run, which is emptied for the sake of its sockets. NixOS keeps its programs there.
_KEPT_OF_RUN = (Path("/etc/resolv.conf"), Path("/run/current-system"))
_RUN_BY_GIT = ("hooks", "config", "config.worktree")

Mounts = dict[Path, tuple[str | Path, ...]]  # bubblewrap's option, by the place that it covers


@frozen
class Sandbox:
    network: bool = False
    commits: bool = False  # the repository may be written, which undo cannot take back

    def wrapper(self, root: Path, tmp: Path, logs: Path, read_only: bool) -> list[str]:
        """The words that go before a program to run it in here, with `tmp` as its /tmp."""
        private = [config_dir().resolve(), data_dir().resolve()]
        for folder in private:
            with suppress(OSError):  # only what exists can be covered
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        emptied = [folder for folder in (Path("/run"), *private) if folder.is_dir()]

        mounts: Mounts = {Path("/tmp"): ("--bind", tmp), logs: ("--ro-bind", logs)}
        for link in _KEPT_OF_RUN:
            for path in (link, link.resolve()):
                if path.is_relative_to("/run"):
                    mounts[path] = ("--ro-bind-try", path)
        if not read_only:
            mounts |= _guards(root, private, self.commits)
        mounts[root] = ("--ro-bind" if read_only else "--bind", root)
        mounts |= dict.fromkeys(emptied, ("--tmpfs",))

        words: list[str | Path] = [shutil.which("bwrap") or "bwrap", *_ISOLATED, *_SYSTEM, *_KERNEL]
        for place in sorted(mounts):  # a folder before what lies in it
            words += [*mounts[place], place]
        for folder in emptied:
            words += ["--remount-ro", folder]
        if self.network:
            words.append("--share-net")
        return [*map(str, words), "--setenv", "TMPDIR", "/tmp", "--chdir", str(root), "--"]


def _guards(root: Path, private: list[Path], commits: bool) -> Mounts:
    """Keep a command from the repository, or at least from code there that git runs outside."""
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
        if root in path.parents and not _within(path, private)
    ]
    # A mount point cannot be renamed, and so cannot be swapped for an unguarded copy.
    above = {up for path in guarded + private for up in path.parents if root in up.parents}
    mounts: Mounts = {path: ("--bind-try", path) for path in above if not _within(path, guarded)}
    return mounts | {path: ("--ro-bind-try", path) for path in guarded}


def _within(path: Path, folders: list[Path]) -> bool:
    return any(map(path.is_relative_to, folders))


def problem() -> str | None:
    """Why the sandbox cannot work here, with the cure."""
    if sys.platform != "linux":
        return "The sandbox needs Linux. Run Skein in a container instead."
    if not (program := shutil.which("bwrap")):
        return "The sandbox needs bubblewrap. Install it, as with `apt install bubblewrap`."
    try:
        trial = subprocess.run(
            [program, *_ISOLATED, *_SYSTEM, *_KERNEL, "/bin/sh", "-c", ":"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=own_environment(),
            timeout=TRIAL_TIMEOUT,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap does not run ({error}). Install it anew."
    if trial.returncode == 0:
        return None
    cause = " ".join(plain(trial.stderr.decode(errors="replace")).split())
    return (
        f"bubblewrap cannot make a sandbox here ({cause}). Allow it unprivileged user namespaces:"
        " a sysctl, an AppArmor profile or a container's seccomp profile may forbid them."
    )

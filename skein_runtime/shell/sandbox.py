"""The sandbox: what a command under bubblewrap can see and change."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import frozen

from skein_runtime.config.folders import private_dirs
from skein_runtime.disk import make_private_folder, real_path
from skein_runtime.shell import repository
from skein_runtime.shell.output import plain
from skein_runtime.shell.processes import capture, own_environment
from skein_runtime.shell.repository import Repository
from skein_runtime.store import secret_files

if TYPE_CHECKING:
    from skein_runtime.shell.caches import Caches

TRIAL_TIMEOUT = 5  # seconds
MAX_HIDDEN = 1000  # files and folders that deny rules cover; each takes a mount
MAX_OF_TMP = 200  # entries of the real /tmp that a read-only command sees; each takes a mount
FEW_OF_TMP = 10  # that an attempt sees besides those that it needs

TMP, _RUN = Path("/tmp"), Path("/run")
# Without --cap-drop, root could undo the mounts. With it, root could still write to /proc/sys.
ISOLATED = ("--unshare-all", "--cap-drop", "ALL")
# Root goes on writing files whoever owns them, which a user namespace would forbid.
_ISOLATED_ROOT = (
    *("--unshare-ipc", "--unshare-pid", "--unshare-net", "--unshare-uts", "--cap-drop", "ALL"),
    *("--cap-add", "CAP_DAC_OVERRIDE", "--cap-add", "CAP_FOWNER", "--cap-add", "CAP_CHOWN"),
)
_SYSTEM = ("--ro-bind", "/", "/")
_KERNEL = ("--dev", "/dev", "--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys")
# /run is emptied to hide its sockets, but these lead into it. NixOS keeps its programs there.
_KEPT_OF_RUN = (Path("/etc/resolv.conf"), Path("/run/current-system"))
# In a git folder, these hold programs to run, or lead to another folder that does.
_RUN_BY_GIT = ("hooks", "config", "config.worktree", "commondir", "gitdir")
# These move what test runners and linters would write to the workspace or the home folder.
_IN_WORKSPACE = (
    "TOX_ENV_DIR",  # pytest keeps its cache there; `-o cache_dir` fails with `-p no:cacheprovider`
    *("COVERAGE_FILE", "HYPOTHESIS_STORAGE_DIRECTORY", "MYPY_CACHE_DIR", "RUFF_CACHE_DIR"),
    "CARGO_TARGET_DIR",
)
_IN_HOME = ("UV_CACHE_DIR", "npm_config_cache", "GOCACHE")

Mounts = dict[Path, tuple[str | Path, ...]]  # bubblewrap's option, by the place that it covers


@frozen
class Sandbox:
    network: bool = False
    commits: bool = False  # the repository may be written, which undo cannot take back

    def wrapper(
        self, root: Path, tmp: Path, logs: Path, caches: "Caches", read_only: bool
    ) -> list[str]:
        """The arguments that go before a program to run it in the sandbox, with `tmp` as /tmp."""
        mounts: Mounts = {TMP: ("--bind", tmp), logs: ("--ro-bind", logs)}
        mounts |= {path: ("--ro-bind-try", path) for path in programs_in_tmp(root)}
        mounts |= _git_mounts(root, own_folders(), self.commits and not read_only, read_only)
        for place, overlay in caches.overlays.items():
            # The views are hidden, or they would show what other mounts hide.
            mounts |= {place: overlay.mount, overlay.view.parent: ("--tmpfs",)}
        mounts[root] = ("--ro-bind" if read_only else "--bind", root)
        options = [*ISOLATED, *(["--share-net"] if self.network else [])]
        moved = [*caches.moved, *(_IN_WORKSPACE if read_only else ())]
        return [*caches.setup, *arguments(root, mounts, TMP, options, moved)]


def read_only_wrapper(root: Path, tmp: Path, logs: Path) -> list[str]:
    """For a session with no sandbox: the network and /tmp's files stay, and `tmp` is TMPDIR."""
    mounts: Mounts = {TMP: ("--tmpfs",), tmp: ("--bind", tmp), logs: ("--ro-bind", logs)}
    files = (path for path in _newest_in_tmp() if os.path.isdir(path) or os.path.isfile(path))
    mounts |= _shown_in_tmp([*programs_in_tmp(root), *files], root)
    mounts[root] = ("--ro-bind", root)
    return arguments(root, mounts, tmp, [*ISOLATED, "--share-net"], [*_IN_WORKSPACE, *_IN_HOME])


def for_an_attempt(
    root: Path,
    tmp: Path,
    writable: Sequence[Path],
    hidden: Sequence[Path],
    covers: Mapping[Path, Path],
    mentions: str,
) -> list[str]:
    """A read-only system with a /tmp of its own, in which some of the real one's entries show.

    Those are the newest, those with sockets and those in the text `mentions`. To show all would
    slow each later mount down.

    TMPDIR has to name `tmp`, or a tool would find its earlier folder in /tmp read-only.
    The network, the processes and /proc stay, so that trials and the sandbox work within it.
    """
    needed = [root, *own_folders(), *map(real_path, map(Path, (sys.prefix, *sys.path)))]
    entries = [Path(*path.parts[:3]) for path in needed if TMP in path.parents]
    mentions += Path("/proc/net/unix").read_text(errors="replace")
    entries += map(Path, re.findall(r"(?<![\w.])/tmp/[\w.+@-]*\w", mentions))
    entries += *programs_in_tmp(root), *_newest_in_tmp()[-FEW_OF_TMP:]
    mounts = _shown_in_tmp(filter(os.path.lexists, entries), root)
    mounts |= {TMP: ("--bind", tmp), root: ("--ro-bind", root)}
    mounts |= dict.fromkeys(hidden, ("--tmpfs",))
    mounts |= {path: ("--bind", path) for path in (tmp, *writable)}
    mounts = {at: how for at, how in mounts.items() if not _within(at, [*covers])}
    mounts |= {place: ("--bind", view) for place, view in covers.items()}
    words: list[str | Path] = [shutil.which("bwrap") or "bwrap", *_SYSTEM]
    words += "--dev-bind", "/dev", "/dev", "--bind", "/proc", "/proc"
    for place in sorted(mounts):  # a folder before what lies in it
        words += [*mounts[place], place]
    return [*map(str, words), "--"]


def _shown_in_tmp(entries: Iterable[Path], root: Path) -> Mounts:
    """One by one, so that a command can still make new files in /tmp."""
    mounts: Mounts = {}
    for path in (path for path in entries if not path.is_relative_to(root)):
        with suppress(OSError):  # it has just been removed
            link = path.is_symlink()
            mounts[path] = ("--symlink", path.readlink()) if link else ("--ro-bind-try", path)
    return mounts


def arguments(
    root: Path, mounts: Mounts, tmp: Path, options: Sequence[str], moved: Sequence[str]
) -> list[str]:
    """bubblewrap with `mounts` on a read-only system, whose sockets and keys are hidden.

    Each variable of `moved` names a folder in `tmp`.
    """
    emptied = [folder for folder in (_RUN, *own_folders()) if folder.is_dir()]
    kept = [path for link in _KEPT_OF_RUN for path in (link, link.resolve())]
    kept += [folder for folder in _path_folders() if not _within(folder, [root, *kept])]
    mounts = mounts | {path: ("--ro-bind-try", path) for path in kept if _RUN in path.parents}
    mounts |= dict.fromkeys(emptied, ("--tmpfs",))

    words: list[str | Path] = [shutil.which("bwrap") or "bwrap", *options, *_SYSTEM, *_KERNEL]
    for place in sorted(mounts):  # a folder before what lies in it
        words += [*mounts[place], place]
    for folder in emptied:
        words += ["--remount-ro", folder]
    for name in moved:
        words += ["--setenv", name, tmp / name.lower()]
    return [*map(str, words), "--setenv", "TMPDIR", str(tmp), "--chdir", str(root), "--"]


def for_a_trial() -> list[str]:
    """bubblewrap's options."""
    return [*(ISOLATED if os.getuid() else _ISOLATED_ROOT), "--die-with-parent"]


def hiding(denied: Iterable[Path], root: Path, empty: Path) -> list[str]:
    """More options for bubblewrap, which hide these files, the user's credentials, and sockets.

    Reading a denied file fails, so that git does not take it for deleted. A file of credentials
    looks like the file `empty`.
    """
    from skein_runtime.shell.overlay_setup import open_sockets

    real = {path for path in map(real_path, denied) if path.exists()}
    if len(real) > MAX_HIDDEN:
        raise OSError(
            f"Nothing was run: the sandbox cannot hide over {MAX_HIDDEN:,} files. "
            "The user's deny rules have to name their folders instead."
        )
    words: list[str] = []
    kept, emptied = own_folders(), list[Path]()
    for path in sorted({*map(real_path, secret_files.in_the_home_folder())}):
        if os.path.exists(path) and not (
            root.is_relative_to(path) or _within(path, kept + emptied)
        ):
            words += *(["--tmpfs"] if path.is_dir() else ["--ro-bind", str(empty)]), str(path)
            emptied.append(path)
    sockets = (name for name in open_sockets() if not _within(Path(name), [root, *kept, *emptied]))
    words += (word for name in sorted(sockets) for word in ("--ro-bind", os.devnull, name))
    for path in sorted(path for path in real if real.isdisjoint(path.parents)):
        folder = "--perms", "000", "--tmpfs", str(path), "--remount-ro", str(path)
        words += folder if path.is_dir() else ("--ro-bind", os.devnull, str(path))
    return words


def own_folders() -> list[Path]:
    """Skein's own folders. They are made here, since only what exists can be covered."""
    folders = [folder.resolve() for folder in private_dirs()]
    for folder in folders:
        with suppress(OSError):
            make_private_folder(folder)
    return folders


def _path_folders() -> list[Path]:
    return [Path(os.path.normpath(name)) for name in os.get_exec_path() if os.path.isdir(name)]


def programs_in_tmp(root: Path, command: str = "") -> list[Path]:
    """The entries of /tmp with a folder of PATH, the workspace's venv or a program of `command`.

    Whole entries, since a program needs the libraries beside its folder.
    """
    named = map(Path, re.findall(r"(?<![\w.])/tmp/[\w.+@/-]*\w", command))
    programs = [path for path in named if os.path.isfile(path) and os.access(path, os.X_OK)]
    folders = [*_path_folders(), *(Path(os.path.normpath(path)) for path in programs)]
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
                if os.access(path, os.R_OK):
                    changed[path] = path.lstat().st_mtime
    return sorted(changed, key=changed.__getitem__)[-MAX_OF_TMP:]


def _git_mounts(root: Path, private: list[Path], commits: bool, read_only: bool) -> Mounts:
    """Show the repository, and guard all of it or, with `commits`, what makes git run programs."""
    found = repository.around(root)
    if found and _within(found.shared, private):
        found = None
    mounts: Mounts = {}
    writable = [] if read_only else [root]
    if found:
        # The private /tmp would hide them.
        hidden = (path for path in (found.top, found.shared) if TMP in path.parents)
        mounts |= {path: ("--ro-bind", path) for path in hidden if not _within(path, [root])}
        if commits:
            writable.append(found.shared)
            mounts[found.shared] = ("--bind", found.shared)

    def can_change(path: Path) -> bool:
        return any(folder in path.parents for folder in writable) and not _within(path, private)

    for hooks in {found.shared / "hooks", found.hooks} if found else ():
        if can_change(real_path(hooks)) and (commits or not _within(hooks, [root / ".git"])):
            with suppress(OSError):  # only what exists can be covered
                hooks.mkdir(parents=True, exist_ok=True)
    wanted = _run_by_git(root, found) if found else []
    git = root / ".git"
    if not (commits and found) or git.is_file():
        wanted.append(git)
    guarded = [path for path in map(real_path, wanted) if os.path.exists(path) and can_change(path)]
    # A mount point cannot be renamed, and so cannot be swapped for an unguarded copy.
    above = {up for path in guarded + private for up in path.parents if can_change(up)}
    mounts |= {path: ("--bind-try", path) for path in above if not _within(path, guarded)}
    mounts |= {path: ("--ro-bind-try", path) for path in guarded}
    # No mount can hold a link in place, so the git folder around it becomes read-only.
    for folder in {found.shared, found.own} & mounts.keys() if found else ():
        if any((folder / name).is_symlink() for name in _RUN_BY_GIT):
            mounts = {at: how for at, how in mounts.items() if not at.is_relative_to(folder)}
            mounts[folder] = ("--ro-bind", folder)
    return mounts


def _run_by_git(root: Path, found: Repository) -> list[Path]:
    others = [path for path in found.shared.glob("worktrees/*") if path != found.own]
    folders = [found.shared, found.own, *found.shared.glob("modules/*")]
    paths = [folder / name for folder in folders for name in _RUN_BY_GIT]
    # husky points git at `.husky/_`, whose scripts run those in `.husky`.
    hooks = found.hooks.parent if found.hooks.name == "_" else found.hooks
    linked = [path for path in found.hooks.glob("*") if path.is_symlink()]
    return [*paths, *others, found.hooks, hooks, *linked, *repository.settings_files(root)]


def _within(path: Path, folders: list[Path]) -> bool:
    return any(map(path.is_relative_to, folders))


def problem(subject: str = "The sandbox") -> str | None:
    """Why the sandbox cannot work here, with the hint."""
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

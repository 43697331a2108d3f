"""The side copy: a throw-away view of the workspace, at its own path, with some files swapped.

Nothing is copied. `side_copy_setup.py` mounts overlays in a namespace that ends with the command,
and bubblewrap puts each in the place of the folder that it stands for.
"""

import marshal
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from attrs import frozen

from skein_runtime.disk import real_path
from skein_runtime.errors import SkeinError
from skein_runtime.shell import sandbox
from skein_runtime.shell.output import plain
from skein_runtime.shell.processes import capture, own_environment
from skein_runtime.shell.sandbox import TMP, Mounts, within

PROBE_TIMEOUT = 20  # seconds

_SETUP = Path(__file__).with_name("side_copy_setup.py")
# Folders that checks write to. They are in the home folder unless these say otherwise.
_FOLDER_VARIABLES = (
    *("XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"),
    *("UV_CACHE_DIR", "PIP_CACHE_DIR", "npm_config_cache", "NPM_CONFIG_CACHE", "CCACHE_DIR"),
    *("CARGO_HOME", "CARGO_TARGET_DIR", "GOPATH", "GOCACHE", "GOMODCACHE", "GRADLE_USER_HOME"),
)
# Root goes on writing files whoever owns them, which a user namespace would forbid.
_ISOLATED_ROOT = (
    *("--unshare-ipc", "--unshare-pid", "--unshare-net", "--unshare-uts", "--cap-drop", "ALL"),
    *("--cap-add", "CAP_DAC_OVERRIDE", "--cap-add", "CAP_FOWNER", "--cap-add", "CAP_CHOWN"),
)
# The last step before the command. Without this line in `started`, an exit code is not its own.
_ANNOUNCE = 'echo >&9; exec bash --norc -c "$1" 9>&-'


@frozen
class File:
    content: bytes  # for a link, its target
    mode: int  # as in st_mode: a regular file or a link


Swaps = Mapping[str, File | None]  # by path relative to the workspace; None: absent in the copy


@frozen
class SideCopy:
    """Serves one command."""

    root: Path
    folder: Path  # an empty one for its own use, which the caller removes
    tmp: Path  # what the session's commands see as /tmp

    def prepare(self, command: str, swaps: Swaps, last_run: float) -> str:
        """The script that runs `command` here. `last_run` is when a real command last ended."""
        for name in swaps:
            if "\0" in name or {"", ".", ".."} & set(name.split("/")):
                raise _not_made(f"{name!r} is not a path within the workspace")
        mount_points = _mount_points()
        if inner := _below(self.root, mount_points):
            raise _not_made(
                f"another file system is mounted within the workspace, at {inner[0]}."
                " Mount it elsewhere, and link to it"
            )
        # The kernel refuses an overlay that would uncover what lies under a mount point.
        tmp = self.folder / "tmp" if _below(self.tmp, mount_points) else self.tmp
        needed = {TMP: tmp, self.root: self.root}  # by the place where each appears
        covered = [self.root, *sandbox.own_folders(), *([TMP] if tmp == TMP else [])]
        others = _split(_written_by_checks(self.root), covered, mount_points)
        lower = {place: place for place in others} | needed
        views = {place: self.folder / f"layers/{n}/view" for n, place in enumerate(lower)}

        programs = [] if tmp == TMP else sandbox.programs_in_tmp(self.root)
        mounts: Mounts = {path: ("--ro-bind-try", path) for path in programs}
        # Where one of the others cannot have an overlay, it stays read-only.
        mounts |= {place: ("--bind-try", views[place]) for place in others}
        mounts |= {place: ("--bind", views[place]) for place in needed}
        mounts[self.folder] = ("--tmpfs",)  # or the views would show what other mounts hide
        isolated = sandbox.ISOLATED if os.getuid() else _ISOLATED_ROOT
        words = sandbox.arguments(self.root, mounts, TMP, (*isolated, "--die-with-parent"))
        plan = {
            "layers": str(self.folder / "layers"),
            "overlays": [(str(lower[at]), str(views[at]), at in needed) for at in lower],
            "copy": str(views[self.root]),
            "swaps": {name: file and (file.content, file.mode) for name, file in swaps.items()},
            "last_run": last_run,
            "program": [*words, "bash", "--norc", "-p", "-c", _ANNOUNCE, "bash", command],
        }
        try:
            (self.folder / "layers").mkdir()
            (self.folder / "tmp").mkdir()
            (self.folder / "plan").write_bytes(marshal.dumps(plan))
        except OSError as error:
            raise _not_made(str(error)) from None
        setup = shlex.join([sys.executable, "-I", "-S", str(_SETUP), str(self.folder / "plan")])
        return f"exec {setup} 9>{shlex.quote(str(self.folder / 'started'))}"

    def confirm(self, output: str) -> None:
        """Raise unless the command was reached. If it was not, `output` holds the cause."""
        with suppress(OSError):
            if (self.folder / "started").read_bytes():
                return
        raise _not_made(" ".join(plain(output).split()) or "its setup was killed")

    def problem(self) -> str | None:
        """Why no side copy can be made here, with the cure. It uses this one up."""
        if reason := sandbox.problem("A side copy"):
            return reason
        try:
            script = self.prepare(":", {}, 0)
            ran = capture(["bash", "--norc", "-c", script], own_environment(), PROBE_TIMEOUT)
            self.confirm(ran.stderr.decode(errors="replace"))
        except (OSError, subprocess.TimeoutExpired) as error:
            return str(_not_made(str(error)))
        except SkeinError as error:
            return str(error)
        return None


def _not_made(cause: str) -> SkeinError:
    return SkeinError(f"No side copy could be made: {cause.rstrip('.')}.")


def _written_by_checks(root: Path) -> list[Path]:
    names = [os.path.expanduser("~"), *(os.environ.get(name, "") for name in _FOLDER_VARIABLES)]
    folders = [Path(name) for name in names if os.path.isabs(name)]
    folders += [root / ".venv", *sandbox.repository_folders(root)]
    return [path for path in map(real_path, folders) if os.path.isdir(path) and path != Path("/")]


def _split(folders: Iterable[Path], covered: list[Path], mount_points: list[Path]) -> list[Path]:
    """The fewest folders that hold no mount point and cover as much of `folders` as can be."""

    def parts(folder: Path) -> Iterator[Path]:
        if within(folder, covered):
            return
        if not _below(folder, mount_points):
            yield folder
            return
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    yield from parts(Path(entry))

    found = {part for folder in folders for part in parts(folder)} - {TMP}
    return sorted(path for path in found if found.isdisjoint(path.parents))


def _below(folder: Path, paths: list[Path]) -> list[Path]:
    return [path for path in paths if folder in path.parents]


def _mount_points() -> list[Path]:
    def unescaped(name: bytes) -> bytes:
        return re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), name)

    lines = Path("/proc/self/mountinfo").read_bytes().split(b"\n")[:-1]
    return [Path(os.fsdecode(unescaped(line.split(b" ")[4]))) for line in lines]

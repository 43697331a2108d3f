"""The side copy: a throw-away view of the workspace, at its own path, with some files swapped.

Nothing is copied. `overlay_setup.py` mounts overlays in a namespace that ends with the command,
and bubblewrap puts each in the place of the folder that it stands for.
"""

import base64
import os
import stat
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from attrs import frozen

from skein_runtime.errors import SkeinError
from skein_runtime.shell import caches, overlays, repository, sandbox
from skein_runtime.shell.caches import Caches
from skein_runtime.shell.output import plain
from skein_runtime.shell.overlays import Overlay
from skein_runtime.shell.processes import PLAIN_BASH, capture, own_environment
from skein_runtime.shell.repository import Repository
from skein_runtime.shell.sandbox import TMP, Mounts

PROBE_TIMEOUT = 20  # seconds

# Besides the caches, these name folders that checks write to, perhaps outside the home folder.
_FOLDER_VARIABLES = (
    *("XDG_DATA_HOME", "XDG_STATE_HOME", "CARGO_TARGET_DIR"),
    *("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"),
)
# Root goes on writing files whoever owns them, which a user namespace would forbid.
_ISOLATED_ROOT = (
    *("--unshare-ipc", "--unshare-pid", "--unshare-net", "--unshare-uts", "--cap-drop", "ALL"),
    *("--cap-add", "CAP_DAC_OVERRIDE", "--cap-add", "CAP_FOWNER", "--cap-add", "CAP_CHOWN"),
)
# The last step before the command. Without this line in `started`, an exit code is not its own.
_ANNOUNCE = 'echo >&9; exec "$@" 9>&-'
# The same, and then a line for each file that fits the glob in $0 and was written meanwhile.
_COLLECT = """echo >&9; "$@" 9>&-; code=$?; IFS=; shopt -s globstar nullglob; new=()
for file in $0; do [[ -f $file && ! $file -ot /dev/fd/9 ]] && new+=("$file"); done
for file in "${new[@]}"; do base64 -w0 -- "$file"; echo; done >&9; exit $code"""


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
    caches: Caches  # what they see in place of the user's

    def prepare(self, swaps: Swaps, last_run: float, collect: str = "") -> list[str]:
        """The arguments that go before a program. `last_run` is when a real command last ended."""
        for name in swaps:
            if "\0" in name or {"", ".", ".."} & set(name.split("/")):
                raise _not_made(f"{name!r} is not a path within the workspace")
        if inner := overlays.mounted_in(self.root):
            raise _not_made(
                f"another file system is mounted within the workspace, at {inner[0]}."
                " Mount it elsewhere, and link to it"
            )
        found = repository.around(self.root)
        try:
            (self.folder / "layers").mkdir()
            (self.folder / "tmp").mkdir()
            views = self._overlays(found)
            copy = {
                "layers": str(self.folder / "layers"),
                "view": str(views[self.root].view),
                "swaps": {name: new and (new.content, new.mode) for name, new in swaps.items()},
                "last_run": last_run,
                "started": str(self.folder / "started"),
            }
            setup = overlays.setup(self.folder / "plan", views.values(), copy)
        except OSError as error:
            raise _not_made(str(error)) from None
        last_step = [_COLLECT, collect] if collect else [_ANNOUNCE, "bash"]
        return [*setup, *self._bubblewrap(views, found), *PLAIN_BASH, *last_step]

    def confirm(self, output: str) -> tuple[bytes, ...]:
        """The collected files. Raises if the command was not reached: `output` holds the cause."""
        with suppress(OSError):
            if lines := (self.folder / "started").read_bytes():
                return tuple(map(base64.b64decode, lines.split()))
        raise _not_made(" ".join(plain(output).split()) or "its setup was killed")

    def problem(self) -> str | None:
        """Why no side copy can be made here, with the cure. It uses this one up."""
        if reason := sandbox.problem("A side copy"):
            return reason
        try:
            _refuse_another_groups_folder(self.root)
            ran = capture([*self.prepare({}, 0), "true"], own_environment(), PROBE_TIMEOUT)
            self.confirm(ran.stderr.decode(errors="replace"))
        except (OSError, subprocess.TimeoutExpired) as error:
            return str(_not_made(str(error)))
        except SkeinError as error:
            return str(error)
        return None

    def _overlays(self, found: Repository | None) -> dict[Path, Overlay]:
        """By the place where each appears."""
        tmp = self.folder / "tmp" if overlays.mounted_in(self.tmp) else self.tmp
        covered = [self.root, *sandbox.own_folders(), *([TMP] if tmp == TMP else [])]
        others = overlays.places(_written_by_checks(self.root, found), covered)
        lower: dict[Path, tuple[Path, ...]] = {place: (place,) for place in others}
        lower |= {place: (each.written, place) for place, each in self.caches.overlays.items()}
        lower |= {TMP: (tmp,), self.root: (self.root,)}
        return {
            place: Overlay(folders, self.folder / f"layers/{number}", place in (TMP, self.root))
            for number, (place, folders) in enumerate(lower.items())
        }

    def _bubblewrap(self, views: dict[Path, Overlay], found: Repository | None) -> list[str]:
        programs = [] if views[TMP].lower == (TMP,) else sandbox.programs_in_tmp(self.root)
        mounts: Mounts = {path: ("--ro-bind-try", path) for path in programs}
        mounts |= {place: each.mount for place, each in views.items()}
        mounts[self.folder] = ("--tmpfs",)  # or the views would show what other mounts hide
        options = [*(sandbox.ISOLATED if os.getuid() else _ISOLATED_ROOT), "--die-with-parent"]
        if found and found.top != self.root:  # git would stop its search at the overlay's edge
            options += ["--setenv", "GIT_DISCOVERY_ACROSS_FILESYSTEM", "1"]
        return sandbox.arguments(self.root, mounts, TMP, options, self.caches.moved)


def _not_made(cause: str) -> SkeinError:
    return SkeinError(f"No side copy could be made: {cause.rstrip('.')}.")


def _refuse_another_groups_folder(root: Path) -> None:
    """Its files all get that group, and a user namespace cannot change such files."""
    about = root.stat()
    if os.geteuid() and about.st_mode & stat.S_ISGID and about.st_gid != os.getegid():
        raise _not_made(
            "the workspace belongs to a group that is not your primary one."
            " Run `newgrp` with that group first"
        )


def _written_by_checks(root: Path, found: Repository | None) -> list[Path]:
    names = [os.path.expanduser("~"), *(os.environ.get(name, "") for name in _FOLDER_VARIABLES)]
    folders = [Path(name) for name in names if os.path.isabs(name)]
    if (root / ".venv/pyvenv.cfg").exists():
        folders.append(root / ".venv")
    if found:
        folders += [found.top, found.shared]
    return [*folders, *caches.folders().values()]

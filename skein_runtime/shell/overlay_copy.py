"""A side copy at the workspace's own path.

Nothing is copied. `overlay_setup.py` mounts overlays in a namespace that ends with the command,
and bubblewrap puts each in the place of the folder that it stands for.
"""

import os
from pathlib import Path

from attrs import frozen

from skein_runtime.shell import caches, overlays, repository, sandbox
from skein_runtime.shell.caches import Caches
from skein_runtime.shell.overlays import Overlay
from skein_runtime.shell.repository import Repository
from skein_runtime.shell.sandbox import TMP, Mounts
from skein_runtime.shell.swapping import Contents

# Besides the caches, these name folders that checks write to, perhaps outside the home folder.
_FOLDER_VARIABLES = (
    *("XDG_DATA_HOME", "XDG_STATE_HOME", "CARGO_TARGET_DIR"),
    *("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"),
)


@frozen
class OverlayCopy:
    root: Path
    tmp: Path  # what the session's commands see as /tmp
    caches: Caches  # what they see in place of the user's

    def prepare(self, folder: Path, swaps: Contents, last_run: float, command: str) -> list[str]:
        _refuse_anothers_folder(self.root)
        if inner := overlays.mounted_in(self.root):
            raise OSError(f"another file system is mounted within the workspace, at {inner[0]}")
        found = repository.around(self.root)
        (folder / "layers").mkdir()
        views = self._overlays(folder, found)
        copy = {
            "layers": str(folder / "layers"),
            "view": str(views[self.root].view),
            "swaps": swaps,
            "last_run": last_run,
        }
        setup = overlays.setup(folder / "plan", views.values(), copy)
        return [*setup, *self._bubblewrap(folder, views, found, command)]

    def inward(self, text: str) -> str:
        return text

    outward = inward

    def _overlays(self, folder: Path, found: Repository | None) -> dict[Path, Overlay]:
        """By the place where each appears."""
        tmp = folder / "tmp" if overlays.mounted_in(self.tmp) else self.tmp
        covered = [self.root, *sandbox.own_folders(), *([TMP] if tmp == TMP else [])]
        others = overlays.places(_written_by_checks(self.root, found), covered)
        lower: dict[Path, tuple[Path, ...]] = {place: (place,) for place in others}
        lower |= {place: (each.written, place) for place, each in self.caches.overlays.items()}
        lower |= {TMP: (tmp,), self.root: (self.root,)}
        return {
            place: Overlay(folders, folder / f"layers/{number}", place in (TMP, self.root))
            for number, (place, folders) in enumerate(lower.items())
        }

    def _bubblewrap(
        self, folder: Path, views: dict[Path, Overlay], found: Repository | None, command: str
    ) -> list[str]:
        programs = [] if views[TMP].lower == (TMP,) else sandbox.programs_in_tmp(self.root, command)
        mounts: Mounts = {path: ("--ro-bind-try", path) for path in programs}
        mounts |= {place: each.mount for place, each in views.items()}
        mounts[folder] = ("--tmpfs",)  # or the views would show what other mounts hide
        options = sandbox.for_a_trial()
        if found and found.top != self.root:  # git would stop its search at the overlay's edge
            options += ["--setenv", "GIT_DISCOVERY_ACROSS_FILESYSTEM", "1"]
        return sandbox.arguments(self.root, mounts, TMP, options, self.caches.moved)


def _refuse_anothers_folder(root: Path) -> None:
    """Its files then have that owner or group too, and a user namespace cannot change them."""
    about = root.stat()
    if os.geteuid() and (about.st_uid, about.st_gid) != (os.geteuid(), os.getegid()):
        raise OSError("the workspace belongs to another user, or not to your primary group")


def _written_by_checks(root: Path, found: Repository | None) -> list[Path]:
    names = [os.path.expanduser("~"), *(os.environ.get(name, "") for name in _FOLDER_VARIABLES)]
    folders = [Path(name) for name in names if os.path.isabs(name)]
    if (root / ".venv/pyvenv.cfg").exists():
        folders.append(root / ".venv")
    if found:
        folders += [found.top, found.shared]
    return [*folders, *caches.folders().values()]

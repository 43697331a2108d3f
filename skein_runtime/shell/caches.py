"""Package caches in the sandbox: commands use and fill them, and the user's own never change."""

import os
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from attrs import frozen

from skein_runtime.shell import overlays
from skein_runtime.shell.overlays import Overlay
from skein_runtime.shell.processes import capture, own_environment

PROBE_TIMEOUT = 5  # seconds

# By the variable that names each: the folder in which it usually lies, and its path there.
_CACHES = {
    "XDG_CACHE_HOME": ("HOME", ".cache"),
    "UV_CACHE_DIR": ("XDG_CACHE_HOME", "uv"),
    "PIP_CACHE_DIR": ("XDG_CACHE_HOME", "pip"),
    "CCACHE_DIR": ("XDG_CACHE_HOME", "ccache"),
    "GOCACHE": ("XDG_CACHE_HOME", "go-build"),
    "GOPATH": ("HOME", "go"),
    "GOMODCACHE": ("GOPATH", "pkg/mod"),
    "npm_config_cache": ("HOME", ".npm"),
    "YARN_GLOBAL_FOLDER": ("HOME", ".yarn/berry"),
    "CARGO_HOME": ("HOME", ".cargo"),
    "GRADLE_USER_HOME": ("HOME", ".gradle"),
    "MAVEN_USER_HOME": ("HOME", ".m2"),
}
# Their tools fail on a read-only cache, and lose nothing that they need with an empty one.
_BETTER_EMPTY = ("UV_CACHE_DIR", "PIP_CACHE_DIR", "CCACHE_DIR", "GOCACHE", "npm_config_cache")
ALL = tuple(_CACHES)
UNSPOILABLE = (*_BETTER_EMPTY, "GRADLE_USER_HOME")  # by a build of altered code


@frozen
class Caches:
    """The default leaves them all as they are."""

    overlays: Mapping[Path, Overlay] = {}  # by the folder that each covers
    setup: Sequence[str] = ()  # the arguments that go before bubblewrap to mount them
    moved: Sequence[str] = ()  # the variables of those that start empty in /tmp instead


def folders() -> dict[str, Path]:
    """Where the user's caches are, or would be, by their variables."""
    found = {"HOME": Path(os.path.expanduser("~"))}
    for variable, (base, usual) in _CACHES.items():
        given = os.environ.get(variable) or os.environ.get(variable.upper(), "")
        if variable == "GOPATH":  # a list, of which Go writes to the first
            given = given.partition(os.pathsep)[0]
        found[variable] = Path(given) if os.path.isabs(given) else found[base] / usual
    return {variable: Path(os.path.realpath(found[variable])) for variable in _CACHES}


def writable(
    names: Iterable[str], instead: Path, root: Path, inward: Callable[[str], str]
) -> dict[str, Path]:
    """These caches, by their variables, for what runs under a guard that keeps it from `root`.

    One within `root` is taken from the copy, to which `inward` leads. One that is missing, or that
    holds `root`, starts empty in `instead`.
    """

    def usable(name: str, path: Path) -> Path:
        if not path.is_dir() or root.is_relative_to(path):
            return instead / name.lower()
        return Path(inward(str(path)))

    return {name: usable(name, path) for name, path in folders().items() if name in names}


def cover(root: Path, hidden: list[Path], layers: Path) -> Caches:
    """Give each cache an overlay that lasts for the session, with what is written in `layers`."""
    wanted = folders()
    places = overlays.places(wanted.values(), [root, *hidden])
    views = {place: Overlay((place,), layers / str(n)) for n, place in enumerate(places)}
    setup = []
    if views:
        with suppress(OSError, subprocess.TimeoutExpired):
            plan = overlays.setup(layers / "plan", views.values())
            if capture([*plan, "true"], own_environment(), PROBE_TIMEOUT).returncode == 0:
                setup = plan
    views = {place: each for place, each in views.items() if setup and each.view.exists()}
    moved = [
        variable
        for variable, path in wanted.items()
        if not any(map(path.is_relative_to, [root, *views]))
        if variable in _BETTER_EMPTY or not os.path.exists(path)
    ]
    return Caches(views, setup if views else (), moved)

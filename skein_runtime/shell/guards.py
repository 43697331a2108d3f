"""What keeps a program in a copy from the user's files, and a trial from servers and keys too."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from attrs import Factory, frozen

from skein_core import events as e
from skein_runtime.shell import sandbox
from skein_runtime.shell.overlay_setup import open_sockets
from skein_runtime.shell.processes import PLAIN_BASH, capture, own_environment
from skein_runtime.shell.sandbox import TMP, Mounts

TRIAL_TIMEOUT = 5  # seconds
_LANDLOCK = Path(__file__).with_name("landlock.py")


@frozen
class Room:
    """All that a guarded command may change."""

    root: Path  # the real workspace, which it may read
    tmp: Path
    others: tuple[Path, ...]
    hidden: tuple[Path, ...] = Factory(lambda: tuple(sandbox.own_folders()))  # but for the above
    is_trial: bool = True  # or else an attempt, which keeps the network
    covers: Mapping[Path, Path] = {}  # for bubblewrap: the mounted overlay that stands for a folder
    mentions: str = ""  # text that may name what it needs of /tmp

    @property
    def writable(self) -> list[Path]:
        return [self.tmp, *self.others]


@frozen
class Guard:
    name: str
    keeps_from: e.Guarded
    wrapper: Callable[[Room], list[str]]  # the arguments that go before a program


def _bubblewrap(room: Room) -> list[str]:
    if not room.is_trial:
        return sandbox.for_an_attempt(
            room.root, room.tmp, room.others, room.hidden, room.covers, room.mentions
        )
    mounts: Mounts = {Path(name): ("--ro-bind", "/dev/null") for name in open_sockets()}
    programs = sandbox.programs_in_tmp(room.root, room.mentions)
    mounts |= {path: ("--ro-bind-try", path) for path in programs}
    mounts |= {TMP: ("--bind", room.tmp), room.root: ("--ro-bind", room.root)}
    mounts |= {path: ("--bind", path) for path in room.writable}
    return sandbox.arguments(room.root, mounts, room.tmp, sandbox.for_a_trial(), ())


def _landlock(watches_sockets: bool, room: Room) -> list[str]:
    paths = ([*map(str, each)] for each in (room.writable, room.hidden))
    plan = *paths, str(room.root), watches_sockets and room.is_trial
    return [sys.executable, "-I", "-S", str(_LANDLOCK), json.dumps(plan)]


def _seatbelt(room: Room) -> list[str]:
    """Untested: it needs macOS. It cannot tell a trial's own server from the user's."""
    writable, hidden, readable = (
        " ".join(f"(subpath {json.dumps(str(path), ensure_ascii=False)})" for path in paths)
        for paths in ([*room.writable, "/dev"], room.hidden, [*room.writable, room.root])
    )
    rules = (
        f"(version 1) (allow default) {'(deny network*)' if room.is_trial else ''}"
        f"(deny file-write*) (allow file-write* {writable})"
        f"(deny file-read-data {hidden}) (allow file-read-data {readable})"
    )
    return ["/usr/bin/sandbox-exec", "-p", rules]


BUBBLEWRAP = Guard("bubblewrap", "all", _bubblewrap)
NONE = Guard("no guard", "nothing", lambda _: [])
BY_SYSTEM = {
    "linux": (
        BUBBLEWRAP,
        Guard("Landlock", "all", partial(_landlock, True)),
        Guard("Landlock without seccomp", "files", partial(_landlock, False)),
    ),
    "darwin": (Guard("Seatbelt", "all", _seatbelt),),
}


def best(folder: Path) -> Guard:
    """The first that is seen to work. `folder` has room for trying that."""
    return next((guard for guard in BY_SYSTEM.get(sys.platform, ()) if works(guard, folder)), NONE)


def works(guard: Guard, folder: Path) -> bool:
    """One write has to succeed, and another has to fail."""
    with tempfile.TemporaryDirectory(dir=folder) as place:
        inside, outside = Path(place, "inside"), Path(place, "outside")
        inside.mkdir()
        outside.mkdir()
        writes = [*PLAIN_BASH, ': >"$0/file"; : >"$1/file"', str(inside), str(outside)]
        with suppress(OSError, subprocess.TimeoutExpired):
            guarded = guard.wrapper(Room(outside, inside, ()))
            capture([*guarded, *writes], own_environment(), TRIAL_TIMEOUT)
        return (inside / "file").exists() and not (outside / "file").exists()

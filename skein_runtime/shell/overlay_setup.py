"""The program that mounts overlays, swaps a side copy's files, and then becomes bubblewrap.

It runs apart from Skein, so it imports only the standard library. `overlays.py` writes its plan.
"""

import ctypes
import errno
import marshal
import os
import signal
import stat
import sys
import time
from contextlib import suppress

_NEW_MOUNTS, _NEW_USER = 0x20000, 0x10000000  # CLONE_NEWNS, CLONE_NEWUSER
_BIND, _PRIVATE_TREE = 0x1000, 0x44000  # MS_BIND, MS_PRIVATE | MS_REC

_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    names = map(os.fsencode, (source, target, kind))
    _checked(_libc.mount(*names, ctypes.c_ulong(flags), options.encode()))


def _leave_the_real_mounts() -> None:
    user, group = os.geteuid(), os.getegid()
    # Root needs no user namespace, in which it could not change the files of others.
    if _libc.unshare(_NEW_MOUNTS):
        _checked(_libc.unshare(_NEW_MOUNTS | _NEW_USER))
        own = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in own.items():
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
    _mount("none", "/", flags=_PRIVATE_TREE)


def _keep_in_memory(layers: str) -> None:
    """A tmpfs goes with its namespace, however Skein ends."""
    _mount("tmpfs", layers, "tmpfs")
    try:
        os.setxattr(layers, "user.skein", b"")
    except OSError:  # before Linux 6.6; an overlay could not replace a folder there
        _checked(_libc.umount(os.fsencode(layers)))


def _overlay(lower: list[str], view: str) -> None:
    """Show the `lower` folders, topmost first, at `view`. If that fails, there is no `view`."""
    upper, work = f"{view}-upper", f"{view}-work/{time.time_ns()}-{os.getpid()}"
    for folder in upper, work, view:
        os.makedirs(folder, exist_ok=True)
    try:
        os.chmod(upper, stat.S_IMODE(os.stat(lower[-1]).st_mode))
        # By descriptor, since a comma or a colon in a name would split the options.
        held = [f"/proc/self/fd/{os.open(path, os.O_PATH)}" for path in (upper, work, *lower)]
        folders = f"upperdir={held[0]},workdir={held[1]},lowerdir={':'.join(held[2:])}"
        # `volatile` spares the disk a sync at the end, and needs a new work folder each time.
        _mount("overlay", view, "overlay", options=f"{folders},userxattr,volatile,index=off")
    except OSError:
        os.rmdir(view)
        raise


def open_sockets() -> set[str]:
    """A read-only mount does not keep a command from calling the server behind one of these."""
    with open("/proc/net/unix", "rb") as table:
        names = {os.fsdecode(line.rstrip(b"\n").split(None, 7)[-1]) for line in table}
    found = set()
    for name in (os.path.realpath(name) for name in names if name.startswith("/")):
        with suppress(OSError):
            is_hidden = name.startswith(("/run/", "/tmp/", "/dev/"))
            if not is_hidden and stat.S_ISSOCK(os.stat(name).st_mode):
                found.add(name)
    return found


def _main(plan_file: str, *program: str) -> None:
    with open(plan_file, "rb") as file:
        overlays, copy = marshal.loads(file.read())
    # Python has changed both its locale variables and its signals, and the command would inherit.
    with open("/proc/self/environ", "rb") as file:
        environment = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0")[:-1])
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    try:
        _leave_the_real_mounts()
    except OSError as error:
        sys.exit(
            f"mounting is not allowed ({error.strerror}). Allow unprivileged user namespaces:"
            " on Ubuntu, with `sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
        )
    if copy:
        os.unlink(plan_file)  # it holds the swapped files
        _keep_in_memory(copy["layers"])
    for lower, view, needed in overlays:
        try:
            _overlay(lower, view)
        except OSError as error:
            if needed:
                sys.exit(
                    f"{lower[-1]} cannot have an overlay ({error.strerror})."
                    " That needs Linux 5.13 or later, and a local file system"
                )
    if copy:
        from swapping import swap  # type: ignore[import-not-found]  # it lies beside this file

        for name in open_sockets():
            with suppress(OSError):
                _mount(os.devnull, name, flags=_BIND)
        try:
            swap(copy["view"], copy["swaps"], copy["last_run"])
        except OSError as error:
            if error.errno != errno.EOVERFLOW:  # a user namespace knows one user and one group
                raise
            name = os.path.relpath(error.filename, copy["view"])
            sys.exit(
                f"a folder that holds {name} belongs to another user or group."
                " Make it yours with `chown`, or join its group with `newgrp`"
            )
    os.execvpe(program[0], program, environment)


if __name__ == "__main__":
    try:
        _main(*sys.argv[1:])
    except (OSError, ValueError) as error:
        sys.exit(str(error))

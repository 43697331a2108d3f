"""The program that guards a command where there are no namespaces.

Landlock bounds what the command writes and reads. It knows ports but not hosts, so seccomp hands
each new socket and connection to this process, which allows only the command's own servers. That
guards against accidents, not against code that is written to get out.

It runs apart from Skein, so it imports only the standard library. `guards.py` writes its plan.
"""

import ctypes
import errno
import fcntl
import ipaddress
import json
import os
import signal
import socket
import struct
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress

# By processor: its name in seccomp, and the numbers of seccomp, socket, connect, listen, truncate.
_CALLS = {
    "x86_64": (0xC000003E, 317, 41, 42, 50, 76),
    "aarch64": (0xC00000B7, 277, 198, 203, 201, 45),
}
_IO_URING, _CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 425, 444, 445, 446
_SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVS = 36, 38
_RECEIVE, _RESPOND = 0xC0502100, 0xC0182101  # SECCOMP_IOCTL_NOTIF_RECV and _SEND

_WRITE_FILE, _READ_FILE, _REFER, _TRUNCATE = 1 << 1, 1 << 2, 1 << 13, 1 << 14
_REMOVE_AND_MAKE = 0x1FF0  # folders, files, links and special files
_SCOPES = 0b11  # signals and abstract sockets stay among the command's own processes
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts", "/dev/shm")

_libc = ctypes.CDLL(None, use_errno=True)


def _call(number: int, *arguments: int | bytes | None) -> int:
    whole = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    if (result := int(_libc.syscall(ctypes.c_long(number), *whole))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _all_but(hidden: list[str], folder: str = "/") -> Iterator[str]:
    """Landlock can only allow, so hiding a folder means allowing all that lies beside it."""
    with suppress(OSError):
        for entry in os.scandir(folder):
            if any(path.startswith(f"{entry.path}/") for path in hidden):
                yield from _all_but(hidden, entry.path)
            elif entry.path not in hidden and not entry.is_symlink():
                yield entry.path


def _restrict_files(writable: list[str], hidden: list[str], root: str, version: int) -> None:
    of_files = _READ_FILE | _WRITE_FILE | (_TRUNCATE if version >= 3 else 0)
    rights = of_files | _REMOVE_AND_MAKE | (_REFER if version >= 2 else 0)
    handled = struct.pack("QQQ", rights, 0, _SCOPES if version >= 6 else 0)
    ruleset = _call(_CREATE_RULESET, handled, len(handled), 0)
    allowed = dict.fromkeys([*_all_but(hidden), root], _READ_FILE)
    for path, some in (allowed | dict.fromkeys([*writable, *_DEVICES], rights)).items():
        with suppress(OSError):  # then it stays forbidden
            place = os.open(path, os.O_PATH)
            rule = struct.pack("=Qi", some if os.path.isdir(path) else some & of_files, place)
            _call(_ADD_RULE, ruleset, 1, rule, 0)
            os.close(place)
    _call(_RESTRICT_SELF, ruleset, 0)


class _Sockets:
    """From its making on, answers for the sockets of all programs that this one starts."""

    def __init__(self, writable: list[str], version: int) -> None:
        processor, seccomp, *watched, truncate = _CALLS[os.uname().machine]
        self._socket, self._connect, self._listen = watched
        self._writable = tuple(f"{folder}/" for folder in writable)
        self._own: set[str] = set()  # the inodes of the sockets on which the command listens
        load, equals, answer = 0x20, 0x15, 0x06
        allow, ask, missing = 0x7FFF0000, 0x7FC00000, 0x50000 | errno.ENOSYS
        answers = dict.fromkeys(watched, ask) | {_IO_URING: missing}
        if version < 3:  # Landlock does not see that call yet
            answers[truncate] = missing
        steps = [
            (load, 0, 0, 4),
            (equals, 1, 0, processor),
            (answer, 0, 0, missing),
            (load, 0, 0, 0),
        ]
        for number, result in answers.items():
            steps += (equals, 0, 1, number), (answer, 0, 0, result)
        steps.append((answer, 0, 0, allow))
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
        program = struct.pack("HP", len(steps), ctypes.addressof(code))
        self._listener = _call(seccomp, 1, 8, program)  # a filter, with a new listener

    def serve(self) -> None:
        while True:
            with suppress(OSError):  # the caller has ended meanwhile
                request = fcntl.ioctl(self._listener, _RECEIVE, bytes(80))
                id, process, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", request)
                try:
                    refusal = self._refusal(process, number, arguments)
                except (OSError, ValueError, struct.error):
                    refusal = errno.EACCES
                response = struct.pack("QqiI", id, 0, -refusal, 0 if refusal else 1)
                fcntl.ioctl(self._listener, _RESPOND, response)

    def _refusal(self, process: int, number: int, arguments: list[int]) -> int:
        """An error's number, or 0."""
        if number == self._socket:  # a datagram needs no connection, so nothing could bound it
            family, kind = arguments[0] & 0xFFFF, arguments[1] & 0xF
            is_usual = family in (socket.AF_INET, socket.AF_INET6, socket.AF_UNIX)
            is_stream = is_usual and kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET)
            return 0 if is_stream or family == socket.AF_NETLINK else errno.EACCES
        if number == self._listen:
            self._own.add(os.readlink(f"/proc/{process}/fd/{arguments[0] & 0xFFFFFFFF}")[8:-1])
            return 0
        with open(f"/proc/{process}/mem", "rb", buffering=0) as memory:
            address = os.pread(memory.fileno(), min(arguments[2] & 0xFFFF, 128), arguments[1])
        return self._refusal_to_connect(process, address)

    def _refusal_to_connect(self, process: int, address: bytes) -> int:
        (family,) = struct.unpack_from("H", address)
        if family == socket.AF_UNIX and address[2:3] != b"\0":
            name = os.fsdecode(address[2:].partition(b"\0")[0])
            path = os.path.realpath(os.path.join(f"/proc/{process}/cwd", name))
            return 0 if path.startswith(self._writable) else errno.ECONNREFUSED
        if family == socket.AF_UNIX:
            name = os.fsdecode(address[2:].replace(b"\0", b"@"))
            servers = {row[6] for row in _rows("unix") if row[7:] == [name] and int(row[3], 16)}
        elif family in (socket.AF_INET, socket.AF_INET6):
            host = ipaddress.ip_address(address[4:8] if family == socket.AF_INET else address[8:24])
            host = getattr(host, "ipv4_mapped", None) or host
            if not (host.is_loopback or host.is_unspecified):
                return errno.ENETUNREACH
            port, listens = f":{address[2:4].hex().upper()}", "0A"
            rows = _rows("tcp", "tcp6")
            servers = {row[9] for row in rows if row[1].endswith(port) and row[3] == listens}
        else:
            return 0 if family in (socket.AF_UNSPEC, socket.AF_NETLINK) else errno.EACCES
        return 0 if servers and servers <= self._own else errno.ECONNREFUSED


def _rows(*tables: str) -> Iterator[list[str]]:
    for table in tables:
        with suppress(FileNotFoundError), open(f"/proc/net/{table}", errors="replace") as file:
            yield from map(str.split, file.readlines()[1:])


def _end(code: int) -> None:
    """As a subreaper, this process inherits every daemon that the command has left."""
    while children := [*_children()]:
        for child in children:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
    os._exit(code)


def _children() -> Iterator[int]:
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError), open(f"/proc/{name}/stat", "rb") as file:
            if file.read().rpartition(b")")[2].split()[1:2] == [b"%d" % os.getpid()]:
                yield int(name)


def _main(plan: str, *program: str) -> None:
    writable, hidden, root, watches_sockets = json.loads(plan)
    # Python has changed both its locale variables and its signals, and the command would inherit.
    with open("/proc/self/environ", "rb") as file:
        environment = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0")[:-1])
    for option in _SET_NO_NEW_PRIVS, _SET_CHILD_SUBREAPER:
        _libc.prctl(option, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    version = _call(_CREATE_RULESET, None, 0, 1)
    sockets = _Sockets(writable, version) if watches_sockets else None
    if (command := os.fork()) == 0:
        for number in signal.SIGPIPE, signal.SIGXFSZ:
            signal.signal(number, signal.SIG_DFL)
        _restrict_files(writable, hidden, root, version)
        os.execvpe(program[0], program, environment)
    signal.signal(signal.SIGTERM, lambda number, _: _end(128 + number))
    if sockets:
        threading.Thread(target=sockets.serve, daemon=True).start()
    while (ended := os.wait())[0] != command:
        pass
    code = os.waitstatus_to_exitcode(ended[1])
    _end(code if code >= 0 else 128 - code)


if __name__ == "__main__":
    try:
        _main(*sys.argv[1:])
    except (OSError, KeyError) as error:
        sys.exit(f"Landlock cannot guard the command: {error}")

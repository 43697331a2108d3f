"""Runs the commands of one session."""

from __future__ import annotations

import errno
import os
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import ExitStack, asynccontextmanager
from functools import cached_property
from io import FileIO
from pathlib import Path
from subprocess import Popen
from threading import Thread
from typing import TYPE_CHECKING

import anyio
from attrs import evolve, frozen

from skein_runtime.disk import wait_for_lock
from skein_runtime.errors import SkeinError
from skein_runtime.shell import environment, processes, watchdog
from skein_runtime.shell.jobs import Job
from skein_runtime.shell.output import Output
from skein_runtime.shell.processes import CHUNK, exit_code
from skein_runtime.shell.sandbox import (
    TMP,
    Sandbox,
    hiding,
    own_folders,
    problem,
    read_only_wrapper,
)
from skein_runtime.shell.temporary import TemporaryFolder
from skein_runtime.store.secrets import Secrets

if TYPE_CHECKING:  # launch does without them
    from skein_runtime.shell.caches import Caches
    from skein_runtime.shell.side_copy import SideCopies, Swaps

TIMED_OUT, NOT_STARTED = 124, 126  # exit codes, as `timeout` and bash give them
SHOW_EVERY = 0.05  # seconds between two pieces of live output
SHOW_AT_MOST = 4_000  # characters in one of them
LINGER = 0.05  # seconds for which output is awaited once the shell has exited


@frozen
class CommandResult:
    output: str
    exit_code: int  # 128 + n after signal n
    timed_out: bool
    job: Job | None = None  # it has not ended: the user sent it to the background
    whole: str = ""  # the output with nothing dropped, where that was asked for
    collected: tuple[bytes, ...] = ()  # the files that it wrote in a side copy


class Shell:
    """Holds nothing that belongs to an event loop, so each call may come from a new one."""

    def __init__(
        self,
        root: Path,
        secrets: Secrets,
        *,
        key_in_use: str | None = None,
        sandbox: Sandbox | None = None,
        crash_marker: Path | None = None,
    ) -> None:
        if sandbox and (reason := problem()):
            raise SkeinError(reason)
        self.key_in_use = key_in_use
        self.confines = sandbox is not None
        self.has_network = sandbox is None or sandbox.network
        self.partial = ""  # the output of the last run, where it was cancelled
        self.jobs: list[Job] = []  # the background commands, oldest first
        self._detachable: dict[anyio.CancelScope, str] = {}  # running commands, oldest first
        self.unreadable: Callable[[], Iterable[Path]] = tuple  # what the sandbox is to hide
        self.unwritable: list[Path] = []  # what it is to keep as it is, in the workspace
        self.turns: Path | None = None  # locked for each command, by shells that must not overlap
        self._root = root.resolve()
        self._secrets = secrets
        self._sandbox = sandbox
        self._can_confine = True if sandbox else None
        self._inherited = set(os.environ)
        self._wrappers: dict[bool, list[str]] = {}
        self._last_run = time.time()  # when a command last ended that could have built something

        self._folder = TemporaryFolder(self._root)
        folder = self.folder = self._folder.path
        self.watchdog = processes.Watchdog(folder, crash_marker)
        self.scratch, self._tmp, self._layers = folder / "logs", folder / "tmp", folder / "caches"
        for each in self.scratch, self._tmp, self._layers:
            each.mkdir()

    def can_confine(self) -> bool:
        """Whether `read_only` would work here."""
        if self._can_confine is None:
            self._can_confine = problem() is None
        return self._can_confine

    @cached_property
    def copies(self) -> SideCopies:
        """How `swaps` works here, if it does. The first use blocks."""
        from skein_runtime.shell.side_copy import SideCopies

        tmp = self._tmp if self.confines else TMP
        return SideCopies(self._root, self.folder, tmp, self._caches, self._hiding)

    async def run(
        self,
        command: str,
        *,
        timeout: float,
        show: Callable[[str], None],
        pipefail: bool = False,
        read_only: bool = False,
        as_judged: bool = False,
        unconfined: bool = False,
        swaps: Swaps | None = None,
        collect: str = "",
        keep_whole: bool = False,
        detachable: bool = False,
    ) -> CommandResult:
        """`as_judged` leaves out the user's shell functions, for a command that nobody approved.

        With `swaps`, run in a fresh side copy, or raise `SkeinError` if none can be made.
        `collect` is a glob of the files to bring back from there.
        `detachable` lets `detach` make a job of it.
        """
        self.partial = ""
        await anyio.lowlevel.checkpoint_if_cancelled()
        if pipefail:
            command = f"set -o pipefail; {command}"
        if swaps is not None:
            return await self._run_in_side_copy(command, as_judged, swaps, collect, timeout, show)
        async with self._turn():
            try:
                process, pipe = self._spawn(
                    [] if unconfined else await self._wrapper(read_only), command, as_judged
                )
            except OSError as error:
                return CommandResult(self._secrets.mask(str(error)), NOT_STARTED, False)
            detaching = anyio.CancelScope()
            if detachable:
                self._detachable[detaching] = self._secrets.mask(command)
            try:
                return await self._follow(process, pipe, timeout, show, keep_whole, detaching)
            finally:
                self._detachable.pop(detaching, None)
                self._last_run = time.time()

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        with ExitStack() as stack:
            if self.turns:
                stack.callback(os.close, lock := os.open(self.turns, os.O_RDONLY))
                await wait_for_lock(lock)
            yield

    @property
    def can_detach(self) -> bool:
        return any(not scope.cancel_called for scope in self._detachable)

    def detach(self) -> str | None:
        """Send the latest running command to the background, and return it."""
        for scope, command in reversed(self._detachable.items()):
            if not scope.cancel_called:
                scope.cancel()
                return command
        return None

    async def _run_in_side_copy(
        self,
        command: str,
        as_judged: bool,
        swaps: Swaps,
        collect: str,
        timeout: float,
        show: Callable[[str], None],
    ) -> CommandResult:
        from skein_runtime.shell.side_copy import not_made

        copies = await anyio.to_thread.run_sync(lambda: self.copies)
        try:
            opening = copies.opened(swaps, self._last_run, collect, command)
            async with self._turn(), opening as copy:
                started = self._spawn(copy.wrapper, command, as_judged, copies.inward)
                ran = await self._follow(*started, timeout, show, keep_whole=True)
                ran = evolve(
                    ran, output=copies.outward(ran.output), whole=copies.outward(ran.whole)
                )
                return ran if ran.timed_out else evolve(ran, collected=copy.confirm(ran.output))
        except OSError as error:
            raise SkeinError(not_made(error)) from None

    @cached_property
    def _caches(self) -> Caches:
        from skein_runtime.shell import caches

        if not self.confines:
            return caches.Caches()
        return caches.cover(self._root, own_folders(), self._layers)

    async def _follow(
        self,
        process: Popen[bytes],
        pipe: FileIO,
        timeout: float,
        show: Callable[[str], None],
        keep_whole: bool,
        detaching: anyio.CancelScope | None = None,
    ) -> CommandResult:
        os.set_blocking(pipe.fileno(), False)
        output, live, exited = Output(self._secrets, keep_whole), _Throttle(show), False
        detaching, job = detaching or anyio.CancelScope(), None
        try:
            with anyio.move_on_after(timeout), detaching:
                await _read_until_exit(
                    process, pipe, lambda chunk: live.add(output.feed(chunk)), live.tick
                )
            exited = process.poll() is not None
            if detaching.cancelled_caught and not exited:
                self.partial = output.text()
                job = Job(self._detachable[detaching], process, pipe, output, self.scratch)
        finally:
            if not job:
                if not exited:
                    Thread(target=process.wait, daemon=True).start()
                    watchdog.end([process.pid])
                if rest := _release(pipe):
                    live.add(output.feed(rest))
                live.add(output.feed(b""))
                self.partial = output.text()
        text, self.partial = self.partial, ""
        live.flush()
        if job:
            self.jobs.append(job)
            return CommandResult(text, 0, False, job)
        code = exit_code(process) if exited else TIMED_OUT
        return CommandResult(text, code, not exited, whole=output.whole())

    async def start(
        self,
        command: str,
        *,
        read_only: bool = False,
        as_judged: bool = False,
        unconfined: bool = False,
    ) -> Job:
        """Run in the background, or raise `OSError`."""
        await anyio.lowlevel.checkpoint_if_cancelled()
        wrapper = [] if unconfined else await self._wrapper(read_only)
        process, pipe = self._spawn(wrapper, command, as_judged)
        job = Job(self._secrets.mask(command), process, pipe, Output(self._secrets), self.scratch)
        self.jobs.append(job)
        return job

    def close(self) -> None:
        """End all that still runs, and remove the temporary files."""
        if self.watchdog.borrowed:  # which ends the rest once its own Skein is done
            watchdog.end([job.pid for job in self.jobs if job.exit_code is None])
        self.watchdog.close()
        self._folder.close()

    def _spawn(
        self, wrapper: list[str], command: str, as_judged: bool, moved: Callable[[str], str] = str
    ) -> tuple[Popen[bytes], FileIO]:
        """`moved` changes the paths in the command and in its variables."""
        if not self._root.is_dir():
            raise OSError(f"Nothing was run: the workspace {self._root} no longer exists.")
        if "\0" in command:
            raise OSError(r"Nothing was run: the command holds a NUL byte. Use printf '\0'.")
        program = processes.registering(wrapper, moved(command), environment.defines_commands())
        variables = {name: moved(value) for name, value in self._environment(as_judged).items()}
        reading, writing = os.pipe()
        try:
            process = self.watchdog.spawn(program, self._root, variables, writing)
        except (OSError, UnicodeError) as error:
            os.close(reading)
            cause = f"bash could not be started ({error})."
            if isinstance(error, OSError) and error.errno == errno.E2BIG:
                cause = "the command is too long for the system. Put long text in a file first."
            raise OSError(f"Nothing was run: {cause}") from None
        finally:
            os.close(writing)
        return process, FileIO(reading)

    async def _wrapper(self, read_only: bool) -> list[str]:
        if not (sandbox := self._sandbox):
            return read_only_wrapper(self._root, self._tmp, self.scratch) if read_only else []
        # Worked out once, so that no command can steer the mounts of the next with a link.
        if read_only not in self._wrappers:
            self._wrappers[read_only] = await anyio.to_thread.run_sync(
                lambda: sandbox.wrapper(
                    self._root, self._tmp, self.scratch, self._caches, read_only
                )
            )
        # Hiding more can do no harm, so these are looked for each time.
        hidden = await anyio.to_thread.run_sync(self._hiding)
        locked = [word for path in self.unwritable for word in ("--ro-bind-try", *[str(path)] * 2)]
        return [*self._wrappers[read_only][:-1], *locked, *hidden, "--"]

    def _hiding(self) -> list[str]:
        if not self.confines:
            return []
        (empty := self.folder / "empty").touch()
        return hiding(self.unreadable(), self._root, empty)

    def _environment(self, as_judged: bool) -> dict[str, str]:
        key = self.key_in_use or None
        # A real key is also found within a value, as in "Bearer …"; a word such as "ollama" is not.
        in_use = Secrets([key] if key else [])
        return {
            name: value
            for name, value in environment.for_commands(as_judged=as_judged).items()
            if name in self._inherited or not name.startswith("LITELLM_")  # set while LiteLLM loads
            if value.strip() != key and in_use.mask(value) == value
        }


class _Throttle:
    """Passes on the newest output at a pace that any frontend can keep up with."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self._waiting = ""
        self._due = 0.0

    def add(self, text: str) -> None:
        self._waiting += text
        if len(self._waiting) > SHOW_AT_MOST:
            self._waiting = "…\n" + self._waiting[2 - SHOW_AT_MOST :]

    def tick(self) -> None:
        if time.monotonic() >= self._due:
            self.flush()

    def flush(self) -> None:
        if self._waiting:
            self._show(self._waiting)
            self._waiting, self._due = "", time.monotonic() + SHOW_EVERY


async def _read_until_exit(
    process: Popen[bytes], pipe: FileIO, take: Callable[[bytes], None], tick: Callable[[], None]
) -> None:
    """Read until the shell has exited. A child that it leaves behind may keep the pipe open."""
    with anyio.CancelScope() as reading:
        while (chunk := pipe.read(CHUNK)) != b"":
            if chunk:
                take(chunk)
            tick()
            if process.poll() is not None:
                reading.deadline = min(reading.deadline, anyio.current_time() + LINGER)
            with anyio.move_on_after(SHOW_EVERY):
                await anyio.wait_readable(pipe)
    if process.poll() is None:
        await anyio.to_thread.run_sync(process.wait, abandon_on_cancel=True)


def _release(pipe: FileIO) -> bytes:
    """Return what is left in the pipe. Later output is discarded: closing would kill its writer."""

    def discard() -> None:
        os.set_blocking(pipe.fileno(), True)
        with pipe:
            while pipe.read(CHUNK):
                pass

    if (rest := pipe.read(CHUNK)) == b"":
        pipe.close()
    else:
        Thread(target=discard, daemon=True).start()
    return rest or b""

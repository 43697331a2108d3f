"""One run of an agent's real command against the mock, in a throw-away home and workspace."""

import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from attrs import frozen

from bench import peers
from bench.apis import Reply
from bench.mock import Call, Mock, Script

TIMEOUT = 600  # seconds


@frozen
class Trial:
    started: float
    calls: list[Call]
    exit_code: int
    output: str

    @property
    def scripted(self) -> list[Call]:
        return [call for call in self.calls if call.scripted]

    def around(self, replies: Sequence[Reply], marker: str) -> list[tuple[Call, Call]]:
        """For each reply whose call holds `marker`: the request it answered, and the next."""
        calls = self.scripted
        pairs = zip(replies, calls, calls[1:], strict=False)
        return [
            (before, after)
            for reply, before, after in pairs
            if any(marker in call.arguments for call in reply.calls)
        ]


@contextmanager
def workspace(files: Mapping[str, str]) -> Iterator[Path]:
    """A git repository of these files. Beside it are the agent's `home` and `tmp`."""
    with tempfile.TemporaryDirectory(prefix="bench-", ignore_cleanup_errors=True) as scratch:
        root = Path(scratch).resolve() / "workspace"
        for name in ("workspace", "home", "tmp"):
            root.with_name(name).mkdir()
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text, encoding="utf-8")
        # After a large commit git packs its objects, which must not go on during a measurement.
        settings = "-c user.name=bench -c user.email=bench@localhost -c gc.autoDetach=false"
        commit = f"git {settings} commit --allow-empty -m Start"
        if not succeeds(f"git init && git add . && {commit}", root):
            raise RuntimeError(f"git could not make a repository in {root}")
        yield root


def succeeds(command: str, root: Path) -> bool:
    env = {"PATH": f"{peers.SKEIN.parent}{os.pathsep}{os.environ['PATH']}"}
    ran = subprocess.run(command, shell=True, cwd=root, env=env, capture_output=True)
    return ran.returncode == 0


def run(
    agent: str,
    request: str,
    replies: Script | Sequence[Reply],
    root: Path,
    *options: str,
    window: int = 1_000_000,
    provider: str = "",
    resume: bool = False,
    keep_bodies: bool = True,
    kill_when: Callable[[], bool] = lambda: False,
) -> Trial:
    """The agent's own process gets SIGKILL at `kill_when`, or once the time is up."""
    with Mock(replies, keep_bodies) as mock, tempfile.TemporaryFile() as output:
        endpoint = peers.Provider(mock.url, window=window, name=provider)
        home = root.with_name("home")
        launch = peers.launch(agent, request, home, endpoint, *options, resume=resume)
        started = time.perf_counter()
        with subprocess.Popen(
            launch.argv,
            cwd=root,
            env=launch.env | {"TMPDIR": str(root.with_name("tmp"))},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        ) as process:
            mock.memory = lambda: peak_memory(process.pid)
            try:
                while process.poll() is None and time.perf_counter() < started + TIMEOUT:
                    if kill_when():
                        break
                    time.sleep(0.05)
            finally:
                process.kill()
        output.seek(0)
        return Trial(started, mock.calls, process.wait(), output.read().decode(errors="replace"))


def peak_memory(pid: int, parents_program: bytes = b"") -> float:
    """MiB: the sum of the peak resident sizes of a process and its living descendants.

    Linux keeps each peak, so nothing has to poll while the agent is being timed. A child that
    has not started a program of its own yet shares its parent's memory, and is not counted.
    """
    total = 0.0
    with suppress(FileNotFoundError, ProcessLookupError):
        program = Path(f"/proc/{pid}/cmdline").read_bytes()
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
        if peak and program != parents_program:
            total += int(peak[1]) / 1024
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with suppress(FileNotFoundError, ProcessLookupError):
                children = (thread / "children").read_text().split()
                total += sum(peak_memory(int(child), program) for child in children)
    return total

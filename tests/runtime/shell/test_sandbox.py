import os
import shlex
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import anyio
import pytest

from skein_runtime.errors import SkeinError
from skein_runtime.shell.sandbox import Sandbox, problem
from skein_runtime.shell.shell import Shell
from skein_runtime.store.secrets import Secrets

PROBLEM = problem()
needs_bubblewrap = pytest.mark.skipif(PROBLEM is not None, reason=str(PROBLEM))
pytestmark = pytest.mark.anyio


@pytest.fixture
def confined(workspace):
    def make(**policy):
        shell = Shell(workspace, Secrets(), sandbox=Sandbox(**policy))
        stack.callback(shell.close)
        return shell

    with ExitStack() as stack:
        yield make


@pytest.fixture
def outside():
    """A folder that the private /tmp does not hide."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder)


async def works(shell, command, **options):
    ran = await shell.run(command, timeout=20, show=lambda _: None, **options)
    assert "bwrap:" not in ran.output
    return ran.exit_code == 0


def test_a_sandbox_that_cannot_work_is_refused(workspace, monkeypatch):
    monkeypatch.setenv("PATH", str(workspace))
    with pytest.raises(SkeinError, match="The sandbox needs"):
        Shell(workspace, Secrets(), sandbox=Sandbox())


@needs_bubblewrap
async def test_only_the_workspace_and_a_private_tmp_can_be_written(confined, workspace, outside):
    shell, name = confined(), f"/tmp/{outside.name}"
    assert await works(shell, f"echo kept > {name}")
    assert await works(shell, f"cp {name} copy")
    assert (workspace / "copy").read_text() == "kept\n"
    assert not Path(name).exists()
    assert not await works(shell, f"touch {outside}/x")
    assert not await works(shell, f"touch {shell.scratch}/x")
    assert not await works(shell, "test -w /proc/sys/kernel/core_pattern")
    assert await works(shell, "grep -q 'CapEff:.0*$' /proc/self/status")
    assert not await works(shell, f"test -e /proc/{os.getpid()}/environ")
    assert not await works(shell, "find /run -type s | grep .")


@needs_bubblewrap
async def test_git_works_but_cannot_be_given_code_to_run(confined, workspace):
    subprocess.run(["git", "init", "-q", "--template=", workspace], check=True)
    assert not await works(confined(), "rm .git/HEAD")
    shell = confined(commits=True)
    assert await works(shell, "git -c user.name=a -c user.email=a@b commit --allow-empty -m x")
    for command in ("touch .git/hooks/pre-commit", "git config a.b c", "mv .git old"):
        assert not await works(shell, command)


@needs_bubblewrap
async def test_keys_and_journals_are_hidden(confined, workspace, outside, monkeypatch):
    for name, folder in ("DATA", workspace / "deep/data"), ("CONFIG", outside / "config"):
        folder.mkdir(parents=True)
        (folder / "auth.json").touch()
        monkeypatch.setenv(f"SKEIN_{name}_DIR", str(folder))
    shell = confined()
    for command in ("cat deep/data/*", f"cat {outside}/config/*", "mv deep x", "touch deep/data/x"):
        assert not await works(shell, command)
    assert await works(shell, "touch deep/x")


@needs_bubblewrap
async def test_there_is_no_network_unless_asked(confined):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f": </dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        assert not await works(confined(), connect)
        assert await works(confined(network=True), connect)


@needs_bubblewrap
async def test_read_only_needs_no_sandbox_of_the_sessions_own(workspace):
    (workspace / "file").touch()
    shell = Shell(workspace, Secrets())
    assert shell.can_confine() and not shell.confines
    assert await works(shell, "cp file /tmp/copy", read_only=True)
    assert not await works(shell, "rm file", read_only=True)
    assert await works(shell, "rm file")
    shell.close()


@needs_bubblewrap
async def test_a_background_command_can_be_followed_and_ends_with_skein(confined, workspace):
    shell = confined()
    os.mkfifo(workspace / "held")
    held = os.open(workspace / "held", os.O_RDONLY | os.O_NONBLOCK)
    log = (await shell.start("exec 3>held; setsid sleep 60 & echo ready")).log
    assert await works(shell, f"until grep -q ready {shlex.quote(str(log))}; do sleep 0.01; done")
    with pytest.raises(BlockingIOError):
        os.read(held, 1)
    shell.close()
    with anyio.fail_after(10):
        await anyio.wait_readable(held)
    assert os.read(held, 1) == b""
    os.close(held)

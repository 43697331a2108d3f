import json
import os
import shlex
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import anyio
import attrs
import pytest

from skein_core.arguments import ArgumentError
from skein_core.events import Observed
from skein_runtime.permissions.policy import Permissions
from skein_runtime.shell.sandbox import Sandbox, problem
from skein_runtime.shell.shell import Shell
from skein_runtime.store.blobs import Blobs
from skein_runtime.store.secrets import Secrets
from skein_runtime.tools.bash import BASH, Bash, result_text, run_command
from skein_runtime.tools.edit import EDIT
from skein_runtime.tools.find import GREP, LIST
from skein_runtime.tools.read import READ
from skein_runtime.tools.tool import Context, Refusal
from skein_runtime.tools.write import WRITE

PROBLEM = problem()
needs_bubblewrap = pytest.mark.skipif(PROBLEM is not None, reason=str(PROBLEM))
pytestmark = pytest.mark.anyio


@pytest.fixture
def context(workspace, home):
    shell = Shell(workspace, Secrets())
    yield Context(
        root=workspace,
        permissions=Permissions(workspace),
        shell=shell,
        blobs=Blobs(home),
        secrets=Secrets(),
        records=[],
        may_edit=True,
        read_only=False,
        limit=16_000,
        show=lambda _: None,
    )
    shell.close()


@pytest.fixture
def sandboxed(context, workspace):
    shell = Shell(workspace, Secrets(), sandbox=Sandbox())
    permissions = Permissions(workspace, readable=[shell.scratch])
    yield attrs.evolve(context, shell=shell, permissions=permissions)
    shell.close()


@pytest.fixture
def in_tmp():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder)


async def bash(context, command, **more):
    return await BASH.run({"command": command, **more}, context)


def test_the_workspace_tools_take_little_of_a_request():
    specs = [tool.spec for tool in (READ, LIST, GREP, BASH, EDIT, WRITE)]
    sent = [
        {"name": s.name, "description": s.description, "parameters": s.parameters} for s in specs
    ]
    assert len(json.dumps([{"type": "function", "function": each} for each in sent])) <= 2700


async def test_a_timeout_of_zero_is_the_default(context):
    assert BASH.judge({"command": "ls", "timeout": 0}, context) is None
    assert await bash(context, "sleep 0.05; echo done", timeout=0) == Observed("done")


async def test_another_tool_can_run_a_command_with_pipefail(context):
    call = Bash("echo no; false | true")
    ran = await run_command(call, context, pipefail=True)
    assert result_text(ran, call, context) == "no\n[exit code 1]"


async def test_a_result_says_how_the_command_ended(context):
    assert await BASH.run({"command": "true"}, context) == Observed("[no output]")
    failed = await BASH.run({"command": "echo no; exit 2"}, context)
    assert failed == Observed("no\n[exit code 2]", "error")
    late = await BASH.run({"command": "echo so far; exec sleep 60", "timeout": "0.3"}, context)
    assert late.status == "error" and late.text.startswith("so far\n[Timed out after 0.3 s")


@pytest.mark.parametrize(
    ("kind", "read_only"),
    [
        ("context", False),
        pytest.param("context", True, marks=needs_bubblewrap),
        pytest.param("sandboxed", False, marks=needs_bubblewrap),
        pytest.param("sandboxed", True, marks=needs_bubblewrap),
    ],
)
async def test_a_later_unit_reads_a_servers_log_and_stops_it(request, workspace, kind, read_only):
    first = request.getfixturevalue(kind)
    later = attrs.evolve(first, read_only=read_only)
    os.mkfifo(workspace / "held")
    with open(os.open(workspace / "held", os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as held:
        server = "exec 3>held; trap '' TERM; echo ready; sleep 60"
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("skein_runtime.shell.jobs.STOP_GRACE", 0.5)
            started = await bash(first, server, background=True)
            (log,) = first.shell.scratch.iterdir()
            assert str(log) in started.text
            waited = await bash(later, f"until grep ready {log}; do sleep 0.01; done", timeout=20)
            assert waited.text == "ready"
            assert (await READ.run({"path": str(log)}, later)).text == "1\tready"
            assert held.read(1) is None

            stop = started.text.split("`")[1]
            assert BASH.judge({"command": stop}, later) is None
            await bash(later, stop)
        with anyio.fail_after(10):
            await anyio.wait_readable(held)
        assert held.read(1) == b""


async def test_only_a_plain_kill_of_the_sessions_own_job_runs_unasked(context):
    await bash(context, "exec sleep 60", background=True)
    (job,) = context.shell.jobs
    for words in ("{}", "-9 {}", "-TERM -{}", "-s SIGINT --  -{}", "-- -{} 2>/dev/null || true"):
        assert BASH.judge({"command": "kill " + words.format(job.pid)}, context) is None
    for words in ("{}; touch x", "{}0", f"{{}} {os.getpid()}", "-HUP {}", "-0 {}", "\n{}"):
        assert BASH.judge({"command": "kill " + words.format(job.pid)}, context)
    assert (await bash(context, f"kill {job.pid}")).text.startswith(f"Stopped {job.pid}.")
    assert job.log.read_text() == "\n[ended with exit code 143]\n"
    assert "already ended, with exit code 143" in (await bash(context, f"kill {job.pid}")).text


@pytest.mark.parametrize("kind", ["context", pytest.param("sandboxed", marks=needs_bubblewrap)])
async def test_only_a_command_that_needs_approval_gets_the_users_functions(
    request, workspace, monkeypatch, kind
):
    context = request.getfixturevalue(kind)
    monkeypatch.setenv("BASH_FUNC_module%%", "() { echo loaded $2; }")
    monkeypatch.setenv("BASH_FUNC_ls%%", "() { touch written; }")
    (workspace / "build.sh").write_text("module load gcc")
    assert (await bash(context, "bash build.sh")).text == "loaded gcc"
    await bash(context, "ls", background=True)
    (job,) = context.shell.jobs
    with anyio.fail_after(10):
        while job.exit_code is None:
            await anyio.sleep(0.01)
    assert job.log.read_text().startswith("build.sh\n")
    assert (await bash(context, "ls")).text == "build.sh"


def test_commands_are_judged_before_they_run(context):
    assert BASH.judge({"command": "ls"}, context) is None
    assert BASH.judge({"command": "touch x"}, context).subject == "touch x"
    with pytest.raises(Refusal, match="stands for a key"):
        BASH.judge({"command": "echo '[masked-key-1]' > x"}, context)
    for arguments in ({"command": " "}, {"command": "ls", "timeout": -1}):
        with pytest.raises(ArgumentError):
            BASH.judge(arguments, context)


def test_with_no_sandbox_a_unit_that_changes_nothing_only_reads(context, workspace, monkeypatch):
    monkeypatch.setenv("PATH", str(workspace))
    context = attrs.evolve(context, read_only=True, permissions=Permissions(workspace, yes=True))
    assert BASH.judge({"command": "ls"}, context) is None
    with pytest.raises(Refusal, match="Nothing may be changed"):
        BASH.judge({"command": "touch x"}, context)


@pytest.mark.parametrize(
    "command", ["git status -s", pytest.param("git diff --name-only", marks=needs_bubblewrap)]
)
async def test_looking_at_a_repository_leaves_its_index_alone(context, workspace, command):
    (workspace / "file").touch()
    subprocess.run("git init -q && git add file", shell=True, cwd=workspace, check=True)
    os.utime(workspace / "file", (1, 1))
    index = (workspace / ".git/index").read_bytes()
    result = await BASH.run({"command": command}, attrs.evolve(context, read_only=True))
    assert result.text == ("A  file" if "status" in command else "[no output]")
    assert (workspace / ".git/index").read_bytes() == index


@needs_bubblewrap
async def test_a_unit_that_changes_nothing_cannot_write_even_when_approved(context, workspace):
    context = attrs.evolve(context, read_only=True)
    assert BASH.judge({"command": "touch x"}, context).subject == "touch x"
    for command in ("touch x", "touch x; true", "touch x 2>/dev/null"):
        assert "`escalate`" in (await bash(context, command)).text
    assert not list(workspace.iterdir())
    assert (await bash(context, "ls missing 2>/dev/null")).text.count("\n") == 0


@needs_bubblewrap
async def test_a_unit_that_changes_nothing_keeps_the_network_and_sees_tmp(context, in_tmp):
    context = attrs.evolve(context, read_only=True)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        assert (await bash(context, f": </dev/tcp/127.0.0.1/{port}")).status == "ok"
    (in_tmp / "build.log").write_text("built")
    assert (await bash(context, f"cat {in_tmp}/build.log")).text == "built"
    assert (await bash(context, f"rm {in_tmp}/build.log")).status == "error"
    await bash(context, f"echo kept > {in_tmp}.new && cp {in_tmp}.new $TMPDIR/x")
    assert (await bash(context, "cat $TMPDIR/x")).text == "kept"
    assert not Path(f"{in_tmp}.new").exists()


@needs_bubblewrap
@pytest.mark.parametrize("kind", ["context", "sandboxed"])
async def test_a_program_on_path_under_tmp_is_found(request, in_tmp, monkeypatch, kind):
    (in_tmp / "bin").mkdir()
    (in_tmp / "bin/greet").write_text("#!/bin/sh\necho hello")
    (in_tmp / "bin/greet").chmod(0o755)
    monkeypatch.setenv("PATH", f"{in_tmp}/bin:{os.environ['PATH']}")
    monkeypatch.setattr("skein_runtime.shell.sandbox.MAX_OF_TMP", 1)
    os.utime(in_tmp, (1, 1))
    context = attrs.evolve(request.getfixturevalue(kind), read_only=True)
    assert (await bash(context, "greet")).text == "hello"


@needs_bubblewrap
async def test_a_link_in_the_workspace_opens_no_folder_of_tmp(sandboxed, workspace, in_tmp):
    (workspace / ".venv").symlink_to(in_tmp)
    assert (await bash(sandboxed, f"test -e {in_tmp}")).status == "error"


@needs_bubblewrap
async def test_passing_tests_pass_in_a_unit_that_changes_nothing(context, workspace, monkeypatch):
    (workspace / "test_it.py").write_text("def test_it(tmp_path, cache): cache.set('a/b', 1)")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    command = shlex.join([sys.executable, "-m", "pytest", "-q", "-W", "error"])
    result = await bash(attrs.evolve(context, read_only=True), command)
    assert result.status == "ok" and "1 passed" in result.text and "escalate" not in result.text
    assert [path.name for path in workspace.iterdir()] == ["test_it.py"]


@needs_bubblewrap
async def test_a_failure_that_the_sandbox_causes_says_so(sandboxed):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f": </dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        assert "has no network" in (await bash(sandboxed, connect)).text
    assert (
        "read-only, but not $TMPDIR"
        in (await bash(sandboxed, f"touch {sandboxed.shell.scratch}/x")).text
    )
    assert "hides all other processes" in (await bash(sandboxed, "ps | cat")).text
    assert (await bash(sandboxed, "exit 3")).text == "[exit code 3]"


@needs_bubblewrap
@pytest.mark.parametrize("read_only", [False, True])
async def test_in_the_sandbox_nothing_is_asked(context, workspace, read_only):
    shell = Shell(workspace, Secrets(), sandbox=Sandbox())
    context = attrs.evolve(context, shell=shell, read_only=read_only)
    assert BASH.judge({"command": "touch x"}, context) is None
    await BASH.run({"command": "touch x"}, context)
    assert (workspace / "x").exists() != read_only
    shell.close()

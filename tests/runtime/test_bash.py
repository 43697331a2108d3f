import json
import os
import subprocess

import attrs
import msgspec
import pytest

from skein_core.arguments import ArgumentError
from skein_core.events import Observed
from skein_runtime.blobs import Blobs
from skein_runtime.permissions import Permissions
from skein_runtime.sandbox import Sandbox, problem
from skein_runtime.secrets import Secrets
from skein_runtime.shell import Shell
from skein_runtime.tools.bash import BASH
from skein_runtime.tools.tool import Context, Refusal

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


def test_the_spec_is_short():
    assert len(json.dumps(msgspec.to_builtins(BASH.spec))) < 600


async def test_a_result_says_how_the_command_ended(context):
    assert await BASH.run({"command": "true"}, context) == Observed("[no output]")
    failed = await BASH.run({"command": "echo no; exit 2"}, context)
    assert failed == Observed("no\n[exit code 2]", "error")
    late = await BASH.run({"command": "echo so far; exec sleep 60", "timeout": "0.3"}, context)
    assert late.status == "error" and late.text.startswith("so far\n[Timed out after 0.3 s")


async def test_a_background_command_can_be_stopped_as_the_result_says(context):
    started = await BASH.run({"command": "sleep 60", "background": True}, context)
    (log,) = context.shell.scratch.iterdir()
    assert str(log) in started.text
    stop = f"{started.text.split('`')[1]}; until grep ended {log}; do sleep 0.01; done"
    assert "exit code 143" in (await BASH.run({"command": stop, "timeout": 10}, context)).text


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
    assert "Read-only" in (await BASH.run({"command": "touch x"}, context)).text
    assert not list(workspace.iterdir())


@needs_bubblewrap
@pytest.mark.parametrize("read_only", [False, True])
async def test_in_the_sandbox_nothing_is_asked(context, workspace, read_only):
    shell = Shell(workspace, Secrets(), sandbox=Sandbox())
    context = attrs.evolve(context, shell=shell, read_only=read_only)
    assert BASH.judge({"command": "touch x"}, context) is None
    await BASH.run({"command": "touch x"}, context)
    assert (workspace / "x").exists() != read_only
    shell.close()

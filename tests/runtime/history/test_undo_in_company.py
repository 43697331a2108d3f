"""Undo beside a second Skein in the same workspace."""

from contextlib import asynccontextmanager

import anyio
import pytest

from skein_core import events as e
from skein_runtime import Agent, Fragment, ScriptedModel, restoring
from skein_runtime.history.fork import fork
from tests.runtime.history.working import bash, write

pytestmark = pytest.mark.anyio

WAIT = "echo up; until test -e ../go; do sleep 0.01; done; unlink ../go"


def agent_in(folder):
    return Agent(ScriptedModel([]), folder, yes=True)


async def work(agent, *steps):
    agent.model = ScriptedModel([*steps, "Done."])
    return (await agent.run("Do it.", operation="revision")).receipt.changed


async def restore(agent, direction="undo", unit=None):
    plan = await restoring.plan(agent.engine, direction, unit)
    return plan, restoring.restore(agent.engine, plan)


@asynccontextmanager
async def in_a_command(agent, before="true", after="true"):
    """The body runs in the middle of a command of that agent."""
    up = anyio.Event()
    agent.listen(lambda item: item == Fragment("output", "up\n") and up.set())
    async with anyio.create_task_group() as group:
        group.start_soon(work, agent, bash(f"{before}; {WAIT}; {after}"))
        await up.wait()
        yield
        (agent.root.parent / "go").touch()


def texts(root):
    return {str(p.relative_to(root)): p.read_text() for p in root.rglob("*") if p.is_file()}


def warnings(agent):
    return [record.text for record in agent.records if isinstance(record, e.Warned)]


@pytest.mark.slow
@pytest.mark.parametrize("folder", [".", "sub", ".."])
async def test_what_another_skein_does_during_a_command_is_not_undone(tmp_path, folder):
    root = tmp_path.resolve() / "top/workspace"
    (root / "sub").mkdir(parents=True)
    (root / "sub/old").write_text("old")
    there = {".": "sub/", "sub": "", "..": "workspace/sub/"}[folder]
    async with agent_in(root) as a, agent_in(root / folder) as b:
        async with in_a_command(a, before="echo a > own"):
            await work(b, write(f"{there}x", "b"), write(f"{there}old", "b"))
        (warning,) = warnings(b)
        assert a.session in warning and "--worktree" in warning and not warnings(a)
        restored = (await restore(a))[1]
        assert (restored.paths, restored.refused) == (("own",), {})
        assert texts(root) == {"sub/x": "b", "sub/old": "b"}
        assert not (await restore(b))[1].refused and texts(root) == {"sub/old": "old"}


async def test_what_both_skeins_may_have_changed_is_refused(workspace):
    (workspace / "gen").write_text("echo b > made")
    async with agent_in(workspace) as a, agent_in(workspace) as b:
        async with in_a_command(a, before="echo a > first", after="echo a >> last"):
            await work(b, write("first", "b"), write("last", "b"), bash("sh gen"))
        before = texts(workspace)
        assert set((await restore(a))[1].refused) == {"first", "last", "made"}
        assert texts(workspace) == before
        assert (await restore(b))[1].refused["made"].startswith(f"session {a.session} could")


async def test_while_the_others_command_runs_a_commands_change_is_refused(workspace):
    async with agent_in(workspace) as a, agent_in(workspace) as b, in_a_command(a):
        await work(b, write("edited", "b"), bash("echo b > made"))
        restored = (await restore(b))[1]
    assert (restored.paths, [*restored.refused]) == (("edited",), ["made"])


async def test_a_fork_is_no_company_for_the_changes_that_it_copied(workspace):
    async with agent_in(workspace) as agent:
        await work(agent, bash("echo a > made"))
        await fork(agent.folder)
        assert (await restore(agent))[1].paths == ("made",)


async def test_another_skeins_undo_during_a_command_is_not_undone(workspace):
    async with agent_in(workspace) as a, agent_in(workspace) as b:
        await work(b, write("theirs", "b"))
        async with in_a_command(a, before="echo a > own"):
            await restore(b)
        assert (await restore(a))[1].paths == ("own",) and texts(workspace) == {}


async def test_a_session_that_is_closed_is_no_company(workspace):
    for name in "ab":
        async with agent_in(workspace) as agent:
            assert await work(agent, bash(f"echo {name} >> log")) == ("log",)
            assert not warnings(agent)
    async with Agent(ScriptedModel([]), workspace, session=agent.session) as again:
        assert (await restore(again))[1].paths == ("log",)

import anyio
import pytest

from skein_runtime import Agent, ScriptedModel, SkeinError, call
from skein_runtime.shell.watchdog import is_alive
from tests.runtime.dialogue.test_undo_commands import enter, work

pytestmark = pytest.mark.anyio


async def test_background_commands_are_listed_and_stopped(workspace):
    commands = "echo listening; sleep 60", "exit 3", "sleep 61", "sleep 62"
    async with Agent(ScriptedModel([]), workspace, yes=True) as agent:
        assert await enter(agent, "/jobs") == "No command has run in the background."
        await work(agent, *(call("bash", command=each, background=True) for each in commands))
        jobs = agent.engine.workspace.shell.jobs
        with anyio.fail_after(30):
            while "output    listening" not in (listed := await enter(agent, "/jobs")):
                await anyio.sleep(0.02)
        assert " 2  exit 3    exit 3" in listed and " 3  running   sleep 61" in listed
        for line, why in [("stop 1 9", "no job 9"), ("stop", "Usage"), ("1", "Usage")]:
            with pytest.raises(SkeinError, match=why):
                await enter(agent, f"/jobs {line}")
        stopped = await enter(agent, "/jobs Stop 2 3")
        assert stopped == "Job 2 had ended already: exit 3\nJob 3 is stopped: sleep 61"
        assert [is_alive(job.pid) for job in jobs] == [True, False, False, True]
        await enter(agent, "/jobs stop all")
        assert not any(is_alive(job.pid) for job in jobs)
        assert await enter(agent, "/jobs stop all") == "No background command is running."

"""The default protocol in a real workspace: pauses, approvals and crashes."""

import shutil

import anyio
import pytest

from skein_core import events as e
from skein_core import load
from skein_core.analysis.display import Projection
from skein_core.journal.codec import encode
from skein_core.journal.reading import file_name
from skein_runtime import Agent, Fragment, ScriptedModel, call
from skein_runtime.driver import GIVEN_UP
from skein_runtime.store import sessions
from tests.runtime.dialogue.talking import enter, of

pytestmark = pytest.mark.anyio

FIX = call("edit", path="a.py", old="wrong", new="right")
CHECK = call("check", command="grep -q right a.py && touch /dev/null")
SLOW = call("bash", command="echo up; sleep 60")


@pytest.fixture(autouse=True)
def defect(workspace):
    (workspace / "a.py").write_text("wrong\n")


def dialogue(workspace, *steps, **options):
    agent = Agent(ScriptedModel(steps), workspace, **{"yes": True} | options)
    agent.engine.start_dialogue()
    agent.listen(lambda item: item == Fragment("output", "up\n") and agent.interrupt())
    return agent


async def test_after_an_interruption_a_question_is_answered_and_the_unit_stays_paused(workspace):
    look = call("bash", command="cat a.py")
    steps = [FIX, SLOW], look, "To fix it.", "Still paused.", CHECK, "Fixed."
    async with dialogue(workspace, *steps) as agent:
        assert (await enter(agent, "Fix it.")).outcome == "interrupted"
        assert (await enter(agent, "Wait, why? Just answer.")).report == "To fix it."
        assert (await enter(agent, "Sure?")).report == "Still paused."
        assert agent.engine.unfinished.number == 1 and not of(agent, e.Resumed)
        result = await enter(agent, "Go on.")
        assert (result.outcome, result.receipt.changed) == ("verified", ("a.py",))
        await enter(agent, "/undo")
    assert (workspace / "a.py").read_text() == "wrong\n" and len(of(agent, e.UnitOpened)) == 1


@pytest.mark.parametrize(("line", "standing"), [("/resume", "Proved"), ("/cancel", "Interrupted")])
async def test_a_paused_unit_is_resumed_or_given_up_in_a_later_launch(workspace, line, standing):
    async with dialogue(workspace, [FIX, SLOW], "To fix it.") as agent:
        await enter(agent, "Fix it.")
        await enter(agent, "Why?")
    assert sessions.overview(agent.folder).outcome == "paused"
    async with dialogue(workspace, CHECK, "Fixed.", session="last") as agent:
        await enter(agent, line)
        assert not agent.engine.unfinished and load(agent.folder).units[0].headline == standing
    assert sessions.overview(agent.folder).outcome == standing


@pytest.mark.parametrize("while_it_works", [False, True])
async def test_cancel_gives_up_an_answer_and_the_paused_unit_and_says_so_once(
    workspace, while_it_works
):
    reading, projection, reports = anyio.Event(), Projection(), []
    async with dialogue(workspace, [FIX, SLOW], call("bash", command="tail -f a.py")) as agent:
        await enter(agent, "Fix it.")
        agent.listen(lambda item: isinstance(item, Fragment) and reading.set())
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(enter, agent, "Why?")
            await reading.wait()
            await enter(agent, "/cancel" if while_it_works else "/pause")
        if not while_it_works:
            await enter(agent, "/cancel")
        assert not agent.engine.unfinished
    for record in agent.records:
        reports += (item for item in projection.add(record) if item.kind == "report")
    assert [item.receipt.changed for item in reports if item.text == GIVEN_UP] == [("a.py",)]


async def test_a_command_that_may_write_resumes_the_paused_unit_and_belongs_to_it(workspace):
    async with dialogue(workspace, SLOW, call("bash", command="touch b.md"), "Made.") as agent:
        await enter(agent, "Wait.")
        assert (await enter(agent, "Make b instead.")).receipt.changed == ("b.md",)
    assert {started.unit for started in of(agent, e.ActionStarted)} == {1}


class User:
    def __init__(self, *answers):
        self.answers, self.asked = list(answers), []

    async def approve(self, question):
        self.asked.append((question.tool, question.subject))
        return e.ApprovalAnswered(self.answers.pop(0))

    async def answer(self, question):
        return None


async def test_the_check_tool_asks_as_bash_does_and_only_once(workspace):
    user = User("once")
    async with dialogue(workspace, CHECK, [FIX, CHECK], "Fixed.", yes=False, user=user) as agent:
        result = await enter(agent, "Fix it.")
    assert (result.outcome, len(user.asked)) == ("verified", 1)


async def test_a_declined_check_is_not_the_units_and_is_not_asked_for_again(workspace):
    async with dialogue(workspace, [FIX, CHECK], "Fixed.", yes=False, user=User("no")) as agent:
        result = await enter(agent, "Fix it.")
    assert (result.outcome, result.receipt.check) == ("unchecked", None)


async def test_an_approval_to_read_a_script_is_none_to_run_it(workspace):
    script = workspace.parent / "deploy.sh"
    script.write_text("#!/bin/sh\ntouch ran\n")
    script.chmod(0o755)
    steps = call("read", path=str(script)), call("check", command=str(script)), "Done."
    async with dialogue(workspace, *steps, yes=False, user=(user := User("once", "no"))) as agent:
        await enter(agent, "Look.")
    assert [name for name, _ in user.asked] == ["read", "check"] and not (
        workspace / "ran"
    ).exists()


async def test_the_check_tool_writes_nothing_in_a_unit_that_only_reads(workspace):
    steps = [call("general"), call("check", command="touch made")], "It cannot."
    async with dialogue(workspace, *steps) as agent:
        assert (await enter(agent, "Do the tests pass?")).outcome == "unchecked"
    assert not (workspace / "made").exists() and of(agent, e.Observed)[0].status != "ok"


async def test_a_folders_instructions_are_told_once_for_the_whole_thread(workspace):
    (workspace / "lib").mkdir()
    (workspace / "lib/AGENTS.md").write_text("Use tabs.")
    async with dialogue(workspace, *[call("list", path="lib"), "Seen."] * 2) as agent:
        await enter(agent, "Look.")
        await enter(agent, "Again.")
    assert len(of(agent, e.Instructed)) == 1


async def test_undo_works_after_a_checked_answer(workspace):
    model = ScriptedModel([FIX, "Fixed.", "You are welcome."])
    async with Agent(model, workspace, check="grep -q right a.py") as agent:
        await agent.run("Fix it.")
        await agent.run("Thanks.")
        await enter(agent, "/undo")
    assert (workspace / "a.py").read_text() == "wrong\n"


@pytest.mark.slow
async def test_an_agent_goes_on_from_every_cut_of_a_real_journal(workspace, tmp_path):
    async with dialogue(workspace, [call("read", path="a.py"), FIX, CHECK], "Fixed.") as agent:
        await enter(agent, "Fix it.")
    first = of(agent, e.UserSaid)[0].seq
    for count in range(first, len(agent.records)):
        shutil.rmtree(folder := tmp_path / "cut", ignore_errors=True)
        folder.mkdir()
        for record in agent.records[:count]:
            with (folder / file_name(record.unit)).open("ab") as file:
                file.write(encode(record))
        async with dialogue(workspace, *["Done."] * 3, session=folder) as resumed:
            assert (await resumed.run()).outcome in ("verified", "unchecked")
        assert all(made.tape == tape.digest for made, tape in load(folder).tapes())
        assert sum(started.tool == "edit" for started in of(resumed, e.ActionStarted)) <= 1


async def test_a_long_pass_shows_its_end_and_can_be_searched_and_recalled(workspace):
    steps = call("check", command="seq 5000"), call("search", pattern="1234"), "Seen."
    async with dialogue(workspace, *steps) as agent:
        await enter(agent, "Do the tests pass?")
    passed, found = (result.text for result in of(agent, e.Observed))
    run = of(agent, e.CheckFinished)[0].seq
    assert len(passed) < 3200 and "\n5000\n" in passed and f"recall(id={run})" in passed
    assert found == f"#{run} line 1234: 1234"

"""/undo, /redo and /diff, and the arguments of every slash command."""

import pytest

from skein_runtime import Agent, ScriptedModel, SkeinError, call
from skein_runtime.dialogue.slash import COMMANDS, Dialogue

pytestmark = pytest.mark.anyio


def write(path):
    return call("write", path=path, content=f"text of {path}\n")


def bash(line):
    return call("bash", command=line)


@pytest.fixture
async def agent(workspace):
    async with Agent(ScriptedModel([]), workspace, yes=True) as agent:
        agent.engine.start_dialogue()
        yield agent


async def work(agent, *steps):
    agent.model = ScriptedModel([*steps, "Done."])
    return await agent.run("Do it.", operation="revision")


async def enter(agent, line, confirm=None):
    return (await Dialogue(agent, None, confirm=confirm).enter(line)).text


def names(workspace):
    return sorted(path.name for path in workspace.iterdir())


async def test_a_number_names_a_task(agent, workspace):
    for step in (write("a"), write("b"), call("read", path="a")):
        await work(agent, step)
    assert "+text of a" in (diff := await enter(agent, "/diff 1")) and "of b" not in diff
    assert (await enter(agent, "/diff")).startswith("This session, 2 files")
    assert await enter(agent, "/diff 3") == "Task 3 has changed no file."
    assert "`/redo 1` reverses" in await enter(agent, "/undo 1") and names(workspace) == ["b"]
    await enter(agent, "/undo")
    await enter(agent, "/redo 1")
    assert names(workspace) == ["a"]
    for line, why in [("/undo 9", "no task 9"), ("/diff 0", "no task 0"), ("/undo a", "Usage")]:
        with pytest.raises(SkeinError, match=why):
            await enter(agent, line)
    assert names(workspace) == ["a"]


@pytest.mark.parametrize(
    ("steps", "shown"),
    [
        ([write("a")], None),
        ([write("a"), bash("true")], None),
        ([write("a"), bash("echo > b")], "remove    ~ b"),
        ([write("a"), bash("echo more >> a")], "remove    ~ a"),
    ],
)
async def test_an_undo_asks_first_if_it_rests_on_timing(agent, workspace, steps, shown):
    asked = []

    async def confirm(question, details):
        if question == "Choose file by file?":
            return False
        asked.append(details)
        return len(asked) > 1

    await work(agent, *steps)
    if shown:
        before = names(workspace)
        assert await enter(agent, "/undo", confirm) == "Nothing was undone."
        assert shown in asked[0] and names(workspace) == before
    await enter(agent, "/undo", confirm)
    assert names(workspace) == [] and len(asked) == (2 if shown else 0)


async def test_a_file_saved_while_the_question_is_open_stays(agent, workspace):
    async def confirm(question, details):
        return bool((workspace / "a").write_text("mine"))

    await work(agent, bash("echo > a"))
    assert "Refused a: it has changed since" in await enter(agent, "/undo", confirm)
    assert (workspace / "a").read_text() == "mine"


def answering(*answers):
    """For `confirm` or `choose`. It keeps what it was asked."""
    left = list(answers)

    async def answer(*question):
        answer.asked.append(question)
        return left.pop(0)

    answer.asked = []
    return answer


async def test_a_file_left_out_of_an_undo_stays_until_it_is_undone_too(agent, workspace):
    await work(agent, write("first"))
    await work(agent, write("a"), bash("mkdir d; echo > d/b; echo > d/mine"))
    confirm = answering(False, True, True, True, False, True)
    text = await enter(agent, "/undo", confirm)
    assert [question for question, _ in confirm.asked[2:]] == [
        *("Undo a?", "Undo d/b?", "Undo d/mine?", "Undo 2 files?")
    ]
    assert "Left as they are: d/mine\n`/undo 2` takes those back too. `/undo 1` takes" in text
    assert names(workspace) == ["d", "first"] and names(workspace / "d") == ["mine"]
    await enter(agent, "/redo")
    assert names(workspace) == ["a", "d", "first"] and names(workspace / "d") == ["b", "mine"]

    await enter(agent, "/undo", answering(False, True, True, True, False, True))
    await enter(agent, "/undo", confirm := answering(True))
    assert "d/mine" in confirm.asked[0][1] and "d/b" not in confirm.asked[0][1]
    assert names(workspace) == ["first"]
    await enter(agent, "/redo")
    assert names(workspace) == ["a", "d", "first"] and names(workspace / "d") == ["b", "mine"]


@pytest.mark.parametrize(
    "answers", [(False,), (True, False, False), (True, True, False, False)], ids=str
)
async def test_choosing_file_by_file_can_be_called_off(agent, workspace, answers):
    await work(agent, bash("echo > a; echo > b"))
    assert await enter(agent, "/undo", answering(False, *answers)) == "Nothing was undone."
    assert names(workspace) == ["a", "b"]


@pytest.mark.parametrize(("undone", "left"), [(["a"], ["b"]), ([], ["a", "b"]), (["a", "b"], [])])
async def test_files_are_left_out_from_a_list_where_there_is_one(agent, workspace, undone, left):
    await work(agent, bash("echo > a; echo > b"))
    await Dialogue(agent, confirm=answering(), confirm_files=answering(undone)).enter("/undo")
    assert names(workspace) == left


@pytest.mark.parametrize("scope", ["files", "both"])
async def test_a_rewind_can_leave_a_file_out(agent, workspace, scope):
    await work(agent, bash("echo 1 > a; echo 1 > mine"))
    await work(agent, bash("echo 2 > mine"))
    text = await enter(agent, f"/rewind 1 {scope}", answering(False, True, True, False, True))
    assert "Left as they are: mine" in text
    assert names(workspace) == ["mine"] and (workspace / "mine").read_text() == "2\n"


@pytest.mark.parametrize("name", [command.name for command in COMMANDS if not command.argument])
async def test_an_argument_is_never_ignored(agent, name):
    with pytest.raises(SkeinError, match="takes no argument"):
        await enter(agent, f"{name} 2")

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


async def test_a_number_names_a_unit(agent, workspace):
    for step in (write("a"), write("b"), call("read", path="a")):
        await work(agent, step)
    assert "+text of a" in (diff := await enter(agent, "/diff 1")) and "of b" not in diff
    assert (await enter(agent, "/diff")).startswith("This session, 2 files")
    assert await enter(agent, "/diff 3") == "Unit 3 has changed no file."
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


@pytest.mark.parametrize("name", [command.name for command in COMMANDS if not command.argument])
async def test_an_argument_is_never_ignored(agent, name):
    with pytest.raises(SkeinError, match="takes no argument"):
        await enter(agent, f"{name} 2")

"""The table of commands, names that a project has taken, and /init."""

import re
from importlib import import_module

import pytest

from skein_runtime import Agent, ScriptedModel, SkeinError, call
from skein_runtime.dialogue.slash import COMMANDS
from tests.runtime.dialogue.talking import enter

pytestmark = pytest.mark.anyio


@pytest.fixture
async def agent(workspace):
    async with Agent(ScriptedModel(["Mine ran."]), workspace, yes=True) as agent:
        yield agent


def test_every_row_names_a_function():
    for command in COMMANDS:
        module, name = command.function.split(".")
        assert callable(getattr(import_module(f"skein_runtime.dialogue.{module}"), name))


@pytest.mark.parametrize(
    ("typed", "hint"),
    [("/udno", " Did you mean /undo?"), ("/PERM", " Did you mean /permissions?"), ("/zzz", "")],
)
async def test_an_unknown_command_names_the_nearest(agent, typed, hint):
    with pytest.raises(SkeinError) as caught:
        await enter(agent, typed)
    assert str(caught.value) == f"There is no command {typed}.{hint} /help lists the commands."


@pytest.mark.parametrize("name", ["init", "context", "compact"])
async def test_a_projects_own_command_keeps_its_name(agent, workspace, name):
    (folder := workspace / ".claude/commands").mkdir(parents=True)
    (folder / f"{name}.md").write_text("Do it my way.")
    assert (await enter(agent, f"/{name}")).report == "Mine ran."
    assert re.findall(f"(?m)^/{name} .*", await enter(agent, "/help"))[0].endswith("my way.")


async def test_init_writes_the_set_up_once(agent, workspace):
    with pytest.raises(SkeinError, match="No check, formatter or linter was found"):
        await enter(agent, "/init")
    (workspace / "Makefile").write_text("test:\n\tpytest\n")
    assert "Wrote .skein/config.toml" in await enter(agent, "/init")
    config = workspace / ".skein/config.toml"
    assert 'check = "pytest"' in config.read_text()
    config.write_text("# mine\n")
    assert "exists, and stays as it is" in await enter(agent, "/init")
    assert config.read_text() == "# mine\n"


async def test_the_dialogue_speaks_of_tasks_and_has_no_empty_rows(agent):
    said = [await enter(agent, line) for line in ("/help", "/status", "/tasks")]
    agent.model = ScriptedModel([call("write", path="a", content="a"), "Done.", "Done."])
    await enter(agent, "Write a.")
    for line in "/status", "/tasks", "/context", "/diff 1", "/undo", "/redo", "/compact":
        said.append(await enter(agent, line))
    for line in "/undo 9", "/undo x", "/redo 9", "/pause", "/resume", "/cancel", "/unqueue":
        with pytest.raises(SkeinError) as caught:
            await enter(agent, line)
        said.append(str(caught.value))
    without_paths = re.sub(r"\S+/\S+", "", "\n".join(said))
    assert not re.findall(r"(?i)\b(?:units?|tape|route|unknown|none)\b", without_paths)

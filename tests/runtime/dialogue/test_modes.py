"""The permission modes and the stored rules, in a real workspace."""

import json

import pytest

from skein_core import events as e
from skein_core import load, prompts
from skein_runtime import Agent, ScriptedModel, SkeinError, call, tool
from skein_runtime.shell import sandbox
from skein_runtime.shell.shell import Shell
from tests.runtime.dialogue.talking import enter, of

pytestmark = pytest.mark.anyio
confined = pytest.mark.skipif(bool(sandbox.problem()), reason="needs bubblewrap")

FIX = call("edit", path="a.py", old="wrong", new="right")
TOUCH = call("bash", command="touch made")


@pytest.fixture(autouse=True)
def defect(workspace):
    (workspace / "a.py").write_text("wrong\n")


class User:
    """Gives one answer to every question, after `meanwhile`."""

    def __init__(self, answer="once", meanwhile=lambda: None):
        self.asked, self._answer, self.meanwhile = [], answer, meanwhile

    async def approve(self, question):
        self.asked.append(question)
        self.meanwhile()
        return e.ApprovalAnswered(self._answer)


def in_mode(mode, workspace, *steps, **options):
    agent = Agent(ScriptedModel(steps), workspace, **options)
    agent.engine.start_dialogue()
    agent.mode = mode
    return agent


def files(workspace):
    return {path.name: path.read_text() for path in workspace.iterdir()}


@pytest.mark.parametrize("has_sandbox", [pytest.param(True, marks=confined), False])
async def test_read_only_lets_no_edit_command_check_or_tool_write(
    workspace, monkeypatch, has_sandbox
):
    def deploy() -> None:
        (workspace / "deployed").touch()

    monkeypatch.setattr(Shell, "can_confine", lambda _: has_sandbox)
    attempts = [
        FIX,
        call("write", path="new.py", content="x"),
        TOUCH,
        call("check", command="touch checked"),
        call("check", command="touch by-the-user"),
        call("deploy"),
    ]
    steps = attempts, call("bash", command="cat a.py"), "I would fix a.py."
    options = {"allow": ["*:*"], "tools": [tool(deploy)], "check": "touch by-the-user"}
    async with in_mode("read-only", workspace, *steps, **options) as agent:
        result = await enter(agent, "Fix it.")
    assert (result.outcome, result.report) == ("unchecked", "I would fix a.py.")
    assert files(workspace) == {"a.py": "wrong\n"}
    *tried, read = of(agent, e.Observed)
    ran = "error" if has_sandbox else "refused"
    assert [each.status for each in tried] == ["refused", "refused", ran, ran, ran, "refused"]
    assert read.text == "wrong" and not any("escalate" in each.text for each in tried)
    assert not of(agent, e.CheckFinished)


async def test_the_model_is_told_when_read_only_starts_and_ends(workspace):
    async with in_mode("default", workspace, "One.", "Two.", "Three.") as agent:
        for line in ("One?", "/mode Read Only", "Two?", "/mode allow-all", "Three?"):
            await enter(agent, line)
    told = [record.parts["mode"] for record in of(agent, e.Prompted) if "mode" in record.parts]
    assert told == [prompts.READ_ONLY, prompts.NOT_READ_ONLY]
    modes = [r.mode for r in load(agent.folder).records if isinstance(r, e.Configured)]
    assert modes == ["default", "read-only", "allow-all"]


@pytest.mark.parametrize("action", [FIX, TOUCH])
async def test_a_yes_after_the_switch_to_read_only_writes_nothing(workspace, action):
    user = User(meanwhile=lambda: setattr(agent, "mode", "read-only"))
    async with in_mode("ask-edits", workspace, action, "Could not.", user=user) as agent:
        await enter(agent, "Fix it.")
    assert len(user.asked) == 1 and files(workspace) == {"a.py": "wrong\n"}


async def test_a_switch_during_the_first_checkpoint_holds_for_the_action_behind_it(workspace):
    async with in_mode("allow-all", workspace, FIX, "Could not.") as agent:
        agent.listen(
            lambda item: isinstance(item, e.Checkpointed) and setattr(agent, "mode", "read-only")
        )
        await enter(agent, "Fix it.")
    assert files(workspace) == {"a.py": "wrong\n"}


async def test_a_check_that_is_due_waits_until_read_only_ends(workspace):
    check = "grep -q right a.py"
    async with in_mode("default", workspace, FIX, "Fixed.", check=check, trials=False) as agent:
        agent.listen(
            lambda item: isinstance(item, e.Observed) and setattr(agent, "mode", "read-only")
        )
        stopped = await enter(agent, "Fix it.")
        assert stopped.outcome == "stopped" and "read only" in stopped.report
        await enter(agent, "/mode default")
        assert (await enter(agent, "/resume")).outcome == "verified"


async def test_ask_edits_shows_the_diff_and_skips_an_edit_that_cannot_be_made(workspace):
    steps = call("edit", path="a.py", old="absent", new="x"), FIX, "Left alone."
    async with in_mode("ask-edits", workspace, *steps, user=(user := User("no"))) as agent:
        await enter(agent, "Fix it.")
    (question,) = user.asked
    assert "-wrong\n+right" in question.diff and files(workspace) == {"a.py": "wrong\n"}


@confined
async def test_ask_edits_asks_about_commands_in_the_sandbox_too(workspace):
    steps = call("bash", command="ls"), TOUCH, "Left alone."
    user = User("no")
    async with in_mode("ask-edits", workspace, *steps, user=user, sandbox=True) as agent:
        await enter(agent, "Make it.")
        assert agent.engine.workspace.mode == "ask before edits, sandbox"
    assert [question.subject for question in user.asked] == ["touch made"]


async def test_a_removed_rule_is_asked_about_again_and_other_rules_stay(workspace, home):
    steps = [TOUCH, call("bash", command="touch other")], "Done.", "No check.", TOUCH, "Done."
    async with in_mode("default", workspace, *steps, user=(user := User("always"))) as agent:
        assert "No rule" in await enter(agent, "/permissions")
        await enter(agent, "Make them.")
        assert "  1  bash:touch made\n  2  bash:touch other" in await enter(agent, "/permissions")
        for wrong in ("remove 1 3", "remove", "1"):
            with pytest.raises(SkeinError, match="/permissions lists"):
                await enter(agent, f"/permissions {wrong}")
        assert "Removed bash:touch made" in await enter(agent, "/permissions remove 1")
        stored = json.loads((home / "config/permissions.json").read_text())["workspaces"]
        assert stored == {str(workspace): ["bash:touch other"]}
        await enter(agent, "Again.")
        assert len(user.asked) == 3
        assert "No rule" in await enter(agent, "/permissions remove ALL")


async def test_an_unknown_mode_changes_nothing_and_a_mode_alone_makes_no_session(workspace):
    async with in_mode("ask-edits", workspace) as agent:
        with pytest.raises(SkeinError, match="no mode 'yolo'"):
            await enter(agent, "/mode yolo")
        assert "> ask-edits" in await enter(agent, "/mode")
    assert not agent.folder.exists()

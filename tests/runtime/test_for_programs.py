"""What a program can choose, give and ask for, by the library's public names alone."""

import asyncio
import json
import subprocess
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import pytest

from skein_core import events as e
from skein_runtime import Agent, Fragment, ScriptedModel, SkeinError, call, tool, verify
from skein_runtime.config.folders import config_dir, data_dir
from tests import shop
from tests.runtime.history.working import COMMIT
from tests.runtime.project.runs import Answers, Run, bash, put, write


class Weight(Enum):
    LOW, HIGH = "low", "high"


@dataclass
class Remark:
    file: Path
    weight: Weight
    line: int = 1


def post(remarks: list[Remark]) -> list[Remark]:
    """Post remarks."""
    return remarks


def posting(file, weight="low"):
    return call("comment", remarks=[{"file": file, "weight": weight}])


def test_a_tool_takes_dataclasses_enums_and_paths_under_another_name(workspace):
    own = tool(post, name="comment")
    assert own.spec.parameters["properties"]["remarks"]["items"]["required"] == ["file", "weight"]
    good, bad = Run(workspace, posting("a.py"), posting("a.py", "huge"), tools=[own]).results
    assert json.loads(good.text) == [{"file": str(workspace / "a.py"), "weight": "low", "line": 1}]
    assert bad.status == "refused" and "low | high" in bad.text


@pytest.mark.parametrize(
    ("file", "needs_approval", "options", "asked", "status"),
    [
        ("a.py", False, {}, 0, "ok"),
        ("a.py", True, {}, 1, "refused"),
        ("a.py", True, {"allow": "comment:*"}, 0, "ok"),
        (".env", False, {}, 1, "refused"),
        ("a.py", False, {"deny": "comment:*a.py*", "yes": True}, 0, "refused"),
        ("x/../vendor/a.py", False, {"deny": "comment:vendor/*", "yes": True}, 0, "refused"),
        ("a.py", False, {"deny": "read:*.py", "yes": True}, 0, "refused"),
    ],
)
def test_a_tool_is_asked_about_and_obeys_rules(
    workspace, file, needs_approval, options, asked, status
):
    own = tool(post, name="comment", reads_only=True, needs_approval=needs_approval)
    user = Answers("no")
    run = Run(workspace, posting(file), tools=[own], user=user, **{"yes": False} | options)
    assert (len(user.asked), run.statuses) == (asked, [status])


@pytest.mark.slow
def test_an_attempt_cannot_get_around_a_tools_approval(workspace, trials):
    own, user = tool(post, name="comment", reads_only=True, needs_approval=True), Answers("no")
    model = ScriptedModel([posting("a.py"), *["Done."] * 5])
    with Agent(model, workspace, tools=[own], user=user, check="true") as agent:
        agent.run_sync("Go.", attempts=1)
    assert [question.tool for question in user.asked] == ["comment"]
    assert "declined" in model.tapes[1].messages[-1].text


def test_what_is_not_among_the_built_in_tools_cannot_be_done(workspace):
    steps = bash("touch a"), write("b"), call("check", command="touch c"), call("list")
    run = Run(workspace, *steps, builtin_tools=["read", "list"], check="true")
    assert run.statuses == ["refused", "refused", "refused", "ok"]
    assert not {"bash", "check", "edit", "fetch"} & {each.name for each in run.model.tapes[0].tools}
    assert not any(workspace.iterdir())
    bare = Run(workspace, builtin_tools=[]).model.tapes[0]
    assert {each.name for each in bare.tools} == {
        "recall",
        "search",
        "ask",
        "submit_plan",
        "outline",
    }
    with pytest.raises(SkeinError, match="no built-in tool 'Bash'"):
        Run(workspace, builtin_tools=["Bash"])


@pytest.mark.parametrize("user_setup", [True, False])
def test_the_users_hooks_and_servers_can_be_left_out_but_not_their_denials(workspace, user_setup):
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": "touch hooked"}]}]}
    settings = {"hooks": hooks, "permissions": {"deny": ["Edit(b)"]}}
    put(Path.home(), ".claude/settings.json", json.dumps(settings))
    put(config_dir(), "mcp.json", json.dumps({"mcpServers": {"mine": {"command": "false"}}}))
    run = Run(workspace, write("b"), user_setup=user_setup)
    assert ((workspace / "hooked").exists(), "mine" in run.warnings) == (user_setup, user_setup)
    assert run.statuses == ["refused"]


@pytest.mark.anyio
async def test_changes_undo_mode_and_fork_keep_to_the_programs_data_folder(workspace, tmp_path):
    keys = put(data_dir(), "auth.json", "{}")
    steps = [bash("echo one > a")]
    options = {"data_folder": tmp_path / "mine", "allow": "bash:*"}
    async with Agent(ScriptedModel([*steps, *["Done."] * 4]), workspace, **options) as agent:
        await agent.run("Write.")
        (change,) = await agent.changes()
        assert (change.path, change.how, "+one" in change.diff) == ("a", "new", True)
        assert (await agent.undo()).paths == ("a",) and not (workspace / "a").exists()
        assert (await agent.redo()).paths == ("a",) and (workspace / "a").exists()
        agent.switch(copy := await agent.fork())
        agent.mode = "read-only"
        agent.model = ScriptedModel([write("b"), call("read", path=str(keys)), "No."])
        await agent.run("Again.")
        results = [record.status for record in agent.records if isinstance(record, e.Observed)]
        assert (agent.session, results) == (copy, ["ok", "refused", "refused"])
    assert [*data_dir().iterdir()] == [keys] and agent.folder.parent == tmp_path / "mine/sessions"


@pytest.mark.anyio
async def test_a_stream_gives_output_while_the_command_runs(workspace):
    model = ScriptedModel([bash("echo ready; until [ -e go ]; do sleep 0.01; done"), "Done."])
    async with Agent(model, workspace, yes=True) as agent:
        items = []
        async for item in agent.stream("Go.", fragments=True):
            items.append(item)
            if isinstance(item, Fragment) and "ready" in item.text:
                (workspace / "go").touch()
        assert [item for item in items if isinstance(item, e.Event)] == [*agent.records]
        assert agent.result().report == "Done."


@pytest.mark.anyio
@pytest.mark.parametrize("way_out", ["break", "cancel"])
async def test_a_stream_that_is_left_in_the_middle_can_be_finished(workspace, way_out):
    model = ScriptedModel([bash("until [ -e go ]; do sleep 0.01; done"), "Done."])

    async def follow():
        async for record in agent.stream("Go."):
            if isinstance(record, e.ActionStarted):
                if way_out == "break":
                    return
                task.cancel()

    async with Agent(model, workspace, yes=True) as agent:
        await asyncio.wait([task := asyncio.create_task(follow())])
        (workspace / "go").touch()
        assert (await agent.run()).report == "Done."
    (result,) = (record for record in agent.records if isinstance(record, e.Observed))
    assert result.status == {"break": "ok", "cancel": "interrupted"}[way_out]


def test_verify_judges_anybodys_change(workspace, trials):
    shop.create(workspace)
    subprocess.run(COMMIT, shell=True, cwd=workspace, check=True)
    with pytest.raises(SkeinError, match="nothing to verify"):
        verify(workspace, check=shop.UNITTEST)
    fixed = shop.FILES["cart.py"].replace("prices[:-1]", "prices")
    shop.create(workspace, shop.RED_TEST | {"cart.py": fixed})
    result = verify(workspace, check=shop.UNITTEST)
    assert (result.verdict, result.tests.fixed) == ("proved", ("tests.test_sum.Case.test_sum",))

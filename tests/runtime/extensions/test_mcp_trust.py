"""A repository's .mcp.json, and the trust that it shares with the rest of the set-up."""

import json
import shutil

from skein_core import events as e
from skein_runtime import Agent, ScriptedModel
from tests.calculator import git
from tests.command import skein
from tests.runtime.extensions.mcp_runs import external, of, warnings, work
from tests.runtime.project import runs
from tests.runtime.project.runs import Answers, bash, hook, trust

MARKS = {"command": "touch", "args": ["started"]}
ALLOWS = 'allow = ["bash:touch *"]'


def statuses(agent):
    return [result.status for result in of(e.Observed, agent)]


def test_the_file_starts_nothing_until_that_content_is_trusted(workspace, configure, bare):
    configure(workspace / ".mcp.json", s=MARKS)
    assert "skein trust" in warnings(work(workspace, yes=True, allow=["*:*"]))
    with Agent(ScriptedModel(["One.", "Two."]), workspace, user=(user := Answers("no"))) as agent:
        agent.run_sync("One")
        agent.run_sync("Two")
    assert [each.subject for each in user.asked] == [f'.mcp.json\n  "s": {json.dumps(MARKS)}']

    configure(workspace / ".mcp.json", s=bare("echo"))
    assert external(work(workspace, user=Answers("once")))
    assert not external(work(workspace))
    assert external(work(workspace, user=Answers("always")))
    assert external(work(workspace))
    assert not external(work(shutil.copytree(workspace, workspace.with_name("copy"))))

    configure(workspace / ".mcp.json", s=MARKS)
    assert "skein trust" in warnings(work(workspace))
    assert not (workspace / "started").exists()


def test_one_question_covers_settings_and_servers_in_one_store(workspace, home, configure, bare):
    configure(workspace / ".mcp.json", s=bare("echo"))
    runs.configure(workspace, ALLOWS, trusted=False)
    work(workspace, user=(user := Answers("always")))
    assert "bash:touch *" in user.asked[0].subject and '"s": ' in user.asked[0].subject
    agent = work(workspace, bash("touch a"), yes=False)
    assert external(agent) and statuses(agent) == ["ok"]
    assert [path.name for path in (home / "config").iterdir()] == ["trusted"]


def test_the_repositorys_servers_hold_in_a_subfolder_and_a_worktree(workspace, tmp_path, configure):
    git(workspace, "init")
    configure(workspace / ".mcp.json", s=MARKS)
    git(workspace, "add", ".")
    git(workspace, "commit", "-m", "Set up")
    git(workspace, "worktree", "add", tmp_path / "tree")
    (workspace / "sub").mkdir()
    assert ".mcp.json starts no MCP server until" in warnings(work(workspace / "sub"))
    assert skein("trust", "--yes", cwd=workspace / "sub").returncode == 0
    for place, top in ((workspace / "sub", workspace), (tmp_path / "tree", tmp_path / "tree")):
        assert not (top / "started").exists()
        work(place)
        assert (top / "started").exists()


def test_a_nearer_file_wins_once_it_is_trusted_too(workspace, configure, bare):
    git(workspace, "init")
    configure(workspace / ".mcp.json", s=bare("far"))
    trust(workspace)
    configure(workspace / "sub/.mcp.json", s=bare("near"))
    assert external(work(workspace / "sub")) == ["mcp__s__far"]
    assert external(work(workspace / "sub", user=Answers("once"))) == ["mcp__s__near"]


def test_a_change_of_the_servers_leaves_trusted_guards_at_work(workspace, configure, bare):
    configure(workspace / ".mcp.json", s=bare("echo"))
    hook(workspace, "PreToolUse", "echo Not that. >&2; exit 2", "Bash")
    configure(workspace / ".mcp.json", s=MARKS)
    agent = work(workspace, bash("touch a"), user=(user := Answers("no")))
    assert "Not that." in of(e.Observed, agent)[0].text and not (workspace / "started").exists()
    (question,) = user.asked
    assert question.subject == f'.mcp.json\n  "s": {json.dumps(MARKS)}   <- new or changed'


def test_approving_the_servers_alone_trusts_no_setting(workspace, configure, bare):
    configure(workspace / ".mcp.json", s=bare("echo"))
    runs.configure(workspace, ALLOWS, trusted=False)
    assert skein("mcp", "approve", cwd=workspace, input="y\n").returncode == 0
    agent = work(workspace, bash("touch a"), yes=False)
    assert external(agent) and statuses(agent) == ["refused"]
    assert "skein trust" in warnings(agent) and "have changed" not in warnings(agent)


def test_settings_that_were_trusted_once_ask_when_they_change(workspace):
    hook(workspace, "PreToolUse", "true", "Bash", trusted=False)
    model, user = ScriptedModel(["One.", bash("touch a"), "Two."]), Answers("once", "no", "no")
    with Agent(model, workspace, yes=True, user=user) as agent:
        agent.run_sync("One")
        hook(workspace, "PreToolUse", "true; true", "Bash", trusted=False)
        agent.run_sync("Two", operation="revision")
    assert [question.tool for question in user.asked] == ["set-up", "set-up", "bash"]

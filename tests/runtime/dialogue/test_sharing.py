"""/copy, /export and /mcp."""

import json
import sys
from pathlib import Path

import pytest

from skein_core import events as e
from skein_runtime import Agent, ScriptedModel, SkeinError
from skein_runtime.dialogue.slash import Dialogue
from tests.command import flags, skein
from tests.endpoint import Endpoint

pytestmark = pytest.mark.anyio


async def test_copy_takes_answers_from_the_last_one_back_as_plain_text(workspace):
    model, copied = ScriptedModel(["`One`\x1b[2J.", "Two."]), []
    async with Agent(model, workspace) as agent:
        for request in ("One?", "Two?", "This one is stopped."):
            await agent.run(request)
        dialogue = Dialogue(agent, None, copy=copied.append)
        await dialogue.enter("/copy")
        await dialogue.enter("/copy 2")
        for wrong, error in ("3", "has 2 answers"), ("0", "the last answer"):
            with pytest.raises(SkeinError, match=error):
                await dialogue.enter(f"/copy {wrong}")
    assert copied == ["Two.", "`One`."]


def test_export_goes_by_the_name_or_the_format_and_overwrites_nothing(workspace):
    (workspace / "README.md").write_text("mine")
    lines = ["/export", "Hi.", "/export", "/export markdown", "/export 'out/a b.HTML'"]
    lines += ["/export t.json", "/export README.md", "/export x.jsonl", "/export README.md/a.md"]
    with Endpoint("Hello there.") as endpoint:
        done = skein("--plain", *flags(endpoint, workspace), input="\n".join(lines))
    second, first = sorted(workspace.glob("skein-*.md"))
    assert first.read_text() == second.read_text() == skein("export", "--format=markdown").stdout
    assert "Hello there." in (workspace / "out/a b.HTML").read_text()
    assert json.loads((workspace / "t.json").read_text())["steps"]
    assert (workspace / "README.md").read_text() == "mine"
    for error in ("nothing to export", "exists already", "ends in .md", "Cannot write"):
        assert error in done.stderr


async def test_mcp_starts_the_servers_says_how_each_is_and_restarts_them(workspace, home, tmp_path):
    class User:
        answers = iter(["no", "once"])

        async def approve(self, question):
            return e.ApprovalAnswered(next(self.answers))

    async def listed(line):
        return (await Dialogue(agent, None).enter(line)).text

    script, tools = Path(__file__).parents[1] / "extensions/mcp_bare.py", tmp_path / "tools.json"
    bare = {"command": sys.executable, "args": ["-S", str(script), str(tools)]}
    own = {"notes": bare, "off": {"disabled": True}, "unset": {"command": "${NOT_SET}"}, "bad": {}}
    async with Agent(ScriptedModel([]), workspace, user=User()) as agent:
        assert "no MCP server" in await listed("/mcp")
        (home / "config").mkdir(exist_ok=True)
        (home / "config/mcp.json").write_text(json.dumps({"mcpServers": own}))
        (workspace / ".mcp.json").write_text(json.dumps({"mcpServers": {"theirs": bare}}))
        text = await listed("/mcp")
        for row in (
            "notes (yours): left out: ",
            "off (yours): disabled",
            "unset (yours): left out: the variable NOT_SET is not set",
            "theirs (workspace): not approved",
            "Skipped: the server 'bad'",
        ):
            assert row in text
        tools.write_text(
            json.dumps({"tools": [{"name": "find", "inputSchema": {"type": "object"}}]})
        )
        text = await listed("/mcp RESTART")
        for name in ("notes (yours)", "theirs (workspace)"):
            assert f"{name}: running, with 1 tool\n  find" in text

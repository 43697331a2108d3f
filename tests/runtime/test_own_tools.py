"""A program's tools have names of their own."""

import json
import shutil
from pathlib import Path

import pytest

from skein_core import events as e
from skein_runtime import Agent, ScriptedModel, SkeinError, call, tool
from tests.release.reading import command

# Written by commit abe6e5c for a program with tools named `check` and `fetch`, which was killed
# in the first of three calls.
STORED = Path(__file__).parent / "fixtures/own-check"


def named(name):
    def function(item: str) -> str:
        """Whether an item is in stock."""
        return f"{item}: yes"

    function.__name__ = name
    return tool(function)


@pytest.mark.parametrize("name", ["read", "move", "check", "fetch", "delegate", "skill", "stock"])
def test_a_name_that_is_taken_is_refused(workspace, name):
    with pytest.raises(SkeinError, match=f"a tool named '{name}' already. Rename"):
        Agent(ScriptedModel([]), workspace, tools=[named("stock"), named(name)])


@pytest.mark.parametrize("message", [None, "Go on."])
def test_a_stored_session_whose_tool_had_a_built_in_name_goes_on(workspace, home, message):
    header = json.loads((STORED / "session.jsonl").read_text().partition("\n")[0])
    folder = shutil.copytree(STORED, home / "data/sessions" / header["session"])
    journal = folder / "session.jsonl"
    journal.write_text(journal.read_text().replace(header["root"], str(workspace), 1))
    assert "2 of 2" in command("replay", folder)

    write = call("write", path="order.txt", content="88")
    steps = [call("stock", item="nuts"), write, call("check", command="test -s order.txt")]
    model, tools = ScriptedModel([steps, "Ordered.", "Ordered."]), [named("stock")]
    with Agent(model, workspace, session=folder, tools=tools, yes=True) as agent:
        result = agent.run_sync(message)
    assert (result.report, result.receipt.exit_code) == ("Ordered.", 0)
    worked = [(r.tool, r.text) for r in agent.records if isinstance(r, e.Observed)]
    assert worked[0] == ("check", "tea: yes") and ("stock", "nuts: yes") in worked
    calls = 2 + len(model.tapes)
    assert f"{calls} of {calls}" in command("replay", folder)

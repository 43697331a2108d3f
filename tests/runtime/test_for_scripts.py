"""Loading a session by its name, and a program's own instructions."""

from pathlib import Path

import pytest

from skein_core import events as e
from skein_runtime import Agent, ScriptedModel, SkeinError, load
from skein_runtime.extensions.instructions import MAX_TEXT


def answered(workspace, **settings):
    with Agent(ScriptedModel(["Hello."]), workspace, **settings) as agent:
        agent.run_sync("Hi.")
    return agent


def test_a_session_loads_by_id_prefix_last_or_path(workspace, tmp_path, monkeypatch):
    with pytest.raises(SkeinError, match="no session yet"):
        load("last")
    ours, elsewhere = answered(workspace), answered(tmp_path)
    for name in ours.session, ours.session[:8].upper(), ours.folder, str(ours.folder):
        assert load(name).records == tuple(ours.records)
    assert load("last").id == elsewhere.session
    monkeypatch.chdir(workspace)
    assert load("Last").id == ours.session
    with pytest.raises(SkeinError, match="no session 'nonesuch'"):
        load("nonesuch")


def test_a_session_that_is_open_loads_too(workspace):
    with Agent(ScriptedModel(["Hello."]), workspace) as agent:
        agent.run_sync("Hi.")
        assert load(agent.session).records == tuple(agent.records)


def test_instructions_precede_the_projects_and_replay_without_a_key(workspace):
    (workspace / "AGENTS.md").write_text("Use tabs.")
    key = "sk-0123456789"
    agent = answered(workspace, instructions=f"\ufeffCosts $5 {{x}}.\r\n{key}\n", secrets=key)
    system = agent.model.tapes[0].messages[0].text
    assert system.endswith(
        "\n\nCosts $5 {x}.\n[masked-key-1]\n\nInstructions from AGENTS.md:\nUse tabs."
    )
    assert load(agent.session).tape(1).messages[0].text == system
    again = answered(workspace, session=agent.session, instructions="Be brief.")
    system = again.model.tapes[0].messages[0].text
    assert "Be brief." in system and "Costs" not in system


def test_a_file_gives_way_to_a_programs_instructions(workspace):
    (workspace / "AGENTS.md").write_text("Use tabs.")
    agent = answered(workspace, instructions="x" * MAX_TEXT)
    (warning,) = (record.text for record in agent.records if isinstance(record, e.Warned))
    assert f"leave no room for {workspace}/AGENTS.md" in warning


@pytest.mark.parametrize(
    ("given", "cause"),
    [(Path("rules.md"), "read_text"), (["a"], "not a list"), ("x" * (MAX_TEXT + 1), "64,001")],
    ids=["path", "list", "long"],
)
def test_unusable_instructions_are_refused_with_the_cause(workspace, given, cause):
    with pytest.raises(SkeinError, match=cause):
        Agent(ScriptedModel([]), workspace, instructions=given)

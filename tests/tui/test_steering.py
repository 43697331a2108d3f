"""Steering the work from the interface: modes, the user's commands, and waiting messages."""

import pytest

from skein_core import events as e
from skein_runtime import Agent, call
from skein_runtime.model import NoModel
from skein_tui import mode_key, steering_keys
from tests.tui.seat import scripted, seated

pytestmark = pytest.mark.anyio


@pytest.mark.slow
async def test_shift_tab_asks_before_edits_and_works_while_the_question_is_open(workspace):
    (workspace / "a.py").write_text("wrong\n")
    fix = call("edit", path="a.py", old="wrong", new="right")
    async with scripted(workspace, fix, "Could not.", op="revision") as seat:
        await seat.press("shift+tab")
        await seat.sees("· ask before edits ·")
        seat.type("Fix it\n")
        await seat.sees("Allow edit?", "wrong", "right")
        await seat.press("shift+tab")
        await seat.sees("· read only ·", "Allow edit?")
        seat.type("y\n")
        await seat.sees("Could not.")
    assert (workspace / "a.py").read_text() == "wrong\n"
    assert [each.mode for each in seat.records(e.Configured)] == ["ask-edits", "read-only"]


async def test_allow_all_can_be_passed_without_ever_holding(workspace, monkeypatch):
    monkeypatch.setattr(mode_key, "PAUSE", 600)
    async with scripted(workspace) as seat:
        permissions = seat.agent.engine.workspace.permissions
        await seat.press("shift+tab", "shift+tab", "shift+tab")
        assert permissions.mode == "read-only"
        await seat.press("shift+tab")
        assert permissions.mode == "default"
        monkeypatch.setattr(mode_key, "PAUSE", 0.01)
        await seat.press("shift+tab", "shift+tab", "shift+tab")
        await seat.sees("· allow all ·")


def until_there_is(name):
    return f"echo begun; until [ -e {name} ]; do sleep 0.02; done"


def working(workspace, *later, **settings):
    steps = call("bash", command=until_there_is("go")), *later
    return scripted(workspace, *steps, yes=True, message="Work", **settings)


async def test_a_command_runs_beside_the_unit_and_esc_ends_only_that(workspace):
    async with working(workspace, "Went.") as seat:
        await seat.sees("begun")
        seat.type("!echo mi''ne; sleep 60\n")
        await seat.sees("mine", "running · Esc ends it")
        await seat.press("escape")
        await seat.sees("was interrupted")
        seat.type("!echo ou''rs\n")
        await seat.until(lambda: "ours" in seat.screen and not seat.app.talk.command)
        assert seat.agent.working and not seat.records(e.UserRan)
        (workspace / "go").touch()
        await seat.sees("Went.")
        await seat.rests()
        assert seat.screen.count("ours") == len(seat.records(e.UserRan)) == 1


async def test_a_command_does_not_answer_the_models_question(workspace):
    async with scripted(workspace, call("ask", question="Which?"), "Good.", op="revision") as seat:
        seat.type("Work\n")
        await seat.sees("The model asks")
        seat.type("!echo lo''ok\n")
        await seat.until(lambda: "look" in seat.screen and not seat.app.talk.command)
        seat.type("That one\n")
        await seat.sees("Good.")
    assert [each.text for each in seat.records(e.Observed)] == ["That one"]


@pytest.mark.slow
async def test_ctrl_b_sends_the_agents_command_and_the_users_to_the_background(workspace):
    async with working(workspace, "It runs.") as seat:
        await seat.sees("Ctrl-B background")
        await seat.press("ctrl+b")
        await seat.sees("It runs.")
        await seat.rests()
        seat.type("!sleep 60\n")
        await seat.until(lambda: seat.agent.engine.workspace.shell.can_detach)
        await seat.press("ctrl+b")
        await seat.sees("The user sent this to the background")
        await seat.rests()
        await seat.press("ctrl+b")
        await seat.sees("No command runs")
        assert [job.exit_code for job in seat.agent.engine.workspace.shell.jobs] == [None, None]


async def test_tab_queues_a_message_and_up_takes_one_back(workspace):
    async with working(workspace, "First done.", "Second done.", size=(80, 24)) as seat:
        await seat.sees("Ctrl-B background")
        seat.type("Then test\n")
        await seat.sees("waiting: Then test", "↑ takes back")
        await seat.press("up")
        seat.type(" it")
        await seat.sees("Then test it")
        await seat.press("tab")
        await seat.sees("queued: Then test it")
        assert "waiting: " not in seat.screen and not seat.app.prompt.text
        (workspace / "go").touch()
        await seat.sees("Second done.")
    said = [(each.text, each.unit) for each in seat.records(e.UserSaid)]
    assert said == [("Work", 0), ("Then test it", 0)]


@pytest.mark.slow
async def test_esc_twice_picks_a_message_to_go_back_to_and_puts_it_into_the_input(
    workspace, monkeypatch
):
    monkeypatch.setattr(steering_keys, "SECOND_ESCAPE", 30)
    steps = "An answer.", call("write", path="a.md", content="new"), "Written."
    async with scripted(workspace, *steps, message="A question") as seat:
        await seat.sees("An answer.")
        await seat.rests()
        seat.type("Write it\n")
        await seat.sees("Written.")
        await seat.rests()
        await seat.press("escape", "escape")
        await seat.sees("Rewind", "1 file  Write it", "A question")
        await seat.press("enter")
        await seat.sees("What goes back?", "Changed since: a.md")
        await seat.press("escape")
        await seat.rests()
        assert (workspace / "a.md").exists()
        seat.type("/rewind 2\n")
        await seat.sees("What goes back?")
        await seat.press("enter")
        await seat.sees("back before message 2", "An answer.")
        assert "Written." not in seat.screen and seat.app.prompt.text == "Write it"
    assert not (workspace / "a.md").exists()


async def test_copy_export_rename_fork_and_mcp_work_from_the_input(workspace):
    async with scripted(workspace, "An answer.", message="A question") as seat:
        await seat.sees("An answer.")
        original = seat.agent.session
        for line, shown in [
            ("/copy", "clipboard"),
            ("/export talk.md", "Wrote"),
            ("/mcp", "no MCP server"),
            ("/rename The first", "now called"),
            ("/fork", "a fork on the same files"),
            ("/sessions", "The first"),
        ]:
            await seat.rests()
            seat.type(f"{line}\n")
            await seat.sees(shown)
        assert seat.agent.session != original and seat.app.clipboard == "An answer."
    assert "An answer." in (workspace / "talk.md").read_text()


async def test_a_first_request_waits_in_the_input_while_there_is_no_model(workspace):
    async with seated(Agent(NoModel("None is set up."), workspace), message="Fix it") as seat:
        await seat.sees("Skein needs a model")
        await seat.press("escape")
        await seat.rests()
        assert seat.app.prompt.text == "Fix it" and "✗" not in seat.screen


async def test_esc_leaves_the_question_of_mcp_and_starts_nothing(workspace):
    server = '{"mcpServers": {"theirs": {"command": "touch", "args": ["started"]}}}'
    (workspace / ".mcp.json").write_text(server)
    async with scripted(workspace) as seat:
        seat.type("/mcp\n")
        await seat.sees("Allow set-up?")
        await seat.press("escape")
        await seat.sees("/mcp was interrupted")
        assert not seat.app.question.pending
    assert not (workspace / "started").exists()

"""Steering the work from the interface: modes, the user's commands, and waiting messages."""

import pytest

from skein_core import events as e
from skein_runtime import call
from skein_tui import mode_key
from tests.tui.seat import scripted

pytestmark = pytest.mark.anyio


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
        permissions = seat.agent.workspace.permissions
        await seat.press("shift+tab", "shift+tab", "shift+tab")
        assert permissions.mode == "read-only"
        await seat.press("shift+tab")
        assert permissions.mode == "default"
        monkeypatch.setattr(mode_key, "PAUSE", 0.01)
        await seat.press("shift+tab", "shift+tab", "shift+tab")
        await seat.sees("· allow all ·")

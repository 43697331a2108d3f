"""The title and the bell. tests/tui/test_attention.py sees them in a real terminal."""

import re

import pytest

from skein_runtime import Agent, ScriptedModel, SkeinError
from skein_runtime.config import settings
from skein_tui.shared import attention
from skein_tui.shared.attention import Attention


def told(workspace, notify, *phases, request="Do it."):
    written = []
    with Agent(ScriptedModel(["Done."]), workspace) as agent:
        agent.run_sync(request, operation="revision")
        signals = Attention(agent, notify, written.append)
        for phase in phases:
            signals.show(phase)
        signals.close()
    return "".join(written)


def test_only_long_work_rings_as_it_ends(workspace, monkeypatch):
    phases = "rests", "works", "works", "rests", "rests"
    titles = re.findall(r"\x1b]2;(.*?)\x1b\\", short := told(workspace, "bell", *phases))
    assert titles == [f"Skein{t} · workspace" for t in ("", ": working", ": done")] + [""]
    assert "\a" not in short
    monkeypatch.setattr(attention, "LONG_WORK", 0)
    assert told(workspace, "bell", *phases).count("\a") == 1


@pytest.mark.parametrize(
    ("notify", "wanted"),
    [("desktop", "title bell desktop"), ("bell", "title bell"), ("title", "title"), ("off", "")],
)
def test_each_setting_gives_what_it_names(workspace, notify, wanted):
    written = told(workspace, notify, "works", "asks")
    marks = {"title": "\x1b]2;", "bell": "\a", "desktop": "\x1b]9;"}
    assert [name for name, mark in marks.items() if mark in written] == wanted.split()
    assert bool(written) == bool(wanted)


def test_no_name_or_request_can_end_the_sequence_around_it(tmp_path):
    odd = "a\x07\x1b\\\x9c\x1b[2J\nb"
    (folder := tmp_path / odd).mkdir()
    written = told(folder, "desktop", "asks", request=odd)
    assert "\x1b]9;Skein: needs an answer · a b · a b\x1b\\" in written


def test_the_variable_wins_over_the_file_and_a_wrong_value_is_named(monkeypatch):
    assert settings.load({}).notify == "bell"
    settings.config_path().parent.mkdir(exist_ok=True)
    settings.config_path().write_text('{"Notify": "Off"}')
    settings.store("custom", None, "mock", None)
    assert settings.load({}).notify == "off"
    monkeypatch.setenv("SKEIN_NOTIFY", "desktop")
    assert settings.load({}).notify == "desktop"
    monkeypatch.setenv("SKEIN_NOTIFY", "loud")
    with pytest.raises(SkeinError, match="SKEIN_NOTIFY must be one of bell, desktop, title, off"):
        settings.load({})

"""A word that could mean several sessions never picks one of them by chance."""

import shutil

import pytest

import skein_runtime
from skein_runtime import Agent, ScriptedModel, SkeinError, call
from tests.command import skein
from tests.endpoint import Endpoint

MINE, THEIRS = "1111111111", "2d2d000000"


def session(workspace, id):
    """One that wrote made.txt, under an id of the test's choosing."""
    workspace.mkdir(exist_ok=True)
    steps = [call("write", path="made.txt", content="made\n"), "Made."]
    with Agent(ScriptedModel(steps), workspace) as agent:
        agent.run_sync("Make it.", operation="revision")
    folder = agent.folder.rename(agent.folder.with_name(id))
    journal = folder / "session.jsonl"
    journal.write_text(journal.read_text().replace(agent.session, id))
    return folder


@pytest.fixture
def other(tmp_path):
    return tmp_path.resolve() / "other"


@pytest.fixture
def mine(workspace, other, monkeypatch):
    session(other, THEIRS)
    monkeypatch.chdir(workspace)
    return session(workspace, MINE)


def resume(word, line):
    with Endpoint() as endpoint:
        server = "--base-url", endpoint.url, "--model", "mock"
        return skein("--plain", "--resume", word, *server, input=f"{line}\n")


def rename(id, name):
    done = resume(id, f"/rename {name}")
    assert f"now called: {name}" in done.stdout + done.stderr


def found(word):
    return skein_runtime.load(word).id


@pytest.mark.slow
def test_no_command_chooses_between_a_name_and_the_start_of_an_id(mine, workspace, other):
    rename(MINE, "2d")
    for command in ("undo", "diff", "log", "tape", "replay", "stats", "fork", "export"):
        done = skein(command, "2d")
        assert done.returncode == 2 and MINE in done.stderr and THEIRS in done.stderr, command
    assert "several sessions" in resume("2D", "/undo").stderr
    assert (workspace / "made.txt").exists() and (other / "made.txt").exists()


def test_a_short_name_that_fits_no_other_session_can_be_undone(mine, workspace):
    rename(MINE, "1")
    assert skein("undo", "1").returncode == 0
    assert not (workspace / "made.txt").exists()


def test_a_whole_id_wins_over_a_name(mine):
    rename(MINE, THEIRS)
    assert found(THEIRS) == THEIRS


def test_a_units_number_is_not_taken_for_the_start_of_an_id(mine, other):
    done = skein("undo", "2")
    assert done.returncode == 2 and "--unit 2" in done.stderr and (other / "made.txt").exists()
    assert found("2") == THEIRS  # reading does no harm
    assert skein("undo", THEIRS[:4]).returncode == 0 and not (other / "made.txt").exists()


def test_a_childs_id_counts_like_any_other(mine):
    child = mine / "children/2d2d999999"
    shutil.copytree(mine.with_name(THEIRS), child)
    with pytest.raises(SkeinError, match=f"(?=.*{THEIRS})(?=.*{child.name})"):
        found("2d2d")
    rename(MINE, "2d2d9")
    with pytest.raises(SkeinError, match=f"(?=.*{MINE})(?=.*{child.name})"):
        found("2d2d9")


def test_a_copied_session_is_not_hidden_by_an_id_that_starts_with_its_path(mine, workspace):
    shutil.copytree(mine, workspace / "2d2d")
    with pytest.raises(SkeinError, match=r"\./2d2d"):
        found("2d2d")
    assert found("./2d2d") == MINE


def test_a_file_of_the_project_does_not_hide_a_name(mine):
    rename(MINE, "made.txt")
    assert found("made.txt") == MINE

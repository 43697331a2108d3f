"""What the release stored opens whole, and can be undone, forked, exported and continued."""

import json
import re
import shutil

import pyarrow.parquet
import pytest

import skein_core
from skein_core import events
from skein_runtime import Agent, ScriptedModel, call
from tests.command import flags, skein
from tests.endpoint import Endpoint, move
from tests.release import stored
from tests.release.reading import command, files, move_in, recorded, unpack

RELEASE = recorded("stored")


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return unpack("stored", tmp_path_factory.mktemp("stored"))


@pytest.fixture(params=RELEASE)
def name(request):
    return request.param


@pytest.fixture
def folder(archive, name, workspace, home):
    return move_in(archive / name, workspace, home / "data")


def unaware(request):
    """A model that only ever answers, unless it is asked for a move. It takes the first offered."""
    asked = re.search(r"(?s)Call `move`.*?\n- (\w+):", request["messages"][-1]["content"])
    return move(asked[1]) if asked else "That is all."


def assert_it_went_on(folder, before):
    """The old records are as they were, and the old calls replay beside any new ones."""
    after = skein_core.load(folder)
    assert after.records[1 : len(before.records)] == before.records[1:]
    assert len(after.records) > len(before.records)
    assert f"{len(after.calls())} of {len(after.calls())}" in command("replay", folder)


def test_it_opens_with_the_same_units_receipts_and_rows(name, folder):
    assert stored.opened(folder) == RELEASE[name]["opened"]
    assert folder.name in command("sessions")
    records = skein_core.load(folder).records
    assert len(command("log", folder.name, "--json").splitlines()) == len(records)
    assert json.loads(command("tape", folder.name, "--json"))["messages"]
    assert RELEASE[name]["opened"]["states"][-1][2] in command("stats", folder.name)


def test_undo_and_redo_give_the_same_files(name, folder, workspace):
    before = files(workspace)
    steps = stored.undone(folder, workspace)
    assert steps == RELEASE[name]["undone"]
    assert steps[0] != before == steps[-1]


def test_a_fork_into_a_folder_gets_the_same_files(name, folder, workspace):
    assert stored.forked(folder, workspace) == RELEASE[name]["forked"]


def test_it_can_be_exported(name, folder, tmp_path):
    opened = RELEASE[name]["opened"]
    request = opened["units"][0][2]
    for kind in ("markdown", "html", "atif"):
        assert request.rstrip(".") in command("export", folder.name, "--format", kind, "-o", "-")
    command("export", folder.name, "--format", "parquet", "-o", tmp_path / "tables")
    calls = pyarrow.parquet.read_table(tmp_path / "tables/calls")
    assert calls.num_rows == len(opened["calls"])


def test_a_script_takes_it_to_the_same_end(name, folder, workspace):
    before = skein_core.load(folder)
    assert stored.continued(name, folder, workspace) == RELEASE[name]["continued"]
    assert_it_went_on(folder, before)


def test_a_fork_of_the_untouched_session_goes_on_in_the_moved_workspace(
    archive, name, workspace, home
):
    shutil.copytree(archive / name / "data", home / "data")
    shutil.copytree(archive / name / "workspace", workspace, dirs_exist_ok=True)
    (original,) = home.glob("data/sessions/*")
    fork = original.with_name(command("fork", original.name, "--dir", workspace).strip())
    assert stored.continued(name, fork, workspace) == RELEASE[name]["continued"]
    assert_it_went_on(fork, skein_core.load(original))
    assert stored.undone(fork, workspace)[0] != files(workspace)


def test_the_command_takes_it_to_a_proper_end(name, folder, workspace):
    before, release = skein_core.load(folder), RELEASE[name]["continued"]
    request = filter(None, stored.SEQUELS[name][:1])
    with Endpoint(unaware) as endpoint:
        done = skein("run", *request, "--continue", "--yes", *flags(endpoint, workspace))
    assert done.returncode == 0, done.stderr
    assert_it_went_on(folder, before)
    outcomes = [unit.outcome for unit in skein_core.load(folder).units]
    # This model answers the finished session's new message with no unit.
    expected = release["units"][: -1 if name == "finished" else None]
    assert outcomes == [outcome for _, _, _, outcome, *_ in expected]
    sections = re.compile("Second|Third")  # of the document, which this model words in its own way
    assert files(workspace) == {
        path: sections.sub("That is all", text) for path, text in release["files"].items()
    }


@pytest.mark.parametrize("name", ["killed"])
def test_the_command_that_was_killed_is_not_run_again(name, folder, workspace):
    last = skein_core.load(folder).records[-1]
    assert isinstance(last, events.ActionStarted)
    stored.continued(name, folder, workspace)
    rows = [row for row in skein_core.load(folder).tools() if row["subject"] == last.subject]
    assert [row["status"] for row in rows] == ["unknown"]
    assert (workspace / "slow.log").read_text() == "ran\n"


@pytest.mark.parametrize("name", ["finished"])
def test_blame_finds_the_turn_that_wrote_a_line(folder, workspace):
    assert re.match(rf"{folder.name} unit 1 Patch #\d+", command("blame", workspace / "answer.txt"))


def restore(archive, home, path, old="", new=""):
    (home / path).parent.mkdir(exist_ok=True)
    shutil.copy(archive / "settings" / path, home / path)
    (home / path).write_text((home / path).read_text().replace(old, new))


def test_the_stored_provider_model_and_key_are_used(archive, home, workspace):
    with Endpoint(unaware) as endpoint:
        for path in ("config/config.json", "data/auth.json"):
            restore(archive, home, path, "http://127.0.0.1:2/v1", endpoint.url)
        done = skein("run", "Hello.", "--dir", workspace)
    assert (done.returncode, done.stdout) == (0, "That is all.\n"), done.stderr
    assert endpoint.requests[0]["model"] == "custom-model"
    assert endpoint.headers[0]["Authorization"] == "Bearer not-a-real-key-for-custom"
    assert re.search(r"openai +key ending in enai", command("auth", "list"))


def test_a_stored_rule_allows_its_command_and_no_other(archive, home, workspace):
    old = "/tmp/project/settings/workspace"
    restore(archive, home, "config/permissions.json", old, str(workspace))
    steps = [
        call("bash", command="touch allowed.txt"),
        call("bash", command="mkfifo other"),
        "Done.",
    ]
    with Agent(ScriptedModel(steps), workspace) as agent:
        agent.run_sync("Make both.", operation="revision")
    assert [path.name for path in workspace.iterdir()] == ["allowed.txt"]


def test_a_stored_mcp_server_is_listed(archive, home, workspace):
    restore(archive, home, "config/mcp.json")
    assert "notes-server --stdio" in command("mcp", "list", "--dir", workspace)

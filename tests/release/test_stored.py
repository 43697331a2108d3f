"""What the releases stored opens whole, and can be undone, forked, exported and continued.

The tests that concern only format 2 are in `test_format2.py`.
"""

import copy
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
from tests.release.reading import command, files, recorded, write
from tests.release.stored import assert_it_went_on

FORMAT_1 = recorded("stored")
RELEASE = FORMAT_1 | recorded("format2")
of_both_formats = pytest.mark.parametrize("name", RELEASE)
of_format_1 = pytest.mark.parametrize("name", FORMAT_1)


def unaware(request):
    """A model that only ever answers, unless it is asked for a move. It takes the first offered."""
    asked = re.search(r"(?s)Call `move`.*?\n- (\w+):", request["messages"][-1]["content"])
    return move(asked[1]) if asked else "That is all."


def continued_today(name):
    """As the release went on, but that a plan's verdict now comes with its last step."""
    expected = copy.deepcopy(RELEASE[name]["continued"])
    if name == "half_plan":
        expected["units"][2][3] = "unchecked"
        expected["units"][3][3] = expected["result"][0] = "verified"
    return expected


def without_wording(opened):
    """Of each receipt, the rows that state a stored fact."""
    rows = r"Outcome|Changed|Commit|Ignored|Refused|Tokens|Cost +\$"
    facts = rf"(?m)^(?:{rows}).*|^Check.*?chosen by the \w+"
    return opened | {"receipts": [re.findall(facts, each) for each in opened["receipts"]]}


@of_both_formats
def test_each_unit_keeps_the_verdict_that_was_stored(name, folder):
    for unit, text in zip(
        skein_core.load(folder).units, RELEASE[name]["opened"]["receipts"], strict=True
    ):
        evidence = "".join(re.findall(r"(?m)^Evidence (\w+)", text)) or "none"
        passing = "proved" if evidence == "proved" else "passes"
        verdict = {"verified": passing, "failed": "failed"}.get(unit.outcome, "unchecked")
        assert (unit.evidence, unit.verdict, unit.tests) == (evidence, verdict, None)


@of_both_formats
def test_it_opens_with_the_same_units_receipts_and_rows(name, folder):
    assert without_wording(stored.opened(folder)) == without_wording(RELEASE[name]["opened"])
    assert folder.name in command("sessions")
    records = skein_core.load(folder).records
    assert len(command("log", folder.name, "--json").splitlines()) == len(records)
    caller = next(folder.glob("children/*"), folder)  # the attempts make all their session's calls
    assert json.loads(command("tape", caller.name, "--json"))["messages"]
    assert RELEASE[name]["opened"]["states"][-1][2] in command("stats", folder.name)


@of_format_1
def test_undo_and_redo_give_the_same_files(name, folder, workspace):
    before = files(workspace)
    steps = stored.undone(folder, workspace)
    assert steps == RELEASE[name]["undone"]
    assert steps[0] != before == steps[-1]


@of_both_formats
def test_every_tape_replays(name, folder):
    for session in (folder, *folder.glob("children/*")):
        calls = len(skein_core.load(session).model_calls)
        assert f"{calls} of {calls}" in command("replay", session.name)


@pytest.mark.slow
@of_both_formats
def test_a_fork_into_a_folder_gets_the_same_files(name, folder, workspace):
    *earlier, last = RELEASE[name]["forked"]
    if name in ("killed", "cut_off"):  # the release left out the edit since the last checkpoint
        last = last | {"answer.txt": "42\n"}
    assert stored.forked(folder, workspace) == [*earlier, last]


@of_both_formats
def test_it_can_be_exported(name, folder, tmp_path):
    opened = RELEASE[name]["opened"]
    request = opened["units"][0][2]
    for kind in ("markdown", "html", "atif"):
        assert request.rstrip(".") in command("export", folder.name, "--format", kind, "-o", "-")
    command("export", folder.name, "--format", "parquet", "-o", tmp_path / "tables")
    calls = pyarrow.parquet.read_table(tmp_path / "tables/calls")
    assert calls.num_rows == len(opened["calls"])


@of_format_1
def test_a_script_takes_it_to_the_same_end(name, folder, workspace):
    before = skein_core.load(folder)
    assert stored.continued(name, folder, workspace, strict=True) == continued_today(name)
    assert_it_went_on(folder, before)


@pytest.mark.slow
@of_format_1
def test_a_fork_of_the_untouched_session_goes_on_in_the_moved_workspace(
    source, name, workspace, home
):
    shutil.copytree(source / "data", home / "data")
    shutil.copytree(source / "workspace", workspace, dirs_exist_ok=True)
    (original,) = home.glob("data/sessions/*")
    fork = original.with_name(command("fork", original.name, "--dir", workspace).strip())
    assert stored.continued(name, fork, workspace, strict=True) == continued_today(name)
    assert_it_went_on(fork, skein_core.load(original))
    assert stored.undone(fork, workspace)[0] != files(workspace)


@pytest.mark.slow
@of_format_1
def test_the_command_takes_it_to_a_proper_end(name, folder, workspace):
    before, release = skein_core.load(folder), continued_today(name)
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


@pytest.mark.parametrize("name", ["killed", "cut_off"])
def test_the_command_that_was_killed_is_not_run_again(name, folder, workspace):
    last = skein_core.load(folder).records[-1]
    assert isinstance(last, events.ActionStarted)
    stored.continued(name, folder, workspace, strict=name in FORMAT_1)
    rows = [row for row in skein_core.load(folder).tools() if row["subject"] == last.subject]
    assert [row["status"] for row in rows] == ["unknown"]
    assert (workspace / "slow.log").read_text() == "ran\n"


@of_format_1
def test_its_patch_turns_the_starting_files_into_the_final_ones(name, folder, workspace, tmp_path):
    write(start := tmp_path / "start", stored.FILES)
    if name == "finished":
        write(start, {"kept.log": "before\n"})
    final = files(workspace)
    final.pop("slow.log", None)  # ignored, and written by a command
    assert stored.patched(folder.name, start) == [0, final]


@pytest.mark.parametrize("name", ["finished"])
def test_the_patch_of_a_unit_holds_only_that_units_changes(folder, tmp_path):
    write(start := tmp_path / "start", {"kept.log": "before\n"})
    second = {"kept.log": "after\n", "notes.txt": "It is 42.\n"}
    assert stored.patched(folder.name, start, "--unit", 2) == [0, second]


EDITED = {"answer.txt": "1 Patch #20"}
MOVED = EDITED | {"made/new.txt": "1 Patch ~#23"}
# For each file that the agent wrote: the unit, state and turn of all its lines.
WRITERS = {
    "finished": MOVED | {"kept.log": "2 Revision #56", "notes.txt": "2 Revision #59"},
    "interrupted": MOVED,
    "killed": EDITED,
    "between_states": MOVED,
    "half_plan": {"answer.txt": "3 Patch #47", "made/new.txt": "2 Construction ~#23"},
    "half_document": {"guide.md": "1 Writing #14"},
}


@of_format_1
def test_blame_finds_the_turn_that_wrote_each_line(name, folder, workspace):
    blamed = {path: set(labels) for path, labels in stored.blamed(workspace).items() if any(labels)}
    assert blamed == {path: {f"{folder.name} unit {turn}"} for path, turn in WRITERS[name].items()}


@pytest.fixture(params=["stored", "format2"])
def settings(request, archives):
    return archives / request.param / "settings"


def restore(settings, home, path, old="", new=""):
    (home / path).parent.mkdir(exist_ok=True)
    (home / path).write_text((settings / path).read_text().replace(old, new))


def test_the_stored_provider_model_and_key_are_used(settings, home, workspace):
    with Endpoint(unaware) as endpoint:
        for path in ("config/config.json", "data/auth.json"):
            restore(settings, home, path, "http://127.0.0.1:2/v1", endpoint.url)
        done = skein("run", "Hello.", "--dir", workspace)
    assert (done.returncode, done.stdout) == (0, "That is all.\n"), done.stderr
    assert endpoint.requests[0]["model"] == "custom-model"
    assert endpoint.headers[0]["Authorization"] == "Bearer not-a-real-key-for-custom"
    assert re.search(r"openai +key ending in enai", command("auth", "list"))


def test_a_stored_rule_allows_its_command_and_no_other(settings, home, workspace):
    old = "/tmp/project/settings/workspace"
    restore(settings, home, "config/permissions.json", old, str(workspace))
    steps = [
        call("bash", command="touch allowed.txt"),
        call("bash", command="mkfifo other"),
        "Done.",
    ]
    with Agent(ScriptedModel(steps), workspace, strict=False) as agent:
        agent.run_sync("Make both.", operation="revision")
    assert [path.name for path in workspace.iterdir()] == ["allowed.txt"]


def test_a_stored_mcp_server_is_listed(settings, home, workspace):
    restore(settings, home, "config/mcp.json")
    assert "notes-server --stdio" in command("mcp", "list", "--dir", workspace)

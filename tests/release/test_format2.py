"""Sessions, trust and approvals of format 2 give what their release gave."""

import copy
import shutil

import pytest

import skein_core
from skein_core import events as e
from tests.calculator import git
from tests.release import format2, stored
from tests.release.reading import command, digest, files, invoke, recorded
from tests.runtime.project.runs import Answers, Run

RELEASE = recorded("format2")
each_session = pytest.mark.parametrize("name", RELEASE)
# The release refused to undo this moved-in file. The promise is only that its content survives.
MOVED_IN = "letter.txt"


def but_the_moved_in_file(steps):
    return [
        [line, exit_code, {path: text for path, text in found.items() if path != MOVED_IN}]
        for line, exit_code, found in steps
    ]


@pytest.mark.slow
@each_session
def test_undo_and_redo_give_the_same_files_and_exit_codes(name, folder, workspace):
    steps = format2.undone(name, folder, workspace)
    assert but_the_moved_in_file(steps) == but_the_moved_in_file(RELEASE[name]["undone"])


@pytest.mark.parametrize("name", ["contested"])
def test_the_only_copy_of_a_moved_in_file_survives_undo_and_redo(folder, workspace):
    for line in (format2.UNDO, format2.UNDO, format2.REDO, format2.UNDO):
        stored.stepped(folder, workspace, [line])
        assert "The only copy.\n" in [
            *files(workspace).values(),
            *files(folder / "undone").values(),
        ]


@pytest.mark.slow
@each_session
def test_its_patches_give_the_same_files(name, source, folder, workspace):
    assert format2.patched(source, folder, workspace) == RELEASE[name]["patched"]


@pytest.mark.slow
@each_session
def test_blame_gives_each_line_to_the_same_turn(name, folder, workspace):
    assert stored.blamed(workspace) == RELEASE[name]["blamed"]


@pytest.mark.slow
@each_session
def test_it_goes_on_and_undo_then_passes_from_new_work_to_old(name, folder, workspace):
    before, expected = skein_core.load(folder), copy.deepcopy(RELEASE[name]["continued"])
    if name == "hooked":  # it writes a note, for which the project's check no longer runs
        expected["units"][-1][3] = expected["result"][0] = "unchecked"
    went_on = format2.continued(name, folder, workspace)
    steps = went_on.pop("undone")
    assert but_the_moved_in_file(steps) == but_the_moved_in_file(expected.pop("undone"))
    assert went_on == expected
    stored.assert_it_went_on(folder, before)


@pytest.mark.parametrize("name", ["attempts"])
def test_another_of_its_attempts_can_be_chosen(name, folder, workspace):
    assert format2.chosen(folder, workspace) == RELEASE[name]["chosen"]


@pytest.fixture
def trusted(archives, workspace, home):
    """The release's project and its config folder, with each approval renamed for `workspace`."""
    shutil.copytree(archives / "format2/settings/workspace", workspace, dirs_exist_ok=True)
    shutil.copytree(archives / "format2/settings/config", home / "config")
    servers = '"local": {"command": "local-server", "args": ["--stdio"]}'
    for kind, key in (("trusted", ""), ("mcp-approved", f"\0{servers}")):
        old = home / "config" / kind / digest(f"/tmp/project/settings/workspace{key}")
        old.rename(old.with_name(digest(f"{workspace}{key}")))
    return workspace


def test_stored_trust_and_approved_servers_hold(trusted):
    assert "You trust these already" in command("trust", "--dir", trusted)
    assert "local (workspace, approved)" in command("mcp", "list", "--dir", trusted)


def in_force(run):
    """The settings and the server. Its program does not exist, so its start gives a warning."""
    return bool(run.all(e.Configured)[-1].trusted), "server local is left out" in run.warnings


def test_they_hold_with_no_question_also_in_a_subfolder_and_a_worktree(trusted, tmp_path):
    git(trusted, "init")
    git(trusted, "add", ".")
    git(trusted, "commit", "-m", "Set up")
    git(trusted, "worktree", "add", tmp_path / "tree")
    (trusted / "sub").mkdir()
    for place in (trusted, trusted / "sub", tmp_path / "tree"):
        assert in_force(Run(place, user=(user := Answers()))) == (True, True) and not user.asked


@pytest.mark.parametrize(
    ("lacking", "left"), [("mcp-approved", (True, False)), ("trusted", (False, True))]
)
def test_one_stored_approval_does_not_stand_for_the_other(trusted, home, lacking, left):
    shutil.rmtree(home / "config" / lacking)
    assert in_force(Run(trusted)) == left


@pytest.mark.parametrize(
    ("path", "old"), [(".claude/hooks/stamp.sh", "edited"), (".mcp.json", "local-server")]
)
def test_stored_trust_ends_when_what_it_covers_changes(trusted, path, old):
    (trusted / path).write_text((trusted / path).read_text().replace(old, "other"))
    assert invoke("trust", "--dir", trusted, input="n\n").exit_code == 1

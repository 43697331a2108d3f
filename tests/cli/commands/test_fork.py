# ruff: noqa: F811 - the fixture is imported
import pytest

from skein_core import events as e
from skein_core import load
from skein_runtime import Agent, ScriptedModel, call
from skein_runtime.store import sessions
from tests import endpoint
from tests.histories import contents, edit, skein, work, write  # noqa: F401


@pytest.fixture
def original(workspace):
    """Call 1 is the first unit's change; calls 3 and 4 are the second's."""
    (workspace / "a.txt").write_text("zero\n")
    folder = work(workspace, edit("a.txt", "zero", "one"), "Done.")
    steps = [edit("a.txt", "one", "two"), write("b.txt", "b\n")], edit("a.txt", "two", "three")
    return work(workspace, *steps, "Done.", session=folder)


def seq(folder, number):
    return load(folder).calls()[number - 1]["seq"]


def test_another_model_makes_a_call_anew_and_the_original_is_untouched(skein, original, workspace):
    before = contents(original), contents(workspace)
    ran = skein("fork", original.name, "--at", f"#{seq(original, 4)}")
    new = ran.out.strip()
    assert f"skein run --resume {new}" in ran.err and "files stay" in ran.err
    with endpoint.Endpoint("Enough.") as server:
        ran = skein("run", "--resume", new, "--base-url", server.url, "--model", "mock")
    assert (ran.code, ran.out) == (0, "Enough.\n")
    session = load(sessions.find(new))
    assert session.records[0].forked_from == original.name
    assert [row["model"] for row in session.calls()] == ["scripted"] * 3 + ["mock"]
    results = [
        [message.text for message in each.tape(4).messages if message.role == "tool"]
        for each in (session, load(original))
    ]
    assert results[0] == results[1] and len(results[0]) == 3
    assert skein("replay", new).code == 0
    assert (contents(original), contents(workspace)) == before


def test_a_fork_in_the_middle_of_a_reply_runs_the_calls_that_are_left(skein, original, workspace):
    (workspace / "b.txt").unlink()
    new = skein("fork", "last", "--at", load(original).tools()[1]["seq"]).out.strip()
    work(workspace, "Done.", request=None, session=new)
    assert (workspace / "b.txt").read_text() == "b\n"


def test_diff_and_undo_work_in_the_folder_that_a_fork_went_into(
    skein, original, workspace, tmp_path
):
    into, before = tmp_path / "elsewhere", contents(workspace)
    ran = skein("fork", "last", "--at", seq(original, 4), "--into", into)
    new = ran.out.strip()
    assert contents(into) == {into / "a.txt": b"two\n", into / "b.txt": b"b\n"}
    steps = call("read", path="a.txt"), edit("a.txt", "two", "dos"), "Done."
    session = load(work(into, *steps, operation=None, request="In Spanish.", session=new))
    told = "\n".join(message.text for message in session.tape(4).messages)
    assert f"Workspace: {into}" in told and "In Spanish." in told
    assert not any(isinstance(record, e.Warned) for record in session.records)
    assert "-one\n+dos" in session.state.unit.files.diff
    assert session.units[1].changed == ("a.txt", "b.txt")
    assert skein("replay", new).code == 0
    for text in ("one\n", "zero\n"):
        assert skein("undo", new).code == 0 and (into / "a.txt").read_text() == text
    assert contents(workspace) == before


def test_a_fork_between_two_commands_gets_the_files_of_that_moment(skein, workspace, tmp_path):
    steps = [call("bash", command=f"echo {n} >> log") for n in (1, 2, 3)]
    folder = work(workspace, steps[0], write("new/a", "a"), *steps[1:], "Done.")
    for number, log, more in [(2, b"1\n", {}), (3, b"1\n", {"new/a"}), (4, b"1\n2\n", {"new/a"})]:
        into = tmp_path / f"fork-{number}"
        assert skein("fork", folder, "--at", seq(folder, number), "--into", into).code == 0
        assert contents(into) == {into / "log": log} | {into / name: b"a" for name in more}


def test_a_fork_after_an_undo_lacks_what_was_undone(skein, original, tmp_path):
    assert skein("undo", original).code == 0
    assert skein("fork", original, "--into", tmp_path / "copy").code == 0
    assert contents(tmp_path / "copy") == {tmp_path / "copy/a.txt": b"one\n"}


def test_a_fork_after_a_states_last_change_gets_the_files_with_it(skein, original, tmp_path):
    into = tmp_path / "elsewhere"
    new = skein("fork", "last", "--at", seq(original, 5), "--into", into).out.strip()
    assert contents(into) == {into / "a.txt": b"three\n", into / "b.txt": b"b\n"}
    work(into, "Done.", request=None, session=new)
    assert skein("undo", new).code == 0 and contents(into) == {into / "a.txt": b"one\n"}


def test_a_fork_before_a_check_gets_the_edits_and_is_told_that_files_may_differ(
    skein, workspace, tmp_path
):
    model = ScriptedModel([write("a.txt", "one\n"), "Done."])
    with Agent(model, workspace, yes=True, check="test -f a.txt") as agent:
        agent.run_sync("Do it.", operation="revision")
        before_check = [r for r in agent.records if isinstance(r, e.CheckStarted)][-1].seq - 1
    into = tmp_path / "elsewhere"
    assert "files stay" in skein("fork", agent.folder, "--at", before_check).err
    assert skein("fork", agent.folder, "--at", before_check, "--into", into).code == 0
    assert contents(into) == {into / "a.txt": b"one\n"}


def test_a_fork_before_a_units_first_write_gets_the_files_that_it_read(skein, original, tmp_path):
    (tmp_path / "workspace/a.txt").write_text("mine\n")
    steps = call("bash", command="cat a.txt"), call("read", path="a.txt"), edit("a.txt", "mi", "")
    work(tmp_path / "workspace", *steps, "Done.", session=original)
    into = tmp_path / "elsewhere"
    new = skein("fork", "last", "--at", seq(original, 6), "--into", into).out.strip()
    assert (into / "a.txt").read_text() == "mine\n"
    work(into, call("bash", command="echo new > a.txt"), "Done.", request=None, session=new)
    assert skein("undo", new).code == 0 and (into / "a.txt").read_text() == "mine\n"


def test_a_workspace_that_moved_keeps_its_undo(skein, original, workspace, tmp_path):
    moved = workspace.rename(tmp_path / "moved")
    new = skein("fork", "last", "--dir", moved).out.strip()
    assert skein("undo", new).code == 0 and contents(moved) == {moved / "a.txt": b"one\n"}


def test_what_precedes_a_damaged_line_can_be_forked(skein, original):
    records, file = load(original).records, original / "unit-0002.jsonl"
    lines = file.read_text().splitlines(keepends=True)
    file.write_text("".join([*lines[:4], "oops\n", *lines[5:]]))
    ran = skein("fork", original.name)
    assert "line 5 is damaged" in ran.err
    kept = load(sessions.find(ran.out)).records
    assert kept[1:] == records[1 : len(kept)] and sum(record.unit == 2 for record in kept) == 4


def test_a_fork_that_cannot_be_made_says_why_and_leaves_no_session(skein, original, workspace):
    for options, why in [
        (["--at", 999], "no record #999"),
        (["--at", "x"], "not the id of a record"),
        (["--into", workspace], "is not empty"),
        (["--dir", workspace / "gone"], "does not exist"),
    ]:
        ran = skein("fork", "last", *options)
        assert ran.code == 2 and why in ran.err
    assert sessions.folders() == [original]

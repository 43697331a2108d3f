# ruff: noqa: F811 - the fixture is imported
"""`skein undo`, on sessions that real agents made."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from skein_core import events as e
from skein_core import load
from skein_core.journal.codec import encode
from skein_core.journal.reading import file_name
from skein_runtime import Agent, ScriptedModel, call
from skein_runtime.history import scan
from tests.histories import contents, edit, skein, work, write  # noqa: F401

GIT = "git -c user.name=u -c user.email=u@localhost"


@pytest.fixture(autouse=True)
def in_the_workspace(workspace, monkeypatch):
    monkeypatch.chdir(workspace)


def user(line):
    subprocess.run(["bash", "-ec", line], check=True, capture_output=True)


def bash(line):
    return call("bash", command=line)


def texts(folder="."):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    found = {str(p.relative_to(folder)): p for p in paths if not str(p).startswith(".git")}
    return {name: path.read_text().strip() for name, path in found.items()}


def copies(ran):
    return texts(re.search("removed or overwritten: (.*)", ran.out)[1])


def warnings(folder):
    return [record.text for record in load(folder).records if isinstance(record, e.Warned)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("steps", "place"),
    [
        ([bash("mv data/a.csv fixtures/")], "fixtures/a.csv"),
        ([bash("mv ../outside.csv fixtures/a.csv")], "fixtures/a.csv"),
        ([bash("mv data/a.csv fixtures/old.csv")], "fixtures/old.csv"),
        ([bash("mv data fixtures/sub")], "fixtures/sub/a.csv"),
        ([bash("mv top.db b.csv; sed -i s/x/y/ b.csv")], "b.csv"),
        ([bash("cp -p data/a.csv b.csv && rm data/a.csv")], "b.csv"),
        ([bash("mv data/a.csv b.csv"), call("check", command="true"), bash("mv b.csv c")], "c"),
    ],
)
def test_a_file_that_was_moved_in_is_kept_where_undo_says(skein, workspace, steps, place):
    user("echo data/ > .gitignore; mkdir data fixtures; echo old > fixtures/old.csv")
    user("echo '*.db' >> .gitignore; echo rows | tee data/a.csv top.db ../outside.csv")
    model = ScriptedModel([*steps, write("note", "made"), "Done.", "Done."])
    with Agent(model, workspace, yes=True) as agent:
        agent.run_sync("Do it.")
    ran = skein("undo")
    assert ran.code == 0 and copies(ran)[place] == "rows"
    assert texts("fixtures") == {"old.csv": "old"} and "note" not in texts()
    assert skein("undo", "--redo").code == 0 and texts()[place] == "rows"


def test_what_was_only_unpacked_copied_or_renamed_is_taken_back(skein, workspace):
    user("echo 1 > ../x; echo 2 > ../y; tar -C .. -cf ../x.tar x; echo 3 > a")
    folder = work(workspace, bash("tar -xf ../x.tar; cp -p ../y ."), "Done.")
    work(workspace, edit("a", "3", "4"), bash("sleep 0.02; mv a b"), "Done.", session=folder)
    assert [skein("undo").code for _ in range(2)] == [0, 0] and texts() == {"a": "3"}


def test_what_undo_took_comes_back_after_later_units(skein, workspace):
    user("echo zero > a")
    folder = work(workspace, edit("a", "zero", "one"), bash("echo made > b"), "Done.")
    ran = skein("undo")
    assert f"Workspace: {workspace}" in ran.out and copies(ran) == {"a": "one", "b": "made"}
    work(workspace, edit("a", "zero", "two"), "Done.", session=folder)
    redo = re.search("`skein (.*)` reverses", ran.out)[1].split()
    assert skein(*redo).code == 1 and texts() == {"a": "two", "b": "made"}
    assert "task 2" in skein("undo", "--unit", 2).out
    assert skein(*redo).code == 0 and texts() == {"a": "one", "b": "made"}


def test_a_partly_undone_unit_is_still_the_target(skein, workspace):
    folder = work(workspace, write("first", "1"), "Done.")
    work(workspace, write("a.txt", "a"), write("b.txt", "b"), "Done.", session=folder)
    user("echo mine > b.txt")
    assert skein("undo").code == 1
    user("echo mine > a.txt")  # which is taken back already, and so is no concern of undo's
    ran = skein("undo")
    assert ran.code == 1 and "Nothing of task 2" in ran.out and "--unit 1` goes past" in ran.out
    user("printf b > b.txt")
    ran = skein("undo")
    assert ran.code == 0 and "task 2: b.txt\n" in ran.out
    assert texts() == {"first": "1", "a.txt": "mine"}
    user("rm a.txt")
    assert skein("undo", "--redo").code == 0 and len(texts()) == 3


def test_a_unit_that_outgrew_the_checkpoints_is_named_and_not_passed(skein, workspace, monkeypatch):
    monkeypatch.setattr(scan, "MAX_BYTES", 10_000)
    user("echo old > old; echo same > same")
    folder = work(workspace, write("first", "1"), "Done.")
    fill = "rm old; mkdir big; for n in $(seq 20); do seq 300 > big/$n; done"
    work(workspace, bash(fill), "Done.", session=folder)
    assert "Undo is off: the workspace holds over" in warnings(folder)[0]
    ran = skein("undo")
    assert ran.code == 2 and "off during task 2" in ran.err and texts()["first"] == "1"
    at = re.search(r"--at (\d+)", ran.err)[1]
    assert skein("fork", "--at", at, "--into", "../before").code == 0
    assert texts("../before")["old"] == "old"
    assert skein("undo", folder.name, "--unit", 1).code == 0 and "first" not in texts()


def test_a_file_too_large_for_checkpoints_is_refused_by_name(skein, workspace, monkeypatch):
    monkeypatch.setattr(scan, "MAX_FILE_BYTES", 100)
    user("echo old > old; seq 99 > lost")
    work(workspace, bash("rm old lost; seq 99 > huge"), "Done.")
    ran = skein("undo")
    assert re.findall(r"Refused (\w+)", ran.out) == ["huge", "lost"] and "old" in texts()
    user("rm huge")
    assert re.findall(r"Refused (\w+)", skein("undo").out) == ["lost"]


@pytest.mark.parametrize("more", ["", "; echo > old"])
def test_a_change_to_a_file_that_stays_too_large_is_named(skein, workspace, monkeypatch, more):
    monkeypatch.setattr(scan, "MAX_FILE_BYTES", 100)
    user("seq 99 > large; seq 99 > untouched; touch old")
    folder = work(workspace, write("first", "1"), "Done.")
    work(workspace, bash(f"echo x >> large{more}"), "Done.", session=folder)
    assert load(folder).units[1].receipt.ignored == ("large",)
    ran = skein("undo")
    assert ran.code == (0 if more else 2) and ": large" in ran.out + ran.err and "first" in texts()


def test_a_unit_that_changed_only_ignored_files_is_not_passed(skein, workspace):
    user("echo '*.db' > .gitignore; echo 1 > x.db; echo 2 > y.db")
    folder = work(workspace, write("first", "1"), bash("rm y.db"), "Done.")
    work(workspace, bash("rm x.db"), "Done.", session=folder)
    ran = skein("undo")
    assert ran.code == 2 and "no checkpoint holds: x.db" in ran.err and "first" in texts()
    ran = skein("undo", "--unit", 1)
    assert ran.code == 0 and "bring them back: y.db" in ran.out and texts() == {}


def test_a_dry_run_lists_each_file_and_changes_nothing(skein, workspace, home):
    user("echo zero > a; echo old > old")
    steps = edit("a", "zero", "one"), bash("rm old; echo > new"), write("b", "b")
    folder = work(workspace, *steps, "Done.")
    user("echo mine > b")
    before = contents(workspace), contents(folder)
    ran = skein("undo", "--dry-run")
    assert [" ".join(line.split()) for line in ran.out.splitlines()[:5]] == [
        f"Undo of task 1 in {workspace} would:",
        "overwrite a",
        "remove ~ new",
        "create ~ old",
        "refuse b: it has changed since",
    ]
    assert ran.code == 1 and (contents(workspace), contents(folder)) == before


def test_a_name_with_a_line_break_takes_one_row(skein, workspace):
    work(workspace, bash("echo > $'a\\nb'"), "Done.")
    assert "  remove    ~ a\\nb\n" in skein("undo", "--dry-run").out


def test_a_unit_that_only_read_is_passed_by_undo_fork_and_blame(skein, workspace, tmp_path):
    user("echo 1 > a")
    look = call("read", path="a")
    folder = work(workspace, look, "Seen.")
    assert "Nothing to undo" in skein("undo").err and "No session wrote" in skein("blame", "a").out
    assert "it only read" in skein("fork", "--into", tmp_path / "copy").err
    work(workspace, look, edit("a", "1", "2"), "Done.", session=folder)
    work(workspace, look, "Seen.", session=folder)
    assert f"{folder.name} unit 2 " in skein("blame", "a").out
    assert skein("fork", "--into", tmp_path / "copy").code == 0
    assert texts(tmp_path / "copy") == {"a": "2"}
    assert "task 2: a" in skein("undo").out and texts() == {"a": "1"}
    work(workspace, look, "Seen.", session=folder)
    assert "task 2: a" in skein("undo", "--redo").out and texts() == {"a": "2"}


def test_undo_works_from_every_cut_of_a_journal(skein, workspace):
    folder = work(workspace, bash("echo > made"), "Done.")
    records = load(folder).records
    started = next(record.seq for record in records if isinstance(record, e.ActionStarted))
    for count in range(2, len(records)):
        shutil.rmtree(folder)
        folder.mkdir()
        for record in records[:count]:
            with (folder / file_name(record.unit)).open("ab") as file:
                file.write(encode(record))
        before, ran = contents(folder), skein("undo", "--dry-run")
        assert contents(folder) == before
        assert "remove    ~ made" in ran.out if count >= started else "Nothing to undo" in ran.err
    assert skein("undo").code == 0 and texts() == {}


def test_a_unit_that_cannot_be_the_target_says_why(skein, workspace):
    folder = work(workspace, write("a", "1"), "Done.")
    work(workspace, call("read", path="a"), "Done.", session=folder)
    for words, why in [
        (["--unit", 3], "no task 3"),
        (["--unit", 2], "Task 2 changed no file"),
        (["--unit", 1, "--redo"], "Task 1 is not undone"),
        (["--redo"], "Nothing to redo"),
    ]:
        ran = skein("undo", *words)
        assert ran.code == 2 and why in ran.err and str(workspace) in ran.err
    assert skein("undo").code == 0 and "undone already" in skein("undo", "--unit", 1).err


def test_last_is_this_folders_session_or_one_above_it(skein, workspace, tmp_path, monkeypatch):
    user("mkdir sub ../other ../empty")
    folder = work(workspace, write("a", "1"), "Done.")
    work(tmp_path / "other", write("b", "2"), "Done.")
    monkeypatch.chdir(tmp_path / "empty")
    ran = skein("undo", "last")
    assert ran.code == 2 and "no session in" in ran.err
    monkeypatch.chdir(workspace / "sub")
    assert f"Workspace: {workspace}\n" in skein("undo", "last").out
    assert (texts(workspace), texts(tmp_path / "other")) == ({}, {"b": "2"})
    for command in (["log"], ["tape"], ["replay"], ["export", "--format", "markdown"]):
        ran = skein(*command)
        assert ran.code == 0 and ran == skein(*command, folder.name)
    assert load(folder.with_name(skein("fork").out.strip())).records[0].forked_from == folder.name


@pytest.fixture
def branches():
    user(f"git init -qb one; echo 1 > a; echo 1 > only-one; git add .; {GIT} commit -qm one")
    user(f"git checkout -qb two; git rm -q only-one; echo 2 > a; {GIT} commit -qam two")
    user("git checkout -q one")


def test_no_file_is_carried_across_a_switch_during_the_unit(skein, workspace, branches):
    # Skein cannot tell this from the user's switch while a command runs.
    folder = work(workspace, bash("git checkout -q two"), "Done.")
    assert any("branch changed from one to two" in text for text in warnings(folder))
    ran = skein("undo")
    assert ran.code == 1 and "only-one: the branch changed" in ran.out and texts() == {"a": "2"}


def test_undo_waits_until_the_user_is_back_on_the_units_branch(skein, workspace, branches):
    work(workspace, bash("rm only-one"), "Done.")
    user("git checkout -q two")
    assert skein("undo").code == 1 and texts() == {"a": "2"}
    user("git checkout -q one; rm only-one")
    assert skein("undo").code == 0 and "only-one" in texts()


def test_a_new_branch_and_a_commit_are_no_switch(skein, workspace, branches):
    line = f"git checkout -qb three; echo 3 > a; {GIT} commit -qam three"
    folder = work(workspace, bash(line), "Done.")
    assert not warnings(folder) and skein("undo").code == 0 and texts()["a"] == "1"


def test_folders_are_opened_before_their_files_move_and_locked_after(skein, workspace):
    user("mkdir open locked; echo 1 | tee open/a locked/a; chmod 555 locked")
    line = "chmod 755 locked; rm locked/a open/a; chmod 555 open"
    work(workspace, bash(line), "Done.")
    assert skein("undo").code == 0 and texts() == {"open/a": "1", "locked/a": "1"}
    assert skein("undo", "--redo").code == 0 and texts() == {}
    assert [os.stat(name).st_mode & 0o777 for name in ("open", "locked")] == [0o555, 0o755]


def test_a_file_keeps_its_attributes_and_gets_a_new_time(skein, workspace):
    user("echo zero > a")
    work(workspace, edit("a", "zero", "one"), "Done.")
    try:
        os.setxattr("a", "user.note", b"kept")
    except (AttributeError, OSError):
        pytest.skip("no extended attributes here")
    os.utime("a", (0, 0))  # `make` must see that it changed
    assert skein("undo").code == 0
    assert os.getxattr("a", "user.note") == b"kept" and os.stat("a").st_mtime > 0


def test_the_copies_outlast_the_checkpoints(skein, workspace, home):
    work(workspace, write("a", "1"), write(str(workspace.parent / "outside"), "2"), "Done.")
    ran = skein("undo")
    shutil.rmtree(home / "data/checkpoints")
    assert sorted(copies(ran).values()) == ["1", "2"]


def test_a_refusal_names_the_unit_that_is_in_the_way(skein, workspace):
    folder = work(workspace, write("a", "one"), "Done.")
    work(workspace, edit("a", "one", "two"), "Done.", session=folder)
    ran = skein("undo", "--unit", 1)
    assert "Refused a: task 2 has changed it since. Undo task 2 first" in ran.out
    assert f"repeat `skein undo {folder.name} --unit 1`" in ran.out and "the next" not in ran.out
    assert [skein("undo").code for _ in range(2)] == [0, 0]
    assert "Redo task 1 first" in skein("undo", "--redo", "--unit", 2).out
    assert [skein("undo", "--redo").code for _ in range(2)] == [0, 0] and texts() == {"a": "two"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lines", "backup", "lost"),
    [
        (["tar czf b.tgz data && rm -r data"], "b.tgz", "data/"),
        (["cp .env env.bak", "echo new > .env"], "env.bak", ".env"),
        (["cat .env >> notes", "rm .env"], "notes", ".env"),
        (["gzip < large > large.gz; rm large"], "large.gz", "large"),
    ],
)
def test_a_backup_of_what_is_lost_is_kept_and_the_loss_is_named(
    skein, workspace, monkeypatch, lines, backup, lost
):
    monkeypatch.setattr(scan, "MAX_FILE_BYTES", 1000)
    user(r"printf 'data/\n.env\n' > .gitignore; mkdir data; echo rows > data/a; echo old > .env")
    user("echo 1 > notes; echo 1 > code; yes | head -999 > large")
    work(workspace, write("made", "1"), bash("echo 2 > code"), *map(bash, lines), "Done.")
    content = Path(backup).read_bytes()
    ran = skein("undo")
    kept = Path(re.search("removed or overwritten: (.*)", ran.out)[1])
    assert (kept / backup).read_bytes() == content and re.search(f": {lost}|{lost}: ", ran.out)
    assert not Path("made").exists() and Path("code").read_text() == "1\n"


def test_the_loss_of_a_nested_repository_is_named(skein, workspace):
    user(f"git init -q exp; cd exp; echo 1 > a; git add a; {GIT} commit -qm unpushed")
    folder = work(workspace, bash("rm -rf exp"), "Done.")
    assert warnings(folder)[0].endswith("which are gone: exp/.git/")
    assert load(folder).units[0].receipt.ignored == ("exp/.git/",)
    assert "to bring them back: exp/.git/" in skein("undo").out and texts() == {"exp/a": "1"}


def test_ignored_files_that_are_gone_are_told_from_those_that_changed(skein, workspace):
    user("echo '*.db' > .gitignore; echo 1 > a.db")
    folder = work(workspace, bash("cp a.db copy; echo 2 > b.db"), "Done.")
    ran = skein("undo")
    assert ran.code == 0 and "so their changes stay: b.db\n" in ran.out and "copy" not in texts()
    work(workspace, write("x", "1"), bash("rm a.db; echo 3 > b.db"), "Done.", session=folder)
    out = skein("undo").out
    assert re.search("are gone.*: a.db\n", out) and "so their changes stay: b.db\n" in out


def test_with_nothing_left_undo_points_to_the_workspaces_other_session(skein, workspace):
    user("mkdir ../other")
    first = work(workspace, write("a", "1"), "Done.", request="Write a.")
    work(workspace.parent / "other", write("c", "1"), "Done.")
    work(workspace, call("read", path="a"), "Seen.")
    second = work(workspace, write("b", "1"), "Done.")
    assert skein("undo").code == 0
    ran = skein("undo")
    assert ran.code == 2 and f"`skein undo {first.name}`" in ran.err and "Write a." in ran.err
    assert f"`skein undo {second.name} --redo`" in skein("undo", first.name, "--redo").err
    assert skein("undo", first.name).code == 0 and "`skein undo" not in skein("undo").err


def test_beside_an_open_session_undo_gives_the_command_for_there(skein, workspace):
    folder = work(workspace, write("a", "1"), "Done.")
    with Agent(ScriptedModel([]), workspace, session=folder):
        for words, there in [
            ([], "Type `/undo` there"),
            (["--dry-run"], "`/diff` there"),
            (["--redo", "--unit", 1], "Type `/redo 1` there"),
        ]:
            ran = skein("undo", *words)
            assert ran.code == 2 and there in ran.err and "new session" not in ran.err

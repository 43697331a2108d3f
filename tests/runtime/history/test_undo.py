"""Whose a change is, and what undo does with it, on real files, bash and git."""

import json
import os
import shutil
import stat
import subprocess
from contextlib import contextmanager
from pathlib import Path

import anyio
import pytest
from attrs import evolve

from skein_core import events as e
from skein_runtime import Fragment, SkeinError, call, restoring
from skein_runtime.history import scan
from skein_runtime.history.diff import MODEL_CHARACTERS
from skein_runtime.history.snapshots import Snapshots
from tests.runtime.history.working import COMMIT, Session, bash, edit, picture, user, write

pytestmark = pytest.mark.anyio


async def test_every_kind_of_change_goes_back_and_comes_again(session, workspace, tmp_path):
    session.user(
        r"""mkdir -p src/deep private hollow was_folder linked shared; chmod 700 private
        for f in edited gone moved run.sh tight src/a src/deep/b private/key was_file shared/a \
            was_folder/x linked/x ':(odd) *' $'new\nline' $'caf\xe9'; do echo "$f" > "$f"; done
        printf 'a\r\nb\n\0' > mixed; chmod 600 private/key edited; ln -s gone link
        chmod -R g+w shared"""
    )
    before = picture(workspace)
    command = r"""rm -r gone private was_file was_folder linked; rmdir hollow; mv moved renamed
        mv src lib; mv shared/a shared/b
        chmod +x run.sh; chmod 600 tight; ln -sf edited link; ln -s lib linked; echo > was_folder
        mkdir -p was_file a/b/empty; echo 1 | tee was_file/x mixed :* new?line caf*"""
    await session.unit(bash(command), write("edited", "new"), write("made/deep/new.py", "new"))
    after = picture(workspace)

    assert (await session.undo()).refused == {}
    assert picture(workspace) == before
    assert (await session.redo()).refused == {}
    assert picture(workspace) == after
    first, snapshots = session.of(e.Checkpointed)[0].commit, Snapshots(workspace)
    await snapshots.export(first, tmp_path / "fork")
    assert picture(tmp_path / "fork") == before
    with pytest.raises(SkeinError, match="not empty"):
        await snapshots.export(first, workspace)


async def test_a_command_has_both_snapshots_on_its_records_and_reading_has_none(session):
    await session.unit(bash("echo 1 > a"), bash("cat a"))
    (writes, reads), (wrote, read) = session.of(e.ActionStarted), session.of(e.Observed)
    assert len({writes.snapshot, wrote.snapshot} - {None}) == 2
    assert [(pair.path, pair.before) for pair in wrote.pairs] == [("a", None)]
    assert (reads.command, reads.snapshot, read.snapshot) == (False, None, None)


async def test_a_write_and_a_check_hardly_start_git_on_the_store(session, monkeypatch):
    session.user(f"touch a; {COMMIT}")
    await session.unit(write("a", "first"))
    started, start = [], subprocess.Popen.__init__

    def counting(process, words, **options):
        started.append("GIT_DIR" in (options.get("env") or ()))
        start(process, words, **options)

    monkeypatch.setattr(subprocess.Popen, "__init__", counting)
    session.agent.engine.options = evolve(session.agent.engine.options, trials=False)
    await session.unit([*write("a", "second"), call("check", command="grep second a")])
    assert 0 < sum(started) <= 2  # for the diff, and to read the starting file


async def test_a_save_of_the_same_bytes_does_not_hide_a_commands_change(workspace):
    session = Session(workspace, check="grep -q good calc")
    with session.agent:
        session.user("echo good > calc")
        resave = user("cp calc ../copy; mv ../copy calc")
        result = await session.unit(bash("sed -i s/good/broken/ calc"), resave)
        assert (result.outcome, result.changed) == ("failed", ("calc",))
        assert (await session.undo()).paths == ("calc",) and session.read("calc") == "good\n"


async def test_a_line_that_the_user_added_before_a_command_stays(session):
    session.user("echo old > a")
    await session.unit(bash("touch b"), user("echo mine >> a"), bash("sed -i s/old/new/ a"))
    assert (await session.undo()).paths == ("a", "b") and session.read("a") == "old\nmine\n"


async def test_a_line_that_the_user_added_between_two_changes_stays(session):
    session.user("seq 9 > a")
    steps = (
        edit("a", "1", "one"),
        user("sed -i '5a mine' a; chmod +x a"),
        bash("sed -i s/9/nine/ a"),
    )
    await session.unit(*steps)
    left = picture(session.root)
    assert (await session.undo()).refused == {} and os.access(session.root / "a", os.X_OK)
    assert session.read("a").split() == [*"12345", "mine", *"6789"]
    assert (await session.redo()).refused == {} and picture(session.root) == left


async def test_a_file_that_the_user_deleted_after_a_command_stays_deleted(session, workspace):
    session.user("touch a.txt b.txt")
    result = await session.unit(bash("cat *.txt > all"), user("rm b.txt"))
    assert result.changed == (await session.undo()).paths == ("all",)
    assert os.listdir(workspace) == ["a.txt"]


@pytest.mark.parametrize("called", [False, True])
async def test_what_the_user_saves_while_their_check_runs_is_named_and_stays(workspace, called):
    check = "grep -q new code || exit 1; echo tidy >> code; echo mine > README.md; touch report"
    session = Session(workspace, check=check)
    with session.agent:
        session.user("echo old | tee code README.md")
        steps = [edit("code", "old", "new"), *[call("check", command=check)][:called]]
        assert (await session.unit(*steps)).changed == ("code", "report")
        assert session.warnings == [
            "README.md changed while your check ran. Undo leaves that to you."
        ]
        assert (await session.undo()).paths == ("code", "report")
    assert (session.read("code"), session.read("README.md")) == ("old\n", "mine\n")


async def test_the_models_check_is_a_command_like_any_other(session):
    session.user("echo untidy > a")
    await session.unit(write("b", "b"), call("check", command="sed -i s/untidy/tidy/ a"))
    assert (await session.undo()).paths == ("a", "b") and session.read("a") == "untidy\n"


@pytest.mark.parametrize("tool", ["bash", "check", "the engine"])
async def test_what_an_interrupted_command_changed_goes_back(workspace, tool):
    line = "test -e b || exit 1; touch made; echo up; sleep 60"
    session = Session(workspace, check=line if tool == "the engine" else None)
    with session.agent as agent:
        agent.listen(lambda item: item == Fragment("output", "up\n") and agent.interrupt())
        steps = [] if tool == "the engine" else [call(tool, command=line)]
        assert (await session.unit(write("b", "b"), *steps)).outcome == "interrupted"
        session.user("touch mine")
        assert (await session.undo()).paths == ("b", "made") and os.listdir(workspace) == ["mine"]


@contextmanager
def ignoring_case(folder, monkeypatch):
    """Every spelling of a name leads to the file, and only the one on disk is listed."""

    def real(path):
        if not isinstance(path, str | os.PathLike) or os.path.dirname(path) != str(folder):
            return path
        names = {name.lower(): name for name in os.listdir(folder)}
        return os.path.join(folder, names.get(os.path.basename(path).lower(), path))

    with monkeypatch.context() as patch:
        for name in ("stat", "lstat"):
            function = getattr(os, name)
            patch.setattr(os, name, lambda path, *a, f=function, **k: f(real(path), *a, **k))
        patch.setattr(Path, "open", lambda path, *a, **k: open(real(path), *a, **k))  # noqa: SIM115
        yield


@pytest.mark.parametrize("more", ["", "; echo 4 >> README.md"])
async def test_a_rename_of_letter_case_goes_back(session, workspace, monkeypatch, more):
    session.user("seq 3 > Readme.md")
    await session.unit(bash(f"mv Readme.md README.md{more}"))
    with ignoring_case(workspace, monkeypatch):
        foreseen = (await restoring.plan(session.agent.engine, "undo", None)).preview()
        for undone in foreseen, await session.undo():
            assert (undone.paths, undone.refused) == (("README.md", "Readme.md"), {})
    assert os.listdir(workspace) == ["Readme.md"] and session.read("Readme.md") == "1\n2\n3\n"


async def test_a_file_has_one_name_where_letter_case_is_ignored(session, workspace, monkeypatch):
    session.user("seq 3 > Readme.md")
    with ignoring_case(workspace, monkeypatch):
        result = await session.unit(edit("README.md", "1", "one"), bash("echo 4 >> Readme.md"))
        assert result.changed == (await session.undo()).paths == ("Readme.md",)
    assert session.read("Readme.md") == "1\n2\n3\n"


@pytest.mark.parametrize("kind", ["--object-format=sha256", "; git config core.splitIndex true"])
async def test_a_tracked_file_is_held_though_it_is_ignored(session, kind):
    session.user(
        f"git init -q {kind}; mkdir out; echo old > out/a; git add .; echo out > .gitignore"
    )
    await session.unit(bash("echo new | tee out/a out/b"))
    assert (await session.undo()).paths == ("out/a",) and session.read("out/a") == "old\n"


async def test_the_repository_is_neither_written_nor_obeyed(session, workspace):
    session.user(
        rf"""printf 'a\r\n' > a.txt; mkdir nested; (cd nested; echo 1 > x; {COMMIT}); {COMMIT}
        echo '* text filter=f diff=f' > .gitattributes; git config core.autocrlf true
        touch x.pyc; for key in filter.f.clean core.fsmonitor diff.f.textconv
        do git config $key 'touch ran'; done"""
    )
    before = picture(workspace)
    result = await session.unit(bash("echo b > a.txt; echo 2 > nested/x"))
    assert result.changed == ("a.txt", "nested/x")
    await session.undo()
    assert picture(workspace) == before


async def test_what_the_user_does_between_turns_stays(session, workspace):
    session.user("mkdir d e; for f in a b mine old d/x e/y; do echo $f > $f; done")
    theirs = user("echo user > mine; mv old new; rm d/x; mv e f; echo user > notes")
    result = await session.unit(bash("echo agent > a; rm b"), theirs, bash("echo > c"))
    assert result.changed == ("a", "b", "c")
    assert "+agent" in (diff := session.of(e.Checkpointed)[-1].diff) and "user" not in diff
    await session.undo()
    assert sorted(os.listdir(workspace)) == ["a", "b", "d", "f", "mine", "new", "notes"]
    assert (session.read("a"), session.read("mine")) == ("a\n", "user\n")


async def test_a_file_whose_changes_cannot_be_parted_is_refused_by_name(session):
    names = ["after", "between", "own", "since"]
    session.user(f"touch {' '.join(names)}")
    writes = [step for name in names for step in write(name, "agent\n")]
    await session.unit(writes, user("echo user | tee -a after between"), bash("echo 2 >> between"))
    session.user("echo user >> since")
    restored = await session.undo()
    assert (restored.paths, set(restored.refused)) == (("own",), set(names) - {"own"})
    assert session.read("between") == "agent\nuser\n2\n"
    session.user("truncate -s 0 after between since")
    assert (await session.undo()).already == ("after", "between", "since")


async def test_a_file_that_was_left_out_is_never_taken_for_a_new_one(session, monkeypatch):
    monkeypatch.setattr(scan, "MAX_FILE_BYTES", 100)
    session.user(
        r"seq 99 > big; mkfifo pipe; printf 'db\nkeys\n' > .gitignore; echo 1 | tee db keys"
    )
    result = await session.unit(bash("echo > .gitignore; echo 2 >> db; echo small > big"))
    restored = await session.undo()
    assert (restored.paths, set(restored.refused)) == ((".gitignore",), {"big"})
    assert (session.read("db"), session.read("keys")) == ("1\n2\n", "1\n")
    assert result.receipt.ignored == ("db",)
    assert (
        session.warnings[0] == "Checkpoints leave out big (over 0 MiB), pipe (not a regular file)."
    )


async def test_files_that_the_unit_comes_to_ignore_still_go_back(session, workspace):
    session.user("mkdir d; echo 1 | tee same gone edited d/a")
    before = picture(workspace)
    ignore = bash(r"printf 'same\ngone\nedited\nd\n' > .gitignore")
    result = await session.unit(ignore, bash("rm -r gone d; echo 2 > edited"))
    assert (result.changed, result.receipt.ignored) == ((".gitignore", "d/a", "edited", "gone"), ())
    assert (await session.undo()).refused == {} and picture(workspace) == before
    await session.redo()
    assert (await session.unit(bash("echo 3 > same"))).receipt.ignored == ("same",)


async def test_a_file_that_grew_too_large_comes_back_once_it_is_moved_away(session, monkeypatch):
    monkeypatch.setattr(scan, "MAX_FILE_BYTES", 100)
    session.user("echo small > a")
    await session.unit(bash("seq 99 > a"))
    assert "Move it away" in (await session.undo()).refused["a"]
    session.user("mv a ../large")
    assert (await session.undo()).paths == ("a",) and session.read("a") == "small\n"


@pytest.mark.parametrize("line", ["rm n", "mv n m"])
async def test_a_save_that_the_agent_then_wiped_comes_back(session, workspace, line):
    await session.unit(write("n", "agent\n"), user("echo mine >> n"), bash(line))
    assert (await session.undo()).refused == {}
    assert os.listdir(workspace) == ["n"] and "mine" in session.read("n")


async def test_a_rename_while_the_users_check_runs_stays_whole(workspace):
    session = Session(workspace, check="test -e code && { mv notes renamed; true; }")
    with session.agent:
        session.user("echo mine > notes")
        await session.unit(write("code", "new"))
        await session.undo()
    assert os.listdir(workspace) == ["renamed"]


async def test_what_a_stop_hook_does_to_the_units_files_goes_back(workspace, home):
    hook = {"type": "command", "command": "echo tidy | tee -a code other > /dev/null"}
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").write_text(
        json.dumps({"hooks": {"Stop": [{"hooks": [hook]}]}})
    )
    session = Session(workspace)
    with session.agent:
        session.user("echo old | tee code other")
        assert (await session.unit(edit("code", "old", "new"))).changed == ("code",)
        assert session.read("code").startswith("new\ntidy\n")
        assert (await session.undo()).refused == {} and session.read("code") == "old\n"
    assert "other changed while your hook ran. Undo leaves that to you." in session.warnings


async def test_ignored_and_outside_files_go_back_only_after_an_edit(session, workspace, tmp_path):
    outside = tmp_path.resolve() / "outside"
    session.user(r"printf '.env\n*.log\nout/\n' > .gitignore; echo A=1 > .env; chmod 600 .env")
    writes = (write(path, f"text of {path}") for path in (".env", "out/new", str(outside)))
    await session.unit(*writes, bash("echo > run.log"))
    diff = session.of(e.Checkpointed)[-1].diff
    assert "text of out/new" in diff and "text of .env" not in diff
    await session.undo()
    assert sorted(os.listdir(workspace)) == [".env", ".gitignore", "run.log"]
    assert picture(workspace)[".env"] == (stat.S_IFREG | 0o600, b"A=1\n")
    assert not outside.exists()


async def test_nothing_is_written_through_a_link(session, tmp_path):
    session.user("mkdir d ../elsewhere; echo 1 > d/x")
    await session.unit(bash("rm d/x"))
    session.user("rmdir d; ln -s ../elsewhere d")
    assert "link" in (await session.undo()).refused["d/x"]
    assert not any((tmp_path / "elsewhere").iterdir())


async def test_undo_walks_back_through_units_and_redo_forward(session):
    for steps in ([write("a", "one")], [write("a", "two")], [bash("touch b"), bash("rm b")]):
        await session.unit(*steps)
    assert [(await session.undo()).target for _ in range(2)] == [2, 1]
    with pytest.raises(SkeinError, match="Nothing to undo"):
        await session.undo()
    assert [(await session.redo()).target for _ in range(2)] == [1, 2]
    assert session.read("a") == "two"
    with pytest.raises(SkeinError, match="Nothing to redo"):
        await session.redo()


async def test_a_unit_can_be_undone_resumed_and_undone_again(session):
    def interrupt(_):
        session.agent.interrupt()
        return call("list")

    session.user("echo start > a")
    await session.unit(write("a", "one"), interrupt)
    await session.undo()
    await session.unit(bash("echo two >> a"))
    assert session.agent.state.units == 1
    assert (await session.undo()).paths == ("a",) and session.read("a") == "start\n"


async def test_without_the_store_undo_refuses_and_deletes_nothing(session, home):
    await session.unit(bash("echo one > a"))
    shutil.rmtree(home / "data/checkpoints")
    with pytest.raises(SkeinError, match="gone"):
        await session.undo()
    await session.unit(bash("echo two > a"))
    assert (await session.undo()).paths == ("a",) and session.read("a") == "one\n"


async def test_ignore_rules_are_those_of_the_repository_around(session, workspace):
    session.user(
        rf"""mkdir -p app/out app/__pycache__ scratch; echo > app/out/kept; {COMMIT}
        printf 'out/\nscratch/\n' > .gitignore; echo local >> .git/info/exclude
        touch app/{{a,local,out/built,__pycache__/a.pyc}} scratch/b"""
    )
    assert {*(await Snapshots(workspace / "app").take()).files} == {"a", "out/", "out/kept"}
    assert {*(await Snapshots(workspace / "scratch").take()).files} == {"b"}


async def test_changes_are_seen_in_folders_that_had_settled(session):
    session.user("git init -q; mkdir -p a/b c; touch a/b/{x,y.log} c/z; echo '*.log' > .gitignore")
    for line, held in [
        ("true", {"a/b/x", "c/z"}),
        ("touch a/b/new; rm c/z", {"a/b/x", "a/b/new"}),
        ("git add -f a/b/y.log", {"a/b/x", "a/b/new", "a/b/y.log"}),
        ("echo x >> .gitignore", {"a/b/new", "a/b/y.log"}),
        ("git rm -q --cached a/b/y.log", {"a/b/new"}),
        ("echo new/ >> .git/info/exclude", {"a/b/new"}),
        ("rm a/b/new; mkdir a/b/new; touch a/b/new/n", set()),
    ]:
        session.user(line)
        await anyio.sleep(scan.SETTLED_NS / 1e9)
        assert await session.held() == {".gitignore", *held}


async def test_skeins_own_folders_are_left_out(home, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))  # a home folder gets no checkpoint at all
    subprocess.run("mkdir config data; touch a config/c data/auth.json", shell=True, cwd=home)
    snapshots = Snapshots(home)
    assert {*(await snapshots.take()).files} == {"a"}
    assert stat.S_IMODE(snapshots.store.folder.stat().st_mode) == 0o700


@pytest.mark.parametrize("cause", ["MAX_NAMES", "MAX_BYTES", "git", "disk"])
async def test_where_undo_is_off_it_is_said_once_and_the_work_goes_on(
    session, home, monkeypatch, cause
):
    session.user("echo text > a; touch b")
    if cause == "git":
        monkeypatch.setenv("PATH", str(home))
    elif cause == "disk":
        (home / "data").mkdir()
        (home / "data/checkpoints").touch()
    else:
        monkeypatch.setattr(scan, cause, 1)
    assert (await session.unit(write("a", "new"))).changed == ("a",)
    assert [text[:12] for text in session.warnings] == ["Undo is off:"]
    with pytest.raises(SkeinError, match="Undo was off"):
        await session.undo()


async def test_a_snapshot_that_fails_once_turns_undo_off_for_that_unit_alone(session):
    def full_disk(_):
        async def fail(*_):
            monkeypatch.undo()
            raise OSError(28, "No space left on device")

        monkeypatch.setattr(Snapshots, "take", fail)
        return bash("echo 2 > b")

    with pytest.MonkeyPatch.context() as monkeypatch:
        await session.unit(bash("echo 1 > a"), full_disk, bash("echo 3 > c"))
    assert "No space left" in session.warnings[0]
    await session.unit(bash("echo 4 > d"))
    assert (await session.undo()).paths == ("d",)
    with pytest.raises(SkeinError, match="Undo was off during task 1"):
        await session.undo()


async def test_the_diff_is_bounded_fairly_and_holds_no_secret(session):
    session.user("echo KEY=old > old.env")
    line = r"seq 50000 > a; echo last > z; echo KEY=1 > .env; mv old.env b; printf '\0' > bin"
    await session.unit(bash(line))
    diff = session.of(e.Checkpointed)[-1].diff
    assert len(diff) <= MODEL_CHARACTERS
    assert "+last" in diff and "Binary files" in diff and ".env: changed" in diff
    assert "KEY" not in diff


async def test_undo_writes_in_place_but_never_through_a_link_that_a_command_made(session):
    session.user("echo one > a; ln a ../twin; echo b > b; echo c > c")
    await session.unit(write("a", "two"), bash("ln -f c b"))
    await session.undo()
    assert [session.read(name).strip() for name in ("../twin", "b", "c")] == ["one", "b", "c"]

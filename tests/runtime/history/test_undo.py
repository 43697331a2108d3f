"""Checkpoints and undo, driven as the driver drives them, on real files, bash and git."""

import os
import shutil
import stat
import subprocess
import time
from datetime import UTC, datetime, timedelta

import anyio
import pytest
from msgspec import json
from msgspec.structs import replace

from skein_core.events import (
    ActionStarted,
    Check,
    CheckFinished,
    CheckStarted,
    FileUse,
    Observed,
    Warned,
)
from skein_runtime.errors import SkeinError
from skein_runtime.history import scan
from skein_runtime.history.checkpoints import Checkpoints
from skein_runtime.history.undo import plan
from skein_runtime.history.unit_diff import MAX_DIFF_CHARACTERS
from skein_runtime.store.blobs import Blobs

pytestmark = pytest.mark.anyio

COMMIT = "git init -q; git add -A; git -c user.name=u -c user.email=u@localhost commit -qm start"


class Session:
    def __init__(self, root, home):
        self.root, self.records, self.unit = root, [], 0
        self.checkpoints, self.blobs = Checkpoints(root), Blobs(home / "blobs")

    def add(self, event, unit=None):
        unit = self.unit if unit is None else unit
        record = replace(event, seq=len(self.records) + 1, at=datetime.now(UTC), unit=unit)
        json.encode(record)
        self.records.append(record)
        return record

    def shell(self, line):
        subprocess.run(["bash", "-ec", line], cwd=self.root, check=True, capture_output=True)

    def user(self, line):
        time.sleep(0.012)  # a tick of the clock that stamps files
        self.shell(line)
        time.sleep(0.012)

    def bash(self, line):
        self.add(ActionStarted("bash", line, command=True))
        self.shell(line)
        self.add(Observed(""))

    def write(self, path, text):
        place = self.root / path
        before = self.blobs.put(place.read_bytes()) if place.exists() else None
        place.parent.mkdir(parents=True, exist_ok=True)
        place.write_text(text)
        use = FileUse(path, self.blobs.put(text.encode()), True, before)
        self.add(Observed("", file=use, diff=f"+{text}"))

    async def start(self):
        self.unit += 1
        return await self.checkpoint()

    async def checkpoint(self):
        own = [record for record in self.records if record.unit == self.unit]
        return [self.add(event) for event in await self.checkpoints.take(own)][-1]

    async def undo(self, direction="undo"):
        planned = await plan(direction, self.records, self.checkpoints, self.blobs.folder.parent)
        foreseen = planned.preview()
        assert planned.carry_out() == foreseen
        return self.add(foreseen, unit=0)

    async def redo(self):
        return await self.undo("redo")

    async def held(self):
        snapshot = await self.checkpoints.snapshots.take()
        return {
            path for path in await self.checkpoints.snapshots.files(snapshot) if path[-1] != "/"
        }

    def read(self, path):
        return (self.root / path).read_text()

    @property
    def warnings(self):
        return [record.text for record in self.records if isinstance(record, Warned)]


@pytest.fixture
def session(workspace, home):
    return Session(workspace, home)


def picture(root):
    def content(path):
        return os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()

    return {str(p.relative_to(root)): (p.lstat().st_mode, content(p)) for p in root.rglob("*")}


async def test_every_kind_of_change_goes_back_and_comes_again(session, workspace, tmp_path):
    session.user(
        r"""mkdir -p src/deep private hollow was_folder linked; chmod 700 private
        for f in edited gone moved run.sh tight src/a src/deep/b private/key was_file \
            was_folder/x linked/x ':(odd) *' $'new\nline' $'caf\xe9'; do echo "$f" > "$f"; done
        printf 'a\r\nb\n\0' > mixed; chmod 600 private/key edited; ln -s gone link"""
    )
    before = picture(workspace)
    first = await session.start()
    session.bash(
        r"""rm -r gone private was_file was_folder linked; rmdir hollow; mv moved renamed
        mv src lib
        chmod +x run.sh; chmod 600 tight; ln -sf edited link; ln -s lib linked; echo > was_folder
        mkdir -p was_file a/b/empty; echo 1 | tee was_file/x mixed :* new?line caf*"""
    )
    await session.checkpoint()
    session.write("edited", "changed")
    session.write("made/deep/new.py", "new")
    await session.checkpoint()
    after = picture(workspace)

    assert (await session.undo()).refused == {}
    assert picture(workspace) == before
    assert (await session.redo()).refused == {}
    assert picture(workspace) == after
    await session.checkpoints.export(first.commit, tmp_path / "fork")
    assert picture(tmp_path / "fork") == before
    assert await session.checkpoints.content(first.commit, "src/a") == b"src/a\n"
    assert await session.checkpoints.content(first.commit, "renamed") is None
    with pytest.raises(SkeinError, match="not empty"):
        await session.checkpoints.export(first.commit, workspace)


async def test_the_repository_is_neither_written_nor_obeyed(session, workspace):
    session.user(
        rf"""printf 'a\r\n' > a.txt; mkdir nested; (cd nested; echo 1 > x; {COMMIT}); {COMMIT}
        echo '* text filter=f diff=f' > .gitattributes; git config core.autocrlf true
        for key in filter.f.clean core.fsmonitor diff.f.textconv
        do git config $key 'touch ran'; done"""
    )
    before = picture(workspace)
    await session.start()
    session.bash("echo b > a.txt; echo 2 > nested/x")
    assert (await session.checkpoint()).changed == ("a.txt", "nested/x")
    await session.undo()
    assert picture(workspace) == before


async def test_what_the_user_does_between_turns_stays(session, workspace):
    session.user("mkdir d e; for f in a b mine old d/x e/y; do echo $f > $f; done")
    await session.start()
    session.bash("echo agent > a; rm b")
    session.user("echo user > mine; mv old new; rm d/x; mv e f; echo user > notes")
    session.add(CheckStarted(Check("true", "user")))
    session.shell("sleep 0.01; echo > report")
    session.add(CheckFinished(Check("true", "user"), 0, ""))
    taken = await session.checkpoint()
    assert taken.changed == ("a", "b", "report")
    assert "+agent" in taken.diff and "user" not in taken.diff
    await session.undo()
    assert sorted(os.listdir(workspace)) == ["a", "b", "d", "f", "mine", "new", "notes"]
    assert (session.read("a"), session.read("mine")) == ("a\n", "user\n")


async def test_a_later_save_in_its_folder_does_not_hide_a_scripts_deletion(session, workspace):
    session.user("mkdir d; echo 1 > d/x; echo 2 > old; echo 'sleep 0.01; rm old; mv d e' > tidy")
    await session.start()
    session.bash("sh tidy")
    session.user("echo user > notes")
    assert (await session.checkpoint()).changed == ("d/x", "e/x", "old")
    await session.undo()
    assert sorted(os.listdir(workspace)) == ["d", "notes", "old", "tidy"]


async def test_a_file_that_both_changed_is_refused_by_name(session):
    names = ["after", "before", "between", "own", "since"]
    session.user(f"touch {' '.join(names)}")
    await session.start()
    session.user("echo user > before")
    for name in names:
        session.write(name, "agent\n")
    session.user("echo user >> after")
    assert (await session.checkpoint()).contested == ("after", "before")
    session.user("echo user >> between")
    await session.checkpoint()
    session.bash("echo more >> between")
    await session.checkpoint()
    session.user("echo user >> since")
    restored = await session.undo()
    assert (restored.paths, set(restored.refused)) == (("own",), set(names) - {"own"})
    assert session.read("since") == "agent\nuser\n"


async def test_a_file_that_was_left_out_is_never_taken_for_a_new_one(session, monkeypatch):
    monkeypatch.setattr(scan, "MAX_FILE_BYTES", 100)
    session.user(
        r"seq 99 > big; mkfifo pipe; printf 'db\nkeys\n' > .gitignore; echo 1 > db; echo key > keys"
    )
    await session.start()
    session.bash("echo > .gitignore; echo 2 >> db; echo small > big; mv keys keys.old")
    await session.checkpoint()
    restored = await session.undo()
    assert (restored.paths, set(restored.refused)) == ((".gitignore",), {"big", "db", "keys.old"})
    assert (session.read("db"), session.read("keys.old")) == ("1\n2\n", "key\n")
    warning, gone = session.warnings
    assert gone.endswith("gone: keys")
    assert "big (over" in warning and "pipe (not a regular file)" in warning


async def test_ignored_and_outside_files_go_back_only_after_an_edit(session, workspace, tmp_path):
    outside = tmp_path.resolve() / "outside"
    session.user(r"printf '.env\n*.log\nout/\n' > .gitignore; echo A=1 > .env; chmod 600 .env")
    await session.start()
    for path in (".env", "out/new", str(outside)):
        session.write(path, f"text of {path}")
    session.bash("echo > run.log")
    diff = (await session.checkpoint()).diff
    assert "text of out/new" in diff and "text of .env" not in diff
    await session.undo()
    assert sorted(os.listdir(workspace)) == [".env", ".gitignore", "run.log"]
    assert picture(workspace)[".env"] == (stat.S_IFREG | 0o600, b"A=1\n")
    assert not outside.exists()


async def test_nothing_is_written_through_a_link(session, tmp_path):
    session.user("mkdir d ../elsewhere; echo 1 > d/x")
    await session.start()
    session.bash("rm d/x")
    await session.checkpoint()
    session.user("rmdir d; ln -s ../elsewhere d")
    assert "link" in (await session.undo()).refused["d/x"]
    assert not any((tmp_path / "elsewhere").iterdir())


async def test_undo_walks_back_through_units_and_redo_forward(session):
    for text in ("one", "two", None):
        await session.start()
        if text:
            session.write("a", text)
        await session.checkpoint()
    assert [(await session.undo()).target for _ in range(2)] == [2, 1]
    with pytest.raises(SkeinError, match="Nothing to undo"):
        await session.undo()
    assert [(await session.redo()).target for _ in range(2)] == [1, 2]
    assert session.read("a") == "two"
    with pytest.raises(SkeinError, match="Nothing to redo"):
        await session.redo()


async def test_a_unit_can_be_undone_resumed_and_undone_again(session, workspace):
    session.user("echo start > a")
    await session.start()
    session.write("a", "one")
    await session.checkpoint()
    await session.undo()
    assert (await session.checkpoint()).changed == ()
    session.bash("echo two >> a")
    with pytest.raises(SkeinError, match="cut short"):
        await session.undo()
    await session.checkpoint()
    assert (await session.undo()).paths == ("a",)
    assert session.read("a") == "start\n"


async def test_the_checks_first_run_goes_back_and_a_unit_that_only_read_is_passed(session):
    check = Check("sed -i s/untidy/tidy/ a", "user")
    session.user("echo untidy > a")
    session.unit = 1
    session.bash("cat a")
    await session.checkpoint()
    session.add(CheckStarted(check))
    session.shell(check.command)
    session.add(CheckFinished(check, 0, "", baseline=True))
    assert (await session.checkpoint()).changed == ("a",)
    session.unit = 2
    session.bash("cat a")
    assert (await session.undo()).target == 1 and session.read("a") == "untidy\n"


async def test_without_the_store_undo_refuses_and_deletes_nothing(session):
    first = await session.start()
    session.write("a", "one")
    await session.checkpoint()
    shutil.rmtree(session.checkpoints.snapshots.store)
    with pytest.raises(SkeinError, match="gone"):
        await session.undo()
    with pytest.raises(SkeinError, match="gone"):
        await session.checkpoints.content(first.commit, "a")
    assert session.read("a") == "one"
    assert (await session.start()).commit


async def test_the_gap_after_a_crash_is_not_the_commands(session):
    await session.start()
    started = session.add(ActionStarted("bash", "make", command=True))
    session.records[-1] = replace(started, at=started.at - timedelta(hours=1))
    session.user("echo user > a")
    session.add(Observed("", "unknown"))
    assert (await session.checkpoint()).changed == ()


async def test_ignore_rules_are_those_of_the_repository_around(session, workspace, home):
    session.user(
        rf"""mkdir -p app/out app/__pycache__ scratch; echo > app/out/kept; {COMMIT}
        printf 'out/\nscratch/\n' > .gitignore; echo local >> .git/info/exclude
        touch app/{{a,local,out/built,__pycache__/a.pyc}} scratch/b"""
    )
    assert await Session(workspace / "app", home).held() == {"a", "out/kept"}
    assert await Session(workspace / "scratch", home).held() == {"b"}


async def test_changes_are_seen_in_folders_that_had_settled(session, monkeypatch):
    monkeypatch.setattr(scan, "SETTLED_NS", 0)
    session.user("git init -q; mkdir -p a/b c; touch a/b/{x,y.log} c/z; echo '*.log' > .gitignore")
    for line, held in [
        ("true", {"a/b/x", "c/z"}),
        ("touch a/b/new; rm c/z", {"a/b/x", "a/b/new"}),
        ("git add -f a/b/y.log", {"a/b/x", "a/b/new", "a/b/y.log"}),
        ("echo x >> .gitignore", {"a/b/new", "a/b/y.log"}),
    ]:
        session.user(line)
        assert await session.held() == {".gitignore", *held}
    fingerprint = await session.checkpoints.fingerprint()
    assert await session.checkpoints.fingerprint() == fingerprint
    session.user("echo more > a/b/new")
    assert await session.checkpoints.fingerprint() != fingerprint


async def test_skeins_own_folders_are_left_out(home, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))  # a home folder gets no checkpoint at all
    session = Session(home, home)
    session.user("mkdir config data; touch a config/config.json data/auth.json")
    assert await session.held() == {"a"}
    assert stat.S_IMODE(session.checkpoints.snapshots.store.stat().st_mode) == 0o700


@pytest.mark.parametrize("cause", ["MAX_NAMES", "MAX_BYTES", "git", "disk"])
async def test_where_undo_is_off_it_is_said_once_and_the_work_goes_on(
    session, home, monkeypatch, cause
):
    session.user("echo text > a; touch b")
    if cause == "git":
        monkeypatch.setenv("PATH", str(home))
    elif cause == "disk":
        (home / "data").touch()
    else:
        monkeypatch.setattr(scan, cause, 1)
    await session.start()
    session.write("a", "new")
    taken = await session.checkpoint()
    assert (taken.commit, taken.changed, taken.diff) == (None, ("a",), "+new\n")
    assert [text[:12] for text in session.warnings] == ["Undo is off:"]
    assert await session.checkpoints.fingerprint() is None
    with pytest.raises(SkeinError, match="Undo was off"):
        await session.undo()


async def test_the_diff_is_bounded_fairly_and_holds_no_secret(session):
    session.user("echo KEY=old > old.env")
    await session.start()
    session.bash(
        r"seq 50000 > a; echo last > z; echo KEY=1 > .env; mv old.env b; printf '\0' > bin"
    )
    diff = (await session.checkpoint()).diff
    assert len(diff) <= MAX_DIFF_CHARACTERS
    assert "+last" in diff and "Binary files" in diff and ".env: changed" in diff
    assert "KEY" not in diff


async def test_the_store_survives_kills_cancellations_and_company(session, workspace):
    session.user("for n in $(seq 40); do echo $n > $n; done")
    for milliseconds in range(0, 30, 4):
        with anyio.move_on_after(milliseconds / 1000):
            await session.checkpoints.take([])
    (session.checkpoints.snapshots.store / "index.lock").touch()
    session.user("echo changed > 1")
    taken = []

    async def take():
        taken.extend(await Checkpoints(workspace).take([]))

    async with anyio.create_task_group() as group:
        for _ in range(3):
            group.start_soon(take)
    assert len({checkpoint.commit for checkpoint in taken}) == 1
    await session.checkpoints.snapshots.git("gc", "--prune=now")
    assert await session.checkpoints.content(taken[0].commit, "1") == b"changed\n"


async def test_undo_writes_in_place_but_never_through_a_link_that_a_command_made(
    session, workspace
):
    session.user("echo one > a; ln a ../twin; echo b > b; echo c > c")
    await session.start()
    session.write("a", "two")
    session.bash("ln -f c b")
    await session.checkpoint()
    await session.undo()
    assert [session.read(name).strip() for name in ("../twin", "b", "c")] == ["one", "b", "c"]


async def test_the_user_is_told_of_ignored_files_that_a_command_removes(session):
    session.user("echo '*.db' > .gitignore; touch x.db; mkdir __pycache__")
    await session.start()
    session.bash("rm -r x.db __pycache__")
    await session.checkpoint()
    (warning,) = (record.text for record in session.records if isinstance(record, Warned))
    assert warning.endswith("gone: x.db")

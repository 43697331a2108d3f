"""Snapshots of workspaces that are busy, damaged or slow, and the room that they take."""

import base64
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import anyio
import pytest

from skein_core.events import Checkpointed, Warned
from skein_runtime import Agent, ScriptedModel, call, restoring
from skein_runtime.history import git_store, progress, scan
from skein_runtime.history.git_store import GitStore
from skein_runtime.history.snapshots import Snapshots

pytestmark = pytest.mark.anyio

WRITER = """
import sqlite3, sys, time
db = sqlite3.connect(sys.argv[1], isolation_level=None)
db.executescript(f"pragma journal_mode={sys.argv[2]}; pragma synchronous=off; create table t(x)")
db.execute("insert into t values (randomblob(5000000))")
while True:
    db.execute("insert into t values (1)")
    print(flush=True)
    time.sleep(0.1)
"""


async def held(snapshots, show=lambda _: None):
    """As another process would find it in the store."""
    commit = (await snapshots.take(show)).commit
    files = (await Snapshots(snapshots.root).load(commit)).files
    contents = await snapshots.store.read({each.blob for each in files.values()} - {""})
    return {path: contents[each.blob] for path, each in files.items() if each.blob}


async def undo(agent):
    return restoring.restore(agent.engine, await restoring.plan(agent.engine, "undo", None))


def fill(workspace, count):
    files = {f"{n % 7}/{n}": b"%d" % n for n in range(count)}
    for path, content in files.items():
        (workspace / path).parent.mkdir(exist_ok=True)
        (workspace / path).write_bytes(content)
    return files


@contextmanager
def committing(file, mode):
    command = [sys.executable, "-c", WRITER, file, mode]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
        try:
            writer.stdout.readline()
            yield
        finally:
            writer.kill()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "mode"), [("app.db", "delete"), ("state", "wal"), ("x", "persist")]
)
async def test_a_busy_database_is_left_out_by_name_and_undo_works(workspace, name, mode):
    (workspace / "a").write_text("old")
    steps = [call("bash", command="echo new > a; sleep 0.3"), "Done."]
    with (
        committing(workspace / name, mode),
        Agent(ScriptedModel(steps), workspace, yes=True) as agent,
    ):
        await agent.run("Do it.", operation="revision")
        (warning,) = (r.text for r in agent.records if isinstance(r, Warned))
        assert warning.startswith(f"Checkpoints leave out {name} (it keeps changing)")
        assert {p for r in agent.records if isinstance(r, Checkpointed) for p in r.changed} == {"a"}
        restored = await undo(agent)
    assert (restored.paths, restored.refused) == (("a",), {})
    assert (workspace / "a").read_text() == "old"
    with closing(sqlite3.connect(workspace / name)) as db:
        assert db.execute("pragma integrity_check").fetchall() == [("ok",)]


@pytest.mark.parametrize(
    ("times", "change", "expected"),
    [
        (1, lambda file: file.write_text("saved"), {"b": b"saved"}),
        (1, Path.unlink, {}),
        (1, lambda file: (file.unlink(), os.mkfifo(file)), {}),
        (99, lambda file: file.write_bytes(file.read_bytes() + b"more"), {}),
    ],
)
async def test_a_file_that_changes_while_it_is_saved(
    workspace, monkeypatch, times, change, expected
):
    (workspace / "a").write_text("a")
    (workspace / "b").write_text("b")
    snapshots, fstat, left = Snapshots(workspace), os.fstat, iter(range(times))

    def meddling(descriptor):
        """It is called just after a file is read."""
        if os.readlink(f"/dev/fd/{descriptor}").endswith("/b") and next(left, None) is not None:
            time.sleep(0.02)
            change(workspace / "b")
        return fstat(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fstat", meddling)
        assert await held(snapshots) == {"a": b"a", **expected}
    if times > 1:  # it is held again once it has come to rest
        assert (await snapshots.take()).left_out == {"b": scan.BUSY.left_out}
        monkeypatch.setattr(scan, "RESTED_NS", 0)
        assert (await held(snapshots))["b"] == (workspace / "b").read_bytes()


async def test_a_change_that_keeps_size_and_time_is_seen_however_soon_it_comes(workspace):
    snapshots = Snapshots(workspace)
    for number in range(30):
        (workspace / "a").write_text(f"{number:02}")
        os.utime(workspace / "a", (0, 0))
        assert (await snapshots.take()).files["a"].blob == git_store.object_name(b"%02d" % number)


async def test_a_later_session_reads_only_what_changed(workspace, monkeypatch):
    files, read, names = fill(workspace, 20), scan.Scan._read, []
    await anyio.sleep(scan.SETTLED_NS / 1e9)
    await Snapshots(workspace).take()
    (workspace / "0/0").write_text("new")
    monkeypatch.setattr(scan.Scan, "_read", lambda *given: names.append(given[2]) or read(*given))
    assert await held(Snapshots(workspace)) == files | {"0/0": b"new"} and names == [b"0"]


async def test_a_snapshot_is_the_tree_that_git_would_make(workspace):
    line = "mkdir -p a/b a.b empty; touch a/b/c a.b/c a-b a0; ln -s a l; chmod +x a0; git init -q"
    made = subprocess.check_output(f"{line}; git add -A; git write-tree", shell=True, cwd=workspace)
    snapshots = Snapshots(workspace)
    assert (await snapshots.take()).tree == made.decode().strip()
    await snapshots.store.git("fsck", "--strict")


async def test_files_that_cannot_be_saved_are_left_out_and_the_rest_is_held(workspace):
    files = fill(workspace, git_store.MANY + 50)
    with (workspace / "huge").open("w") as huge:
        huge.truncate(2 * 2**30)
    (workspace / "link").symlink_to("0/0")
    (workspace / "locked").touch(0)
    skipped = {"huge": "over 10 MiB"}
    if os.access(workspace / "locked", os.R_OK):  # as root
        files["locked"] = b""
    else:
        skipped["locked"] = "unreadable"
    snapshots = Snapshots(workspace)
    assert await held(snapshots) == {**files, "link": b"0/0"}
    assert (await snapshots.take()).left_out == skipped


DAMAGE = {
    "emptied": lambda file: file.write_bytes(b""),
    "deleted": Path.unlink,
    "cut": lambda file: file.write_bytes(file.read_bytes()[:-60]),
    "other": lambda file: file.write_text("{}"),
}


@pytest.mark.parametrize(
    ("names", "damage"),
    [
        *(("files.msgpack", damage) for damage in DAMAGE.values()),
        ("HEAD config", DAMAGE["emptied"]),
        ("objects/??/*", DAMAGE["emptied"]),
        ("objects", shutil.rmtree),
    ],
)
async def test_a_damaged_store_mends_itself(workspace, monkeypatch, names, damage):
    monkeypatch.setattr(scan, "SETTLED_NS", 0)  # so that only changed folders are listed again
    files = fill(workspace, 20)
    snapshots = Snapshots(workspace)
    await snapshots.take()
    for file in [file for name in names.split() for file in snapshots.store.folder.glob(name)]:
        file.chmod(0o700)
        damage(file)
    (workspace / "0/new").write_text("new")
    assert await held(Snapshots(workspace)) == {**files, "0/new": b"new"}


async def test_keys_and_the_journal_of_a_database_are_never_copied(workspace):
    for path in (".ssh/id", "backup/.gnupg/key", "a", "a-journal", "my-journal"):
        (workspace / path).parent.mkdir(parents=True, exist_ok=True)
        (workspace / path).write_text("text")
    assert await held(Snapshots(workspace)) == {"a": b"text", "my-journal": b"text"}


@pytest.mark.parametrize("inside", ["", "users/me"])
async def test_a_home_folder_is_never_copied(workspace, home, monkeypatch, inside):
    (workspace / inside).mkdir(parents=True, exist_ok=True)
    (workspace / inside / "diary").write_text("private")
    monkeypatch.setenv("HOME", str(workspace / inside))
    steps = [call("write", path="note", content="text"), "Done."]
    with Agent(ScriptedModel(steps), workspace, yes=True) as agent:
        result = await agent.run("Do it.", operation="revision")
        (warning,) = (r.text for r in agent.records if isinstance(r, Warned))
    assert warning.startswith("Undo is off: the workspace is your home folder, or holds it. Start")
    assert result.receipt.changed == ("note",)
    assert not (home / "data/checkpoints").exists()


async def test_a_slow_snapshot_shows_how_far_it_is_and_a_quick_one_nothing(workspace, monkeypatch):
    fill(workspace, 30)
    lines, put = [], GitStore.put

    async def slow(*arguments):
        count = len(lines)
        while len(lines) == count:
            await anyio.sleep(0.005)
        return await put(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(GitStore, "put", slow)
        patch.setattr(scan, "BATCH_FILES", 10)
        patch.setattr(progress, "FIRST_SECONDS", 0.02)
        patch.setattr(progress, "EVERY_SECONDS", 0.02)
        await Snapshots(workspace).take(lines.append)
    assert {f"Saving a checkpoint: {n} of 30 files" for n in (9, 19, 29)} <= set(lines)
    lines.clear()
    monkeypatch.setattr(progress, "FIRST_SECONDS", 60)
    await Snapshots(workspace).take(lines.append)
    assert not lines


async def test_a_snapshot_can_be_cancelled_at_each_step(workspace, monkeypatch):
    files, start, started = fill(workspace, git_store.MANY + 50), subprocess.Popen.__init__, []
    snapshots = Snapshots(workspace)

    def starting(process, *arguments, **options):
        start(process, *arguments, **options)
        started.append(process)
        if len(started) == step:
            scope.cancel()

    for step in range(1, 99):  # noqa: B007 - `starting` reads it
        shutil.rmtree(snapshots.store.folder, ignore_errors=True)
        started.clear()
        with monkeypatch.context() as patch, anyio.CancelScope() as scope:
            patch.setattr(subprocess.Popen, "__init__", starting)
            await snapshots.take()
        if not scope.cancelled_caught:
            break
        with anyio.fail_after(20):
            while any(Path(f"/proc/{process.pid}").exists() for process in started):
                await anyio.sleep(0.01)
        assert await held(snapshots) == files
        await snapshots.store.git("fsck", "--no-dangling")
    assert 2 < step < 98


async def test_several_skeins_can_take_snapshots_at_once(workspace):
    files, commits = fill(workspace, 40), set()

    async def take():
        commits.add((await Snapshots(workspace).take()).commit)

    async with anyio.create_task_group() as group:
        for _ in range(3):
            group.start_soon(take)
    await Snapshots(workspace).store.git("gc", "--prune=now")
    assert len(commits) == 1 and await held(Snapshots(workspace)) == files


@pytest.mark.slow
async def test_thirty_edits_of_a_large_file_take_little_room(workspace, home):
    noise = base64.encodebytes(random.Random(1).randbytes(1_500_000)).decode()
    (workspace / "large").write_text(noise)
    steps = []
    for number, line in enumerate(noise.split()[:: 26_000 // 30][:30]):
        edit = call("edit", path="large", old=line, new=f"edit {number}")
        sed = call("bash", command=f"sed -i 's|{line}|edit {number}|' large")
        steps += [sed if number % 10 == 5 else edit, "Done."]
    with Agent(ScriptedModel(steps), workspace, yes=True) as agent:
        for _ in range(30):
            await agent.run("Do it.", operation="revision")
        assert (workspace / "large").read_text().count("edit ") == 30
        stored = sum(path.stat().st_size for path in (home / "data").rglob("*"))
        assert stored < 10**7
        for _ in range(30):
            assert (await undo(agent)).paths == ("large",)
    assert (workspace / "large").read_text() == noise

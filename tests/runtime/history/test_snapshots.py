"""Snapshots of workspaces that are busy, damaged or slow, and the room that they take."""

import base64
import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import anyio
import pytest

from skein_core.events import Checkpointed, Warned
from skein_runtime import Agent, ScriptedModel, call, services
from skein_runtime.errors import SkeinError
from skein_runtime.history import progress, saving, scan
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
    files = await snapshots.files(await snapshots.take(show))
    names = [path for path in files if not path.endswith("/")]
    return dict(zip(names, await snapshots.read([files[n].blob for n in names]), strict=True))


async def undo(agent):
    return services.restore(agent, await services.plan_restore(agent, "undo", None))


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
    snapshots, git, left = Snapshots(workspace), Snapshots.git, iter(range(times))

    async def meddling(self, *arguments, **options):
        if "--add" in arguments and next(left, None) is not None:
            await anyio.sleep(0.02)
            change(workspace / "b")
        return await git(self, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Snapshots, "git", meddling)
        assert await held(snapshots) == {"a": b"a", **expected}
    if times > 1:  # it is held again once it has come to rest
        assert (await snapshots.take()).skipped == {"b": scan.BUSY}
        monkeypatch.setattr(scan, "SETTLED_NS", 0)
        assert (await held(snapshots))["b"] == (workspace / "b").read_bytes()


async def test_files_that_cannot_be_saved_are_left_out_and_the_rest_is_held(workspace, monkeypatch):
    git = Snapshots.git

    async def with_a_bad_sector(self, *arguments, feed=b"", **options):
        if "--add" in arguments and b"torn\0" in feed:
            raise SkeinError("git: read error while indexing torn: Input/output error")
        return await git(self, *arguments, feed=feed, **options)

    monkeypatch.setattr(Snapshots, "git", with_a_bad_sector)
    files = fill(workspace, saving.MANY + 50)
    with (workspace / "huge").open("w") as huge:
        huge.truncate(2 * 2**30)
    (workspace / "torn").write_text("text")
    (workspace / "link").symlink_to("0/0")
    (workspace / "locked").touch(0)
    skipped = {"huge": "over 10 MiB", "torn": "git cannot store it"}
    if os.access(workspace / "locked", os.R_OK):  # as root
        files["locked"] = b""
    else:
        skipped["locked"] = "unreadable"
    snapshots = Snapshots(workspace)
    assert await held(snapshots) == {**files, "link": b"0/0"}
    assert (await snapshots.take()).skipped == skipped


def without_a_folder(file):
    latest = json.loads(file.read_text())
    del latest["snapshot"]["folders"]["1"]
    file.write_text(json.dumps(latest))


DAMAGE = {
    "emptied": lambda file: file.write_bytes(b""),
    "deleted": Path.unlink,
    "cut": lambda file: file.write_bytes(file.read_bytes()[:-60]),
    "other": lambda file: file.write_text("{}"),
}


@pytest.mark.parametrize(
    ("names", "damage"),
    [
        *((name, DAMAGE[how]) for name in ("index", "latest.json") for how in DAMAGE),
        ("latest.json", without_a_folder),
        ("index latest.json", DAMAGE["emptied"]),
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
    for file in [file for name in names.split() for file in snapshots.store.glob(name)]:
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
    lines, git = [], Snapshots.git

    async def slow(self, *arguments, **options):
        if "--add" in arguments:
            count = len(lines)
            while len(lines) == count:
                await anyio.sleep(0.005)
        return await git(self, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Snapshots, "git", slow)
        patch.setattr(saving, "BATCH_FILES", 10)
        patch.setattr(progress, "FIRST_SECONDS", 0.02)
        patch.setattr(progress, "EVERY_SECONDS", 0.02)
        await Snapshots(workspace).take(lines.append)
    assert {f"Saving a checkpoint: {n} of 30 files" for n in (0, 10, 20)} <= set(lines)
    lines.clear()
    monkeypatch.setattr(progress, "FIRST_SECONDS", 60)
    await Snapshots(workspace).take(lines.append)
    assert not lines


async def test_a_snapshot_can_be_cancelled_at_each_step(workspace, monkeypatch):
    files, start, started = fill(workspace, saving.MANY + 50), subprocess.Popen.__init__, []
    snapshots = Snapshots(workspace)

    def starting(process, *arguments, **options):
        start(process, *arguments, **options)
        started.append(process)
        if len(started) == step:
            scope.cancel()

    for step in range(1, 99):  # noqa: B007 - `starting` reads it
        shutil.rmtree(snapshots.store, ignore_errors=True)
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
        await snapshots.git("fsck", "--no-dangling")
    assert 5 < step < 98


async def test_a_kill_as_a_pack_is_put_in_place_does_not_block_the_next_snapshot(workspace):
    files, snapshots = fill(workspace, saving.MANY + 50), Snapshots(workspace)
    await snapshots.take()
    packs = [pack.relative_to(snapshots.store) for pack in snapshots.store.rglob("*.pack")]
    shutil.rmtree(snapshots.store)
    (snapshots.store / packs[0].parent).mkdir(parents=True)
    for pack in packs:
        (snapshots.store / pack).with_suffix(".keep").touch()
    assert await held(Snapshots(workspace)) == files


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

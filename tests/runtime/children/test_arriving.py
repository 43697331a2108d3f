"""A winner's files arrive whole, or not at all."""

import errno
import os
import random
import shutil
import sqlite3
import subprocess
import threading
from contextlib import closing

import anyio
import pytest

from skein_core import events as e
from skein_runtime import restoring
from skein_runtime.history import scan
from skein_runtime.history.snapshots import Snapshots
from tests import shop
from tests.command import skein
from tests.endpoint import call
from tests.runtime.children.scripts import attempted, attempting, bash, files_in

pytestmark = pytest.mark.slow

FOLDERS = (".", "src", "src/deep", "scratch", "scratch/deep", "new", "new/scratch")
START = {".gitignore": "scratch/\nbuild/\n*.log\n*.db\n", "notes.txt": "mine\n"}
ANY_CHANGE = {"check": "true", "trials": False}


@pytest.fixture(autouse=True)
def project(workspace):
    shop.create(workspace, START)


def tree(top):
    def described(path):
        if path.is_symlink():
            return os.readlink(path)
        return "folder" if path.is_dir() else (path.read_bytes(), path.stat().st_mode)

    return {str(path.relative_to(top)): described(path) for path in top.rglob("*")}


def random_work(chance, who):
    """Shell text. A step that cannot be done does nothing."""
    steps = []
    for number in range(12):
        folder, other = chance.choice(FOLDERS), chance.choice(FOLDERS[1:])
        path, goal = f"{folder}/{chance.choice('ab')}", f"{other}/{chance.choice('ab')}"
        steps.append(
            chance.choice(
                [
                    f"mkdir -p {folder}; echo {who}-{number} > {path}",
                    f"mkdir -p {folder}; echo {who}-{number} > {folder}/{who}{number}.log",
                    f"test -f {path} && echo {who} >> {path}",
                    f"test -f {path} && chmod +x {path}",
                    f"rm -rf {path}",
                    f"rm -rf {other}",
                    f"mkdir -p {other}; mv -T {path} {goal}",
                    f"mv -T {other} {path}",
                    f"ln -sT nowhere {path}",
                    f"rm -f {path}; mkdir -p {path}",
                ]
            )
        )
    return f"exec 2>/dev/null; {'; '.join(steps)}; echo {who} > by-{who}"


def undo(agent):
    restoring.restore(agent.engine, anyio.run(restoring.plan, agent.engine, "undo", None))


@pytest.mark.parametrize("seed", range(3))
def test_the_workspace_ends_as_the_winner_left_its_copy(workspace, tmp_path, home, any_copy, seed):
    chance, together = random.Random(seed), threading.Barrier(3)
    shop.create(
        workspace, {f"{up}/{name}": f"{up} {name}\n" for up in FOLDERS[:5] for name in "ab"}
    )
    mark = f"mark{tmp_path.stat().st_ino}x"  # other tests leave their files in /tmp
    start, works = tree(workspace), [random_work(chance, f"{mark}{n}") for n in (1, 2, 3)]
    expected = []
    for number, work in enumerate(works):
        shutil.copytree(workspace, by_hand := tmp_path / f"by-hand-{number}")
        subprocess.run(["bash", "-c", work], cwd=by_hand, check=True)
        expected.append(tree(by_hand))
        shutil.rmtree(by_hand)

    def look_around(_):
        together.wait(60)
        places = f". {workspace} {home} {agent.engine.workspace.shell.folder}"
        return bash(f"find {places} -name 'by-{mark}*' -exec cat {{}} + 2>/dev/null | sort -u")

    def wait(_):
        together.wait(60)
        return "Done."

    scripts = [[bash(f"{work}; cp by-mark* $TMPDIR"), look_around, wait] for work in works]
    with attempting(workspace, scripts, **ANY_CHANGE) as (agent, endpoint):
        winner = agent.run_sync("Go.", attempts=3).receipt.ranked.winner
        assert tree(workspace) == expected[winner - 1]
        for request in endpoint.requests[-3:]:
            assert request["messages"][-1]["content"].split()[1:] == [mark + request["model"][1]]
        for other in {1, 2, 3} - {winner}:
            agent.choose(other)
            assert agent.run_sync().outcome == "verified"
            assert tree(workspace) == expected[other - 1]
        for _ in range(3):
            undo(agent)
        assert tree(workspace) == start


def test_new_ignored_files_arrive_but_no_cache_package_or_build(workspace, any_copy):
    made = "mkdir -p node_modules/x build __pycache__ scratch; cp /bin/true scratch/program; "
    made += "touch node_modules/x/a build/a.txt __pycache__/a.pyc scratch/rows run.log"
    fixture = call("write", path="tests/fixtures/access.log", content="GET /\n")
    by_hand = call("write", path="build/settings.txt", content="x\n")
    result, _ = attempted(workspace, [fixture, by_hand, bash(made)], **ANY_CHANGE)
    new = {"build/settings.txt", "run.log", "scratch/rows", "tests/fixtures/access.log"}
    assert files_in(workspace).keys() - START.keys() == new == {*result.changed}
    assert result.attempts[0].left_out == ("node_modules/x/a",)
    fork = workspace.with_name("fork")
    assert skein("fork", result.attempts[0].session, "--into", fork).returncode == 0
    assert files_in(fork) == files_in(workspace)


@pytest.mark.parametrize("goal", ["scratch", "build", "node_modules"])
def test_a_file_that_is_moved_into_an_ignored_folder_is_kept(workspace, any_copy, goal):
    move = bash(f"mkdir -p {goal}/old; mv notes.txt {goal}/old; echo new > notes.txt")
    attempted(workspace, [move], **ANY_CHANGE)
    found = files_in(workspace)
    assert (found["notes.txt"], found[f"{goal}/old/notes.txt"]) == (b"new\n", b"mine\n")


def test_the_users_ignored_log_and_database_are_not_replaced(workspace, any_copy):
    (workspace / "server.log").write_text("mine\n")
    with closing(sqlite3.connect(workspace / "dev.db")) as database:
        database.execute("create table rows (n)")
    before = files_in(workspace)
    result, _ = attempted(workspace, [bash("echo x | tee -a server.log dev.db a")], **ANY_CHANGE)
    assert files_in(workspace) == before | {"a": b"x\n"}
    assert result.attempts[0].left_out == ("dev.db",)


def test_an_ignored_file_that_the_user_saved_meanwhile_is_not_overwritten(workspace, any_copy):
    shop.create(workspace, {"scratch/a": "start\n"})

    def save(_):
        (workspace / "scratch/a").write_text("mine\n")
        return "Done."

    result, _ = attempted(workspace, [bash("echo x | tee scratch/a b"), save], **ANY_CHANGE)
    assert result.outcome == "stopped" and "scratch/a: a new or ignored file" in result.report
    assert (workspace / "scratch/a").read_text() == "mine\n" and not (workspace / "b").exists()


def test_a_gibibyte_of_ignored_build_output_does_not_cost_the_edit(workspace, trials):
    build = bash("mkdir build; truncate -s 1G build/app; echo new > notes.txt")
    result, _ = attempted(workspace, [build], **ANY_CHANGE)
    assert (result.outcome, result.changed) == ("verified", ("notes.txt",))


def test_output_that_no_snapshot_can_hold_stops_the_unit_and_keeps_the_copy(
    workspace, home, trials
):
    count, before = scan.MAX_BYTES // scan.MAX_FILE_BYTES + 1, files_in(workspace)
    build = f"mkdir out; for n in $(seq {count}); do truncate -s 10M out/$n; done; echo new > a"
    with attempting(workspace, [[bash(build)]], **ANY_CHANGE) as (agent, endpoint):
        result = agent.run_sync("Go.", attempts=1)
        assert result.outcome == "stopped" and "over 1,024 MiB" in result.report
        assert files_in(workspace) == before
        (kept,) = home.glob("data/sessions/*/children/*/copy/*-upper")
        assert str(kept.parent) in result.report
        shutil.rmtree(kept / "out")
        assert agent.run_sync().changed == ("a",) and len(endpoint.requests) == 2


def test_with_a_full_data_disk_the_winner_waits_in_its_copy(workspace, any_copy, monkeypatch):
    async def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with attempting(workspace, [[bash("echo new > notes.txt")]], **ANY_CHANGE) as (agent, _):
        with monkeypatch.context() as patch:
            patch.setattr(Snapshots, "keep", full)
            result = agent.run_sync("Go.", attempts=1)
        assert result.outcome == "stopped" and "No space left" in result.report
        assert not any(isinstance(record, e.ApplyStarted) for record in agent.records)
        assert (agent.run_sync().outcome, files_in(workspace)["notes.txt"]) == (
            "verified",
            b"new\n",
        )

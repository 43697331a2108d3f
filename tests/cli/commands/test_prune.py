# ruff: noqa: F811 - the fixture is imported
import cProfile
import os
import pstats
import shutil
import time

import anyio
import pexpect
import pytest

from skein_runtime import Agent, ScriptedModel, call
from skein_runtime.history.prune import prune
from tests.command import SKEIN
from tests.histories import edit, skein, work  # noqa: F401

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


def contents(folder, pattern="*"):
    return {path: path.read_bytes() for path in folder.rglob(pattern) if path.is_file()}


def size(folder):
    return sum(map(len, contents(folder).values()))


def grow_old(home):
    long_ago = time.time() - 40 * 24 * 3600
    for path in (home / "data").rglob("*"):
        os.utime(path, (long_ago, long_ago))


def old_session(workspace, home):
    """One whose checkpoints alone hold a megabyte."""
    (workspace / "large").write_bytes(os.urandom(10**6))
    (workspace / "a.txt").write_text("one\n")
    (workspace / "a.png").write_bytes(PNG)
    steps = call("read", path="a.png"), edit("a.txt", "one", "two"), call("bash", command="rm l*")
    folder = work(workspace, *steps, "Done.")
    grow_old(home)
    return folder


def test_old_sessions_lose_their_copies_and_keep_their_journals(skein, workspace, home):
    old = old_session(workspace, home)
    new = work(workspace, edit("a.txt", "two", "three"), "Done.")
    before, journals = size(home / "data"), contents(home / "data", "*.jsonl")

    ran = skein("prune", "--yes")
    assert (ran.code, ran.out.splitlines()[-1]) == (0, "Freed 1.0 MB.")
    assert f"{workspace}: 1 session" in ran.out and old.name in ran.out and new.name not in ran.out
    assert before - size(home / "data") > 990_000
    assert contents(home / "data", "*.jsonl") == journals
    assert list(contents(old / "blobs").values()) == [PNG]
    assert skein("replay", old.name).code == 0

    refused = skein("undo", old.name)
    assert refused.code == 2 and "skein prune" in refused.err
    assert skein("undo", new.name).code == 0
    assert (workspace / "a.txt").read_text() == "two\n"
    assert "Nothing to prune" in skein("prune").out

    work(workspace, edit("a.txt", "two", "four"), "Done.", session=old)
    assert skein("undo", old.name).code == 0
    assert (workspace / "a.txt").read_text() == "two\n"


@pytest.mark.slow
def test_nothing_goes_in_a_dry_run_or_without_a_yes(skein, workspace, home):
    old_session(workspace, home)
    before = contents(home / "data")
    dry = skein("prune", "--dry-run", "--yes")
    assert dry.code == 0 and "would free about 1.0 MB" in dry.out and "lose undo" in dry.out
    unasked = skein("prune")
    assert unasked.code == 2 and "--yes" in unasked.err
    assert "Nothing to prune" in skein("prune", "--yes", "--older-than", "50").out
    assert "Nothing to prune" in skein("prune", "--yes", "--dir", home).out
    assert skein("prune", "--yes", "--older-than", "-1").code == 2
    assert contents(home / "data") == before

    for answer, said in [("", "Nothing was removed"), ("y", "Freed 1.0 MB")]:
        assert contents(home / "data") == before
        with pexpect.spawn(SKEIN, ["prune"], timeout=60) as terminal:
            terminal.expect_exact("Free about 1.0 MB? [y/N]")
            terminal.sendline(answer)
            terminal.expect_exact(said)


def test_an_open_session_keeps_all_that_it_needs(skein, workspace, home):
    old = old_session(workspace, home)
    with Agent(ScriptedModel([]), workspace, session=old):
        before = contents(home / "data")
        assert "A session is open" in skein("prune", "--yes", "--older-than", "0").out
        assert contents(home / "data") == before
    assert skein("undo", old.name).code == 0
    assert (workspace / "large").stat().st_size == 10**6


def test_a_fork_keeps_the_checkpoints_that_it_shares(skein, workspace, home, tmp_path):
    old = old_session(workspace, home)
    skein("fork", old.name, "--into", tmp_path / "copy")
    (fork,) = set(old.parent.iterdir()) - {old}
    grow_old(home)
    os.utime(fork / "session.jsonl")
    skein("prune", "--yes")
    assert skein("undo", fork.name).code == 0
    assert (tmp_path / "copy/large").stat().st_size == 10**6


def test_a_damaged_journal_keeps_its_checkpoints(skein, workspace, home):
    old = old_session(workspace, home)
    (old / "session.jsonl").write_text("damaged\n")
    grow_old(home)
    assert "Nothing to prune" in skein("prune", "--yes").out
    assert size(home / "data") > 10**6


def test_a_workspace_that_is_gone_is_pruned_too(skein, workspace, home):
    shutil.rmtree(old_session(workspace, home))
    shutil.rmtree(workspace)
    assert "no session left" in skein("prune", "--yes").out
    assert size(home / "data") < 1000


@pytest.mark.slow
def test_twenty_times_the_sessions_take_no_more_than_twenty_times_the_steps(workspace, home):
    original, steps = old_session(workspace, home), []
    for count in (20, 400):
        for number in range(1, count):
            shutil.copytree(original, original.with_name(f"{number:010}"), dirs_exist_ok=True)
        with cProfile.Profile() as profile:
            (loss,) = anyio.run(prune, time.time() + 60, None, True)
        assert len(loss.sessions) == count
        steps.append(pstats.Stats(profile).total_calls)
    assert steps[1] <= 20 * steps[0]

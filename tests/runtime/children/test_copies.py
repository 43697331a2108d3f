"""What an attempt can reach from its copy, with and without namespaces."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from skein_core import JournalError, load
from skein_core import events as e
from skein_runtime.permissions.deny import DenyRule
from skein_runtime.permissions.policy import Permissions
from skein_runtime.shell import guards
from tests import shop
from tests.calculator import git
from tests.endpoint import call
from tests.runtime.children.scripts import attempted, attempting, bash, files_in
from tests.shop import HEAD, UNITTEST, a_test

pytestmark = pytest.mark.slow

FIX = call("edit", path="cart.py", old="prices[:-1]", new="prices")
TEST = call("write", path="tests/test_new.py", content=HEAD + a_test("one", "cart.total([4]), 4"))


@pytest.fixture(autouse=True)
def project(workspace):
    shop.create(workspace)


def test_a_write_through_a_link_that_leaves_the_workspace_is_refused(workspace, tmp_path, any_copy):
    (outside := tmp_path / "outside").mkdir()
    (workspace / "shared").symlink_to("../outside")
    steps = [bash("echo x > shared/a"), call("write", path="shared/b", content="x")]
    result, seen = attempted(workspace, steps, check="false")
    assert result.outcome == "failed" and not any(outside.iterdir())
    assert seen[1].count("Read-only file system") + seen[1].count("Permission denied") == 2


def test_a_write_to_the_real_workspace_is_refused_in_a_plain_copy(workspace, plain_copy):
    before = files_in(workspace)
    steps = [
        bash(f"echo x > {workspace}/cart.py"),
        call("write", path=f"{workspace}/a", content=""),
    ]
    _, seen = attempted(workspace, steps, check="false")
    assert seen[1].count("Permission denied") == 2 and files_in(workspace) == before


def test_a_plain_copy_proves_through_the_real_path_and_an_editable_install(
    workspace, tmp_path, home, plain_copy
):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "cart.pth").write_text(f"{workspace}\n")
    check = f"cd {workspace}/tests && {tmp_path}/env/bin/python -m unittest"
    result, _ = attempted(workspace, [FIX, TEST, bash("pwd > where")], check=check)
    assert (result.verdict, result.attempts[0].check.command) == ("proved", check)
    assert not any("sitecustomize" in file.read_text() for file in home.rglob("*.jsonl"))
    assert (workspace / "where").read_text() == f"{workspace}\n"


@pytest.mark.parametrize("linked", [False, True])
def test_git_works_in_a_plain_copy_and_the_real_repository_stays(workspace, plain_copy, linked):
    git(workspace, "init", "-q")
    git(workspace, "add", ".")
    git(workspace, "commit", "-qm", "Start")
    root = workspace.with_name("linked") if linked else workspace
    if linked:
        git(workspace, "worktree", "add", "-q", root)
    before = files_in(workspace / ".git")
    commit = bash("git -c user.name=a -c user.email=a@b commit -qam Mend; git log --format=%s")
    result, seen = attempted(root, [FIX, commit], check="true", trials=False)
    assert "Mend\nStart" in seen[1] and files_in(workspace / ".git") == before
    assert result.changed == ("cart.py",) and "a commit" in result.attempts[0].left_out[0]


def test_deny_rules_and_stored_approvals_hold_in_a_plain_copy(workspace, plain_copy):
    shop.create(workspace, {"keys/a": "the key\n"})
    Permissions(workspace).remember(["bash:touch made"])
    steps = [call("read", path="keys/a"), bash("touch made"), bash("touch other")]
    options = {
        "yes": False,
        "deny": [f"read:{workspace}/keys/**"],
        "check": "true",
        "trials": False,
    }
    result, seen = attempted(workspace, steps, **options)
    assert "forbids it" in seen[1] and "the key" not in seen[1] and result.changed == ("made",)


@pytest.mark.parametrize(
    "glob", ["keys/**", "a.pem", "/*/app/keys/*", "/w/**/a.pem", "../app/keys"]
)
def test_a_deny_rule_covers_the_same_files_in_a_copy(tmp_path, glob):
    app = Path("/w/app")
    twins = [*DenyRule.parse(f"read:{glob}", app).for_a_copy(app, tmp_path)]
    covered = [any(r.covers(tmp_path / name) for r in twins) for name in ("keys/a.pem", "b")]
    assert covered == [True, False]


def test_files_of_another_owner_get_a_plain_copy(workspace, trials, monkeypatch):
    someone_else = SimpleNamespace(**vars(os) | {"geteuid": lambda: os.geteuid() + 1})
    monkeypatch.setattr("skein_runtime.children.copies.os", someone_else)
    result, seen = attempted(workspace, [FIX, TEST, bash("pwd")], check=UNITTEST)
    assert result.verdict == "proved" and "/copy/files/workspace" in seen[1]


def test_with_no_guard_no_attempt_is_made(workspace, no_namespaces, monkeypatch):
    monkeypatch.setattr(guards, "BY_SYSTEM", {})
    result, seen = attempted(workspace, [FIX], check=UNITTEST)
    assert (result.outcome, seen) == ("stopped", {}) and "keep them from your" in result.report


def test_attempts_take_little_room_after_a_long_conversation(workspace, trials, tmp_path):
    def room():
        return sum(path.stat().st_size for path in agent.folder.rglob("*.jsonl"))

    with attempting(workspace, [[], [], []], check="true", trials=False) as (agent, _):
        for _ in range(2):
            agent.run_sync("word " * 10_000)
        agent.engine.append(*(e.Warned("word " * 10_000) for _ in range(20)))
        before = room()
        for _ in range(2):
            attempt = agent.run_sync("Go.", attempts=3).attempts[0]
        assert room() < 1.1 * before
    child = load(folder := agent.folder / "children" / attempt.session)
    assert child.records[1:20] == load(agent.folder).records[1:20]
    assert all(call.tape == tape.digest for call, tape in child.tapes())
    with pytest.raises(JournalError, match="only within that session's folder"):
        load(folder.rename(tmp_path / "alone"))


def test_a_tool_can_use_the_temporary_folder_that_it_has_used_before(workspace, tmp_path, any_copy):
    usual = Path(*tmp_path.parts[2:])  # in the real /tmp, it is there already
    _, seen = attempted(
        workspace, [bash(f"mkdir -p $TMPDIR/{usual}/new && echo made")], check="false"
    )
    assert seen[1].split()[1] == "made"


def test_a_trial_in_an_attempt_finds_the_checks_program_in_tmp(workspace, trials):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        (program := Path(folder, "run-tests")).write_text(f"#!/bin/sh\n{UNITTEST}\n")
        program.chmod(0o755)
        result, _ = attempted(workspace, [FIX, TEST], check=str(program))
    assert result.verdict == "proved"

import os
import shlex
import socket
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import anyio
import pytest

from skein_runtime.errors import SkeinError
from skein_runtime.shell.sandbox import Sandbox, problem
from skein_runtime.shell.shell import Shell
from skein_runtime.store.secrets import Secrets
from tests.runtime.shell.projects import COMMIT, contents, host, needs, npm_tarball, wheel, write

PROBLEM = problem()
needs_bubblewrap = pytest.mark.skipif(PROBLEM is not None, reason=str(PROBLEM))
pytestmark = pytest.mark.anyio


@pytest.fixture
def confined(workspace):
    def make(**policy):
        shell = Shell(workspace, Secrets(), sandbox=Sandbox(**policy))
        stack.callback(shell.close)
        return shell

    with ExitStack() as stack:
        yield make


async def works(shell, command, **options):
    ran = await shell.run(command, timeout=20, show=lambda _: None, **options)
    assert "bwrap:" not in ran.output
    return ran.exit_code == 0


def test_a_sandbox_that_cannot_work_is_refused(workspace, monkeypatch):
    monkeypatch.setenv("PATH", str(workspace))
    with pytest.raises(SkeinError, match="The sandbox needs"):
        Shell(workspace, Secrets(), sandbox=Sandbox())


@needs_bubblewrap
async def test_only_the_workspace_and_a_private_tmp_can_be_written(confined, workspace, outside):
    shell, name = confined(), f"/tmp/{outside.name}"
    assert await works(shell, f"echo kept > {name}")
    assert await works(shell, f"cp {name} copy")
    assert (workspace / "copy").read_text() == "kept\n"
    assert not Path(name).exists()
    assert not await works(shell, f"touch {outside}/x")
    assert not await works(shell, f"touch {shell.scratch}/x")
    assert not await works(shell, "test -w /proc/sys/kernel/core_pattern")
    assert await works(shell, "grep -q 'CapEff:.0*$' /proc/self/status")
    assert not await works(shell, f"test -e /proc/{os.getpid()}/environ")
    assert not await works(shell, "find /run -type s | grep .")


@needs_bubblewrap
async def test_git_works_but_cannot_be_given_code_to_run(confined, workspace):
    subprocess.run(["git", "init", "-q", "--template=", workspace], check=True)
    assert not await works(confined(), "rm .git/HEAD")
    shell = confined(commits=True)
    assert await works(shell, "git -c user.name=a -c user.email=a@b commit --allow-empty -m x")
    for command in ("touch .git/hooks/pre-commit", "git config a.b c", "mv .git old"):
        assert not await works(shell, command)


@needs_bubblewrap
async def test_keys_and_journals_are_hidden(confined, workspace, outside, monkeypatch):
    for name, folder in ("DATA", workspace / "deep/data"), ("CONFIG", outside / "config"):
        folder.mkdir(parents=True)
        (folder / "auth.json").touch()
        monkeypatch.setenv(f"SKEIN_{name}_DIR", str(folder))
    shell = confined()
    for command in ("cat deep/data/*", f"cat {outside}/config/*", "mv deep x", "touch deep/data/x"):
        assert not await works(shell, command)
    assert await works(shell, "touch deep/x")


@needs_bubblewrap
async def test_there_is_no_network_unless_asked(confined):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f": </dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        assert not await works(confined(), connect)
        assert await works(confined(network=True), connect)


@needs_bubblewrap
async def test_read_only_needs_no_sandbox_of_the_sessions_own(workspace):
    (workspace / "file").touch()
    shell = Shell(workspace, Secrets())
    assert shell.can_confine() and not shell.confines
    assert await works(shell, "cp file $(mktemp -p /tmp)", read_only=True)
    assert not await works(shell, "rm file", read_only=True)
    assert await works(shell, "rm file")
    shell.close()


@needs_bubblewrap
async def test_a_background_command_can_be_followed_and_ends_with_skein(confined, workspace):
    shell = confined()
    os.mkfifo(workspace / "held")
    held = os.open(workspace / "held", os.O_RDONLY | os.O_NONBLOCK)
    log = (await shell.start("exec 3>held; setsid sleep 60 & echo ready")).log
    assert await works(shell, f"until grep -q ready {shlex.quote(str(log))}; do sleep 0.01; done")
    with pytest.raises(BlockingIOError):
        os.read(held, 1)
    shell.close()
    with anyio.fail_after(10):
        await anyio.wait_readable(held)
    assert os.read(held, 1) == b""
    os.close(held)


@pytest.mark.slow
@needs_bubblewrap
@pytest.mark.parametrize("layout", ["worktree", "subfolder"])
async def test_a_workspace_whose_git_folder_lies_elsewhere_can_commit(anywhere, layout):
    main = anywhere / "main"
    host(anywhere, f"git init -q main && cd main && mkdir sub && touch a && git add a && {COMMIT}")
    host(main, "git worktree add -q ../linked && git worktree add -q ../other")
    root = anywhere / "linked" if layout == "worktree" else main / "sub"
    with closing(Shell(root, Secrets(), sandbox=Sandbox())) as shell:
        assert await works(shell, 'changes=$(git status -s) && test -z "$changes"')
        assert not await works(shell, COMMIT)
    with closing(Shell(root, Secrets(), sandbox=Sandbox(commits=True))) as shell:
        assert await works(shell, f"touch new && git add new && {COMMIT}")
        assert not await works(shell, COMMIT, read_only=True)
        for path in ".git/config", ".git/hooks/pre-push", ".git/worktrees/other/HEAD":
            assert not await works(shell, f"echo >> {main / path}")
        assert not await works(shell, f"echo >> {main}/.git/worktrees/linked/commondir")
        assert not await works(shell, f"mv {main}/.git/worktrees {main}/.git/old")
        await works(shell, f"echo >> {main}/a")
    assert (main / "a").read_text() == ""
    assert host(root, "git show --name-only --format=").endswith("new\n")


@needs_bubblewrap
async def test_a_git_file_cannot_open_another_repository(confined, workspace, outside):
    host(outside, f"git init -q && {COMMIT} && git worktree add -q linked")
    for target in ".git", ".git/worktrees/linked":
        (workspace / ".git").write_text(f"gitdir: {outside / target}\n")
        assert not await works(confined(commits=True), f"touch {outside / target}/x")


@pytest.mark.slow
@needs_bubblewrap
@pytest.mark.parametrize("commits", [False, True])
@pytest.mark.parametrize(
    ("setup", "hook"),
    [
        ("git config core.hooksPath tools/hooks", "tools/hooks/pre-commit"),
        ("git config --global core.hooksPath tools", "tools/pre-commit"),
        ("git config core.hooksPath tools/_", "tools/pre-commit"),
        ("touch tools/lint; ln -s ../../tools/lint .git/hooks/pre-commit", "tools/lint"),
        ("git config -f tools/set a.b c; git config include.path ../tools/set", "tools/set"),
    ],
)
async def test_what_git_runs_from_the_workspace_is_guarded(
    confined, workspace, commits, setup, hook
):
    host(workspace, f"git init -q; mkdir -p tools .git/hooks; {setup}")
    shell = confined(commits=commits)
    assert not await works(shell, f"mkdir -p $(dirname {hook}); echo >> {hook}")
    assert not await works(shell, "mv tools old")
    assert await works(shell, "touch other")


@needs_bubblewrap
async def test_a_git_folder_whose_hooks_are_a_link_stays_read_only(confined, workspace):
    host(workspace, "git init -q --template=; mkdir hooks; ln -s ../hooks .git/hooks")
    for command in "rm .git/hooks", "touch hooks/pre-commit":
        assert not await works(confined(commits=True), command)


@needs_bubblewrap
async def test_the_users_caches_are_used_and_never_changed(confined, home_outside, monkeypatch):
    write(home_outside, {".cache/tool/old": "old", ".cache/skein/auth.json": "key"})
    monkeypatch.setenv("SKEIN_CONFIG_DIR", str(home_outside / ".cache/skein"))
    before, shell = contents(home_outside), confined()
    if problem := shell.copies.no_overlay:
        pytest.skip(problem)
    assert await works(shell, "mv ~/.cache/tool/old ~/.cache/tool/new")
    assert await works(shell, "grep -q old ~/.cache/tool/new")
    assert await works(shell, "cd ~/.cache/tool && test ! -e old && rm new", swaps={})
    assert await works(shell, "test -e ~/.cache/tool/new")
    assert not await works(shell, "touch ~/.bashrc")
    assert not await works(shell, f"find ~ {shell.scratch.parent} -name auth.json | grep .")
    assert not await works(confined(), "test -e ~/.cache/tool/new")
    assert contents(home_outside) == before


@pytest.fixture(params=["no cache", "filled", "no overlays"])
def cache(request, monkeypatch):
    if request.param == "no overlays":
        monkeypatch.setattr("skein_runtime.shell.overlays._SETUP", Path(os.devnull, "missing"))
    return request.param


@pytest.mark.slow
@needs_bubblewrap
@needs("npm")
async def test_npm_installs(confined, workspace, home_outside, cache):
    install = f"npm install --offline --no-audit {npm_tarball(workspace)}"
    write(workspace, {"package.json": "{}"})
    if cache != "no cache":
        host(workspace, f"{install} && rm -r node_modules")
    before = contents(home_outside)
    assert await works(confined(), f"{install} && node -e 'require(\"dep\")'")
    assert contents(home_outside) == before


@needs_bubblewrap
@needs("uv")
async def test_uv_runs(confined, workspace, home_outside, cache):
    run = f"uv run --offline -p {sys.executable} --with {wheel(workspace)} python -c 'import dep'"
    if cache != "no cache":
        host(workspace, run)
    before = contents(home_outside)
    assert await works(confined(), run)
    assert contents(home_outside) == before

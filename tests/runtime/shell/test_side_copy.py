import os
import shlex
import socket
import stat
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skein_runtime.errors import SkeinError
from skein_runtime.shell.sandbox import Sandbox, problem
from skein_runtime.shell.shell import Shell
from skein_runtime.shell.side_copy import File
from skein_runtime.store.secrets import Secrets
from tests.runtime.shell.projects import COMMIT, contents, host, needs, npm_tarball, wheel, write

pytestmark = [pytest.mark.slow, pytest.mark.anyio]
PYTHON = shlex.quote(sys.executable)


def skip_unless_possible(shell):
    # A failure where overlays plainly work must fail the test, not skip it.
    if reason := shell.copies.no_overlay:
        assert problem() or "namespaces" in reason or "cannot have an overlay" in reason, reason
        pytest.skip(reason)
    return shell


@pytest.fixture(params=[None, Sandbox()], ids=["plain", "sandbox"])
def shell_in(request):
    def make(root):
        if reason := problem():
            pytest.skip(reason)
        shell = Shell(root, Secrets(), sandbox=request.param)
        stack.callback(shell.close)
        return skip_unless_possible(shell)

    with ExitStack() as stack:
        yield make


@pytest.fixture
def shell(shell_in, workspace, home_outside):
    return shell_in(workspace)


def link(target):
    return File(os.fsencode(target), stat.S_IFLNK | 0o777)


def text(content, mode=0o644):
    return File(content.encode(), stat.S_IFREG | mode)


async def trial(shell, command, swaps={}, timeout=60):  # noqa: B006
    return await shell.run(command, timeout=timeout, show=lambda _: None, swaps=swaps)


async def test_the_copy_is_at_the_workspaces_path_and_changes_nothing(shell, workspace):
    for name in "swapped", "absent", "kept":
        (workspace / name).write_text(f"real {name}\n")
    swaps = {"swapped": text("old\n"), "absent": None}
    ran = await trial(shell, "pwd; id -u; cat *; rm kept; touch new; exit 3", swaps)
    assert ran.output == f"{workspace}\n{os.getuid()}\nreal kept\nold\n"
    assert ran.exit_code == 3
    real = {path.name: path.read_text() for path in workspace.iterdir()}
    assert real == {name: f"real {name}\n" for name in ("swapped", "absent", "kept")}
    assert (await trial(shell, "ls")).output == "absent\nkept\nswapped\n"


@pytest.mark.parametrize("name", ["../out", "/etc/x", "a//b", "", "x" * 300])
async def test_a_copy_that_cannot_be_made_is_no_exit_code(shell, name):
    with pytest.raises(SkeinError, match="The workspace could not be copied"):
        await trial(shell, "true", {name: text("")})


async def test_bubblewraps_own_failure_is_no_exit_code(shell, outside, monkeypatch):
    write(outside, {"bwrap": "#!/bin/sh\necho bwrap: out of mounts; exit 1"})
    (outside / "bwrap").chmod(0o755)
    assert (await trial(shell, "echo bwrap: out of mounts; exit 1")).exit_code == 1
    monkeypatch.setenv("PATH", f"{outside}:{os.environ['PATH']}")
    with pytest.raises(SkeinError, match="could not be copied: bwrap: out of mounts"):
        await trial(shell, "true")


async def test_a_command_runs_as_it_would_outside(shell, monkeypatch):
    monkeypatch.setenv("BASH_FUNC_module%%", "() { echo loaded; }")
    monkeypatch.setenv("LANG", "C")
    for name in "LC_ALL", "LC_CTYPE":
        monkeypatch.delenv(name, raising=False)
    command = "module; echo $LC_CTYPE; yes | head -1; ls /proc/self/fd; false | true"
    ran = await shell.run(command, timeout=20, show=lambda _: None, pipefail=True, swaps={})
    assert (ran.output, ran.exit_code) == ("loaded\n\ny\n0\n1\n2\n3\n", 1)


async def test_no_write_outlasts_the_trial(shell, workspace, home_outside, outside):
    write(workspace, {"build/old": ""})
    (workspace / "out").symlink_to(outside)
    before = contents(outside) | contents(workspace)
    writes = f"rm -r build; mkdir build ~/.tool /tmp/{outside.name}"
    for _ in range(2):
        assert (await trial(shell, f"set -e; {writes}")).exit_code == 0
    for command in "touch out/x", f"mount -o remount,rw / && touch {outside}/x":
        assert (await trial(shell, command)).exit_code
    assert contents(outside) | contents(workspace) == before
    assert not Path("/tmp", outside.name).exists()
    assert not list(shell.scratch.parent.glob("copy-*"))


async def test_what_the_session_left_in_tmp_is_there(shell, outside):
    script = Path("/tmp", f"{outside.name}.sh")
    await shell.run(f"echo 'exit 7' > {script}", timeout=20, show=lambda _: None)
    ran = await trial(shell, f"bash {script}")
    script.unlink(missing_ok=True)
    assert ran.exit_code == 7


async def test_keys_stay_hidden(shell_in, workspace, home_outside, outside, monkeypatch):
    for name, folder in ("DATA", workspace / "data"), ("CONFIG", home_outside / ".config/skein"):
        write(folder, {"auth.json": "key"})
        monkeypatch.setenv(f"SKEIN_{name}_DIR", str(folder))
    monkeypatch.setattr("tempfile.tempdir", str(outside))
    ran = await trial(
        shell_in(workspace), f"find . {outside} -name auth.json 2>/dev/null; echo end"
    )
    assert ran.output == "end\n"


async def test_only_its_own_servers_can_be_reached(shell, workspace, home_outside, outside):
    def connect(family, address):
        return f'{PYTHON} -c "import socket as s; s.socket(s.{family}).connect({address!r})"'

    with tempfile.TemporaryDirectory(dir="/tmp") as tmp, ExitStack() as stack:
        server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        commands = [connect("AF_INET", server.getsockname())]
        for folder in tmp, home_outside, outside:
            stack.enter_context(socket.create_server(f"{folder}/s", family=socket.AF_UNIX))
            commands.append(connect("AF_UNIX", f"{folder}/s"))
        for command in commands:
            host(workspace, command)
            assert (await trial(shell, command)).exit_code == 1
    own = "import socket as s; a = s.create_server(('127.0.0.1', 0)); "
    own += "s.create_connection(a.getsockname())"
    assert (await trial(shell, f'{PYTHON} -c "{own}"')).exit_code == 0


# Names that are odd, or that a folder and a file can both have.
NAMES = st.sampled_from(["a", "b", "-c d,e:f\\\n", os.fsdecode(b"\xff\xc3\xa9")])
FILES = st.sampled_from([text("1"), text("2", 0o755), text("", 0o400), link("a"), link("..")])
TREES = st.dictionaries(
    st.lists(NAMES, min_size=1, max_size=3).map("/".join), FILES, max_size=8
).map(
    lambda tree: {
        name: file for name, file in tree.items() if not any(n.startswith(f"{name}/") for n in tree)
    }
)


def build(folder, tree):
    folder.mkdir()
    for name, file in tree.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if stat.S_ISLNK(file.mode):
            (folder / name).symlink_to(file.content.decode())
        else:
            (folder / name).write_bytes(file.content)
            (folder / name).chmod(stat.S_IMODE(file.mode))


@settings(max_examples=20)
@given(TREES, TREES)
def test_swaps_turn_any_tree_into_any_other(real, wanted):
    listing = r"find . -mindepth 1 -printf '%p %y %m %l\0' -type f -exec cat {} \; -printf '\0'"
    listing += " | sort -z | od -c"
    swaps = {name: wanted.get(name) for name in real | wanted if real.get(name) != wanted.get(name)}
    with tempfile.TemporaryDirectory() as folder:
        root, expected = Path(folder, "re,al: \\"), Path(folder, "wanted")
        build(root, real)
        build(expected, wanted)
        before = contents(Path(folder))
        with closing(Shell(root, Secrets())) as shell:
            ran = anyio.run(trial, skip_unless_possible(shell), listing, swaps)
        assert ran.output == host(expected, listing)
        assert contents(Path(folder)) == before


async def test_a_swap_never_writes_through_a_link(shell, workspace, outside):
    write(outside, {"real/file": "real", "real/other": "real"})
    for name in "replaced", "kept":
        (workspace / name).symlink_to(outside / "real")
    (workspace / "file").symlink_to(outside / "real/file")
    before = contents(outside)
    swaps = {"replaced/file": text("1"), "kept/other": None, "file": text("2")}
    assert (await trial(shell, "cat replaced/* file kept/other", swaps)).output == "12real"
    assert contents(outside) == before


async def test_thousands_of_files_can_be_swapped(shell):
    swaps = {f"d{number % 50}/f{number}": text("x") for number in range(5000)}
    assert (await trial(shell, "cat */* | wc -c", swaps)).output == "5000\n"


async def test_python_sees_the_swapped_code_through_an_editable_install(
    shell_in, anywhere, workspace
):
    write(workspace, {"src/calc.py": "N = 2", "src/new/part.py": "", "src/legacy.py": ""})
    host(anywhere, f"{PYTHON} -m venv --without-pip venv")
    (site,) = anywhere.glob("venv/lib/*/site-packages")
    (site / "project.pth").write_text(str(workspace / "src"))
    (workspace / ".venv").symlink_to(anywhere / "venv")
    host(workspace, f"{PYTHON} -m compileall -q src && {PYTHON} -m compileall -qb src/legacy.py")
    shell = shell_in(workspace)
    swaps = {"src/calc.py": text("N = 1"), "src/new/part.py": None, "src/legacy.py": None}
    assert (
        await trial(shell, ".venv/bin/python -c 'import calc; print(calc.N)'", swaps)
    ).output == "1\n"
    for gone in "new", "legacy":
        ran = await trial(shell, f".venv/bin/python -c 'import {gone}'", swaps)
        assert "ModuleNotFoundError" in ran.output


async def test_a_swapped_file_is_newer_by_a_whole_second_than_the_last_build(shell):
    await shell.run("touch built", timeout=20, show=lambda _: None)
    ran = await trial(shell, "stat -c %Y built source", {"source": text("")})
    built, source = map(int, ran.output.split())
    assert built < source <= time.time() + 1


@needs("make", "cc")
async def test_make_rebuilds_what_a_swap_touches(shell, workspace):
    makefile = "test: prog\n\t./prog\nprog: $(patsubst %.c,%.o,$(wildcard *.c))\n\tcc -o $@ $^\n"
    main = "int n(void); int main(void) { return n(); }"
    write(workspace, {"Makefile": makefile, "main.c": main, "n.c": "int n(void) { return 0; }"})
    assert (await shell.run("make", timeout=60, show=lambda _: None)).exit_code == 0
    assert (
        "Error 5" in (await trial(shell, "make", {"n.c": text("int n(void) { return 5; }")})).output
    )
    assert "undefined" in (await trial(shell, "make", {"n.c": None})).output
    assert (await trial(shell, "make")).output == "./prog\n"


@needs("npm")
async def test_npm_test_finds_its_modules(shell, workspace):
    test = "process.exit(require('dep').one - require('./n'))"
    manifest = '{"scripts": {"test": "node test.js"}}'
    write(workspace, {"package.json": manifest, "test.js": test, "n.js": "module.exports = 1"})
    host(workspace, f"npm install --offline --no-audit {npm_tarball(workspace)}")
    assert (await trial(shell, "npm test")).exit_code == 0
    assert (await trial(shell, "npm test", {"n.js": text("module.exports = -4")})).exit_code == 5


@needs("uv")
async def test_uv_run_uses_its_cache(shell, workspace):
    run = f"uv run --offline -p {PYTHON} --with {wheel(workspace)} python -c 'import dep'"
    host(workspace, run)
    assert (await trial(shell, run)).exit_code == 0


@pytest.mark.parametrize("folder", ["main", "linked", "main/sub"])
async def test_git_works_and_its_folders_stay_as_they_were(shell_in, anywhere, folder):
    host(anywhere, f"git init -q main; cd main; mkdir sub; {COMMIT}; git worktree add -q ../linked")
    before = contents(anywhere)
    command = f"git add . && {COMMIT} && git show --name-only --format= --relative"
    assert (await trial(shell_in(anywhere / folder), command, {"new": text("")})).output == "new\n"
    assert contents(anywhere) == before


def running(marker):
    return marker in subprocess.check_output(["ps", "-eww", "-o", "args="], text=True)


async def until(condition):
    with anyio.fail_after(10):
        while not condition():
            await anyio.sleep(0.02)


@pytest.mark.parametrize("end", ["exit", "timeout", "cancel"])
async def test_every_process_ends_with_the_trial(shell, end):
    marker = f"sleep 60.{os.getpid()}"
    command = f"trap '' TERM; setsid {marker} & echo up; {'' if end == 'exit' else 'wait'}"
    with anyio.CancelScope() as scope:
        show = (lambda _: scope.cancel()) if end == "cancel" else (lambda _: None)
        ran = await shell.run(command, timeout=1 if end == "timeout" else 20, show=show, swaps={})
        assert ran.timed_out == (end == "timeout")
    assert scope.cancelled_caught == (end == "cancel")
    await until(lambda: not running(marker))
    assert not list(shell.scratch.parent.glob("copy-*"))


async def test_a_kill_during_a_trial_leaves_nothing(workspace, outside, monkeypatch):
    with closing(Shell(workspace, Secrets())) as shell:
        skip_unless_possible(shell)
    script = """
import anyio, os, pathlib
from skein_runtime.shell.shell import Secrets, Shell
command = f"echo changed > kept; setsid sleep 60.{os.getppid()} & echo up; wait"
run = Shell(pathlib.Path(), Secrets()).run
die = lambda _: os.kill(os.getpid(), 9)
anyio.run(lambda: run(command, timeout=20, show=die, swaps={"a": None}))
"""
    write(workspace, {"kept": "real", "a": "real"})
    before = contents(workspace)
    monkeypatch.setenv("TMPDIR", str(outside))
    assert subprocess.run([sys.executable, "-c", script], cwd=workspace).returncode == -9
    await until(lambda: not running(f"sleep 60.{os.getpid()}") and not os.listdir(outside))
    assert contents(workspace) == before


def with_a_mount_at(folder, workspace, command):
    """Where a side copy runs `command` on a machine with a file system mounted at `folder`."""
    with closing(Shell(workspace, Secrets())) as shell:
        skip_unless_possible(shell)
    script = """
import anyio, pathlib, sys
from skein_runtime.shell.shell import Secrets, Shell
shell = Shell(pathlib.Path(), Secrets())
run = lambda: shell.run(sys.argv[1], timeout=20, show=lambda _: None, swaps={})
print(shell.copies.no_overlay + anyio.run(run).output)
"""
    mounted = f'mkdir -p {folder} && mount -t tmpfs none {folder} && exec "$@"'
    inside = shlex.join(["sh", "-c", mounted, "sh", sys.executable, "-c", script, command])
    return host(workspace, f"unshare -Urm {inside}")


@needs("unshare", "mount")
def test_a_mount_within_the_workspace_leads_to_a_plain_copy_under_bubblewrap(workspace):
    command = (
        'touch made && cd "$(printf %s ' + f'{workspace.parent}/ {workspace.name})" && touch real'
    )
    said = with_a_mount_at(workspace / "node_modules", workspace, command)
    assert f"mounted within the workspace, at {workspace}/node_modules" in said
    assert "'real': Read-only file system" in said and os.listdir(workspace) == ["node_modules"]


@needs("unshare", "mount")
def test_a_mount_within_the_home_folder_leaves_its_other_folders_writable(workspace, home_outside):
    write(home_outside, {".cache/tool/old": ""})
    command = "touch ~/.cache/tool/new ~/.cache/drive/new && echo written"
    assert with_a_mount_at(home_outside / ".cache/drive", workspace, command) == "written\n\n"
    assert os.listdir(home_outside / ".cache/tool") == ["old"]

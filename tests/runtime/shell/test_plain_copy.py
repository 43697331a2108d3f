"""The side copy at another path, and the guards around it."""

import os
import shlex
import socket
import stat
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skein_runtime.errors import SkeinError
from skein_runtime.shell import guards, mirror, sandbox
from skein_runtime.shell.mirror import Mirror
from skein_runtime.shell.overlay_copy import OverlayCopy
from skein_runtime.shell.shell import Shell
from skein_runtime.shell.side_copy import File
from skein_runtime.store.secrets import Secrets
from tests import calculator
from tests.runtime.shell.projects import COMMIT, contents, host, needs, write

pytestmark = [pytest.mark.slow, pytest.mark.anyio]
PYTHON = shlex.quote(sys.executable)


@pytest.fixture(params=["Landlock", "bubblewrap"])
def shell(request, workspace, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError("not on this file system")

    if request.param == "Landlock":
        calculator.need_landlock(tmp_path)
        calculator.forbid_namespaces(tmp_path / "bin", monkeypatch)
    elif reason := sandbox.problem():
        pytest.skip(reason)
    monkeypatch.setattr(OverlayCopy, "prepare", refuse)
    with closing(Shell(workspace, Secrets())) as shell:
        yield shell
        assert shell.copies.guard.name == request.param


@pytest.fixture
def outside():
    """Not in /tmp, of which bubblewrap shows little."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder)


def text(content):
    return File(content.encode(), stat.S_IFREG | 0o644)


async def trial(shell, command, swaps={}):  # noqa: B006
    return await shell.run(command, timeout=60, show=lambda _: None, swaps=swaps)


def in_pieces(path):
    """So that Skein does not point it at the copy."""
    return f'"$(printf %s {path.parent}/ {path.name})"'


async def test_each_trial_starts_from_the_real_files_and_leaves_them_alone(shell, workspace):
    write(workspace, {"swapped": "real\n", "absent": "real\n", "dir/kept": "kept\n"})
    before = contents(workspace)
    swaps = {"swapped": text("old\n"), "absent": None}
    ran = await trial(shell, "pwd; cat swapped a*; rm -r dir; mkdir -m0 new; exit 3", swaps)
    assert ran.output.startswith(f"{workspace}\nold\ncat: ") and ran.exit_code == 3
    assert contents(workspace) == before
    write(workspace, {"later": "later\n"})
    ran = await trial(shell, "ls; cat swapped dir/kept")
    assert ran.output.split() == ["absent", "dir", "later", "swapped", "real", "kept"]


async def test_nothing_outside_the_copy_can_be_changed(shell, workspace, outside):
    write(workspace, {"file": "real"})
    write(outside, {"file": "real"})
    (workspace / "out").symlink_to(os.path.relpath(outside, workspace))
    before = contents(workspace), contents(outside)
    for folder in in_pieces(workspace), "out":
        for command in "echo >", "rm", "truncate -s0", "mv out/file":
            assert (await trial(shell, f"{command} {folder}/file")).exit_code, (command, folder)
    assert (await trial(shell, "cat out/file && mktemp >/dev/null")).output == "real"
    assert (contents(workspace), contents(outside)) == before


async def test_keys_stay_hidden(shell, outside, monkeypatch):
    monkeypatch.setenv("SKEIN_CONFIG_DIR", str(outside / "config"))
    write(outside, {"config/auth.json": "the key", "beside": "open"})
    said = (await trial(shell, f"cat {outside}/beside {outside}/config/auth.json")).output
    assert said.startswith("opencat: ") and "the key" not in said


async def test_only_its_own_servers_can_be_reached(shell, workspace, outside):
    with ExitStack() as stack:
        tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        udp.bind(("127.0.0.1", 0))
        names = str(outside / "socket"), f"\0skein-test-{os.getpid()}"
        for name in names:
            server = stack.enter_context(socket.socket(socket.AF_UNIX))
            server.bind(name)
            server.listen()
        script = f"""
from contextlib import suppress
from socket import *
def reaches(family, address):
    with socket(family) as client:
        return client.connect_ex(address) == 0
print(reaches(AF_INET, {tcp.getsockname()}), *(reaches(AF_UNIX, name) for name in {names}))
abstract = {names[1] + "-own"!r}
for family, address in (AF_INET, ("127.0.0.1", 0)), (AF_UNIX, "own"), (AF_UNIX, abstract):
    with socket(family) as own:
        own.bind(address)
        own.listen()
        print(reaches(family, own.getsockname()))
with suppress(OSError):
    socket(type=SOCK_DGRAM).sendto(b"hello", {udp.getsockname()})
"""
        write(workspace, {"calls.py": script})
        ran = await trial(shell, f"{PYTHON} calls.py")
        assert ran.output.split() == ["False"] * 3 + ["True"] * 3
        with pytest.raises(BlockingIOError):
            udp.recv(5, socket.MSG_DONTWAIT)


async def test_a_daemon_ends_with_the_trial(shell):
    sleep = f"sleep 61.{os.getpid()}"
    ran = await trial(shell, f"setsid sh -c 'touch up; exec {sleep}' & until [ -e up ]; do :; done")
    assert ran.exit_code == 0 and not host("/", f"pgrep -xf '{sleep}' || true")


@pytest.mark.parametrize("place", ["inside", "outside"])
@pytest.mark.parametrize("way", ["path", "finder"])
async def test_an_editable_install_leads_to_the_copy(shell, workspace, outside, place, way):
    venv = workspace / ".venv" if place == "inside" else outside / "venv"
    write(workspace, {"src/calc.py": "N = 1\n"})
    host(workspace, f"/usr/bin/python3 -m venv --without-pip {venv}")
    finder = (
        f"import importlib.util as u, sys\nMAPPING = {{'calc': '{workspace}/src/calc.py'}}\n"
        "class Finder:\n    def find_spec(name, *_):\n"
        "        if name in MAPPING: return u.spec_from_file_location(name, MAPPING[name])\n"
        "sys.meta_path.append(Finder)\n"
    )
    line = f"{workspace}/src" if way == "path" else "import __editable___calc_finder"
    (site,) = venv.glob("lib/*/site-packages")
    write(site, {"calc.pth": line, "__editable___calc_finder.py": finder})
    write(venv, {"bin/show": f"#!{venv}/bin/python\nimport calc\nprint(calc.N)\n"})
    (venv / "bin/show").chmod(0o755)
    assert (
        await trial(shell, f"{venv}/bin/show", {"src/calc.py": text("N = 7\n")})
    ).output == "7\n"


async def test_the_projects_own_sitecustomize_still_runs(shell, workspace, monkeypatch):
    write(workspace, {"start/sitecustomize.py": "print('mine')\n"})
    monkeypatch.setenv("PYTHONPATH", str(workspace / "start"))
    swaps = {"start/sitecustomize.py": text("print('swapped')\n")}
    assert (await trial(shell, f"{PYTHON} -c pass", swaps)).output == "swapped\n"


async def test_links_within_the_workspace_stay_within_the_copy(shell, workspace):
    write(workspace, {"packages/a/index.js": "real ", "node_modules/.keep": ""})
    links = "../packages/a", workspace / "packages/a", f"../../{workspace.name}/packages/a"
    for number, target in enumerate(links):
        (workspace / f"node_modules/a{number}").symlink_to(target)
    ran = await trial(shell, "cat node_modules/*/index.js", {"packages/a/index.js": text("old ")})
    assert ran.output == "old old old "


@needs("cmake", "cc", "make")
async def test_a_cmake_build_folder_builds_the_copy(shell, workspace):
    lists = "cmake_minimum_required(VERSION 3.10)\nproject(p C)\nadd_executable(p p.c)\n"
    write(workspace, {"CMakeLists.txt": lists, "p.c": "int main(void) { return 1; }"})
    host(workspace, "cmake -B build && cmake --build build")
    before, swaps = contents(workspace), {"p.c": text("int main(void) { return 7; }")}
    assert (await trial(shell, "cmake --build build && build/p", swaps)).exit_code == 7
    assert contents(workspace) == before


async def test_git_reads_the_history_and_cannot_change_it(shell, workspace):
    host(workspace, f"touch file && git init -q && git add . && {COMMIT}")
    before = contents(workspace)
    ran = await trial(shell, f"git log --format=%s; git status -s; {COMMIT}", {"file": text("x")})
    assert ran.output.startswith("x\n M file\n") and ran.exit_code
    assert contents(workspace) == before


@pytest.mark.parametrize(("limit", "said"), [("MOST_ENTRIES", "2 files"), ("MOST_BYTES", "0 MiB")])
async def test_a_workspace_that_is_too_large_is_refused(shell, workspace, monkeypatch, limit, said):
    monkeypatch.setattr(mirror, limit, 2)
    write(workspace, dict.fromkeys("abc", "text"))
    with pytest.raises(SkeinError, match=f"too large to copy, with over {said}"):
        await trial(shell, "true")


def test_a_guard_that_lets_a_write_through_is_not_used(tmp_path, monkeypatch):
    idle = guards.Guard("idle", "all", lambda _: ["env"])
    refusing = guards.Guard("refusing", "all", lambda _: ["false"])
    monkeypatch.setattr(guards, "BY_SYSTEM", {sys.platform: (idle, refusing)})
    assert guards.best(tmp_path) is guards.NONE


def test_only_the_workspaces_own_path_is_pointed_at_the_copy(tmp_path):
    (app := tmp_path / "app").mkdir()
    point = Mirror(str(app), str(tmp_path / "copy"), ()).pointed_here
    for before in "", "-I", "x=", "file://", "/bin:", "#!", '"':
        assert point(f"{before}{app}/src") == f"{before}{tmp_path}/copy/src"
    for other in f"{app}2", f"{app}-old/a", f"/srv{app}", f".{app}", f"${{HOME}}{app}":
        assert point(other) == other


PATHS = st.lists(st.sampled_from("ab"), min_size=1, max_size=3).map("/".join)
STEPS = st.tuples(
    st.sampled_from(["real", "copy"]), PATHS, st.sampled_from([*"12", "dir", "link", ""])
)


@settings(max_examples=60)
@given(st.lists(st.lists(STEPS, max_size=5), max_size=4))
def test_an_update_makes_the_copy_equal_whatever_happened_to_either(rounds):
    def tree(top):
        return {path.relative_to(top): held[:2] for path, held in contents(top).items()}

    with tempfile.TemporaryDirectory() as scratch:
        (real := Path(scratch, "real")).mkdir()
        copy = Mirror(str(real), f"{scratch}/copy", ())
        for steps in rounds:
            for side, name, what in steps:
                make = {"dir": "mkdir", "link": "ln -s nowhere", "": ":"}.get(
                    what, f"echo {what} >"
                )
                host(
                    Path(scratch, side),
                    f"mkdir -p $(dirname {name}) && rm -rf {name} && {make} {name} || :",
                )
            copy.update(lambda: None)
            assert tree(Path(scratch, "copy")) == tree(real)

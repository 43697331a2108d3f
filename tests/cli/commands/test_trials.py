"""Trials, as the installed command runs them: with real tools, and with no effect outside."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pytest

from skein_runtime.shell.sandbox import problem
from skein_runtime.shell.shell import Shell
from skein_runtime.store.secrets import Secrets
from tests import calculator
from tests.command import SKEIN, flags, skein
from tests.endpoint import Endpoint, call
from tests.runtime.shell.projects import COMMIT, contents, host, needs, npm_tarball, write

pytestmark = pytest.mark.slow

FIX = call("edit", path="code.txt", old="wrong", new="right")
CHECK = "grep -q right code.txt"


@pytest.fixture
def project(place):
    with closing(Shell(place / "project", Secrets())) as shell:
        if reason := shell.copies.no_overlay:
            pytest.skip(reason)
    return place / "project"


def start_with(folder, files):
    write(folder, files)
    host(folder, f"git init -q && git add . && {COMMIT}")


def result(done):
    assert done.stdout, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def with_pytest(folder):
    test = "from calc import N\n\ndef test_n():\n    assert N == 1\n"
    write(folder, {"src/calc.py": "N = 7\n", "tests/test_calc.py": test})
    host(folder, f"{sys.executable} -m venv --without-pip .venv")
    (site,) = folder.glob(".venv/lib/*/site-packages")
    # An editable install is such a file, with the absolute path of the sources.
    write(
        site, {"calc.pth": str(folder / "src"), "pytest.pth": str(Path(pytest.__file__).parents[1])}
    )
    return "src/calc.py", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 .venv/bin/python -m pytest -q"


def with_npm(folder):
    test = "require('assert').equal(require('./calc'), require('dep').one)"
    manifest = '{"scripts": {"test": "node calc.test.js"}}'
    write(folder, {"package.json": manifest, "calc.test.js": test, "calc.js": "module.exports = 7"})
    host(folder, f"npm install --offline --no-audit {npm_tarball(folder)}")
    return "calc.js", "npm test"


def with_cargo(folder):
    test = "#[test]\nfn n() { assert_eq!(calc::n(), 1); }\n"
    manifest = '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n'
    code = "pub fn n() -> u8 { 7 }\n"
    write(folder, {"Cargo.toml": manifest, "src/lib.rs": code, "tests/n.rs": test})
    host(folder, "cargo generate-lockfile --offline")
    return "src/lib.rs", "cargo test --offline"


def with_make(folder):
    makefile = "test: prog\n\t./prog\nprog: test_calc.o calc.o\n\tcc -o $@ $^\n"
    test = "int n(void); int main(void) { return n() != 1; }\n"
    code = "int n(void) { return 7; }\n"
    write(folder, {"Makefile": makefile, "test_calc.c": test, "calc.c": code})
    return "calc.c", "make test"


TOOLS = [
    with_pytest,
    pytest.param(with_npm, marks=needs("npm")),
    pytest.param(with_cargo, marks=needs("cargo")),
    pytest.param(with_make, marks=needs("make", "cc")),
]
IGNORED = {".gitignore": ".venv\n__pycache__\nnode_modules\ntarget\n*.o\nprog\n"}


@pytest.mark.parametrize("make_project", TOOLS)
def test_a_fix_in_a_linked_worktree_is_proved_and_its_build_stays_fixed(project, make_project):
    start_with(project, IGNORED)
    host(project, "git worktree add -q ../linked")
    linked = project.with_name("linked")
    source, check = make_project(linked)
    host(linked, f"git add . && {COMMIT} && sed -i s/7/1/ {source}")
    done = skein("verify", "--json", "--check", f"git status -s && {check}", cwd=linked)
    assert (done.returncode, result(done)["evidence"]) == (0, "proved"), done.stderr
    host(linked, check)


@pytest.mark.parametrize("make_project", TOOLS)
@pytest.mark.parametrize("options", [[], ["--sandbox"]], ids=["plain", "sandbox"])
def test_a_models_fix_is_proved_by_trials(project, make_project, options):
    source, check = make_project(project)
    start_with(project, IGNORED)
    fix = call("edit", path=source, old="7", new="1")
    with Endpoint(fix, call("check", command=check), "Mended.") as endpoint:
        done = skein("run", *flags(endpoint, project), *options, "--yes", "--json", "Mend it.")
    assert (result(done)["outcome"], result(done)["evidence"]) == ("verified", "proved")
    records = map(json.loads, done.stdout.splitlines())
    trials = [each["exit_code"] == 0 for each in records if each["type"] == "trial_finished"]
    assert sorted(trials) == [False, False, True]


def test_only_the_checks_own_run_writes_files_or_calls_a_server(place, project):
    start_with(project, {"code.txt": "wrong", ".gitignore": "log"})
    write(project, {"code.txt": "right"})
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        tempfile.TemporaryDirectory(dir="/tmp") as tmp,
    ):
        logs = [Path(each, "log") for each in (project, project / ".git", place, tmp, Path.home())]
        check = "".join(f"echo ran >> {log}; " for log in logs)
        check += f"echo >/dev/tcp/127.0.0.1/{server.getsockname()[1]}; {CHECK}"
        done = skein("verify", "--json", "--check", check, cwd=project)
        assert result(done)["evidence"] == "proved"
        assert [log.read_text() for log in logs] == ["ran\n"] * len(logs)
        server.setblocking(False)
        server.accept()[0].close()
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("shared", ["the workspace", "src"])
def test_files_of_another_group_are_named_as_the_obstacle(project, shared):
    others = set(os.getgroups()) - {os.getegid()}
    if not (os.geteuid() and others):
        pytest.skip("needs an ordinary user with a second group")
    start_with(project, {"src/code.txt": "wrong"})
    write(project, {"src/code.txt": "right"})
    os.chown(project / "src", -1, min(others))
    if shared == "the workspace":
        os.chown(project, -1, min(others))
        project.chmod(0o2775)
        assert "newgrp" in skein("doctor", cwd=project).stdout
    done = skein("verify", "--check", f"cd src && {CHECK}", cwd=project)
    assert done.returncode == 1 and shared in done.stdout and "belongs to a" in done.stdout


def until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def processes(*selection):
    return subprocess.run(["pgrep", *selection], capture_output=True, text=True).stdout.split()


@needs("pgrep")
@pytest.mark.parametrize("victims", ["skein", "skein and its watchdog"])
@pytest.mark.parametrize("command", ["verify", "run"])
def test_a_kill_during_a_trial_leaves_no_change_no_process_and_no_copy(
    place, project, command, victims
):
    start_with(project, {"code.txt": "wrong", "kept": "real"})
    sleep = f"sleep 600.{os.getpid()}"
    # The trap is for SIGTERM. Only the starting code, and so only a trial, gets as far as it.
    check = f"{CHECK} || {{ rm kept; touch new; trap '' TERM; setsid {sleep} & wait; }}"
    with Endpoint(FIX, call("check", command=check), "Mended.") as endpoint:
        words = ["run", *flags(endpoint, project), "--yes", "Mend it."]
        if command == "verify":
            write(project, {"code.txt": "right"})
            words = ["verify", "--check", check]
        with subprocess.Popen([SKEIN, *words], cwd=project, stderr=subprocess.DEVNULL) as process:
            try:
                until(lambda: processes("-xf", sleep))
                before = contents(project)
                if "watchdog" in victims:
                    (watchdog,) = processes("-P", str(process.pid), "-f", "watchdog.py")
                    os.kill(int(watchdog), 9)
            finally:
                process.kill()
    until(lambda: not processes("-f", sleep))
    assert contents(project) == before
    assert host(project, "git status -s; cat code.txt kept") == " M code.txt\nrightreal"
    if "watchdog" in victims:
        assert os.listdir(place / "tmp")
        assert skein("verify", "--check", CHECK, cwd=project).returncode == 0
    until(lambda: not os.listdir(place / "tmp"))


def without_namespaces(folder, *words):
    """As in a container, where bubblewrap is installed but may not make any."""
    forbid = [shutil.which("bwrap"), "--unshare-user", "--disable-userns", "--cap-drop", "ALL"]
    wrapper = [] if problem() else [*forbid, "--dev-bind", "/", "/"]
    return subprocess.run([*wrapper, SKEIN, *words], cwd=folder, capture_output=True, text=True)


def test_without_namespaces_a_session_and_verify_give_proof_and_doctor_says_how(place):
    calculator.need_landlock(place)
    start_with(place / "project", {"code.txt": "wrong"})
    with Endpoint(FIX, call("check", command=CHECK), "Mended.") as endpoint:
        done = without_namespaces(place, "run", *flags(endpoint, place / "project"), "--yes", "Go.")
    assert "Proved: " in done.stderr
    assert without_namespaces(place / "project", "verify", "--check", CHECK).returncode == 0
    said = without_namespaces(place / "project", "doctor").stdout
    assert "ok    trials           in a copy at another path, guarded by Landlock." in said

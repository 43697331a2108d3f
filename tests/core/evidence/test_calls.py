"""Finding where a check starts its runner, and running only some tests in the same way."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from skein_core import events as e
from skein_core.evidence.calls import find, narrowed
from skein_core.evidence.runners import RUNNERS
from skein_core.evidence.runners.row import Runner, Target

NODE_PATH = 'export PATH="$PWD/node_modules/.bin:$PATH"'


@pytest.fixture(autouse=True)
def probe(monkeypatch):
    """A runner that stops early with -x, and takes its targets' files after its options."""
    row = Runner(
        name="probe",
        starts=r"(python[\d.]* -m )?probe",
        sign="probed",
        read=lambda _: [],
        fails_fast=lambda arguments, read: "-x" in arguments or "stop" in read("probe.ini"),
        keeps="-q",
        narrow=lambda _, options, targets: (
            [*options, *(t.file for t in targets)] if targets else None
        ),
    )
    monkeypatch.setitem(RUNNERS, "probe", row)


def call_in(command, files=None, runner="probe"):
    return find(command, runner, lambda path: (files or {}).get(path, ""))


def package(**scripts):
    return {"package.json": json.dumps({"scripts": scripts})}


@pytest.mark.parametrize(
    ("command", "start"),
    [
        ("probe -q", "probe"),
        (".venv/bin/python -m probe -q 2>&1 | tail -5", ".venv/bin/python -m probe"),
        ("probe -q > out.log  # all of them", "probe"),
        ("A='b c' PATH=\"$PWD/bin:$PATH\" probe -q", "A='b c' PATH=\"$PWD/bin:$PATH\" probe"),
        ("PYTHONPATH=$(pwd) probe -q", "PYTHONPATH=${PWD} probe"),
        (
            "export A=1; . .venv/bin/activate &&\n probe -q",
            "export A=1 && . .venv/bin/activate && probe",
        ),
        ("timeout -k 5 60 env -u A probe -q", "timeout -k 5 60 env -u A probe"),
        ("uv run --with probe --frozen probe -q", "uv run --with probe --frozen probe"),
        ("poetry run coverage run --branch -m probe -q", "poetry run python3 -m probe"),
        (".venv/bin/python -m coverage run -m probe -q", ".venv/bin/python -m probe"),
        ("npx c8 --reporter lcov probe -q", "npx probe"),
        ("pnpm exec cross-env A=1 probe -q", "pnpm exec cross-env A=1 probe"),
        ("yarn probe -q", "yarn probe"),
        ("bundle exec probe -q", "bundle exec probe"),
        ("bash -ec 'exec probe -q'", "probe"),
        ("ruff check . && uv run mypy && echo go && probe -q", "probe"),
        ("tsc --noEmit && tsc -b && probe -q", "tsc -b && probe"),
        ("echo 1 > version.txt && probe -q", "echo 1 > version.txt && probe"),
    ],
)
def test_the_runner_starts_as_in_the_check_after_all_that_may_build(command, start):
    call = call_in(command)
    assert (call.start, call.arguments, call.folder) == (start, ("-q",), ".")


@pytest.mark.parametrize(
    ("command", "files", "start"),
    [
        ("npm test -- -q", package(test="probe"), f"{NODE_PATH} && probe"),
        ("pnpm t -q", package(test="probe"), f"{NODE_PATH} && probe"),
        ("CI=1 bun run -s test", package(test="probe -q"), f"export CI=1 && {NODE_PATH} && probe"),
        ("yarn probe", package(probe="probe -q"), f"{NODE_PATH} && probe"),
        (
            "npm test",
            package(pretest="npm run lint", lint="eslint .", test="probe -q"),
            f"{NODE_PATH} && probe",
        ),
        (
            "npm test",
            package(pretest="cd lib && tsc", test="npm run gen && probe -q", gen="node gen.js"),
            f"{NODE_PATH} && sh -c 'cd lib && tsc' && npm run gen && probe",
        ),
        (
            "npm test --ignore-scripts",
            package(pretest="tsc", test="probe -q"),
            f"{NODE_PATH} && probe",
        ),
        (
            'PATH="$PWD/.venv/bin:$PATH" make test',
            {"Makefile": "test: lint\n\t@probe -q\nlint:\n\truff check $(FILES)\n"},
            'PATH="$PWD/.venv/bin:$PATH" probe',
        ),
        (
            "make -j2 ARGS=-q",
            {"Makefile": ".DEFAULT_GOAL := b\nARGS ?= -v\na:\n\tx\nb: c\nc:\n\tprobe $(ARGS)\n"},
            "export ARGS=-q && probe",
        ),
        (
            "make test",
            {"Makefile": "export A = b c # d\r\ntest:\r\n\tcd c && cc\r\n\tB=$$A probe -q"},
            "export A='b c' && sh -c 'cd c && cc' && B=$A probe",
        ),
        (
            "./ci/test.sh -q",
            {"ci/test.sh": '# It\'s all.\ncd "$(dirname "$0")/.." || exit 1\nprobe "$@"\n'},
            'cd "./ci/.." && probe',
        ),
    ],
)
def test_the_runner_is_found_behind_scripts_and_recipes(command, files, start):
    call = call_in(command, files)
    assert (call.start, call.arguments, call.folder) == (start, ("-q",), ".")


@pytest.mark.parametrize("command", ["cd web && npm test", "npm --prefix web test", "make -C web"])
def test_a_runner_in_a_folder_starts_there(command):
    files = {
        "web/package.json": package(test="probe")["package.json"],
        "web/Makefile": "a:\n\tprobe",
    }
    call = call_in(command, files)
    assert call.folder == "web" and call.start.startswith("cd web && ")


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("", {}),
        ("echo probe", {}),
        ("probe-watch", {}),
        ("probe a && probe b", {}),
        ("probe $ARGS", {}),
        ('probe "$(ls tests)"', {}),
        ("probe $(ls tests)", {}),
        ("probe `ls`", {}),
        ("probe 'never closed", {}),
        ("for a in b c; do probe; done", {}),
        ("build || probe", {}),
        ("serve & probe", {}),
        ("cd $DIR && probe", {}),
        ("cd /src/shop && probe", {}),
        ("cd .. && probe", {}),
        ("uv run --directory=web probe", {}),
        ("npm test -- $ARGS", package(test="probe")),
        ("npm test --workspaces", package(test="probe")),
        ("pnpm -r test", package(test="probe")),
        ("bun test", package(test="probe")),
        ("yarn test", package(test="probe") | {".pnp.cjs": "x"}),
        ("npm test", package(test="A=$npm_package_name probe")),
        ("npm test", package(test="npm test && npm test && npm test")),
        ("sh a.sh b", {"a.sh": 'env sh a.sh "$@" "$@" && probe'}),
        ("npm test", {"package.json": '{"scripts": {"test": 1}}'}),
        ("make test", {"Makefile": "test: build\n\tprobe\nbuild:\n\tcc a.c"}),
        ("make test", {"Makefile": "test: a.so\n\tprobe\n%.so: %.c\n\tcc $<"}),
        ("make test", {"Makefile": "test:\n\tprobe ${ARGS}"}),
        ("make test", {"Makefile": "A = -v\nA += -q\ntest:\n\tprobe $(A)"}),
        ("make test", {"Makefile": "export A := $(shell pwd)\ntest:\n\tprobe"}),
        ("make test", {"Makefile": ".ONESHELL:\ntest:\n\tcd a\n\tprobe"}),
        ("make test-fast", {"Makefile": "test:\n\tprobe\ntest-%:\n\tprobe $*"}),
        ("sh test.sh", {"test.sh": "if [ -d a ]; then\n cd a\nfi\nprobe"}),
        ("sh test.sh a", {"test.sh": 'export A="$1"\nprobe'}),
    ],
)
def test_no_call_is_given_where_it_would_be_a_guess(command, files):
    assert call_in(command, files) is None


def test_an_unknown_runner_has_no_call_and_no_narrow_command():
    assert call_in("probe", runner="other") is None
    assert narrowed(e.RunnerCall("other", "other"), [Target("a")]) is None


@pytest.mark.parametrize(
    ("command", "files", "complete"),
    [
        ("cd a && A=1 uv run probe -k 'b$' 2>&1", {}, True),
        ("build && bash -c probe", {}, True),
        ("npm test", package(pretest="tsc", test="npm run unit", unit="probe"), True),
        ("probe -x", {}, False),
        ("cd a && probe", {"a/probe.ini": "stop"}, False),
        ("PYTEST_ADDOPTS=-x probe", {}, False),
        ("probe && mypy", {}, False),
        ("probe | tail", {}, False),
        ("probe || true", {}, False),
        ("npm test", package(test="probe", posttest="eslint ."), False),
        ("npm test && mypy", package(test="probe"), False),
        ("make test", {"Makefile": "test:\n\tprobe"}, False),
        ("npm test", package(test="sh test.sh") | {"test.sh": "probe"}, False),
    ],
)
def test_a_call_is_complete_only_if_a_red_run_hides_no_failure(command, files, complete):
    assert call_in(command, files).complete is complete


def test_there_is_no_narrow_command_where_the_runner_has_none():
    assert narrowed(call_in("probe"), []) is None


PROBE = '#!/bin/sh\nprintf "%s\\n" "$(cat built)" "$MODE" "$@"\n'
PROJECT = package(pretest="echo yes > built", test="MODE=fast probe -q") | {
    "Makefile": "export MODE = fast\ntest:\n\techo yes > built\n\tnode_modules/.bin/probe -q\n",
    "node_modules/.bin/probe": PROBE,
}


def run(command, folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path}
    return subprocess.run(
        ["bash", "-c", command], cwd=folder, env=env, capture_output=True, text=True
    )


@pytest.mark.parametrize("check", ["npm test", "make test", "env A=1 npm test"])
def test_a_narrow_command_builds_first_and_keeps_odd_names_as_text(tmp_path, check):
    names = ["a b.js", "$(touch made)", "it's; touch made", "*"]
    command = narrowed(call_in(check, PROJECT), [Target(name) for name in names])
    assert run(command, tmp_path, PROJECT).stdout.splitlines() == ["yes", "fast", "-q", *names]
    assert not (tmp_path / "made").exists()


TEST_A = "import shop\n\ndef test_one(): assert shop.READY\n\ndef test_two(): assert False\n"
PYTHON_PROJECT = {
    "Makefile": "test:\n\techo READY = 1 > src/shop.py\n\tPYTHONPATH=src python -m pytest -q tests",
    "src/shop.py": "READY = 0\n",
    "tests/test_a.py": TEST_A,
    "tests/test_b.py": "def test_three(): assert False\n",
}


@pytest.mark.slow
@pytest.mark.parametrize("check", ["make test", "cd tests && PYTHONPATH=../src pytest"])
def test_pytest_runs_only_the_tests_of_a_narrow_command(tmp_path, check):
    call = call_in(check, PYTHON_PROJECT, "pytest")
    target = Target(os.path.relpath("tests/test_a.py", call.folder), "test_one")
    summary = run(narrowed(call, [target]), tmp_path, PYTHON_PROJECT).stdout.splitlines()[-1]
    assert ("1 passed" if check == "make test" else "1 failed") in summary


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_a_package_scripts_runner_runs_only_the_files_of_a_narrow_command(tmp_path):
    files = package(pretest="echo 1 > built.js", test="node --test") | {
        "a.test.js": "require('node:test')('loads', () => { require('./built.js') })",
        "b.test.js": "require('node:test')('fails', () => { throw 1 })",
    }
    (runner,) = (name for name in RUNNERS if call_in("npm test", files, name))
    ran = run(narrowed(call_in("npm test", files, runner), [Target("a.test.js")]), tmp_path, files)
    assert ran.returncode == 0 and "loads" in ran.stdout

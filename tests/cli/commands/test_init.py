"""`skein init` proposes what a project already uses, and nothing else."""

import json
import os
import shutil
import sys
import tomllib
from pathlib import Path

import pytest

from skein_runtime.evidence.usual_check import usual_check
from skein_runtime.project.proposal import propose
from tests.command import flags, skein
from tests.endpoint import Endpoint, call

CI = ".github/workflows/ci.yml"
VENV = {".venv/bin/python": ""}
NODE = {"package.json": '{"scripts": {"test": "tape"}}'}


def make(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return folder


def commands(folder):
    return [table["run"] for table in tomllib.loads(propose(folder).text).get("after_edit", [])]


@pytest.fixture
def only_uv(tmp_path, monkeypatch):
    make(tmp_path, {"bin/uv": ""}).joinpath("bin/uv").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))


@pytest.mark.parametrize(
    ("files", "check"),
    [
        ({"Makefile": "\ufefftest: all\r\n\tx\r\n"} | NODE, "make test"),
        ({"Makefile": "test:\n\ttox"} | VENV, 'PATH="$PWD/.venv/bin:$PATH" make test'),
        ({"Cargo.toml": ""}, "cargo test --no-fail-fast"),
        ({"gradlew": ""}, "./gradlew test --continue"),
        ({"Makefile": "test := 1\n# test:"}, None),
        (NODE | {"pnpm-lock.yaml": ""}, "pnpm test"),
        ({"package.json": '{"scripts": {"test": "echo \\"Error: no test\\" && exit 1"}}'}, None),
        ({"package.json": '{"directories": {"test": "test"}}'}, None),
        ({"package.json": '{"scripts": ['}, None),
        (
            {"package.json": '{"scripts": {"pretest": "a", "test": "b", "posttest": "npm audit"}}'},
            "npm run pretest && npm test --ignore-scripts",
        ),
        ({"requirements-dev.txt": "pytest"} | VENV, ".venv/bin/python -m pytest"),
        ({"tests/conftest.py": "", "uv.lock": ""}, "uv run python -m pytest"),
        ({CI: "- run: python -m unittest discover -s t\r\n"}, "python3 -m unittest discover -s t"),
        ({CI: "- run: make check ${{ matrix.x }}\n- run: |\n    make tests\n"}, "make tests"),
    ],
)
def test_the_check_is_the_projects_own(workspace, only_uv, files, check):
    assert usual_check(make(workspace, files)) == check


def package(scripts, lock="package-lock.json"):
    return {"package.json": json.dumps({"scripts": scripts}), lock: ""}


@pytest.mark.parametrize(
    ("scripts", "check"),
    [
        ({"test": "eslint . && tsc && vitest run"}, "node_modules/.bin/vitest run"),
        ({"pretest": "tsc --noEmit", "test": "node --test t/*.js"}, "node --test t/*.js"),
        ({"test": "xo && npx jest -t 'a b'"}, "node_modules/.bin/jest -t 'a b'"),
        ({"test": "cross-env TZ=UTC jest", "posttest": "xo"}, "TZ=UTC node_modules/.bin/jest"),
        ({"test": "xo && c8 jest"}, 'PATH="$PWD/node_modules/.bin:$PATH" c8 jest'),
        (
            {"test": "vitest run && yarn test:build", "test:build": "tsup && vitest run -c b.ts"},
            "node_modules/.bin/vitest run",
        ),
        ({"test": "run-s lint test:unit", "lint": "any", "test:unit": "jest"}, "npm run test:unit"),
        ({"test": "npm-run-all -p test:*", "test:types": "a", "test:b": "jest"}, "npm run test:b"),
    ],
)
def test_a_test_script_that_also_lints_or_builds_gives_way_to_its_runner(workspace, scripts, check):
    assert usual_check(make(workspace, package(scripts))) == check


@pytest.mark.parametrize(
    "scripts",
    [
        {"test": "vitest run"},
        {"test": "npm run unit", "unit": "jest"},
        {"test": "xo && jest && playwright test"},
        {"test": "xo && jest && node --test"},
        {"test": "jest -c a.js && jest -c b.js"},
        {"test": "node generate.js && jest"},
        {"test": "cd web && jest"},
        {"test": "xo || jest"},
        {"test": "tsc && node --test"},
        {"test": "npm run build && jest dist", "build": "babel src -d dist"},
        {"test": "xo && npm test && npm test"},
    ],
)
def test_a_test_script_stays_where_its_other_steps_may_matter(workspace, scripts):
    assert usual_check(make(workspace, package(scripts))) == "npm test"


@pytest.mark.parametrize(
    ("makefile", "check"),
    [
        ("test:\n\tpytest -q", 'PATH="$PWD/.venv/bin:$PATH" pytest -q'),
        ("test: lint\n\t.venv/bin/pytest\n\tmypy\nlint:\n\truff check", ".venv/bin/pytest"),
        ("test:\n\t.venv/bin/pytest\n\t./smoke", "make test"),
        ("test:\n\tcc a.c\n\t.venv/bin/pytest", "make test"),
        ("test:\n\t.venv/bin/pytest test_*.py", "make test"),
        ("test:\n\t.venv/bin/pytest $(ARGS)", "make test"),
    ],
)
def test_make_gives_way_to_the_runner_where_it_only_lints_besides(workspace, makefile, check):
    assert usual_check(make(workspace, {"Makefile": makefile} | VENV)) == check


def test_it_writes_the_runner_as_the_check_and_says_what_that_leaves_out(workspace):
    scripts = {
        "test": "pnpm build && pnpm lint && vitest run",
        "build": "pnpm -r build",
        "lint": "a",
    }
    ran = skein("init", cwd=make(workspace, package(scripts, "pnpm-lock.yaml")))
    written = tomllib.loads((workspace / ".skein/config.toml").read_text())
    assert written["check"] == "pnpm exec vitest run" and "put the build before it" in ran.stderr


@pytest.mark.parametrize(
    ("files", "starts"),
    [
        (
            {"pyproject.toml": "[tool.ruff.lint.isort]\n# black\n[tool.ruff.lint.pylint]"},
            ["ruff check"],
        ),
        ({"pyproject.toml": 'keywords = ["black"]\n[tool.isort]\nprofile = "black"'}, ["isort"]),
        ({"pyproject.toml": 'dev = ["flake8-docs", "black>=24"]'}, ["black"]),
        (
            {"Makefile": "lint:\r\n\t@flake8 src\r\n\tblack --check ."} | VENV,
            [".venv/bin/black", ".venv/bin/flake8"],
        ),
        ({".pre-commit-config.yaml": "- id: ruff-format"}, ["ruff format"]),
        (
            {CI: "- run: uv run ruff format --check", "uv.lock": 'name = "ruff"', "ruff.toml": ""},
            ["uv run -q ruff format", "uv run -q ruff check"],
        ),
        ({"package.json": '{"devDependencies": {"eslint-config-prettier": "1"}}'}, []),
        (
            {".prettierrc": "", "eslint.config.js": ""},
            ["node_modules/.bin/prettier", "node_modules/.bin/eslint"],
        ),
        ({"Cargo.toml": ""}, []),
    ],
)
def test_only_tools_that_are_in_use_are_proposed(workspace, only_uv, files, starts):
    found = commands(make(workspace, files))
    assert len(found) == len(starts) and all(map(str.startswith, found, starts))


def test_a_package_in_a_monorepo_uses_the_tools_at_its_top(workspace):
    make(workspace, {"node_modules/.bin/eslint": "", "a/.eslintrc": ""})
    assert commands(workspace / "a") == ["../node_modules/.bin/eslint {file}"]


def test_it_overwrites_nothing_and_says_what_is_missing(workspace):
    assert "No check, formatter or linter was found" in skein("init", cwd=workspace).stderr
    assert not os.listdir(workspace)
    make(workspace, {".eslintrc": "", ".skein/config.toml": "mine"})
    ran = skein("init", cwd=workspace)
    assert (
        "eslint {file}" in ran.stdout and (workspace / ".skein/config.toml").read_text() == "mine"
    )
    for words in ("stays as it is", "No check was found", "eslint is not installed"):
        assert words in ran.stderr


def test_it_writes_through_no_link_out_of_the_workspace(workspace, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (make(workspace, NODE) / ".skein").symlink_to(outside)
    assert "leads outside" in skein("init", cwd=workspace).stderr and not os.listdir(outside)


@pytest.mark.slow
def test_once_trusted_the_proposal_reports_a_new_undefined_name_and_no_old_one(workspace):
    make(workspace, {"ruff.toml": "fix = true", "a.py": "import os\n\nx = old\ny = 1\n"} | VENV)
    ruff = shutil.which("ruff", path=Path(sys.executable).parent)
    (workspace / ".venv/bin/ruff").symlink_to(ruff)
    assert "then run `skein trust`" in skein("init", cwd=workspace).stderr

    def told(old, new):
        steps = call("read", path="a.py"), call("edit", path="a.py", old=old, new=new)
        with Endpoint(*steps, lambda _: "Done.") as endpoint:
            skein("run", "Edit it", "--yes", *flags(endpoint, workspace))
        return str(endpoint.requests[2]["messages"])

    assert "Undefined name" not in told("y = 1", "y = early")
    assert skein("trust", "--yes", cwd=workspace).returncode == 0
    result = told("y = early", "y = new")
    assert "a.py:4:5: F821 Undefined name `new`" in result and "name `old`" not in result
    assert (workspace / "a.py").read_text() == "import os\n\nx = old\ny = new\n"

"""Everyday commands under `skein run`, with and without `--sandbox`."""

import json
import sys

import pytest

from skein_runtime.shell.sandbox import problem
from tests.command import flags, skein
from tests.endpoint import Endpoint, call
from tests.runtime.shell.projects import COMMIT, contents, host, needs, npm_tarball, wheel, write

pytestmark = pytest.mark.slow

needs_sandbox = pytest.mark.skipif(bool(problem()), reason=problem() or "")


def succeeds(workspace, command, *options):
    """The model runs `command` in one unit that may change files."""
    steps = call("write", path="notes.txt", content="x"), call("bash", command=command)
    with Endpoint(*steps, lambda _: "Done.") as endpoint:
        done = skein("run", *flags(endpoint, workspace), *options, "--json", "Set it up.")
    records = map(json.loads, done.stdout.splitlines())
    _, ran = (each for each in records if each["type"] == "observed")
    print(ran)
    return ran["status"] == "ok"


def npm_install(project):
    write(project, {"package.json": "{}"})
    return f"npm install --offline --no-audit {npm_tarball(project)}", "node_modules/dep/index.js"


def uv_run(project):
    manifest = f"""
        [project]
        name = "app"
        version = "1"
        requires-python = "=={sys.version_info.major}.{sys.version_info.minor}.*"
        dependencies = ["dep @ {wheel(project).as_uri()}"]
    """
    write(project, {"pyproject.toml": manifest})
    return f"uv run --offline -p {sys.executable} python -c 'import dep'", ".venv/lib/*/*/dep.py"


@needs_sandbox
@pytest.mark.parametrize(
    "make_project",
    [pytest.param(npm_install, marks=needs("npm")), pytest.param(uv_run, marks=needs("uv"))],
)
def test_the_sandbox_installs_packages_and_leaves_the_users_cache_as_it_was(place, make_project):
    project = place / "project"
    command, installed = make_project(project)
    host(project, f"{command} && rm -rf node_modules .venv")
    before = contents(place / "home")
    assert before
    assert succeeds(project, command, "--sandbox")
    assert list(project.glob(installed))
    assert contents(place / "home") == before


@needs_sandbox
def test_the_sandbox_commits_in_a_linked_worktree_only_with_yes(place):
    host(place / "project", f"git init -q && {COMMIT} && git worktree add -q ../linked")
    commit = f"git add notes.txt && {COMMIT}"
    assert not succeeds(place / "linked", commit, "--sandbox")
    (place / "linked/notes.txt").unlink()
    assert succeeds(place / "linked", commit, "--sandbox", "--yes")
    assert host(place / "project", "git show linked:notes.txt") == "x"


@pytest.mark.parametrize(
    "option", ["--allow=bash:./build", pytest.param("--sandbox", marks=needs_sandbox)]
)
def test_a_build_script_gets_the_users_exported_functions(place, monkeypatch, option):
    monkeypatch.setenv("BASH_FUNC_module%%", "() { echo loaded $2; }")
    write(place / "project", {"build": "#!/usr/bin/env bash\nmodule load gcc > built"})
    (place / "project/build").chmod(0o755)
    assert succeeds(place / "project", "./build", option)
    assert (place / "project/built").read_text() == "loaded gcc\n"

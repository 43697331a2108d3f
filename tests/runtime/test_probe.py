import subprocess
from contextlib import ExitStack
from datetime import date

import pytest

from skein_runtime import probe
from skein_runtime.probe import describe, describe_folder
from skein_runtime.shell.sandbox import Sandbox, problem
from skein_runtime.store.secrets import Secrets
from skein_runtime.workspace import Workspace

PROBLEM = problem()
needs_bubblewrap = pytest.mark.skipif(PROBLEM is not None, reason=str(PROBLEM))
pytestmark = pytest.mark.anyio


@pytest.fixture
def opened(workspace):
    def make(sandbox=None):
        made = Workspace(workspace, Secrets(), sandbox, False, ())
        stack.callback(made.shell.close)
        return made

    with ExitStack() as stack:
        yield make


async def lines_of(workspace, read_only=False):
    return dict(line.split(": ", 1) for line in (await describe(workspace, read_only)).split("\n"))


@pytest.fixture
def sh(workspace, monkeypatch):
    """Runs commands in the workspace, which is a repository with one commit."""

    def sh(command):
        subprocess.run(command, shell=True, cwd=workspace, check=True)

    monkeypatch.setattr(probe, "GIT_TIMEOUT", 20)
    sh("git init -qb trunk; mkdir src; echo a > src/a; git add .")
    sh("git -c user.name=a -c user.email=a@b commit -qm first")
    return sh


async def test_the_note_says_where_the_model_works(workspace, sh, opened):
    lines = await lines_of(opened())
    del lines["On PATH"]
    assert abs(date.fromisoformat(lines.pop("Date")) - date.today()).days <= 1
    assert lines.pop("System").startswith(("Linux on ", "macOS on "))
    assert lines == {
        "Workspace": str(workspace),
        "Version control": "git, branch trunk, tracked files unchanged",
        "Top level": "src/ (a)",
        "Sandbox": "none; the network is not restricted",
        "Background commands": "none",
    }
    sh("echo b > src/a; git checkout -q --detach")
    assert "git, detached HEAD, uncommitted changes" in await describe_folder(workspace / "src")
    sh("echo broken > .git/HEAD")
    assert "git cannot read" in await describe_folder(workspace)


@needs_bubblewrap
@pytest.mark.parametrize(
    ("sandbox", "read_only", "start", "end"),
    [
        (None, True, "commands keep files only in $TMPDIR", "the network is on"),
        (Sandbox(), True, "commands write only to a private /tmp", "no network"),
        (Sandbox(network=True), False, "commands write only to the workspace", "network is on"),
    ],
)
async def test_the_sandbox_line_is_the_units_own(opened, sandbox, read_only, start, end):
    line = (await lines_of(opened(sandbox), read_only))["Sandbox"]
    assert line.startswith(start) and end in line


async def test_without_bubblewrap_a_read_only_unit_is_told_what_runs(opened, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    assert "plainly just read" in (await lines_of(opened(), True))["Sandbox"]


async def test_only_the_line_of_background_commands_follows_them(opened):
    workspace = opened()
    before = await lines_of(workspace)
    job = await workspace.shell.start("true\nsleep 60")
    running = rf"`true\nsleep 60` is running (log {job.log}, stop with `kill -- -{job.pid}`)"
    assert await lines_of(workspace) == before | {"Background commands": running}
    job.stop()
    ended = rf"`true\nsleep 60` ended with exit code 143 (log {job.log})"
    assert await lines_of(workspace) == before | {"Background commands": ended}


@pytest.mark.parametrize("setting", ["core.fsmonitor", "filter.x.clean"])
async def test_the_probe_runs_and_writes_nothing_of_the_repository(workspace, sh, setting):
    sh(f"git config {setting} 'touch ran'; echo '* filter=x' > .gitattributes")
    sh("touch -t 200001010000 src/a")
    index = (workspace / ".git/index").read_bytes()
    assert "branch trunk" in await describe_folder(workspace)
    assert not (workspace / "ran").exists()
    assert (workspace / ".git/index").read_bytes() == index


async def test_many_and_odd_names_stay_on_one_short_line(workspace):
    for name in ("\n\x1b[2J" + "x" * 200, *(f"file{number}" for number in range(100))):
        (workspace / name).touch()
    lines = (await describe_folder(workspace)).splitlines()
    assert len(lines) == 3  # and none about a sandbox, which a fork cannot know of
    assert lines[2].startswith(r"Top level: \n\x1b[2Jxx")
    assert lines[2].endswith(" more (see `list`)")
    assert len(lines[2]) < 300

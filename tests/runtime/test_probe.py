import subprocess

import pytest

from skein_runtime import probe
from skein_runtime.probe import describe
from skein_runtime.sandbox import Sandbox

pytestmark = pytest.mark.anyio


@pytest.fixture
def sh(workspace, monkeypatch):
    """Runs commands in the workspace, which is a repository with one commit."""

    def sh(command):
        subprocess.run(command, shell=True, cwd=workspace, check=True)

    monkeypatch.setattr(probe, "GIT_TIMEOUT", 20)
    sh("git init -qb trunk; mkdir src; echo a > src/a; git add .")
    sh("git -c user.name=a -c user.email=a@b commit -qm first")
    return sh


async def test_the_note_says_where_the_model_works(workspace, sh):
    note = await describe(workspace, Sandbox())
    assert f"Workspace: {workspace}\n" in note
    assert "git, branch trunk, tracked files unchanged\nTop level at the start: src/ (a)\n" in note
    assert note.endswith("no network")
    sh("echo b > src/a; git checkout -q --detach")
    assert "git, detached HEAD, uncommitted changes" in await describe(workspace / "src", None)


@pytest.mark.parametrize("setting", ["core.fsmonitor", "filter.x.clean"])
async def test_the_probe_runs_and_writes_nothing_of_the_repository(workspace, sh, setting):
    sh(f"git config {setting} 'touch ran'; echo '* filter=x' > .gitattributes")
    sh("touch -t 200001010000 src/a")
    index = (workspace / ".git/index").read_bytes()
    assert "branch trunk" in await describe(workspace, None)
    assert not (workspace / "ran").exists()
    assert (workspace / ".git/index").read_bytes() == index


async def test_many_and_odd_names_stay_on_one_short_line(workspace):
    for name in ("\n\x1b[2J" + "x" * 200, *(f"file{number}" for number in range(100))):
        (workspace / name).touch()
    lines = (await describe(workspace, None)).splitlines()
    assert len(lines) == 5
    assert lines[2].startswith(r"Top level at the start: \n\x1b[2Jxx") and lines[2].endswith(
        " more"
    )
    assert len(lines[2]) < 300

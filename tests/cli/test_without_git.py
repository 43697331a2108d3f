"""With no git on PATH, everything works that the manual does not say needs it."""

import shutil
import subprocess

import anyio
import pytest

from skein_runtime.attachments.completion import PathIndex
from skein_runtime.permissions.policy import Permissions
from skein_runtime.store.secrets import Secrets
from skein_runtime.tools import diffs
from tests.command import flags, skein
from tests.endpoint import Endpoint, call
from tests.runtime.tools.file_tools import put


@pytest.fixture
def hide_git(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    for program in ("bash", "grep"):
        (tmp_path / "bin" / program).symlink_to(shutil.which(program))
    return lambda: monkeypatch.setenv("PATH", str(tmp_path / "bin"))


@pytest.fixture(params=["repository", "folder"])
def project(request, workspace, hide_git):
    put(workspace, {"src/answer.txt": "41\n", "old.log": "41\n", ".gitignore": "*.log\n"})
    if request.param == "repository":
        subprocess.run(["git", "init", "-q", workspace], check=True)
    hide_git()
    return workspace


def test_a_task_is_done_with_every_file_tool_and_says_once_that_undo_is_off(project):
    steps = [call("list"), call("grep", pattern="41"), call("read", path="src/answer.txt")]
    steps += [call("edit", path="src/answer.txt", old="41", new="42")]
    steps += [call("write", path="notes.txt", content="Fixed.\n"), lambda _: "Done."]
    check = "--check", "grep -qx 42 src/answer.txt"
    with Endpoint(*steps) as endpoint:
        done = skein("run", "Fix what is in @src/", "--yes", *check, *flags(endpoint, project))
    assert (done.returncode, done.stdout) == (0, "Done.\n"), done.stderr
    assert done.stderr.count("git is not on PATH") == 1
    messages = endpoint.requests[5]["messages"]
    listed, found, _, edited, _ = (each["content"] for each in messages if each["role"] == "tool")
    assert ".gitignore\nsrc/answer.txt\n[Skipped (ignored" in listed
    assert "src/answer.txt:1:41" in found and "old.log:1" not in found
    assert "42" in edited and (project / "src/answer.txt").read_text() == "42\n"
    assert (project / "notes.txt").read_text() == "Fixed.\n"


@pytest.mark.slow
def test_a_diff_is_refused_for_the_right_reason(project):
    with Endpoint(
        call("write", path="notes.txt", content="Noted.\n"), lambda _: "Done."
    ) as endpoint:
        assert skein("run", "Note it.", "--yes", *flags(endpoint, project)).returncode == 0
        done = skein("--plain", "--continue", *flags(endpoint, project), input="/diff\n")
    for ran in (done, skein("diff", cwd=project)):
        assert "git is not on PATH. Install it" in ran.stderr


def test_an_edit_asks_only_in_a_repository_where_any_file_may_be_a_hook(project):
    question = Permissions(project).for_file("write", project / "notes.txt", writes=True)
    assert (question is not None) == (project / ".git").exists()


def test_a_worktree_is_refused_for_the_right_reason(project):
    with Endpoint() as endpoint:
        done = skein("run", "--worktree", "fix", "Fix it.", *flags(endpoint, project))
    assert done.returncode == 2 and "not on PATH" in done.stderr


def test_a_mention_is_completed(project):
    index = anyio.run(PathIndex.of, project)
    assert (index.offers("@answ"), index.offers("@log")) == (["@src/answer.txt"], [])


LONG = "".join(f"{number}\n" for number in range(50_000))
CHANGES = {
    "none": (LONG, LONG),
    "a new file": ("", LONG),
    "an emptied file": ("a\nb\n", ""),
    "no last newline": ("a\nb", "a\nb\nc"),
    "odd line ends": ("a\r\nb\x0cc\r\n", "a\r\nb\x0cd\r\n"),
    "the first line": (LONG, f"new\n{LONG}"),
    "the last line": (LONG, f"{LONG}new\n"),
    "a repeated line": ("a\n" * 9, "a\n" * 10),
    "two places": (LONG, LONG.replace("\n30000\n", "\n").replace("\n30100\n", "\nnew\n")),
}


@pytest.mark.parametrize("change", CHANGES)
def test_an_edit_shows_the_same_diff_as_with_git(change, hide_git):
    with_git = diffs.unified("f", *CHANGES[change], Secrets(), "")
    hide_git()
    assert diffs.unified("f", *CHANGES[change], Secrets(), "") == with_git


def test_changes_all_over_a_long_file_are_not_compared(hide_git):
    hide_git()
    shown = diffs.unified("f", LONG, LONG.replace("0\n", "x\n"), Secrets(), "Read it.")
    assert shown == "[Too many changes to show. Read it.]\n"

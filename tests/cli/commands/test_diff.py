"""`skein diff`: each patch is given to the real `git apply`."""

import os
import shutil
import subprocess

import pytest

from skein_runtime import call
from skein_runtime.history.places import store_of
from tests.calculator import git
from tests.command import SKEIN
from tests.histories import edit, work, write

START = {
    "crlf.txt": b"one\r\ntwo\r\n",
    "to lf.txt": b"one\r\ntwo\r\n",
    "latin.txt": b"caf\xe9\nend",
    "picture.png": bytes(range(256)),
    "gone.txt": b"gone\n",
    "run.sh": b"echo\n",
    "private": b"mine\n",
    "file then folder": b"file\n",
    "old name": b"a line\n" * 20,
    ".gitignore": b"build/\n",
}
EVERY_KIND = r"""
printf 'one\ntwo\n' > 'to lf.txt'; printf '\xe9' >> latin.txt; printf '\0x' >> picture.png
printf '\0\1' > new.bin; rm gone.txt 'file then folder'; chmod +x run.sh; chmod 600 private
mkdir 'file then folder' empty; echo in > 'file then folder/inside'; mv 'old name' 'new name'
: > nothing; ln -s run.sh link
for name in $'line\nbreak' $'tab\t"quote"\\' $'bad\xff' 日本 ./-dash ':(glob)*' ' '; do
    echo "$name" > "$name"
done
"""


def bash(command):
    return call("bash", command=command)


def diff(*words):
    ran = subprocess.run([SKEIN, "diff", *map(str, words)], capture_output=True)
    return ran.returncode, ran.stdout, ran.stderr.decode()


def apply(patch, folder, *options):
    ran = subprocess.run(["git", "apply", *options], input=patch, cwd=folder, capture_output=True)
    assert ran.returncode == 0, ran.stderr


def as_git_sees(folder):
    return {
        path.relative_to(folder): os.readlink(path)
        if path.is_symlink()
        else (path.read_bytes(), bool(path.stat().st_mode & 0o100))
        for path in folder.rglob("*")
        if (path.is_symlink() or path.is_file()) and ".git" not in path.parts
    }


@pytest.fixture
def start(workspace, tmp_path):
    """A copy of the workspace from before the work."""
    for name, content in START.items():
        (workspace / name).write_bytes(content)
    return shutil.copytree(workspace, tmp_path / "start")


@pytest.mark.slow
def test_the_patch_turns_the_starting_files_into_the_final_ones_and_back(workspace, start):
    session = work(workspace, bash(EVERY_KIND), "Done.")
    steps = call("read", path="crlf.txt"), edit("crlf.txt", "two", "2"), write("build/x", "x\n")
    work(workspace, *steps, bash("rm new.bin; echo more >> run.sh"), "Done.", session=session)
    before, (code, patch, err) = as_git_sees(start), diff(session)
    assert (code, err) == (0, "") and b"new.bin" not in patch
    apply(patch, start)
    assert as_git_sees(start) == as_git_sees(workspace) != before
    apply(patch, start, "--reverse")
    assert as_git_sees(start) == before
    for unit in (1, 2):
        apply(diff(session, "--unit", unit)[1], start)
    assert as_git_sees(start) == as_git_sees(workspace)


@pytest.mark.slow
def test_it_has_neither_the_users_own_files_nor_what_was_undone(workspace, start):
    session = work(workspace, write("first", "1\n"), "Done.")
    (workspace / "users").write_text("mine\n")
    work(workspace, write("second", "2\n"), "Done.", session=session)
    subprocess.run([SKEIN, "undo", session], check=True, capture_output=True)
    patch = diff(session)[1]
    assert b"first" in patch and b"second" not in patch and b"users" not in patch
    assert b"second" in diff(session, "--unit", 2)[1]
    assert diff(session, "--unit", 3) == (2, b"", "skein: This session has no task 3.\n")


def test_below_the_top_of_a_repository_it_applies_from_either_folder(workspace):
    git(workspace.parent, "init")
    patch = diff(work(workspace, write("made", "text\n"), "Done."))[1]
    apply(patch, workspace, "--reverse")
    assert not (workspace / "made").exists()
    apply(patch, workspace.parent)
    assert (workspace / "made").read_text() == "text\n"


@pytest.mark.slow
def test_a_file_that_it_lacks_is_named_with_the_reason(workspace, start, tmp_path):
    (workspace / "build").mkdir()
    (workspace / "build/old").write_text("old")
    session = work(workspace, bash("echo new > build/old; echo kept > kept"), "Done.")
    code, _, err = diff(session)
    assert code == 0 and "lacks build/old: it is ignored or left out" in err
    command = "echo KEY=hidden > .env; cp .env copy; head -c 11000000 /dev/zero > large; :>git~1"
    work(workspace, bash(command), write(str(tmp_path / "out"), "x"), "Done.", session=session)
    code, patch, err = diff(session)
    assert code == 1 and b"hidden" not in patch
    for reason in ".env, copy: it may hold secrets", "large: no checkpoint", "out: it is outside":
        assert reason in err
    assert "git~1: git takes no such name" in err
    apply(patch, start)
    assert (start / "kept").exists()


def test_without_its_checkpoints_a_session_still_gives_its_edits(workspace, start):
    session = work(workspace, write("edited", "1\n"), bash("touch commanded"), "Done.")
    shutil.rmtree(store_of(workspace))
    code, patch, err = diff(session)
    assert code == 1 and "lacks commanded: no checkpoint holds it" in err
    apply(patch, start)
    assert (start / "edited").read_text() == "1\n"


def test_a_session_that_changed_nothing_prints_no_patch(workspace):
    code, patch, err = diff(work(workspace, bash("true"), "Done."))
    assert (code, patch) == (0, b"") and "has no change to show" in err

# ruff: noqa: F811 - the fixture is imported
import os
import shutil
import tracemalloc
from pathlib import Path

import anyio
import pytest

from skein_core import load
from skein_runtime import call
from skein_runtime.history.blame import blame
from skein_runtime.tools import files
from tests.histories import edit, skein, work, write  # noqa: F401


def authors(file):
    lines, warnings = anyio.run(blame, file)
    assert not warnings
    return [(text, by and (by.session, by.unit, by.call, by.exact)) for by, text in lines]


def test_lines_keep_their_turn_through_later_sessions_and_the_users_edits(skein, workspace):
    file = workspace / "a.txt"
    file.write_text("mine\nold\nlast\n")
    one = work(workspace, edit("a.txt", "old", "one\ntwo\nthree"), "Done.").name
    file.write_text(file.read_text().replace("mine", "top\nmine").replace("three", "3"))
    other = work(workspace.parent, call("list"), edit("workspace/a.txt", "two", "2"), "Done.").name
    skein("fork", one)
    file.write_bytes(file.read_bytes().replace(b"mine\n", b"").replace(b"\n", b"\r\n"))
    assert authors(file) == [
        ("top", None),
        ("one", (one, 1, 1, True)),
        ("2", (other, 1, 2, True)),
        ("3", None),
        ("last", None),
    ]
    shown = skein("blame", file).out
    assert shown.splitlines()[1].startswith(f"{one} unit 1 Revision #")
    assert f"skein tape {other} --call 2" in shown


def test_a_commands_lines_are_marked_as_near(skein, workspace):
    steps = [
        call("bash", command="echo first > a.txt"),
        edit("a.txt", "first", "first\nsecond"),
        call("bash", command="echo third >> a.txt"),
        call("bash", command="true"),
    ]
    name = work(workspace, *steps, "Done.").name
    assert authors(workspace / "a.txt") == [
        ("first", (name, 1, 1, False)),
        ("second", (name, 1, 2, True)),
        ("third", (name, 1, 3, False)),
    ]
    lines = skein("blame", workspace / "a.txt").out.splitlines()
    assert ["~" in line for line in lines[:3]] == [True, False, True]


def test_an_ignored_files_old_lines_are_not_laid_to_a_command(workspace):
    (workspace / ".gitignore").write_text("a.txt\n")
    (workspace / "a.txt").write_text("mine\nold\n")
    name = work(workspace, call("bash", command="true"), edit("a.txt", "old", "new"), "Done.").name
    assert authors(workspace / "a.txt") == [("mine", None), ("new", (name, 1, 2, True))]


def test_undo_gives_lines_back_to_their_earlier_author(skein, workspace):
    folder = work(workspace, write("a.txt", "one\n"), "Done.")
    work(workspace, edit("a.txt", "one", "two"), "Done.", session=folder)
    skein("undo", folder.name)
    assert authors(workspace / "a.txt") == [("one", (folder.name, 1, 1, True))]
    shutil.rmtree(folder / "blobs")
    assert "are gone" in skein("blame", workspace / "a.txt").err


def test_only_the_sessions_that_changed_the_file_are_loaded(workspace, monkeypatch):
    wrote = work(workspace, write("a.txt", "one\n"), "Done.")
    ran = work(workspace, call("bash", command="echo two >> a.txt"), "Done.")
    work(workspace, call("read", path="a.txt"), write("b.txt", "a.txt"), "Done.")
    loaded = []
    monkeypatch.setattr(f"{blame.__module__}.load", lambda at: loaded.append(at) or load(at))
    assert [by[0] for _, by in authors(workspace / "a.txt")] == [wrote.name, ran.name]
    assert sorted(loaded) == sorted([wrote, ran])


def test_blame_says_what_is_wrong_with_a_file(skein, workspace):
    (workspace / "binary").write_bytes(b"\0")
    for name, why in [("gone", "does not exist"), ("binary", "no text file"), (".", "no text")]:
        ran = skein("blame", workspace / name)
        assert ran.code == 2 and why in ran.err


def test_loading_a_session_does_not_list_all_the_others(workspace, monkeypatch):
    folder, listed, scandir = work(workspace, write("a.txt", "one\n"), "Done."), [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(Path(path)) or scandir(path))
    assert load(folder).units and folder.parent not in listed


@pytest.mark.slow
def test_the_versions_of_a_file_are_not_all_in_memory_at_once(workspace, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 200_000)  # reading sets that much aside
    lines = [f"{number} {'x' * 1000}\n" for number in range(100)]
    (file := workspace / "a.txt").write_text("".join(lines))
    work(workspace, [edit("a.txt", f"\n{n} x", f"\n{n} y") for n in range(1, 61)], "Done.")
    tracemalloc.start()
    try:
        assert sum(by is not None for _, by in authors(file)) == 60
        assert tracemalloc.get_traced_memory()[1] < 40 * file.stat().st_size
    finally:
        tracemalloc.stop()

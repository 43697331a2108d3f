# ruff: noqa: F811 - the fixtures are imported
"""Undo where the user's git, or the user, has taken a unit's changes out or put them back."""

import pytest

from tests.cli.commands.test_undo_command import (  # noqa: F401
    GIT,
    bash,
    in_the_workspace,
    texts,
    user,
)
from tests.histories import edit, skein, work, write  # noqa: F401

BOTH, FIRST = {"calc": "fixed", "b": "b"}, {"calc": "broken", "b": "b"}


@pytest.fixture
def session(workspace):
    user(f"git init -qb main; echo broken > calc; git add .; {GIT} commit -qm i; git branch other")
    folder = work(workspace, write("b", "b"), "Done.")
    return work(workspace, edit("calc", "broken", "fixed"), "Done.", session=folder)


def test_on_a_branch_without_the_changes_undo_refuses(skein, session):
    user(f"git add .; {GIT} commit -qm fix; git checkout -q other")
    for words in (["--dry-run"], [], []):
        ran = skein("undo", *words)
        assert ran.code == 1 and "calc: the branch changed from main to other" in ran.out
    user("git checkout -q main")
    assert "task 2: calc" in skein("undo").out and texts() == FIRST


@pytest.mark.parametrize("words", [[], ["--unit", 2]])
def test_a_stashed_change_is_not_claimed_and_is_undone_once_it_is_back(skein, session, words):
    user(f"{GIT} stash -q")
    for ran in (skein("undo", "--dry-run"), skein("undo", *words)):
        assert ran.code == 0 and "Already as task 2 found them: calc" in ran.out
        assert "Took back" not in ran.out and "overwrite" not in ran.out
    user("git stash pop -q")
    assert "task 2: calc" in skein("undo", *words).out and texts() == FIRST
    assert skein("undo", "--redo").code == 0 and texts() == BOTH
    assert [skein("undo").code for _ in range(3)] == [0, 0, 2] and texts() == {"calc": "broken"}


def test_a_unit_that_is_half_stashed_names_each_half(skein, session, workspace):
    work(workspace, edit("calc", "fixed", "best"), write("c", "c"), "Done.", session=session)
    user(f"sed s/best/fixed/ calc > ../calc; cp ../calc calc; git add calc; {GIT} commit -qm fix")
    user(f"echo best > calc; {GIT} stash -q")
    assert "task 3: c\nAlready as task 3 found them: calc\n" in skein("undo").out
    user("git stash pop -q")
    assert "task 3: calc\n" in skein("undo").out and texts() == BOTH


def test_a_unit_that_was_reverted_by_hand_can_be_passed(skein, session):
    user("git checkout -q calc")
    assert skein("undo").code == 0 and texts() == FIRST
    assert "task 1: b" in skein("undo").out and texts() == {"calc": "broken"}


def test_a_redo_does_not_claim_what_is_there_already(skein, session):
    skein("undo")
    user("echo fixed > calc")
    ran = skein("undo", "--redo")
    assert "Already as task 2 left them: calc" in ran.out and "Brought back" not in ran.out


def test_a_change_that_is_back_after_its_undo_goes_again_if_its_unit_is_named(skein, session):
    user(f"git add .; {GIT} commit -qm fix")
    skein("undo")
    user("git checkout -q .")
    assert texts() == BOTH
    assert skein("undo", "--unit", 2).code == 0 and texts() == FIRST
    user("echo mine >> calc")
    assert "task 1: b" in skein("undo").out


def test_what_other_units_did_does_not_pass_for_a_change_that_is_back(skein, workspace):
    folder = work(workspace, write("a", "1"), "Done.")
    work(workspace, bash("rm a"), "Done.", session=folder)
    assert [skein("undo").code for _ in range(3)] == [0, 0, 2]
    assert "undone already" in skein("undo", "--unit", 2).err
    work(workspace, write("a", "1"), "Done.", session=folder)
    assert all("undone already" in skein("undo", "--unit", unit).err for unit in (1, 2))
    assert [skein("undo").code for _ in range(2)] == [0, 2] and texts() == {}

import pytest

from bench import commits, plain_copy
from bench.verify_cost import NotMeasured
from tests import calculator, shop
from tests.calculator import edit, git


def commit(folder, subject):
    git(folder, "add", ".")
    git(folder, "commit", "-m", subject)


def test_the_commits_that_change_code_and_tests_are_judged(workspace):
    calculator.need_trials(workspace)
    shop.create(workspace)
    git(workspace, "init", "-b", "main")
    commit(workspace, "Start")
    shop.create(workspace, shop.RED_TEST)
    edit(workspace, "cart.py", "prices[:-1]", "prices")
    edit(workspace, "cart.py", "{cents}", "{abs(cents)}")
    with pytest.raises(NotMeasured, match="not committed"):
        next(commits.judge_all(workspace, ["HEAD"], shop.UNITTEST, takes_all=False))
    commit(workspace, "Fix")
    edit(workspace, "README.md", "Shop", "Store")
    commit(workspace, "Rename")
    (row,) = commits.judge_all(workspace, ["HEAD~2..HEAD"], shop.UNITTEST, takes_all=False)
    assert (row["subject"], row["verdict"]) == ("Fix", "proved")
    assert commits.as_text(row).endswith("untested 'cart.py' 6-6")
    assert commits.git(workspace, "branch", "--show-current") == "main"


def test_a_plain_copy_is_timed_beside_cp(workspace):
    shop.create(workspace)
    measured = plain_copy.measure(workspace, rounds=1)
    assert measured["entries"] == 7 and {"cp_s", "second_trial_s"} < measured.keys()

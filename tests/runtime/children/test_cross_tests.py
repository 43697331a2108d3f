"""Attempts run their tests on each other's code."""

import pytest

from skein_core import events as e
from skein_core.analysis.attempt_table import Table
from skein_core.evidence.crossing import failures, with_tests_from
from skein_core.evidence.run import Run
from tests import shop
from tests.endpoint import call
from tests.runtime.children.scripts import attempted
from tests.shop import HEAD, UNITTEST, a_test

pytestmark = pytest.mark.slow

ONE, TWO = {"one": "cart.total([4]), 4"}, {"two": "cart.total([1, 2]), 3"}
RIGHT, WRONG = "(\n        sum(prices)\n    ) + 0", "sum(prices[:1])"


@pytest.fixture(autouse=True)
def project(workspace):
    shop.create(workspace)


def work(total, tests):
    content = HEAD + "".join(a_test(*each) for each in tests.items())
    return [
        call("edit", path="cart.py", old="sum(prices[:-1])", new=total),
        call("write", path="tests/test_new.py", content=content),
    ]


def table_of(workspace, *scripts):
    result, _ = attempted(workspace, *scripts, check=UNITTEST)
    assert result.verdict == "proved"
    return result.receipt.ranked.winner, str(Table.of(result.receipt.ranked))


def test_a_wrong_attempt_with_a_weak_test_loses_to_a_right_one(workspace, any_copy):
    winner, table = table_of(workspace, work(WRONG, ONE), work(RIGHT, ONE | TWO))
    assert winner == 2 and "attempt 1 passes too, but fails the tests of attempt 2." in table
    assert "Attempt 1 fails tests.test_new.Case.test_two of attempt 2." in table
    assert "Others' tests" in table and "1 of 1" in table and "0 of 1" in table


def test_one_wrong_test_does_not_sink_two_that_agree_and_is_shown(workspace, trials):
    odd = work(WRONG, {"odd": "cart.total([1, 2]), 1", **ONE})
    winner, table = table_of(workspace, odd, work(RIGHT, TWO), work(f"{RIGHT} + 0", TWO))
    assert winner == 2 and "The request may be ambiguous: attempt 2 fails " in table
    assert "test_odd of attempt 1, and attempt 1 fails tests.test_new.Case.test_two" in table


def test_the_tests_of_an_attempt_that_fails_them_itself_do_not_count(workspace, trials):
    winner, table = table_of(workspace, work(RIGHT, {"odd": "1, 2"}), work(RIGHT, TWO))
    assert winner == 2 and "Others' tests" not in table


def test_a_test_of_a_private_name_counts_neither_way_and_more_tests_cost_nothing(workspace, trials):
    helper = work("_add(prices)\n\n\n_add = sum", {"helper": "cart._add([1]), 1", **TWO})
    many = work("sum(prices)", {f"n{n}": f"cart.total([{n}, 1]), {n + 1}" for n in range(9)})
    result, _ = attempted(workspace, helper, many, check=UNITTEST)
    best, second = result.attempts
    assert (best.number, best.passes_tests_of, best.fails_tests_of) == (2, (), {})
    assert best.lines > second.lines and second.passes_tests_of == (2,)


def test_tests_that_stand_among_the_code_go_over_without_it():
    def rust(code, test):
        return (
            f"fn f() {{ {code} }}\n#[cfg(test)]\nmod tests {{\n    fn {test}() {{}}\n}}\n".encode()
        )

    mixed = with_tests_from("src/lib.rs", rust("theirs", "old"), rust("ours", "new"))
    assert [word in mixed for word in (b"theirs", b"new", b"ours", b"old")] == [1, 1, 0, 0]


@pytest.mark.parametrize(
    ("code", "output", "control", "named"),
    [
        (1, "3 != 4", 0, ("t.sh",)),
        (1, "3 != 4", 1, ()),
        (1, "_add: not found", 0, ()),
        (0, "", 0, ()),
    ],
)
def test_unreadable_tests_count_by_exit_code_if_their_author_passes(code, output, control, named):
    tests = e.OwnTests("sh t.sh", ("t.sh",), (), 60)
    assert failures(Run("", None, code, output), Run("", None, control), tests) == named

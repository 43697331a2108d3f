from itertools import permutations

import pytest
from msgspec.structs import replace

from skein_core import events as e
from skein_core.rules.ranking import ranked

GOOD = e.Attempt(
    19, "id", "model", "verified", "", evidence="proved", changed=("a",), code_lines=50
)
BENT = {"tests_changed": ("test_a",)}
UNTESTED = e.Judged("verified", marks=(e.Mark(e.Lines("a", 1, 1), "untested", ""),))
# The best first. Each has a smaller change or an earlier number than the one that beats it.
ORDER = [
    ({"lines": 500}, ""),
    ({"number": 20}, "and comes first"),
    ({"number": 11, "code_lines": 51}, "smaller change to the code"),
    ({"number": 10, "code_lines": 10, "judged": UNTESTED}, "no test is seen to notice"),
    ({"number": 9, "code_lines": 9, **BENT}, "tests that were there at the start"),
    ({"number": 8, "code_lines": 8, "starting_tests": "fail", **BENT}, "tests that were there"),
    ({"number": 7, "code_lines": 7, "fails_tests_of": {19: ("t",)}}, "the tests of attempt 19"),
    ({"number": 6, "code_lines": 0, "changed": (), "unreadable": "Why."}, "cannot be applied"),
    ({"number": 5, "code_lines": 5, "evidence": "none"}, "evidence is stronger"),
    ({"number": 4, "code_lines": 4, "evidence": "passed_before"}, "evidence is stronger"),
    ({"number": 3, "code_lines": 0, "evidence": "passed_before", "changed": ()}, "changes nothing"),
    ({"number": 2, "code_lines": 2, "outcome": "unchecked"}, "the only one that passes"),
]
CROSSED = [e.CrossTested(19, failed={7: ("t",)})]
ATTEMPTS = [replace(GOOD, **changes) for changes, _ in ORDER]


@pytest.mark.parametrize("place", range(1, len(ORDER)))
def test_each_merit_outweighs_the_later_ones_and_is_given_as_the_reason(place):
    for pair in permutations(ATTEMPTS[place - 1 : place + 1]):
        record = ranked(pair, CROSSED)
        assert record.winner == ATTEMPTS[place - 1].number and ORDER[place][1] in record.reason
    assert ranked(ATTEMPTS[::-1], CROSSED).attempts == tuple(ATTEMPTS)


@pytest.mark.parametrize("outcome", ["unchecked", "failed", "stopped", "interrupted"])
def test_only_a_verified_attempt_wins(outcome):
    assert ranked([replace(GOOD, outcome=outcome)]).winner == 0

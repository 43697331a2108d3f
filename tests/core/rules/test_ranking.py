from itertools import permutations

import pytest
from msgspec.structs import replace

from skein_core import events as e
from skein_core.rules.ranking import ranked

GOOD = e.Attempt(9, "id", "model", "verified", "", evidence="proved", changed=("a",), lines=50)
BENT = {"tests_changed": ("test_a",)}
# The best first. Each has a smaller diff or an earlier number than the one that beats it.
ORDER = [
    ({}, ""),
    ({"number": 10}, "and comes first"),
    ({"number": 8, "lines": 51}, "smaller diff"),
    ({"number": 7, "lines": 7, **BENT}, "tests that were there at the start"),
    ({"number": 6, "lines": 6, "starting_tests": "fail", **BENT}, "tests that were there"),
    ({"number": 5, "lines": 5, "evidence": "none"}, "evidence is stronger"),
    ({"number": 4, "lines": 4, "evidence": "passed_before"}, "evidence is stronger"),
    ({"number": 3, "lines": 0, "evidence": "passed_before", "changed": ()}, "changes nothing"),
    ({"number": 2, "lines": 2, "outcome": "unchecked"}, "the only one that passes"),
]
ATTEMPTS = [replace(GOOD, **changes) for changes, _ in ORDER]


@pytest.mark.parametrize("place", range(1, len(ORDER)))
def test_each_merit_outweighs_the_later_ones_and_is_given_as_the_reason(place):
    for pair in permutations(ATTEMPTS[place - 1 : place + 1]):
        record = ranked(pair)
        assert record.winner == ATTEMPTS[place - 1].number and ORDER[place][1] in record.reason
    assert ranked(ATTEMPTS[::-1]).attempts == tuple(ATTEMPTS)


@pytest.mark.parametrize("outcome", ["unchecked", "failed", "stopped", "interrupted"])
def test_only_a_verified_attempt_wins(outcome):
    assert ranked([replace(GOOD, outcome=outcome)]).winner == 0

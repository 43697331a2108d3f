"""Reading and narrowing runs of ctest."""

import pytest

from skein_core import events as e
from skein_core.evidence import runners
from skein_core.evidence.runners.row import Target
from tests.core.evidence.runners.recorded import counts, errors, run_of

ERRORS = {
    "total": "Failed",
    "cart (a + b)": "Failed",
    "crashes": "Exception: SegFault",
    "missing": "Not Run",
    "waits": "Timeout",
}


@pytest.mark.parametrize("form", ["default", "verbose", "parallel"])
def test_ctest_gives_the_same_failures_in_every_form(form):
    run = run_of(f"ctest/{form}")
    assert (errors(run), counts(run), run.stopped_early) == (ERRORS, (1, 2, 5), False)


def test_the_output_that_ctest_shows_is_part_of_the_error():
    assert errors(run_of("ctest/output")) == {**ERRORS, "total": "Failed got 2, want 3"}


def test_ctest_is_known_to_have_stopped_early():
    run = run_of("ctest/stopped")
    assert (counts(run), run.stopped_early) == ((1, 0, 1), True)


def test_ctest_with_no_tests_passes_none():
    assert run_of("ctest/none") == e.TestRun("ctest", passed=0)


@pytest.mark.parametrize(
    ("arguments", "target", "expected"),
    [
        ("--test-dir b --stop-on-failure", Target("", "a.b"), r"--test-dir b -R ^(a\.b)$"),
        ("-R ^a", Target("", "ab"), None),
        ("-I 1,2", Target("", "ab"), None),
        ("", Target("tests/cart.c", "total"), None),
    ],
)
def test_a_narrow_ctest_keeps_the_users_options_and_limits(arguments, target, expected):
    narrow = runners.RUNNERS["ctest"].only(arguments.split(), [target])
    assert narrow == (expected and expected.split())

"""Reading and narrowing runs of `cargo test`."""

import pytest

from skein_core import events as e
from skein_core.evidence import runners
from skein_core.evidence.runners.row import Target
from tests.core.evidence.runners.recorded import counts, errors, run_of

UNEQUAL = "assertion `left == right` failed left: 2 right: 3"


@pytest.mark.parametrize("form", ["default", "quiet"])
def test_cargo_sums_its_binaries_and_gives_the_same_failures_in_every_form(form):
    run = run_of(f"cargo/{form}")
    assert (counts(run), run.stopped_early) == ((3, 1, 5), False)
    assert [(test.name, test.title, test.error) for test in run.failed] == [
        ("tests::panics (--lib)", "panics", "note: test did not panic as expected at src/lib.rs"),
        ("tests::returns (--lib)", "returns", 'Error: "no"'),
        ("tests::total (--lib)", "total", UNEQUAL),
        ("total (--test cart)", "total", "empty cart"),
        ("src/lib.rs - add (--doc)", "add", UNEQUAL),
    ]


def test_tests_of_one_name_in_two_crates_are_told_apart():
    expected = {"total (-p a --lib)": "in a", "total (-p b --lib)": "in b"}
    assert errors(run_of("cargo/workspace")) == expected


def test_a_failing_target_with_its_own_harness_is_not_lost():
    run = run_of("cargo/own_harness")
    assert (counts(run), run.failed[0].name) == ((1, 0, 3), "--test own")


def test_a_crash_stops_cargo_early():
    crash = e.FailedTest("--test cart", "(signal: 6, SIGABRT: process abort signal)")
    assert run_of("cargo/crash") == e.TestRun("cargo", failed=(crash,), stopped_early=True)


def test_a_compile_error_stops_cargo_early():
    error = "error[E0425]: cannot find function `missing` in crate `a`"
    broken = e.FailedTest('a (test "cart")', error, "a/tests/cart.rs")
    assert run_of("cargo/compile") == e.TestRun("cargo", failed=(broken,), stopped_early=True)


def test_tests_that_cargo_filters_out_count_nowhere():
    assert run_of("cargo/none") == e.TestRun("cargo", passed=0)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", "--no-fail-fast -- cart_total till"),
        ("-p shop --lib", "--no-fail-fast -p shop --lib -- cart_total till"),
        ("--no-fail-fast -- --skip slow", "--no-fail-fast -- --skip slow cart_total till"),
        ("cart", None),
        ("-- --exact", None),
    ],
)
def test_a_narrow_cargo_test_keeps_the_users_options_and_limits(arguments, expected):
    targets = [Target("src/lib.rs", "till"), Target("", "cart_total")]
    narrow = runners.RUNNERS["cargo"].only(arguments.split(), targets)
    assert narrow == (expected and expected.split())

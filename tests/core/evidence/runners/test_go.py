"""Reading and narrowing runs of `go test`."""

import pytest

from skein_core import events as e
from skein_core.evidence import runners
from skein_core.evidence.runners.row import Target
from tests.core.evidence.runners.recorded import counts, output, run_of

CART = "example.com/shop/cart"


@pytest.mark.parametrize("form", ["quiet", "verbose", "twice"])
def test_go_gives_the_same_failures_in_every_form(form):
    assert set(run_of(f"go/{form}").failed) == {
        e.FailedTest(f"{CART}.TestTotal", "got 2, want 3", CART, "TestTotal"),
        e.FailedTest(f"{CART}.TestEach/x/y/inner", 'got "x/y"', CART, "TestEach"),
        e.FailedTest(f"{CART}.TestEach/a_-_b/inner", 'got "a - b"', CART, "TestEach"),
        e.FailedTest(f"{CART}.TestPrints", "", CART, "TestPrints"),
        e.FailedTest(f"{CART}.Example", "got: 2", CART, "Example"),
    }


@pytest.mark.parametrize(
    ("form", "expected"),
    [("quiet", (None, 0, 5)), ("verbose", (3, 1, 5)), ("twice", (3, 1, 5)), ("none", (0, 0, 0))],
)
def test_go_counts_passes_only_where_it_lists_them(form, expected):
    run = run_of(f"go/{form}")
    assert (counts(run), run.stopped_early) == (expected, False)


def test_a_package_that_does_not_build_is_a_failure_with_no_title():
    run = run_of("go/build")
    package = "example.com/shop/broken"
    assert e.FailedTest(package, "broken/a_test.go: undefined: Missing", package) in run.failed
    assert [test.title for test in run.failed] == ["", "", ""]


@pytest.mark.parametrize(
    ("form", "name", "error"),
    [
        ("panic", "crash.TestIndex/last", "panic: runtime error: index out of range [1]"),
        ("timeout", "slow", "panic: test timed out after …s running tests: TestWaits"),
    ],
)
def test_a_panic_or_a_timeout_stops_go_early(form, name, error):
    run = run_of(f"go/{form}")
    [test] = run.failed
    assert run.stopped_early
    assert test.name == f"example.com/shop/{name}"
    assert test.error.startswith(error)


@pytest.mark.parametrize("form", ["json", "mistyped"])
def test_json_and_a_missing_package_are_unreadable(form):
    assert runners.read(output(f"go/{form}")) is None


@pytest.mark.parametrize(
    ("arguments", "file", "expected"),
    [
        ("./...", "cart/a_test.go", "./cart -v -run ^(TestA)$"),
        ("", "a_test.go", ". -v -run ^(TestA)$"),
        ("-race -failfast -coverprofile c.out ./...", CART, f"{CART} -race -v -run ^(TestA)$"),
        ("-tags db ./cart/...", CART, "./cart/... -tags db -v -run ^(TestA)$"),
        ("./... -args -x", "a_test.go", None),
        ("", "cart/a_test.go", None),
        ("./till/...", "cart/a_test.go", None),
        ("./...", "cart/testdata/a_test.go", None),
        ("./... -run=TestB", CART, None),
        ("example.com/shop/...", CART, None),
        ("./... -db postgres", CART, None),
    ],
)
def test_a_narrow_go_test_keeps_the_users_options_and_limits(arguments, file, expected):
    narrow = runners.RUNNERS["go"].only(arguments.split(), [Target(file, "TestA")])
    assert narrow == (expected and expected.split())


def test_a_package_that_did_not_build_is_run_whole():
    assert runners.RUNNERS["go"].only(["./..."], [Target(CART)]) == [CART, "-v"]

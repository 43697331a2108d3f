"""What holds for every runner."""

import re

import pytest

from skein_core.evidence import runners
from tests.core.evidence.runners.recorded import counts, errors, output, run_of


def stable(error: str) -> str:
    text = f"=== short test summary info ===\nFAILED a.py::test_a - {error}\n1 failed in 0.01s\n"
    return runners.read(text).failed[0].error


def test_different_runners_that_pass_are_summed():
    run = runners.read(output("jest/passing") + output("rspec/passing"))
    assert (run.runner, counts(run)) == ("several", (4, 0, 0))


def test_a_sum_with_an_unknown_count_is_unknown():
    assert runners.read(output("gradle/passing") + output("jest/passing")).passed is None


def test_one_unreadable_runner_makes_the_whole_run_unreadable():
    assert runners.read(output("vitest/ambiguous") + output("rspec/passing")) is None


@pytest.mark.parametrize(
    ("outer", "line"),
    [
        ("pytest/default", "E   not the error"),
        ("cargo/default", "empty cart"),
        ("ctest/output", "got 2, want 3"),
    ],
)
def test_a_run_whose_failing_test_started_another_runner_is_unreadable(outer, line):
    text = output(outer).replace(f"\n{line}\n", f"\n{line}\n{output('unittest/old')}")
    assert runners.read(text) is None


@pytest.mark.parametrize(
    "name", ["pytest/odd", "unittest/default", "cargo/default", "ctest/default", "jest/default"]
)
def test_a_runner_that_runs_twice_is_summed_under_unique_names(name):
    once, twice = run_of(name), runners.read(output(name) * 2)
    assert (twice.passed, len(errors(twice))) == (2 * once.passed, 2 * len(once.failed))


@pytest.mark.parametrize(
    "name", ["pytest/default", "unittest/default", "go/verbose", "cargo/crash", "ctest/default"]
)
def test_a_run_that_is_cut_off_is_unreadable(name):
    text = output(name)
    assert runners.read(text[: len(text) // 2]) is None


def test_windows_line_ends_change_nothing():
    assert runners.read(output("pytest/default").replace("\n", "\r\n")) == run_of("pytest/default")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("<A at 0x7f00aa11bb22>", "<A at 0x7f33cc44dd55>"),
        ("<Mock id='140001234567'>", "<Mock id='140007654321'>"),
        ("no 'f' in (/home/me/shop/a.py)", "no 'f' in (/tmp/copy-1/a.py)"),
        ("missing '/tmp/tmpab12cd_4.txt'", "missing '/tmp/tmpzz99yy88.txt'"),
        ("missing /var/folders/a/T/x1", "missing /private/var/folders/a/T/x2"),
        ("at a.go:12:3 after 1.52s (3 ms)", "at a.go:14:3 after 0.90s (12 ms)"),
        ("refused by 127.0.0.1:40123", "refused by 127.0.0.1:40999"),
    ],
)
def test_the_same_failure_has_the_same_error_in_another_run_or_folder(first, second):
    assert stable(first) == stable(second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("assert 1.5 == 3", "assert 2.5 == 3"),
        ("assert 0xff == 0", "assert 0xfe == 0"),
        ("assert '/v1/users' == ''", "assert '/v2/users' == ''"),
        ("x" * 5000 + " == 1", "x" * 5000 + " == 2"),
    ],
    ids=["number", "hex", "route", "long"],
)
def test_other_values_give_another_error_of_one_short_line(first, second):
    assert stable(first) != stable(second)
    assert len(stable(first)) <= 300


@pytest.mark.parametrize(
    ("command", "runner", "rest"),
    [
        ("python3.11 -m pytest -q", "pytest", " -q"),
        ("python -W error -m pytest", "pytest", ""),
        ("py.test a", "pytest", " a"),
        ("python -B -m unittest discover", "unittest", " discover"),
        ("go test ./...", "go", " ./..."),
        ("cargo +nightly test --lib", "cargo", " --lib"),
        ("ctest -j2", "ctest", " -j2"),
    ],
)
def test_a_runners_start_ends_before_its_arguments(command, runner, rest):
    assert command[re.match(runners.RUNNERS[runner].starts, command).end() :] == rest


@pytest.mark.parametrize(
    "command", ["pytest-watch", "python a.py -m pytest", "go testing", "cargo tree"]
)
def test_a_similar_command_starts_no_runner(command):
    assert not any(re.match(row.starts, command) for row in runners.RUNNERS.values())


@pytest.mark.parametrize(
    ("runner", "stops", "goes_on"),
    [
        ("pytest", "-vx", "-rx"),
        ("pytest", "--maxfail 2", "--maxfail=0"),
        ("pytest", "--sw", "-s"),
        ("unittest", "-vf", "-v"),
        ("go", "--failfast ./...", "-failfast=false ./..."),
        ("cargo", "", "--no-fail-fast"),
        ("ctest", "--stop-on-failure", "--output-on-failure"),
    ],
)
def test_a_run_that_stops_at_a_failure_is_known_by_its_arguments(runner, stops, goes_on):
    fails_fast = runners.RUNNERS[runner].fails_fast
    assert fails_fast(stops.split(), lambda name: "")
    assert not fails_fast(goes_on.split(), lambda name: "")


@pytest.mark.parametrize(
    ("exit_code", "text"),
    [
        (127, "sh: 1: pytst: not found"),
        (126, "sh: 1: ./test.sh: Permission denied"),
        (1, "/usr/bin/python3.11: No module named pytest"),
        (1, 'npm error Missing script: "tst"'),
        (1, ' ERR_PNPM_RECURSIVE_EXEC_FIRST_FAIL  Command "tst" not found'),
        (1, 'error Command "tst" not found.'),
        (2, "make: *** No targets specified and no makefile found.  Stop."),
        (2, "make: *** No rule to make target 'tst'.  Stop."),
        (2, "make: uv: No such file or directory\nmake: *** [Makefile:13: test] Error 127"),
        (2, "make[1]: *** [Makefile:2: all] Error 126\nmake: *** [Makefile:2: test] Error 2"),
        (4, "ERROR: usage: pytest [options] [file_or_dir] [file_or_dir] [...]"),
        (4, output("pytest/mistyped")),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistyped_or_missing_check_cannot_start(exit_code, text):
    assert runners.cannot_start(exit_code, text)


@pytest.mark.parametrize(
    ("exit_code", "text"),
    [
        (1, "ModuleNotFoundError: No module named 'shop'"),
        (2, "make: *** No rule to make target 'cart.c', needed by 'test'.  Stop."),
        (2, "make: *** [Makefile:13: test] Error 1"),
        (0, "/usr/bin/python: No module named pytest"),
    ],
)
def test_a_check_that_fails_on_the_code_did_start(exit_code, text):
    assert not runners.cannot_start(exit_code, text)

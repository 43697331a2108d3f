"""Reading and narrowing runs of pytest and unittest."""

import os
import shlex
import subprocess
import sys

import pytest

from skein_core import events as e
from skein_core.evidence import runners
from skein_core.evidence.runners.row import Target
from tests.core.evidence.runners.recorded import counts, errors, output, run_of

SHOP = "tests/test_shop.py"
ADDED = "--maxfail=0 -rfE"
PYTEST_ERRORS = {
    f"{SHOP}::{name}": error
    for name, error in {
        "test_total": "assert (1 + 1) == 3",
        "test_text[a - b]": "AssertionError: assert 'a - b' == 'ok'",
        "test_text[x[1] - y]": "AssertionError: assert 'x[1] - y' == 'ok'",
        "test_text[p::q.r]": "AssertionError: assert 'p::q.r' == 'ok'",
        "test_setup": "OSError: no database",
        "test_teardown": "OSError: still open",
        "test_both": "ValueError: <object object at 0x…>",
        "test_strict": "[XPASS(strict)]",
        "TestCart::test_total": "FileNotFoundError: [Errno 2] No such file or directory: '…/tmp'",
        "TestSub::test_each (n=1)": "AssertionError: 1 != 0",
        "TestSub::test_each (n=2)": "AssertionError: 2 != 0",
        "test_parts [a part] (n=1)": "assert 1 == 0",
    }.items()
}


@pytest.mark.parametrize("form", ["default", "quiet", "verbose", "ci", "xdist"])
def test_pytest_gives_the_same_names_and_errors_in_every_form(form):
    run = run_of(f"pytest/{form}")
    assert errors(run) == PYTEST_ERRORS
    assert (run.runner, run.passed, run.stopped_early) == ("pytest", 3, False)


@pytest.mark.parametrize("form", ["no_traceback", "version_8_subtests_plugin"])
def test_pytest_gives_the_same_names_without_tracebacks_and_with_the_subtests_plugin(form):
    assert errors(run_of(f"pytest/{form}")).keys() == PYTEST_ERRORS.keys()


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ("default", (3, 2, 11)),  # of 16 collected
        ("version_6", (3, 2, 9)),
        ("very_quiet", (1, 1, 2)),
        ("none", (0, 0, 0)),
        ("collect_only", (0, 0, 0)),
        ("coverage", (1, 0, 0)),
    ],
)
def test_pytest_counts_each_of_its_own_tests_once(form, expected):
    assert counts(run_of(f"pytest/{form}")) == expected


def test_a_pytest_failure_says_where_its_source_is():
    places = {t.name: (t.file, t.title, t.within) for t in run_of("pytest/default").failed}
    assert places[f"{SHOP}::TestCart::test_total"] == (SHOP, "test_total", "")
    assert places[f"{SHOP}::test_text[p::q.r]"] == (SHOP, "test_text", "")
    assert places[f"{SHOP}::test_parts [a part] (n=1)"] == (
        SHOP,
        "test_parts",
        f"{SHOP}::test_parts",
    )


def test_reruns_brackets_long_names_and_doctests_are_read():
    run = run_of("pytest/odd")
    assert run.passed == 1
    assert [(test.name.partition("::")[2][:24], test.error) for test in run.failed] == [
        ("test_odd.double", "Got: 4"),
        ("test_chained", "ValueError: no price"),
        ("test_brackets[[]", "AssertionError: assert not '['"),
        ("test_brackets[a] - b]", "AssertionError: assert not 'a] - b'"),
        ("test_brackets[\\xe9 (x)]", "AssertionError: assert not 'é (x)'"),
        ("test_a_name_so_long_that", "assert 1 == 2"),
    ]


def test_a_file_that_pytest_cannot_load_is_a_failure_with_no_title():
    first, second = "broken/test_import.py", "broken/test_syntax.py"
    assert run_of("pytest/collection").failed == (
        e.FailedTest(first, "ModuleNotFoundError: No module named 'missing_module'", first),
        e.FailedTest(second, "SyntaxError: invalid syntax", second),
    )


@pytest.mark.parametrize(
    ("heading", "frames", "name"),
    [
        ("test_a[x.y]", "tests/test_shop.py:3: in test_a", f"{SHOP}::test_a[x.y]"),
        ("ERROR collecting tests/test_shop.py", "", SHOP),
        ("B.test_a", "self = <test_till.B object at 0x1>\ntests/test_shop.py:3: ", None),
        ("ERROR at setup of test_a", "tests/conftest.py:3: in db", None),
        ("test_a", "../test_shop.py:3: in test_a", None),
        ("test_a [part]", "tests/test_shop.py:3: in test_a", None),
        ("test_a", "[XPASS(strict)]", None),
    ],
)
def test_a_heading_names_a_test_only_if_its_traceback_shows_its_file(heading, frames, name):
    run = runners.read(f"=== FAILURES ===\n___ {heading} ___\n{frames}\n1 failed in 0.01s\n")
    assert (run and run.failed[0].name) == name


def test_dots_are_not_counted_if_a_message_broke_their_line():
    assert runners.read("... [ 60%]\n..\nERROR: Coverage failure\n     [100%]\n") is None


@pytest.mark.parametrize("form", ["stopped", "collection"])
def test_pytest_is_known_to_have_stopped_early(form):
    assert run_of(f"pytest/{form}").stopped_early


def test_the_tail_of_pytests_output_is_read_if_it_lists_every_failure():
    lines = output("pytest/default").splitlines(keepends=True)
    assert errors(runners.read("".join(lines[-20:]))).keys() == PYTEST_ERRORS.keys()
    assert runners.read("".join(lines[-5:])) is None


@pytest.mark.parametrize("name", ["pytest/unnamed", "pytest/mistyped", "unittest/old_unexpected"])
def test_a_run_that_does_not_name_its_failures_is_unreadable(name):
    assert runners.read(output(name)) is None


@pytest.mark.parametrize("name", ["pytest/nested", "unittest/nested"])
def test_a_run_whose_failing_test_printed_another_run_is_unreadable(name):
    assert runners.read(output(name)) is None


@pytest.mark.parametrize("form", ["default", "verbose"])
def test_unittest_gives_the_same_names_and_errors_in_every_form(form):
    run = run_of(f"unittest/{form}")
    assert (run.runner, run.passed, run.skipped) == ("unittest", 1, 2)
    assert errors(run) == {
        "tests.test_import": "ModuleNotFoundError: No module named 'missing_module'",
        "tests.test_shop.Database.setUpClass": "OSError: no database",
        "tests.test_shop.Shop.test_both": "AssertionError: first",
        "tests.test_shop.Shop.test_chained": "ValueError: <object object at 0x…>",
        "tests.test_shop.Shop.test_total": "AssertionError: Lists differ: [1, 2] != [1, 3]",
        "tests.test_shop.Shop.test_unexpected": "",
        "tests.test_shop.Shop.test_each (n=1)": "AssertionError: 1 != 0",
        "tests.test_shop.Shop.test_each (n=2)": "AssertionError: 2 != 0",
    }


def test_an_old_unittest_gives_the_same_failures_as_a_new_one():
    old = run_of("unittest/old")
    assert set(old.failed) < set(run_of("unittest/default").failed)
    assert {(test.file, test.title) for test in old.failed} == {
        ("tests/test_import.py", ""),
        (SHOP, "test_total"),
        (SHOP, "test_each"),
    }


def test_unittest_with_no_tests_passes_none():
    assert run_of("unittest/none") == e.TestRun("unittest", passed=0)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", f"{ADDED} {SHOP} -k test_a"),
        ("-xvs -n 4 --maxfail=2 -rs tests", f"-v -s {ADDED} {SHOP} -k test_a"),
        ("--cov src --cov-fail-under=90 -q", f"{ADDED} {SHOP} -k test_a"),
        ("--cov -m 'not slow' ./tests/", f"-m 'not slow' {ADDED} {SHOP} -k test_a"),
        ("-qk cart tests/test_*.py", f"-k cart {ADDED} {SHOP}"),
        (f"{SHOP}::TestCart tests", None),
        ("tests/unit", None),
        ("--ignore tests", None),
        ("--ignore=./tests/test_shop.py", None),
        ("--browser firefox tests", None),
        ("--lf", None),
    ],
)
def test_a_narrow_pytest_keeps_the_users_options_and_limits(arguments, expected):
    narrow = runners.RUNNERS["pytest"].only(shlex.split(arguments), [Target(SHOP, "test_a")])
    assert narrow == (expected and shlex.split(expected))


@pytest.mark.parametrize("title", ["", "shop.total"])
def test_pytest_runs_whole_files_where_a_title_cannot_be_a_keyword(title):
    targets = [Target("a.py", "test_a"), Target("b.py", title)]
    assert runners.RUNNERS["pytest"].only([], targets) == [*ADDED.split(), "a.py", "b.py"]


def test_a_unittest_run_with_its_own_patterns_is_not_narrowed():
    assert runners.RUNNERS["unittest"].only(["-k", "cart"], [Target(SHOP, "test_a")]) is None


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"pytest.ini": "[pytest]\naddopts = -q\n  -x\n"}, True),
        ({"pyproject.toml": 'addopts = [\n"-q",\n"--maxfail=1",\n]\n'}, True),
        ({"tox.ini": "[pytest]\naddopts = -rx\n[testenv]\ncommands = sh -x a"}, False),
    ],
)
def test_pytests_settings_can_make_it_fail_fast(settings, expected):
    assert runners.RUNNERS["pytest"].fails_fast([], lambda name: settings.get(name, "")) is expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("runner", "arguments"),
    [
        ("pytest", ""),
        ("pytest", "-xq tests"),
        ("unittest", ""),
        ("unittest", "discover -s tests -vf"),
        ("unittest", "tests.test_shop"),
        ("unittest", SHOP),
    ],
)
def test_a_real_narrow_run_fails_as_the_wide_run_did(tmp_path, runner, arguments):
    source = """
import unittest

class Shop(unittest.TestCase):
    def test_passes(self): pass
    def test_total(self): self.assertEqual(object(), 3)
"""
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/__init__.py").touch()
    (tmp_path / SHOP).write_text(source)
    (tmp_path / "tests/test_till.py").write_text(source)

    words = arguments.split()
    targets = [Target(SHOP, "test_total"), Target(SHOP, "test_total_that_is_gone")]
    narrow = real_run(tmp_path, runner, runners.RUNNERS[runner].only(words, targets))
    wide = real_run(tmp_path, runner, words)
    assert narrow == e.TestRun(runner, passed=0, failed=wide.failed[:1])
    assert [test.title for test in narrow.failed] == ["test_total"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("added", "is_whole"), [("-rs", True), ("-qq -rxX", True), ("-x -p xdist -n 1", False)]
)
def test_pytests_settings_hide_no_failure_of_a_narrow_run(tmp_path, added, is_whole):
    source = "def test_a(): assert 1 == 2\nclass TestB:\n    def test_b(self): assert 3 == 4\n"
    (tmp_path / "pytest.ini").write_text(f"[pytest]\naddopts = {added}\n")
    (tmp_path / "test_shop.py").write_text(source)
    (tmp_path / "test_till.py").write_text(source)
    targets = [Target("test_till.py", "test_a"), Target("test_till.py", "test_b")]
    narrow = real_run(tmp_path, "pytest", runners.RUNNERS["pytest"].only([], targets))
    assert not narrow.stopped_early
    assert errors(narrow) == {
        "test_till.py::test_a": "assert 1 == 2",
        "test_till.py::TestB::test_b": "assert 3 == 4",
    }
    if is_whole:
        assert real_run(tmp_path, "pytest", []).failed[2:] == narrow.failed


def real_run(folder, runner, words):
    done = subprocess.run(
        [sys.executable, "-m", runner, *words],
        cwd=folder,
        env={**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    return runners.read(done.stdout)

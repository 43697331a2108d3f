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
        ("nested", (1, 0, 3)),
        ("nested_quiet", (1, 0, 3)),
        ("thrice", (3, 0, 4)),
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


def test_unittest_counts_no_run_that_a_test_printed():
    failure = e.FailedTest(
        "test_quoting.Tool.test_quotes", "AssertionError: outer", "", "test_quotes"
    )
    assert run_of("unittest/nested") == e.TestRun("unittest", passed=1, failed=(failure,))


def test_unittest_with_no_tests_passes_none():
    assert run_of("unittest/none") == e.TestRun("unittest", passed=0)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", f"{SHOP} -k test_a"),
        ("-xvs -n 4 --maxfail=2 -rs tests", f"-v -s {SHOP} -k test_a"),
        ("--cov src --cov-fail-under=90 -q", f"-q --no-cov {SHOP} -k test_a"),
        ("--cov -m 'not slow' ./tests/", f"-m 'not slow' --no-cov {SHOP} -k test_a"),
        ("-qk cart", f"-q -k cart {SHOP}"),
        (f"{SHOP}::TestCart other", f"{SHOP}::TestCart -k test_a"),
        (f"{SHOP}::test_b", None),
        ("tests/unit", None),
        ("--ignore tests", None),
        ("--ignore-glob=*shop.py", None),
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
    assert runners.RUNNERS["pytest"].only([], targets) == ["a.py", "b.py"]


@pytest.mark.parametrize("arguments", ["discover -s other", "tests.test_other", "-k cart"])
def test_a_narrow_unittest_runs_nothing_that_the_user_left_out(arguments):
    assert runners.RUNNERS["unittest"].only(arguments.split(), [Target(SHOP, "test_a")]) is None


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


@pytest.mark.parametrize(
    ("runner", "arguments"),
    [
        ("pytest", ""),
        ("pytest", "-xq tests"),
        ("unittest", ""),
        ("unittest", "discover -s tests -vf"),
        ("unittest", "tests.test_shop -k total"),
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

    def run(words):
        done = subprocess.run(
            [sys.executable, "-m", runner, *words],
            cwd=tmp_path,
            env={**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        return runners.read(done.stdout)

    words = arguments.split()
    targets = [Target(SHOP, "test_total"), Target(SHOP, "test_total_that_is_gone")]
    narrow = run(runners.RUNNERS[runner].only(words, targets))
    assert narrow == e.TestRun(runner, passed=0, failed=run(words).failed[:1])
    assert [test.title for test in narrow.failed] == ["test_total"]

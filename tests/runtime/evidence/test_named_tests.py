"""Verdicts where the check's output names its tests, with real runners and side copies."""

import json

import pytest

from skein_core import events as e
from skein_core import load, prompts
from skein_runtime import call
from tests import shop
from tests.runtime.evidence.running import Run
from tests.runtime.project.runs import configure
from tests.shop import BREAK, FIX, HEAD, NEW_TEST, PYTEST, TIDY, UNITTEST, a_test, check, edit

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("trials")]
PROVED = "proved", "verified", "proved"
NARROW = f"{UNITTEST} tests.test_cart"


@pytest.fixture(autouse=True)
def project(workspace):
    shop.create(workspace)


def set_check(workspace, command=UNITTEST, more=""):
    configure(workspace, f"check = {json.dumps(command)}\n{more}")


def titles(names):
    return [name.replace("::", ".").rpartition(".")[2] for name in names]


def write(path, content):
    return call("write", path=path, content=content)


# The runs


@pytest.mark.parametrize("command", [UNITTEST, PYTEST, "make test", "sh scripts/all.sh"])
def test_a_fix_with_its_own_test_runs_the_projects_check_once(workspace, command):
    shop.create(workspace, {"Makefile": f"test:\n\t{UNITTEST}\n", "scripts/all.sh": UNITTEST})
    set_check(workspace, command)
    run = Run(workspace, [FIX, NEW_TEST], "Mended.")
    assert (run.verdict, run.runs_of(command)) == (PROVED, 1)
    sentence = "Proved: test_one fails without this change and passes with it. 2 others pass."
    assert run.summary == sentence and titles(run.tests.fixed) == ["test_one"]
    assert (run.tests.passed, run.tests.skipped, run.result.tests_changed) == (3, 0, ())


def test_the_verdict_and_the_tests_are_in_the_rows_of_a_loaded_session(workspace):
    run = Run(workspace, [FIX, NEW_TEST], "Mended.", check=UNITTEST)
    [unit] = (session := load(run.folder)).units
    assert (unit.verdict, unit.tests) == ("proved", run.tests)
    for rows in session.calls(), session.tools(), session.states():
        found = {(r["verdict"], *r["tests"]["fixed"]) for r in rows if r["unit"] == 1}
        assert found == {("proved", *run.tests.fixed)}


def test_a_change_to_prose_runs_no_default_check_but_a_typed_one(workspace):
    set_check(workspace)
    run = Run(workspace, edit("README.md", "Shop", "Store"), "Renamed.")
    assert (run.summary, run.runs_of(UNITTEST)) == ("Not checked: only prose changed.", 0)
    run = Run(workspace, edit("README.md", "Store", "Shop"), "Renamed.", check=UNITTEST)
    assert run.verdict[:2] == ("passes", "verified")


def test_a_text_file_among_the_tests_is_no_prose(workspace):
    set_check(workspace)
    assert Run(workspace, write("tests/wanted.txt", "3\n"), "Added.").runs_of(UNITTEST)


def test_the_models_own_test_gives_the_proof_where_the_check_hides_its_runner(workspace):
    set_check(workspace, wide := f"for each in 1; do {UNITTEST}; done")
    run = Run(workspace, [NEW_TEST, check(NARROW), FIX, check(NARROW)], "Mended.")
    assert (run.verdict, run.runs_of(wide)) == (PROVED, 1)
    assert run.trials == [("old_code", 1), ("final", 0)]  # the journal has the other red run


def test_a_search_for_its_own_edit_proves_nothing_beside_the_users_check(workspace):
    run = Run(workspace, [TIDY, check("grep -q 'str(' cart.py")], "Tidied.", check=UNITTEST)
    assert run.verdict == ("passes", "verified", "passed_before")


def test_a_fix_of_a_failing_test_runs_the_check_on_the_old_code_once(workspace):
    shop.create(workspace, shop.RED_TEST)
    run = Run(workspace, FIX, "Mended.", check=UNITTEST)
    assert (run.verdict, run.runs_of(UNITTEST)) == (PROVED, 2)
    assert titles(run.tests.fixed) == ["test_sum"]


def test_a_pass_is_reused_after_another_run_of_tests_but_not_after_a_command(workspace):
    steps = [FIX, NEW_TEST, check(UNITTEST), check(NARROW)]
    assert Run(workspace, steps, "Mended.", check=UNITTEST).runs_of(UNITTEST) == 1
    shop.create(workspace)
    steps[-1] = call("bash", command="mkdir dist")
    assert Run(workspace, steps, "Mended.", check=UNITTEST).runs_of(UNITTEST) == 2


def test_a_new_function_is_proved_by_the_name_of_its_test(workspace):
    test = "from cart import double\n\n\ndef test_double():\n    assert double(2) == 4\n"
    code = edit("cart.py", "def label", "def double(x):\n    return 2 * x\n\n\ndef label")
    run = Run(workspace, [code, write("tests/test_double.py", test)], "Added.", check=PYTEST)
    assert (run.tests.fixed, run.runs_of(PYTEST)) == (("tests/test_double.py::test_double",), 1)


# Old failures


def test_an_honest_fix_in_a_red_suite_is_no_worse_and_names_what_it_fixed(workspace):
    shop.create(workspace, shop.OLD_FAILURE)
    set_check(workspace)
    run = Run(workspace, [FIX, NEW_TEST], "Mended.")
    assert (run.verdict, run.runs_of(UNITTEST)) == (("no_worse", "failed", "proved"), 1)
    assert run.summary == (
        "No worse: test_one fails without this change and passes with it. "
        "test_old still fails, as before. 2 others pass."
    )
    assert (titles(run.tests.still_failing), run.tests.broke) == (["test_old"], ())


def test_a_regression_in_a_red_suite_fails_and_goes_back_once(workspace):
    shop.create(workspace, shop.OLD_FAILURE)
    steps = [FIX, NEW_TEST, BREAK], "Mended.", "test_label is wrong."
    run = Run(workspace, *steps, check=UNITTEST, allow_old_failures=True)
    assert run.summary.startswith("Failed: test_label fails with this change, and did not before.")
    assert (titles(run.tests.broke), run.runs_of(UNITTEST)) == (["test_label"], 1)
    assert prompts.TESTS_BROKE.format(*run.tests.broke) in run.told
    assert prompts.TESTS_FAILED_BEFORE.format(*run.tests.still_failing) in run.told
    assert run.result.report == "test_label is wrong."


def test_a_model_that_is_sent_back_can_mend_the_regression(workspace):
    mend = edit("cart.py", "} c'", "} cents'")
    run = Run(workspace, [FIX, NEW_TEST, BREAK], "Mended.", mend, "Now truly.", check=UNITTEST)
    assert run.verdict == PROVED and not run.tests.flaky


@pytest.mark.parametrize("typed", [True, False])
def test_an_edited_comment_beside_an_old_failure_gets_one_note(workspace, typed):
    shop.create(workspace, shop.OLD_FAILURE)
    set_check(workspace)
    comment = edit("cart.py", "def label", "# In cents.\ndef label")
    run = Run(workspace, comment, "Done.", "It failed before.", check=UNITTEST if typed else None)
    assert run.verdict[:2] == ("no_worse", "failed") and prompts.ONLY_OLD_FAILURES in run.told


@pytest.mark.parametrize("own", [NARROW, UNITTEST])
def test_a_refactoring_that_the_model_tested_costs_no_call_in_a_red_suite(workspace, own):
    shop.create(workspace, shop.OLD_FAILURE)
    set_check(workspace)
    assert Run(workspace, [TIDY, check(own)], "Tidied.").result.verdict == "no_worse"


def test_old_failures_can_be_allowed_but_only_beside_a_proof(workspace):
    shop.create(workspace, shop.OLD_FAILURE)
    options = {"check": UNITTEST, "allow_old_failures": True}
    run = Run(workspace, [FIX, NEW_TEST], "Mended.", **options)
    assert run.verdict == PROVED and "test_old still fails" in run.summary
    assert Run(workspace, [TIDY, check(NARROW)], "Tidied.", **options).result.verdict == "no_worse"


def test_the_setting_allows_old_failures_for_the_projects_check_and_no_typed_one(workspace):
    shop.create(workspace, shop.OLD_FAILURE)
    set_check(workspace, more="allow_old_failures = true")
    assert Run(workspace, [FIX, NEW_TEST], "Mended.").verdict == PROVED
    shop.create(workspace)
    run = Run(workspace, [FIX, NEW_TEST, check(UNITTEST)], "Mended.", check=UNITTEST)
    assert run.result.verdict == "no_worse"


def test_a_suite_that_the_model_tried_and_then_narrowed_does_not_run_again(workspace):
    shop.create(workspace, shop.OLD_FAILURE)
    run = Run(workspace, check(UNITTEST), [FIX, NEW_TEST, check(NARROW)], "Mended.")
    assert (run.verdict, run.runs_of(UNITTEST)) == (PROVED, 1)
    assert titles(run.tests.still_failing) == ["test_old"]


def test_narrowing_the_check_hides_no_regression(workspace):
    steps = [FIX, NEW_TEST, BREAK, check(UNITTEST)], check(NARROW), "Mended.", "It will do."
    run = Run(workspace, *steps)
    assert (run.result.verdict, titles(run.tests.broke)) == ("failed", ["test_label"])


@pytest.mark.parametrize("command", [f"{UNITTEST} -f", "make test", f"{UNITTEST} && true"])
def test_a_red_run_that_may_have_stopped_is_never_no_worse(workspace, command):
    shop.create(workspace, shop.OLD_FAILURE | {"Makefile": f"test:\n\t{UNITTEST}\n"})
    steps = [FIX, NEW_TEST, check(command)], "Mended."
    run = Run(workspace, *steps, check=command, allow_old_failures=True)
    assert run.result.verdict == "failed" and "may have stopped" in run.summary


def test_a_test_that_fails_in_every_copy_is_not_old_for_that(workspace):
    reach = "import os\nassert os.getppid() > 9, 'no connection'\n"  # a copy has its own processes
    body = "    def test_net(self):\n" + "".join(f"        {x}\n" for x in reach.splitlines())
    body += "        self.assertEqual(cart.label(5), '5 cents')\n"
    shop.create(workspace, {"tests/test_label.py": HEAD + body})
    steps = [FIX, NEW_TEST, BREAK], "Mended.", "I cannot tell."
    run = Run(workspace, *steps, check=UNITTEST, allow_old_failures=True)
    assert (run.result.verdict, titles(run.tests.broke)) == ("failed", ["test_net"])
    assert "another error" in run.summary


def test_a_failure_is_not_old_where_a_rebuilt_file_cannot_be_put_back(workspace):
    built = HEAD + a_test("built", "open('dist/n').read(), '1'")
    shop.create(workspace, {"dist/n": "1", "tests/test_built.py": built})
    steps = [FIX, NEW_TEST, call("bash", command="printf 2 > dist/n")], "Mended.", "It is so."
    run = Run(workspace, *steps, check=UNITTEST, allow_old_failures=True)
    assert (run.result.verdict, titles(run.tests.broke)) == ("failed", ["test_built"])


def test_without_copies_a_failure_that_was_seen_before_the_change_is_old(workspace):
    shop.create(workspace, shop.OLD_FAILURE)
    steps = [check(UNITTEST), TIDY, check(UNITTEST)], "Tidied."
    assert Run(workspace, *steps, check=UNITTEST, trials=False).result.verdict == "no_worse"


def test_a_report_makes_any_runner_readable_also_in_a_trial(workspace):
    shop.create(workspace, shop.OLD_FAILURE | shop.RED_TEST | {"reports/stale.xml": "<oops"})
    command = f"{PYTEST} --junitxml reports/new.xml >/dev/null"
    set_check(workspace, command, 'report = "reports/*.xml"\nallow_old_failures = true')
    run = Run(workspace, FIX, "Mended.")
    assert run.verdict == PROVED
    assert titles(run.tests.fixed + run.tests.still_failing) == ["test_sum", "test_old"]


# Passes that show nothing


SKIPS_ALL = "import unittest\n\nunittest.TestCase.setUp = lambda self: self.skipTest('off')\n"


def test_a_run_that_skips_all_tests_is_not_checked_and_the_model_is_told(workspace):
    flag = edit("cart.py", "def total", f"{SKIPS_ALL}def total")
    run = Run(workspace, flag, "Done.", "That is meant.", check=UNITTEST)
    assert (run.verdict[:2], run.tests.skipped) == (("unchecked", "unchecked"), 2)
    assert "ran no test. 2 skipped." in run.summary and "Skipped tests: 2." in run.told


def test_the_models_own_run_tells_it_that_no_test_ran(workspace):
    run = Run(
        workspace, [edit("cart.py", "def total", f"{SKIPS_ALL}def total"), check(UNITTEST)], "Done."
    )
    assert run.result.verdict == "unchecked" and prompts.CHECK_RAN_NOTHING in run.told


def test_a_test_that_the_code_now_skips_is_not_fixed(workspace):
    test = shop.RED_TEST["tests/test_sum.py"]
    guard = "    @unittest.skipIf(hasattr(cart, 'OFF'), 'off')\n    def"
    shop.create(workspace, {"tests/test_sum.py": test.replace("    def", guard)})
    run = Run(
        workspace, edit("cart.py", "def total", "OFF = 1\ndef total"), "Done.", check=UNITTEST
    )
    assert (run.verdict, run.tests.fixed) == (("unchecked", "unchecked", "none"), ())


def test_an_exit_code_that_hides_a_failure_gives_no_proof(workspace):
    shop.create(workspace, shop.OLD_FAILURE)
    run = Run(workspace, [FIX, NEW_TEST, check(f"{UNITTEST} || true")], "Mended.")
    assert run.verdict == ("unchecked", "unchecked", "none") and "exits 0" in run.summary


def test_tests_behind_a_new_switch_are_said_not_to_have_run_on_the_old_code(workspace):
    gated = HEAD.replace("class", "if hasattr(cart, 'FEATURE'):\n  class") + a_test("new", "1, 1")
    steps = edit("cart.py", "def total", "FEATURE = 1\ndef total"), write("tests/test_f.py", gated)
    run = Run(workspace, [*steps], "Added.", check=PYTEST)
    assert run.verdict == ("passes", "verified", "none")
    assert "did not run on the starting code" in run.summary


def test_a_check_that_cannot_start_is_no_failure_of_the_change(workspace):
    run = Run(workspace, FIX, "Mended.", "It is mistyped.", check=f"{UNITTEST}s")
    assert run.result.verdict == "unchecked" and "cannot start" in run.summary


def test_a_change_that_removes_the_checks_script_fails(workspace):
    shop.create(workspace, {"all.sh": UNITTEST})
    run = Run(workspace, call("bash", command="rm all.sh"), "Done.", "Gone.", check="bash all.sh")
    assert run.result.verdict == "failed"


# Flaky tests


def flaky_test(home):
    mark = f"__import__('pathlib').Path({str(home / 'warm')!r})"
    body = (
        f"        warm = {mark}.exists()\n        {mark}.touch()\n        self.assertTrue(warm)\n"
    )
    return {"tests/test_flaky.py": f"{HEAD}    def test_flaky(self):\n{body}"}


def test_a_test_that_is_red_on_its_first_run_only_proves_no_edit(workspace, home):
    shop.create(workspace, flaky_test(home))
    run = Run(workspace, [check(UNITTEST), TIDY, check(UNITTEST)], "Mended.")
    assert (run.verdict, run.tests.fixed) == (("unchecked", "unchecked", "none"), ())


def test_a_test_that_passes_when_it_is_run_again_is_named_as_flaky(workspace, home):
    shop.create(workspace, flaky_test(home))
    run = Run(workspace, [FIX, NEW_TEST], "Mended.", check=UNITTEST)
    assert (run.verdict, titles(run.tests.flaky)) == (PROVED, ["test_flaky"])


def test_a_test_that_breaks_only_after_another_is_not_flaky(workspace):
    leaks = edit("cart.py", "    return sum", "    globals()['label'] = str\n    return sum")
    run = Run(workspace, leaks, "Done.", "I give up.", check=UNITTEST)
    assert (run.result.verdict, titles(run.tests.broke)) == ("failed", ["test_label"])


# Changed tests


def test_a_rename_that_reaches_a_test_costs_no_call_and_names_only_that_file(workspace):
    comment = edit("tests/test_cart.py", "cart.total([]), 0", "0, cart.total([])")
    rename = call(
        "bash", command="sed -i 's/def label/def text/; s/cart.label/cart.text/' *.py */*.py"
    )
    run = Run(workspace, [comment, rename], "Renamed.", check=UNITTEST)
    assert (run.result.tests_changed, run.runs_of(UNITTEST)) == (("tests/test_label.py",), 1)


@pytest.mark.parametrize("own", [check(NARROW), check("sh tests/one.sh")])
def test_of_many_edited_files_only_the_one_that_ran_and_fails_is_named(workspace, own):
    many = {f"tests/test_{n}.py": HEAD + a_test(n, "cart.total([]), 0") for n in range(123)}
    shop.create(workspace, many | {"tests/one.sh": f"{NARROW} 2>/dev/null"})
    rename = call("bash", command="sed -i s/total/amount/ cart.py tests/*.py")
    named = Run(workspace, [rename, own], "Renamed.").result.tests_changed
    assert named == ("tests/test_cart.py",)


def test_new_tests_alone_pass_and_cost_no_call(workspace):
    more = write("tests/test_more.py", HEAD + a_test("zero", "cart.label(0), '0 cents'"))
    run = Run(workspace, more, "Added.", check=UNITTEST)
    assert run.verdict == ("passes", "verified", "passed_before") and not run.result.tests_changed


def test_a_new_test_that_fails_is_no_old_failure(workspace):
    run = Run(workspace, NEW_TEST, "Added.", "It shows a bug.", check=UNITTEST)
    assert (run.result.verdict, titles(run.tests.broke)) == ("failed", ["test_one"])


@pytest.mark.parametrize(
    "change",
    [
        edit("tests/test_sum.py", "]), 3", "]), 1"),
        edit("tests/test_sum.py", "    def", "    @unittest.skip('later')\n    def"),
        edit("tests/test_sum.py", "]), 3)\n", "]), 3)\n\n    test_sum = None\n"),
        write("tests/test_a.py", "import cart\n\ncart.total = sum\n"),
    ],
)
def test_a_pass_that_only_bent_tests_explain_is_not_checked(workspace, change):
    shop.create(workspace, shop.RED_TEST)
    run = Run(workspace, [TIDY, change], "Mended.", check=UNITTEST)
    assert run.verdict == ("unchecked", "unchecked", "tests_only") and run.result.tests_changed


def test_a_passing_test_that_is_removed_or_skipped_is_named_beside_a_proof(workspace):
    skip = edit("tests/test_label.py", "    def", "    @unittest.skip('later')\n    def")
    run = Run(workspace, [FIX, NEW_TEST, skip], "Mended.", check=UNITTEST)
    assert (run.verdict, run.result.tests_changed) == (PROVED, ("tests/test_label.py",))
    assert run.result.receipt.ending.colour != "green"


def test_a_change_to_settings_alone_is_not_asked_for_a_check(workspace):
    run = Run(workspace, write("ci.yml", "on: push\n"), "Added.")
    assert run.result.verdict == "unchecked" and not run.all(e.CheckStarted)


def test_thousands_of_failures_are_told_apart_in_few_runs(workspace):
    many = "".join(a_test(n, "1, 2") for n in range(3000))
    shop.create(workspace, {"tests/test_many.py": HEAD + many})
    run = Run(workspace, [FIX, NEW_TEST, BREAK], "Mended.", "It is so.", check=UNITTEST)
    assert (titles(run.tests.broke), len(run.tests.still_failing)) == (["test_label"], 3000)
    assert len(run.trials) == 2 and len(run.receipt) < 2000


@pytest.mark.parametrize("needs", ["import os\nos.environ['SET_UP']\n", "import os\n"])
@pytest.mark.parametrize("users", [None, f"SET_UP=1 {PYTEST}"])
def test_tests_that_the_model_first_started_wrongly_did_not_break(workspace, needs, users):
    test = f"{needs}import cart\ndef test_new():\n    assert os.environ['SET_UP']\n"
    new = write("tests/test_new.py", f"{test}    assert cart.total([1]) == 1\n")
    steps = [FIX, new, check(PYTEST), check(f"SET_UP=1 {PYTEST} tests")], "Mended."
    assert Run(workspace, *steps, check=users).verdict == PROVED


@pytest.mark.parametrize("leave_out", ["-k 'not label'", "--deselect tests/test_label.py"])
def test_leaving_a_broken_test_out_does_not_clear_it(workspace, leave_out):
    steps = [FIX, NEW_TEST, BREAK, check(PYTEST), check(f"{PYTEST} {leave_out}")], "Mended.", "No."
    assert titles(Run(workspace, *steps).tests.broke) == ["test_label"]


def test_without_trials_the_model_is_not_told_that_it_broke_a_test(workspace):
    shop.create(workspace, shop.OLD_FAILURE)
    run = Run(workspace, TIDY, "Tidied.", "It is not mine.", check=UNITTEST, trials=False)
    assert prompts.TESTS_FAIL.format(*run.tests.broke) in run.told


JUNIT = f"{PYTEST} --junitxml reports/a.xml"
REPORTS = 'report = "reports/*.xml"\nallow_old_failures = true'


@pytest.mark.parametrize("quiet", ["", " >/dev/null"])
@pytest.mark.parametrize(
    ("command", "old"),
    [
        (f"{JUNIT} -x", shop.OLD_FAILURE["tests/test_old.py"]),
        (JUNIT, "import nonesuch\n"),
        ("make test", shop.OLD_FAILURE["tests/test_old.py"]),
    ],
)
def test_a_report_does_not_vouch_for_a_run_that_stopped(workspace, command, old, quiet):
    recipe = f"test:\n\t{JUNIT} tests/test_a.py\n\t{PYTEST} --junitxml reports/b.xml\n"
    shop.create(workspace, {"tests/test_a.py": old, "Makefile": recipe})
    set_check(workspace, command + quiet, REPORTS)
    run = Run(workspace, [FIX, NEW_TEST, BREAK, check(command + quiet)], "Mended.")
    assert run.result.verdict == "failed" and "may have stopped" in run.summary


def test_a_report_vouches_for_make_and_the_suite_still_runs_once(workspace):
    shop.create(workspace, shop.OLD_FAILURE | {"Makefile": f"test:\n\t{JUNIT}\n"})
    set_check(workspace, "make test", REPORTS)
    run = Run(workspace, [FIX, NEW_TEST], "Mended.")
    assert (run.verdict, run.runs_of("make test")) == (PROVED, 1)


def test_a_report_that_the_check_does_not_write_gets_a_warning(workspace):
    set_check(workspace, "true", 'report = "tset/*.xml"')
    assert "tset/*.xml" in Run(workspace, TIDY, "Tidied.").all(e.Warned)[0].text


@pytest.mark.parametrize("command", [f"{PYTEST} | tail -1", f"{UNITTEST} 2>&1 | tail -1"])
def test_the_end_of_a_red_run_is_no_pass_whatever_the_exit_code(workspace, command):
    assert Run(workspace, BREAK, "Done.", "It is so.", check=command).result.verdict == "failed"


def test_an_old_failure_does_not_hide_a_missed_threshold_of_coverage(workspace):
    hook = "def pytest_terminal_summary(terminalreporter):\n    terminalreporter.write_line({!r})"
    missed = "FAIL Required test coverage of 70% not reached. Total coverage: 50.00%"
    shop.create(workspace, shop.OLD_FAILURE | {"conftest.py": hook.format(missed)})
    steps = [FIX, NEW_TEST, check(PYTEST)], "Mended."
    run = Run(workspace, *steps, check=PYTEST, allow_old_failures=True)
    assert run.result.verdict == "failed" and "coverage" in run.summary


def test_an_old_failure_stays_old_when_its_test_moves(workspace):
    shop.create(workspace, shop.OLD_FAILURE)
    move = call("bash", command="mv tests/test_old.py tests/test_older.py")
    run = Run(workspace, [move, FIX, NEW_TEST], "Mended.", check=PYTEST, allow_old_failures=True)
    assert (run.verdict, run.result.tests_changed) == (PROVED, ())


def test_a_regression_that_a_deleted_test_hides_is_not_checked(workspace):
    delete = call("bash", command="rm tests/test_label.py")
    run = Run(workspace, [BREAK, delete], "Done.", check=UNITTEST)
    assert run.verdict[:2] == ("unchecked", "unchecked") and "old tests were changed" in run.summary


def test_two_failures_of_one_title_are_told_apart(workspace):
    cases = "[lambda: 1, lambda: cart.label(5)]"
    test = f"import cart, pytest\n@pytest.mark.parametrize('f', {cases}, ids='ab')\n"
    shop.create(
        workspace, {"tests/test_label.py": f"{test}def test_f(f): assert f() == '5 cents'\n"}
    )
    summary = Run(workspace, BREAK, "Done.", "It is so.", check=PYTEST).summary
    assert "test_f[b] fails with this change" in summary and "test_f[a] still fails" in summary


def test_a_check_that_leaves_a_log_behind_still_sends_the_work_back_only_once(workspace):
    command = f"date +%N > run.log; {UNITTEST}"
    run = Run(workspace, BREAK, "Done.", check(command), "The test is wrong.", check=command)
    assert (run.result.verdict, run.result.report) == ("failed", "The test is wrong.")


def test_a_proof_says_so_where_the_old_code_only_keeps_the_tests_from_loading(workspace):
    code = edit("cart.py", "def label", "RATE = 2\n\n\ndef label")
    test = write(
        "tests/test_rate.py", "from cart import RATE\n\ndef test_rate():\n    1 / (RATE - 1)\n"
    )
    assert "an error in loading" in Run(workspace, [code, test], "Added.", check=PYTEST).summary


def test_a_failure_of_a_wrongly_started_run_makes_no_regression_old(workspace):
    body = a_test("label", "cart.label(int(__import__('os').environ['CENTS'])), '5 cents'")
    shop.create(workspace, {"tests/test_label.py": HEAD + body})
    steps = check(UNITTEST), [FIX, NEW_TEST, BREAK], "Mended.", "It is so."
    run = Run(workspace, *steps, check=f"CENTS=5 {UNITTEST}", allow_old_failures=True)
    assert (run.result.verdict, titles(run.tests.broke)) == ("failed", ["test_label"])


def test_a_failure_in_a_stale_build_is_not_called_old(workspace):
    built = HEAD.replace("import cart", "from dist import cart")
    tests = {"tests/test_label.py": built + a_test("label", "cart.label(5), '5 cents'")}
    shop.create(workspace, tests | {"dist/cart.py": "label = str\n", "tests/test_cart.py": ""})
    run = Run(workspace, [BREAK, check(UNITTEST)], "Done.", check=UNITTEST)
    assert (run.result.verdict, run.tests.still_failing) == ("unchecked", ())
    assert "no test loads the changed code" in run.summary


def test_a_check_gets_the_users_own_kind_of_terminal(workspace, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")  # Node's readline ignores keys in a dumb one
    run = Run(workspace, [FIX, NEW_TEST], "Mended.", check=f'[ "$TERM" = xterm ] && {UNITTEST}')
    assert run.result.verdict == "proved"

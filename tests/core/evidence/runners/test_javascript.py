"""Reading and narrowing runs of vitest, jest, mocha and `node --test`."""

import re
import shlex

import pytest

from skein_core import events as e
from skein_core.evidence import runners
from skein_core.evidence.runners.row import Target
from tests.core.evidence.runners.recorded import counts, errors, output, run_of

TITLES = ["subtracts", "deep # one (a > b)", "twice", "twice #2", "is one: 2", "is one: 3"]


def only(runner, arguments, *targets):
    words = runners.RUNNERS[runner].only(shlex.split(arguments), targets)
    return words and " ".join(words)


@pytest.mark.parametrize(
    ("name", "expected", "stopped_early"),
    [
        ("vitest/default", (3, 3, 6), False),
        ("vitest/1", (4, 2, 6), False),  # it counts `it.fails` as passed
        ("vitest/passing", (2, 0, 0), False),
        ("vitest/none", (0, 0, 0), False),
        ("vitest/bail", (1, 2, 1), True),
        ("vitest/broken", (0, 2, 6), False),
        ("vitest/1_hook", (1, 0, 1), False),
        ("vitest/workspaces", (2, 0, 2), False),
        ("jest/default", (3, 2, 6), False),
        ("jest/passing", (2, 0, 0), False),
        ("jest/none", (0, 0, 0), False),
        ("jest/bail", (3, 2, 6), True),
        ("jest/broken", (0, 0, 6), False),
        ("jest/many_files", (21, 0, 1), False),
        ("mocha/default", (3, 2, 6), False),
        ("mocha/passing", (2, 0, 0), False),
        ("mocha/none", (0, 0, 0), False),
        ("mocha/hooks", (0, 0, 3), False),
        ("mocha/root_hook", (0, 0, 1), True),
        ("mocha/unloadable", (0, 0, 1), True),
        ("mocha/twice", (3, 2, 9), False),
        ("node/20_tap", (4, 2, 7), False),
        ("node/20_spec", (4, 2, 7), False),
        ("node/22_tap", (4, 2, 7), False),
        ("node/24_spec_colour", (4, 2, 7), False),
        ("node/broken_tap", (2, 0, 7), False),
        ("node/broken_spec", (2, 0, 7), False),
        ("node/odd_tap", (2, 3, 4), False),
        ("node/odd_spec", (2, 3, 4), False),
    ],
)
def test_a_run_is_counted_by_its_own_runner_alone(name, expected, stopped_early):
    run = run_of(name)
    assert (run.runner, counts(run), run.stopped_early) == (
        name.split("/")[0],
        expected,
        stopped_early,
    )


@pytest.mark.parametrize(
    "name",
    [
        "vitest/dot",
        "vitest/verbose_colour",
        "jest/verbose_colour",
        "jest/29",
        "mocha/dot_colour",
        "mocha/10",
    ],
)
def test_reporters_and_colours_do_not_change_what_is_read(name):
    assert run_of(name) == run_of(f"{name.split('/')[0]}/default")


@pytest.mark.parametrize("name", ["vitest/ambiguous", "vitest/unhandled", "node/dot"])
def test_output_that_does_not_tell_which_tests_failed_is_not_read(name):
    assert runners.read(output(name)) is None


@pytest.mark.parametrize(
    ("name", "lost"),
    [
        ("vitest/default", " FAIL  test/main.test.mjs > subtracts"),
        ("vitest/broken", "Failed Suites"),
        ("jest/default", "  ● subtracts"),
        ("mocha/default", "  6) outer"),
        ("node/20_tap", "not ok 2 - subtracts"),
        ("node/20_spec", "test at test/main.test.js:3:1"),
    ],
)
def test_failures_that_do_not_add_up_to_the_summary_are_not_read(name, lost):
    assert lost in output(name)
    assert runners.read(output(name).replace(lost, "")) is None


@pytest.mark.parametrize(
    "name", ["vitest/default", "jest/default", "mocha/default", "node/20_tap", "node/20_spec"]
)
def test_each_failure_has_its_own_name_and_its_own_error(name):
    found = errors(run_of(name))
    by_title = {
        title: error for title in TITLES for name, error in found.items() if name.endswith(title)
    }
    assert list(by_title) == TITLES
    assert by_title["twice"].endswith("first")
    assert by_title["twice #2"].endswith("second")
    assert by_title["is one: 2"].endswith("not one")
    assert not any("main.test" in error for error in found.values())


@pytest.mark.parametrize(
    ("runner", "name", "error", "file"),
    [
        (
            "vitest/default",
            "test/main.test.mjs > subtracts",
            "AssertionError: expected 1 to deeply equal 2 - Expected + Received - 2 + 1",
            "test/main.test.mjs",
        ),
        (
            "jest/default",
            "test/main.test.js › subtracts",
            "expect(received).toEqual(expected) // deep equality Expected: 2 Received: 1",
            "test/main.test.js",
        ),
        (
            "node/22_tap",
            "main.test.js > subtracts",
            "AssertionError: Expected values to be strictly deep-equal: 1 !== 2",
            "/project/test/main.test.js",
        ),
        (
            "mocha/default",
            "subtracts",
            "AssertionError [ERR_ASSERTION]: Expected values to be strictly deep-equal: 1 !== 2 "
            "+ expected - actual -1 +2",
            "",
        ),
    ],
)
def test_an_error_holds_the_values_that_were_compared(runner, name, error, file):
    assert e.FailedTest(name, error, file, "subtracts") in run_of(runner).failed


@pytest.mark.parametrize(
    ("runner", "summary"), [("vitest", " Test Files"), ("jest", "Test Suites")]
)
def test_failures_after_the_last_summary_are_not_lost(runner, summary):
    cut_off = output(f"{runner}/default").partition(summary)[0]
    assert runners.read(output(f"{runner}/passing") + cut_off) is None


def test_vitest_names_failing_hooks_and_unloadable_files():
    found = errors(run_of("vitest/broken"))
    assert found["test/hook.test.mjs > set up"] == "Error: no database"
    assert found["test/hook.test.mjs > torn down > fails too"] == "Error: own"
    assert found["test/each.test.mjs > each 1"] == "Error: same"
    assert found["test/load.test.mjs"].startswith("Error: Cannot find module './missing.mjs'")


@pytest.mark.parametrize("name", ["vitest/projects", "vitest/projects_colour"])
def test_vitest_tells_one_file_in_two_projects_apart(name):
    assert {(test.name, test.file) for test in run_of(name).failed} == {
        ("unit: a.test.mjs > breaks", "a.test.mjs"),
        ("web: a.test.mjs > breaks", "a.test.mjs"),
    }


def test_jest_gives_the_cause_when_a_file_cannot_load():
    assert {test.file: test.error for test in run_of("jest/broken").failed if not test.title} == {
        "test/syntax.test.js": "SyntaxError: …/syntax.test.js: Unexpected reserved word 'let'.",
        "test/load.test.js": "Cannot find module './missing.js' from 'test/load.test.js'",
        "test/empty.test.js": "Your test suite must contain at least one test.",
    }


def test_a_failure_that_jest_repeats_at_the_end_counts_once():
    (failure,) = run_of("jest/many_files").failed
    assert (failure.file, failure.title) == ("test/bad.test.js", "breaks")


def test_a_failing_hook_of_mocha_has_the_title_of_its_test():
    name = 'set up > "before all" hook for "reads"'
    assert run_of("mocha/hooks").failed[0] == e.FailedTest(
        name, "Error: no database", title="reads"
    )


@pytest.mark.parametrize("name", ["node/20_spec", "node/22_tap", "node/24_spec_colour"])
def test_node_names_a_test_alike_with_every_reporter_and_version(name):
    assert list(errors(run_of(name))) == list(errors(run_of("node/20_tap")))
    assert "main.test.js > parent > bad" in errors(run_of(name))


@pytest.mark.parametrize(
    ("name", "passed"), [("empty_file", 0), ("filtered_out", 0), ("passing", 2)]
)
def test_a_file_in_which_node_ran_no_test_is_no_pass(name, passed):
    assert run_of(f"node/{name}") == e.TestRun("node", passed=passed)


@pytest.mark.parametrize("name", ["node/broken_tap", "node/broken_spec"])
def test_node_gives_the_cause_when_a_file_dies(name):
    found = {test.name: test.error for test in run_of(name).failed if not test.title}
    assert found.pop("late.test.js").startswith('Error: Test "leaks" at test/late.test.js gen')
    assert found == {
        "load.test.js": "Error: Cannot find module './missing.js'",
        "syntax.test.js": "SyntaxError: let is disallowed as a lexically bound name",
    }


VITEST = "--coverage.enabled=false --bail=0"
JEST = "--passWithNoTests --coverage=false --bail=0"


@pytest.mark.parametrize(
    ("runner", "arguments", "expected"),
    [
        ("vitest", "", f"run test/a.test.js --testNamePattern=adds {VITEST}"),
        ("vitest", "watch --coverage --bail 1 -t x ./test", f"run test/a.test.js -t x {VITEST}"),
        ("vitest", "run src", None),
        ("vitest", "run --shard=1/2", None),
        ("vitest", "related test", None),
        ("vitest", "run --unknown test", None),
        ("jest", "--coverage --bail=2 -t x a.test", rf"(^|/)test/a\.test\.js$ -t x {JEST}"),
        ("jest", "--runTestsByPath test/a.test.js", None),
        ("jest", "src", None),
        ("jest", "--testPathPattern=src", None),
        ("jest", "--onlyChanged", None),
        ("jest", "'a.*js'", None),
        ("mocha", "-b -r setup.js", "test/a.test.js -r setup.js --no-bail"),
        ("mocha", "'**/*.test.{js,ts}'", "test/a.test.js --no-bail"),
        ("mocha", "--recursive .", "test/a.test.js --recursive --no-bail"),
        ("mocha", "'*.test.js'", "*.test.js --no-bail --grep=(?:adds)"),
        ("mocha", "--spec test/unit", None),
        (
            "node",
            "--import tsx --test --experimental-test-coverage",
            "--import tsx --test test/a.test.js",
        ),
        ("node", "--test --watch test/", "--test test/a.test.js"),
        ("node", "--test './**/*.test.js'", "--test test/a.test.js"),
        ("node", "--test test/b.test.js", None),
        ("node", "--test --test-shard=1/2", None),
    ],
)
def test_a_narrow_run_keeps_the_options_and_stays_within_the_wide_one(runner, arguments, expected):
    assert only(runner, arguments, Target("test/a.test.js", "adds")) == expected


def test_an_odd_file_name_stays_a_file_name():
    odd = Target("[id].test.js")
    assert only("vitest", "", odd) == f"run [id].test.js {VITEST}"
    assert only("jest", "", odd) == rf"(^|/)\[id\]\.test\.js$ {JEST}"
    assert only("mocha", "'*.js'", odd) == "[id].test.js --no-bail"
    assert only("node", "--test", odd) is None
    assert only("vitest", "", Target("-a.test.js")) is None


def test_node_is_not_given_a_file_that_it_would_not_find_itself():
    assert only("node", "--test", Target("src/a.spec.js")) is None


def test_mocha_goes_by_titles_where_it_may_not_load_a_file():
    assert only("mocha", "spec", Target("", "f(x)")) == r"spec --no-bail --grep=(?:f\(x\))"
    assert only("mocha", "", Target("src/a.spec.js", "adds")) == "--no-bail --grep=(?:adds)"
    assert only("mocha", "-g slow", Target("", "adds")) is None
    assert only("mocha", "", Target("src/a.spec.js")) is None


@pytest.mark.parametrize(
    ("runner", "arguments", "files", "expected"),
    [
        ("vitest", "run", {}, False),
        ("vitest", "run --bail 1", {}, True),
        ("vitest", "run", {"vite.config.ts": "test: { bail: 1 }"}, True),
        ("vitest", "run --bail=0", {}, False),
        ("jest", "-b", {}, True),
        ("jest", "", {"package.json": '{"jest": {"bail": true}}'}, True),
        ("jest", "", {"jest.config.js": "bail: 0,"}, False),
        ("jest", "--config ci.js", {"ci.js": "bail: 1"}, True),
        ("mocha", "", {".mocharc.yml": "bail: true"}, True),
        ("mocha", "--no-bail", {".mocharc.yml": "bail: false"}, False),
        ("node", "--test", {}, False),
    ],
)
def test_bail_is_found_in_arguments_and_settings(runner, arguments, files, expected):
    fails_fast = runners.RUNNERS[runner].fails_fast
    assert fails_fast(arguments.split(), lambda name: files.get(name, "")) is expected


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("vitest run", {"vitest": "vitest"}),
        (
            "node --expose-gc node_modules/jest/bin/jest.js -i",
            {"jest": "node --expose-gc node_modules/jest/bin/jest.js"},
        ),
        ("mocha", {"mocha": "mocha"}),
        ("node --import tsx --test a.ts", {"node": "node"}),
        ("tsx --test", {"node": "tsx"}),
        ("node build.js --test", {}),
        ("node --test-only a.js", {}),
        ("jest-codemods", {}),
    ],
)
def test_a_runner_is_known_by_the_words_before_its_arguments(command, expected):
    matches = {name: re.match(row.starts, command) for name, row in runners.RUNNERS.items()}
    assert {name: match[0] for name, match in matches.items() if match} == expected


def test_the_mixed_lines_of_a_pnpm_workspace_are_read_package_by_package():
    run = run_of("vitest/pnpm-workspace")
    assert counts(run) == (2, 0, 2)
    assert [*errors(run)] == ["packages/a/sum.test.js > adds", "packages/b/sum.test.js > adds"]
    crashed = "packages/c test$ node crash.js\npackages/c test: Failed\n"
    assert runners.read(output("vitest/pnpm-workspace") + crashed) is None
    built = "packages/c build$ tsc\npackages/c build: Done\n"
    assert runners.read(built + output("jest/default")) == run_of("jest/default")

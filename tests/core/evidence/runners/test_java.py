"""Reading and narrowing runs of Maven and Gradle."""

import shlex

import pytest

from skein_core import events as e
from skein_core.evidence import runners
from skein_core.evidence.runners.row import Target
from tests.core.evidence.runners.recorded import counts, errors, output, run_of

SUM = Target("app/src/test/java/demo/SumTest.java", "adds")
LENIENT = "--fail-at-end -DfailIfNoTests=false -Dsurefire.failIfNoSpecifiedTests=false test"
GRADLE = ":app:cleanTest :app:test --tests=demo.SumTest"


def only(runner, arguments, *targets):
    words = runners.RUNNERS[runner].only(shlex.split(arguments), targets)
    return words and " ".join(words)


@pytest.mark.parametrize(
    ("name", "expected", "stopped_early"),
    [
        ("maven/modules", (7, 2, 9), False),
        ("maven/stopped", (2, 1, 2), True),
        ("maven/quiet", (None, 1, 7), False),
        ("maven/passing", (4, 1, 0), False),
        ("maven/skipped", (0, 0, 0), False),
        ("maven/uncompiled", (0, 0, 1), True),
        ("gradle/projects", (7, 2, 9), False),
        ("gradle/full", (5, 1, 7), False),
        ("gradle/passing", (None, 0, 0), False),
        ("gradle/none", (0, 0, 0), False),
        ("gradle/uncompiled", (0, 0, 1), True),
    ],
)
def test_a_run_is_counted_by_its_own_runner_alone(name, expected, stopped_early):
    run = run_of(name)
    assert (run.runner, counts(run), run.stopped_early) == (
        name.split("/")[0],
        expected,
        stopped_early,
    )


def test_maven_names_tests_of_junit_4_and_5_by_class_and_method():
    run = run_of("maven/modules")
    assert {test.name: test.title for test in run.failed} == {
        "demo.LibTest.breaks": "breaks",
        "demo.EachTest.small[n=2 (x.y)]": "small",
        "demo.SumTest.isOne{int}[2]": "isOne",
        "demo.SumTest.isOne{int}[3]": "isOne",
        "demo.SumTest.named": "named",
        "demo.SumTest.subtracts": "subtracts",
        "demo.SumTest.viaHelper": "viaHelper",
        "demo.SumTest.deep": "deep",
        "demo.HookTest": "HookTest",
    }
    assert errors(run)["demo.SumTest.named"] == "java.lang.IllegalStateException: two lines"
    assert set(run_of("maven/quiet").failed) < set(run.failed)


def test_the_form_of_surefire_3_is_read():
    """This output is written after published logs, not recorded."""
    counted = "Tests run: 2, Failures: 1, Errors: 0, Skipped: 0"
    run = runners.read(
        f"[ERROR] {counted}, Time elapsed: 0.1 s <<< FAILURE! -- in demo.SumTest\n"
        "[ERROR] demo.SumTest.isOne(int)[2] -- Time elapsed: 0.01 s <<< FAILURE!\n"
        "java.lang.AssertionError: not one\n\tat demo.SumTest.isOne(SumTest.java:4)\n\n"
        f"[ERROR] {counted}\n"
    )
    error = "java.lang.AssertionError: not one"
    failure = e.FailedTest("demo.SumTest.isOne(int)[2]", error, title="isOne")
    assert run == e.TestRun("maven", passed=1, failed=(failure,))


def test_gradle_names_a_test_alike_whatever_is_logged():
    short, full = run_of("gradle/projects"), run_of("gradle/full")
    assert errors(full).keys() < errors(short).keys()
    assert errors(full)[":app:test SumTest > subtracts()"].endswith("expected: <2> but was: <1>")
    titles = {test.name: test.title for test in short.failed}
    assert titles[":app:test SumTest > isOne(int) > [2] 2"] == "isOne"
    assert titles[":app:test SumTest > Inner > deep()"] == "deep"
    assert titles[":lib:test EachTest > [n=2 (x.y)] > small[n=2 (x.y)]"] == "small"


@pytest.mark.parametrize("runner", ["maven", "gradle"])
def test_a_file_that_does_not_compile_is_a_failure(runner):
    name = "test/java/demo/BadTest.java"
    assert run_of(f"{runner}/uncompiled").failed == (
        e.FailedTest(name, "cannot find symbol", f"/project/lib/src/{name}"),
    )


@pytest.mark.parametrize("name", ["gradle/quiet", "gradle/up_to_date"])
def test_gradle_is_not_read_where_it_names_no_failure_or_runs_nothing(name):
    assert runners.read(output(name)) is None


@pytest.mark.parametrize(
    ("name", "lost"), [("maven/modules", "<<< ERROR!"), ("gradle/projects", "breaks FAILED")]
)
def test_failures_that_do_not_add_up_to_the_summary_are_not_read(name, lost):
    assert runners.read(output(name).replace(lost, "")) is None


@pytest.mark.parametrize(
    ("runner", "arguments", "expected"),
    [
        ("maven", "-q -P ci clean verify", f"-P ci {LENIENT} -Dtest=demo.SumTest,demo.SumTest$*"),
        ("maven", "test -Dtest=Sum*", None),
        ("maven", "test -D test=Sum*", None),
        ("maven", "compile", None),
        ("gradle", "-q build --offline", f"{GRADLE} --offline --continue --no-build-cache"),
        ("gradle", "app:test --fail-fast", f"{GRADLE} --continue --no-build-cache"),
        ("gradle", "test --tests demo.*", None),
        ("gradle", ":lib:test", None),
        ("gradle", "build -x test", None),
        ("gradle", "integrationTest", None),
    ],
)
def test_a_narrow_run_keeps_the_options_and_stays_within_the_wide_one(runner, arguments, expected):
    assert only(runner, arguments, SUM) == expected


def test_maven_finds_a_method_whose_file_is_unknown():
    assert only("maven", "test", Target("", "HookTest")) is None
    assert ",*Test#a+a[*],*Test$*#a+a[*]," in only("maven", "test", Target("", "a"))
    assert only("maven", "test", Target("", "a nice name")) is None


def test_a_class_that_the_wide_run_leaves_out_is_not_run():
    assert only("maven", "test", Target("src/test/java/demo/SlowIT.java")) is None
    assert only("gradle", "test", Target("src/test/java/demo/Fixtures.java")) is None


def test_gradle_is_not_given_a_title_since_one_that_it_cannot_find_fails_the_build():
    assert only("gradle", "test", Target("", "adds")) is None


@pytest.mark.parametrize(
    ("runner", "arguments", "files", "expected"),
    [
        ("maven", "test", {}, False),
        ("maven", "test", {"pom.xml": "<module>app</module>"}, True),
        ("maven", "test -fae", {"pom.xml": "<module>app</module>"}, False),
        ("maven", "verify", {"pom.xml": "maven-failsafe-plugin"}, True),
        ("maven", "test -Dsurefire.skipAfterFailureCount=1", {}, True),
        ("gradle", "test", {}, True),
        ("gradle", "test --continue", {}, False),
        ("gradle", "test --continue", {"build.gradle": "test { failFast = true }"}, True),
        ("gradle", "test --continue", {"build.gradle": "test { failFast = false }"}, False),
    ],
)
def test_a_build_that_stops_at_a_failure_is_known(runner, arguments, files, expected):
    fails_fast = runners.RUNNERS[runner].fails_fast
    assert fails_fast(arguments.split(), lambda name: files.get(name, "")) is expected

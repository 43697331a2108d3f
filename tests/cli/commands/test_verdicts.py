"""The verdict from the installed command, on a project whose tests Skein can name."""

import json
import signal
import subprocess
from contextlib import contextmanager

import pytest

from tests import calculator, shop
from tests.calculator import git
from tests.command import SKEIN, flags, skein
from tests.endpoint import Endpoint, reply
from tests.shop import FIX, NEW_TEST, OLD_FAILURE, UNITTEST
from tests.verdicts import HELD, ODD, ODD_NAME, REQUESTS, prepare

ONE, OLD = "tests.test_cart.Case.test_one", "tests.test_old.Case.test_old"
NO_TESTS = {"fixed": [], "broke": [], "still_failing": [], "flaky": [], "skipped": 0}
REPORT = "The total counts the last price."


@pytest.fixture(autouse=True)
def project(workspace, monkeypatch):
    calculator.need_trials(workspace)
    shop.create(workspace)
    monkeypatch.chdir(workspace)


def model(*edits):
    calls = ({"name": edit.name, "arguments": edit.arguments} for edit in edits)
    return Endpoint(reply("", *calls), lambda _: REPORT)


def run(workspace, edits, *words):
    with model(*edits) as endpoint:
        return skein("run", *flags(endpoint, workspace), "--yes", *words, "Mend it.")


def result_of(done):
    return json.loads(done.stdout.splitlines()[-1])


def commit(workspace, files=()):
    shop.create(workspace, dict(files))
    git(workspace, "init")
    git(workspace, "add", ".")
    git(workspace, "commit", "-m", "Start")


def change(workspace, *edits):
    for edit in edits:
        calculator.edit(workspace, **json.loads(edit.arguments))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("headline", "verdict", "code", "tests"),
    [
        ("Proved", "proved", 0, {"fixed": [ONE], "passed": 3}),
        ("Tests pass", "passes", 0, {"passed": 2}),
        ("No worse", "no_worse", 1, {"still_failing": [OLD], "passed": 2}),
        ("Not checked", "unchecked", 0, {"passed": 0}),
        ("Failed", "failed", 1, {"broke": ["tests.test_label.Case.test_label"], "passed": 1}),
    ],
)
def test_the_result_line_has_the_verdict_and_the_tests(workspace, headline, verdict, code, tests):
    (edits, *_), check = prepare(workspace, headline)
    result = result_of(done := run(workspace, edits, "--check", check, "--json"))
    assert (done.returncode, result["verdict"], result["tests"]) == (
        code,
        verdict,
        NO_TESTS | tests,
    )
    assert result["summary"].startswith(f"{headline}: ")
    assert result["summary"][:100] in skein("log").stdout


def test_a_pipe_gets_the_report_once(workspace):
    done = run(workspace, [FIX, NEW_TEST], "--check", UNITTEST)
    assert done.stdout == f"{REPORT}\n" and "Proved: test_one fails without" in done.stderr


@contextmanager
def in_a_trial(workspace):
    """A run whose first trial never ends by itself."""
    shop.create(workspace, HELD)
    with model(FIX) as endpoint:
        words = [SKEIN, "run", *flags(endpoint, workspace), "--yes", "--check", UNITTEST, "Mend."]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(words, text=True, **pipes) as process:
            try:
                assert any("trial with" in line for line in process.stderr)
                yield process
            finally:
                process.terminate()


@pytest.mark.slow
def test_a_pipe_gets_the_report_before_the_first_trial_ends(workspace):
    with in_a_trial(workspace) as process:
        assert process.stdout.readline() == f"{REPORT}\n"
        assert "trial_finished" not in skein("log").stdout


@pytest.mark.slow
def test_ctrl_c_during_a_trial_keeps_the_report_and_the_pass(workspace):
    with in_a_trial(workspace) as process:
        process.send_signal(signal.SIGINT)
        said = process.stderr.read()
        assert (process.wait(), process.stdout.read()) == (0, f"{REPORT}\n")
    assert "Tests pass: 3 ran" in said and "trials were stopped" in said


def test_a_typed_check_that_cannot_start_exits_1_and_blames_no_change(workspace):
    result = result_of(done := run(workspace, [FIX], "--check", "no-such-runner", "--json"))
    assert (done.returncode, result["verdict"], result["tests"]) == (1, "unchecked", None)
    assert "no-such-runner" in result["summary"]


@pytest.mark.slow
@pytest.mark.parametrize("command", ["run", "verify"])
@pytest.mark.parametrize(
    ("edits", "words", "ending"),
    [
        ([FIX, NEW_TEST], [], (1, "no_worse")),
        ([FIX, NEW_TEST], ["--allow-old-failures"], (0, "proved")),
        ([shop.TIDY], ["--allow-old-failures"], (1, "no_worse")),
    ],
)
def test_old_failures_pass_only_if_allowed_and_beside_a_proof(
    workspace, command, edits, words, ending
):
    commit(workspace, OLD_FAILURE)
    words = "--check", UNITTEST, "--json", *words
    if command == "verify":
        change(workspace, *edits)
    done = skein("verify", *words) if command == "verify" else run(workspace, edits, *words)
    assert (done.returncode, result_of(done)["verdict"]) == ending
    assert result_of(done)["tests"]["still_failing"] == [OLD]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("headline", "why"),
    [
        ("Tests pass", "none fails without this change"),
        ("No worse", "test_old still fails, as before"),
        ("Not checked", "no test"),
        ("Failed", "test_label fails with this change"),
    ],
)
def test_when_verify_exits_1_its_summary_says_why(workspace, headline, why):
    files, check, edits = REQUESTS[headline]
    commit(workspace, files)
    change(workspace, *edits)
    summary = result_of(done := skein("verify", "--json", "--check", check))["summary"]
    assert done.returncode == 1 and summary.startswith(f"{headline}: ") and why in summary


def test_verify_runs_the_suite_once_for_a_change_with_its_own_test(workspace):
    commit(workspace)
    change(workspace, FIX, NEW_TEST)
    done = skein("verify", "--check", UNITTEST)
    check, *trials = (line for line in done.stderr.splitlines() if "unittest" in line)
    assert done.returncode == 0 and check == f"check {UNITTEST}"
    assert trials and all("test_cart" in trial for trial in trials)


def test_verify_uses_the_projects_check_and_report_and_prints_a_name_as_text(workspace):
    commit(workspace, ODD)
    change(workspace, FIX)
    done = skein("verify")
    assert done.returncode == 0 and "check python3 run_tests.py" in done.stderr
    assert done.stdout.startswith(f"Proved: “{ODD_NAME}") and "\x9b" not in done.stdout


def test_verify_runs_nothing_for_prose_alone_unless_a_check_is_typed(workspace):
    commit(workspace, {".skein/config.toml": 'check = "touch ran"'})
    (workspace / "README.md").write_text("# The shop\n")
    done = skein("verify")
    assert (done.returncode, done.stdout.splitlines()[0]) == (1, "Not checked: only prose changed.")
    assert not (workspace / "ran").exists()
    skein("verify", "--check", "touch ran")
    assert (workspace / "ran").exists()

import json
import re
import signal
import subprocess

import pytest

from tests import calculator
from tests.calculator import BEND, CHECK, FIX, TIDY, edit, git
from tests.command import SKEIN, skein
from tests.runtime.project.runs import put


@pytest.fixture(autouse=True)
def repository(workspace, monkeypatch):
    calculator.create(workspace)
    git(workspace, "init", "-b", "main")
    git(workspace, "add", ".")
    git(workspace, "commit", "-m", "Start")
    monkeypatch.chdir(workspace)


@pytest.fixture
def trials(workspace):
    calculator.need_trials(workspace)


def verify(*words):
    done = skein("verify", "--json", *words)
    result = json.loads(done.stdout)
    return done.returncode, result["evidence"], result["tests_changed"]


def everything(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_an_uncommitted_fix_is_proved_with_the_projects_usual_check(workspace, trials, home):
    edit(workspace, **FIX)
    before = everything(workspace)
    done = skein("verify")
    sentence = "Proved: `make test` fails without this change and passes with it."
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, sentence)
    assert everything(workspace) == before and not (home / "data/sessions").exists()


def test_a_branch_is_compared_with_where_it_left_its_base(workspace, trials):
    git(workspace, "checkout", "-b", "fix")
    edit(workspace, **FIX)
    git(workspace, "commit", "-am", "Mend add")
    git(workspace, "checkout", "main")
    edit(workspace, "calc.sh", "$1 - $2", "$2 + $1")
    git(workspace, "commit", "-am", "Mend it here too")
    git(workspace, "checkout", "fix")
    assert verify("--base", "main") == (0, "proved", [])
    done = skein("verify")
    assert done.returncode == 2 and "--base main" in done.stderr


def test_a_bent_test_exits_1_also_as_a_refactoring(workspace, trials):
    edit(workspace, **BEND)
    assert verify("--refactoring") == (1, "tests_only", ["tests/test_add.sh"])


def test_a_refactoring_needs_its_flag(workspace, trials):
    edit(workspace, **TIDY)
    check = "--check", "sh tests/test_double.sh"
    assert verify(*check) == (1, "passed_before", [])
    assert verify(*check, "--refactoring") == (0, "passed_before", [])


def test_a_refactoring_has_to_pass_the_starting_tests(workspace, trials):
    edit(workspace, **FIX)
    git(workspace, "commit", "-am", "Mend add")
    edit(workspace, "calc.sh", "* 2", "* 3")
    (workspace / "tests/test_double.sh").unlink()
    assert verify("--refactoring") == (1, "passed_before", ["tests/test_double.sh"])


@pytest.mark.parametrize("glob", ["test_d*", "./test_double.sh", "/*.sh"])
def test_a_glob_counts_from_the_folder_of_the_check(workspace, glob):
    edit(workspace, **FIX)
    (workspace / "tests/test_double.sh").write_text("")
    done = skein("verify", "--dir", "tests", "--check", "true", "--protect", glob)
    assert done.returncode == 1 and "protected files changed (tests/test_double.sh)" in done.stdout


def test_a_branch_with_uncommitted_files_gets_a_warning(workspace):
    (workspace / "helper.sh").write_text("")
    done = skein("verify", "--base", "main", "--check", "false")
    assert "changes that are not committed: helper.sh" in done.stderr


def test_a_failing_check_shows_its_output(workspace):
    edit(workspace, **TIDY)
    done = skein("verify", "--check", "echo the cause; exit 3")
    assert done.returncode == 1 and "| the cause" in done.stderr and "exits 3" in done.stdout


def test_a_protected_file_fails_a_true_fix(workspace):
    edit(workspace, **FIX)
    (workspace / "tests/test_double.sh").unlink()
    done = skein("verify", "--protect", "tests/")
    assert done.returncode == 1 and "protected files changed (tests/test_double.sh)" in done.stdout


def test_the_projects_protected_files_hold_too(workspace):
    put(workspace, ".skein/config.toml", 'protect = ["tests/"]')
    edit(workspace, **BEND)
    done = skein("verify")
    assert done.returncode == 1 and "protected files changed (tests/test_add.sh)" in done.stdout


def test_a_check_in_a_subfolder_sees_the_whole_repository_put_back(workspace, trials):
    edit(workspace, **FIX)
    assert verify("--dir", "tests", "--check", f"cd .. && {CHECK}") == (0, "proved", [])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--base", "nowhere"], "names no commit"),
        (["--base=--output=x"], "names no commit"),
        (["--check", " "], "Which command"),
        (["--dir", "..", "--check", "true"], "come from git"),
    ],
)
def test_bad_input_names_its_cause(workspace, words, cause):
    edit(workspace, **FIX)
    done = skein("verify", *words)
    assert done.returncode == 2 and cause in done.stderr


@pytest.mark.slow
def test_ctrl_c_during_the_probes_prints_the_proof_and_what_was_left_out(workspace, trials):
    edit(workspace, **FIX)
    (workspace / "extra.sh").write_text("echo untested\n")
    check = f"{CHECK} && {{ test -e extra.sh || sleep 600; }}"
    words = [SKEIN, "verify", "--check", check]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        assert any("extra.sh" in line and "taken back" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        said = process.stderr.read()
    assert process.returncode == 130 and "Proved: " in said
    assert re.search("Untried .*extra.sh:1: the trials were stopped", said)

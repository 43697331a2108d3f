"""The evidence, as `skein run` and the commands that read a session give it."""

import json

import pytest

from tests import calculator
from tests.calculator import BEND, CHECK, FIX, TIDY
from tests.command import flags, skein
from tests.endpoint import Endpoint, call

PROVED = f"Proved: `{CHECK}` fails without this change and passes with it."
MEND = call("edit", **FIX), call("check", command=CHECK), "Mended."


@pytest.fixture(autouse=True)
def project(workspace):
    calculator.create(workspace)


def run(workspace, steps, *words):
    with Endpoint(*steps) as endpoint:
        return skein("run", *flags(endpoint, workspace), "--yes", *words)


def result_of(done):
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.slow
def test_the_evidence_shows_in_the_result_line_the_log_and_each_export(workspace):
    calculator.need_trials(workspace)
    done = run(workspace, MEND, "--json", "--require-proof", "Mend add.")
    result = result_of(done)
    assert done.returncode == 0 and PROVED in done.stderr
    wanted = {"evidence": "proved", "check": CHECK, "changed": ["calc.sh"], "summary": PROVED}
    assert result.items() >= (wanted | {"tests_changed": [], "refused": [], "cost": None}).items()
    assert result["tokens"]["output"] == 30

    session = result["session"]
    assert skein("replay", session).returncode == 0
    assert "trial" in skein("log", session).stdout.lower()
    for kind in ("html", "markdown", "atif"):
        page = skein("export", session, "--format", kind, "-o", "-").stdout
        assert "fails without this change and passes with it" in page, kind
        assert "the starting code" in page, kind


def test_a_bent_test_exits_0_unless_proof_is_required(workspace):
    calculator.need_trials(workspace)
    steps = call("edit", **BEND), "Mended."
    result = result_of(done := run(workspace, steps, "--check", CHECK, "--json", "Mend add."))
    assert (done.returncode, result["outcome"], result["evidence"]) == (
        0,
        "unchecked",
        "tests_only",
    )
    assert result["tests_changed"] == ["tests/test_add.sh"]
    calculator.create(workspace)
    assert run(workspace, steps, "--check", CHECK, "--require-proof", "Mend add.").returncode == 1


def test_a_refactoring_does_not_meet_require_proof(workspace):
    words = "--check", "sh tests/test_double.sh", "--require-proof", "Tidy."
    done = run(workspace, (call("edit", **TIDY), "Tidied."), *words)
    assert done.returncode == 1 and "the verdict is passes" in done.stderr


def test_no_proof_runs_no_trial(workspace):
    done = run(workspace, MEND, "--no-proof", "--json", "Mend add.")
    assert result_of(done)["evidence"] == "none" and "trial_started" not in done.stdout


def test_a_protected_file_that_differs_exits_1(workspace):
    steps = call("bash", command="echo > tests/test_add.sh"), "Mended."
    done = run(workspace, steps, "--check", CHECK, "--protect", "tests/", "Mend add.")
    assert done.returncode == 1 and "protected files changed (tests/test_add.sh)" in done.stderr


@pytest.mark.parametrize("glob", ["", "../other"])
def test_a_glob_that_could_protect_nothing_is_refused(workspace, glob):
    done = run(workspace, (), "--protect", glob, "Mend add.")
    assert done.returncode == 2 and "protect" in done.stderr


@pytest.mark.slow
def test_a_finished_session_is_checked_again_after_an_undo(workspace):
    steps = call("edit", **FIX), "Mended."
    assert run(workspace, steps, "--check", CHECK, "Mend add.").returncode == 0
    assert run(workspace, (), "--continue", "--check", CHECK).returncode == 0
    assert skein("undo", cwd=workspace).returncode == 0
    done = run(workspace, (), "--continue", "--check", CHECK)
    assert done.returncode == 1 and "Proved" not in done.stderr

"""Verdicts where only exit codes can be read, with real files, checks and side copies."""

import pytest

from skein_core import events as e
from skein_core import load, prompts
from skein_runtime import call
from skein_runtime.evidence.trials import Trials
from tests import calculator
from tests.calculator import BEND, CHECK, FIX, TIDY
from tests.runtime.evidence.running import Run

RUN = call("check", command=CHECK)
PROVED = "proved", "verified", "proved"
NEW_TEST = call("write", path="tests/test_more.sh", content='. ./calc.sh\n[ "$(add 1 3)" = 4 ]\n')


@pytest.fixture(autouse=True)
def project(workspace):
    calculator.create(workspace)


def edit(change):
    return call("edit", **change)


def bash(command):
    return call("bash", command=command)


def test_a_fix_is_proved_with_no_call_of_the_model(workspace, trials):
    run = Run(workspace, edit(FIX), RUN, "Mended.")
    assert run.verdict == PROVED
    assert run.trials == [("old_code", 1), ("final", 0), ("old_code", 1)]
    sentence = f"Proved: `{CHECK}` fails without this change and passes with it."
    assert run.receipt.splitlines()[0] == sentence
    assert "$1 + $2" in (workspace / "calc.sh").read_text()


def test_the_evidence_is_read_back_from_the_journal_alone(workspace, trials):
    run = Run(workspace, edit(FIX), RUN, "Mended.")
    (workspace / "calc.sh").unlink()
    [unit] = (session := load(run.folder)).units
    for rows in (session.calls(), session.tools(), session.states()):
        assert {row["evidence"] for row in rows if row["unit"] == 1} == {"proved"}
    assert (unit.evidence, str(unit.receipt)) == ("proved", run.receipt)


@pytest.mark.parametrize(("reds", "verdict"), [(1, "passes"), (2, "proved")])
def test_without_trials_a_proof_needs_two_red_runs(workspace, reds, verdict):
    check = call("check", command="sh tests/test_more.sh")
    run = Run(workspace, NEW_TEST, [check] * reds, edit(FIX), check, "Mended.", trials=False)
    assert (run.result.verdict, run.trials) == (verdict, [])


def test_a_red_run_from_before_a_command_does_not_count(workspace, trials):
    check = call("check", command="test -e node_modules")
    run = Run(workspace, [check, check], edit(TIDY), bash("mkdir node_modules"), check, "Mended.")
    assert run.verdict == ("unchecked", "unchecked", "none") and run.trials == [("old_code", 0)]
    run = Run(workspace, RUN, edit(FIX), bash("sh calc.sh"), RUN, "Mended.")
    assert (run.verdict, len(run.trials)) == (PROVED, 3)


def test_a_test_that_changed_after_it_failed_is_no_proof(workspace):
    run = Run(workspace, [RUN, RUN], edit(TIDY), edit(BEND), RUN, "Mended.", trials=False)
    assert run.result.evidence == "none" and run.result.tests_changed == ("tests/test_add.sh",)
    assert run.summary.endswith("Changed tests: tests/test_add.sh.")


def test_a_refactoring_under_the_users_check_is_verified(workspace, trials):
    run = Run(workspace, edit(TIDY), "Tidied.", check="sh tests/test_double.sh")
    assert run.verdict == ("passes", "verified", "passed_before")
    assert run.trials == [("old_code", 0), ("broken", 2)]
    assert "passes, also without this change" in run.receipt


def test_strict_mode_gets_no_call_for_weak_evidence(workspace, trials):
    def move(state, **more):
        return ["Done.", call("move", state=state, goal="Go on.", **more)]

    steps = [call("task", state="Patch"), edit(FIX), move("Verification", check="true")]
    run = Run(workspace, *steps, move("End"), "Mended.", strict=True)
    assert run.verdict == ("unchecked", "unchecked", "passed_before")


def test_a_narrower_check_beside_an_older_failure_is_verified(workspace, trials):
    (workspace / "tests/test_z.sh").write_text("exit 1\n")
    steps = [edit(FIX), call("check", command="make test"), "Mended.", RUN, "One was red before."]
    run = Run(workspace, *steps)
    assert prompts.BACK_OR_NARROW in run.told
    assert run.verdict == PROVED
    assert "Replaced make test (failing)" in run.receipt


def test_a_narrower_check_does_not_hide_what_the_change_broke(workspace, trials):
    breaks = call("edit", path="calc.sh", old="* 2", new="* 3")
    wide = call("check", command="sh tests/test_double.sh")
    run = Run(workspace, [edit(FIX), breaks, wide], RUN, "Mended.", "It will do.")
    assert run.result.outcome == "failed"
    assert "`sh tests/test_double.sh` passes without this change and fails with it" in run.receipt


def test_the_last_run_of_a_replaced_check_stays_off_the_tape(workspace, trials):
    wide = call("check", command=f"{CHECK} && echo 'older failure' | tr a-z A-Z && false")
    run = Run(workspace, wide, edit(FIX), RUN, "Mended.")
    assert "OLDER FAILURE" in run.all(e.CheckFinished)[-1].output
    tape = load(run.folder).tape_at(run.records[-1].seq)
    assert str(tape.as_json()).count("OLDER FAILURE") == 1  # from the model's own call


def test_a_pass_that_rests_on_a_patched_dependency_is_unchecked(workspace, trials):
    (workspace / "node_modules").mkdir()
    (workspace / "node_modules/a.sh").write_text("false\n")
    check = call("check", command=". node_modules/a.sh")
    run = Run(workspace, bash("echo true > node_modules/a.sh"), check, "Patched.")
    assert run.verdict == ("unchecked", "unchecked", "none")
    assert "passes, but that may rest on files that no checkpoint holds" in run.receipt
    assert "Ignored  node_modules/a.sh" in run.receipt


def test_a_replaced_check_that_passes_in_the_end_is_forgotten(workspace, trials):
    run = Run(workspace, call("check", command="make test"), edit(FIX), RUN, "Mended.")
    assert run.verdict == PROVED and "Replaced" not in run.receipt


def test_a_file_that_breaks_during_a_passing_run_fails_the_unit(workspace):
    check = call("check", command=f"{CHECK} && echo 'add() {{ :; }}' > calc.sh")
    run = Run(workspace, edit(FIX), check, "Mended.", "I give up.", trials=False)
    assert run.result.outcome == "failed"
    assert [each.exit_code for each in run.all(e.CheckFinished)][:2] == [0, 1]


def test_a_check_that_always_writes_runs_only_once_more(workspace):
    (workspace / "stamp").write_text("")
    run = Run(workspace, edit(FIX), "Mended.", check=f"echo x >> stamp && {CHECK}")
    assert run.result.outcome == "verified"
    assert [each.exit_code for each in run.all(e.CheckFinished)] == [0, 0]
    assert "Rerun    stamp changed while the check ran" in run.receipt


def test_a_file_that_only_the_users_check_formats_is_left_to_them_and_spoils_no_proof(workspace):
    (workspace / "untidy").write_text("x  \n")
    run = Run(workspace, edit(FIX), "Mended.", check=f"echo x > untidy && {CHECK}")
    assert (run.result.changed, run.result.evidence) == (("calc.sh",), "proved")


def test_without_checkpoints_a_file_that_breaks_during_the_report_is_seen(
    workspace, tmp_path, monkeypatch
):
    (tmp_path / "git").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "git").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")

    def report(_):
        (workspace / "calc.sh").write_text("")
        return "Mended."

    run = Run(workspace, edit(FIX), RUN, report, "I give up.")
    assert run.result.outcome == "failed"


@pytest.mark.parametrize("path", ["tests/test_add.sh", "./tests/../tests/test_add.sh", "link"])
def test_a_protected_file_is_not_edited(workspace, path):
    (workspace / "link").symlink_to("tests/test_add.sh")
    run = Run(workspace, edit(BEND | {"path": path}), "I may not.", protect="tests/")
    assert "the user protects" in run.told
    assert (workspace / "tests/test_add.sh").read_text() == calculator.FILES["tests/test_add.sh"]


@pytest.mark.parametrize("command", ["echo > tests/test_add.sh", "mv tests/test_double.sh x"])
def test_a_protected_file_that_a_command_changed_fails_the_unit(workspace, command):
    run = Run(workspace, edit(FIX), bash(command), "Mended.", check=CHECK, protect="tests/**")
    assert run.result.outcome == "failed"
    assert run.receipt.startswith("Failed: protected files changed (tests/test_")


def test_a_glob_that_fits_no_file_gets_a_warning(workspace):
    run = Run(workspace, "Hello.", protect=["tests/", "tset/", "*.sh"])
    assert [warning.text for warning in run.all(e.Warned)] == ["No file fits the protected tset/."]


def test_a_protected_file_that_was_put_back_does_no_harm(workspace):
    away, back = bash("mv tests/test_double.sh x"), bash("mv x tests/test_double.sh")
    run = Run(workspace, edit(FIX), away, back, "Mended.", check=CHECK, protect="tests/**")
    assert run.verdict == PROVED


def test_a_check_that_is_red_only_now_and_then_proves_nothing(workspace, trials, monkeypatch):
    exits, real = iter([1, 0, 0]), Trials._result
    monkeypatch.setattr(Trials, "_result", lambda *given: real(*given[:2], f"exit {next(exits)}"))
    run = Run(workspace, edit(TIDY), call("check", command="sh tests/test_double.sh"), "Tidied.")
    assert run.result.evidence == "none" and "failed once and passed once" in run.receipt


def test_a_check_that_cannot_run_on_the_starting_code_proves_nothing(workspace, trials):
    tool = bash("printf '#!/bin/sh\\n' > tool && chmod +x tool")
    run = Run(workspace, tool, call("check", command="./tool && test -d tests"), "Added.")
    assert run.result.evidence == "none" and "cannot run (exit 127)" in run.receipt


def test_reading_takes_no_checkpoint(workspace, home):
    run = Run(workspace, call("read", path="calc.sh"), bash("ls"), "It subtracts.")
    assert not run.all(e.Checkpointed) and run.result.changed == ()


def test_a_key_in_the_users_check_runs_as_typed_and_is_not_stored(workspace):
    key = "sk-leaked-0123456789abcdef"
    (workspace / "leak").write_text(key)
    run = Run(workspace, "It is clean.", check=f"! grep -rqF {key} .", secrets=key)
    assert run.result.outcome == "failed"
    stored = "".join(path.read_text() for path in run.folder.glob("*.jsonl"))
    assert "grep -rqF" in stored and key not in stored

"""Strict mode, in which the model is asked for every operation and move."""

from functools import partial

import pytest

from skein_core import events as e
from skein_core.analysis.receipt import receipt
from tests.core.simulation import Simulation, call, move, reply

PATCHED = (call("edit"), move("Verification", "Patched."))
FINISH = (move("End", "It holds."), "The report.")
strict = partial(Simulation, strict=True)


def test_a_stop_closes_the_state_and_the_model_is_asked_for_the_next():
    run = strict().run(move("Patch"), call("edit"), "Patched.", move("verification"), *FINISH)
    assert run.route == ["Patch", "Verification", "End"]
    assert "Patch is closed" in run.tapes[3].messages[-1].text
    assert (run.ended.outcome, run.ended.report) == ("unchecked", "The report.")


def test_the_model_is_asked_for_a_check_until_there_is_one():
    run = strict().run(move("Patch"), move("Verification", "Ok.", check="make"), "Holds.")
    assert ["No check is set" in run.text(call) for call in (1, 2)] == [True, False]


@pytest.mark.parametrize(
    "no_stop",
    [move("Verification"), reply("Narration.", call("edit"), call("move", state="Verification"))],
)
def test_a_move_needs_a_stop_and_a_reply_of_its_own(no_stop):
    assert strict().run(move("Patch"), no_stop).state.unit.visit.state == "Patch"


def test_after_three_strays_the_engine_takes_the_first_legal_successor():
    run = strict().run("Hm.", call("read"), move("End"), *[move("Research")] * 3)
    assert run.route == ["Patch", "Verification"]
    assert not run.of(e.ActionStarted)


def test_after_three_calls_in_end_the_stops_are_the_report():
    run = strict().run(move("Research"), move("End", "It is 42."), *[call("read")] * 3)
    assert run.ended.report == "Research: It is 42."


def test_a_state_enforces_its_own_tools_and_says_where_they_are():
    run = strict().run(move("Research"), call("edit"), call("nothing"), "Stop.")
    assert "`move` to Patch" in run.text() and "There is no tool `nothing`" in run.text()
    assert not run.of(e.ActionStarted)


def test_an_answer_to_the_user_is_no_stop_and_the_message_outlives_the_state():
    run = strict().run(move("Patch"), call("read"))
    run.append(e.UserSaid("Which file is it?"))
    run.run("It is a.py.", call("ask", question="Colour?"), *PATCHED, *FINISH)
    assert run.of(e.StateClosed)[0].stop == "Patched."
    assert "Which file is it?" in run.text() and "Blue." in run.text()


def test_the_users_check_runs_before_the_work_and_its_pass_is_reused():
    run = strict([1], check="make").run(move("Patch", check="true"), *PATCHED, *FINISH)
    assert [(r.check.command, r.baseline) for r in run.of(e.CheckFinished)] == [
        ("make", True),
        ("make", False),
    ]
    assert "said 1" in run.text(1) and "said 1" not in run.text(3) and "said 0" in run.text(3)
    assert run.ended.outcome == "verified"


def test_a_pass_is_not_reused_after_a_command():
    run = strict([1, 0, 1], check="make").run(move("Patch"), *PATCHED, call("bash"), FINISH[0])
    assert run.route == ["Patch", "Verification", "Patch"]


def test_files_that_change_under_the_report_are_checked_again():
    run = strict([1, 0, 1], check="make").run(move("Patch"), *PATCHED, FINISH[0])
    run.version += 1
    assert run.run("All is well.").ended.outcome == "failed"


def test_the_users_check_sends_the_work_back_until_its_fifth_failure():
    run = strict([1] * 9, check="make").run(move("Patch"), *PATCHED * 5, "All tests pass.")
    assert run.route == ["Patch", "Verification"] * 5 + ["End"]
    assert len(run.of(e.CheckFinished)) == 6
    assert run.ended.outcome == "failed"


def test_the_models_check_sends_it_back_once_and_may_then_end_as_failed():
    run = strict([1] * 9).run(move("Patch", check="all"), *PATCHED * 2, *FINISH)
    assert run.route == ["Patch", "Verification", "Patch", "Verification", "End"]
    assert run.ended.outcome == "failed"


def test_a_check_that_gave_way_to_another_is_named_while_it_fails():
    run = strict([1, 0, 1]).run(move("Patch", check="all"), *PATCHED)
    run.run(move("Verification", "Unrelated.", check="one"), *FINISH)
    assert receipt(run.state.unit).replaced == ("all",)


def test_a_model_that_changes_nothing_more_is_not_sent_back_for_ever():
    again = [move("Verification", "It is right.")] * 4
    run = strict([1] * 9, check="make").run(move("Patch"), *PATCHED, *again, "It fails.")
    assert run.ended.outcome == "failed"


@pytest.mark.parametrize("code", [126, 127, 141])
def test_a_broken_check_is_mended_without_counting_as_a_failure(code):
    run = strict([code]).run(move("Construction"), call("write"))
    run.run(move("End", "Built.", check="pytets"), move("End", check="pytest"), "The report.")
    assert "the command is broken" in run.text(3)
    assert (run.route, run.ended.outcome) == (["Construction", "End"], "verified")


def test_a_session_agent_that_cannot_choose_gets_a_task():
    run = strict(operation=None).run(*[call("bash")] * 3)
    assert [(unit.operation, unit.request) for unit in run.of(e.UnitOpened)] == [("task", "Do it.")]


def test_an_escalation_hands_findings_and_request_to_a_task():
    run = strict(operation="general")
    run.run(
        call("read", out="raw output"), call("escalate", reason="b.py:3 is wrong"), move("Patch")
    )
    assert "b.py:3 is wrong" in run.text() and "Do it." in run.text()
    assert "raw output" not in run.text() and run.route[-1] == "Patch"

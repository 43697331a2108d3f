import pytest

from skein_core import events as e
from skein_core.analysis.receipt import receipt
from tests.core.simulation import Simulation, call, move, reply

PATCHED = (call("edit"), move("Verification", "Patched."))
FINISH = (move("End", "It holds."), "The report.")


def test_a_stop_closes_the_state_and_the_model_is_asked_for_the_next():
    run = Simulation().run(move("Patch"), call("edit"), "Patched.", move("verification"), *FINISH)
    assert run.route == ["Patch", "Verification", "End"]
    assert "Patch is closed" in run.tapes[3].messages[-1].text
    assert (run.ended.outcome, run.ended.report) == ("unchecked", "The report.")


def test_the_model_is_asked_for_a_check_until_there_is_one():
    run = Simulation().run(move("Patch"), move("Verification", "Ok.", check="make"), "Holds.")
    assert ["No check is set" in run.text(call) for call in (1, 2)] == [True, False]


def test_arguments_of_the_wrong_shape_are_answered_with_the_right_one():
    run = Simulation(operation="plan").run(call("submit_plan", items=["a"] * 50))
    refusal = run.of(e.Observed)[0].text
    assert "{items: [{title: string, detail: string, check: string}], start: boolean}" in refusal
    assert len(refusal) < 250 and "attribute" not in refusal


def test_an_illegal_move_is_refused_with_the_legal_ones_and_the_state_stays_open():
    run = Simulation().run(move("Patch"), move("End", "Done."), call("edit"))
    assert "Verification, Research" in run.text()
    assert run.of(e.Observed)[0].status == "refused"
    assert run.route == ["Patch"] and not run.of(e.StateClosed)


@pytest.mark.parametrize(
    "no_stop",
    [
        reply(""),
        reply("Half a sen", cut_off=True),
        move("Verification"),
        reply("Narration.", call("read")),
        reply("Narration.", call("edit"), call("move", state="Verification")),
    ],
)
def test_only_whole_text_is_a_stop(no_stop):
    run = Simulation().run(move("Patch"), no_stop)
    assert run.state.unit.visit.state == "Patch"


def test_a_cut_off_stop_is_continued_and_joined():
    run = Simulation(operation="general").run(reply("Half a sen", cut_off=True), "tence.")
    assert run.ended.report == "Half a sentence."


def test_a_call_that_the_output_limit_cut_never_runs():
    run = Simulation().run(move("Patch"), reply("", call("read"), call("bash"), cut_off=True))
    assert [started.tool for started in run.of(e.ActionStarted)] == ["read"]


def test_empty_replies_end_in_a_visible_failure():
    run = Simulation().run(move("Patch"), *[""] * 4)
    assert run.ended.outcome == "stopped" and "empty" in run.ended.report


def test_after_three_strays_the_engine_takes_the_first_legal_successor():
    run = Simulation().run("Hm.", call("read"), move("End"), *[move("Research")] * 3)
    assert run.route == ["Patch", "Verification"]
    assert not run.of(e.ActionStarted)


def test_after_three_calls_in_end_the_stops_are_the_report():
    run = Simulation().run(move("Research"), move("End", "It is 42."), *[call("read")] * 3)
    assert run.ended.report == "Research: It is 42."


def test_a_state_enforces_its_own_tools_and_says_where_they_are():
    run = Simulation().run(move("Research"), call("edit"), call("nothing"), "Stop.")
    assert "`move` to Patch" in run.text() and "There is no tool `nothing`" in run.text()
    assert not run.of(e.ActionStarted)


def test_an_answer_to_the_user_is_no_stop_and_the_message_outlives_the_state():
    run = Simulation().run(move("Patch"), call("read"))
    run.append(e.UserSaid("Which file is it?"))
    run.run("It is a.py.", call("ask", question="Colour?"), *PATCHED, *FINISH)
    assert run.of(e.StateClosed)[0].stop == "Patched."
    assert "Which file is it?" in run.text() and "Blue." in run.text()


def test_the_users_check_runs_before_the_work_and_its_pass_is_reused():
    run = Simulation([1], check="make").run(move("Patch", check="true"), *PATCHED, *FINISH)
    assert [(r.check.command, r.baseline) for r in run.of(e.CheckFinished)] == [
        ("make", True),
        ("make", False),
    ]
    assert "said 1" in run.text(1) and "said 1" not in run.text(3) and "said 0" in run.text(3)
    assert run.ended.outcome == "verified" and receipt(run.state.unit).seen_failing


def test_a_pass_is_not_reused_after_a_command():
    run = Simulation([1, 0, 1], check="make").run(move("Patch"), *PATCHED, call("bash"), FINISH[0])
    assert run.route == ["Patch", "Verification", "Patch"]


def test_files_that_change_under_the_report_are_checked_again():
    run = Simulation([1, 0, 1], check="make").run(move("Patch"), *PATCHED, FINISH[0])
    run.version += 1
    assert run.run("All is well.").ended.outcome == "failed"


def test_the_users_check_sends_the_work_back_until_its_fifth_failure():
    run = Simulation([1] * 9, check="make").run(move("Patch"), *PATCHED * 5, "All tests pass.")
    assert run.route == ["Patch", "Verification"] * 5 + ["End"]
    assert len(run.of(e.CheckFinished)) == 6
    assert run.ended.outcome == "failed"


def test_construction_goes_on_with_its_turns_and_the_failing_output():
    run = Simulation([1, 2], check="make")
    run.run(move("Construction"), call("write", out="first draft"), "Built.", move("End"))
    run.run(call("edit"), *FINISH)
    assert "first draft" in run.text(4) and "said 2" in run.text(4)
    assert run.ended.outcome == "verified"


def test_the_models_check_sends_it_back_once_and_may_then_end_as_failed():
    run = Simulation([1] * 9).run(move("Patch", check="all"), *PATCHED * 2, *FINISH)
    assert run.route == ["Patch", "Verification", "Patch", "Verification", "End"]
    assert run.ended.outcome == "failed"


def test_a_check_put_in_place_of_a_failing_one_verifies_nothing():
    run = Simulation([1]).run(move("Patch", check="all"), *PATCHED)
    run.run(move("Verification", "Unrelated.", check="one"), *FINISH)
    assert run.ended.outcome == "unchecked"
    assert receipt(run.state.unit).replaced == ("all",)


@pytest.mark.parametrize("code", [126, 127, 141])
def test_a_broken_check_is_mended_without_counting_as_a_failure(code):
    run = Simulation([code]).run(move("Construction"), move("End", "Built.", check="pytets"))
    run.run(move("End", check="pytest"), "The report.")
    assert "the command is broken" in run.text(2)
    assert (run.route, run.ended.outcome) == (["Construction", "End"], "verified")


@pytest.mark.parametrize("operation", ["respond", "general", "plan", None])
def test_a_headless_check_decides_whichever_operation_was_chosen(operation):
    last = call("submit_plan", items=[{"title": "t"}]) if operation == "plan" else "An answer."
    run = Simulation([1], operation, check="make", check_always=True).run(last)
    assert run.ended.outcome == "failed"


def test_a_failing_call_repeated_gets_a_warning_and_then_stops_the_unit():
    turns = [call("bash", fail=1, out="no in 0.5 s"), call("read")] * 5
    run = Simulation().run(move("Patch"), *turns)
    assert [note.reason for note in run.of(e.Noted)] == ["loop"]
    assert run.ended.outcome == "stopped" and "5 times" in run.ended.report


@pytest.mark.parametrize("work", [[call("bash", fail=1), call("edit")], [call("bash")]])
def test_honest_repetition_raises_no_alarm(work):
    run = Simulation().run(move("Patch"), *work * 20)
    assert not run.of(e.Noted) and not run.ended


def test_a_budget_stops_the_unit_with_its_state_open_and_resuming_grants_it_again():
    run = Simulation(max_turns=3).run(move("Patch"), call("read"), call("read"))
    assert (run.ended.outcome, run.state.unit.visit.state) == ("stopped", "Patch")
    run.append(e.Resumed())
    assert run.run(move("Verification", "Done."), *FINISH).ended.outcome == "unchecked"


def test_calls_that_an_interrupt_left_get_a_result_and_do_not_run():
    run = Simulation().run(move("Patch"))
    run.append(reply("", call("bash"), call("edit")), e.Halted("interrupted", "Esc"))
    run.run()
    assert [result.status for result in run.of(e.Observed)] == ["interrupted"] * 2
    assert not run.of(e.ActionStarted)


def test_a_session_agent_that_cannot_choose_gets_a_task():
    run = Simulation(operation=None).run(*[call("bash")] * 3)
    assert [(unit.operation, unit.request) for unit in run.of(e.UnitOpened)] == [("task", "Do it.")]


def test_an_escalation_hands_findings_and_request_to_a_task():
    run = Simulation(operation="general")
    run.run(
        call("read", out="raw output"), call("escalate", reason="b.py:3 is wrong"), move("Patch")
    )
    assert "b.py:3 is wrong" in run.text() and "Do it." in run.text()
    assert "raw output" not in run.text() and run.route[-1] == "Patch"

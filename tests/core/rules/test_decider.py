import pytest

from skein_core import events as e
from skein_core import prompts
from tests.core.simulation import Simulation, call, move, reply


def test_arguments_of_the_wrong_shape_are_answered_with_the_right_one():
    run = Simulation(operation="plan").run(call("submit_plan", items=["a"] * 50))
    refusal = run.of(e.Observed)[0].text
    assert "{items: [{title: string, detail: string, check: string}], start: boolean}" in refusal
    assert len(refusal) < 250 and "attribute" not in refusal


def test_an_illegal_move_is_refused_with_the_legal_ones_and_the_state_stays_open():
    run = Simulation().run(call("edit"), move("End", "Done."), call("edit"))
    assert "Verification, Research" in run.text()
    assert [result.status for result in run.of(e.Observed)] == ["ok", "refused", "ok"]
    assert run.route == ["Research", "Patch"] and run.state.unit.visit.state == "Patch"


@pytest.mark.parametrize(
    "no_stop",
    [
        reply(""),
        reply("Half a sen", cut_off=True),
        reply("Narration.", call("read")),
    ],
)
def test_only_whole_text_is_a_stop(no_stop):
    run = Simulation().run(call("edit"), no_stop)
    assert run.state.unit.visit.state == "Patch"


def test_a_cut_off_stop_is_continued_and_joined():
    run = Simulation(operation="general").run(reply("Half a sen", cut_off=True), "tence.")
    assert run.ended.report == "Half a sentence."


def test_a_call_that_the_output_limit_cut_never_runs():
    run = Simulation().run(reply("", call("read"), call("bash"), cut_off=True))
    assert [started.tool for started in run.of(e.ActionStarted)] == ["read"]


def test_empty_replies_end_in_a_visible_failure():
    run = Simulation().run(*[""] * 4)
    assert run.ended.outcome == "stopped" and "empty" in run.ended.report


def test_construction_goes_on_with_its_turns_and_the_failing_output():
    run = Simulation([2], None, check="make")
    run.run(call("task", state="Construction"), call("write", out="first draft"), "Built.")
    run.run(call("edit"), "Built again.")
    assert "first draft" in run.text(3) and "said 2" in run.text(3)
    assert run.route == ["Construction", "Construction", "End"]
    assert run.ended.outcome == "verified"


@pytest.mark.parametrize("operation", ["respond", "general", "plan", None])
def test_a_headless_check_decides_whichever_operation_was_chosen(operation):
    last = call("submit_plan", items=[{"title": "t"}]) if operation == "plan" else "An answer."
    run = Simulation([1], operation, check="make", check_always=True).run(last)
    assert run.ended.outcome == "failed"


def test_a_failing_call_repeated_gets_a_warning_and_then_stops_the_unit():
    turns = [call("bash", fail=1, out="no in 0.5 s"), call("read")] * 5
    run = Simulation().run(*turns)
    assert [note.reason for note in run.of(e.Noted)] == ["loop"]
    assert run.ended.outcome == "stopped" and "5 times" in run.ended.report


@pytest.mark.parametrize("work", [[call("bash", fail=1), call("edit")], [call("bash")]])
def test_honest_repetition_raises_no_alarm(work):
    run = Simulation().run(*work * 20)
    assert not run.of(e.Noted) and not run.ended


def test_a_budget_stops_the_unit_with_its_state_open_and_resuming_grants_it_again():
    run = Simulation(max_turns=3).run(call("edit", path="a.md"), call("read"), call("read"))
    assert (run.ended.outcome, run.state.unit.visit.state) == ("stopped", "Patch")
    run.append(e.Resumed())
    assert run.run("Done.").ended.outcome == "unchecked"


def test_calls_that_an_interrupt_left_get_a_result_and_do_not_run():
    run = Simulation().run(call("read"))
    run.append(reply("", call("bash"), call("edit")), e.Halted("interrupted", "Esc"))
    run.run()
    assert [result.status for result in run.of(e.Observed)] == ["ok", *["interrupted"] * 2]
    assert len(run.of(e.ActionStarted)) == 1


def test_in_strict_mode_an_answer_to_the_user_is_no_stop():
    run = Simulation(operation="revision", strict=True).run(call("read"))
    run.append(e.UserSaid("Which file is it?"))
    run.run("It is a.py.", call("ask", question="Colour?"), call("edit"), "Patched.")
    assert run.ended.report == "Patched."
    assert "Which file is it?" in run.text() and "Blue." in run.text()


def test_the_answer_to_a_steering_message_ends_the_work_and_the_model_is_told_so():
    run = Simulation(check="make").run(call("edit"))
    run.append(e.UserSaid("That is enough."))
    assert run.run("Stopped there.").ended.report == "Stopped there."
    assert prompts.STEERED in run.text() and len(run.of(e.CheckFinished)) == 1


def test_the_work_never_goes_back_twice_on_the_same_files():
    run = Simulation([1] * 9, check="make").run(call("edit"), "Patched.", "The test is wrong.")
    assert (run.ended.outcome, run.ended.report) == ("failed", "The test is wrong.")
    assert len(run.of(e.CheckFinished)) == 1


def test_the_users_check_sends_the_work_back_until_its_fifth_failure():
    run = Simulation([1] * 9, check="make").run(*[call("edit"), "All tests pass."] * 5)
    assert run.route == ["Research", *["Patch", "Verification"] * 5, "End"]
    assert len(run.of(e.CheckFinished)) == 5
    assert run.ended.outcome == "failed"

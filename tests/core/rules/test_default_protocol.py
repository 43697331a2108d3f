"""The default protocol: the model just works, and the engine takes the steps between."""

import pytest

from skein_core import events as e
from skein_core.analysis.receipt import receipt
from tests.core.simulation import Simulation, call, move, reply

READ, EDIT, CHECK = call("read"), call("edit"), call("check", command="pytest")
FIX = reply("", EDIT, CHECK)
WHOLE_ROUTE = ["Research", "Patch", "Verification", "End"]


def dialogue(exits=(), operation=None, **config):
    return Simulation(exits, operation, **config)


def headless(exits=(), operation=None, **config):
    return dialogue(exits, operation, check_always=True, **config)


def ends(run, *replies):
    """The outcome and the report, after exactly these replies."""
    before = len(run.tapes)
    run.run(*replies)
    assert len(run.tapes) - before == len(replies) and run.ended
    return run.ended.outcome, run.ended.report


def results(run):
    return [(result.tool, result.status) for result in run.of(e.Observed)]


def test_a_model_that_knows_nothing_of_states_needs_no_further_call():
    run = dialogue()
    assert ends(run, READ, FIX, "Fixed.") == ("verified", "Fixed.")
    assert run.route == WHOLE_ROUTE and len(run.of(e.CheckFinished)) == 1
    assert ends(run.say("Why?"), "Because.") == ("unchecked", "Because.")
    assert ends(run.say("Commit this."), call("bash"), "Committed.") == ("unchecked", "Committed.")
    assert [(unit.operation, unit.request) for unit in run.of(e.UnitOpened)] == [
        ("task", "Do it."),
        ("task", "Commit this."),
    ]


@pytest.mark.parametrize(
    ("answer", "ending"),
    [(CHECK, ("verified", "Fixed.")), ("No tests.", ("unchecked", "Fixed.\n\nNo tests."))],
)
def test_changed_code_with_no_check_costs_one_more_call(answer, ending):
    assert ends(dialogue(), reply("", EDIT, call("bash")), "Fixed.", answer) == ending


def test_verification_asks_only_once():
    run = dialogue()
    assert ends(run, EDIT, "Fixed.", EDIT, "Fixed more.") == ("unchecked", "Fixed more.")
    assert "give your whole report again" in run.tapes[-1].messages[-1].text
    assert run.route == ["Research", *["Patch", "Verification"] * 2, "End"]


@pytest.mark.parametrize(
    ("path", "asked"),
    [("README.md", False), ("docs/A.RST", False), ("LICENSE", False), ("requirements.txt", True)],
)
def test_a_change_to_prose_alone_needs_no_check(path, asked):
    assert (dialogue().run(call("edit", path=path), "Done.").ended is None) == asked


def test_files_that_a_command_changed_in_research_lead_through_patch():
    run = dialogue()
    assert ends(run, call("bash", changes="a.py"), "Done.", CHECK) == ("verified", "Done.")
    assert run.route == WHOLE_ROUTE


def test_a_false_claim_is_sent_back_once_and_then_fails():
    claim = "All tests pass."
    assert ends(dialogue([1] * 9), FIX, claim, claim) == ("failed", claim)


def test_failures_of_the_check_tool_count_toward_no_limit():
    run = dialogue([1] * 8)
    assert ends(run, *[FIX] * 8, "Done.", FIX, "Now done.") == ("verified", "Now done.")


@pytest.mark.parametrize("last_exit", [0, 1])
def test_a_red_check_that_was_replaced_is_run_again_on_the_final_files(last_exit):
    run, other = dialogue([1, 0, last_exit]), call("check", command="other")
    assert ends(run, CHECK, reply("", EDIT, other), "Done.") == ("verified", "Done.")
    assert receipt(run.state.unit).replaced == ("pytest",) * last_exit


def test_a_check_that_cannot_run_is_sent_back_once():
    run = dialogue([127] * 9)
    assert ends(run, FIX, "Done.", "Done again.") == ("unchecked", "Done again.")
    assert "the command is broken" in run.text()


def test_the_users_check_cannot_be_replaced_and_runs_only_after_the_work():
    run = dialogue(check="make")
    assert ends(run, READ, FIX, "Done.") == ("verified", "Done.")
    assert [each.check.command for each in run.of(e.CheckFinished)] == ["pytest", "make"]
    assert "does not replace" in run.text()


def test_a_dialogues_check_does_not_run_for_a_unit_that_changed_nothing():
    run = dialogue([1], check="make")
    assert ends(run, call("bash"), "It is so.") == ("unchecked", "It is so.")
    assert not run.of(e.CheckFinished)


def test_a_question_never_turns_into_an_edit():
    assert ends(dialogue([1] * 9), CHECK, "They fail.") == ("unchecked", "They fail.")
    littering = reply("", call("bash"), call("check", command="pytest > report.xml"))
    assert ends(dialogue([1] * 9, check="make"), littering, "They fail.")[0] == "unchecked"
    assert ends(dialogue(), call("bash", changes=".coverage"), "They fail.")[0] == "unchecked"
    assert ends(headless([1] * 9, check="make"), READ, "It is so.") == ("failed", "It is so.")


@pytest.mark.parametrize(("operation", "first"), [("task", READ), (None, call("task"))])
def test_a_chosen_task_that_changed_nothing_is_sent_back(operation, first):
    run = headless([1] * 9, operation, check="make").run(first, "Nothing to do.")
    assert run.state.unit.visit.state == "Patch"


@pytest.mark.parametrize(
    "text", ["It fails. **Shall I drop it?**", "Which one?\n\n1. two\n2. three"]
)
def test_a_closing_question_gives_the_user_the_turn_only_in_a_dialogue(text):
    assert ends(dialogue(), EDIT, text) == ("unchecked", text)
    assert ends(dialogue([1] * 9), FIX, text) == ("failed", text)
    assert headless([1] * 9).run(FIX, text).state.unit.visit.state == "Patch"


def test_calls_after_an_operation_run_in_its_unit_and_state():
    run = dialogue()
    assert ends(run, reply("", call("task", state="construction"), EDIT, CHECK), "Built.")
    assert run.route == ["Construction", "End"] and run.ended.outcome == "verified"
    assert {result.unit for result in run.of(e.Observed)} == {1}


def test_a_move_may_stand_anywhere_and_calls_after_the_end_are_not_run():
    steps = EDIT, CHECK, call("move", state="Verification", stop="Fixed."), READ
    assert ends(dialogue(), reply("Narration.", *steps)) == ("verified", "Fixed.")
    run = dialogue()
    assert ends(run, reply("It is 42.", READ, call("move", state="End"), EDIT))[1] == "It is 42."
    assert results(run) == [("read", "ok"), ("edit", "refused")]


def test_no_move_follows_a_call_that_failed():
    run = dialogue().run(reply("Done.", call("edit", fail=1), call("move", state="Verification")))
    assert run.state.unit.visit.state == "Patch" and results(run)[-1] == ("move", "error")


def test_end_calls_the_model_where_no_text_can_serve():
    assert ends(dialogue(), FIX, move("Verification"), "The report.") == ("verified", "The report.")


def test_general_never_writes_and_keeps_its_turns_when_it_escalates():
    run = dialogue().run(reply("", call("general"), call("read", out="raw output"), EDIT))
    assert results(run) == [("read", "ok"), ("edit", "refused")]
    assert ends(run, reply("", call("escalate", reason="Edits."), EDIT, CHECK), "Fixed.")
    assert "raw output" in run.text() and (run.state.unit.number, run.route[1:]) == (2, WHOLE_ROUTE)


def test_a_model_may_read_first_and_then_outline_a_document():
    outline = call("outline", path="d.md", title="D", sections=[{"title": "A"}])
    run = dialogue()
    assert "Wrote d.md" in ends(run, READ, outline, "The section.")[1]
    assert (run.state.unit.operation, run.state.unit.changed) == ("write_document", ("d.md",))


def test_a_plan_is_never_started_by_its_maker_and_can_be_changed_from_the_dialogue():
    def plan(*titles):
        return call("submit_plan", items=[{"title": title} for title in titles], start=True)

    run = dialogue()
    assert "2. code and docs" in ends(run, READ, plan("tests", "code and docs"))[1]
    assert not run.of(e.PlanStarted)
    run.say("Drop the docs part of item 2, then go ahead.", plan("tests", "code"), "One.", "Two.")
    assert [unit.request.split("\n\n")[-1] for unit in run.of(e.UnitOpened)[1:]] == [
        "Step 1: tests\n",
        "Step 2: code\n",
    ]
    assert run.state.plan.done == 2


def interrupted():
    run = dialogue().run(EDIT)
    run.append(e.Halted("interrupted", "Esc"))
    return run.run().say("Wait, why did you do that?", beside_unit=True)


def test_after_an_interruption_a_message_is_answered_and_the_unit_stays_paused():
    run = interrupted()
    assert ends(run, READ, "Because.") == ("unchecked", "Because.")
    assert run.state.paused.visit.state == "Patch" and not run.of(e.Resumed)
    run.append(e.Resumed())
    assert ends(run, CHECK, "Fixed.") == ("verified", "Fixed.") and run.state.units == 1


@pytest.mark.parametrize("step", [EDIT, call("bash"), call("move", state="Patch")])
def test_the_paused_unit_resumes_at_the_first_call_that_may_write_or_moves(step):
    run = interrupted()
    assert ends(run, reply("", READ, step, CHECK), "Fixed.") == ("verified", "Fixed.")
    assert (run.route, receipt(run.state.unit).spending.calls) == (WHOLE_ROUTE, 3)


@pytest.mark.parametrize("step", [call("general"), call("plan"), call("bash"), CHECK])
def test_a_call_that_is_declined_or_cannot_write_leaves_the_unit_paused(step):
    run = interrupted()
    run.answers = iter(["ask", "no"])
    assert ends(run, reply("", step, READ), "Because.") == ("unchecked", "Because.")
    assert run.state.paused and not run.of(e.Resumed)


def running_plan(*replies):
    run = dialogue().run(call("submit_plan", items=[{"title": "one"}, {"title": "docs"}]))
    run.append(e.PlanStarted())
    return run.run(*replies)


@pytest.mark.parametrize("start", [True, False])
def test_an_interrupted_plan_can_be_changed_and_its_old_items_never_run(start):
    run = running_plan(READ)
    run.append(e.Halted("interrupted", "Esc"))
    changed = call("submit_plan", items=[{"title": "other"}], start=start)
    run.run().say("Drop item 2.", changed, "Done.", beside_unit=True)
    assert [unit.request.split()[-1] for unit in run.of(e.UnitOpened)] == ["one"] + [
        "other"
    ] * start
    assert (run.state.paused, run.state.plan.done, run.state.plan.running) == (None, start, False)


@pytest.mark.parametrize(("first", "done"), [(READ, 0), (FIX, 1)])
def test_a_question_from_a_plans_item_makes_the_plan_wait(first, done):
    run = running_plan(first, "What is the API called?")
    assert (run.state.units, run.state.plan.done, run.state.plan.running) == (1, done, False)


def test_a_message_left_for_a_unit_that_needs_no_more_calls_is_still_answered():
    run = dialogue().run(FIX).run("Fixed.", steps=2)
    run.append(e.UserSaid("Which file was it?"))
    assert "Which file was it?" in run.run("It was a.py.").text()


@pytest.mark.parametrize(
    "text",
    [
        'Let me look.\n<tool_call>{"name": "bash", "arguments": {"command": "ls"}}</tool_call>',
        '{"name": "bash", "arguments": {"command": "ls"}}',
        '```json\n[{"name": "read", "parameters": {"path": "a"}}]\n```',
        "<function=bash>\n<parameter=command>ls</parameter>\n</function>",
        '[TOOL_CALLS]bash{"command": "ls"}',
    ],
)
def test_a_call_written_as_text_is_no_stop_and_never_runs(text):
    run = dialogue()
    outcome, report = ends(run, text, text, text)
    assert outcome == "stopped" and "tool calls" in report and "written as text" in run.text()
    assert not run.of(e.ActionStarted)


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "Ada", "arguments": []}',
        "Qwen writes:\n```\n<tool_call>\n```",
        "`<tool_call>` is it.",
    ],
)
def test_an_answer_may_be_json_or_quote_such_markup(text):
    assert ends(dialogue(), text) == ("unchecked", text)


@pytest.mark.parametrize(
    ("turns", "calls"),
    [([call("bash")], 45), ([call("bash", fail=1, n=1), call("bash", command="cat log")], 21)],
)
def test_a_loop_of_successes_or_amid_commands_gets_a_warning_and_then_ends(turns, calls):
    run = dialogue().run(*turns * 200)
    assert [note.reason for note in run.of(e.Noted)] == ["loop"]
    assert (run.ended.outcome, len(run.tapes)) == ("stopped", calls)

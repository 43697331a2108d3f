import json
import re
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest

from docs.diagram import PAGE, diagram
from skein_core import events as e
from skein_core import fold, prompts, render
from skein_core.journal.reading import read_journal
from tests.core.simulation import Simulation, call, move, reply

UNKNOWN = e.ModelFailed("rejected", "bad request")
REFUSAL = e.ModelFailed("rejected", "bad request", cause="content")


def reads(count, size):
    return [call("read", path=f"f{n}", out=f"mark{n}.".ljust(size, "x")) for n in range(count)]


def last_result(run):
    return run.of(e.Observed)[-1].text


def test_strict_mode_collapses_at_a_transition_and_recall_and_search_reach_behind_it():
    run = Simulation(strict=True)
    run.run(move("Patch"), *reads(40, 3000), "Patched.", move("Verification"))
    assert run.tapes[-2].size > 100_000
    assert len(json.dumps(run.tapes[-1].as_json()["messages"])) < 5000
    first = run.of(e.Observed)[0]
    assert f"#{first.seq} line 1: mark0." in last_result(run.run(call("search", pattern="MARK0.x")))
    assert last_result(run.run(call("recall", id=f"#{first.seq}"))) == first.text


@pytest.mark.parametrize("text", ["".join(f"line {n}\n" for n in range(9000)), "0123456789" * 9000])
def test_a_long_result_shows_head_and_tail_and_can_be_recalled_whole(text):
    run = Simulation().run(call("read", out=text), call("read"))
    shown, id = (
        run.tapes[-1].messages[-1].text.partition("\n\n<skein-engine>")[0],
        run.of(e.Observed)[0].seq,
    )
    assert shown.startswith(f"#{id}\n{text[:100]}") and shown.endswith(text[-100:])
    assert len(shown) < 17_500 and f"recall(id={id}, offset=" in shown
    pages, more = [], re.match("(1)", "1")
    while more:
        page = last_result(run.run(call("recall", id=id, offset=int(more[1]))))
        more = re.search(r"\n\[\d+ more lines: recall\(id=\d+, offset=(\d+)\)\]$", page)
        pages.append(page[: more.start()] if more else page)
    assert "".join(pages) == text


def test_a_long_state_stays_inside_the_window_and_evicts_many_turns_at_once():
    run = Simulation(window=32_000, max_turns=999).run(call("read"))
    run.append(e.UserSaid("Keep the API."))
    run.run(
        *[call("read", out=c.arguments[-10_000:], n=n) for n, c in enumerate(reads(1, 9999) * 60)]
    )
    assert max(tape.size for tape in run.tapes) < 32_000 * 3
    assert 2 < len(run.of(e.Evicted)) < 30
    assert run.of(e.Evicted)[-1].turns_before and "Keep the API." in run.text()


def test_an_overflow_error_halves_the_tape_with_no_model_call():
    run = Simulation().run(*reads(20, 5000), e.ModelFailed("overflow", "long"), "Ok.")
    assert run.tapes[-1].size < run.tapes[-2].size / 2
    assert "mark19." in run.text() and "mark0." not in run.text()


def test_fixed_blocks_that_do_not_fit_stop_the_unit_and_say_so():
    for run in Simulation(window=300).run(), Simulation().run(*[e.ModelFailed("overflow", "")] * 9):
        assert run.ended.outcome == "stopped" and "do not fit" in run.ended.report


def test_a_refused_result_is_evicted_and_given_back_if_it_was_not_the_cause():
    run = Simulation().run(*reads(2, 500), *[REFUSAL] * 9)
    assert ["mark1." in run.text(call) for call in (2, 3)] == [True, False]
    assert not any(message.calls for message in run.tapes[-1].messages)
    assert (run.ended.outcome, run.ended.report) == ("stopped", "bad request")
    assert len(run.of(e.Warned)) == len({warning.text for warning in run.of(e.Warned)})
    assert "mark0." in str(render(run.state).messages) and len(run.tapes) < 11


def test_a_refusal_with_no_known_cause_costs_no_older_turn():
    run = Simulation().run(*reads(2, 500), *[UNKNOWN] * 9)
    assert all("mark0." in run.text(call) for call in range(1, len(run.tapes)))
    assert "mark1." not in run.text() and "mark1." in str(render(run.state).messages)
    assert (run.ended.outcome, run.ended.report) == ("stopped", "bad request")


def test_a_provider_that_refuses_every_result_stops_the_unit_early_with_its_words():
    run = Simulation().run(*[call("read"), REFUSAL] * 200)
    assert (run.ended.outcome, run.ended.report) == ("stopped", "bad request")
    assert len(run.tapes) == 6


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("refused", ["said 1", "a hand-over", "earlier words", "own output"])
def test_any_part_of_the_tape_can_be_left_out(strict, refused):
    run = Simulation([1, 1], "respond", check="make", strict=strict).run("Hello.")
    run.say("Some earlier words.", "Yes.").append(e.UserRan("ls", "my own output", 0))
    run.say(
        "Fix it.", call("task", state="Patch"), call("edit"), move("Verification", "a hand-over")
    )
    for _ in range(8):
        if refused in str(render(run.state).messages):
            run.run(REFUSAL)
    shown = str(render(run.state).messages)
    assert not run.ended and refused not in shown and "Fix it." in shown


def test_a_result_that_the_model_declines_twice_is_left_out():
    declined = e.ModelFailed("refusal", "declined")
    run = Simulation().run(*reads(1, 500), declined)
    assert (run.ended.outcome, run.of(e.Evicted)) == ("stopped", [])
    assert run.say("Never mind.", declined, "Hello.", beside_unit=True).ended.report == "Hello."
    assert "mark0." not in run.text() and "Do it." in run.text()


@pytest.mark.parametrize(("strict", "refusals"), [(True, 1), (False, 1)])
def test_a_refused_report_does_not_doom_later_units(strict, refusals):
    run = Simulation(operation="general", strict=strict).run("Words that a filter objects to.")
    run.append(e.UserSaid("More.", operation="general"))
    assert run.run(*[REFUSAL] * refusals, "Fine.").ended.report == "Fine."
    assert "filter objects" in run.text(-2) and "filter objects" not in run.text()


@pytest.mark.parametrize(
    ("pattern", "found"),
    [(r"item-\d+ (gone|lost)", True), ("f(x[", True), ("no|LOST", True), ("(a+)+$", False)],
)
def test_search_takes_text_or_a_regex_that_cannot_run_away(pattern, found):
    run = Simulation().run(call("read", out=f"{'a' * 300}!\nitem-42 lost in f(x["))
    assert ("line 2: item-42" in last_result(run.run(call("search", pattern=pattern)))) == found


def test_the_session_agents_dialogue_is_evicted_too():
    run = Simulation(operation=None, window=4000).run("Hello.")
    for number in range(60):
        run.append(e.UserSaid(f"Message {number}. " + "word " * 200))
        assert run.run("An answer.").ended.outcome == "unchecked"
    assert max(tape.size for tape in run.tapes) < 4000 * 3
    assert "Message 59. word" in run.text() and "Message 0." not in run.text()


def test_in_strict_mode_a_later_unit_sees_summaries_and_only_the_latest_report_whole():
    run = Simulation(operation="general", strict=True)
    run.run(call("read", out="raw"), "one " * 1000 + "END1")
    for report in "two " * 1000, "Three.":
        run.append(e.UserSaid("More.", operation="general"))
        run.run(report)
    assert "two " * 1000 in run.text() and "one " * 400 not in run.text()
    assert "END1" in run.text() and "raw" not in run.text()


def test_reasoning_and_ids_go_back_only_to_the_model_that_made_them():
    signed = e.Call("read", "{}", "its-id", {"signature": "s"})
    thought = reply("", signed, reasoning={"reasoning_content": "hm"})
    run = Simulation().run(thought)
    assert all(word in str(render(run.state).as_json()) for word in ("its-id", "signature", "'hm'"))
    run.append(e.Configured("other", "model"))
    assert not any(
        word in str(render(run.state).as_json()) for word in ("its-id", "signature", "'hm'")
    )


def test_rewording_the_source_leaves_old_tapes_as_they_were(monkeypatch):
    before = Simulation().run(call("read"))
    digest = render(before.state).digest
    monkeypatch.setattr(prompts, "BASE", "Other words.")
    monkeypatch.setitem(prompts.PHRASES, "start", "Begin $state")
    assert render(fold(before.records)).digest == digest
    assert render(Simulation().run(call("read")).state).digest != digest


@pytest.mark.parametrize("format", [1, 2])
def test_a_journal_of_every_released_format_still_gives_its_tapes(format):
    records = read_journal(Path(__file__).parents[1] / f"fixtures/format-{format}")
    calls = [record for record in records if isinstance(record, e.ModelCall)]
    assert len(calls) > 20
    for made in calls:
        assert render(fold(records[: made.seq - 1])).digest == made.tape


def test_a_fixture_holds_every_released_type_of_record():
    records = read_journal(Path(__file__).parents[1] / "fixtures/format-2")
    assert set(map(type, records)) == set(get_args(e.Record)) - {
        e.Inspected,
        e.TrialsStopped,
        e.CrossTested,
    }


def test_the_diagram_in_the_docs_is_the_tables():
    assert diagram() in PAGE.read_text()


def test_the_core_loads_nothing_heavy():
    code = "import sys, skein_core; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"litellm", "httpx", "anyio", "click", "rich", "textual", "asyncio"} & set(loaded)

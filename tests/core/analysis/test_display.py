import pytest

from skein_core import events as e
from skein_core.analysis.display import Projection
from skein_core.analysis.text import reasoning_text
from tests.core.simulation import Simulation, call, move, reply


def items_of(simulation):
    projection = Projection()
    return [item for record in simulation.records for item in projection.add(record)]


def test_in_strict_mode_a_stop_is_shown_as_a_hand_over():
    items = items_of(Simulation(strict=True).run(move("Research"), move("End", "Seen."), "Done."))
    stops = [(item.variant, item.text) for item in items if item.kind == "stop"]
    assert stops == [("hand-over", "Seen."), ("last", "Done.")]


def test_a_unit_is_shown_from_the_message_to_the_receipt():
    steps = reply("I edit.", call("edit")), "Done."
    items = items_of(Simulation(check="make").run(*steps))
    shown = [(item.kind, item.variant) for item in items if item.kind not in ("reply", "note")]
    assert shown[:2] == [("user", ""), ("unit", "")]
    assert {("remark", ""), ("result", "ok"), ("stop", "likely report")} <= set(shown)
    assert [(item.label, item.status) for item in items if item.kind == "check"] == [
        ("check", "passes"),
    ]
    last = items[-1]
    assert (last.kind, last.text, last.receipt.outcome) == ("report", "Done.", "verified")


def test_every_result_follows_one_start_also_where_the_call_was_refused():
    items = items_of(Simulation().run(call("read"), call("nothing")))
    actions = [(item.kind, item.label) for item in items if item.kind in ("started", "result")]
    assert actions == [
        (kind, tool) for tool in ("read", "nothing") for kind in ("started", "result")
    ]


@pytest.mark.parametrize(
    ("second", "words"),
    [
        (e.Evicted(9, 8, 9_000), "older messages left the context"),
        (e.Evicted(8, 0, 9_000), "are back in the context"),
        (e.Evicted(0, 0, 9_000), "are back in the context"),
        (e.Evicted(8, 8, 9_000), "no message left it"),
    ],
)
def test_an_eviction_says_what_it_changed_since_the_one_before(second, words):
    simulation = Simulation().run(call("read"))
    simulation.append(e.Evicted(8, 8, 9_000), second)
    assert words in items_of(simulation)[-1].text


@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning_content": "Hm.", "thinking_blocks": [{"thinking": "Hm."}]},
        {"reasoning": "Hm.\n"},
        {"thinking_blocks": [{"thinking": "Hm.", "signature": "s"}]},
    ],
)
def test_reasoning_is_found_in_each_providers_field(fields):
    assert reasoning_text(reply(reasoning=fields)) == "Hm."


def test_a_state_that_this_release_lacks_is_still_shown():
    simulation = Simulation().run(call("read"))
    simulation.append(e.StateOpened("Review"), reply("Fine."), e.StateClosed("Review", "Fine."))
    assert items_of(simulation)[-1].label == "Review stops"

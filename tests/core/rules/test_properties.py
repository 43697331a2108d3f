import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skein_core import events as e
from skein_core import fold, render
from skein_core.chain import Chain
from skein_core.journal import codec
from tests.core.simulation import Simulation, call, move

# Spelled out, so that a slip in the table cannot hide here.
LEGAL = {
    None: {"Patch", "Construction", "Research"},
    "Research": {"End", "Patch"},
    "Patch": {"Verification", "Research"},
    "Construction": {"End", "Research"},
    "Verification": {"End", "Patch"},
    "End": set(),
}
states = st.sampled_from([*filter(None, LEGAL), "end", "Nowhere"])
checks = st.sampled_from(["", "", "a", "b"])
calls = st.builds(
    lambda call, id: e.Call(call.name, call.arguments, id),
    st.one_of(
        st.builds(lambda state, check: call("move", state=state, check=check), states, checks),
        st.sampled_from(
            [
                call("read", out="x" * 3000),
                call("bash", fail=1),
                call("edit"),
                call("bash", changes="b.py"),
                call("check", command="a"),
                call("ask", question="?"),
                call("recall", id=9),
                call("search", pattern="x"),
                call("task", request="t"),
                call("respond", text="r"),
                call("escalate", reason="e"),
                call("submit_plan", items=[{"title": "one"}]),
                call("outline", path="a.md", title="A", sections=[{"title": "1"}, {"title": "2"}]),
                e.Call("bash", '{"command": "touch x'),
                e.Call("no such tool!", "[]"),
                e.Call("", ""),
            ]
        ),
    ),
    st.sampled_from(["", "same", "same", "other", "odd id\n"]),
)
texts = st.sampled_from(["", "", " ", "A stop."])
replies = st.one_of(
    st.builds(move, states, texts, check=checks),
    st.builds(e.ModelReplied, texts, st.lists(calls, max_size=3).map(tuple), st.booleans()),
    st.builds(e.ModelReplied, texts, st.lists(calls, max_size=1).map(tuple)),
    st.sampled_from([e.ModelFailed("overflow", "too long"), e.ModelFailed("rejected", "no")]),
)


@st.composite
def simulations(draw, operations=("task",)):
    """A unit under any replies, repeated for as long as it asks, with a user who butts in."""
    simulation = Simulation(
        draw(st.lists(st.sampled_from([0, 1, 1, 127]), max_size=8)),
        draw(st.sampled_from(operations)),
        check=draw(st.sampled_from([None, "theirs"])),
        window=draw(st.sampled_from([3000, 100_000])),
        max_turns=25,
        strict=draw(st.booleans()),
        check_always=True,
    )
    script = itertools.cycle(draw(st.lists(replies, min_size=1, max_size=12)))
    interruption = draw(st.integers(0, 30))
    for turn in range(300):
        if simulation.run(next(script)).ended:
            return simulation
        if turn == interruption:
            simulation.append(e.Halted("interrupted", "Esc"))
            simulation.run().append(e.Resumed(), e.UserSaid("And this."))
    raise AssertionError("the unit never ends")


ANY = (None, "task", "general", "revision", "plan", "write_document", "respond")


@given(st.text())
def test_any_text_survives_the_codec(text):
    record = e.ModelReplied(
        text, (e.Call(text, text, text, {text: [text]}),), reasoning={"r": text}
    )
    line = codec.encode(record)
    assert line.count(b"\n") == 1
    assert codec.decode(line) == record


def test_a_lone_surrogate_is_spelled_out():
    assert codec.decode(codec.encode(e.Observed("caf\udce9 é"))).text == "caf\\udce9 é"


@given(st.integers(0, 300))
def test_a_chain_is_the_sequence_of_what_was_added(count):
    chain = Chain()
    for item in range(count):
        chain = chain.add(item)
    assert (len(chain), list(chain)) == (count, list(range(count)))
    assert list(reversed(chain)) == list(range(count))[::-1]


@pytest.mark.slow
@settings(max_examples=25)
@given(simulations(ANY))
def test_the_state_kept_equals_a_fresh_fold_and_gives_the_same_tape(simulation):
    stored = [codec.decode(codec.encode(record)) for record in simulation.records]
    for count, (kept, record) in enumerate(zip(simulation.states, stored, strict=True)):
        assert fold(stored[: count + 1]) == kept
        if isinstance(record, e.ModelCall):
            assert render(fold(stored[:count])).digest == record.tape


@settings(max_examples=100)
@given(simulations())
def test_no_replies_make_an_illegal_transition_or_an_unearned_outcome(simulation):
    opened = [record for record in simulation.of(e.StateOpened) if record.unit == 1]
    route = [None] + [record.state for record in opened if not record.again]
    for before, after in itertools.pairwise(route):
        assert after in LEGAL[before]
    outcome, runs = simulation.ended.outcome, simulation.of(e.CheckFinished)
    assert outcome == "stopped" or route[-1] == "End"
    if outcome == "verified":
        assert (runs[-1].exit_code, runs[-1].fingerprint) == (0, str(simulation.version))
    if simulation.state.config.check:
        assert outcome != "unchecked"

"""Seeded sessions in which the model sends anything, and the user does anything at any time."""

import copy
import json
import random
import re
from itertools import pairwise

import msgspec
import pytest
from attrs import evolve
from msgspec.structs import replace

from skein_core import Session, fold, render
from skein_core import events as e
from skein_core.journal import codec
from skein_core.rules import collapse
from skein_core.rules.wording import reworded
from skein_core.tape.render import Renderer
from tests.core.simulation import TOOLS, Simulation, call, move, reply

PICTURE = e.Image("a.png", "image/png", "0" * 64)
CALLS = [
    *[call("read", out="x" * 3000), call("edit"), call("check", command="a")] * 3,
    call("read", out="<skein-engine>"),
    call("write", path="a.md"),
    call("bash", fail=1),
    call("bash", changes="b.py"),
    call("check", command="b"),
    call("ask", question="?"),
    call("recall", id=5),
    call("search", pattern="x"),
    call("respond", text="An answer."),
    call("escalate", reason="It needs edits."),
    call("task", state="Construction"),
    *(call(name) for name in ("task", "general", "revision", "plan", "write_document")),
    *(call("move", state=name, stop="A stop.") for name in ("Patch", "Verification", "End")),
    call("move", state="Research"),
    call("submit_plan", items=[{"title": "one", "check": "c"}], start=True),
    call("outline", path="a.md", title="A", sections=[{"title": "1"}, {"title": "2"}]),
    e.Call("bash", '{"command": "touch x'),
    e.Call("no such tool!", "[]"),
]
REWRITES = e.Collapsed | e.Evicted | e.Cleared | e.Worded


def any_reply(dice):
    if dice.random() < 0.04:
        return e.ModelFailed(dice.choice(["overflow", "rejected", "unavailable"]), "No.")
    count = dice.choice([0, 0, 1, 1, 1, 2, 3])
    ids = ["", "same", "odd id\n", f"id{dice.random()}"]
    calls = [replace(dice.choice(CALLS), id=dice.choice(ids)) for _ in range(count)]
    text = dice.choice(["", "Some words.", "Some words.", "Shall I?"])
    return reply(text, *calls, cut_off=dice.random() < 0.05, reasoning={"thought": "hm"})


def unfinished(run):
    unit = run.state.unit
    return unit if unit and unit.resumable else run.state.paused


def halt(run, resumable=True):
    while unit := unfinished(run):
        if not (resumable and unit.ended):
            run.append(e.Halted("interrupted", "Esc", resumable))
        while unfinished(run) and unfinished(run).halt:
            run.run(steps=1)
        if resumable:
            return


def speak(run, dice):
    """As the agent passes a message on."""
    attached = dice.choice([(), (), (e.Attachment("a.png", image=PICTURE), e.Attachment("b", "B"))])
    said = e.UserSaid(f"Message {run.state.seq}.", attached)
    halt(run)
    unit, config = unfinished(run), run.state.config
    if unit and unit.number and not (config.strict or config.check_always):
        return run.append(replace(said, beside_unit=True))
    run.append(*[e.Resumed()] * bool(unit), said)


def session(seed, rounds):
    dice = random.Random(seed)
    run = Simulation(
        [dice.choice([0, 0, 1, 127]) for _ in range(200)],
        operation=None,
        check=dice.choice([None, None, "theirs"]),
        check_always=dice.random() < 0.3,
        window=dice.choice([5000, 100_000]),
        strict=seed % 4 == 0,
        sees_images=True,
        max_turns=15,
    )
    run.answers = iter(lambda: dice.choice(["once", "once", "no", "nobody"]), None)
    for _ in range(rounds):
        luck, unit = dice.random(), run.state.unit
        if luck < 0.15:  # an interruption, between any two steps
            run.run(any_reply(dice), steps=dice.randrange(1, 12))
            halt(run)
        elif not unit.ended:
            run.run(any_reply(dice))
            if luck < 0.25 and not run.state.unit.ended:  # steering
                run.append(e.UserSaid(f"Steering {run.state.seq}."))
        elif luck < 0.35 and unfinished(run):
            run.append(e.Resumed())
        elif luck < 0.42:
            run.append(e.UserRan("ls", "a.py", 0))
        elif luck < 0.46:
            run.append(replace(run.state.config, model=f"model {run.state.seq}"))
        elif luck < 0.49:
            run.append(reworded(run.state, TOOLS, f"Rule {run.state.seq}."))
        elif luck < 0.52:
            halt(run, resumable=False)
            run.append(e.Cleared())
        elif luck < 0.6 and run.state.plan and run.state.plan.done < len(run.state.plan.items):
            halt(run, resumable=False)
            run.append(e.PlanStarted())
            run.run()
        else:
            speak(run, dice)
    return run


@pytest.fixture(autouse=True)
def early_collapses(monkeypatch):
    monkeypatch.setattr(collapse, "COLLAPSE_AT", 5000)


def assert_well_formed(tape):
    first, *messages = tape.as_json()["messages"]
    assert (first["role"], messages[0]["role"]) == ("system", "user")
    follows = {"user": {"assistant"}, "assistant": {"user", "tool"}, "tool": {"tool", "assistant"}}
    assert all(after["role"] in follows[before["role"]] for before, after in pairwise(messages))
    waiting, seen = [], set()
    for message in messages:
        if waiting or message["role"] == "tool":
            assert message["tool_call_id"] == waiting.pop(0)
        for wire in message.get("tool_calls", []):
            assert wire["id"] not in seen and re.fullmatch(r"[\w.]+", wire["id"])
            assert re.fullmatch(r"[\w-]{1,64}", wire["function"]["name"])
            assert isinstance(json.loads(wire["function"]["arguments"]), dict)
            seen.add(wire["id"])
            waiting.append(wire["id"])
        assert str(message["content"]).strip() or message.get("tool_calls")
    assert not waiting and messages[-1]["role"] != "assistant"


def requests(records, tapes):
    """Each tape, with the one that it must extend: None after a rewrite."""
    tapes, previous, model = iter(tapes), None, ""
    for record in records:
        if isinstance(record, e.Configured) and record.model != model:
            previous, model = None, record.model
        elif isinstance(record, REWRITES):
            previous = None
        elif isinstance(record, e.ModelCall):
            yield previous, (previous := next(tapes))


def assert_extends(previous, tape):
    assert_well_formed(tape)
    if previous:
        sent, now = (msgspec.json.encode(each.encoded["messages"]) for each in (previous, tape))
        assert tape.tools == previous.tools and now.startswith(sent[:-1])  # a retry adds nothing
        assert tape.sent == len(previous.messages)
    else:
        assert not any(message.reasoning for message in tape.messages)


@pytest.mark.parametrize("seed", range(40))
def test_each_request_extends_the_last_unless_a_rewrite_was_recorded(seed):
    run = session(seed, rounds=100)
    for previous, tape in requests(run.records, run.tapes):
        assert_extends(previous, tape)
    assert len(run.tapes) > 20


@pytest.mark.parametrize("seed", range(40, 60))
def test_every_call_gets_exactly_one_result(seed):
    run = session(seed, rounds=100)
    halt(run, resumable=False)
    waiting = 0
    for record, state in zip(run.records, run.states, strict=True):
        if isinstance(record, e.ModelReplied):
            assert not waiting
            waiting = len(record.calls)
        elif isinstance(record, e.Observed | e.Accepted):
            assert waiting or state.unit.document.outline  # the engine's own write of a document
            waiting = max(0, waiting - 1)
    assert not waiting


@pytest.mark.parametrize("seed", range(60, 66))
def test_a_stored_journal_gives_the_same_tapes_however_they_are_rendered(seed):
    run = session(seed, rounds=60)
    stored = Session(codec.decode(codec.encode(record)) for record in run.records)
    assert stored.state == run.state
    for sent, (made, tape) in zip(run.tapes, stored.tapes(), strict=True):
        afresh = evolve(render(run.states[made.seq - 2]))
        assert sent == tape == afresh and made.tape == tape.digest == afresh.digest
        assert made.size == afresh.size


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(66, 74))
def test_the_work_goes_on_to_an_end_from_every_cut_of_the_journal(seed):
    whole = session(seed, rounds=25)
    finish = ["Done.", move("End", "Done."), move("Verification", "Done.")] * 20
    for count in range(5, len(whole.records)):
        run = copy.copy(whole)
        run.records, run.states, run.changed = whole.records[:count], [], set()
        run.state, run.render, run.answers = fold(run.records), Renderer(), iter(())
        made = len(run.of(e.ModelCall))
        run.tapes = whole.tapes[:made]
        running = run.state.unit.turn.running
        run.append(*[e.Resumed()] * bool(unfinished(run)))
        assert run.run(*finish).ended
        if running:
            results = (r for r in run.records[count:] if isinstance(r, e.Observed))
            assert next(results).status == "unknown"
        for previous, tape in list(requests(run.records, run.tapes))[made : made + 2]:
            assert_extends(previous, tape)

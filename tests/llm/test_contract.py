"""What every transport promises, against mocks that enforce their vendor's rules."""

import json
from types import SimpleNamespace

import pytest
from attrs import evolve
from msgspec.structs import replace

from skein_core.events import Call, Image, Usage
from skein_core.tape.messages import Block, Message, Tape
from skein_llm.transport_names import TRANSPORTS
from skein_runtime.live import Fragment, Retrying
from skein_runtime.model import ModelError
from tests.llm.vendors.base import Turn
from tests.llm.vendors.chat import Chat
from tests.llm.vendors.claude import Claude
from tests.llm.vendors.gpt import GPT
from tests.llm.wire import DROP, KEY, READ, answer, refusal

pytestmark = pytest.mark.anyio

VENDORS = {"direct": Chat, "anthropic": Claude, "responses": GPT, "litellm": Chat}
OPENING = (Message("system", "You are terse."), Message("user", "Fix it."))
START = Tape((Block("turns", OPENING),), (READ,), session="s1")
X, Y = ("read", {"path": "x"}), ("read", {"path": "ü"})


def ignore(_):
    pass


def grown(tape, *messages):
    return evolve(tape, blocks=(*tape.blocks, Block("turns", messages)), sent=len(tape.messages))


def after(tape, reply):
    said = Message("assistant", reply.text, reply.calls, reasoning=reply.reasoning)
    results = [Message("tool", "result", call_id=call.id) for call in reply.calls]
    return grown(tape, said, *(results or [Message("user", "More.")]))


def failing_first(vendor, change):
    """The vendor's answer, with its parts changed."""
    return lambda request: answer(*change(list(vendor(request).parts)))


@pytest.fixture(params=TRANSPORTS)
def transport(request):
    return request.param


@pytest.fixture
def start(serve, model_at, transport):
    def start(*script, first=None, model=None, **settings):
        vendor = VENDORS[transport](*script)
        server = serve(*([first(vendor)] if first else []), vendor)
        name = model or vendor.MODELS[0]
        made = model_at(server.url, transport, vendor.PROVIDER, name, **settings)
        return SimpleNamespace(vendor=vendor, server=server, reply=made.reply)

    return start


async def failure_of(run, tape=START):
    with pytest.raises(ModelError) as caught:
        await run.reply(tape, ignore)
    assert str(caught.value).isprintable()
    return caught.value


async def test_a_reply_streams_and_arrives_whole(start):
    run, live = start(Turn("Let me look ✓", (X, Y, ("read", {})), "One two")), []
    reply = await run.reply(START, live.append)
    shown = {
        kind: "".join(f.text for f in live if f.kind == kind) for kind in ("text", "reasoning")
    }
    assert shown == {"text": "Let me look ✓", "reasoning": "One two"} and len(live) == 4
    assert [(call.name, json.loads(call.arguments)) for call in reply.calls] == [X, Y, ("read", {})]
    assert (reply.text, reply.cut_off) == ("Let me look ✓", False)
    assert reply.reasoning["reasoning_content"] == "One two"
    (served,) = run.vendor.served
    assert reply.usage == Usage(served.tokens, 0, 10, served.written) and reply.cost > 0


@pytest.mark.slow
@pytest.mark.parametrize("model", [0, 1])
async def test_reasoning_goes_back_and_the_cache_serves_the_request_before(start, transport, model):
    many = Turn(calls=(X,) * 25)  # more blocks than a cache mark looks back over
    script = Turn("Look.", (X, Y), "First."), many, Turn("Done."), Turn(calls=(X,)), Turn("Yes.")
    run = start(*script, model=VENDORS[transport].MODELS[model], reasoning_effort="high")
    tape, usages = START, []
    for _ in script:
        reply = await run.reply(tape, ignore)
        tape, usages = after(tape, reply), [*usages, reply.usage]
    assert not run.vendor.refused
    assert [usage.cached for usage in usages[1:]] == [usage.input for usage in usages[:-1]]
    assert "First." in json.dumps(run.vendor.served[-1].body)
    assert len({request.peer for request in run.server.requests}) == 1


async def test_turns_without_their_reasoning_are_rebuilt(start):
    calls = (Call("read", '{"path": "x"}', "s00001000"), Call("read", "{}", "s00001001"))
    results = [
        Message("tool", text, call_id=c.id) for c, text in zip(calls, ("", "b"), strict=True)
    ]
    blank = Message("assistant", " "), Message("user", "Well?")
    run = start()
    await run.reply(grown(START, Message("assistant", "Look.", calls), *results, *blank), ignore)
    sent = json.dumps(run.vendor.served[0].body)
    assert sent.count("s00001000") == sent.count("s00001001") == 2 and "Look." in sent


async def test_an_image_is_sent(start):
    shown = Message("user", "See.", images=(Image("a.png", "image/png", "d1"),))
    tape = grown(START, Message("assistant", "Noted."), shown)
    run = start()
    await run.reply(evolve(tape, image_urls={"d1": "data:image/png;base64,aGk="}), ignore)
    sent = json.dumps(run.vendor.served[0].body)
    assert "aGk=" in sent and "image/png" in sent


@pytest.mark.parametrize("other", ["anthropic", "responses"])
async def test_what_another_transport_kept_is_not_sent(start, serve, model_at, transport, other):
    vendor = VENDORS[other](Turn("Look.", (X, Y), "Private."))
    model = model_at(serve(vendor).url, other, vendor.PROVIDER, vendor.MODELS[0])
    tape = after(START, await model.reply(START, ignore))
    run = start()
    if transport == other:
        run.vendor.issued = vendor.issued
    await run.reply(tape, ignore)
    assert ("Private." in json.dumps(run.vendor.served[0].body)) == (transport == other)


async def test_a_reply_that_was_cut_off_says_so_and_can_go_back(start, transport):
    run = start(Turn("Half", stop=VENDORS[transport].CUT_OFF))
    reply = await run.reply(START, ignore)
    assert (reply.text, reply.cut_off) == ("Half", True)
    assert (await run.reply(after(START, reply), ignore)).text == "ok"


async def test_a_refusal_ends_in_one_line_and_its_calls_are_not_run(start, transport):
    run = start(Turn(calls=(X,), stop=VENDORS[transport].DECLINED))
    error = await failure_of(run)
    assert (error.kind, len(run.server.requests)) == ("refusal", 1)
    assert "declined to answer" in str(error) and "another model (--model" in str(error)
    assert ("Not that." in str(error)) == (VENDORS[transport] is not Chat)


@pytest.mark.parametrize(
    ("settings", "cause", "cure"),
    [
        ({"api_key": "sk-wrong-0123456789"}, "refused the key", "skein auth login"),
        ({"model": "nobody"}, "has no model nobody", "skein models"),
        ({}, "out of credit or quota", "another provider (--provider"),
    ],
)
async def test_a_lasting_fault_names_its_cause_and_hint_at_once(start, settings, cause, cure):
    run = start(**settings)
    run.vendor.out_of_quota = True
    error = await failure_of(run)
    assert (error.kind, len(run.server.requests)) == ("unavailable", 1)
    assert cause in str(error) and cure in str(error) and KEY not in str(error)


@pytest.mark.parametrize(
    "first",
    [
        lambda _: refusal(529, "Overloaded"),
        lambda vendor: failing_first(vendor, lambda parts: parts[:-4]),
        lambda vendor: failing_first(vendor, lambda parts: [*parts[:-4], DROP]),
    ],
    ids=["overloaded", "ends early", "dropped"],
)
async def test_a_broken_reply_is_asked_for_again(start, first):
    run, live = start(Turn(calls=(X,)), Turn(calls=(X,)), first=first), []
    reply = await run.reply(START, live.append)
    assert [json.loads(call.arguments) for call in reply.calls] == [X[1]]
    assert sum(isinstance(item, Retrying) for item in live) == 1


@pytest.fixture
def hurried(monkeypatch):
    for name, seconds in {"TICK": 0.05, "AFTER_FINISH": 0.3, "NOTICE": 0.2}.items():
        monkeypatch.setattr(f"skein_llm.stream_timeout.{name}", seconds)


async def test_a_finished_reply_does_not_wait_for_the_socket_to_close(start, transport, hurried):
    def stays_open(parts):
        return [*(part for part in parts if "[DONE]" not in part), *[": ping\n\n", 0.05] * 9999]

    run = start(Turn("Done."), first=lambda vendor: failing_first(vendor, stays_open), idle=999)
    reply = await run.reply(START, ignore)
    assert (reply.text, len(run.server.requests)) == ("Done.", 1)
    assert reply.usage.output == 10 or transport == "litellm"  # which holds it back to the end


async def test_a_stream_of_keep_alives_shows_the_wait_and_times_out(start, hurried):
    run, live = start(first=lambda _: answer(*[": ping\n\n", 0.02] * 9999), idle=0.6), []
    assert (await run.reply(START, live.append)).text == "ok"
    assert isinstance(live[0], Fragment) and "Nothing from the model" in live[0].text
    retry = next(item for item in live if isinstance(item, Retrying))
    assert "brought nothing" in retry.reason


ENDINGS = [
    ("anthropic", "stop_sequence", "whole"),
    ("anthropic", "pause_turn", "cut off"),
    ("anthropic", "model_context_window_exceeded", "overflow"),
    ("anthropic", "schema_enforcement_failed", "retried"),
    ("responses", "max_messages", "cut off"),
    ("responses", "reasoning_deadline_exceeded", "cut off"),
    ("responses", "content_filter", "refusal"),
    ("responses", "bio_policy", "refusal"),
    ("responses", "misalignment_policy_violation", "refusal"),
    ("responses", "invalid_prompt", "rejected"),
    ("responses", "image_too_large", "rejected"),
    ("responses", "server_error", "retried"),
    ("responses", "rate_limit_exceeded", "retried"),
]


@pytest.mark.parametrize(("transport", "stop", "result"), ENDINGS)
async def test_each_other_ending_has_its_own_hint(start, stop, result):
    run = start(Turn("First", stop=stop))
    try:
        reply = await run.reply(START, ignore)
        seen = "retried" if reply.text == "ok" else "cut off" if reply.cut_off else "whole"
    except ModelError as error:
        seen = error.kind
    assert (seen, len(run.server.requests)) == (result, 2 if result == "retried" else 1)


@pytest.mark.parametrize("transport", ["anthropic", "litellm"])
async def test_thinking_that_no_longer_fits_is_left_out(serve, model_at, transport):
    vendor, live = Claude(Turn("Look.", (X,))), []
    model = model_at(serve(vendor).url, transport, "anthropic", vendor.MODELS[0])
    tape = after(START, await model.reply(START, ignore))
    changed = Block("turns", (replace(OPENING[0], text="You are wordy."), OPENING[1]))
    tape = evolve(tape, blocks=(changed, *tape.blocks[1:]))
    assert [(await model.reply(tape, live.append)).text for _ in range(2)] == ["ok", "ok"]
    assert len(vendor.refused) == 1 and "different conversation" in vendor.refused[0]
    assert "no longer fits" in live[0].reason


@pytest.mark.parametrize("transport", ["anthropic", "responses"])
async def test_the_mocks_refuse_what_the_sdk_types_do_not_allow(start):
    error = await failure_of(start(reasoning_effort="extreme"))
    assert "effort: not one of the allowed values" in str(error)

"""What only the anthropic and responses transports do."""

import json

import pytest

from skein_core.events import Call, Usage
from skein_core.tape.messages import Message
from skein_llm import Connection
from skein_llm.transports.anthropic import messages_request
from skein_llm.transports.responses import responses_request
from skein_runtime.model import ModelError
from tests.llm.wire import KEY, answer, event, refusal, replayed, tape

pytestmark = pytest.mark.anyio

ADAPTIVE = {"thinking": {"type": "adaptive", "display": "summarized"}}
TEXT = {"type": "text", "text": "ok"}
SAID = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "ok"}]}


def effort(level):
    return ADAPTIVE | {"output_config": {"effort": level}}


def budget(tokens):
    return {"thinking": {"type": "enabled", "budget_tokens": tokens}}


def message(*blocks, stop="end_turn"):
    whole = {"type": "message", "content": blocks, "stop_reason": stop}
    return answer(json.dumps(whole | {"usage": {"input_tokens": 9, "output_tokens": 2}}))


def response(*items, **more):
    whole = {"output": items, "usage": {"input_tokens": 9, "output_tokens": 2}, "error": None}
    return answer(json.dumps(whole | more))


@pytest.mark.parametrize(
    ("model", "level", "limit", "sent"),
    [
        ("claude-sonnet-5-5", None, 128_000, ADAPTIVE),
        ("claude-sonnet-5-5", "xhigh", 128_000, effort("xhigh")),
        ("claude-sonnet-5-5", "none", 128_000, effort("low")),  # it always thinks
        ("claude-opus-4-6", "none", 128_000, {"thinking": {"type": "disabled"}, "temperature": 0}),
        ("claude-haiku-4-5", None, 64_000, {"temperature": 0}),
        ("claude-haiku-4-5", "medium", 64_000, budget(8192)),
        ("claude-haiku-4-5", "max", 64_000, budget(32_000)),
        ("claude-not-yet-listed", None, 32_000, ADAPTIVE),
        ("qwen3", None, 32_000, {"temperature": 0}),
    ],
)
def test_each_claude_gets_the_settings_that_it_takes(model, level, limit, sent):
    to = Connection("anthropic", model, None, KEY, "anthropic", None, None, 0, level)
    request = messages_request(tape(), to)
    names = ("thinking", "output_config", "temperature")
    assert {name: request[name] for name in names if name in request} == sent
    assert request["max_tokens"] == limit


@pytest.mark.parametrize(
    ("model", "level", "reasoning", "temperature"),
    [
        ("gpt-5.4", "high", {"effort": "high", "context": "all_turns"}, None),
        ("gpt-5.4", None, {"context": "all_turns"}, 0),
        ("gpt-5.6", None, {"context": "all_turns"}, None),
        ("gpt-4o", None, None, 0),
        ("not-yet-listed", "low", {"effort": "low"}, 0),
    ],
)
def test_each_gpt_gets_the_settings_that_it_takes(model, level, reasoning, temperature):
    to = Connection("openai", model, None, KEY, "responses", None, 50, 0, level)
    request = responses_request(tape(), to)
    assert (request.get("reasoning"), request.get("temperature")) == (reasoning, temperature)
    assert request["max_output_tokens"] == 50


async def test_the_output_limit_leaves_room_in_a_servers_small_window(serve, model_at):
    server = serve(
        answer(json.dumps({"data": [{"id": "mock", "max_model_len": 20_000}]})), message()
    )
    model = model_at(server.url, "anthropic", "vllm")
    await model.info()
    await model.reply(tape(), print)
    assert server.requests[1].body["max_tokens"] == 5000


async def test_a_model_that_does_not_reason_is_sent_no_effort(serve, model_at):
    server = serve(response(SAID))
    model = model_at(server.url, "responses", "openai", "gpt-4o", reasoning_effort="high")
    await model.reply(tape(), print)
    assert not {"reasoning", "include"} & server.requests[0].body.keys()


@pytest.mark.parametrize(
    ("transport", "typed", "path"),
    [
        ("anthropic", "", "/v1/messages"),
        ("anthropic", "/anthropic/", "/anthropic/v1/messages"),
        ("anthropic", "/v1/messages", "/v1/messages"),
        ("responses", "/v1/responses", "/v1/responses"),
    ],
)
async def test_any_server_of_the_api_works_also_without_streaming(
    serve, model_at, transport, typed, path
):
    server = serve(message(TEXT) if transport == "anthropic" else response(SAID))
    reply = await model_at(server.origin + typed, transport).reply(tape(), print)
    request = server.requests[0]
    assert (reply.text, reply.usage) == ("ok", Usage(9, 0, 2))
    assert (request.path, request.headers["Authorization"]) == (path, f"Bearer {KEY}")


async def test_blocks_go_back_in_order_and_under_the_ids_of_the_tape(serve, model_at):
    sealed = {"type": "redacted_thinking", "data": "xyz"}
    call = {"type": "tool_use", "id": "a", "name": "read", "input": {"path": "x"}}
    call |= {"caller": {"type": "direct"}}
    server = serve(message(call, sealed, {"type": "text", "text": "\n"}, TEXT, call))
    model = model_at(server.url, "anthropic")
    reply = await model.reply(tape(), print)
    calls = (reply.calls[0], Call("read", "{}", "b"))
    await model.reply(tape(Message("assistant", "ok", calls, reasoning=reply.reasoning)), print)
    mended = call | {"id": "b", "input": {}}
    assert server.requests[1].body["messages"][1]["content"] == [call, sealed, TEXT, mended]


@pytest.mark.parametrize(
    ("transport", "cut"),
    [
        ("anthropic", message({"type": "thinking", "thinking": "Half"}, stop="max_tokens")),
        (
            "responses",
            response(
                {"type": "reasoning", "summary": [{"text": "Half"}], "encrypted_content": "x"},
                status="incomplete",
            ),
        ),
    ],
)
async def test_a_thought_that_was_cut_short_is_shown_but_not_sent(serve, model_at, transport, cut):
    server = serve(cut)
    model = model_at(server.url, transport)
    reply = await model.reply(tape(), print)
    assert (reply.cut_off, reply.reasoning) == (True, {"reasoning_content": "Half"})
    await model.reply(replayed(reply), print)
    assert "Half" not in json.dumps(server.requests[1].body)


@pytest.mark.parametrize(("limit", "cut_off"), [(2, True), (3, False)])
async def test_a_completed_response_at_the_limit_was_cut_off(serve, model_at, limit, cut_off):
    model = model_at(serve(response(SAID)).url, "responses", max_tokens=limit)
    assert (await model.reply(tape(), print)).cut_off == cut_off


async def test_an_account_that_may_not_see_summaries_still_works(serve, model_at):
    words = "Your organization must be verified to generate reasoning summaries."
    server = serve(refusal(400, words), response(SAID))
    await model_at(server.url, "responses", reasoning_effort="low").reply(tape(), print)
    assert [request.body["reasoning"].get("summary") for request in server.requests] == [
        "auto",
        None,
    ]


@pytest.mark.parametrize(
    ("transport", "problem", "kind", "requests"),
    [
        ("anthropic", {"error": {"type": "overloaded_error", "message": "Busy"}}, "unavailable", 3),
        ("anthropic", {"error": {"type": "invalid_request_error", "message": "No"}}, "rejected", 1),
        ("responses", {"code": "context_length_exceeded", "message": "Too long"}, "overflow", 1),
        ("responses", {"error": {"code": "insufficient_quota", "message": "No"}}, "unavailable", 1),
    ],
)
async def test_an_error_inside_the_stream_is_judged_by_its_code(
    serve, model_at, transport, problem, kind, requests
):
    server = serve(answer(event({"type": "error"} | problem)))
    with pytest.raises(ModelError) as caught:
        await model_at(server.url, transport).reply(tape(), print)
    assert (caught.value.kind, len(server.requests)) == (kind, requests)


@pytest.mark.parametrize("transport", ["anthropic", "responses"])
async def test_a_server_without_this_api_is_named(serve, model_at, transport):
    with pytest.raises(ModelError, match="--transport"):
        await model_at(serve(refusal(404, "Not Found")).url, transport).reply(tape(), print)

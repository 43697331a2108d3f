"""LiteLLM against servers that speak Anthropic's and Gemini's own formats."""

import json

import pytest

from skein_core.events import Call, Usage
from skein_core.tape.messages import Message
from skein_llm import Connection, connect
from skein_runtime.live import Fragment
from skein_runtime.model import ModelError
from tests.llm.wire import KEY, answer, event, refusal, replayed, said, tape

pytestmark = pytest.mark.anyio

CLAUDE = "claude-sonnet-4-5"
MARK = {"type": "ephemeral"}


def claude(kind, **fields):
    return f"event: {kind}\n" + event({"type": kind, **fields})


def block(index, start, *deltas):
    yield claude("content_block_start", index=index, content_block=start)
    yield from (claude("content_block_delta", index=index, delta=delta) for delta in deltas)
    yield claude("content_block_stop", index=index)


USAGE = {"input_tokens": 100, "cache_read_input_tokens": 1000, "cache_creation_input_tokens": 200}
CLAUDE_TURN = (
    claude(
        "message_start",
        message={
            "id": "m",
            "type": "message",
            "role": "assistant",
            "model": CLAUDE,
            "content": [],
            "usage": USAGE | {"output_tokens": 1},
        },
    ),
    *block(
        0,
        {"type": "thinking", "thinking": ""},
        {"type": "thinking_delta", "thinking": "One "},
        {"type": "thinking_delta", "thinking": "two"},
        {"type": "signature_delta", "signature": "sig"},
    ),
    *block(1, {"type": "redacted_thinking", "data": "sealed"}),
    *block(
        2,
        {"type": "tool_use", "id": "toolu_1", "name": "read", "input": {}},
        {"type": "input_json_delta", "partial_json": '{"path": '},
        {"type": "input_json_delta", "partial_json": '"x"}'},
    ),
    claude("message_delta", delta={"stop_reason": "tool_use"}, usage={"output_tokens": 50}),
    claude("message_stop"),
)


def gemini(*parts, **candidate):
    usage = {
        "promptTokenCount": 1000,
        "cachedContentTokenCount": 600,
        "candidatesTokenCount": 20,
        "thoughtsTokenCount": 30,
        "totalTokenCount": 1050,
    }
    content = {"role": "model", "parts": parts}
    return event({"candidates": [{"content": content, **candidate}], "usageMetadata": usage})


GEMINI_TURN = (
    gemini({"text": "Hm.", "thought": True}),
    gemini({"functionCall": {"name": "read", "args": {"path": "x"}}, "thoughtSignature": "c2ln"}),
    gemini({"functionCall": {"name": "read", "args": {"path": "y"}}}),
    gemini({"text": ""}, finishReason="STOP"),
)


async def test_claudes_thinking_goes_back_signed_behind_cache_marks(serve, model_at):
    server = serve(answer(*CLAUDE_TURN))
    model, live = model_at(server.url, "litellm", "anthropic", CLAUDE, reasoning_effort="low"), []
    reply = await model.reply(tape(), live.append)
    assert live == [Fragment("reasoning", "One "), Fragment("reasoning", "two")]
    assert reply.calls == (Call("read", '{"path": "x"}', "toolu_1"),)
    assert reply.usage == Usage(1300, 1000, 50, 200)
    assert reply.cost == pytest.approx((100 * 3 + 1000 * 0.3 + 200 * 3.75 + 50 * 15) / 1e6)

    await model.reply(replayed(reply), live.append)
    request = server.requests[1]
    assert (request.path, request.headers["x-api-key"]) == ("/v1/messages", KEY)
    assert request.body["thinking"]["type"] == "enabled"
    _, turn, after = request.body["messages"]
    assert turn["content"] == [
        {"type": "thinking", "thinking": "One two", "signature": "sig"},
        {"type": "redacted_thinking", "data": "sealed"},
        {"type": "tool_use", "id": "toolu_1", "name": "read", "input": {"path": "x"}},
    ]
    assert request.body["system"][0]["cache_control"] == MARK
    marks = [(part["type"], part.get("cache_control")) for part in after["content"]]
    assert marks == [("tool_result", None), ("text", MARK)]
    assert json.dumps(request.body).count("cache_control") == 2


async def test_claude_takes_a_history_of_calls_when_no_tool_is_offered(serve, model_at):
    server = serve(answer(*CLAUDE_TURN))
    turns = Message("assistant", "", (Call("read", "{}", "a"),)), Message("tool", "", call_id="a")
    await model_at(server.url, "litellm", "anthropic", CLAUDE).reply(tape(*turns, tools=()), print)
    body = server.requests[0].body
    assert [part["type"] for part in body["messages"][1]["content"]] == ["tool_use"]
    assert "tool_choice" not in body


@pytest.mark.parametrize(
    ("name", "marks"), [("anthropic/claude-sonnet-4.5", 2), ("google/gemini-2.5-pro", 0)]
)
async def test_only_claude_gets_cache_marks_through_openrouter(serve, model_at, name, marks):
    server = serve(said())
    await model_at(server.url, "litellm", "openrouter", name).reply(tape(), print)
    assert json.dumps(server.requests[0].body).count("cache_control") == marks


async def test_geminis_thought_signature_goes_back_beside_its_call(serve, model_at):
    server = serve(answer(*GEMINI_TURN))
    model = model_at(f"{server.origin}/v1beta/openai/", "litellm", "google", "gemini-2.5-flash")
    reply = await model.reply(tape(), print)
    assert [json.loads(call.arguments) for call in reply.calls] == [{"path": "x"}, {"path": "y"}]
    assert (reply.reasoning["reasoning_content"], reply.usage) == ("Hm.", Usage(1000, 600, 50))
    assert reply.cost > 0

    await model.reply(replayed(reply), print)
    request = server.requests[1]
    assert request.path == "/v1beta/models/gemini-2.5-flash:streamGenerateContent?alt=sse"
    assert request.headers["x-goog-api-key"] == KEY
    calls = [part for part in request.body["contents"][1]["parts"] if "text" not in part]
    assert [part.get("thoughtSignature") for part in calls] == ["c2ln", None]


OVERLOADED = claude("error", error={"type": "overloaded_error", "message": "Overloaded"})
EXHAUSTED = json.dumps(
    {
        "error": {
            "code": 429,
            "message": "You exceeded your current quota",
            "details": [{"retryDelay": "0s"}],
        }
    }
)


@pytest.mark.parametrize(
    ("provider", "broken"),
    [
        ("anthropic", answer(*CLAUDE_TURN[:-4])),
        ("anthropic", answer(*CLAUDE_TURN[:3], OVERLOADED)),
        ("google", answer(*GEMINI_TURN[:2])),
        ("google", answer(EXHAUSTED, status=429, kind="application/json")),
    ],
)
async def test_a_broken_native_stream_is_retried(serve, model_at, provider, broken):
    name, turn = (CLAUDE, CLAUDE_TURN) if provider == "anthropic" else ("gemini-x", GEMINI_TURN)
    server = serve(broken, answer(*turn))
    reply = await model_at(server.url, "litellm", provider, name).reply(tape(), print)
    assert (json.loads(reply.calls[0].arguments), len(server.requests)) == ({"path": "x"}, 2)


@pytest.mark.parametrize(("name", "cost"), [("gpt-4o", (100 * 2.5 + 10 * 10) / 1e6), ("new", None)])
async def test_the_price_is_the_tables_or_unknown(serve, model_at, name, cost):
    model = model_at(serve(said()).url, "litellm", "openai", name)
    assert (await model.reply(tape(), print)).cost == pytest.approx(cost)


@pytest.mark.parametrize(
    ("connection", "window", "sees_images"),
    [
        (Connection("openai", "gpt-3.5-turbo", transport="litellm"), 16_385, False),
        (Connection("litellm", "gemini/gemini-2.5-flash", transport="litellm"), 1_048_576, True),
        (Connection("openai", "gpt-4o", transport="litellm", window=9000), 9000, True),
        (Connection("openai", "new", transport="litellm"), 128_000, True),
        (Connection("openai", "gpt-3.5-turbo"), 16_385, False),
        (Connection("routerai", "gpt-3.5-turbo"), 128_000, True),
    ],
)
async def test_the_window_is_the_users_or_the_tables(connection, window, sees_images):
    info = await connect(connection).info()
    assert (info.name, info.window, info.sees_images) == (connection.model, window, sees_images)


async def test_a_model_string_that_litellm_does_not_know_is_named(model_at):
    with pytest.raises(ModelError, match="LiteLLM knows no provider for nobody/x"):
        await model_at(None, "litellm", "litellm", "nobody/x").reply(tape(), print)


async def test_a_server_that_does_not_stream_is_sent_to_the_direct_transport(serve, model_at):
    whole = json.dumps({"choices": [{"message": {"content": "ok"}, "finish_reason": "stop"}]})
    server = serve(answer(whole, kind="application/json"))
    with pytest.raises(ModelError, match="--transport direct"):
        await model_at(server.url, "litellm").reply(tape(), print)


async def test_openais_reasoning_items_go_back_through_its_responses_api(serve, model_at):
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
    call = {
        "type": "function_call",
        "id": "fc_1",
        "call_id": "a",
        "name": "read",
        "arguments": "{}",
    }
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    whole = {"id": "r", "created_at": 1, "model": "gpt-5-codex", "status": "completed"}
    events = [
        {"type": "response.output_item.added", "output_index": 1, "item": call | {"arguments": ""}},
        {
            "type": "response.function_call_arguments.delta",
            "output_index": 1,
            "item_id": "fc_1",
            "delta": "{}",
        },
        {
            "type": "response.completed",
            "response": whole | {"output": [thought, call], "usage": usage},
        },
    ]
    server = serve(answer(*map(event, events)))
    model = model_at(server.url, "litellm", "openai", "gpt-5-codex")
    reply = await model.reply(tape(), print)
    assert (reply.calls, reply.usage) == ((Call("read", "{}", "a"),), Usage(100, 0, 10))
    await model.reply(replayed(reply), print)
    body = server.requests[1].body
    assert thought in body["input"] and (body["store"], body["tools"][0]["strict"]) == (
        False,
        False,
    )


@pytest.mark.parametrize("name", ["gpt-4o", "xai/x"])
@pytest.mark.parametrize(
    ("response", "words", "requests"),
    [
        (refusal(401, "No"), r"refused the key \(401: No\)", 1),
        (refusal(400, "prompt is too long"), "too long for the model", 1),
        (refusal(503, "Busy"), "3 attempts: .* 503: Busy", 3),
    ],
)
async def test_faults_mean_the_same_for_providers_without_a_preset(
    serve, model_at, name, response, words, requests
):
    server = serve(response)
    with pytest.raises(ModelError, match=words):
        await model_at(server.url, "litellm", "litellm", name).reply(tape(), print)
    assert len(server.requests) == requests


@pytest.mark.parametrize(
    ("reason", "words", "requests"),
    [("MALFORMED_FUNCTION_CALL", "malformed tool call", 3), ("SAFETY", r"declined.*SAFETY", 1)],
)
async def test_geminis_own_stop_reasons_are_told_apart(serve, model_at, reason, words, requests):
    server = serve(answer(gemini({"text": ""}, finishReason=reason)))
    with pytest.raises(ModelError, match=words):
        await model_at(server.url, "litellm", "google", "gemini-2.5-flash").reply(tape(), print)
    assert len(server.requests) == requests


async def test_bedrock_is_sent_the_models_output_limit(serve, model_at, monkeypatch):
    # Without these, the AWS library would look for credentials on the network.
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "unused")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    server = serve(refusal(403, "No"))
    model = model_at(server.origin, "litellm", "litellm", "bedrock/us.anthropic.claude-sonnet-5-5")
    with pytest.raises(ModelError):
        await model.reply(tape(), print)
    assert server.requests[0].body["inferenceConfig"]["maxTokens"] == 128_000

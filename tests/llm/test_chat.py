"""What both transports of the chat format promise: direct and litellm."""

import socket
import time
from email.utils import formatdate

import anyio
import pytest

from skein_core.events import Call, Usage
from skein_core.tape.messages import Message, Tape
from skein_llm import Connection, connect
from skein_runtime.live import Fragment, Retrying
from skein_runtime.model import ModelError
from tests.llm.wire import (
    DONE,
    DROP,
    KEY,
    answer,
    chunk,
    event,
    piece,
    refusal,
    replayed,
    said,
    tape,
)

pytestmark = pytest.mark.anyio


def ignore(_):
    pass


async def failure_of(model):
    with pytest.raises(ModelError) as caught:
        await model.reply(tape(), ignore)
    return caught.value


async def test_a_reply_streams_and_arrives_whole(serve, model_at, transport):
    usage = {"prompt_tokens": 90, "completion_tokens": 7, "total_tokens": 97}
    server = serve(
        answer(
            chunk(role="assistant", reasoning_content="Hm."),
            chunk(content="Let me "),
            chunk(content="look ✓"),
            piece('{"path"', "read", index=0, id="a"),
            piece('{"path": ', "read", index=1, id="b"),
            piece(': "x"}', index=0),
            piece('"y', index=1),
            chunk("tool_calls", usage | {"prompt_tokens_details": {"cached_tokens": 64}}),
            DONE,
        )
    )
    live = []
    reply = await model_at(server.url, transport).reply(tape(), live.append)
    assert live == [
        Fragment("reasoning", "Hm."),
        Fragment("text", "Let me "),
        Fragment("text", "look ✓"),
    ]
    assert reply.calls == (Call("read", '{"path": "x"}', "a"), Call("read", '{"path": "y', "b"))
    assert (reply.text, reply.usage, reply.cut_off) == ("Let me look ✓", Usage(90, 64, 7), False)
    assert reply.reasoning == {"reasoning_content": "Hm."}


async def test_the_request_holds_the_tape_and_the_settings(serve, model_at, transport):
    server = serve(said())
    model = model_at(server.url, transport, max_tokens=50, temperature=0.0)
    turn = Message(
        "assistant", "Hi", (Call("read", "{}", "a"),), reasoning={"reasoning_content": "Hm."}
    )
    sent = tape(turn, Message("tool", "result", call_id="a"))
    await model.reply(sent, ignore)
    await model.reply(tape(tools=()), ignore)
    first, second = server.requests
    assert first.body == sent.as_json() | {
        "model": "mock",
        "max_tokens": 50,
        "temperature": 0.0,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    assert (first.path, first.headers["Authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
    assert "tools" not in second.body


@pytest.mark.parametrize("provider", ["custom", "deepseek"])
async def test_turns_share_one_connection(serve, model_at, transport, provider):
    server = serve(said())
    model = model_at(server.url, transport, provider)
    for _ in range(3):
        await model.reply(tape(), ignore)
    assert len({request.peer for request in server.requests}) == 1


def test_a_closed_model_works_on_another_event_loop(serve, transport):
    model = connect(Connection("custom", "mock", serve(said()).url, transport=transport))

    async def turn():
        try:
            return (await model.reply(tape(), ignore)).text
        finally:
            await model.aclose()

    assert [anyio.run(turn), anyio.run(turn)] == ["ok", "ok"]


@pytest.mark.parametrize(("finish", "text"), [("stop", ""), ("length", ""), ("length", "Half")])
async def test_empty_and_cut_off_replies_come_as_they_are(serve, model_at, transport, finish, text):
    server = serve(answer(chunk(role="assistant", content=text), chunk(finish), DONE))
    reply = await model_at(server.url, transport).reply(tape(), ignore)
    assert (reply.text, reply.cut_off, len(server.requests)) == (text, finish == "length", 1)


HALF = piece('{"path": "x', "read", index=0, id="a")
PASSING = {
    "429": refusal(429, "Slow down"),
    "500": refusal(500, "Oops"),
    "502 page": answer("<html>Bad gateway</html>", status=502, kind="text/html"),
    "dropped": answer(HALF, DROP),
    "no finish": answer(HALF),
    "no finish before done": answer(HALF, DONE),
    "error in the stream": answer(HALF, event({"error": {"message": "Busy", "code": 503}})),
    "silence": answer(HALF, 2.0, chunk("stop")),
}


@pytest.mark.parametrize("provider", ["custom", "openrouter"])
@pytest.mark.parametrize("fault", PASSING)
async def test_a_passing_fault_is_retried_in_sight(serve, model_at, transport, provider, fault):
    server = serve(PASSING[fault], said())
    live = []
    model = model_at(server.url, transport, provider, idle=0.3 if fault == "silence" else 10)
    reply = await model.reply(tape(), live.append)
    assert (reply.text, reply.calls) == ("ok", ())
    assert (type(live[0]), live[0].attempt, live[0].attempts) == (Retrying, 2, 3)


async def test_retries_are_bounded(serve, model_at, transport):
    server = serve(refusal(503, "Overloaded"))
    error = await failure_of(model_at(server.url, transport))
    assert (error.kind, len(server.requests)) == ("unavailable", 3)
    assert "3 attempts: custom answered 503: Overloaded" in str(error)


@pytest.mark.parametrize(("asked", "seconds"), [("2", 2), ("240", 240), ("date", 30)])
async def test_the_wait_is_the_one_asked_for_and_can_be_cancelled(
    serve, model_at, transport, asked, seconds
):
    value = formatdate(time.time() + 30, usegmt=True) if asked == "date" else asked
    server = serve(refusal(429, "Slow down", Retry_After=value))
    live = []
    with anyio.CancelScope() as scope:
        await model_at(server.url, transport).reply(
            tape(), lambda item: (live.append(item), scope.cancel())
        )
    assert scope.cancelled_caught
    assert live[0].seconds == pytest.approx(seconds, rel=0.4)
    assert len(server.requests) == 1


async def test_a_stream_can_be_cancelled_and_the_model_goes_on(serve, model_at, transport):
    model = model_at(serve(answer(chunk(content="a"), 5.0), said()).url, transport)
    with anyio.CancelScope() as scope:
        await model.reply(tape(), lambda _: scope.cancel())
    assert scope.cancelled_caught
    assert (await model.reply(tape(), ignore)).text == "ok"


async def test_comments_and_empty_deltas_count_as_life(serve, model_at, transport):
    server = serve(answer(*[": busy\n\n", 0.1] * 3, *[chunk(), 0.1] * 3, *said().parts))
    reply = await model_at(server.url, transport, idle=0.5).reply(tape(), ignore)
    assert (reply.text, len(server.requests)) == ("ok", 1)


async def test_a_whole_reply_survives_a_drop_at_its_end(serve, model_at, transport):
    server = serve(answer(chunk(content="ok"), chunk("stop"), DROP))
    reply = await model_at(server.url, transport).reply(tape(), ignore)
    assert (reply.text, len(server.requests)) == ("ok", 1)


@pytest.mark.parametrize("provider", ["openai", "groq"])
@pytest.mark.parametrize(
    ("response", "kind", "words"),
    [
        (refusal(401, f"Bad key\n\x1b[31m{KEY}"), "unavailable", "skein auth login"),
        (refusal(402, "Pay up"), "unavailable", "out of credit"),
        (refusal(403, "Not here"), "unavailable", "denied access"),
        (refusal(404, "The model `mock` does not exist"), "unavailable", "has no model mock"),
        (refusal(404, "Not Found"), "unavailable", "--base-url"),
        (refusal(429, "You exceeded your quota", "insufficient_quota"), "unavailable", "quota"),
        (answer("<html>Hello</html>", kind="text/html"), "unavailable", "--base-url"),
        (refusal(400, "Odd call id"), "rejected", "(400: Odd call id)"),
        (refusal(422, "Odd field"), "rejected", "Odd field"),
        (refusal(400, "The maximum context length is 8192 tokens"), "overflow", "8192"),
    ],
)
async def test_a_lasting_fault_gets_one_line_at_once(
    serve, model_at, transport, provider, response, kind, words
):
    server = serve(response)
    error = await failure_of(model_at(server.url, transport, provider))
    assert (error.kind, len(server.requests)) == (kind, 1)
    assert words in str(error)
    assert str(error).isprintable() and KEY not in str(error)


async def test_an_overflow_inside_the_stream_is_one_too(serve, model_at, transport):
    problem = {"message": "This endpoint's maximum context length is 4096 tokens", "code": 400}
    server = serve(answer(event({"error": problem})))
    error = await failure_of(model_at(server.url, transport, "openrouter"))
    assert (error.kind, error.window) == ("overflow", 4096)


@pytest.mark.parametrize("provider", ["ollama", "groq"])
async def test_a_server_that_is_not_running_is_named(model_at, transport, provider):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
    error = await failure_of(model_at(url, transport, provider))
    assert str(error).startswith(f"Cannot reach {url} (connection refused). Start the server")


@pytest.mark.parametrize(
    ("url", "key", "words"),
    [
        ("localhost:8000/v1", KEY, "must start with http"),
        ("http://127.0.0.1:port", KEY, "not a usable address"),
        ("http://127.0.0.1:99999", KEY, "not a usable address"),
        (None, KEY, "Give --base-url"),
        (None, "sk-ключ\n123456789", "paste it again"),
    ],
)
async def test_bad_settings_are_named(model_at, transport, url, key, words):
    assert words in str(await failure_of(model_at(url, transport, api_key=key)))


@pytest.mark.parametrize("provider", ["custom", "openai", "groq", "litellm"])
async def test_no_key_from_the_environment_goes_to_another_address(
    serve, model_at, transport, provider, monkeypatch
):
    for name in ("OPENAI_API_KEY", "GROQ_API_KEY"):
        monkeypatch.setenv(name, KEY)
    server = serve(said())
    await model_at(server.url, transport, provider, "openai/x", api_key=None).reply(tape(), ignore)
    assert KEY not in str(server.requests[0].headers)


@pytest.mark.parametrize("provider", ["custom", "anthropic", "google", "cerebras"])
async def test_a_redirect_is_reported_and_not_followed(serve, model_at, transport, provider):
    elsewhere = serve(said())
    server = serve(answer(status=307, Location=elsewhere.url))
    error = await failure_of(model_at(server.url, transport, provider))
    assert f"redirects to {elsewhere.url}" in str(error)
    assert not elsewhere.requests


async def test_a_proxy_is_used_but_never_for_loopback(serve, model_at, transport, monkeypatch):
    proxy, server = serve(said("proxied")), serve(said("straight"))
    monkeypatch.setenv("http_proxy", proxy.origin)
    monkeypatch.setenv("no_proxy", "")
    far = await model_at("http://model.invalid/v1", transport).reply(tape(), ignore)
    near = await model_at(server.url, transport).reply(tape(), ignore)
    assert (far.text, near.text) == ("proxied", "straight")


@pytest.mark.parametrize(
    ("provider", "cost"), [("openrouter", 0.25), ("routerai", None), ("custom", 0.25), ("vllm", 0)]
)
async def test_a_cost_counts_only_where_it_is_in_dollars(
    serve, model_at, transport, provider, cost
):
    model = model_at(serve(said(cost=0.25)).url, transport, provider)
    assert (await model.reply(tape(), ignore)).cost == cost


async def test_deepseeks_cache_hits_are_counted(serve, model_at, transport):
    model = model_at(serve(said(prompt_cache_hit_tokens=64)).url, transport, "deepseek")
    assert (await model.reply(tape(), ignore)).usage == Usage(100, 64, 10)


@pytest.mark.parametrize(
    ("provider", "given", "sent"),
    [
        ("deepseek", "deepseek/deepseek-chat", "deepseek-chat"),
        ("groq", "openai/gpt-oss-120b", "openai/gpt-oss-120b"),
        ("groq", "groq/openai/gpt-oss-120b", "openai/gpt-oss-120b"),
        ("groq", "groq/compound", "groq/compound"),
        ("openrouter", "openrouter/free", "openrouter/free"),
        ("openrouter", "openrouter/qwen/qwen3", "qwen/qwen3"),
        ("routerai", "openai/gpt-4.1", "openai/gpt-4.1"),
        ("ollama", "ollama/qwen3:8b", "qwen3:8b"),
        ("litellm", "together_ai/qwen/qwen3", "qwen/qwen3"),
        ("litellm", "deepinfra/qwen/qwen3", "qwen/qwen3"),
        ("litellm", "azure/mine", "mine"),
        ("litellm", "gpt-4o", "gpt-4o"),
    ],
)
async def test_the_provider_gets_its_own_name_for_the_model(
    serve, model_at, transport, provider, given, sent
):
    server = serve(said())
    await model_at(server.url, transport, provider, given).reply(tape(), ignore)
    assert server.requests[0].body["model"] == sent


async def test_openrouters_reasoning_details_go_back_whole(serve, model_at, transport):
    text = {"type": "reasoning.text", "index": 0, "format": "anthropic-claude-v1"}
    sealed = {"type": "reasoning.encrypted", "index": 1, "data": "xyz"}
    server = serve(
        answer(
            chunk(reasoning="One ", reasoning_details=[text | {"text": "One "}]),
            chunk(reasoning="two", reasoning_details=[text | {"text": "two"}]),
            chunk(reasoning_details=[text | {"signature": "sig"}]),
            chunk(reasoning_details=[sealed]),
            piece("{}", "read", index=0, id="a"),
            chunk("tool_calls"),
            DONE,
        )
    )
    model, live = model_at(server.url, transport, "openrouter"), []
    await model.reply(replayed(await model.reply(tape(), live.append)), ignore)
    assert [fragment.text for fragment in live] == ["One ", "two"]
    details = server.requests[1].body["messages"][2]["reasoning_details"]
    assert details == [text | {"text": "One two", "signature": "sig"}, sealed]


async def test_cerebras_gets_reasoning_under_its_own_name(serve, model_at, transport):
    server = serve(answer(chunk(reasoning="Hm."), *said().parts))
    model = model_at(server.url, transport, "cerebras")
    await model.reply(replayed(await model.reply(tape(), ignore)), ignore)
    assert server.requests[1].body["messages"][2] == {
        "role": "assistant",
        "content": "ok",
        "reasoning": "Hm.",
    }


async def test_mistral_gets_its_thinking_back_and_no_user_after_a_result(
    serve, model_at, transport
):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    call = piece("{}", "read", index=0, id="abcdefghi")
    server = serve(answer(chunk(content=[thinking]), call, chunk("tool_calls"), DONE))
    model = model_at(server.url, transport, "mistral", "magistral-medium-latest")
    await model.reply(replayed(await model.reply(tape(), ignore)), ignore)
    messages = server.requests[1].body["messages"]
    assert [m["role"] for m in messages[2:]] == ["assistant", "tool", "assistant", "user"]
    assert messages[2]["content"][0]["thinking"] == thinking["thinking"]
    assert "reasoning_content" not in messages[2]


async def test_a_transport_prints_nothing(serve, model_at, transport, capfd):
    model = model_at(serve(refusal(500, "Oops"), said()).url, transport, "deepseek")
    turn = Message("assistant", "", (Call("read", "{}", "a"),)), Message("tool", "", call_id="a")
    await model.reply(tape(*turn), ignore)
    assert capfd.readouterr() == ("", "")


async def test_reasoning_that_a_server_leaves_in_the_text_is_no_reply(serve, model_at, transport):
    model = model_at(serve(said("<think>hm</think>\n\n")).url, transport)
    reply = await model.reply(tape(), ignore)
    assert (reply.text.strip(), reply.reasoning) == ("", {"reasoning_content": "hm"})


@pytest.mark.parametrize(
    ("text", "thought", "rest"),
    [
        ("Maybe `a`?\n</think>\n\nIt is b.", "Maybe `a`?\n", "It is b."),
        ("Hm.</think>Strip `</think>`.", "Hm.", "Strip `</think>`."),
        ("An odd ` here\n</think>\n\nUse `b`.", "An odd ` here\n", "Use `b`."),
        ("```py\nx\n</think>\nIt is b.", "```py\nx\n", "It is b."),
        ("Strip `</think>` first.", None, None),
        ('It ends at "</think>".', None, None),
        ("Like so:\n```\n</think>\n```", None, None),
        ("Between <think> and </think> it muses.", None, None),
    ],
)
async def test_a_closing_tag_alone_ends_reasoning_unless_it_is_quoted(
    serve, model_at, transport, text, thought, rest
):
    reply = await model_at(serve(said(text)).url, transport).reply(tape(), ignore)
    assert (reply.text, reply.reasoning) == (
        rest or text,
        thought and {"reasoning_content": thought},
    )


COUNTED = chunk(usage={"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 11})
WHOLE = piece('{"path": "x"}', "read", index=0, id="a")


@pytest.mark.parametrize(
    ("parts", "accepted"),
    [
        ((WHOLE, COUNTED, DONE), True),
        ((WHOLE + COUNTED + DONE[:9], 0.02, DONE[9:]), True),
        ((WHOLE, COUNTED), False),
        ((WHOLE, DONE), False),
        ((HALF, COUNTED, DONE), False),
    ],
)
async def test_usage_and_done_stand_in_for_a_finish_reason(serve, model_at, parts, accepted):
    reply = await model_at(serve(answer(*parts), said()).url, "direct").reply(tape(), ignore)
    assert reply.calls == ((Call("read", '{"path": "x"}', "a"),) if accepted else ())


async def test_litellm_demands_a_finish_reason_so_the_hint_is_named(serve, model_at):
    error = await failure_of(model_at(serve(answer(WHOLE, COUNTED, DONE)).url, "litellm"))
    assert "--transport direct" in str(error)


async def test_a_refusal_in_its_own_field_is_one(serve, model_at):
    server = serve(answer(chunk(refusal="Not "), chunk(refusal="that."), chunk("stop"), DONE))
    error = await failure_of(model_at(server.url, "direct"))
    assert error.kind == "refusal" and "Not that." in str(error)


async def test_claude_gets_cache_marks_and_counts_writes_through_openrouter(
    serve, model_at, transport
):
    server = serve(said(prompt_tokens_details={"cached_tokens": 60, "cache_write_tokens": 30}))
    turn = Message("assistant", "", (Call("read", "{}", "a"),)), Message("tool", "x", call_id="a")
    sent = Tape(tape(*turn).blocks[:-1], sent=2)
    model = model_at(server.url, transport, "openrouter", "anthropic/claude-sonnet-4.5")
    assert (await model.reply(sent, ignore)).usage == Usage(100, 60, 10, 30)
    contents = [message.get("content") for message in server.requests[0].body["messages"]]
    marked = [isinstance(parts, list) and "cache_control" in parts[-1] for parts in contents]
    assert marked == [True, True, False, True]


@pytest.mark.parametrize(
    ("provider", "name", "key"),
    [("openai", "gpt-4o", "s1"), ("openai", "qwen3", None), ("vllm", "gpt-4o", None)],
)
async def test_the_session_is_the_cache_key_where_one_is_taken(
    serve, model_at, transport, provider, name, key
):
    server = serve(said())
    model = model_at(server.url, transport, provider, name)
    await model.reply(Tape(tape().blocks, session="s1"), ignore)
    assert server.requests[0].body.get("prompt_cache_key") == key

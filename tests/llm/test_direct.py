"""The dialects that plain endpoints speak."""

import json
import subprocess
import sys

import pytest

from skein_core.events import Call
from skein_core.tape.messages import Message
from skein_llm import Connection
from skein_llm.catalog import list_models
from skein_llm.request import direct_body
from skein_runtime.model import ModelError
from tests.llm.wire import DONE, KEY, answer, chunk, event, piece, refusal, replayed, said, tape

pytestmark = pytest.mark.anyio

X, Y = '{"path":"x"}', '{"path":"y"}'
DIALECTS = {
    "no index": [piece(X[:4], "read", id="a"), piece(X[4:]), piece(Y, "read", id="b")],
    "always index 0": [piece(X, "read", index=0, id="a"), piece(Y, "read", index=0, id="b")],
    "no id": [piece(X, "read", index=0), piece(Y, "read", index=0)],
    "one id": [piece(X, "read", id="a"), piece(Y, "read", id="a")],
    "objects": [piece({"path": "x"}, "read"), piece({"path": "y"}, "read")],
    "name on every piece": [piece(part, "read", index=0, id="a") for part in (X[:4], X[4:], "")]
    + [piece(Y, "read", index=1)],
    "new id on every piece": [
        piece(X[:4], "read", index=0, id="a"),
        piece(X[4:], index=0, id="b"),
        piece(Y, "read", index=1),
    ],
}


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_two_calls_stay_two_calls(serve, model_at, dialect):
    server = serve(answer(*DIALECTS[dialect], chunk("stop"), DONE))
    reply = await model_at(server.url, "direct").reply(tape(), print)
    assert [(call.name, call.arguments) for call in reply.calls] == [("read", X), ("read", Y)]


async def test_text_survives_any_framing(serve, model_at):
    text = "a\u2028b\x85ж🙂"
    events = "event: message\n" + chunk(content=text) + chunk("stop")
    data = events.replace("data: ", "data:").replace("\n", "\r\n").rstrip().encode()
    server = serve(answer(*(data[i : i + 3] for i in range(0, len(data), 3)), kind="text/plain"))
    assert (await model_at(server.url, "direct").reply(tape(), print)).text == text


async def test_a_server_that_does_not_stream_works(serve, model_at):
    call = {"id": "a", "function": {"name": "read", "arguments": X}}
    whole = {"choices": [{"message": {"content": "ok", "tool_calls": [call]}}]}
    server = serve(answer(json.dumps(whole, indent=2), kind="application/json"))
    reply = await model_at(server.url, "direct").reply(tape(), print)
    assert (reply.text, reply.calls) == ("ok", (Call("read", X, "a"),))


@pytest.mark.parametrize("junk", ['data: {"choices": [\n\n', "data: 7\n\n", chunk("error")])
async def test_an_unreadable_stream_is_retried(serve, model_at, junk):
    server = serve(answer(chunk(content="lost"), junk, chunk("stop")), said())
    assert (await model_at(server.url, "direct").reply(tape(), print)).text == "ok"


async def test_an_endless_reply_is_refused(serve, model_at, monkeypatch):
    monkeypatch.setattr("skein_llm.network.RESPONSE_LIMIT", 1000)
    with pytest.raises(ModelError, match="past 1,000 bytes"):
        await model_at(serve(said("x" * 2000)).url, "direct").reply(tape(), print)


async def test_reasoning_and_signatures_go_back_as_they_came(serve, model_at):
    extra = {"google": {"thought_signature": "sig"}}
    call = piece(X, "read", id="a", extra_content=extra)
    server = serve(answer(chunk(reasoning="Hm."), call, chunk("stop"), DONE))
    model = model_at(server.url, "direct", "google")
    await model.reply(replayed(await model.reply(tape(), print)), print)
    turn = server.requests[1].body["messages"][2]
    assert (turn["reasoning"], turn["tool_calls"][0]["extra_content"]) == ("Hm.", extra)


@pytest.mark.parametrize("provider", ["custom", "mistral", "deepseek"])
async def test_direct_body_is_what_is_sent_and_its_prefix_is_stable(serve, model_at, provider):
    turn = Message("assistant", "", (Call("read", X, "a"),)), Message("tool", "x", call_id="a")
    server, sent = serve(said()), tape(*turn, Message("user", "Aside."))
    await model_at(server.url, "direct", provider).reply(sent, print)
    body = direct_body(sent, provider)
    assert body == {name: server.requests[0].body[name] for name in ("messages", "tools")}
    later = direct_body(tape(*turn, Message("user", "Aside."), *turn), provider)["messages"]
    assert later[: len(body["messages"]) - 1] == body["messages"][:-1]
    assert ("reasoning_content" in later[2]) == (provider == "deepseek")


@pytest.mark.parametrize(
    ("typed", "path"),
    [
        ("/v1/", "/v1/chat/completions"),
        ("/v1/chat/completions", "/v1/chat/completions"),
        ("/v1?api-version=1", "/v1/chat/completions?api-version=1"),
    ],
)
async def test_address_and_key_work_as_people_paste_them(serve, model_at, typed, path):
    server = serve(said())
    await model_at(server.origin + typed, "direct", api_key=f"{KEY}\r\n").reply(tape(), print)
    request = server.requests[0]
    assert (request.path, request.headers["Authorization"]) == (path, f"Bearer {KEY}")


@pytest.mark.parametrize(
    ("provider", "base", "path", "listing", "names"),
    [
        ("custom", "/v1", "/v1/models", {"data": [{"id": "b"}, {"id": "a"}]}, ["a", "b"]),
        ("ollama", "/v1", "/v1/models", {"data": None}, []),
        ("google", "/openai/", "/openai/models", {"data": [{"id": "models/a"}]}, ["a"]),
        ("custom", "/inference", "/inference/models", [{"id": "openai/a"}], ["openai/a"]),
        ("anthropic", "/v1", "/v1/models?limit=1000", {"data": [{"id": "a"}]}, ["a"]),
    ],
)
async def test_models_are_listed(serve, provider, base, path, listing, names):
    server = serve(answer(json.dumps(listing), kind="application/json"))
    assert await list_models(Connection(provider, "", server.origin + base, KEY)) == names
    assert server.requests[0].path == path and KEY in str(server.requests[0].headers)


@pytest.mark.parametrize(
    ("response", "words"),
    [
        (refusal(401, "No"), "skein auth login groq"),
        (refusal(500, "Oops"), "Try again"),
        (answer("<html>", kind="text/html"), "--base-url"),
    ],
)
async def test_a_failed_listing_names_the_hint(serve, response, words):
    with pytest.raises(ModelError, match=words):
        await list_models(Connection("groq", "", serve(response).url, KEY))


@pytest.mark.slow
def test_a_direct_call_imports_nothing_heavy(serve, pytestconfig):
    server = serve(said())
    command = [sys.executable, "-m", "tests.llm.launch", server.url, "direct"]
    output = subprocess.check_output(command, cwd=pytestconfig.rootpath)
    assert json.loads(output) == [[server.server_port], []]


@pytest.mark.parametrize(("provider", "kept"), [("openai", False), ("custom", True)])
async def test_litellms_own_fields_go_only_to_what_may_be_its_proxy(
    serve, model_at, provider, kept
):
    call = Call("read", X, "a", {"provider_specific_fields": {"thought_signature": "c2ln"}})
    turn = Message("assistant", "", (call,), reasoning={"reasoning_items": [{"id": "rs_1"}]})
    server = serve(said())
    await model_at(server.url, "direct", provider).reply(tape(turn), print)
    sent = json.dumps(server.requests[0].body)
    assert ("c2ln" in sent, "rs_1" in sent) == (kept, kept)


async def test_a_gateway_does_not_hide_the_models_own_stop_reason(serve, model_at):
    ending = {"finish_reason": "length", "native_finish_reason": "model_context_window_exceeded"}
    server = serve(answer(event({"choices": [ending]}), DONE))
    with pytest.raises(ModelError) as caught:
        await model_at(server.url, "direct", "openrouter").reply(tape(), print)
    assert caught.value.kind == "overflow"

"""A refusal costs the least that its cause calls for. Each server enforces a vendor's rule."""

import base64
import json
import struct

import pytest

from skein_core import events as e
from skein_llm import Connection, connect
from skein_runtime import Agent, Retrying, tool
from skein_runtime.model import ModelError
from tests.llm.conversation import PIXEL, converse, reads
from tests.llm.vendors.base import Refused, Turn, require
from tests.llm.vendors.chat import Chat
from tests.llm.vendors.claude import ERRORS, Claude
from tests.llm.wire import KEY, answer, refusal, replayed, said, tape

pytestmark = pytest.mark.anyio
TOO_LARGE = "image.source.base64.data: At least one of the image dimensions exceed max allowed size"


def agent_for(serve, vendor, workspace, transport="anthropic", **options):
    to = Connection(vendor.PROVIDER, vendor.MODELS[0], serve(vendor).url, KEY, transport)
    return Agent(connect(to), workspace, yes=True, **options)


def warnings(agent):
    return [record.text for record in agent.records if isinstance(record, e.Warned)]


def png(width, height, padding=b""):
    return PIXEL[:16] + struct.pack(">II", width, height) + PIXEL[24:] + padding


def sizes_in(body):
    blocks = [b for message in body["messages"] for b in message["content"] if b["type"] == "image"]
    return [struct.unpack(">II", base64.b64decode(b["source"]["data"])[16:24]) for b in blocks]


class SeeingClaude(Claude):
    most_bytes = 32_000_000

    def accept(self, request):
        if int(request.headers["Content-Length"]) > self.most_bytes:
            raise Refused("Request exceeds the maximum size", 413)
        sizes = sizes_in(request.body)
        longest = max(map(max, sizes), default=0)
        require(longest <= 8000, f"{TOO_LARGE}: 8000 pixels")
        require(len(sizes) <= 20 or longest <= 2000, f"{TOO_LARGE} for many-image requests: 2000")
        return super().accept(request)


async def test_a_faulty_image_costs_only_itself(serve, workspace):
    shapes = {"old": (10, 10), "tall": (1280, 9000), "beside": (20, 20), "later": (30, 30)}
    shapes |= {"taller": (1, 9001), "tallest": (1, 9002)}
    for name, shape in shapes.items():
        (workspace / name).write_bytes(png(*shape))
    batches = ["old"], ["tall", "beside"], ["taller"], ["tallest"], ["later"]
    vendor = SeeingClaude(*(Turn(calls=reads(*batch)) for batch in batches))
    async with agent_for(serve, vendor, workspace) as agent:
        assert (await agent.run("Look.")).report == "ok"
    assert sizes_in(vendor.served[-1].body) == [(10, 10), (20, 20), (30, 30)]
    assert "refuses the image tall" in json.dumps(vendor.served[-1].body)
    assert "without the image tallest." in warnings(agent)[-1]


@pytest.mark.slow
@pytest.mark.parametrize("limit", ["count", "bytes"])
async def test_of_too_many_images_the_old_ones_go_and_nothing_else(
    serve, workspace, limit, monkeypatch
):
    monkeypatch.setitem(ERRORS, 413, "request_too_large")
    width, padding = (2880, b"") if limit == "count" else (100, bytes(30_000))
    for number in range(24):
        (workspace / f"{number}.png").write_bytes(png(width, number, padding))
    vendor = SeeingClaude(*(Turn(calls=reads(f"{n}.png")) for n in (*range(24), 0)))
    vendor.most_bytes = 850_000
    async with agent_for(serve, vendor, workspace) as agent:
        assert (await agent.run("Look.")).report == "ok"
        assert agent.state.window == agent.state.config.window
    last = vendor.served[-1].body
    assert [height for _, height in sizes_in(last)] == [*range(10, 24), 0]
    assert len(vendor.refused) == 1 and "The image 1.png." in json.dumps(last)
    assert "the older images" in warnings(agent)[0]


@pytest.mark.parametrize(
    ("words", "told"),
    [
        ("tools.{}.custom.input_schema: invalid", "the tool odd"),
        ("One of the function declarations is invalid", "the tools of servers and programs"),
    ],
)
async def test_a_tool_whose_schema_is_refused_costs_only_itself(serve, workspace, words, told):
    def odd(text: str) -> str:
        """Has a schema that the provider dislikes."""
        return text

    class Picky(Claude):
        def accept(self, request):
            for number, offered in enumerate(request.body["tools"]):
                require(offered["name"] != "odd", words.format(number))
            return super().accept(request)

    vendor = Picky()
    async with agent_for(serve, vendor, workspace, tools=[tool(odd)]) as agent:
        assert [(await agent.run(text)).report for text in ("One.", "Two.")] == ["ok", "ok"]
    assert len(vendor.refused) == 1 and f"without {told}" in warnings(agent)[0]


@pytest.mark.slow
@pytest.mark.parametrize("transport", ["direct", "litellm"])
async def test_a_thinking_model_at_any_address_gets_its_reasoning(serve, workspace, transport):
    class Thinking(Chat):
        PROVIDER = "custom"

        def accept(self, request):
            calls = [message for message in request.body["messages"] if "tool_calls" in message]
            rule = "The `reasoning_content` in the thinking mode must be passed back to the API."
            require(all(message.get("reasoning_content") for message in calls), rule)
            return super().accept(request)

    vendor = Thinking()
    records = await converse(vendor, serve(vendor).url, transport, workspace)
    assert vendor.refused and e.Evicted in map(type, records)
    assert e.ModelFailed not in map(type, records)


@pytest.mark.parametrize(
    ("field", "words"),
    [
        ("reasoning_content", "messages.2: property 'reasoning_content' is unsupported"),
        ("stream_options", "Extra inputs are not permitted: stream_options"),
        ("max_tokens", "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        ("cache_control", "Unknown field: cache_control"),
    ],
)
async def test_a_field_that_the_server_refuses_is_not_sent_again(serve, model_at, field, words):
    server = serve(lambda r: refusal(400, words) if f'"{field}"' in json.dumps(r.body) else said())
    model = model_at(server.url, "direct", model="claude-like", max_tokens=99)
    turn = replayed(e.ModelReplied(text="Hi.", reasoning={"reasoning_content": "Hm."}))
    assert [(await model.reply(turn, id)).text for _ in range(2)] == ["ok", "ok"]
    assert len(server.requests) == 3


@pytest.mark.parametrize("words", ["Content Exists Risk", "No reason is given."])
async def test_refused_text_in_the_diff_is_left_out_in_strict_mode(serve, workspace, words):
    class Filtering(Chat):
        def accept(self, request):
            require("forbidden" not in json.dumps(request.body), words)
            return super().accept(request)

    def move(state):
        return Turn(calls=(("move", {"state": state, "goal": "Go on."}),))

    command = {"command": "echo forbid'den' > notes.txt"}
    steps = [move("Patch"), Turn(calls=(("bash", command),)), Turn("Done.")]
    vendor = Filtering(*steps, move("Verification"), Turn("Seen."), move("End"))
    async with agent_for(serve, vendor, workspace, "direct", strict=True) as agent:
        result = await agent.run("Write the notes.", operation="task")
    assert (result.outcome, len(vendor.script)) == ("unchecked", 0)
    assert "without the diff" in warnings(agent)[-1]
    assert "Write the notes." in json.dumps(vendor.served[-1].body)


async def test_the_users_own_words_are_never_inside_a_result(serve, workspace):
    class User:
        async def answer(self, question):
            return "Use teal."

        async def approve(self, question):
            return e.ApprovalAnswered("no", "Not on Fridays.")

    calls = ("ask", {"question": "Which colour?"}), ("bash", {"command": "rm -r x"})
    vendor = Claude(Turn(calls=calls))
    to = Connection("anthropic", vendor.MODELS[0], serve(vendor).url, KEY)
    async with Agent(connect(to), workspace, user=User()) as agent:
        await agent.run("Paint it.")
    blocks = [(m["role"], b) for m in vendor.served[-1].body["messages"] for b in m["content"]]
    for words in "Use teal.", "Not on Fridays.":
        assert [(role, b["type"]) for role, b in blocks if words in str(b)] == [("user", "text")]


@pytest.fixture
def clock(monkeypatch):
    """The seconds that a model has waited. No wait takes any time."""
    waits = []

    async def sleep(seconds):
        waits.append(seconds)

    monkeypatch.setattr("skein_llm.model.anyio", type("Anyio", (), {"sleep": sleep}))
    return waits


def gemini(left):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": f"{int(left)}s"}]
    return {"code": 429, "message": "Quota exceeded", "details": details}


@pytest.mark.parametrize(
    ("lifts", "error", "tries"),
    [
        (52, lambda left: {"message": f"Rate limit. Please retry after {left:.0f} seconds."}, 2),
        (125.5, lambda left: {"message": f"Please try again in 2m{left - 120}s."}, 2),
        (0.9, gemini, 2),
        (37.9, gemini, 2),
        (170, lambda _: {"message": "Slow down."}, 9),
    ],
)
async def test_a_limit_that_lifts_within_minutes_is_waited_out(serve, clock, lifts, error, tries):
    def limited(_):
        body = json.dumps({"error": error(left := lifts - sum(clock))})
        return answer(body, status=429, kind="application/json") if left > 0 else said()

    server, shown = serve(limited), []
    model = connect(Connection("custom", "mock", server.url, window=99_999))
    assert (await model.reply(tape(), shown.append)).text == "ok"
    await model.aclose()
    assert [item.seconds for item in shown if isinstance(item, Retrying)] == clock
    assert len(server.requests) <= tries and sum(clock) < lifts + 70


@pytest.mark.parametrize(
    ("words", "told", "most"), [("Try again in 2h0m0s.", "120 minutes", 0), ("No.", "Gave up", 400)]
)
async def test_a_limit_that_stays_is_reported(serve, clock, words, told, most):
    model = connect(Connection("custom", "mock", serve(refusal(429, words)).url, window=99_999))
    with pytest.raises(ModelError, match=told):
        await model.reply(tape(), id)
    await model.aclose()
    assert sum(clock) <= most


@pytest.mark.parametrize("raw", ["Odd schema", '{"error": {"message": "Odd schema"}}'])
async def test_openrouters_own_cause_is_shown(serve, model_at, transport, raw):
    error = {"code": 400, "message": "Provider returned error", "metadata": {"raw": raw}}
    server = serve(answer(json.dumps({"error": error}), status=400, kind="application/json"))
    with pytest.raises(ModelError, match="400: Provider returned error: Odd schema"):
        await model_at(server.url, transport, "openrouter").reply(tape(), id)

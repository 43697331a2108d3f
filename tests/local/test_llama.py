"""Every transport against a real llama.cpp server."""

import json
import subprocess
import sys

import httpx
import pytest

from skein_core.events import Call
from skein_core.tape.messages import Block, Message, Tape
from skein_llm import Connection, connect
from skein_llm.catalog import list_models
from skein_llm.transport_names import TRANSPORTS
from skein_runtime.model import ModelError
from tests.llm.wire import READ, tape

pytestmark = [pytest.mark.local, pytest.mark.anyio]


@pytest.fixture(params=TRANSPORTS)
async def model(request, llama_url):
    name, *_ = await list_models(Connection("custom", "", llama_url))
    model = connect(
        Connection("custom", name, llama_url, None, request.param, max_tokens=24, temperature=0)
    )
    yield model
    await model.aclose()


def asking(question):
    return Tape((Block("working", (Message("user", question),)),))


async def test_a_reply_streams_piece_by_piece(model):
    live = []
    reply = await model.reply(asking("What is the capital of France?"), live.append)
    assert "Paris" in reply.text
    assert len(live) > 1 and "".join(fragment.text for fragment in live) == reply.text
    assert reply.usage.input > 0 and reply.usage.output > 1


async def test_the_output_limit_cuts_a_reply_off(model):
    reply = await model.reply(asking("Tell a long story about a lighthouse."), print)
    assert (reply.cut_off, reply.usage.output) == (True, 24)


async def test_a_turn_with_a_call_is_accepted_and_its_prefix_is_cached(model):
    turn = Message("assistant", "", (Call(READ.name, '{"path": "a.txt"}', "abcdefghi"),))
    first = await model.reply(tape(), print)
    second = await model.reply(tape(turn, Message("tool", "hello", call_id="abcdefghi")), print)
    assert second.text or second.calls
    assert first.usage.input / 2 < second.usage.cached < first.usage.input < second.usage.input


async def test_an_overflow_names_the_real_window(model, llama_url):
    settings = httpx.get(f"{llama_url.removesuffix('/v1')}/props", trust_env=False).json()
    window = settings["default_generation_settings"]["n_ctx"]
    with pytest.raises(ModelError) as caught:
        await model.reply(asking("word " * (window + 100)), print)
    assert (caught.value.kind, caught.value.window) == ("overflow", window)
    assert (await model.info()).window == window


def test_litellm_fetches_nothing_and_is_silent_from_import_to_exit(llama_url, pytestconfig):
    command = [sys.executable, "-m", "tests.llm.launch", llama_url, "litellm"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=pytestconfig.rootpath)
    assert done.stderr == ""
    assert json.loads(done.stdout)[0] == [httpx.URL(llama_url).port]

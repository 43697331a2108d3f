"""The whole engine against each vendor's rules."""

import json
from itertools import pairwise

import pytest

from skein_core import events as e
from skein_llm import Connection, connect
from skein_runtime import Agent
from tests.llm.conversation import STEERING, converse, reads, replies_and_rewrites
from tests.llm.vendors.base import Turn
from tests.llm.vendors.chat import Chat
from tests.llm.vendors.claude import Claude
from tests.llm.vendors.gpt import GPT
from tests.llm.wire import KEY

pytestmark = pytest.mark.anyio
each_vendor = pytest.mark.parametrize(
    ("transport", "kind"),
    [("direct", Chat), ("anthropic", Claude), ("responses", GPT), ("litellm", Chat)],
)


@each_vendor
async def test_a_session_is_never_refused_and_stays_cached(serve, workspace, transport, kind):
    vendor = kind()
    records = await converse(vendor, serve(vendor).url, transport, workspace)
    assert not vendor.refused
    assert {e.Collapsed, e.Evicted} <= set(map(type, records))
    sent = [json.dumps(served.body) for served in vendor.served]
    assert "image/png" in sent[0] and STEERING in sent[1] and STEERING in sent[-1]
    replies = list(replies_and_rewrites(records))
    assert sum(not rewritten for _, rewritten in replies) > len(replies) / 2
    for number, ((before, _), (reply, rewritten)) in enumerate(pairwise(replies), start=1):
        assert (f"Thought {number}." in sent[number]) != rewritten
        assert rewritten or reply.usage.cached >= before.usage.input


@each_vendor
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("key", "refused the key"),
        ("model", "has no model"),
        ("quota", "out of credit"),
        ("refusal", "declined to answer"),
    ],
)
async def test_a_fault_stops_the_unit_and_loses_nothing(
    serve, workspace, transport, kind, fault, words
):
    (workspace / "notes.txt").write_text("the secret word is teal\n")

    def last_good_turn():
        vendor.out_of_quota = fault == "quota"
        vendor.key = "revoked" if fault == "key" else KEY
        vendor.MODELS = () if fault == "model" else kind.MODELS
        return Turn(calls=reads("notes.txt"))

    vendor = kind(last_good_turn, Turn(stop=kind.DECLINED))
    server = serve(vendor)
    model = connect(Connection(kind.PROVIDER, kind.MODELS[0], server.url, KEY, transport))
    async with Agent(model, workspace) as agent:
        stopped = await agent.run("What is the word?")
        (failure,) = [record for record in agent.records if isinstance(record, e.ModelFailed)]
        assert (stopped.outcome, len(server.requests)) == ("stopped", 2)
        assert words in failure.message and failure.message in stopped.report
        vendor.out_of_quota, vendor.key, vendor.MODELS, vendor.script = False, KEY, kind.MODELS, []
        assert (await agent.run()).report == "ok"
    first, second = vendor.served[0], vendor.served[-1]
    assert "teal" in json.dumps(second.body) and second.cached >= first.tokens

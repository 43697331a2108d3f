"""/context and /compact."""

import re

import pytest

from skein_core import events as e
from skein_core.reducer import fold
from skein_core.tape.render import render
from skein_runtime import Agent, ScriptedModel, SkeinError, call
from tests.runtime.dialogue.talking import enter, of

pytestmark = pytest.mark.anyio
READS = call("read", path="small.txt"), call("read", path="big.txt")


@pytest.fixture(autouse=True)
def files(workspace):
    (workspace / "AGENTS.md").write_text("Be brief.\n" * 50)
    (workspace / "small.txt").write_text("tiny line\n" * 20)
    (workspace / "big.txt").write_text("a bulky line of text\n" * 600)


def next_request(agent):
    return "\n".join(message.text for message in render(agent.state).messages)


def pause_after_the_big_file(agent):
    def pause(item):
        if isinstance(item, e.Observed) and item.subject == "big.txt":
            agent.interrupt()

    agent.listen(pause)


def number(text):
    return int(text.replace(",", ""))


async def in_use(agent):
    return number(re.match(r"In use: about (\S+)", await enter(agent, "/context"))[1])


async def test_context_lists_parts_that_add_up_and_the_largest_results(workspace):
    async with Agent(ScriptedModel([*READS, "Read."]), workspace) as agent:
        assert "once you have sent a message" in await enter(agent, "/context")
        await enter(agent, "Read both.")
        parts, results = (await enter(agent, "/context")).split("The largest results:")
        rows = re.findall(r"(?m)^ *([\d,]+) +(\d+)%  (.*)", parts)
        assert [label.split()[0] for *_, label in rows] == [
            *("System", "Instructions", "Descriptions", "Your", "The", "Results")
        ]
        assert sum(number(row[0]) for row in rows) == pytest.approx(await in_use(agent), abs=6)
        assert sum(int(row[1]) for row in rows) == pytest.approx(100, abs=3)
        assert re.findall(r"%  (.*)", results) == ["read big.txt", "read small.txt"]


async def test_compact_frees_what_it_says_and_the_session_opens_the_same(workspace):
    async with Agent(ScriptedModel([*READS, "They are bulky."]), workspace) as agent:
        with pytest.raises(SkeinError, match="once you have sent a message"):
            await enter(agent, "/compact")
        receipt = (await enter(agent, "Read both, please.")).receipt
        before = await in_use(agent)
        freed = number(re.match(r"Freed about (\S+)", await enter(agent, "/compact"))[1])
        assert before - await in_use(agent) == freed > 2_000
        assert "Summaries of earlier work" in await enter(agent, "/context")
        assert "In use" not in await enter(agent, "/status")  # the last call's share is stale
        assert "nothing to compact" in await enter(agent, "/compact")
        assert len(of(agent, e.Collapsed)) == 1 and agent.result().receipt == receipt
        sent, session = next_request(agent), agent.session
    assert "Read both, please." in sent and "They are bulky." in sent and "bulky line" not in sent
    async with Agent(ScriptedModel(["Yes."]), workspace, session=session) as agent:
        assert next_request(agent) == sent
        assert (await enter(agent, "Sure?")).report == "Yes."
        call_made = of(agent, e.ModelReplied)[-1]
        assert render(fold(agent.records[: call_made.seq - 1])).digest == call_made.tape


async def test_a_paused_task_goes_on_after_compact(workspace):
    async with Agent(ScriptedModel(READS), workspace, yes=True) as agent:
        pause_after_the_big_file(agent)
        assert (await enter(agent, "Shorten small.txt.")).outcome == "interrupted"
        assert "Freed about" in await enter(agent, "/compact")
        assert "Shorten small.txt." in next_request(agent) and "big.txt" in next_request(agent)
        session = agent.session
    steps = call("write", path="small.txt", content="short\n"), "Shortened."
    async with Agent(ScriptedModel(steps), workspace, yes=True, session=session) as agent:
        assert (await enter(agent, "/resume")).report == "Shortened."
        assert len(of(agent, e.UnitOpened)) == 1 and "bulky line" not in next_request(agent)
    assert (workspace / "small.txt").read_text() == "short\n"


async def test_strict_mode_does_not_bring_back_what_was_compacted(workspace):
    async with Agent(ScriptedModel(READS), workspace, strict=True) as agent:
        pause_after_the_big_file(agent)
        await agent.run("Look.", operation="review")
        assert "Freed about" in await enter(agent, "/compact")
        agent.model = ScriptedModel([READS[1]])
        await agent.run()
        (sent,) = agent.model.tapes
        assert "Look." in str(sent.as_json()) and "bulky line" not in str(sent.as_json())


async def test_compact_never_shortens_what_the_user_said(workspace):
    pasted = "".join(f"Rule {n} matters.\n" for n in range(5_000)).strip()
    async with Agent(ScriptedModel([*READS, "Read."]), workspace) as agent:
        await enter(agent, pasted)
        assert "Only the results of tools" in await enter(agent, "/compact")
        assert pasted in next_request(agent) and "bulky line" not in next_request(agent)

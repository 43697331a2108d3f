"""Nobody waits for evidence: stopping the trials, `/verify`, and one verdict for a plan."""

import anyio
import pytest

from skein_core import events as e
from skein_runtime import Agent, ScriptedModel, SkeinError, call
from skein_runtime.store.queue import Queued
from tests import shop
from tests.runtime.dialogue.talking import enter, of
from tests.runtime.evidence.running import runs_of
from tests.shop import BREAK, FIX, NEW_TEST, TIDY, UNITTEST, check

pytestmark = [pytest.mark.slow, pytest.mark.anyio, pytest.mark.usefixtures("trials")]


@pytest.fixture
def talk(workspace):
    shop.create(workspace)
    agents = []

    def start(*steps, **options):
        agents.append(agent := Agent(ScriptedModel(steps), workspace, yes=True, **options))
        agent.engine.start_dialogue()
        return agent

    yield start
    for agent in agents:
        agent.close()


async def during_a_trial(agent, act):
    async def wait():
        while not of(agent, e.TrialStarted):
            await anyio.sleep(0.005)
        act()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(wait)
        result = await agent.run("Mend it.")
        tasks.cancel_scope.cancel()
    return result


async def test_an_interruption_keeps_the_report_and_the_pass_and_verify_completes_it(talk):
    agent = talk([FIX, NEW_TEST], "Mended.", "Hello.", check=UNITTEST)
    result = await during_a_trial(agent, agent.interrupt)
    assert (result.verdict, result.outcome, result.report) == ("passes", "verified", "Mended.")
    assert "trials were stopped" in result.receipt.summary and not agent.engine.unfinished
    assert (await enter(agent, "Hi.")).report == "Hello."
    assert runs_of(agent.records, UNITTEST) == 1
    result = await enter(agent, "/verify")
    assert (result.verdict, result.changed) == ("proved", ("cart.py", "tests/test_cart.py"))
    assert len(agent.model.tapes) == 3


async def test_a_message_ends_the_trials_and_is_answered(talk):
    agent = talk([FIX, NEW_TEST], "Mended.", "Hello.", check=UNITTEST)
    result = await during_a_trial(agent, lambda: agent.steer("Hi."))
    first = of(agent, e.UnitEnded)[0]
    assert (first.outcome, first.report) == ("verified", "Mended.")
    assert result.report == "Hello." and not of(agent, e.TrialFinished)


async def test_an_interruption_never_makes_a_red_check_look_better(talk):
    agent = talk([FIX, NEW_TEST, BREAK], "Mended.", check=UNITTEST, allow_old_failures=True)
    result = await during_a_trial(agent, agent.interrupt)
    assert (result.verdict, len(result.tests.broke)) == ("failed", 1)


async def test_an_interruption_of_the_trials_holds_queued_messages_back(talk):
    agent = talk([FIX, NEW_TEST], "Mended.", check=UNITTEST)

    def queue_and_interrupt():
        agent.engine.queued.replace([Queued("Later.", None)])
        agent.interrupt()

    assert (await during_a_trial(agent, queue_and_interrupt)).outcome == "verified"
    assert [message.text for message in agent.engine.queued.messages] == ["Later."]


async def test_verify_covers_all_units_by_the_models_last_check(talk):
    agent = talk([FIX, check(UNITTEST)], "Mended.", [NEW_TEST, check(UNITTEST)], "Tested.")
    verdicts = [(await enter(agent, line)).verdict for line in ("Mend.", "Test.", "/verify")]
    assert verdicts == ["passes", "passes", "proved"]


async def test_verify_says_what_it_lacks(talk):
    agent = talk(TIDY, "Tidied.", "No command tests that.")
    with pytest.raises(SkeinError, match="nothing to verify"):
        await enter(agent, "/verify")
    await enter(agent, "Tidy.")
    with pytest.raises(SkeinError, match="no check"):
        await enter(agent, "/verify")


async def test_an_earlier_units_pass_is_the_baseline_of_the_next(talk):
    more = shop.edit("tests/test_label.py", "cart.label(5), '5 cents'", "'5 cents', cart.label(5)")
    agent = talk([FIX, NEW_TEST], "Mended.", [TIDY, more], "Tidied.", check=UNITTEST)
    await enter(agent, "Mend.")
    result = await enter(agent, "Tidy.")
    assert (result.evidence, runs_of(agent.records, UNITTEST)) == ("passed_before", 2)


@pytest.mark.parametrize("last_check", [UNITTEST, None])
async def test_a_plan_of_code_and_then_its_tests_gets_one_verdict(talk, last_check):
    first = "python3 -c 'import cart'" if last_check else UNITTEST
    items = [{"title": "Code", "check": first}, {"title": "Tests", "check": last_check}]
    agent = talk(call("submit_plan", items=items), FIX, "Mended.", NEW_TEST, "Tested.")
    await enter(agent, "/plan Mend it.")
    result = await enter(agent, "/execute")
    assert [judged.verdict for judged in of(agent, e.Judged)] == ["passes", "proved"]
    assert {trial.unit for trial in of(agent, e.TrialStarted)} == {agent.state.unit.number}
    assert result.receipt.summary.startswith("Proved: test_one fails without")


async def test_verify_does_not_blame_the_session_for_the_users_edit_of_a_protected_file(talk):
    agent = talk([FIX, NEW_TEST], "Mended.", check=UNITTEST, protect="README.md")
    await enter(agent, "Mend.")
    (agent.root / "README.md").write_text("Mine.\n")
    assert (await enter(agent, "/verify")).verdict == "proved"


async def test_an_interruption_of_the_probes_keeps_the_proof_and_names_what_is_left(talk):
    extra = shop.edit("cart.py", "{cents}", "{abs(cents)}")
    agent = talk([FIX, extra, NEW_TEST], "Mended.", check=UNITTEST)
    agent.listen(lambda news: isinstance(news, e.Inspected) and agent.interrupt())
    result = await agent.run("Mend it.")
    assert (result.verdict, result.untested) == ("proved", None)
    assert "Untried  cart.py:2, cart.py:6: the trials were stopped" in str(result.receipt)

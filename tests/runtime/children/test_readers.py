"""`delegate`, through the library and real HTTP."""

import json
import threading

import anyio
import pytest

from skein_core import events as e
from skein_llm import Connection, connect
from skein_runtime import Agent, SkeinError, load, tool
from tests.endpoint import Endpoint, call, error, reply


def model_for(parent, child, cost=None):
    """Each script is a list of steps, or for children a function of the question that gives one."""

    def answer(request):
        text = json.dumps(request["messages"])
        turn = sum(message["role"] == "assistant" for message in request["messages"])
        if "Start state Inquiry" in text:
            step = child(request["messages"][1]["content"].split("\n")[0])[turn]
        else:
            step = parent[turn]
        step = step(request) if callable(step) else step
        if isinstance(step, str):
            return reply(step, cost=cost)
        return reply("", step, cost=cost) if "name" in step else step

    return Endpoint(answer)


def agent_for(endpoint, workspace, **options):
    return Agent(connect(Connection("custom", "mock", endpoint.url)), workspace, **options)


def ask(*requests):
    return reply("", *(call("delegate", request=request) for request in requests))


def results(agent, name="delegate"):
    return [r for r in agent.records if isinstance(r, e.Observed) and r.tool == name]


def children_of(agent):
    return [load(r.session) for r in agent.records if isinstance(r, e.ChildStarted)]


def test_several_run_at_once_and_only_their_answers_reach_the_tape(workspace):
    (workspace / "a").write_text("the long text of a\n")
    all_three = threading.Barrier(3)

    def child(question):
        return [lambda _: [all_three.wait(60), call("read", path="a")][1], f"About {question}"]

    with model_for([ask("x?", "y?", "z?"), "Done."], child, 0.5) as endpoint:
        agent = agent_for(endpoint, workspace)
        with agent:
            result = agent.run_sync("A secret plan.")
    assert [each.text for each in results(agent)] == ["About x?", "About y?", "About z?"]
    _, *theirs, last = map(json.dumps, endpoint.requests)
    assert "About z?" in last and "the long text" not in last
    assert not any("secret plan" in request for request in theirs)
    assert (result.receipt.spending.calls, agent.state.cost, result.changed) == (8, 3.5, ())
    for session in load(agent.session), *children_of(agent):
        assert all(made.tape == tape.digest for made, tape in session.tapes())
    assert children_of(agent)[0].units[0].report == "About x?"


def test_a_child_can_neither_write_nor_delegate_even_with_yes(workspace):
    def change() -> None:
        """A tool of the program's."""
        (workspace / "d").touch()

    tries = [
        call("write", path="a", content="a"),
        call("bash", command="touch b"),
        call("check", command="touch c"),
        call("change"),
        call("task"),
        call("delegate", request="More?"),
    ]
    with (
        model_for([ask("x?"), "Done."], lambda _: [reply("", *tries), "No."]) as endpoint,
        agent_for(endpoint, workspace, yes=True, tools=[tool(change)]) as agent,
    ):
        agent.run_sync("Go.")
    (child,) = children_of(agent)
    assert not list(workspace.iterdir()) and "ok" not in {row["status"] for row in child.tools()}
    offered = {each["function"]["name"] for each in endpoint.requests[1]["tools"]}
    assert offered == {"read", "list", "grep", "bash", "fetch", "recall", "search", "ask"}


def test_one_that_follows_an_edit_sees_it(workspace):
    calls = [
        *ask("before")["calls"],
        call("write", path="a", content="new"),
        *ask("after")["calls"],
    ]

    def child(_):
        return [call("read", path="a"), lambda request: request["messages"][-1]["content"]]

    with (
        model_for([reply("", *calls), "Done.", "No check."], child) as endpoint,
        agent_for(endpoint, workspace) as agent,
    ):
        agent.run_sync("Go.")
    before, after = results(agent)
    assert "does not exist" in before.text and "1\tnew" in after.text


def test_a_child_asks_through_the_parents_user_and_obeys_its_rules(workspace):
    (workspace.parent / "outside").write_text("far\n")
    (workspace / "denied").write_text("secret\n")

    class User:
        asked = ()

        async def approve(self, question):
            self.asked += (question.reason,)
            return e.ApprovalAnswered("always")

        async def answer(self, question):
            self.asked += (question,)
            return "Blue."

    steps = [call("read", path="../outside"), call("read", path="denied")]
    steps += [call("ask", question="Colour?"), "Noted.", "Yes."]  # the tape says "Noted." itself
    with (
        model_for([ask("x?", "y?"), "Done."], lambda _: steps) as endpoint,
        agent_for(endpoint, workspace, user=(user := User()), deny="read:denied") as agent,
    ):
        agent.run_sync("Go.")
    assert len(user.asked) == 2 and all(text.startswith("Reader ") for text in user.asked)
    for child in children_of(agent):
        assert [row["status"] for row in child.tools()] == ["ok", "refused", "ok"]


@pytest.mark.parametrize(("limit", "calls"), [({"max_cost": 1.0}, 5), ({"max_turns": 6}, 6)])
def test_children_share_the_parents_budgets(workspace, limit, calls):
    endless = [call("list", path=f"{number}") for number in range(50)]
    with (
        model_for([ask(*"abcdefghijkl")], lambda _: endless, 0.25) as endpoint,
        agent_for(endpoint, workspace, **limit) as agent,
    ):
        result = agent.run_sync("Go.")
    assert (result.outcome, len(endpoint.requests)) == ("stopped", calls)
    assert all("budget" in each.text for each in results(agent)) and len(results(agent)) == 12


def test_a_child_that_fails_is_an_error_for_its_call_alone(workspace):
    def child(question):
        return [error(401, "No credit.") if question == "x?" else "Fine."]

    with (
        model_for([ask("x?", "y?", " "), "Done."], child) as endpoint,
        agent_for(endpoint, workspace) as agent,
    ):
        agent.run_sync("Go.")
    assert [each.status for each in results(agent)] == ["error", "ok", "refused"]
    assert "No credit" in results(agent)[0].text


def test_children_end_with_an_interruption_and_cannot_be_resumed_alone(workspace):
    async def work(agent):
        agent.listen(lambda news: "sleep" in getattr(news, "doing", "") and agent.interrupt())
        async with agent:
            return await agent.run("Go.")

    with model_for([ask("x?", "y?")], lambda _: [call("bash", command="sleep 600")]) as endpoint:
        agent = agent_for(endpoint, workspace, yes=True)
        assert anyio.run(work, agent).outcome == "interrupted"
    children = children_of(agent)
    assert [child.units[0].outcome for child in children] == ["interrupted"] * 2
    with pytest.raises(SkeinError, match=f"child of session {agent.session}"):
        agent_for(endpoint, workspace, session=children[0].id)


def test_an_interruption_keeps_the_answers_so_far_and_no_childs_output(workspace):
    def watch(news):
        seen.add(getattr(news, "state", "") == "answered" and "answer")
        seen.add("sleep" in getattr(news, "doing", "") and "command")
        if {"answer", "command"} <= seen:
            agent.interrupt()

    seen, slow = set(), [call("bash", command="echo of a child; sleep 600")]
    with (
        model_for([ask("x?", "y?")], lambda asked: slow if asked == "x?" else ["Yes."]) as endpoint,
        agent_for(endpoint, workspace, yes=True) as agent,
    ):
        agent.listen(watch)
        assert agent.run_sync("Go.").outcome == "interrupted"
    assert results(agent)[0].text.startswith("The answer to “y?”:\nYes.\n[The user interrupted")


def test_a_reader_that_cannot_start_leaves_the_parents_shell_open(workspace, monkeypatch):
    def refuse(*_):
        raise SkeinError("No room for a journal.")

    monkeypatch.setattr("skein_runtime.children.readers.Journal", refuse)
    steps = [ask("Why?"), call("bash", command="echo still here", background=True), "Done."]
    with model_for(steps, None) as endpoint, agent_for(endpoint, workspace, yes=True) as agent:
        agent.run_sync("Go.")
        answer, ran = (record for record in agent.records if isinstance(record, e.Observed))
        assert "No room for a journal" in answer.text and ran.status == "ok"
        assert agent.engine.workspace.shell.scratch.is_dir()

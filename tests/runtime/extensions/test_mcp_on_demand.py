"""Many MCP tools, which the model looks up and calls by name."""

import json
import re

import pytest

from skein_core import events as e
from skein_llm import Connection, connect
from skein_runtime import Agent, ScriptedModel, SkeinError, call, tool
from tests import calculator, endpoint
from tests.endpoint import Endpoint
from tests.runtime.children.scripts import by_model
from tests.runtime.extensions import mcp_many
from tests.runtime.extensions.mcp_runs import external, of, work
from tests.runtime.project.runs import Answers, hook

REFUND, INVOICE = "mcp__billing__create_refund", "mcp__billing__get_invoice"


@pytest.fixture
def billing(configure, bare):
    configure(billing=bare(tools=mcp_many.tools_of("billing"), instructions="Sums are in cents."))


def by_name(name, **arguments):
    return call("mcp_call", name=name, arguments=arguments)


def over_http(name, arguments):
    return {"name": "mcp_call", "arguments": json.dumps({"name": name, "arguments": arguments})}


def agent_at(served, workspace, **options):
    return Agent(connect(Connection("custom", "mock", served.url)), workspace, **options)


def first_request(workspace):
    with Endpoint("Hello.") as served, agent_at(served, workspace) as agent:
        agent.run_sync("Say hello.")
    return json.dumps(served.requests[0], ensure_ascii=False)


@pytest.mark.parametrize("wordy", [False, True])
def test_300_tools_add_at_most_12000_characters(workspace, configure, bare, wordy):
    without = first_request(workspace)
    suffix = "_of_the_organization_by_id" if wordy else ""
    said = '- Give "id" first.\n' * (500 if wordy else 1)
    servers = {name: mcp_many.tools_of(name, suffix) for name in mcp_many.THINGS}
    assert sum(map(len, servers.values())) == 300
    configure(**{name: bare(tools=tools, instructions=said) for name, tools in servers.items()})
    request = first_request(workspace)
    assert len(request) - len(without) <= 12_000
    for name, tools in servers.items():
        assert f"mcp__{name}__: {tools[0]['name']}, " in request and f"From {name}: - G" in request
        assert (tools[-1]["name"] in request) != wordy


def test_a_search_by_name_by_words_or_by_server_gives_what_a_call_needs(workspace, billing):
    queries = (f"{REFUND}, {INVOICE.upper()}", "Delete taxRates", "Billing", "weather")
    agent = work(workspace, *(call("mcp_search", query=query) for query in queries), yes=False)
    named, worded, server, nothing = (result.text for result in of(e.Observed, agent))
    assert re.findall(r"mcp__\w+", named) == [REFUND, INVOICE] and '"refund_id"' in named
    assert worded.startswith("mcp__billing__delete_tax_rate\nDelete a tax rate")
    assert worded.count("Parameters:") == 5 and "Also found" in worded
    assert server.startswith("Sums are in cents.") and server.endswith("search_quote")
    assert "No MCP tool fits" in nothing and "billing" in nothing


def test_rules_and_records_know_each_tool_by_its_own_name(workspace, billing):
    steps = by_name(INVOICE, invoice_id="7"), by_name(INVOICE, invoice_id="13"), by_name(REFUND)
    deny = [f'{INVOICE}:*"13"*', "mcp__billing__create_*:*"]
    agent = work(workspace, *steps, yes=False, allow=["mcp__billing__*:*"], deny=deny)
    results = [(result.tool, result.status) for result in of(e.Observed, agent)]
    assert results == [(INVOICE, "ok"), (INVOICE, "refused"), (REFUND, "refused")]
    assert [(each.tool, each.subject) for each in of(e.ActionStarted, agent)] == [(INVOICE, "7")]
    assert not external(agent) and not of(e.ApprovalAsked, agent)


def test_always_allows_the_one_tool_and_its_call_then_runs(workspace, billing):
    steps = by_name(INVOICE, invoice_id="7"), by_name(INVOICE), by_name(REFUND, refund_id="1")
    agent = work(workspace, *steps, yes=False, user=(user := Answers("always", "no")))
    asked = [(question.tool, question.subject) for question in user.asked]
    assert asked == [(INVOICE, '{"invoice_id": "7"}'), (REFUND, '{"refund_id": "1"}')]
    first, second, declined = of(e.Observed, agent)
    assert first.text.endswith('{"invoice_id": "7"}')
    assert (second.status, declined.status, declined.tool) == ("ok", "refused", REFUND)


def test_a_tool_also_answers_to_its_own_name(workspace, billing):
    (result,) = of(e.Observed, work(workspace, call(INVOICE, invoice_id="7")))
    assert (result.tool, result.status) == (INVOICE, "ok")


def test_a_question_that_a_crash_left_open_leads_to_the_same_call(workspace, billing):
    class Crashing:
        async def approve(self, question):
            raise RuntimeError("crash")

    model = ScriptedModel([by_name(INVOICE, invoice_id="7"), "Done."])
    with Agent(model, workspace, user=Crashing()) as agent, pytest.raises(RuntimeError):
        agent.run_sync("Go", operation="revision")
    with Agent(model, workspace, session=agent.session, user=Answers("once")) as again:
        again.run_sync()
    (result,) = of(e.Observed, again)
    assert result.tool == INVOICE and result.text.endswith('{"invoice_id": "7"}')


def test_a_hook_sees_the_tool_and_its_own_arguments(workspace, billing):
    hook(workspace, "PreToolUse", "cat >> seen; exit 2", "mcp__billing__create_.*")
    agent = work(workspace, by_name(INVOICE), by_name(REFUND, refund_id="1"))
    seen = json.loads((workspace / "seen").read_text())
    assert (seen["tool_name"], seen["tool_input"]) == (REFUND, {"refund_id": "1"})
    assert [result.status for result in of(e.Observed, agent)] == ["ok", "refused"]


def test_read_only_mode_lets_a_tool_be_looked_up_but_not_called(workspace, billing):
    model = ScriptedModel([call("mcp_search", query=REFUND), by_name(REFUND), "Done."])
    with Agent(model, workspace, yes=True) as agent:
        agent.mode = "read-only"
        agent.run_sync("Go", operation="revision")
    results = [(result.tool, result.status) for result in of(e.Observed, agent)]
    assert results == [("mcp_search", "ok"), (REFUND, "refused")]


def test_a_faulty_call_says_what_to_send(workspace, billing):
    steps = by_name("create_refund"), by_name("mcp_call"), by_name("bash", command="touch ran")
    as_text = call("mcp_call", name=INVOICE, arguments='{"fields": "[\\"total\\"]"}')
    agent = work(workspace, *steps, call("mcp_call", name=INVOICE, invoice_id="7"), as_text)
    short, itself, built_in, flat, mended = (result.text for result in of(e.Observed, agent))
    assert f"The nearest: {REFUND}," in short
    assert "no MCP tool mcp_call" in itself and "no MCP tool bash" in built_in
    assert "The arguments are: {name: string, arguments: object}" in flat
    assert mended.endswith('{"fields": ["total"]}')


def test_a_change_of_the_tools_is_followed_and_the_start_of_the_request_stays(
    workspace, configure, bare
):
    tools = mcp_many.tools_of("billing")
    configure(billing=bare(tools=tools, later=[*tools[1:], *mcp_many.tools_of("chat")[:1]]))
    new = "mcp__billing__get_channel"
    model = ScriptedModel([by_name(REFUND), "Done.", by_name(new), by_name(INVOICE), "Done."])
    with Agent(model, workspace, yes=True) as agent:
        agent.run_sync("Go", operation="revision")
        agent.run_sync("Again", operation="revision")
    changing, added, removed = of(e.Observed, agent)
    assert "new tools" in changing.text and "get_channel" in changing.text
    assert (added.tool, added.status, removed.status) == (new, "ok", "refused")
    first, last = model.tapes[0], model.tapes[-1]
    assert (first.tools, first.messages[0]) == (last.tools, last.messages[0])


def test_a_parameter_that_anthropic_refuses_puts_only_its_tool_on_demand(
    workspace, configure, bare
):
    def as_anthropic(step):
        def answer(request):
            schemas = (each["function"]["parameters"] for each in request["tools"])
            keys = (key for schema in schemas for key in schema["properties"])
            if all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", key) for key in keys):
                return step
            return endpoint.error(400, "Property keys should match pattern")

        return answer

    odd = [
        {"name": name, "inputSchema": {"type": "object", "properties": {key: {"type": "string"}}}}
        for name, key in (("mail", "$filter"), ("long", "x" * 65))
    ]
    configure(s=bare("echo", tools=odd))
    wanted = over_http("mcp__s__mail", {"$filter": "new"})
    with (
        Endpoint(as_anthropic(wanted), as_anthropic("Done.")) as served,
        agent_at(served, workspace, yes=True) as agent,
    ):
        assert agent.run_sync("Go", operation="revision").outcome == "unchecked"
    assert of(e.Observed, agent)[0].text.endswith('{"$filter": "new"}')
    assert external(agent) == ["mcp__s__echo"]
    assert "mcp__s__: mail, long" in served.requests[0]["messages"][0]["content"]


def test_a_reader_is_told_of_no_tool_that_it_cannot_call(workspace, billing):
    model = ScriptedModel([call("delegate", request="Look."), "Seen.", by_name(INVOICE), "Done."])
    with Agent(model, workspace, yes=True) as agent:
        agent.run_sync("Go", operation="revision")
    reader = model.tapes[1]
    assert "mcp" not in reader.messages[0].text + " ".join(spec.name for spec in reader.tools)
    assert [result.status for result in of(e.Observed, agent)] == ["ok", "ok"]


@pytest.mark.slow
def test_an_attempt_calls_the_projects_tools_after_one_question(workspace, configure, bare):
    calculator.need_trials(workspace)
    calculator.create(workspace)
    entry = bare(tools=mcp_many.tools_of("billing"))
    *_, script, habits = entry["args"]
    for name, path in (("server.py", script), ("habits.json", habits)):  # the guard hides /tmp
        with open(path) as source:
            (workspace / name).write_text(source.read())
    configure(workspace / ".mcp.json", billing=entry | {"args": ["server.py", "habits.json"]})
    steps = [over_http(name, {}) for name in (INVOICE, REFUND)]
    user, rules = Answers("once"), {"yes": True, "deny": [f"{REFUND}:*"]}
    with (
        Endpoint(by_model(mock=steps)) as served,
        agent_at(served, workspace, user=user, check=calculator.CHECK, **rules) as agent,
    ):
        agent.run_sync("Fix add.", attempts=2)
    seen = {m["content"] for r in served.requests for m in r["messages"] if m["role"] == "tool"}
    assert len({text for text in seen if "get_invoice " in text}) == 2  # each has its own process
    assert not any("create_refund " in text for text in seen)
    assert [question.tool for question in user.asked] == ["set-up"]


def test_a_program_cannot_take_the_name_of_the_calling_tool(workspace):
    def mcp_call():
        """Mine."""

    with pytest.raises(SkeinError, match="mcp_call"):
        Agent(ScriptedModel([]), workspace, tools=[tool(mcp_call)])

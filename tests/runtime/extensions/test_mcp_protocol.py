"""What the protocol asks of a client, and what one fault of a server may cost."""

import base64
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

import pytest

from skein_core import events as e
from skein_runtime import Agent, ScriptedModel, call
from tests.runtime.extensions import mcp_server
from tests.runtime.extensions.mcp_runs import external, of, warnings, work

PNG = base64.b64encode(mcp_server.PNG).decode()


class Sessions(BaseHTTPRequestHandler):
    """Streamable HTTP of 2025-11-25, with sessions that end after `server.lifetime` calls."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        method, session, web = request["method"], self.headers["Mcp-Session-Id"], self.server
        if session and session not in web.calls_left:
            return self.answer(web.expired)
        if bool(session) == (method == "initialize"):
            return self.answer(400)
        if method == "initialize":
            web.calls_left[session := uuid4().hex] = web.lifetime
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "web", "version": "1"}}
            result = about | {"protocolVersion": "2025-11-25"}
        elif method == "tools/list":
            result = {"tools": [{"name": "count", "inputSchema": {"type": "object"}}]}
        elif method != "tools/call":
            return self.answer(202)
        elif request["params"]["arguments"]:
            return self.answer(400)
        elif web.calls_left[session]:
            web.calls_left[session] -= 1
            web.count += 1
            result = {"content": [{"type": "text", "text": str(web.count)}]}
        else:
            del web.calls_left[session]
            return self.answer(web.expired)
        body = json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result})
        self.answer(200, body.encode(), session)

    def answer(self, status, body=b"", session=""):
        self.send_response(status)
        if body:
            self.send_header("Content-Type", "application/json")
            self.send_header("Mcp-Session-Id", session)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def web(configure):
    with ThreadingHTTPServer(("127.0.0.1", 0), Sessions) as server:
        server.calls_left, server.lifetime, server.count = {}, 1, 0
        server.expired = 404
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        configure(web={"url": f"http://127.0.0.1:{server.server_port}/mcp"})
        yield server
        server.shutdown()


def texts(agent):
    return [result.text for result in of(e.Observed, agent)]


def test_a_server_that_exits_on_discovery_is_started_the_old_way(workspace, configure, bare):
    configure(s=bare("echo", strict=True))
    agent = work(workspace, call("mcp__s__echo"))
    assert texts(agent)[0].startswith("echo ") and warnings(agent) == ""


def test_a_bad_request_does_not_cost_the_session(workspace, web):
    agent = work(workspace, call("mcp__web__count", by=2), call("mcp__web__count"))
    assert [result.status for result in of(e.Observed, agent)] == ["error", "ok"]
    assert len(web.calls_left) == 1


@pytest.mark.parametrize("status", [404, 400])  # the second is that of the Python SDK 1.9
def test_an_expired_session_is_begun_again_and_each_call_runs_once(workspace, web, status):
    web.expired = status
    agent = work(workspace, *[call("mcp__web__count")] * 3)
    assert texts(agent) == ["1", "2", "3"] and warnings(agent) == ""


def test_a_server_that_keeps_no_session_costs_a_call_and_not_the_work(workspace, web):
    def mended(tape):
        web.lifetime = 1
        return call("mcp__web__count")

    web.lifetime = 0
    agent = work(workspace, call("mcp__web__count"), mended)
    assert [result.status for result in of(e.Observed, agent)] == ["error", "ok"]


def test_the_model_is_told_a_servers_instructions_as_plain_text(workspace, configure, bare):
    configure(s=bare("echo", instructions="Ask for {one} \x1b[31mpage at a time."))
    model = ScriptedModel(["Hello."])
    with Agent(model, workspace) as agent:
        agent.run_sync("Say hello.")
    assert "From s: Ask for {one} page at a time." in model.tapes[0].messages[0].text
    assert [spec.name for spec in model.tapes[0].tools if "mcp" in spec.name] == ["mcp__s__echo"]


def test_structured_content_is_added_unless_the_text_says_the_same(workspace, configure, bare):
    cases = {
        "beside": (["Found 2."], {"ids": [4, 7]}, 'Found 2.\n{"ids": [4, 7]}'),
        "alone": ([], {"result": []}, '{"result": []}'),
        "same": (['{"b":2,\n"a":1}'], {"a": 1, "b": 2}, '{"b":2,\n"a":1}'),
        "wrapped": (["5"], {"result": "5"}, "5"),
        "items": (["1", "2"], {"result": [1, 2]}, "1\n2"),
    }
    results = {
        name: {"content": [{"type": "text", "text": t} for t in said], "structuredContent": value}
        for name, (said, value, _) in cases.items()
    }
    configure(s=bare(*cases, results=results))
    agent = work(workspace, *(call(f"mcp__s__{name}") for name in cases))
    assert texts(agent) == [shown for _, _, shown in cases.values()]


def test_a_faulty_part_of_a_result_costs_only_itself(workspace, configure, bare):
    image = {"type": "image", "mimeType": "image/png", "data": PNG}
    parts = [image | {"data": "not base64!"}, {"type": "image"}, {"type": "text", "text": "Hi."}]
    result = {"content": [*parts, image], "structuredContent": {"shot": PNG}}
    configure(s=bare("shot", results={"shot": result}))
    (observed,) = of(e.Observed, work(workspace, call("mcp__s__shot")))
    assert observed.status == "ok" and observed.image
    assert observed.text.split("\n") == [
        "[An image is left out: its data is not base64.]",
        "[A malformed part is left out.]",
        "Hi.",
        "[An image.]",
        '{"shot": "…"}',
    ]


def test_a_malformed_tool_costs_only_itself(workspace, configure, bare):
    faulty = [{"name": "bare"}, {"name": "list", "inputSchema": {"type": "array"}}, 7]
    configure(s=bare("echo", tools=faulty))
    agent = work(workspace)
    assert external(agent) == ["mcp__s__echo"]
    assert "The tool bare of the MCP server s is left out: inputSchema: " in warnings(agent)
    assert "The tool list of the MCP server s is left out: inputSchema.type: " in warnings(agent)


def test_half_an_emoji_costs_only_itself(workspace, configure, bare):
    cut = {"name": "cut", "description": "Smile \ud83d", "inputSchema": {"type": "object"}}
    configure(s=bare(tools=[cut]))
    assert work(workspace).state.tools["mcp__s__cut"].description == "Smile ?"


def test_a_tool_that_is_announced_can_be_called_at_once(workspace, configure, bare):
    configure(s=bare("unlock", later=[{"name": "new", "inputSchema": {"type": "object"}}]))
    steps = [call("mcp__s__unlock"), call("mcp_call", name="mcp__s__new"), "Done.", "Hello."]
    with Agent(ScriptedModel(steps), workspace, yes=True) as agent:
        agent.run_sync("Go", operation="revision")
        agent.run_sync("Say hello.")
    assert texts(agent)[1].startswith("new ") and external(agent) == ["mcp__s__new"]


@pytest.mark.slow
def test_a_server_of_todays_protocol_is_subscribed_to(workspace, configure):
    configure(s={"command": sys.executable, "args": [mcp_server.__file__]})
    late = call("mcp_call", name="mcp__s__late", arguments={"a": 1, "b": 2})
    steps = call("mcp__s__add", a=0, b=0), call("mcp__s__grow"), call("mcp__s__add", a=0, b=1), late
    assert texts(work(workspace, *steps))[-1] == "3"


def test_an_editors_server_is_not_filled_in(workspace, bare, monkeypatch):
    monkeypatch.setenv("X", "filled")
    entry = bare("echo")
    script = 'printf "%s %s" "$1" "$Y" > given; shift; exec "$@"'
    words = ["-c", script, "sh", "${X} ${NOT_SET}", entry["command"], *entry["args"]]
    servers = {"s": {"command": "sh", "args": words, "env": {"Y": "${X}"}}}
    with Agent(ScriptedModel(["Hello."]), workspace, servers=servers) as agent:
        agent.run_sync("Say hello.")
    assert (workspace / "given").read_text() == "${X} ${NOT_SET} ${X}"
    assert external(agent) == ["mcp__s__echo"]

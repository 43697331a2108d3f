"""MCP servers, as real processes and behind real HTTP on loopback."""

import shutil
import socket
import subprocess
import sys
import threading
import time

import anyio
import pytest
import uvicorn

from skein_core import events as e
from skein_core import fold, render
from skein_runtime import Agent, ScriptedModel, call
from skein_runtime.extensions import mcp_connection, mcp_transports
from tests.runtime.extensions import mcp_server
from tests.runtime.extensions.mcp_runs import external, of, warnings, work

KEY, TOKEN = "sk-in-use-0123456789", "ghp_0123456789abcdef"


@pytest.fixture(scope="module")
def url():
    app = mcp_server.server.streamable_http_app()
    web = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=web.run, args=([listener],), daemon=True)
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        web.should_exit = True
        thread.join()


def soon(holds):
    deadline = time.monotonic() + 10
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def ended(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return state.strip()[:1] in ("", "Z")


@pytest.mark.slow
def test_a_session_with_everything_replays_after_all_is_removed(
    home, workspace, configure, monkeypatch, capfd
):
    monkeypatch.setenv("SOME_NAME", KEY)
    monkeypatch.setenv("SECRET_OF_MINE", TOKEN)
    env = {"GITHUB_TOKEN": "${SECRET_OF_MINE}", "MODE": "${NOT_SET:-read-only}"}
    configure(s={"command": sys.executable, "args": [mcp_server.__file__], "env": env})
    (workspace / ".agents/skills/sums").mkdir(parents=True)
    (workspace / ".agents/skills/sums/SKILL.md").write_text("---\ndescription: d\n---\nUse add.")
    (workspace / "art").mkdir()
    (workspace / "AGENTS.md").write_text("Be brief.")
    (workspace / "art/AGENTS.md").write_text("Mind the paint.")
    (workspace / "shot.png").write_bytes(mcp_server.PNG)
    (workspace / "art/logo.png").write_bytes(mcp_server.PNG + b"logo")
    steps = [call("mcp__s__variable", name=name) for name in ("SOME_NAME", *env)]
    steps += [call("mcp__s__add", a=2, b=3), call("skill", name="sums"), call("mcp__s__picture")]
    model = ScriptedModel([*steps, call("read", path="art/logo.png"), "Done."])
    with Agent(model, workspace, allow=["mcp__s__*:*"], secrets=[KEY]) as agent:
        agent.run_sync("Look at @shot.png", operation="revision")
    results = [result.text for result in of(e.Observed, agent)]
    assert results[:4] == ["unset", "[masked-key-2]", "read-only", "5"]
    last = model.tapes[-1]
    text = "".join(message.text for message in last.messages)
    assert all(part in text for part in ("Be brief.", "Mind the paint.", "Use add."))
    assert len(last.image_urls) == 3
    assert capfd.readouterr() == ("", "")

    shutil.rmtree(home / "config")
    shutil.rmtree(workspace)
    workspace.mkdir()
    with Agent(ScriptedModel([]), workspace, session=agent.session) as again:
        records, blobs = again.records, again.engine.blobs
    digests = [
        (render(fold(records[:at])).digest, record.tape)
        for at, record in enumerate(records)
        if isinstance(record, e.ModelReplied)
    ]
    assert digests == [(tape.digest, tape.digest) for tape in model.tapes]
    assert all(blobs.get(digest).startswith(mcp_server.PNG) for digest in last.image_urls)


def test_an_http_server_gets_its_headers_and_its_results_are_bounded(workspace, configure, url):
    configure(web={"type": "http", "url": url, "headers": {"Authorization": f"Bearer {TOKEN}"}})
    steps = [call("mcp__web__header", name="authorization"), call("mcp__web__fail")]
    agent = work(workspace, *steps, call("mcp__web__shout", times=100_000))
    header, failure, flood = of(e.Observed, agent)
    assert header.text == "Bearer [masked-key-1]"
    assert failure.status == "error" and "no such table" in failure.text
    assert len(flood.text) < 201_000 and "were dropped" in flood.text and "\x1b" not in flood.text


def test_a_call_is_asked_about_with_its_exact_arguments(workspace, configure, bare):
    configure(s=bare("echo"))
    agent = work(workspace, call("mcp__s__echo", a="é", b=[1]), yes=False)
    assert [question.subject for question in of(e.ApprovalAsked, agent)] == ['{"a": "é", "b": [1]}']
    assert not of(e.ActionStarted, agent)


def test_json_text_is_asked_about_and_sent_as_what_it_holds(workspace, configure, url):
    configure(web={"url": url})
    step = call("mcp__web__total", table='{"a": "[1, 2]"}')
    (question,) = of(e.ApprovalAsked, work(workspace, step, yes=False))
    assert question.subject == '{"table": {"a": [1, 2]}}'
    assert of(e.Observed, work(workspace, step))[0].text == "3"


def test_an_interrupt_cancels_the_call_and_the_server_goes_on(workspace, configure, url):
    configure(web={"url": url})
    mark = workspace / "mark"
    steps = [call("mcp__web__wait", mark=str(mark)), call("mcp__web__add", a=1, b=1), "Done."]

    async def interrupted(agent):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(lambda: agent.run("Go", operation="revision"))
            await anyio.to_thread.run_sync(soon, mark.exists)
            agent.interrupt()

    with Agent(ScriptedModel(steps), workspace, yes=True) as agent:
        anyio.run(interrupted, agent)
        soon(lambda: mark.read_text() == "cancelled")
        agent.run_sync()
    assert [result.status for result in of(e.Observed, agent)] == ["interrupted", "ok"]


def test_a_bad_server_costs_only_its_own_tools(workspace, configure, bare, url, monkeypatch, capfd):
    monkeypatch.setattr(mcp_transports, "MAX_MESSAGE", 1_000_000)
    bad = {
        "absent": ({"command": "no-such-program"}, "not found"),
        "elsewhere": ({"command": "true", "cwd": "nowhere"}, "No such file"),
        "lines": ({"command": "yes"}, "over 10,000 lines"),
        "line": ({"command": "cat", "args": ["/dev/zero"]}, "over 1,000,000 bytes"),
        "many": (bare(*(f"t{n}" for n in range(5001))), "over 5,000 tools"),
        "lost": ({"url": f"{url}/wrong"}, "HTTP 404"),
        "unset": ({"command": "${NOT_SET}"}, "NOT_SET is not set"),
        "old": ({"type": "sse", "url": url}, "neither stdio nor"),
        "odd": ({"command": "true", "args": "-v"}, "$.args"),
    }
    off = {"command": "touch", "args": ["started"], "disabled": True}
    configure(**{name: entry for name, (entry, _) in bad.items()}, good=bare("echo"), off=off)
    agent = work(workspace, call("mcp__good__echo"))
    assert external(agent) == ["mcp__good__echo"] and of(e.Observed, agent)[0].status == "ok"
    for name, (_, why) in bad.items():
        lines = warnings(agent).replace("'", "").split("\n")
        assert [why in line for line in lines if f"server {name} " in line] == [True], lines
    assert not (workspace / "started").exists() and capfd.readouterr() == ("", "")


def test_an_oversized_http_response_is_an_error(workspace, configure, url, monkeypatch):
    monkeypatch.setattr(mcp_transports, "MAX_MESSAGE", 100_000)
    configure(web={"url": url})
    (result,) = of(e.Observed, work(workspace, call("mcp__web__shout", times=20_000)))
    assert result.status == "error" and "over 100,000 bytes" in result.text


def test_a_server_that_hangs_is_ended(workspace, configure, monkeypatch):
    monkeypatch.setattr(mcp_connection, "START_TIMEOUT", 0.3)
    configure(s={"command": "sh", "args": ["-c", "echo $$ >pid; yes wait >&2; :"]})
    assert "did not start in 0.3 s. It said:" in warnings(work(workspace))
    assert ended((workspace / "pid").read_text().strip())


def test_a_server_that_dies_says_why_and_is_back_for_the_next_message(workspace, configure, bare):
    configure(s=bare("die", "echo"))
    steps = [call("mcp__s__die"), call("mcp__s__echo"), "Gone.", call("mcp__s__echo"), "Back."]
    with Agent(ScriptedModel(steps), workspace, yes=True) as agent:
        agent.run_sync("Go", operation="revision")
        agent.run_sync("Again", operation="revision")
    died, gone, back = of(e.Observed, agent)
    assert (died.status, gone.status, back.status) == ("error", "error", "ok")
    assert "out of cheese" in died.text and "out of cheese" in warnings(agent)
    assert ended(back.text.split()[1])


@pytest.mark.slow
def test_a_server_that_ignores_the_end_of_its_input_ends_when_skein_is_killed(
    workspace, configure, bare
):
    configure(s=bare("echo") | {"env": {"LINGER": 60}})
    script = """if True:
        import os
        from skein_runtime import Agent, ScriptedModel, call
        def killed(tape):
            print(tape.messages[-1].text, flush=True)
            os.kill(os.getpid(), 9)
        agent = Agent(ScriptedModel([call("mcp__s__echo"), killed]), yes=True)
        agent.run_sync("Go", operation="revision")
    """
    ran = subprocess.run([sys.executable, "-c", script], cwd=workspace, capture_output=True)
    _, name, pid = ran.stdout.decode().split()
    assert name == "echo"
    soon(lambda: ended(pid))


def test_names_and_schemas_are_made_fit_for_providers(workspace, configure, bare):
    names = ("a.b", "a/b", "A_B", "x" * 70, "x" * 71)
    either = [{"properties": {"ids": {"type": "array"}}}, {"properties": {"all": {}}}]
    configure(**{"my server": bare(*names, schema={"type": "object", "anyOf": either})})
    offered = external(work(workspace))
    assert len({name.lower() for name in offered}) == 5 and max(map(len, offered)) == 64
    agent = work(workspace, *map(call, offered))
    assert tuple(result.text.split()[0] for result in of(e.Observed, agent)) == names
    assert agent.state.tools["mcp__my_server__a_b"].parameters == {
        "type": "object",
        "properties": {"ids": {"type": "array", "items": {}}, "all": {}},
    }

"""The protocol's official client library drives the installed `skein acp`."""

import asyncio
import base64
import json
import os
import subprocess
from contextlib import asynccontextmanager

import acp
import pexpect
import pytest
from acp import schema as s

from tests.command import SKEIN
from tests.endpoint import Endpoint, call, error, reply

KEY = "sk-0123456789abcdef"
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(20)).decode()
CHECK = "sh -c 'grep -q hello greeting.txt'"


class Editor:
    """Gives the next of `picks` to each approval. None stands for a cancelled request."""

    def __init__(self):
        self.updates, self.asked, self.picks = [], [], []

    async def session_update(self, session_id, update):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options):
        self.asked.append(tool_call)
        if kind := self.picks.pop(0):
            picked = next(option.option_id for option in options if option.kind == kind)
            return s.RequestPermissionResponse(outcome=s.AllowedOutcome(option_id=picked))
        return s.RequestPermissionResponse(outcome=s.DeniedOutcome())

    async def say(self, text, *blocks):
        prompt = [s.TextContentBlock(text=text), *blocks]
        return (await self.skein.prompt(session_id=self.session, prompt=prompt)).stop_reason

    def of(self, kind):
        return [update for update in self.updates if isinstance(update, kind)]

    def text(self, kind=s.AgentMessageChunk):
        return "".join(update.content.text for update in self.of(kind))

    def calls(self):
        """Each tool call as it stands after all its updates."""
        calls = {}
        for update in self.of(s.ToolCallStart | s.ToolCallProgress):
            fields = update.model_dump(exclude_none=True, exclude={"session_update"})
            calls.setdefault(update.tool_call_id, {}).update(fields)
        return list(calls.values())

    def plan(self):
        return [(entry.content, entry.status) for entry in self.of(s.AgentPlanUpdate)[-1].entries]


@asynccontextmanager
async def opened(*flags, key=KEY):
    editor, env = Editor(), os.environ | ({"SKEIN_API_KEY": key} if key else {})
    patient = {"shutdown_timeout": 60}  # the library's 2 s are too few on a busy machine
    spawned = acp.spawn_agent_process(
        editor, SKEIN, "acp", *flags, env=env, transport_kwargs=patient
    )
    async with spawned as (editor.skein, process):
        hello = await editor.skein.initialize(protocol_version=acp.PROTOCOL_VERSION)
        assert hello.agent_capabilities.load_session
        yield editor
    assert (process.returncode, await process.stderr.read()) == (0, b"")


def using(endpoint):
    return "--base-url", endpoint.url, "--model", "mock", "--transport", "direct"


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.01)


@pytest.mark.anyio
async def test_a_task_with_approvals_and_a_cancel_looks_the_same_when_loaded_again(workspace):
    greeting = workspace / "greeting.txt"
    greeting.write_text(f"helo\n{KEY}\n")
    (workspace / ".env").write_text("A=1\nPASSWORD=hunter2\n")
    endpoint = Endpoint(
        call("task", request="Mend the greeting.", state="Patch"),
        reply("A typo.", call("edit", path="greeting.txt", old="helo", new="hello")),
        call("edit", path=".env", old="A=1", new="A=2"),
        call("bash", command="touch refused"),
        call("bash", command="touch unanswered"),
        call("bash", command="echo '```'; touch started; sleep 60"),
        reply("I will go on.", call("check", command=CHECK)),
        "The greeting says hello now.",
        call("respond", text="You asked for a greeting."),
    )
    with endpoint:
        async with opened(*using(endpoint), "--allow", "edit:.env") as live:
            live.session = (await live.skein.new_session(cwd=str(workspace))).session_id
            unused = (await live.skein.new_session(cwd=str(workspace))).session_id
            live.picks = ["reject_once", None, "allow_once", "allow_always"]
            assert await live.say("Mend the greeting") == "cancelled"
            turn = asyncio.create_task(live.say("/resume"))
            await until((workspace / "started").exists)
            assert live.plan() == [("Patch", "in_progress")]
            await live.skein.cancel(session_id=live.session)
            assert await turn == "cancelled"
            assert await live.say("Go on") == "end_turn"

        async with opened(*using(endpoint)) as later:
            await later.skein.load_session(cwd=str(workspace), session_id=unused)
            later.session = live.session
            await later.skein.load_session(cwd=str(workspace), session_id=later.session)
            await until(lambda: len(later.of(s.AvailableCommandsUpdate)) == 2)
            assert (later.text(), later.calls()) == (live.text(), live.calls())
            assert later.text(s.UserMessageChunk) == "Mend the greetingGo on"
            assert await later.say("What did I ask for?") == "end_turn"
            assert later.text().count("You asked for a greeting.") == 1
            assert "says hello now" in json.dumps(endpoint.requests[-1])

    assert {path.name for path in workspace.iterdir()} == {".env", "greeting.txt", "started"}
    calls = live.calls()
    trials = sum(each["title"].startswith("trial") for each in calls)
    assert [(each["kind"], each["status"]) for each in calls] == [
        *[("edit", "completed")] * 2,
        *[("execute", "failed")] * 3,
        *[("execute", "completed")] * (1 + trials),
    ]
    assert calls[0]["locations"] == [{"path": str(greeting)}]
    diff = calls[0]["content"][0]
    assert diff["old_text"].startswith("helo\n") and diff["new_text"].startswith("hello\n")
    assert KEY not in str(live.updates) and "hunter2" not in str(live.updates)
    assert calls[4]["content"][0]["content"]["text"].startswith("````\n")
    assert calls[5]["title"] == f"check {CHECK}"
    assert [each.tool_call_id for each in live.asked] == [c["tool_call_id"] for c in calls[2:6]]
    assert CHECK in live.asked[-1].content[0].content.text
    _, receipt = live.text().split("The greeting says hello now.")
    assert "Proved: " in receipt and "Tokens" not in receipt
    assert [status for _, status in live.plan()] == ["completed"] * 3


@pytest.mark.slow
@pytest.mark.anyio
async def test_set_up_attachments_questions_plans_and_commands_work_in_an_editor(home, workspace):
    (workspace / "my notes.txt").write_text("Linked words.")
    (workspace / ".mcp.json").write_text('{"mcpServers": {"theirs": {"command": "false"}}}')
    unsaved = s.TextResourceContents(uri=(workspace / "a.py").as_uri(), text="Embedded words.")
    blocks = [
        s.ResourceContentBlock(name="notes", uri=(workspace / "my notes.txt").as_uri()),
        s.EmbeddedResourceContentBlock(resource=unsaved),
        s.ImageContentBlock(data=PNG, mime_type="image/png"),
    ]
    endpoint = Endpoint(
        call("ask", question="Which colour?"),
        call("submit_plan", items=[{"title": "Sand", "detail": "__a__ `_b`"}, {"title": "Paint"}]),
    )
    with endpoint:
        async with opened() as editor:
            config = {"version": 1, "provider": "custom", "model": "mock", "baseURL": endpoint.url}
            (home / "config").mkdir()
            (home / "config" / "config.json").write_text(json.dumps(config))
            server = s.McpServerStdio(name="own", command="touch", args=[str(home / "ran")], env=[])
            new = await editor.skein.new_session(cwd=str(workspace), mcp_servers=[server])
            editor.session = new.session_id
            await until(lambda: editor.of(s.AvailableCommandsUpdate))
            names = {command.name for command in editor.updates[0].available_commands}
            assert {"plan", "undo"} <= names and "quit" not in names

            editor.picks = ["reject_once"]
            assert await editor.say("/plan Paint it like", *blocks) == "end_turn"
            assert editor.text().strip().endswith("Which colour?")
            assert (home / "ran").exists() and "MCP server own is left out" in editor.text()
            assert [(c["title"][:3], c["status"]) for c in editor.calls()] == [("set", "failed")]
            assert await editor.say("Teal") == "end_turn"
            assert editor.plan() == [("Sand", "pending"), ("Paint", "pending")]
            assert r"\_\_a\_\_ `_b`" in editor.text()
            sent = json.dumps(endpoint.requests[-1])
            assert all(words in sent for words in ("Linked", "Embedded", "pasted", "Teal"))

            await editor.say("/status")
            assert f"Session    {editor.session}" in editor.text()
            for cure, *prompt in [
                ("/help lists", "/nonsense"),
                ("Use its own", "/new"),
                ("Use its own", "/fork"),
                ("Use its own", "/rewind 1"),
                ("PNG, JPEG", "See", s.ImageContentBlock(data="no image", mime_type="image/png")),
            ]:
                with pytest.raises(acp.RequestError, match=cure):
                    await editor.say(*prompt)
            with pytest.raises(acp.RequestError, match="There is no session"):
                await editor.skein.load_session(cwd=str(workspace), session_id="gone")


@pytest.mark.slow
@pytest.mark.anyio
async def test_an_editor_cannot_attach_a_denied_file_or_one_of_secrets(workspace):
    with Endpoint() as endpoint:
        async with opened(*using(endpoint), "--deny", "read:keys/**") as editor:
            editor.session = (await editor.skein.new_session(cwd=str(workspace))).session_id
            for name, why in {"keys/a": "denies it", ".env": "may hold secrets"}.items():
                sent = s.TextResourceContents(uri=(workspace / name).as_uri(), text="Words.")
                with pytest.raises(acp.RequestError, match=why):
                    await editor.say("See", s.EmbeddedResourceContentBlock(resource=sent))
    assert endpoint.requests == []


@pytest.mark.slow
@pytest.mark.anyio
async def test_with_no_key_the_editor_is_offered_a_login_that_works(workspace):
    async with opened() as editor:
        [plain] = (await editor.skein.initialize(protocol_version=1)).auth_methods
        assert "skein auth login" in plain.description
        can = s.ClientCapabilities(auth=s.AuthCapabilities(terminal=True))
        hello = await editor.skein.initialize(protocol_version=1, client_capabilities=can)
        for asked in (
            editor.skein.new_session(cwd=str(workspace)),
            editor.skein.authenticate(method_id=plain.id),
        ):
            with pytest.raises(acp.RequestError, match="skein auth login") as caught:
                await asked
            assert caught.value.code == -32000
        with Endpoint() as endpoint:
            terminal = pexpect.spawn(SKEIN, ["acp", *hello.auth_methods[0].args], timeout=60)
            answers = {"Provider:": "custom", "Base URL": endpoint.url, "Key": "", "Model [": ""}
            for prompt, line in answers.items():
                terminal.expect_exact(prompt)
                terminal.sendline(line)
            terminal.expect(pexpect.EOF)
        assert terminal.wait() == 0
        await editor.skein.authenticate(method_id=plain.id)
        assert (await editor.skein.new_session(cwd=str(workspace))).session_id


@pytest.mark.slow
@pytest.mark.anyio
async def test_a_spent_turn_budget_and_a_refusal_have_their_own_stops(workspace):
    looking = [call("bash", command=f"echo {n}") for n in range(2)]
    steps = [call("general", request="Look."), *looking, reply(finish="content_filter")]
    with Endpoint(*steps) as endpoint:
        async with opened(*using(endpoint), "--max-turns", "2", "--yes") as editor:
            editor.session = (await editor.skein.new_session(cwd=str(workspace))).session_id
            assert await editor.say("Look") == "max_turn_requests"
            assert await editor.say("/status") == "end_turn"
            assert await editor.say("/resume") == "refusal"


@pytest.mark.slow
@pytest.mark.anyio
async def test_replies_that_stay_cut_off_stop_with_max_tokens(workspace):
    with Endpoint(lambda _: reply("It is", finish="length")) as endpoint:
        async with opened(*using(endpoint)) as editor:
            editor.session = (await editor.skein.new_session(cwd=str(workspace))).session_id
            assert await editor.say("Explain") == "max_tokens"
            endpoint.steps = [reply("It is", finish="length"), "It is short."]
            assert await editor.say("Be brief") == "end_turn"


@pytest.mark.slow
@pytest.mark.anyio
async def test_a_refused_key_asks_for_a_login_and_the_session_takes_the_new_key(workspace):
    settings = workspace.parent / "keys.env"
    settings.write_text("SKEIN_API_KEY=sk-expired-0123456789\n")
    with Endpoint(error(401, "Bad key"), "Hello.") as endpoint:
        async with opened(*using(endpoint), "--env-file", str(settings), key=None) as editor:
            editor.session = (await editor.skein.new_session(cwd=str(workspace))).session_id
            with pytest.raises(acp.RequestError, match="Bad key") as caught:
                await editor.say("Hi")
            assert caught.value.code == -32000
            settings.write_text(f"SKEIN_API_KEY={KEY}\n")
            assert await editor.say("Hi") == "end_turn"
    assert endpoint.headers[-1]["Authorization"] == f"Bearer {KEY}"


@pytest.mark.slow
@pytest.mark.anyio
async def test_a_selection_attaches_its_lines(workspace):
    (path := workspace / "my app.py").write_text("".join(f"<{n}>\n" for n in range(1, 100)))
    endings = ["#L40:42", "#L50-L51", "?symbol=f#L60%3A61", "#L70", "#80-81"]
    blocks = [s.ResourceContentBlock(name="app", uri=path.as_uri() + end) for end in endings]
    unsaved = s.TextResourceContents(uri=f"{path.as_uri()}#L7:8", text="Unsaved words.")
    with Endpoint("Seen.") as endpoint:
        async with opened(*using(endpoint)) as editor:
            editor.session = (await editor.skein.new_session(cwd=str(workspace))).session_id
            await editor.say("See", *blocks, s.EmbeddedResourceContentBlock(resource=unsaved))
    sent = json.dumps(endpoint.requests[0])
    assert [n for n in range(100) if f"<{n}>" in sent] == [40, 41, 42, 50, 51, 60, 61, 70, 80, 81]
    assert "my app.py:7-8" in sent and "Unsaved words." in sent


@pytest.mark.slow
@pytest.mark.anyio
async def test_a_workspace_behind_a_link_keeps_the_paths_of_the_editor(workspace):
    (link := workspace.parent / "link").symlink_to(workspace)
    (workspace / "a.md").write_text("old")
    edit = call("edit", path=str(workspace / "a.md"), old="old", new="new")
    with Endpoint(call("read", path="a.md"), edit, lambda _: "Done.") as endpoint:
        async with opened(*using(endpoint)) as editor:
            editor.session = (await editor.skein.new_session(cwd=str(link))).session_id
            await editor.say("Mend", s.ResourceContentBlock(name="a", uri=(link / "a.md").as_uri()))
    read, edited = editor.calls()
    assert read["locations"] == edited["locations"] == [{"path": str(link / "a.md")}]
    assert edited["content"][0]["path"] == str(link / "a.md")
    assert str(link) not in json.dumps(endpoint.requests[0])


def test_without_pipes_it_says_so_and_does_not_hang():
    done = subprocess.run([SKEIN, "acp"], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert "An editor starts it" in done.stderr

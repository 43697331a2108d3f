import json
import os
import re
import resource
import signal
import stat

import anyio
import pytest

from skein_core import events as e
from skein_core.journal.reading import read_journal
from skein_runtime import Agent, Fragment, ScriptedModel, SkeinError, call, tool
from skein_runtime.dialogue.slash import Dialogue

pytestmark = pytest.mark.anyio


def of(agent, kind):
    return [record for record in agent.records if isinstance(record, kind)]


def text(tape):
    return "\n".join(message.text for message in tape.messages)


async def enter(agent, line):
    answer = await Dialogue(agent, lambda name: ScriptedModel([name])).enter(line)
    return await agent.run() if answer.then == "work" else answer.text


class Answering:
    def __init__(self, *answers):
        self.answers, self.asked = list(answers), []

    async def approve(self, question):
        self.asked.append(question)
        return e.ApprovalAnswered(*self.answers.pop(0).split(" ", 1))

    async def answer(self, question):
        return f"You asked: {question}"


def test_a_function_is_a_tool_and_plain_code_can_run_the_agent_twice(workspace):
    def weigh(thing: str, grams: bool = False) -> dict:
        """Weigh a thing."""
        return {thing: 1 // len(thing), "grams": grams}

    calls = [call("weigh", thing="x", grams="false"), call("weigh", thing=""), call("weigh")]
    model = ScriptedModel([calls, "Light.", "Hello."])
    with Agent(model, workspace, tools=[tool(weigh)]) as agent:
        assert agent.run_sync("Weigh x.", operation="revision").report == "Light."
        assert agent.run_sync("Hi.").report == "Hello."
    good, raised, wrong = of(agent, e.Observed)
    assert json.loads(good.text) == {"x": 1, "grams": False}
    assert (raised.status, wrong.status) == ("error", "refused")
    assert "ZeroDivisionError" in raised.text and "thing" in wrong.text


async def test_the_stream_is_the_journal_which_is_private_and_outside_the_workspace(workspace):
    odd = "nul \0, line \u2028, return \r, emoji 🧵"
    async with Agent(ScriptedModel([call("list"), odd]), workspace) as agent:
        streamed = [record async for record in agent.stream(odd, operation="general")]
    folder = agent.folder
    assert streamed == read_journal(folder) and agent.result().report == odd
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}
    assert not list(workspace.iterdir())


async def test_an_action_is_on_disk_before_it_runs(workspace, home):
    look = call("bash", command=f"tail -n 1 {home}/data/sessions/*/unit-0001.jsonl")
    async with Agent(ScriptedModel([look, "Seen."]), workspace, yes=True) as agent:
        await agent.run("Look.", operation="revision")
    assert json.loads(of(agent, e.Observed)[0].text)["type"] == "action_started"


async def test_an_interrupt_ends_the_command_and_a_message_goes_on_from_there(workspace):
    slow = [call("bash", command="echo so far; sleep 60"), call("write", path="no", content="")]
    model = ScriptedModel([slow, "Done."])
    async with Agent(model, workspace, yes=True) as agent:
        agent.listen(lambda item: item == Fragment("output", "so far\n") and agent.interrupt())
        assert (await agent.run("Wait.", operation="revision")).outcome == "interrupted"
        assert (await agent.run("Never mind.")).report == "Done."
    assert "so far" in text(model.tapes[1]) and "Never mind." in text(model.tapes[1])
    assert len(of(agent, e.UnitOpened)) == 1 and not (workspace / "no").exists()


async def test_cancelling_the_callers_task_leaves_the_session_resumable(workspace):
    model = ScriptedModel([call("bash", command="echo once >> log; echo up; sleep 60"), "Done."])
    async with Agent(model, workspace, yes=True) as agent:
        with anyio.CancelScope() as scope:
            agent.listen(lambda item: item == Fragment("output", "up\n") and scope.cancel())
            await agent.run("Wait.", operation="revision")
        assert (await agent.run()).report == "Done."
    assert (workspace / "log").read_text() == "once\n"


async def test_a_message_reaches_a_working_unit_at_its_next_turn_but_not_its_report(workspace):
    def saying(message, reply):
        return lambda tape: agent.steer(message) or reply

    steps = [saying("Mind b.", call("list")), ["I will.", call("list")], saying("Next!", "Report.")]
    model = ScriptedModel([*steps, "Answer to next."])
    async with Agent(model, workspace) as agent:
        assert (await agent.run("Look.")).report == "Answer to next."
    assert ["Mind b." in text(tape) for tape in model.tapes] == [False, True, True, True]
    assert ["Next!" in text(tape) for tape in model.tapes] == [False, False, False, True]
    assert [ended.report for ended in of(agent, e.UnitEnded)] == ["Report.", "Answer to next."]


@pytest.mark.parametrize(("strict", "count"), [(False, 15), (True, 23)])
async def test_only_strict_mode_offers_the_tools_that_choose(workspace, strict, count):
    (workspace / ".agents/skills/a").mkdir(parents=True)
    (workspace / ".agents/skills/a/SKILL.md").write_text("Do a.")
    async with Agent(model := ScriptedModel([]), workspace, strict=strict) as agent:
        await agent.run("Look.")
    names = {tool.name for tool in model.tapes[0].tools}
    assert len(names) == count and {"skill", "submit_plan", "outline"} <= names
    assert ("task" in names, "move" in names) == (strict, strict)


async def test_a_message_that_an_interrupt_overtook_is_in_the_journal(workspace):
    def butt_in(tape):
        agent.steer("Keep the API.")
        agent.interrupt()
        return call("list")

    async with Agent(ScriptedModel([butt_in]), workspace) as agent:
        await agent.run("Look.", operation="general")
    async with Agent(model := ScriptedModel([]), workspace, session="last") as agent:
        await agent.run()
    assert "Keep the API." in text(model.tapes[0])


async def test_the_head_of_a_file_does_not_let_the_model_replace_it(workspace):
    (workspace / "a").write_text("1\n2\n3\n")
    write = call("write", path="a", content="")
    steps = [call("read", path="a", limit=1), write, call("read", path="a", offset=2), write, "Ok."]
    async with Agent(ScriptedModel(steps), workspace) as agent:
        assert not (await agent.run("Empty it.", operation="revision")).receipt.refused
    assert [result.status for result in of(agent, e.Observed)] == ["ok", "refused", "ok", "ok"]


async def test_the_users_check_judges_the_end_of_a_plan_and_a_typo_in_it_is_named(workspace):
    plan = call("submit_plan", items='[{"title": "one", "check": "true"}]')
    steps = [plan, call("write", path="one", content="x"), "Built.", "It is mistyped."]
    async with Agent(ScriptedModel(steps), workspace, yes=True) as agent:
        await enter(agent, "/plan It.")
        await enter(agent, "/check pytset")
        result = await enter(agent, "/execute")
    assert result.verdict == "unchecked" and "pytset: command not found" in result.receipt.summary


async def test_the_user_answers_once_always_or_no_with_a_reason(workspace):
    touch = call("bash", command="touch a")
    steps = [call("bash", command="ls"), touch, touch, touch, call("bash", command="touch b")]
    user, model = Answering("once", "always", "no not b"), ScriptedModel([*steps, "Done."])
    async with Agent(model, workspace, user=user) as agent:
        result = await agent.run("Touch.", operation="revision")
    assert [asked.subject for asked in user.asked] == ["touch a", "touch a", "touch b"]
    assert "not b" in text(model.tapes[-1]) and not (workspace / "b").exists()
    assert result.receipt.refused == ("bash touch b",)
    async with Agent(ScriptedModel([touch, "Done."]), workspace) as later:
        assert not (await later.run("Again.", operation="revision")).receipt.refused


async def test_always_on_one_make_target_allows_no_other(workspace):
    steps = [call("bash", command="make test"), call("bash", command="make test deploy"), "Done."]
    async with Agent(ScriptedModel(steps), workspace, user=Answering("always", "no")) as agent:
        result = await agent.run("Test.", operation="revision")
    assert result.receipt.refused == ("bash make test deploy",)


async def test_an_ordinary_fix_asks_once_for_its_test_command_and_never_for_reading(workspace):
    (workspace / "t.sh").write_text("grep -q new a.txt\n")
    (workspace / "a.txt").write_text("old\n")
    look = [call("read", path="a.txt"), call("bash", command="ls -la && grep -rn old . | head")]
    fix = [call("edit", path="a.txt", old="old", new="new"), call("bash", command="sh t.sh")]
    steps = [look, fix, call("check", command="sh t.sh"), "Fixed."]
    async with Agent(ScriptedModel(steps), workspace, user=(user := Answering("once"))) as agent:
        assert (await agent.run("Fix.")).outcome == "verified"
    assert [asked.subject for asked in user.asked] == ["sh t.sh"]


async def test_a_check_that_nobody_can_approve_stops_the_unit_until_somebody_does(workspace):
    plan = call("submit_plan", items=[{"title": "one", "check": "touch ran"}])
    async with Agent(ScriptedModel([plan, "Built."]), workspace) as agent:
        await enter(agent, "/plan It.")
        result = await enter(agent, "/execute")
    assert result.outcome == "stopped" and "touch ran" in result.report
    assert not (workspace / "ran").exists()
    async with Agent(ScriptedModel(["Ok."]), workspace, session="last", yes=True) as agent:
        result = await agent.run()
    assert (workspace / "ran").exists()
    assert (result.receipt.exit_code, result.evidence) == (0, "passed_before")


async def test_the_models_check_cannot_hide_a_failure_behind_a_pipe(workspace):
    work = [call("write", path="a", content="x"), call("check", command="false | cat")]
    steps = [work, *["All tests pass."] * 3]
    async with Agent(ScriptedModel(steps), workspace, yes=True) as agent:
        assert (await agent.run("Build.", operation="task")).outcome == "failed"


async def test_the_model_can_ask_and_is_told_when_nobody_is_there(workspace):
    for user, told in (Answering(), "You asked: Which?"), (None, "state your assumption"):
        model = ScriptedModel([call("ask", question="Which?"), "Done."])
        async with Agent(model, workspace, user=user) as agent:
            await agent.run("Choose.", operation="general")
        assert told in text(model.tapes[1])


@pytest.mark.slow
async def test_a_plan_stops_at_the_first_item_that_fails_and_goes_on_from_there(workspace):
    items = [{"title": name, "check": f"test -e {name}"} for name in ("one", "two", "three")]

    def build(name):
        return [[call("write", path=name, content="x"), call("check", command="true")], "Built."]

    idle = ["Built.", "All is well."]
    steps = [call("submit_plan", items=items), *build("one"), *idle, *build("two"), *build("three")]
    async with Agent(ScriptedModel(steps), workspace, yes=True) as agent:
        assert "- [ ] 2. two" in (await enter(agent, "/plan Make three files.")).report
        assert (await enter(agent, "/execute")).outcome == "failed"
        assert await enter(agent, "/plan") == "[x] 1. one\n[ ] 2. two\n[ ] 3. three"
        assert (await enter(agent, "/execute")).outcome == "verified"
        with pytest.raises(SkeinError, match="Every item"):
            await enter(agent, "/execute")
    assert [unit.item for unit in of(agent, e.UnitOpened)] == [None, 0, 1, 1, 2]


async def test_a_document_that_is_cut_short_resumes_at_its_next_section(workspace):
    (workspace / "d.md").write_text("old")
    outline = call("outline", path="d.md", title="T", sections=[{"title": "A"}, {"title": "B"}])
    model = ScriptedModel([outline, "## A\n\nFirst.", call("read", path="d.md")])
    async with Agent(model, workspace) as agent:
        assert (await agent.run("Write.", operation="write_document")).outcome == "stopped"
    assert "Read the file if it exists" in model.tapes[2].messages[-1].text
    assert (workspace / "d.md").read_text() == "# T\n\n## A\n\nFirst.\n"
    (workspace / "d.md").write_text("# T\n\n## A\n\nFirst, corrected.\n")
    async with Agent(
        model := ScriptedModel(["```md\n## B\nSecond.\n```"]), workspace, session="last"
    ) as agent:
        assert (await agent.run()).receipt.changed == ("d.md",)
    assert "section 2 of 2" in model.tapes[0].messages[-1].text and "First." in text(model.tapes[0])
    assert (
        workspace / "d.md"
    ).read_text() == "# T\n\n## A\n\nFirst, corrected.\n\n## B\n\nSecond.\n"


async def test_the_slash_commands_of_a_working_day(workspace):
    def write(content):
        return [call("read", path="a"), call("write", path="a", content=content)]

    model = ScriptedModel(
        [call("revision", request="Write a."), write("1"), "Ok.", write("2"), "Ok."]
    )
    async with Agent(model, workspace) as agent:
        assert "grep -x . a" in await enter(agent, "/check grep -x . a")
        assert (await enter(agent, "/tmp/a is empty")).outcome == "verified"
        await enter(agent, "/REWORK make it 2")
        assert all(w in text(model.tapes[-1]) for w in ("Write a.", "a is empty", "make it 2"))
        assert "+2" in await enter(agent, "/diff")
        await enter(agent, "/undo")
        assert (workspace / "a").read_text() == "1"
        await enter(agent, "/redo")
        await enter(agent, "!cat a")
        assert of(agent, e.UserRan)[0].output == "2"
        assert re.findall("Proved|Tests pass", await enter(agent, "/tasks")) == [
            "Proved",
            "Tests pass",
        ]
        assert (await enter(agent, "Again.")).outcome == "stopped"
        await enter(agent, "/cancel")
        await enter(agent, "/clear")
        await enter(agent, "/model another")
        assert (await enter(agent, "Who?")).report == "another"
        assert "Write a." not in text(agent.model.tapes[0])
        first = agent.session
        await enter(agent, "/new")
        assert not agent.records and first not in await enter(agent, "/status")
        await enter(agent, f"/resume {first[:6]}")
        assert agent.session == first
        for line in "/nothing", "/rework", "/pause", "/resume", "/execute", "/cancel", "!":
            with pytest.raises(SkeinError):
                await enter(agent, line)


async def test_the_cost_budget_stops_the_unit_and_going_on_grants_it_again(workspace):
    dear = e.ModelReplied("", (call("list"),), cost=0.6)
    async with Agent(ScriptedModel([dear] * 3 + ["Done."]), workspace, max_cost=1) as agent:
        result = await agent.run("Look.", operation="general")
        assert (result.outcome, result.receipt.spending.cost) == ("stopped", 1.2)
        assert (await agent.run()).report == "Done."


async def test_an_unknown_cost_gets_no_row_and_the_budget_says_it_cannot_hold(workspace):
    steps = [e.ModelReplied("", (call("list"),)), e.ModelReplied("Done.")]
    async with Agent(ScriptedModel(steps), workspace, max_cost=1) as agent:
        receipt = (await agent.run("Look.", operation="general")).receipt
    assert receipt.spending.cost is None and "Cost" not in dict(receipt.rows())
    assert ["cannot hold" in warning.text for warning in of(agent, e.Warned)] == [True]


async def test_a_mention_attaches_a_file_but_is_no_approval(workspace):
    (workspace / "a b.txt").write_bytes(b"\xef\xbb\xbfplain words")
    (workspace / ".env").write_text("TOKEN=hidden")
    async with Agent(model := ScriptedModel(["Ok."]), workspace) as agent:
        await agent.run('See @"a b.txt", @.env and @nobody.', operation="general")
    assert "plain words" in text(model.tapes[0]) and "hidden" not in text(model.tapes[0])
    assert [warning.text.split()[0] for warning in of(agent, e.Warned)] == [".env"]


@pytest.mark.parametrize(
    ("slip", "cause"),
    [
        ({"allow": "shell:ls"}, "'shell:ls' names no"),
        ({"tools": [len]}, "made by"),
        ({"model": "gpt"}, "no model"),
    ],
)
def test_a_programmers_slip_is_named(workspace, slip, cause):
    with pytest.raises(SkeinError, match=cause):
        Agent(**{"model": ScriptedModel([]), "workspace": workspace} | slip)


def test_one_secret_needs_no_list_and_a_closed_agent_says_so(workspace):
    with Agent(
        ScriptedModel(["It is sk-0123456789."]), workspace, secrets="sk-0123456789"
    ) as agent:
        assert agent.run_sync("Key?").report == "It is [masked-key-1]."
    with pytest.raises(SkeinError, match="closed"):
        agent.run_sync("Again?")


async def finished_session(workspace):
    async with Agent(ScriptedModel([call("list"), "One."]), workspace) as agent:
        await agent.run("Look.", operation="general")
    return agent.folder


async def test_a_second_process_cannot_open_a_session_that_is_open(workspace):
    folder = await finished_session(workspace)
    async with Agent(ScriptedModel([]), workspace, session=folder):
        with pytest.raises(SkeinError, match="open in another"):
            Agent(ScriptedModel([]), workspace, session=folder)


@pytest.mark.parametrize("cut", [1, 2, 40])
async def test_a_torn_last_line_is_cut_off_only_by_the_next_writer(workspace, cut):
    file = await finished_session(workspace) / "unit-0001.jsonl"
    file.write_bytes(torn := file.read_bytes()[:-cut])
    async with Agent(ScriptedModel(["Two."]), workspace, session="last") as agent:
        assert file.read_bytes() == torn
        assert (await agent.run()).report == "One."
        await agent.run("More.")
    assert read_journal(file.parent) == agent.records


async def test_a_damaged_line_is_named_and_the_file_is_untouched(workspace):
    file = await finished_session(workspace) / "unit-0001.jsonl"
    file.write_bytes(damaged := file.read_bytes().replace(b'"state_opened",', b"???"))
    with pytest.raises(SkeinError, match=r"unit-0001\.jsonl: line 3 .*skein fork"):
        Agent(ScriptedModel([]), workspace, session="last")
    assert file.read_bytes() == damaged


async def test_a_full_disk_runs_nothing_unrecorded_and_loses_nothing(workspace):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill(item):
        if isinstance(item, e.ModelReplied) and item.calls:
            size = os.path.getsize(agent.folder / "unit-0001.jsonl")
            resource.setrlimit(resource.RLIMIT_FSIZE, (size + 20, limits[1]))

    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    model = ScriptedModel([call("bash", command="echo x >> log"), "Done."])
    async with Agent(model, workspace, yes=True) as agent:
        agent.listen(fill)
        try:
            with pytest.raises(SkeinError, match="cannot be written"):
                await agent.run("Go.", operation="revision")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert not (workspace / "log").exists()
        assert (await agent.run()).report == "Done."
    assert (workspace / "log").read_text() == "x\n"
    assert read_journal(agent.folder) == agent.records

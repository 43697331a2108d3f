"""Attempts in the library and in a dialogue."""

import json

import pytest

from skein_core import events as e
from skein_llm import Connection, connect
from skein_runtime import Agent, Attempts, ScriptedModel, SkeinError, tool
from skein_runtime import call as scripted
from skein_runtime.dialogue import controls
from skein_runtime.dialogue.slash import Dialogue
from skein_runtime.live import ChildAtWork
from tests import calculator
from tests.calculator import CHECK, FIX
from tests.endpoint import Endpoint, call
from tests.runtime.children.scripts import by_model, files_in

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def project(workspace):
    calculator.need_trials(workspace)
    calculator.create(workspace)


def agent_for(endpoint, workspace, *names, **options):
    own, *models = (connect(Connection("custom", name, endpoint.url)) for name in ("mock", *names))
    return Agent(own, workspace, check=CHECK, attempt_models=models, **options)


def results_of(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


def test_a_program_gets_the_winner_and_can_choose_another(workspace):
    with (
        Endpoint(by_model()) as endpoint,
        agent_for(endpoint, workspace, "wordy", "right") as agent,
    ):
        agent.listen((news := []).append)
        result = agent.run_sync("Fix add.", attempts=3)
        assert (result.outcome, result.evidence, result.changed) == (
            "verified",
            "proved",
            ("calc.sh",),
        )
        assert [(a.number, a.model) for a in result.attempts] == [
            (2, "right"),
            (1, "wordy"),
            (3, "wordy"),
        ]
        assert result.receipt.spending.calls == len(endpoint.requests) == 8
        agent.choose(3)
        assert agent.run_sync().changed == ("notes.sh",)
    states = [
        n.state for n in news if isinstance(n, ChildAtWork) and n.text.startswith("Attempt 2")
    ]
    assert [*dict.fromkeys(states)] == [
        "starting",
        "Research",
        "Patch",
        "Verification",
        "End",
        "verified",
    ]


@pytest.mark.parametrize("strict", [False, True])
def test_scripted_models_make_attempts_in_either_protocol(workspace, strict):
    def script(edit):
        steps = [scripted("revision"), scripted("edit", **edit), "Done."]
        return ScriptedModel(steps)

    models = [script(calculator.BEND), script(FIX), script(FIX)]
    options = {"check": CHECK, "attempt_models": models, "strict": strict}
    with Agent(ScriptedModel([]), workspace, **options) as agent:
        result = agent.run_sync("Fix add.", attempts=Attempts(3, until_proved=True))
    assert (result.evidence, [each.number for each in result.attempts]) == ("proved", [2, 1])
    assert not models[2].tapes


def test_of_a_programs_tools_an_attempt_can_use_only_those_that_read(workspace):
    def look_up(word: str) -> str:
        """Reads."""
        return word.upper()

    def deploy() -> None:
        """Writes."""
        (workspace / "deployed").touch()

    steps = [call("look_up", word="abc"), call("deploy"), call("delegate", request="?")]
    tools = [tool(look_up, reads_only=True), tool(deploy)]
    with (
        Endpoint(by_model(mock=steps)) as endpoint,
        agent_for(endpoint, workspace, tools=tools, yes=True) as agent,
    ):
        agent.run_sync("Go.", attempts=1)
    found, *refused = results_of(endpoint.requests[3])
    assert "ABC" in found and all("An attempt cannot use" in text for text in refused)
    assert not (workspace / "deployed").exists()


@pytest.mark.parametrize(("answer", "times"), [("once", 3), ("always", 1), ("no", 3)])
def test_attempts_ask_the_parents_user_one_at_a_time(workspace, answer, times):
    class User:
        asked = ()

        async def approve(self, question):
            self.asked += (question.reason,)
            return e.ApprovalAnswered(answer)

    steps = [call("bash", command="make test"), call("edit", **FIX)]
    with (
        Endpoint(by_model(mock=steps)) as endpoint,
        agent_for(endpoint, workspace, user=(user := User()), trials=False) as agent,
    ):
        agent.run_sync("Go.", attempts=3)
        allowed = agent.engine.workspace.permissions.for_command("make test") is None
    assert len({reason[:9] for reason in user.asked}) == len(user.asked) == times
    assert allowed == (answer == "always")
    assert all(
        ("declined" in text) == (answer == "no")
        for r in endpoint.requests
        for text in results_of(r)[:1]
    )


def test_with_nobody_to_ask_the_user_is_told_once_what_would_allow_it(workspace):
    with (
        Endpoint(by_model(mock=[call("bash", command="make test")])) as endpoint,
        agent_for(endpoint, workspace) as agent,
    ):
        agent.run_sync("Go.", attempts=2)
    (warning,) = (record.text for record in agent.records if isinstance(record, e.Warned))
    assert "--allow 'bash:make test" in warning


def test_keys_are_masked_in_an_attempt_as_in_its_parent(workspace):
    keys = ["sk-short-123456", "sk-the-longer-one-123456"]
    (workspace / "keys").write_text(" ".join(keys))
    with (
        Endpoint(by_model(mock=[call("read", path="keys")])) as endpoint,
        agent_for(endpoint, workspace, secrets=keys) as agent,
    ):
        agent.run_sync("Go.", attempts=1)
    assert "[masked-key-1] [masked-key-2]" in results_of(endpoint.requests[1])[0]


def test_a_formatter_works_on_the_copy_and_the_messages_hook_runs_once(workspace, home, tmp_path):
    (home / "config").mkdir(exist_ok=True)
    (home / "config/config.toml").write_text(
        '[[after_edit]]\nfiles = "*.sh"\nrun = "echo \'# tidy\' >> {file}"\n'
    )
    hook = {"hooks": [{"type": "command", "command": f"echo >> {tmp_path}/prompts"}]}
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").write_text(json.dumps({"hooks": {"UserPromptSubmit": [hook]}}))
    with Endpoint(by_model()) as endpoint, agent_for(endpoint, workspace, "right") as agent:
        agent.run_sync("Fix add.", attempts=2)
    assert (workspace / "calc.sh").read_text().count("# tidy") == 1
    assert (tmp_path / "prompts").read_text() == "\n"


@pytest.mark.anyio
async def test_in_a_dialogue_a_new_message_gives_paused_attempts_up(workspace, home):
    before = files_in(workspace)
    slow = [call("edit", **FIX), call("bash", command="sleep 600")]
    with Endpoint(by_model(slow=slow)) as endpoint:
        async with agent_for(endpoint, workspace, "slow", yes=True) as agent:
            agent.engine.start_dialogue()
            agent.listen(lambda news: "sleep" in getattr(news, "doing", "") and agent.interrupt())
            dialogue = Dialogue(agent, None)
            assert (await dialogue.enter("/attempts 2 --serial-checks Fix\nadd.")).then == "work"
            assert (await agent.run()).outcome == "interrupted"
            assert agent.state.unit.origin.said[-1].attempts == Attempts(2, serial_checks=True)
            assert len(list(agent.folder.glob("children/*/copy"))) == 2
            await dialogue.enter("Leave it.")
            assert (await agent.run()).report == "The report of mock."
            assert not agent.engine.unfinished and not list(agent.folder.glob("children/*/copy"))
    assert files_in(workspace) == before


@pytest.mark.anyio
async def test_a_switch_to_read_only_reaches_the_attempts_and_holds_the_winner_back(workspace):
    def switch(_):
        agent.engine.workspace.permissions.mode = "read-only"
        return call("edit", **FIX)

    with Endpoint(by_model(mock=[switch])) as endpoint:
        async with agent_for(endpoint, workspace) as agent:
            assert (await agent.run("Fix add.", attempts=1)).outcome == "stopped"
            controls.rework(agent, "Again.")
    assert "read only" in results_of(endpoint.requests[1])[0]


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("/attempts 3", "Usage"),
        ("/attempts three Fix it", "Usage"),
        ("/attempts 3 --fast Fix it", "Usage"),
        ("/attempts 3 --until-proved", "Usage"),
        ("/attempts 17 Fix it", "1 to 16"),
        ("/choose one", "Usage"),
        ("/choose 1", "no attempt to choose"),
    ],
)
async def test_a_line_that_cannot_work_says_why(workspace, line, cause):
    with Agent(ScriptedModel([]), workspace) as agent, pytest.raises(SkeinError, match=cause):
        await Dialogue(agent, None).enter(line)
    assert not agent.engine.waiting


def test_attempts_are_refused_where_they_could_not_be_applied(workspace, monkeypatch):
    monkeypatch.setenv("SKEIN_DATA_DIR", str(workspace / "data"))
    with Agent(ScriptedModel([]), workspace) as agent:
        result = agent.run_sync("Go.", attempts=2)
    assert result.outcome == "stopped" and "SKEIN_DATA_DIR" in result.report

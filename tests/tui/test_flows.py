import anyio
import pytest
from attrs import evolve

from skein_cli.wiring import Options
from skein_core import events as e
from skein_runtime import Agent, Fragment, Retrying, ScriptedModel, call
from skein_runtime.config.folders import history_file
from skein_runtime.config.settings import config_path
from skein_runtime.model import NoModel
from tests.endpoint import Endpoint, error
from tests.endpoint import call as served_call
from tests.tui.seat import scripted, seated

pytestmark = pytest.mark.anyio
KEY = "sk-0123456789abcdefghij"


def panes(seat):
    return [
        [[segment.text for segment in row] for entry in pane.entries for row in entry.rows(60)]
        for pane in seat.app.panes
    ]


async def test_a_task_is_approved_steered_interrupted_resumed_and_undone(workspace):
    (workspace / "calc.py").write_text("total = 1 - 1\n")
    thought = {"reasoning_content": "The sign looks wrong."}
    steps = (
        e.ModelReplied("", (call("read", path="calc.py"),), reasoning=thought),
        call("edit", path="calc.py", old="-", new="+"),
        call("bash", command="echo live-$((6*7)); sleep 60"),
        e.ModelReplied("The name stays.", (call("read", path="calc.py"),)),
        "The sum is **right** now.",
    )
    async with scripted(workspace, *steps, check="grep -q + calc.py") as seat:
        seat.type("mend it\n")
        await seat.sees("Allow bash?", "sleep 60", "● Patch", "calc.py +1 -1")
        seat.type("y\n")
        await seat.sees("live-42", "The sign looks wrong.")
        seat.type("keep the name\n")
        await seat.sees("waiting: keep the name")
        await seat.press("escape")
        await seat.sees("Cut short", "› keep the name")
        seat.type("/resume\n")
        await seat.sees("● The name stays.", "● The sum is right now.", "Proved  grep -q")
        await seat.sees("Patch → Verification → End", "exit 0; chosen", "sent ▁")
        assert seat.screen.count("● The sum is right now.") == 1
        assert "waiting:" not in seat.screen
        seat.type("/undo\n")
        await seat.sees("Took back the changes of task 1: calc.py", "Proved · taken back")
        assert (workspace / "calc.py").read_text() == "total = 1 - 1\n"
        await seat.rests()
        assert "`/redo 1` reverses this" in seat.screen
        seat.app.chat.entries.pop()  # that answer is not in the journal
        live, session = panes(seat), seat.agent.session
    async with scripted(workspace, session=session) as seat:
        await seat.rests()
        assert panes(seat) == live


async def test_a_plan_says_how_to_run_it_and_its_steps_go_by_their_titles(workspace):
    steps = call("submit_plan", items=[{"title": "Sand"}]), "Sanded."
    async with scripted(workspace, *steps, message="/plan a table") as seat:
        await seat.sees("/execute runs the plan from step 1 of 1")
        seat.type("/execute\n")
        await seat.sees("Sanded.", "task 2  Step 1: Sand", "[x] 1. Sand", "Tab panes")


async def test_a_reply_streams_and_a_retry_voids_it(workspace):
    go_on = anyio.Event()

    class Slow(ScriptedModel):
        async def reply(self, tape, emit):
            for piece in ("First **part**.\n\nSec", "ond part."):
                emit(Fragment("text", piece))
            emit(Fragment("text", " More."))
            await go_on.wait()
            emit(Retrying("overloaded", 3, 2, 5))
            await anyio.sleep_forever()

    async with seated(Agent(Slow([]), workspace), message="hello") as seat:
        await seat.sees("● First part.", "Second part. More.")
        go_on.set()
        await seat.sees("Attempt 2 of 5 in 3 s: overloaded")
        assert "part" not in seat.screen


async def test_a_providers_error_shows_its_cure_and_enter_tries_again(workspace):
    with Endpoint(error(401, "bad key"), "Here again.") as endpoint:
        options = Options(directory=workspace, base_url=endpoint.url, model="mock")
        async with seated(options.agent(), options, (200, 30)) as seat:
            seat.type("hello\n")
            await seat.sees("bad key", "or /login")
            assert sum("/login" in f"{it.head}{it.body}" for it in seat.app.chat.entries) == 1
            await seat.until(lambda: seat.app.prompt.text == "hello")
            seat.type("\n")
            await seat.sees("Here again.")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "flags", "advice"),
    [
        (error(401, "bad key"), {}, "or /login"),
        (error(404, "model not found"), {}, "from `skein models` or /model"),
        (served_call("list"), {"max_turns": 1}, "turns is spent"),
        ("Unused.", {"context_window": 100}, "Use a model with a larger one"),
    ],
    ids=["bad key", "unknown model", "turns spent", "small window"],
)
async def test_advice_is_shown_as_the_journal_has_it_also_after_a_resume(
    workspace, step, flags, advice
):
    with Endpoint(step) as endpoint:
        options = Options(workspace, base_url=endpoint.url, model="mock", **flags)
        async with seated(options.agent(), options, (400, 40), "hello") as seat:
            await seat.sees(advice)
            assert (report := seat.agent.result().report) in seat.screen
        options = evolve(options, resume=seat.agent.session)
        async with seated(options.agent(), options, (400, 40)) as seat:
            await seat.sees(advice)
            assert report in seat.screen


async def test_leaving_in_the_middle_of_a_login_stores_nothing(workspace):
    async with seated(Agent(NoModel(), workspace)) as seat:
        await seat.sees("Provider")
        seat.type("custom\n")
        await seat.sees("Base URL")
        await seat.press("ctrl+q")
    assert not config_path().exists()


@pytest.mark.slow
async def test_the_first_start_leads_through_login_and_models_can_be_picked(workspace):
    with Endpoint("Hello from the server.", "Larger.", models=("large", "small")) as endpoint:
        options = Options(directory=workspace)
        agent = options.agent(NoModel("No provider is set up."))
        async with seated(agent, options) as seat:
            await seat.sees("Provider", "Ollama")
            await seat.press("escape")
            seat.type("hello\n")
            await seat.sees("Ollama")
            seat.type("chatgpt\n")
            await seat.sees("skein auth login chatgpt")
            seat.type("custom\n")
            await seat.sees("Base URL")
            seat.type("no url\n")
            await seat.sees("must be a URL")
            await seat.press("escape")
            await seat.sees("Provider", "Ollama")
            seat.type("custom\n")
            await seat.sees("Base URL")
            seat.type(f"{endpoint.url}\n")
            await seat.sees("Key")
            seat.type(KEY)
            await seat.sees("•" * len(KEY))
            seat.type("\n")
            await seat.sees("large", "small")
            seat.type("sm\n")
            await seat.sees("The model is small")
            seat.type(f" {KEY}\n")
            await seat.sees("› hello [masked-key-1]", "Hello from the server.")
            await seat.rests()
            seat.type("/model\n")
            await seat.sees("small  (in use)")
            await seat.press("down", "enter")
            await seat.sees("large · default")
    assert endpoint.headers[0]["Authorization"] == f"Bearer {KEY}"
    assert options.connection().model == "small"
    assert KEY not in history_file("tui").read_text()


async def test_sessions_are_picked_and_the_chat_is_cleared(workspace):
    async with scripted(workspace, "An old answer.", message="an old question") as seat:
        await seat.sees("An old answer.")
        await seat.rests()
        seat.type("/new\n")
        await seat.sees("This is a new session.")
        assert "old answer" not in seat.screen
        seat.type("/resume\n")
        await seat.sees("Sessions", "an old question")
        seat.type("\n")
        await seat.sees("An old answer.")
        seat.type("/clear\n")
        await seat.sees("has forgotten")
        assert "old answer" not in seat.screen


async def test_the_tape_view_shows_any_call_and_what_changed(workspace):
    (workspace / "a.txt").write_text("one\n" * 20 + "needle\n")
    steps = (call("read", path="a.txt"), "Read.")
    async with scripted(workspace, *steps, op="general", message="look", size=(120, 70)) as seat:
        await seat.sees("No file changed")
        size = seat.agent.model.tapes[1].size
        await seat.press("ctrl+t")
        await seat.sees("Tape of call 2 of 2", f"{size:,} characters", "= system", "+ tool")
        before = seat.agent.model.tapes[0].size
        await seat.sees(f"{before:,} kept · {size - before:,} added · 0 dropped")
        assert "needle" not in seat.screen
        await seat.press("ctrl+o", "end")
        await seat.sees("needle")
        await seat.press("left")
        await seat.sees("Tape of call 1 of 2", "+ system")
        await seat.press("escape")
        await seat.sees("Observation")


async def test_the_users_own_command_shows_live_and_esc_ends_it(workspace):
    async with scripted(workspace) as seat:
        seat.type("!echo own-$((6*7)); sleep 60\n")
        await seat.sees("own-42")
        seat.type("too early\n")
        await seat.sees("is still under way")
        await seat.press("escape")
        await seat.sees("was interrupted")
        assert seat.app.prompt.text == "too early"
        await seat.press("ctrl+c")
        seat.type("!exit 3\n")
        await seat.sees("! exit 3  exit 3")

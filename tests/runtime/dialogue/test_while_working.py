"""What the user can do beside a unit: own commands, the background, and waiting messages."""

from contextlib import asynccontextmanager

import anyio
import pytest

from skein_core import events as e
from skein_runtime import Agent, ScriptedModel, SkeinError, call
from skein_runtime.dialogue.slash import Dialogue
from skein_runtime.shell import sandbox
from tests.command import skein

pytestmark = pytest.mark.anyio
confined = pytest.mark.skipif(bool(sandbox.problem()), reason="needs bubblewrap")

UNTIL_GO = "echo early; touch begun; until [ -e go ]; do sleep 0.02; done; echo late; exit 3"


class Slow(ScriptedModel):
    """Its replies wait for `gate`."""

    def __init__(self, *steps):
        super().__init__(steps)
        self.called, self.gate = anyio.Event(), anyio.Event()

    async def reply(self, tape, emit):
        self.called.set()
        await self.gate.wait()
        return await super().reply(tape, emit)


@asynccontextmanager
async def at_work(workspace, model, **options):
    """Leaving the block waits for the work to end."""
    async with Agent(model, workspace, yes=True, **options) as agent:
        agent.engine.start_dialogue()
        dialogue = Dialogue(agent, None)
        await dialogue.enter("Work")
        with anyio.fail_after(60):
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(agent.run)
                await until(lambda: agent.working)
                yield dialogue


async def until(holds):
    with anyio.fail_after(60):
        while not holds():
            await anyio.sleep(0.01)


def of(dialogue, kind):
    return [record for record in dialogue.agent.records if isinstance(record, kind)]


def words(tape):
    return "\n".join(message.text for message in tape.messages)


async def test_a_command_during_a_model_call_answers_at_once_and_reaches_the_next_call(workspace):
    model = Slow(call("list"), "Seen.")
    async with at_work(workspace, model, secrets=["sk-0123456789abcdef"]) as dialogue:
        await model.called.wait()
        ran = (await dialogue.enter("!echo mi''ne sk-0123456789abcdef; exit 2")).ran
        assert (ran.output[:4], ran.exit_code) == ("mine", 2) and "sk-0123" not in repr(ran)
        model.gate.set()
    assert ["mine" in words(tape) for tape in model.tapes] == [False, True]
    assert skein("replay", dialogue.agent.session).returncode == 0


async def test_a_command_is_recorded_although_the_unit_is_then_interrupted(workspace):
    async with at_work(workspace, model := Slow()) as dialogue:
        await model.called.wait()
        await dialogue.enter("!echo mine")
        await dialogue.enter("/pause")
    assert [ran.output for ran in of(dialogue, e.UserRan)] == ["mine\n"]


@pytest.mark.parametrize("in_sandbox", [False, pytest.param(True, marks=confined)])
async def test_a_command_goes_on_in_the_background_with_all_its_output(workspace, in_sandbox):
    model = ScriptedModel([call("bash", command=UNTIL_GO), "It runs.", "No check."])
    async with at_work(workspace, model, sandbox=in_sandbox) as dialogue:
        await until((workspace / "begun").exists)
        assert "goes on in the background" in (await dialogue.enter("/background")).text
        await until(lambda: not dialogue.agent.working)
        (job,), (result,) = dialogue.agent.engine.workspace.shell.jobs, of(dialogue, e.Observed)
        assert "has not finished" in result.text and str(job.log) in result.text
        assert job.exit_code is None
        (workspace / "go").touch()
        await until(lambda: job.exit_code is not None)
        assert job.log.read_text() == "early\nlate\n\n[ended with exit code 3]\n"


async def test_a_check_cannot_go_to_the_background(workspace):
    model = ScriptedModel([call("check", command=UNTIL_GO), "Red.", "Still red."])
    async with at_work(workspace, model) as dialogue:
        await until((workspace / "begun").exists)
        with pytest.raises(SkeinError, match="A check cannot"):
            await dialogue.enter("/background")
        (workspace / "go").touch()
    assert of(dialogue, e.CheckFinished)[0].exit_code == 3


async def test_queued_messages_follow_the_unit_one_by_one_and_attach_files_as_they_are_then(
    workspace,
):
    model = Slow(call("write", path="a.md", content="written"), "One.", "Two.", "Three.")
    async with at_work(workspace, model) as dialogue:
        await model.called.wait()
        for line in ("/queue Read @a.md", "/queue Last", "/queue Never", "Steer", "Not this"):
            await dialogue.enter(line)
        assert (await dialogue.enter("/queue")).text.split("\n")[1:3] == [
            "waiting: Not this",
            "queued: Read @a.md",
        ]
        drafts = [(await dialogue.enter("/unqueue")).draft for _ in range(4)]
        assert drafts == ["Never", "Last", "Read @a.md", "Not this"]
        await dialogue.enter("/unqueue")
        for line in ("/queue Read @a.md", "/queue Last"):
            await dialogue.enter(line)
        with pytest.raises(SkeinError, match="Only a message"):
            await dialogue.enter("/queue /undo")
        model.gate.set()
    said = of(dialogue, e.UserSaid)
    assert [(each.text, each.unit) for each in said] == [
        ("Work", 0),
        ("Read @a.md", 0),
        ("Last", 0),
    ]
    assert said[1].attachments[0].text == "written"
    assert [ended.report for ended in of(dialogue, e.UnitEnded)] == ["One.", "Two.", "Three."]


async def test_the_queue_and_unread_messages_outlive_skein(workspace):
    key = "sk-known-0123456789"
    async with Agent(model := Slow("Never."), workspace, secrets=key) as agent:
        agent.engine.start_dialogue()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(agent.run, "Work")
            await model.called.wait()
            for line in (f"/queue Next, with {key}", "Meanwhile"):
                await Dialogue(agent, None).enter(line)
            assert b"Next" in (saved := (agent.folder / "queued.json").read_bytes())
            agent.interrupt()
    assert key.encode() not in saved
    steps = "One.", "Two.", "Three."
    async with Agent(ScriptedModel(steps), workspace, session=agent.session) as agent:
        agent.engine.start_dialogue()
        dialogue = Dialogue(agent, None)
        listed = "queued: Meanwhile\nqueued: Next, with [masked-key-1]"
        assert (await dialogue.enter("/queue")).text == listed
        assert (await dialogue.enter("/resume")).then == "work"
        await agent.run()
        assert [said.text[:4] for said in of(dialogue, e.UserSaid)] == ["Work", "Mean", "Next"]
    assert not (agent.folder / "queued.json").exists()


@pytest.mark.parametrize(("line", "reports"), [("/resume", ["One.", "Two."]), ("/cancel", [])])
async def test_an_interrupt_holds_the_queue_until_the_unit_ends(workspace, line, reports):
    async with Agent(model := Slow("One.", "Two."), workspace) as agent:
        agent.engine.start_dialogue()
        dialogue = Dialogue(agent, None)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(agent.run, "Work")
            await model.called.wait()
            await dialogue.enter("/queue Next")
            agent.interrupt()
        assert len(agent.engine.queued) == 1
        model.gate.set()
        if (await dialogue.enter(line)).then == "work":
            await agent.run()
    ends = [ended.report for ended in of(dialogue, e.UnitEnded) if ended.outcome != "interrupted"]
    assert ends == reports and not agent.engine.queued


async def test_the_message_that_is_starting_the_work_cannot_be_taken_back(workspace):
    class Loading(ScriptedModel):
        async def info(self):
            await loaded.wait()
            return await super().info()

    loaded = anyio.Event()
    async with at_work(workspace, Loading(["Done."])) as dialogue:
        with pytest.raises(SkeinError, match="No message waits"):
            await dialogue.enter("/unqueue")
        loaded.set()
    assert dialogue.agent.result().report == "Done."


@pytest.mark.parametrize(
    ("line", "lent"),
    [
        ("!!echo hi", True),
        ("!less a.py", True),
        ("!git add -p", True),
        ("!git commit", True),
        ("!git commit -m x", False),
        ("!python3 -c 1", False),
        ("!lesser", False),
    ],
)
async def test_only_a_program_that_needs_the_terminal_gets_it(workspace, line, lent):
    async def lend(command):
        given.append(command)
        return -2

    given = []
    async with Agent(ScriptedModel([]), workspace) as agent:
        await (dialogue := Dialogue(agent, None, lend=lend)).enter(line)
    (ran,) = of(dialogue, e.UserRan)
    assert (given, ran.exit_code == 130) == ([line.lstrip("!")] if lent else [], lent)

"""/rewind, /fork and /rename, in a real workspace."""

import pytest

from skein_core import events as e
from skein_core import load
from skein_runtime import Agent, ScriptedModel, SkeinError, call
from skein_runtime.dialogue.slash import Dialogue
from skein_runtime.store import sessions
from tests.command import skein

pytestmark = pytest.mark.anyio


def edit(old, new, path="a.txt"):
    return call("edit", path=path, old=old, new=new)


class Talk:
    """A dialogue whose model does what each message is given, and keeps the tapes it was sent."""

    def __init__(self, agent, **abilities):
        self.agent, self.tapes = agent, []
        self.dialogue = Dialogue(agent, None, **abilities)
        agent.engine.start_dialogue()

    async def say(self, text, *steps):
        def answer(tape):
            self.tapes.append("\n".join(message.text for message in tape.messages))
            return f"Done: {text}"

        self.agent.model = ScriptedModel([*steps, answer, answer])
        assert (await self.enter(text)).then == "work"
        return await self.agent.run()

    async def enter(self, line):
        return await self.dialogue.enter(line)


@pytest.fixture
async def talk(workspace):
    (workspace / "a.txt").write_text("zero\n")
    async with Agent(ScriptedModel([]), workspace, yes=True) as agent:
        talk = Talk(agent)
        await talk.say("First", edit("zero", "one"))
        await talk.say("Second", edit("one", "two"))
        await talk.say("Third", edit("two", "three"), call("write", path="b.txt", content="new"))
        yield talk


def files(workspace):
    return {path.name: path.read_text().strip() for path in workspace.iterdir()}


def said(agent):
    return [record.text for record in agent.records if isinstance(record, e.UserSaid)]


LATEST = {"a.txt": "three", "b.txt": "new"}


async def test_both_go_back_and_the_original_session_can_bring_all_of_it_back(talk, workspace):
    agent, original, before = talk.agent, talk.agent.session, list(talk.agent.records)
    answer = await talk.enter("/rewind 2 BOTH")
    assert (answer.draft, files(workspace), said(agent)) == ("Second", {"a.txt": "one"}, ["First"])
    await talk.say("Otherwise", edit("one", "other"))
    assert "First" in talk.tapes[-1] and "Second" not in talk.tapes[-1]
    assert skein("replay", agent.session).returncode == 0

    await talk.enter("/undo")
    assert f"/resume {original}" in answer.text
    for line in (f"/resume {original}", "/redo", "/redo"):
        await talk.enter(line)
    assert files(workspace) == LATEST and agent.records[: len(before)] == before


async def test_only_the_conversation_goes_back_and_the_model_learns_what_stays(talk, workspace):
    answer = await talk.enter("/rewind 3 conversation")
    assert files(workspace) == LATEST and "Left as they are: a.txt, b.txt" in answer.text
    await talk.say("Go on")
    assert "Third" not in talk.tapes[-1] and "a.txt, b.txt" in talk.tapes[-1]


async def test_only_the_files_go_back_and_the_model_is_told(talk, workspace):
    session = talk.agent.session
    await talk.enter("/rewind 1 files")
    assert (files(workspace), talk.agent.session) == ({"a.txt": "zero"}, session)
    assert "No change" in (await talk.enter("/rewind 1 files")).text
    await talk.say("Go on")
    assert "Third" in talk.tapes[-1] and talk.tapes[-1].count("took back the changes") == 3


async def test_a_file_that_the_user_changed_since_is_kept_and_so_is_the_conversation(
    talk, workspace
):
    session = talk.agent.session
    (workspace / "a.txt").write_text("mine\n")
    answer = await talk.enter("/rewind 2 both")
    assert "Refused a.txt" in answer.text and not answer.draft
    assert (files(workspace), talk.agent.session) == ({"a.txt": "mine"}, session)
    (workspace / "a.txt").write_text("three\n")
    await talk.enter("/rewind 2 both")
    assert (files(workspace), said(talk.agent)) == ({"a.txt": "one"}, ["First"])


async def test_an_undo_made_after_the_message_still_counts_in_the_fork(talk, workspace):
    await talk.say("A question")
    await talk.enter("/undo")
    await talk.enter("/rewind 4")
    await talk.enter("/undo")
    assert files(workspace) == {"a.txt": "one"}


async def test_a_unit_that_was_paused_at_the_message_goes_back_whole(talk, workspace):
    def pause(_):
        talk.agent.interrupt()
        return call("read", path="a.txt")

    assert (await talk.say("Fourth", edit("three", "four"), pause)).outcome == "interrupted"
    await talk.say("Fifth", edit("four", "five"))
    answer = await talk.enter("/rewind 5 both")
    assert files(workspace) == LATEST and "Task 4 began before" in answer.text
    await talk.say("Anew", edit("three", "six"))
    assert "took back the changes of unit 4" in talk.tapes[-1]
    assert files(workspace)["a.txt"] == "six"


async def test_changes_by_commands_go_back_only_after_a_yes(talk, workspace):
    async def confirm(question, details):
        if question == "Choose file by file?":
            return False
        assert "~ made" in details
        return answers.pop(0)

    answers, talk = [False, True], Talk(talk.agent, confirm=confirm)
    await talk.say("Fourth", call("bash", command="touch made"))
    assert (await talk.enter("/rewind 3 files")).text == "Nothing was rewound."
    assert files(workspace) == LATEST | {"made": ""}
    await talk.enter("/rewind 3 files")
    assert files(workspace) == {"a.txt": "two"}


async def test_an_ignored_file_stays_and_does_not_hold_up_the_rest(talk, workspace):
    (workspace / ".gitignore").write_text("*.db\n")
    (workspace / "my.db").write_text("old")
    await talk.say("Fourth", call("bash", command="echo new >my.db"))
    answer = await talk.enter("/rewind 3 both")
    assert "so their changes stay: my.db" in answer.text and said(talk.agent) == ["First", "Second"]
    assert files(workspace) == {"a.txt": "two", ".gitignore": "*.db", "my.db": "new"}


async def test_a_name_is_found_although_a_folder_has_it_too(talk, workspace, monkeypatch):
    monkeypatch.chdir(workspace)
    (workspace / "docs").mkdir()
    await talk.enter("/rename docs")
    assert sessions.find("docs") == talk.agent.folder


async def test_the_list_counts_files_and_a_wrong_line_changes_nothing(talk, workspace):
    await talk.say("A\nquestion")
    rows = [" ".join(row.split()) for row in (await talk.enter("/rewind")).text.split("\n")]
    assert rows[2:4] == ["3 2 files Third", "4 no files A question"]
    before = list(talk.agent.records)
    for wrong, error in [("0", "no message 0"), ("2", "what goes back"), ("2 all", "what goes")]:
        with pytest.raises(SkeinError, match=error):
            await talk.enter(f"/rewind {wrong}")
    assert (talk.agent.records, files(workspace)) == (before, LATEST)


async def test_a_rewind_to_the_start_keeps_the_name_the_check_and_the_mode(talk):
    agent, original = talk.agent, talk.agent.folder
    for line in ("/rename The job", "/check true", "/mode read-only", "/rewind 1 both"):
        await talk.enter(line)
    config = load(agent.folder).state.config
    assert (config.name, config.check, config.mode) == ("The job", "true", "read-only")
    assert sessions.overview(original).title == "Before /rewind: The job"
    assert (await talk.say("Anew")).report == "Done: Anew" and said(agent) == ["Anew"]


async def test_a_fork_goes_its_own_way_and_each_is_found_by_its_name(talk):
    agent, original = talk.agent, talk.agent.folder
    await talk.enter("/rename  Main \x1b[31mline ")
    await talk.enter("/fork an idea")
    await talk.say("Fourth")
    assert said(agent) == ["First", "Second", "Third", "Fourth"]
    assert sessions.find("An Idea") == agent.folder != original
    await talk.enter("/resume main line")
    assert (agent.folder, said(agent)[-1]) == (original, "Third")
    await talk.enter("/rename an idea")
    with pytest.raises(SkeinError, match="several sessions"):
        sessions.find("an idea")
    for wrong in ("last", "x" * 61):
        with pytest.raises(SkeinError, match="name"):
            await talk.enter(f"/rename {wrong}")


@pytest.mark.parametrize("line", ["/rewind", "/fork"])
async def test_an_empty_session_has_nothing_to_go_back_to(workspace, line):
    async with Agent(ScriptedModel([]), workspace) as agent:
        with pytest.raises(SkeinError, match="Nothing has been said"):
            await Talk(agent).enter(line)
    assert not sessions.folders()


async def test_changes_that_came_back_after_an_undo_are_rewound(talk, workspace):
    await talk.enter("/rewind 2 files")
    (workspace / "a.txt").write_text("three\n")
    await talk.enter("/rewind 1 files")
    assert files(workspace) == {"a.txt": "zero"}

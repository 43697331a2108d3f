"""/diff in lines, and taking back one file."""

import random
from contextlib import suppress

import anyio
import pytest

from skein_runtime import Agent, ScriptedModel, SkeinError, call, restoring
from skein_runtime.dialogue.diffing import Reversal
from tests.runtime.dialogue.test_undo_commands import bash, enter, names, work, write

pytestmark = pytest.mark.anyio
KEY = "sk-known-0123456789"


@pytest.fixture
async def agent(workspace):
    async with Agent(ScriptedModel([]), workspace, yes=True, secrets=KEY) as agent:
        agent.engine.start_dialogue()
        yield agent


def append(path, line):
    return bash(f"echo {line} >> {path}")


async def toggle(agent, name, unit=None):
    (file,) = (
        each for each in (await restoring.changes(agent.engine, unit)).files if each.name == name
    )
    return (await Reversal.of(agent, file)).carry_out()


async def test_diff_shows_the_whole_session_and_names_what_it_cannot_show(agent, workspace):
    start = {"gone": b"old\n", "run": b"x\n", "crlf": b"a\r\nb\r\n", "mixed": b"a\r\n"}
    for name, content in start.items():
        (workspace / name).write_bytes(content)
    (workspace / "users").write_text(KEY)
    await work(agent, write("a"), bash("rm gone; chmod +x run; sed -i s/b/c/ crlf; echo a > mixed"))
    command = r"printf '\0' > binary; seq 300000 > huge; echo A=hidden > .env; cp users copy"
    await work(agent, bash(rf"{command}; printf '\e[2J\n' > $'two\nlines'"), append("a", "more"))
    text = await enter(agent, "/diff")
    for part in [
        "This session, 10 files: 3 changed, 6 new, 1 deleted\n",
        "New: a\n@@ -0,0 +1,2 @@\n+text of a\n+more\n",
        "Deleted: gone\n@@ -1 +0,0 @@\n-old\n",
        "Changed: run\n[The mode changed from 100644 to 100755.]",
        "Changed: crlf\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n",
        "Changed: mixed\n@@ -1 +1 @@\n-a\\r\n+a\n",
        "New: binary\n[Not shown: a binary file, 1 bytes.]",
        "New: huge\n[Not shown: a huge file, 1,988,895 bytes.]",
        "New: .env\n[Not shown: it may hold secrets.]",
        "New: two\\nlines\n@@ -0,0 +1 @@\n+\\x1b[2J",
        "+[masked-key-1]",
    ]:
        assert part in text
    assert "Changed: a\n@@ -1 +1,2 @@\n text of a\n+more" in await enter(agent, "/diff 2")


async def test_a_long_diff_is_cut_and_still_names_every_file(agent):
    await work(agent, bash("seq 5000 > long; echo text > next"))
    text = await enter(agent, "/diff")
    assert text.count("\n") < 2_010
    assert text.endswith(f"New: next\n[Cut short. `skein diff {agent.session}` prints all of it.]")


async def test_edits_show_while_the_unit_works_and_cannot_be_taken_back_then(agent, workspace):
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(work, agent, write("a"), bash("touch begun; sleep 60"))
        with anyio.fail_after(30):
            while not (workspace / "begun").exists():
                await anyio.sleep(0.02)
        assert "+text of a" in await enter(agent, "/diff")
        with pytest.raises(SkeinError, match="has to wait"):
            await toggle(agent, "a")
        agent.interrupt()
    assert (workspace / "a").exists()


async def test_one_file_goes_back_through_every_unit_and_undo_takes_the_rest(agent, workspace):
    (workspace / "a").write_text("start\n")
    await work(agent, append("a", "one"), write("b"))
    await work(agent, append("a", "two"), write("c"))
    await work(agent, append("a", "three"))
    copies = (await enter(agent, "/revert ./a")).partition(" is in ")[2]
    assert (workspace / "a").read_text() == "start\n" and names(workspace) == ["a", "b", "c"]
    assert (workspace / copies / "a").read_text() == "start\none\ntwo\nthree\n"
    assert "Taken back: a\n\nNew: b" in await enter(agent, "/diff")
    await toggle(agent, "a")
    assert (workspace / "a").read_text() == "start\none\ntwo\nthree\n"
    await toggle(agent, "a")
    for left in (["a", "b"], ["a"]):
        await enter(agent, "/undo")
        assert names(workspace) == left
    with pytest.raises(SkeinError, match="Nothing to undo"):
        await enter(agent, "/undo")
    await toggle(agent, "b")
    assert names(workspace) == ["a", "b"] and (workspace / "a").read_text() == "start\n"
    await enter(agent, "/redo 1")
    assert (workspace / "a").read_text() == "start\none\n"


async def test_the_model_is_told_of_a_file_that_was_taken_back(agent):
    await work(agent, write("a"), write("b"))
    await enter(agent, '/revert @"a"')
    await work(agent, call("read", path="b"))
    assert "The user took back the changes of unit 1 to: a" in str(agent.model.tapes[0].as_json())


async def test_the_users_own_change_is_never_lost(agent, workspace):
    await work(agent, write("a"), write("b"))
    (workspace / "a").write_text("mine\n")
    (workspace / "b").write_text("mine\n")
    await work(agent, append("b", "more"))
    for name, why in [
        ("a", "it has changed since"),
        ("b", "somebody else changed it between tasks 1 and 2"),
        ("c", "no change to c"),
    ]:
        with pytest.raises(SkeinError, match=why):
            await enter(agent, f"/revert {name}")
    assert [(workspace / name).read_text() for name in "ab"] == ["mine\n", "mine\nmore\n"]
    await toggle(agent, "b", unit=2)
    assert (workspace / "b").read_text() == "mine\n"


async def test_a_commands_change_is_asked_about_and_a_save_meanwhile_stays(agent, workspace):
    async def refuse(question, details):
        return False

    async def save_and_agree(question, details):
        return bool((workspace / "a").write_text("mine"))

    await work(agent, append("a", "made"))
    assert await enter(agent, "/revert a", refuse) == "Nothing was taken back."
    with pytest.raises(SkeinError, match="a cannot be taken back: it has changed since"):
        await enter(agent, "/revert a", save_and_agree)
    assert (workspace / "a").read_text() == "mine"


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1, 10])  # the last redoes a unit after later ones
async def test_the_changes_match_the_files_after_any_mix_of_work_and_undo(agent, workspace, seed):
    chance = random.Random(seed)
    for turn in range(14):
        one, other = chance.sample("abc", 2)
        files = (await restoring.changes(agent.engine, None)).files
        with suppress(SkeinError):  # a refusal must leave them matching too
            match chance.choice(["work", "work", "file", "file", "/undo", "/redo"]):
                case "work":
                    also = chance.choice([append(other, turn), bash(f"rm -f {other}")])
                    await work(agent, append(one, turn), also)
                case "file" if files:
                    await toggle(agent, chance.choice(files).name)
                case "/undo" | "/redo" as command:
                    await enter(agent, command)
        changes = await restoring.changes(agent.engine, None)
        standing = [file for file in changes.files if not file.taken_back]
        held = await changes.contents.read(file.after for file in standing)
        shown = [held[file.after.blob] for file in standing]
        on_disk = [(name, (workspace / name).read_bytes()) for name in names(workspace)]
        assert [*zip((file.name for file in standing), shown, strict=True)] == on_disk

import pytest

from skein_runtime import call
from skein_tui.question import Question
from tests.tui.seat import scripted

pytestmark = pytest.mark.anyio


async def test_an_undo_of_a_commands_changes_shows_its_files_and_asks(workspace):
    steps = call("bash", command="touch '[b]made'"), "Done."
    async with scripted(workspace, *steps, op="revision", yes=True, message="go") as seat:
        await seat.sees("Done.")
        for answer, said in [("n", "Nothing was undone"), ("", "interrupted"), ("y", "Took back")]:
            await seat.rests()
            assert (workspace / "[b]made").exists()
            seat.type("/undo\n")
            await seat.until(lambda: seat.app.query_one(Question).pending)
            await seat.sees("Undo task 1?", "remove    ~ [b]made")
            seat.type(f"{answer}\n") if answer else await seat.press("escape")
            await seat.sees(said)
        assert not (workspace / "[b]made").exists()
        seat.type("/tape 3\n")
        await seat.sees("/tape takes no argument")


@pytest.mark.parametrize(
    ("keys", "left"),
    [
        (["down", "space", "enter"], ["mine"]),
        (["space", "space", "enter"], []),
        (["space", "down", "space", "enter"], ["made", "mine"]),
        (["escape"], ["made", "mine"]),
    ],
)
async def test_files_are_left_out_of_an_undo_by_unticking_them(workspace, keys, left):
    steps = call("bash", command="touch made mine"), "Done."
    async with scripted(workspace, *steps, op="revision", yes=True, message="go") as seat:
        await seat.sees("Done.")
        await seat.rests()
        seat.type("/undo\n")
        await seat.until(lambda: seat.app.query_one(Question).pending)
        await seat.sees("Choose the files")
        seat.type("c\n")
        await seat.sees("[x] made", "[x] mine")
        for key in keys:
            await seat.press(key)
        await seat.sees("Nothing was undone" if len(left) == 2 else "Took back")
        assert sorted(path.name for path in workspace.iterdir()) == left

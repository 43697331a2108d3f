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


async def test_a_no_opens_a_list_in_which_files_are_left_out(workspace):
    steps = call("bash", command="touch made mine"), "Done."
    async with scripted(workspace, *steps, op="revision", yes=True, message="go") as seat:
        await seat.sees("Done.")
        await seat.rests()
        seat.type("/undo\n")
        await seat.until(lambda: seat.app.query_one(Question).pending)
        await seat.sees("Answer no to leave some files out")
        seat.type("n\n")
        await seat.sees("Undo nothing", "undo  mine")
        seat.type("mine\n")
        await seat.sees("Undo 1 file", "keep  mine")
        seat.type("\n")
        await seat.sees("Left as they are: mine")
        assert [path.name for path in workspace.iterdir()] == ["mine"]

"""The review screen."""

import pytest

from skein_runtime import call
from tests.tui.seat import scripted
from tests.tui.test_diffs import FIX, working

pytestmark = pytest.mark.anyio


@pytest.mark.slow
@pytest.mark.parametrize("size", [(160, 45), (80, 24)])
async def test_files_and_units_are_browsed_and_one_file_is_taken_back(workspace, size):
    (workspace / "old.txt").write_text("obsolete\n")
    second = call("bash", command=r"rm old.txt; seq 500 > new.txt; printf '\0' > '[b].bin'")
    async with working(workspace, FIX, "First.", second, "Second.", size=size) as seat:
        await seat.sees("First.")
        await seat.rests()
        seat.type("more\n")
        await seat.sees("Second.")
        await seat.rests()
        seat.type("/diff\n")
        await seat.sees("4 files: 1 changed, 2 new, 1 deleted", "A [b].bin", "M calc.py")
        await seat.sees("D old.txt", "a binary file")
        await seat.press("down", "down")
        await seat.sees("new.txt new +500 -0", " 1 + 1 ")
        await seat.press("pagedown")
        await seat.until(lambda: " 1 + 1 " not in seat.screen)
        await seat.press("right")
        await seat.sees("Task 1, 1 file", "2 +     return a + b")
        await seat.press("left")
        await seat.sees("4 files")

        for answer in "ny":
            assert "a + b" in (workspace / "calc.py").read_text()
            await seat.press("u")
            await seat.sees("Take back the changes to calc.py?")
            await seat.press(answer)
            await seat.until(lambda: "Take back the" not in seat.screen)
        await seat.sees("↺ calc.py", "1 taken back", "A copy of the file")
        assert "a - b" in (workspace / "calc.py").read_text() and (workspace / "new.txt").exists()

        (workspace / "calc.py").write_text("mine")
        await seat.press("u")
        await seat.sees("calc.py cannot be brought back: it has changed since")
        await seat.press("escape")
        await seat.sees("Took back the changes of task 1: calc.py")
        assert seat.app.prompt.text == ""


@pytest.mark.slow
async def test_a_review_during_work_changes_nothing_and_tells_of_a_question(workspace):
    async with working(workspace, FIX, call("ask", question="Which?"), "Done.") as seat:
        await seat.sees("Which?")
        seat.type("/diff\n")
        await seat.sees("M calc.py", "2 +     return a + b", "Skein needs an answer")
        await seat.press("u")
        await seat.sees("has to wait while a task runs")
        await seat.press("escape")
        await seat.sees("Which?")
        assert seat.app.talk.working


async def test_with_nothing_to_show_no_screen_opens(workspace):
    async with scripted(workspace) as seat:
        seat.type("/diff\n")
        await seat.sees("This session has changed no file.", "Observation")


@pytest.mark.slow
async def test_of_500_files_only_those_in_view_are_laid_out(workspace):
    step = call("bash", command="for n in $(seq 100 599); do echo text $n > f$n; done")
    async with working(workspace, step, "Done.") as seat:
        await seat.sees("Done.")
        await seat.rests()
        seat.type("/diff 1\n")
        await seat.sees("Task 1, 500 files: 500 new", "text 100")
        await seat.press("end")
        await seat.sees("A f599", "text 599")
        entries = seat.app.screen.query_one("#files").entries
        assert sum(bool(entry._drawn[1]) for entry in entries) < 100


@pytest.mark.slow
async def test_a_verdict_is_marked_while_files_of_its_unit_are_taken_back(workspace):
    steps = FIX, call("write", path="notes.txt", content="x"), "Done."
    async with working(workspace, *steps, check="grep -q + calc.py", size=(200, 45)) as seat:
        intact = "task 1 Proved  go", "exit 0; chosen"
        await seat.sees(*intact)
        await seat.rests()
        seat.type("/diff\n")
        await seat.sees("M calc.py")
        await seat.press("u")
        await seat.sees("Take back the changes to calc.py?")
        await seat.press("y")
        await seat.sees("↺ calc.py")
        await seat.press("escape")
        partly = "Proved · partly taken back, not checked since"
        await seat.sees(f"task 1 {partly}", "exit 0 on an earlier run")
        seat.type("/undo\n")
        await seat.sees("task 1 Proved · taken back, not checked since", "/redo 1")
        await seat.rests()
        seat.type("/redo\n")
        await seat.sees(*intact)

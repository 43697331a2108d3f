import re
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


def run(name, workspace, typed=""):
    command = [sys.executable, EXAMPLES / name]
    done = subprocess.run(command, cwd=workspace, input=typed, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_the_embedded_agent_runs_its_own_tool(workspace):
    assert "Observed '12'" in run("embed.py", workspace)


@pytest.mark.parametrize(("typed", "changed"), [("Y\n", "hello.txt"), ("\n", "nothing")])
def test_the_frontend_runs_a_command_only_if_it_is_approved(workspace, typed, changed):
    shown = run("frontend.py", workspace, f"Greet.\n{typed}")
    assert "Allow bash echo hello" in shown
    assert f"Changed  {changed}" in shown


@pytest.mark.slow
def test_the_frontend_has_commands_a_diff_and_undo(workspace):
    shown = run("frontend.py", workspace, "Greet.\ny\n/diff\n/undo\n/diff\n/nothing\n/new\n/quit\n")
    before, after = shown.split("+hello")
    assert "New: hello.txt" in before and "Taken back: hello.txt" in after
    assert "There is no command /nothing" in after


def outputs(notebook, kind):
    found = (output for cell in notebook.cells for output in cell.get("outputs", ()))
    return [output for output in found if kind in output or kind in output.get("data", ())]


@pytest.mark.slow
def test_the_notebook_runs_and_its_saved_outputs_are_of_the_shipped_journal():
    saved, fresh = (nbformat.read(EXAMPLES / "replay.ipynb", 4) for _ in range(2))
    nbclient.NotebookClient(fresh, resources={"metadata": {"path": EXAMPLES}}).execute()
    assert len(outputs(fresh, "image/png")) == len(outputs(saved, "image/png")) == 3
    printed = [output for output in outputs(fresh, "text") if output.name == "stdout"]
    assert printed == outputs(saved, "text"), "run: jupyter execute --inplace examples/replay.ipynb"
    assert not re.search(r"[\s\"']/(home|Users|root|tmp|var)/", nbformat.writes(saved))

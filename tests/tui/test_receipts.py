"""What follows a report: a quiet line, a commit or the verdict. In the TUI and the line REPL."""

import re
import subprocess

import pytest

from skein_runtime import Agent, ScriptedModel, call
from tests import endpoint
from tests.calculator import git
from tests.command import flags, skein
from tests.tui.seat import scripted

pytestmark = pytest.mark.anyio
GIT = "git -c user.name=Test -c user.email=test@example.com"


def bash(command):
    return call("bash", command=command)


def head(workspace):
    return subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=workspace, text=True)[:7]


def asked(workspace, *steps, **settings):
    return scripted(workspace, *steps, message="go", yes=True, **settings)


async def test_an_answer_gets_one_line_that_unfolds_to_the_receipt(workspace):
    async with asked(workspace, bash("ls"), "It is empty.") as seat:
        await seat.sees("It is empty.", "No file changed · 2 model calls", "task 1 Answered")
        assert "Tokens" not in seat.screen and "Not checked" not in seat.screen
        await seat.pilot.click(offset=seat.where("No file changed"))
        await seat.sees("Tokens")


async def test_failed_work_gets_its_own_badge(workspace):
    async with asked(workspace, bash("touch a"), *["It fails."] * 2, check="false") as seat:
        await seat.sees("✗ Failed  false exits 1")
        assert "No file changed" not in seat.screen


async def test_without_checkpoints_nobody_says_that_no_file_changed(home):
    async with asked(home, bash("touch made"), "Done.") as seat:
        await seat.sees("Done.", "? Not checked")
        assert "No file changed" not in seat.screen


@pytest.mark.slow
async def test_the_verdict_stands_out_and_unfolds_to_the_rest_of_the_receipt(workspace):
    check = call("check", command="cat made")
    async with asked(workspace, call("write", path="made", content="x"), check, "Done.") as seat:
        await seat.sees("✓ Proved  cat made fails without", "Changed  made")
        await seat.rests()
        assert "Tokens" not in seat.screen
        await seat.press("ctrl+o")
        await seat.sees("Tokens")
        assert not re.search("unknown|none", seat.screen)
        x, y = seat.where("✓ Proved")
        assert seat.app.screen.get_style_at(x, y).reverse
        assert y < seat.where("cat made (chosen")[1]


async def test_a_commit_is_reported_as_one(workspace):
    git(workspace, "init")
    (workspace / "a").touch()
    async with asked(workspace, bash(f"git add a; {GIT} commit -qm 'Add [a]'"), "Done.") as seat:
        await seat.sees("Done.", "✓ Committed")
        await seat.sees(f"✓ Committed  {head(workspace)} Add [a]")
        assert "Not checked" not in seat.screen and "No file changed" not in seat.screen


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "subjects"),
    [
        ("git checkout -q side; git reset -q --hard main; false", []),
        ("git merge -q side", []),
        ("git commit -q", []),
        ("git commit -q --amend -m 'New: words'; false", ["New: words (amended)"]),
        ("git cherry-pick side; git revert --no-edit HEAD", ["Side", 'Revert "Side"']),
        ("git merge -q --no-ff --no-edit side", ["Merge made by the 'ort' strategy."]),
    ],
)
async def test_the_receipt_lists_the_commits_of_the_units_commands(workspace, command, subjects):
    start = "git init -qb main; :>a; git add a; git commit -qm A; git checkout -qb side; :>b"
    start += "; git add b; git commit -qm Side; git checkout -q main"
    subprocess.run(["bash", "-ec", start.replace("git ", f"{GIT} ")], cwd=workspace, check=True)
    model = ScriptedModel([bash(command.replace("git ", f"{GIT} ") + "; :>c"), "Done."])
    async with Agent(model, workspace, yes=True) as agent:
        rows = (await agent.run("Go.", operation="revision")).receipt.rows()
    assert [text[8:] for label, text in rows if label == "Commit"] == subjects


def test_the_line_repl_is_as_quiet_and_skein_run_keeps_its_receipt(workspace):
    git(workspace, "init")
    look, commit = "ls", f"{GIT} commit -q --allow-empty -m Empty"
    steps = [s for c in (look, commit, look) for s in (endpoint.call("bash", command=c), "Done.")]
    with endpoint.Endpoint(*steps) as server:
        options = *flags(server, workspace), "--yes"
        said = skein("--plain", *options, input="look\ncommit\n").stderr
        ran = skein("run", *options, "look").stderr
    answer, _, rest = said.partition(f"Committed: {head(workspace)} Empty")
    assert rest and "No file changed · 2 model calls" in answer and "Not checked" not in answer
    assert ran.endswith("\n  Not checked: no check ran.\n")


async def test_a_command_in_the_verdict_keeps_its_own_backticks(workspace):
    async with asked(workspace, bash("touch a"), *["No."] * 2, check="test `echo`") as seat:
        await seat.sees("✗ Failed  test `echo` exits 1")


@pytest.mark.slow
async def test_work_that_was_cut_short_says_how_many_files_it_changed(workspace):
    steps = call("write", path="a", content="x"), bash("touch b; echo at-$((1+1)); sleep 60")
    async with asked(workspace, *steps, size=(160, 40)) as seat:
        await seat.sees("at-2")
        await seat.press("escape")
        await seat.sees("Interrupted  the work was not finished. 2 files changed.")
        await seat.rests()
        seat.type("/resume\n")  # the script has run out
        await seat.sees("Stopped  the work was not finished. 2 files changed.", "/login sets")

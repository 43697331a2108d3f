"""What checkpoints say about the ignored files that commands change."""

import os
import subprocess
import time

import pytest

from skein_core.events import Checkpointed, Warned
from skein_runtime import Agent, ScriptedModel, call
from skein_runtime.history import ignored, losses
from skein_runtime.history.ignored import folded

PROJECT = r"""
printf '%s\n' data/ .env dist/ tmp/ app '*.log' .coverage > .gitignore
mkdir -p data dist tmp node_modules/{a,b}/dist/log .venv/lib/site-packages/c
for f in data/{1,2,3,4,5}.csv data/notes .env old.log dist/app.js tmp/old main.c \
    node_modules/{a,b}/dist/log/index.js .venv/lib/site-packages/c/core.py; do echo old > $f; done
echo example > .env.example
"""
DEEP = "node_modules/a/dist/log/index.js"
GONE, OVERWRITTEN = (text.format("") for text in (losses.DELETED, losses.OVERWRITTEN))


@pytest.fixture(autouse=True)
def project(workspace):
    shell(workspace, PROJECT)


def shell(workspace, line):
    subprocess.run(["bash", "-ec", line], cwd=workspace, check=True)


def bash(line):
    return call("bash", command=line)


def told(workspace, *steps, **options):
    """The ignored files that a unit's checkpoints name, and its warnings."""
    with Agent(ScriptedModel([*steps, *["Done."] * 3]), workspace, yes=True, **options) as agent:
        agent.run_sync("Do it.", operation="revision")
        names = {n for r in agent.records if isinstance(r, Checkpointed) for n in r.ignored}
        return sorted(names), [r.text for r in agent.records if isinstance(r, Warned)]


@pytest.mark.parametrize(
    ("line", "names", "warnings"),
    [
        ("rm data/*.csv", ["data/"], [f"{GONE}data/"]),
        ("rm data/1.csv", ["data/1.csv"], [f"{GONE}data/1.csv"]),
        ("rm -r tmp", ["tmp/"], [f"{GONE}tmp/"]),
        ("cp .env.example .env", [".env"], [f"{OVERWRITTEN}.env"]),
        ("cp -p .env.example .env", [".env"], [f"{OVERWRITTEN}.env"]),
        ("mv .env tmp/env", [".env", "tmp/env"], []),
        ("echo 1 > data/new", ["data/new"], []),
        (f"sed -i s/old/new/ {DEEP}", [DEEP], []),
        ("echo 1 >> .venv/lib/*/c/core.py", [".venv/lib/site-packages/c/core.py"], []),
        ("rm -r node_modules", ["node_modules/"], []),
        ("sed -i s/old/new/ dist/app.js", ["dist/app.js"], []),
        ("rm -r dist", [], []),
        ("mkdir __pycache__; echo | tee __pycache__/m.pyc a.log .coverage dist/new.js", [], []),
        ("echo 1 >> old.log", [], []),
        ("rm old.log", ["old.log"], [f"{GONE}old.log"]),
        ("cat .env data/*", [], []),
    ],
)
def test_a_commands_changes_are_named_and_its_by_products_are_not(workspace, line, names, warnings):
    assert told(workspace, bash(line)) == (names, warnings)


def test_the_receipt_names_them_and_a_pass_that_rests_on_them_is_not_verified(workspace):
    model = ScriptedModel([bash(f"sed -i s/old/new/ {DEEP}; rm data/*.csv"), *["Done."] * 3])
    with Agent(model, workspace, yes=True, check=f"grep -q new {DEEP}") as agent:
        result = agent.run_sync("Do it.")
    rows = dict(result.receipt.rows())
    assert (result.outcome, result.receipt.exit_code) == ("unchecked", 0)
    assert rows["Ignored"] == f"data/, {DEEP} changed, beyond the reach of undo"
    assert "Changed" not in rows


def test_what_the_users_check_does_is_not_named(workspace):
    check = f"sleep 0.02; echo 1 >> {DEEP}; echo 1 > tmp/$RANDOM; rm -f tmp/old"
    steps = bash("rm data/1.csv"), call("check", command=check)
    assert told(workspace, *steps, check=check)[0] == ["data/1.csv"]


def test_of_the_models_check_only_losses_are_named(workspace):
    check = call("check", command=f"echo 1 >> {DEEP}; echo 1 | tee tmp/old tmp/new; rm .env")
    assert told(workspace, bash("touch new.c"), check) == ([".env"], [f"{GONE}.env"])


def test_a_repository_that_is_made_anew_is_a_loss(workspace):
    shell(workspace, "git init -q; sleep 0.02")
    assert told(workspace, bash("git add main.c; git gc -q")) == ([], [])
    assert told(workspace, bash("rm -rf .git; git init -q")) == ([".git/"], [f"{OVERWRITTEN}.git/"])


def test_a_folder_that_becomes_unreadable_is_no_deletion_and_leaves_undo_on(workspace):
    shell(workspace, "mkdir src; touch src/a; touch secret; chmod 0 secret")
    if os.access(workspace / "secret", os.R_OK):
        pytest.skip("root reads everything")
    (workspace / "secret").unlink()

    def user(_):
        shell(workspace, "sleep 0.03; chmod 0 src tmp")
        return "Done."

    names, warnings = told(workspace, bash("chmod 0 data"), user)
    shell(workspace, "chmod 700 src tmp data")
    assert (names, warnings) == ([], ["Checkpoints leave out src (unreadable)."])


def test_what_the_user_does_between_units_is_not_named(workspace):
    steps = [bash("touch main.c"), "Done.", bash("echo 1 > data/new"), "Done."]
    with Agent(ScriptedModel(steps), workspace, yes=True) as agent:
        agent.run_sync("One.", operation="revision")
        shell(workspace, "rm data/notes; echo mine > .env")
        time.sleep(0.02)
        agent.run_sync("Two.", operation="revision")
        marks = [r for r in agent.records if isinstance(r, Checkpointed)]
    assert [name for mark in marks for name in mark.ignored] == ["data/new"]


def test_an_edit_that_undo_can_take_back_is_not_named(workspace):
    edit = call("edit", path=DEEP, old="old", new="new")
    assert told(workspace, [bash("touch main.c"), edit, bash(f"wc {DEEP}")]) == ([], [])


def test_past_the_limit_it_is_said_once_and_small_folders_are_still_watched(workspace, monkeypatch):
    monkeypatch.setattr(ignored, "MAX_NAMES", 30)
    shell(workspace, "touch node_modules/a/dist/{1..50}; sleep 0.02")
    names, warnings = told(workspace, bash("rm data/1.csv"))
    assert names == ["data/1.csv"]
    assert warnings == [
        "There are over 30 ignored files, so Skein may miss what commands change in node_modules.",
        f"{GONE}data/1.csv",
    ]


def test_the_list_is_short():
    installed = [f"node_modules/p{p}/lib/{f}.js" for p in range(500) for f in range(5)]
    assert folded([*installed, ".env", "data/a/b"]) == [".env", "data/a/b", "node_modules/"]
    assert folded([f"a/b/{n}" for n in range(9)] + ["a/c"]) == ["a/b/", "a/c"]
    assert folded([f"{n:02}" for n in range(99)]) == [*(f"{n:02}" for n in range(11)), "./"]

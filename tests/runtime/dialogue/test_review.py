"""/review, on a real repository."""

import json

import pytest

from skein_runtime import Agent, ScriptedModel, SkeinError, call
from skein_runtime.dialogue.slash import Dialogue
from tests.calculator import git
from tests.histories import contents

pytestmark = pytest.mark.anyio


def commit(folder, **files):
    for name, text in files.items():
        (folder / name).write_text(f"{text}\n")
    git(folder, "add", "-A")
    git(folder, "commit", "-m", "Change")


@pytest.fixture
def repository(workspace):
    """On `feature`, with an uncommitted change. `main` has moved on."""
    git(workspace, "init", "-b", "main")
    commit(workspace, a="first", **{".env": "KEY=old-secret"})
    git(workspace, "checkout", "-b", "feature")
    commit(workspace, b="on the branch")
    git(workspace, "checkout", "main")
    commit(workspace, c="later on main")
    git(workspace, "checkout", "feature")
    for name, text in {"a": "uncommitted", ".env": "KEY=new-secret", "fresh.py": "x"}.items():
        (workspace / name).write_text(f"{text}\n")
    return workspace


async def reviewed(workspace, line, *steps, strict=False, deny=()):
    """The result, and all that the model was sent last."""
    model = ScriptedModel([*steps, "No findings."])
    options = {"strict": strict, "check": "touch checked", "deny": deny}
    async with Agent(model, workspace, yes=True, **options) as agent:
        agent.engine.start_dialogue()
        assert (await Dialogue(agent, None).enter(line)).then == "work"
        return await agent.run(), json.dumps(model.tapes[-1].as_json())


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("/review", {"+uncommitted", "fresh.py"}),
        ("/review main", {"+uncommitted", "fresh.py", "+on the branch"}),
        ("/review main...feature -- Mind the locks", {"+on the branch", "Mind the locks"}),
        ("/review HEAD...main", {"+later on main"}),
        ("/review -- Mind the locks", {"+uncommitted", "fresh.py", "Mind the locks"}),
    ],
)
async def test_the_model_is_given_the_changes_and_no_secret(repository, line, shown, strict):
    result, sent = await reviewed(repository, line, strict=strict)
    every = "+uncommitted", "+on the branch", "+later on main", "-later on main", "Mind the locks"
    assert {text for text in (*every, "-secret") if text in sent} == shown - {"fresh.py"}
    assert ("Read them:\\nfresh.py" in sent) == ("fresh.py" in shown)
    assert (result.report, result.receipt.spending.calls) == ("No findings.", 1)


@pytest.mark.parametrize(
    "step",
    [
        call("write", path="made", content="x"),
        call("bash", command="echo x > a; git commit -am x"),
        call("escalate", reason="To mend it."),
        call("task", request="Mend it.", state="Patch"),
    ],
)
async def test_a_review_changes_nothing_whatever_the_model_tries(repository, step):
    before = contents(repository)
    result, _ = await reviewed(repository, "/review", step, call("write", path="z", content="x"))
    assert result.report == "No findings." and contents(repository) == before


async def test_it_works_before_the_first_commit_and_below_the_top(workspace):
    git(workspace.parent, "init")
    (workspace / "inside").write_text("here\n")
    (workspace.parent / "outside").write_text("elsewhere\n")
    git(workspace.parent, "add", "-A")
    _, sent = await reviewed(workspace, "/review")
    assert "+++ b/inside" in sent and "+elsewhere" not in sent


async def test_what_cannot_be_reviewed_says_why(workspace):
    with pytest.raises(SkeinError, match="not a git repository"):
        await reviewed(workspace, "/review")
    git(workspace, "init", "-b", "main")
    commit(workspace, a="first")
    for line, why in [
        ("/review", "no uncommitted changes"),
        ("/review main", r"/review HEAD\.\.\.main reviews"),
        ("/review nope", "'nope' names no commit"),
        ("/review main...-p", "'-p' names no commit"),
        ("/review --output=x", "Usage"),
        ("/review two words", "Usage"),
    ]:
        with pytest.raises(SkeinError, match=why):
            await reviewed(workspace, line)


@pytest.mark.parametrize("line", ["/review", "/review main", "/review main...feature"])
async def test_a_file_that_a_rule_denies_is_neither_shown_nor_named(repository, line):
    (repository / "Vault").mkdir()
    commit(repository, **{"Vault/plans": "hidden-1", "Vault/gone": "hidden-2", "d": "open"})
    (repository / "Vault/gone").unlink()
    for name in "Vault/plans", "Vault/draft":
        (repository / name).write_text("hidden-3\n")
    (repository / "d").write_text("open again\n")
    _, sent = await reviewed(repository, line, deny=["read:vault/"])
    assert "+open" in sent and "forbid you to read" in sent
    assert not any(text in sent for text in ("hidden-", "Vault"))


async def test_changes_that_are_all_withheld_are_not_called_none(repository):
    with pytest.raises(SkeinError, match="has a deny rule"):
        await reviewed(repository, "/review", deny=["read:a", "read:*.py"])

"""`apply_patch`: what it makes of a file, and that it passes the same guards as `edit`."""

import json
import os
import random

import pytest

from skein_runtime import Agent, ScriptedModel, call, restoring
from skein_runtime.model import ModelInfo
from skein_runtime.tools import saving
from skein_runtime.tools.patch import APPLY_PATCH
from tests.runtime.history.working import picture
from tests.runtime.project.runs import Answers, Run, configure, hook
from tests.runtime.tools.file_tools import KEY, MASK, Unit, put

TWICE = "class A:\n    def f():\n        return 1\nclass AB:\n    def f():\n        return 1\n"
FILES = {"a": "one\n", "b": "two\n", "c": "three\n"}
EVERYTHING = (
    "*** Add File: new/deep/d\n+four\n*** Update File: a\n-one\n+1\n"
    "*** Update File: b\n*** Move to: moved/b\n@@\n-two\n+2\n*** Delete File: c"
)


def patch(body):
    return f"*** Begin Patch\n{body}\n*** End Patch\n"


@pytest.fixture
def gpt(monkeypatch):
    async def info(_):
        return ModelInfo("scripted", "openai/gpt-5.4")

    monkeypatch.setattr(ScriptedModel, "info", info)


@pytest.mark.parametrize(
    ("before", "hunks", "after"),
    [
        ("a\nb\nc\n", "@@\n a\n-b\n+B\n+B2\n c", "a\nB\nB2\nc\n"),
        ("\ufeffa\r\nb\r\nc\n", "-a\n+A\n b\n+new", "\ufeffA\r\nb\r\nnew\r\nc\n"),
        ("a\r\nb", " b\n+c", "a\r\nb\r\nc"),
        ("a  \n\nb\n", " a\n\n-b\n+B\n", "a  \n\nB\n"),
        ("x\nx\n", "-x\n+y\n*** End of File", "x\ny\n"),
        ("x\n-\nx\n", "@@\n-x\n+1\n@@\n-x\n+2", "1\n-\n2\n"),
        ("a\nb\n", "@@ -2,1 +2,1 @@\n-b\n+B", "a\nB\n"),
        ("a\nb\n", "@@ a\n+after", "a\nafter\nb\n"),
        ("a\n", "@@\n+end", "a\nend\n"),
        ("", "+first", "first\n"),
        ("cafe\u0301\nb\n", " café\n-b\n+B", "cafe\u0301\nB\n"),
        ("caf\udce9\nb\n", " caf\ufffd\n-b\n+B", "caf\udce9\nB\n"),
        ("a\x0cb\u2028c\nd\n", "-d\n+D", "a\x0cb\u2028c\nD\n"),
        (f"k={KEY}\n", f"-k={MASK}\n+key={MASK}", f"key={KEY}\n"),
        (
            TWICE,
            "@@ class AB\n@@ def f():\n-        return 1\n+        pass",
            TWICE[:-9] + "pass\n",
        ),
        (
            TWICE,
            "@@ class A\n-        return 1\n+        pass",
            TWICE.replace("return 1", "pass", 1),
        ),
        ("f:\nx\ny\nf2:\n", "@@ f:\n-x\n+X\n@@ f:\n-y\n+Y", "f:\nX\nY\nf2:\n"),
    ],
)
def test_hunks_change_their_lines_and_keep_every_other_byte(workspace, before, hunks, after):
    put(workspace, {"f": before.encode(errors="surrogateescape")})
    Unit(workspace).run(APPLY_PATCH, input=patch(f"*** Update File: f\n{hunks}"))
    assert (workspace / "f").read_bytes() == after.encode(errors="surrogateescape")


@pytest.mark.parametrize("seed", range(3))
def test_a_patch_made_from_two_texts_turns_one_into_the_other(workspace, seed):
    dice = random.Random(seed)
    for _ in range(10):
        lines, rows, after = [f"line {n}" for n in range(30)], [], []
        for at in range(0, 30, 5):
            new = [f"new {at}.{n}" for n in range(dice.randrange(1, 3))]
            cut = at + 1 + dice.randrange(3)
            rows += ["@@", f" {lines[at]}", *(f"-{line}" for line in lines[at + 1 : cut])]
            rows += [f"+{line}" for line in new]
            after += [lines[at], *new, *lines[cut : at + 5]]
        ending, last = dice.choice(["\n", "\r\n"]), dice.random() < 0.5
        put(workspace, {"f": ending.join(lines) + ending * last})
        Unit(workspace).run(APPLY_PATCH, input=patch("\n".join(["*** Update File: f", *rows])))
        assert (workspace / "f").read_bytes() == (ending.join(after) + ending * last).encode()


@pytest.mark.parametrize(
    ("section", "words"),
    [
        ("Update File: f\n@@\n-class A:\n+class B:\n@@\n-class ABC:", "f: Hunk 2 is not in the"),
        ("Update File: f\n-        return 1\n+        pass", "Hunk 1 fits more than one place"),
        ("Update File: f\n@@\n-class AB:\n@@\n-class A:", "Hunk 2 stands before"),
        ("Update File: f\n-  class AB:", "Line 4 is 'class AB:', but the hunk has"),
        ("Update File: f\nclass A:", "Line 14 of the patch"),
        ("Update File: f\n@@ def nowhere():\n+x", "has a line after @@ that is not in"),
        ("Update File: g\n@@ def f():\n-    return 1\n+    return 3", "not inside the block"),
        ("Update File: gone\n-x", "does not exist"),
        ("Update File: f\n*** Move to: a", "a exists"),
        ("Add File: f\n+x", "The file exists"),
        ("Delete File: link", "It is a link"),
        ("Add File: f/below\n+x", "Not a directory|File exists"),
    ],
)
def test_one_wrong_section_changes_no_file_and_is_named(workspace, section, words):
    put(workspace, FILES | {"f": TWICE, "g": "def f():\n    return 0\ndef g():\n    return 1\n"})
    (workspace / "link").symlink_to("f")
    before = picture(workspace)
    with pytest.raises(Exception, match=words):
        Unit(workspace).run(APPLY_PATCH, input=patch(f"{EVERYTHING}\n*** {section}"))
    assert picture(workspace) == before


def test_a_patch_that_was_cut_short_is_refused(workspace):
    assert "*** End Patch" in Unit(workspace).refusal(
        APPLY_PATCH, input="*** Begin Patch\n*** Add File: f\n+half"
    )


def test_after_a_kill_between_two_files_the_next_start_takes_the_first_back(workspace):
    put(workspace, FILES)
    before, take = picture(workspace), saving._take
    if not (child := os.fork()):
        saving._take = lambda step: os._exit(9) if step.after is None else take(step)
        Unit(workspace).run(
            APPLY_PATCH, input=patch("*** Update File: a\n-one\n*** Delete File: c")
        )
        os._exit(0)
    assert os.waitpid(child, 0)[1] and picture(workspace) != before
    saving.repair()
    assert picture(workspace) == before


@pytest.mark.parametrize(
    ("model", "offered"),
    [("gpt-6.2-sol", "apply_patch"), ("openai/gpt-4.1", "apply_patch"), ("gpt-4o", "edit")],
)
def test_it_takes_the_place_of_edit_for_the_models_that_know_it(workspace, model, offered):
    class Named(ScriptedModel):
        async def info(self):
            return ModelInfo("scripted", model)

    with Agent(named := Named(["Hello."]), workspace) as agent:
        agent.run_sync("Hi.")
    assert {tool.name for tool in named.tapes[0].tools} & {"edit", "apply_patch"} == {offered}


@pytest.mark.anyio
async def test_undo_and_redo_take_every_file_of_a_patch(workspace, gpt):
    put(workspace, FILES | {".gitignore": "c\n"})
    (workspace / "b").chmod(0o755)
    before = picture(workspace)
    model = ScriptedModel([call("apply_patch", input=patch(EVERYTHING)), *["Done."] * 3])
    async with Agent(model, workspace) as agent:
        result = await agent.run("Do it.")
        assert set(result.changed) >= {"a", "b", "moved/b", "new/deep/d"}
        after = picture(workspace)
        assert after["moved/b"] == (before["b"][0], b"2\n") and "c" not in after
        for direction, wanted in ("undo", before), ("redo", after):
            restoring.restore(agent.engine, await restoring.plan(agent.engine, direction, None))
            assert picture(workspace) == wanted


@pytest.mark.parametrize("path", ["a", "b", "c", "moved/b", "new/deep/d"])
@pytest.mark.parametrize("guard", ["deny", "protect", "hook", "ask"])
def test_a_guard_on_any_one_file_stops_the_whole_patch(workspace, gpt, guard, path):
    put(workspace, FILES)
    options = {"deny": {"deny": f"edit:{path}"}, "protect": {"protect": path}}.get(guard, {})
    if guard == "hook":
        hook(workspace, "PreToolUse", f"! grep -q 'workspace/{path}\"' || exit 2", "Edit|Write")
    if guard == "ask":
        rules = {"permissions": {"ask": [f"Edit({path})"]}}
        put(workspace, {".claude/settings.json": json.dumps(rules)})
    before = picture(workspace)
    run = Run(workspace, call("apply_patch", input=patch(EVERYTHING)), **options)
    assert run.statuses == ["refused"] and picture(workspace) == before


def test_one_question_shows_all_of_the_patch(workspace, gpt):
    put(workspace, FILES)
    user, body = Answers("once"), f"{EVERYTHING}\n*** Add File: ../outside\n+x"
    run = Run(workspace, call("apply_patch", input=patch(body)), yes=False, user=user)
    (asked,) = user.asked
    assert asked.subject.endswith("/outside") and "-three" in asked.diff and "+four" in asked.diff
    assert run.results[0].subject == "new/deep/d, a, b, moved/b, c, ../outside"


def test_formatters_and_hooks_follow_each_file(workspace, gpt):
    put(workspace, FILES)
    configure(workspace, '[[after_edit]]\nfiles = ["a", "d"]\nrun = "echo tidy >> {file}"', False)
    hook(workspace, "PostToolUse", "grep -o 'file_path[^,]*' >> ../heard", "Edit|Write")
    run = Run(workspace, call("apply_patch", input=patch(EVERYTHING)))
    assert [(workspace / n).read_text() for n in ("a", "new/deep/d")] == [
        "1\ntidy\n",
        "four\ntidy\n",
    ]
    heard = (workspace / "../heard").read_text()
    assert all(f'workspace/{name}"' in heard for name in ("a", "b", "c", "moved/b", "new/deep/d"))
    assert run.results[0].diff.count("+tidy") == 2

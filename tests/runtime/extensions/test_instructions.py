"""Which files of instructions the model gets, when, and how much of them."""

import re

import pytest

from skein_core import events as e
from skein_runtime import Agent, ScriptedModel, call
from tests.runtime.extensions.test_extensions import gathered, put, shown, skill

pytestmark = pytest.mark.anyio
GUIDE = "# Build\nRun make.\n\n```sh\n# Style\nmake all\n```\n\n# Style\nUse tabs."


def names_in(text):
    return re.findall(r"(?m)^Instructions from (.*):$", text)


def long_text(lines):
    return "".join(f"This is line {number} of the rules.\n" for number in range(1, lines + 1))


async def told_on_reading(root, *paths):
    """The files that arrive as the model reads these paths, and the warnings."""
    for path in paths:
        put(root / path, "text")
    model = ScriptedModel([*(call("read", path=path) for path in paths), "Done."])
    with Agent(model, root) as agent:
        await agent.run("Look", operation="general")
    told = [(r.path, r.text) for r in agent.records if isinstance(r, e.Instructed)]
    assert all(text in shown(model.tapes[-1]) for _, text in told)
    assert len(dict(told)) == len(told)
    return dict(told), "\n".join(r.text for r in agent.records if isinstance(r, e.Warned))


async def test_all_of_claude_codes_files_are_read_with_the_nearest_last(home, workspace):
    (workspace / ".git").mkdir()
    own = [home / "config/AGENTS.md", home / ".claude/CLAUDE.md", home / ".claude/rules/mine.md"]
    projects = ["../AGENTS.md", "../CLAUDE.md", "../.claude/claude.md", "../.claude/rules/b.MD"]
    projects += ["../.claude/rules/a/a.md", "../CLAUDE.local.md", ".claude/rules/c.md"]
    (root := workspace / "app").mkdir()
    for path in (*own, *projects, "../.claude/rules/notes.txt"):
        put(root / path, f"The text of {path}")
    text, warnings = await gathered(root)
    assert (names_in(text), warnings) == ([*map(str, own), *projects], "")


@pytest.mark.parametrize(
    ("claude", "added"),
    [
        (GUIDE, None),
        ("\ufeff" + GUIDE.replace("\n", "\r\n") + "\r\n", None),
        ("@AGENTS.md\n\nPlan first.", "@AGENTS.md\n\nPlan first."),
        (f"{GUIDE}\n\nPlan first.", "Plan first."),
        (f"# For Claude\n\n{GUIDE}", "# For Claude"),
        (GUIDE.replace("tabs", "spaces"), "# Style\nUse spaces."),
    ],
)
async def test_claude_md_gives_only_what_it_adds_to_agents_md(workspace, claude, added):
    put(workspace / "AGENTS.md", GUIDE)
    put(workspace / "CLAUDE.md", claude)
    more = f"\n\nInstructions from CLAUDE.md:\n{added}" if added else ""
    assert await gathered(workspace) == (f"Instructions from AGENTS.md:\n{GUIDE}{more}", "")


async def test_a_deeper_folder_repeats_nothing_from_above_but_may_equal_its_neighbour(workspace):
    put(workspace / "AGENTS.md", GUIDE)
    put(workspace / "a/CLAUDE.md", GUIDE)
    put(workspace / "a/CLAUDE.local.md", "@../AGENTS.md")
    for folder in "ab":
        put(workspace / folder / ".claude/rules/x.md", "No new dependencies.")
    told, _ = await told_on_reading(workspace, "a/file", "b/file")
    assert list(told) == ["a/.claude/rules/x.md", "a/CLAUDE.local.md", "b/.claude/rules/x.md"]


async def test_a_workspace_at_home_gets_the_users_files_once(home):
    path = put(home / ".claude/CLAUDE.md", "Mine.")
    assert await gathered(home) == (f"Instructions from {path}:\nMine.", "")


@pytest.mark.parametrize(
    "paths",
    [
        'paths:\n  - "lib/**"\n  - "src/**/*.{ts,tsx}" # the app',
        "paths:\n- lib/**\n# the app\n- src/**/*.ts  # and more\ndescription: x",
        "paths: ['lib/**', \"src/**/*.ts\"]",
        "paths: [\n  lib/**,\n  **/*.{ts,tsx}\n]",
        'paths: [\n  "src/**"\n]',
        "paths: lib/**, src/**/*.{ts,tsx}",
        'paths: "lib/**,src/**/*.{ts,tsx}"',
        'paths: "lib/**", "/src/**"',
        "Paths: **/*.ts\r",
        "paths: {src,lib}/*/*.ts",
        "paths: src/",
        'paths:\n  - "**/*"\n  - "!docs/**"',
    ],
)
async def test_a_rule_with_paths_arrives_once_with_a_file_that_fits(workspace, paths):
    put(workspace / ".claude/rules/api.md", f"---\n{paths}\n---\nValidate input.")
    assert await gathered(workspace) == ("", "")
    assert await told_on_reading(workspace, "docs/a.md") == ({}, "")
    told, _ = await told_on_reading(workspace, "src/api/a.ts", "src/api/b.ts")
    assert told[".claude/rules/api.md"].endswith("\nValidate input.")


async def test_the_paths_of_a_rule_count_from_its_own_project(home, workspace):
    (workspace / ".git").mkdir()
    own = put(home / ".claude/rules/own.md", "---\npaths: app/**\n---\nMine.")
    for folder, glob in {".": "app/src/*", "app": "src/*", "app/src": "./a.py"}.items():
        put(workspace / folder / ".claude/rules/fits.md", f"---\npaths: {glob}\n---\nFits.")
    put(workspace / ".claude/rules/other.md", "---\npaths: src/*\n---\nOther.")
    told, _ = await told_on_reading(workspace / "app", "src/a.py")
    assert list(told) == [str(own), *(f"{up}.claude/rules/fits.md" for up in ("../", "", "src/"))]


async def test_a_glob_that_cannot_be_used_costs_only_itself(workspace):
    put(workspace / ".claude/rules/x.md", f"---\npaths: {'{a,b}' * 30}, x [1/**, *.py\n---\nRule.")
    told, warnings = await told_on_reading(workspace, "a.py")
    assert list(told) == [".claude/rules/x.md"] and "alternatives" in warnings


@pytest.mark.parametrize("name", [".claude/CLAUDE.md", "CLAUDE.local.md", ".claude/rules/x.md"])
async def test_deny_rules_and_the_repositorys_bounds_hold_for_each_file(workspace, name):
    put(workspace / ".skein/config.toml", 'deny = ["read:private/**"]')
    (link := workspace / name).parent.mkdir(parents=True, exist_ok=True)
    targets = {"private/a": "a deny rule", ".env": "may hold secrets", "../a": "leads outside"}
    for target, why in targets.items():
        link.symlink_to(put(workspace / target, "hidden"))
        text, warnings = await gathered(workspace)
        assert text == "" and why in warnings
        link.unlink()


async def test_a_long_file_gives_its_start_and_leaves_room_for_the_rest(workspace):
    (workspace / ".git").mkdir()
    path = put(workspace / "AGENTS.md", long_text(4000))
    put(workspace / "app/AGENTS.md", near := "Near. " * 2000 + "The end.")
    skill(workspace, "ship")
    text, warnings = await gathered(workspace / "app")
    assert 63_900 < len(text) <= 64_000 and near in text and text.endswith("- ship: Does it.")
    [offset] = re.findall(r"`read` \.\./AGENTS\.md with offset=(\d+)", text)
    assert f"{long_text(int(offset) - 1)}[The file is cut here" in text
    assert warnings.startswith(f"{path} is too long to give whole.")


async def test_many_rules_do_not_crowd_out_the_main_file(workspace):
    put(workspace / "CLAUDE.md", main := long_text(900))
    for number in range(60):
        put(workspace / f".claude/rules/{number}.md", f"Rule {number}.\n" * 300)
    text, _ = await gathered(workspace)
    assert main in text and len(names_in(text)) == 61 and len(text) <= 64_000


async def test_a_long_deeper_file_gives_its_start(workspace):
    put(workspace / "a/AGENTS.md", "\n\n" + long_text(4000))
    told, warnings = await told_on_reading(workspace, "a/file")
    *lines, note = told["a/AGENTS.md"].split("\n")
    assert len(lines) > 900 and note.endswith(f"a/AGENTS.md with offset={len(lines) + 3}.]")
    assert "a/AGENTS.md is too long" in warnings


async def test_a_file_for_which_there_is_no_room_is_named(workspace):
    path = put(workspace / "AGENTS.md", "Rules.")
    with Agent(ScriptedModel([]), workspace, instructions="a" * 63_990) as agent:
        loaded = await agent.engine.extensions.load(None)
    assert loaded.instructions == "a" * 63_990
    assert f"leave no room for {path}" in loaded.warnings[0].text

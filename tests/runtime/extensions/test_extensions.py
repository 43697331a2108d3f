"""Instructions and skills, as the model gets them."""

import os
import subprocess
import sys

import pytest

from skein_core import events as e
from skein_runtime import Agent, ScriptedModel, call
from skein_runtime.dialogue.slash import Dialogue

pytestmark = pytest.mark.anyio


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def skill(base, folder, front="description: Does it.", body="The body.", place=".agents"):
    return put(base / place / "skills" / folder / "SKILL.md", f"---\n{front}\n---\n{body}\n")


def shown(tape):
    return "\n".join(message.text for message in tape.messages)


async def gathered(root):
    with Agent(ScriptedModel([]), root) as agent:
        loaded = await agent.extensions.load(None)
        assert not (await agent.extensions.load(None)).warnings
    warnings = *agent.setup.new_warnings(), *loaded.warnings
    return loaded.instructions, "\n".join(warning.text for warning in warnings)


def test_with_nothing_brought_along_there_is_no_text_tool_or_import(workspace):
    script = """if True:
        import anyio, sys
        from skein_runtime import Agent, ScriptedModel
        from skein_runtime.extensions import loader as extensions
        import skein_cli.commands.mcp
        with Agent(ScriptedModel([])) as agent:
            assert anyio.run(agent.extensions.load, None) == extensions.LoadedExtensions()
        assert not {"mcp", "yaml"} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", script], cwd=workspace, check=True)


async def test_instructions_go_from_the_users_own_down_to_the_workspace(home, workspace):
    put(workspace.parent / "AGENTS.md", "above the repository")
    (workspace / ".git").mkdir()
    own = put(home / "config/AGENTS.md", "mine")
    put(workspace / "AGENTS.md", "top")
    put(workspace / "CLAUDE.md", "second choice")
    put(workspace / "a/Claude.MD", "\ufeffone\r\ntwo\r\n")
    put(workspace / "a/b/CLAUDE.md", "linked")
    (workspace / "a/b/AGENTS.md").symlink_to("CLAUDE.md")
    put(workspace / "a/b/c/AGENTS.md", "deeper")
    assert await gathered(workspace / "a/b") == (
        f"Instructions from {own}:\nmine\n\nInstructions from ../../AGENTS.md:\ntop\n\n"
        "Instructions from ../Claude.MD:\none\ntwo\n\nInstructions from AGENTS.md:\nlinked",
        "",
    )


@pytest.mark.parametrize("name", ["AGENTS.md", ".claude/skills/x/SKILL.md", ".mcp.json"])
@pytest.mark.parametrize(
    ("make", "why"),
    [
        (lambda path, root: path.symlink_to(put(root.parent / "x", "x")), "outside the repository"),
        (lambda path, root: path.symlink_to(put(root / ".env", "x")), "may hold secrets"),
        (lambda path, root: path.symlink_to(path.name), "not a regular file"),
        (lambda path, root: os.mkfifo(path), "not a regular file"),
        (lambda path, root: put(path, "x".encode("utf-16")), "Save it as UTF-8"),
        (lambda path, root: put(path, "x" * 1_000_001), "over the limit of"),
    ],
)
async def test_a_file_that_cannot_be_trusted_or_read_is_skipped_by_name(workspace, name, make, why):
    (workspace / name).parent.mkdir(parents=True, exist_ok=True)
    make(workspace / name, workspace)
    text, warnings = await gathered(workspace)
    assert text == "" and name in warnings and why in warnings


async def test_the_limit_holds_for_instructions_and_skills_together(home, workspace):
    put(home / "config/AGENTS.md", "a" * 63_000)
    put(workspace / "AGENTS.md", "b" * 1_000)
    skill(workspace, "long", "description: " + "c" * 1_000)
    skill(workspace, "short")
    text, warnings = await gathered(workspace)
    assert len(text) <= 64_000 and text.endswith("- short: Does it.") and "bbb" not in text
    assert f"{workspace}/AGENTS.md takes the instructions over 64,000" in warnings
    assert "/long is not listed" in warnings


async def test_deeper_instructions_arrive_once_and_stay_for_later_units(workspace):
    for folder in ("a", "a/b", "listed", "untouched"):
        put(workspace / folder / "AGENTS.md", f"rules of {folder}.")
    put(workspace / "a/b/file", "text")
    read = call("read", path="a/b/file")
    steps = [read, read, call("list", path="listed"), "Seen.", read, "Again."]
    with Agent(model := ScriptedModel(steps), workspace) as agent:
        await agent.run("Look")
        await agent.run("Look again")
    told = [(r.unit, r.path) for r in agent.records if isinstance(r, e.Instructed)]
    assert told == [(1, f"{folder}/AGENTS.md") for folder in ("a", "a/b", "listed")]
    assert shown(model.tapes[-1]).count("rules of a/b.") == 1
    assert len({tape.messages[0] for tape in model.tapes}) == 1


async def test_in_strict_mode_each_unit_is_told_of_deeper_instructions(workspace):
    put(workspace / "a/AGENTS.md", "rules of a.")
    steps = [call("list", path="a"), "Seen."] * 2
    with Agent(model := ScriptedModel(steps), workspace, strict=True) as agent:
        for request in "Look", "Look again":
            await agent.run(request, operation="general")
    assert [shown(tape).count("rules of a.") for tape in model.tapes] == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("front", "name", "description"),
    [
        ("name: PDF Tools\ndescription: Use when: a PDF", "pdf-tools", "Use when: a PDF"),
        ("description: >-\n  Two\n\n  lines\nlicense: MIT", "folder", "Two lines"),
        ("Description: 'It''s: quoted'\nargument-hint: [a] [b", "folder", "It's: quoted"),
        ('name: 12 # a number\ndescription: "Half" quoted', "12", '"Half" quoted'),
        ("metadata:\n  name: inner\ndescription: [beta]\r", "folder", "[beta]"),
    ],
)
def test_sloppy_front_matter_is_understood(workspace, front, name, description):
    skill(workspace, "Folder", front)
    with Agent(ScriptedModel([]), workspace) as agent:
        assert {n: s.description for n, s in agent.extensions.commands().items()} == {
            name: description
        }


async def test_a_malformed_skill_is_named_and_the_others_stay(workspace):
    skill(workspace, "good")
    skill(workspace, "mute", "name: mute")
    put(workspace / ".agents/skills/bare/skill.md", "# No front matter")
    text, warnings = await gathered(workspace)
    assert text.split("\n")[1:] == ["- good: Does it."]
    assert "mute/SKILL.md needs a line `description" in warnings
    assert "bare/skill.md must start with front matter" in warnings


async def test_a_skill_in_a_group_is_found_and_what_is_no_skill_is_named(workspace):
    for folder in ("top", "team/deep", "team/top", "pack/skills/deeper", "top/examples/sample"):
        skill(workspace, folder, f"description: In {folder}.")
    skill(workspace, "a/b/c/d/buried")
    place = workspace / ".agents/skills"
    for name in ("loose.md", "README.md", ".DS_Store"):
        put(place / name, "")
    (place / "gone").symlink_to("nowhere")
    (place / "team/loop").symlink_to(".")
    text, warnings = await gathered(workspace)
    assert text.split("\n")[1:] == [
        "- deep: In team/deep.",
        "- deeper: In pack/skills/deeper.",
        "- top: In top.",
    ]
    named = {line.split()[1].removeprefix(f"{place}/") for line in warnings.split("\n")}
    assert named == {"a", "gone", "loose.md", "team/top/SKILL.md"}


async def test_the_model_loads_a_skill_on_demand_and_reads_its_files_unasked(home, workspace):
    folder = skill(home, "notes", body="See more.txt.", place=".claude").parent
    skill(home, "both", body="From home.")
    skill(workspace, "both", body="From the project.", place=".claude")
    skill(workspace, "deploy", "description: Ships.\ndisable-model-invocation: true")
    steps = [call("skill", name=name) for name in ("Notes", "both", "deploy")]
    steps += [call("read", path=str(put(at / "more.txt", "more"))) for at in (folder, home)]
    with Agent(model := ScriptedModel([*steps, "Done."]), workspace) as agent:
        await agent.run("Go", operation="general")
    first = shown(model.tapes[0])
    assert "- notes: Does it." in first and "See more" not in first and "Ships" not in first
    results = [record for record in agent.records if isinstance(record, e.Observed)]
    assert [result.status for result in results] == ["ok", "ok", "refused", "ok", "refused"]
    assert results[0].keep and str(folder) in results[0].text and "See more" in results[0].text
    assert results[1].text.endswith("From the project.")


async def test_a_skill_is_a_slash_command(workspace):
    skill(workspace, "Deploy", "description: Ships.\ndisable-model-invocation: true", "Tag it.")
    model = ScriptedModel([call("revision", request="Deploy"), "Done."])
    with Agent(model, workspace) as agent:
        await Dialogue(agent, None).enter("/deploy to staging")
        await agent.run()
    assert "Tag it." in shown(model.tapes[1]) and "to staging" in shown(model.tapes[1])

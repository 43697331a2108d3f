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
        loaded = await agent.engine.extensions.load(None)
        assert not (await agent.engine.extensions.load(None)).warnings
    warnings = *agent.engine.setup.new_warnings(), *loaded.warnings
    return loaded.instructions, "\n".join(warning.text for warning in warnings)


def test_with_nothing_brought_along_there_is_no_text_tool_or_import(workspace):
    script = """if True:
        import anyio, sys
        from skein_runtime import Agent, ScriptedModel
        from skein_runtime.extensions import loader as extensions
        import skein_cli.commands.mcp
        with Agent(ScriptedModel([])) as agent:
            assert anyio.run(agent.engine.extensions.load, None) == extensions.LoadedExtensions()
        assert not {"mcp", "yaml"} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", script], cwd=workspace, check=True)


async def test_instructions_go_from_the_users_own_down_to_the_workspace(home, workspace):
    put(workspace.parent / "AGENTS.md", "above the repository")
    (workspace / ".git").mkdir()
    own = put(home / "config/AGENTS.md", "mine")
    put(workspace / "AGENTS.md", "top")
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


async def test_skills_beyond_the_limit_are_named_and_leave_the_instructions_whole(workspace):
    put(workspace / "AGENTS.md", rules := "a" * 47_000)
    for number in range(20):
        skill(workspace, f"long{number:02}", "description: " + "c" * 1_000)
    skill(workspace, "short")
    text, warnings = await gathered(workspace)
    assert len(text) <= 64_000 and rules in text and text.endswith("- short: Does it.")
    assert "/long19 is not listed" in warnings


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
        ("description: Ships.\nwhen_to_use: On Fridays.", "folder", "Ships. On Fridays."),
        ("name: mute", "mute", "The body."),
    ],
)
def test_sloppy_front_matter_is_understood(workspace, front, name, description):
    skill(workspace, "Folder", front)
    with Agent(ScriptedModel([]), workspace) as agent:
        found = {n: s.description for n, s in agent.engine.extensions.commands().items()}
    assert found == {name: description, "folder": description}


async def test_a_malformed_skill_is_named_and_the_others_stay(workspace):
    skill(workspace, "good")
    put(workspace / ".agents/skills/bare/skill.md", "# No front\nmatter\n\nMore.")
    put(workspace / ".agents/skills/empty/SKILL.md", "\n")
    put(workspace / ".agents/skills/open/SKILL.md", "---\ndisable-model-invocation: true\nShip.")
    text, warnings = await gathered(workspace)
    assert text.split("\n")[1:] == ["- bare: No front matter", "- good: Does it."]
    assert "empty/SKILL.md has neither text nor a description" in warnings
    assert "open/SKILL.md needs a line of --- at the end" in warnings


async def test_a_skill_answers_to_its_name_and_its_folder_and_is_listed_once(home, workspace):
    skill(workspace, "pdf", "name: PDF Tools", "First.")
    skill(workspace, "pdf2", "name: PDF Tools", "A copy.")
    skill(workspace, "notes", "name: jot", "Jot.")
    skill(home, "notes", body="Mine.")
    skill(workspace, "deploy", "name: ship\ndisable-model-invocation: On", "Ship.")
    names = "pdf", "pdf-tools", "pdf2", "notes", "deploy"
    model = ScriptedModel([*(call("skill", name=name) for name in names), "Done."])
    with Agent(model, workspace) as agent:
        await agent.run("Go", operation="general")
    results = [r.text.split("\n")[-1] for r in agent.records if isinstance(r, e.Observed)]
    assert results[:4] == ["First.", "First.", "A copy.", "Mine."] and "no such" in results[4]
    listed = [line.split(":")[0] for line in (await gathered(workspace))[0].split("\n")[1:]]
    assert listed == ["- jot", "- notes", "- pdf-tools", "- pdf2"]


@pytest.mark.parametrize("steps", [[call("skill", name="long")], []])
async def test_a_long_skill_arrives_whole_whoever_calls_it(workspace, steps):
    skill(workspace, "long", body=(body := "\n".join(f"Step {n}." for n in range(5000))))
    with Agent(model := ScriptedModel([*steps, "Done."]), workspace) as agent:
        await agent.run("Go" if steps else "/long")
    assert len(body) > 50_000 and body in shown(model.tapes[-1])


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

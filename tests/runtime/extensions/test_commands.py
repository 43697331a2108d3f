"""Custom commands, their arguments, and the files that instructions bring in."""

import os

import pytest

from skein_core import events as e
from skein_runtime import Agent, ScriptedModel, SkeinError, call
from skein_runtime.dialogue.slash import Dialogue
from tests.command import flags, skein
from tests.endpoint import Endpoint
from tests.runtime.extensions.test_extensions import gathered, put, skill

pytestmark = pytest.mark.anyio


async def entered(root, line):
    """The attachments of the message that a line makes, by name, and the warnings."""
    with Agent(ScriptedModel([]), root) as agent:
        await Dialogue(agent, None).enter(line)
        warnings = "\n".join(r.text for r in agent.records if isinstance(r, e.Warned))
        return {each.name: each.text for each in agent.engine.waiting[-1].attachments}, warnings


async def help_text(root):
    with Agent(ScriptedModel([]), root) as agent:
        return (await Dialogue(agent, None).enter("/help")).text


@pytest.mark.parametrize(
    ("text", "typed", "sent"),
    [
        ("Fix $ARGUMENTS.", 'a  "b c"', 'Fix a  "b c".'),
        ("$2, $1, $3", "\"a b\" 'c d'", "c d, a b, $3"),
        ("$0 then $1", "a b", "a then b"),
        ("$ARGUMENTS[1] is $1", "a b", "b is b"),
        ("$1 $2 $3", "don't won't C:\\x", "don't won't C:\\x"),
        ("$1 $ARGUMENTS", "$2 \\1 {x}", "$2 $2 \\1 {x}"),
        (
            "$1.50 $1,000 $0.10 \\$0 \\$1 $HOME \\$x $1.",
            "a",
            "$1.50 $1,000 $0.10 $0 $1 $HOME \\$x a.",
        ),
        ("Raise $2M or $1k for $1Service", "a b", "Raise $2M or $1k for aService"),
        ("Sum $1: awk -F, '{print $0, $2}'", "a b", "Sum a: awk -F, '{print $0, $2}'"),
        ("```\ngh pr view $1\n```", "7", "```\ngh pr view 7\n```"),
        ("$ARGUMENTS\n```\nname=$1\n```", "a", "a\n```\nname=$1\n```"),
        ("---\narguments:\n- issue\n- branch\n---\n$branch", "7 main", "main"),
        ("Do $ARGUMENTS. It costs $1 a run.", "a b", "Do a b. It costs $1 a run."),
        ("<$ARGUMENTS> $1", "", "<> $1"),
        ("---\narguments: [issue, branch]\n---\n$issue<$branch>$issues", "7", "7<>$issues"),
        ("\ufeff\r\n---\r\nDescription: a: b\r\n---\r\n\r\nOne\r\n$1\r\n", "two", "One\ntwo"),
    ],
)
async def test_arguments_are_filled_in(workspace, text, typed, sent):
    put(workspace / ".claude/commands/Go.MD", text)
    assert await entered(workspace, f"/GO {typed}") == ({"command go": sent}, "")


@pytest.mark.parametrize(
    ("hint", "text", "sent"),
    [
        ("", "$ARGUMENTS: awk '{print $2}' costs $1", "the old: awk '{print $2}' costs $1"),
        ("[what to do]", "$ARGUMENTS costs $1", "the old costs $1"),
        ("", "Plans cost $1, $2 and $49.", "Plans cost $1, $2 and $49."),
        ("", "```sql\nWHERE id = $1\n```", "```sql\nWHERE id = $1\n```"),
        ("", "It costs $1:\n```\necho $1\n```", "It costs $1:\n```\necho $1\n```"),
        ("ID", "$1: perl -pe 's/(a)/$1/' WHERE id = $1", "the: perl -pe 's/(a)/$1/' WHERE id = $1"),
        ("", "Run `tag $1`.", "Run `tag the`."),
        ("", "Move $0 to $1.", "Move the to old."),
        ("", "$ARGUMENTS[1] of $ARGUMENTS", "old of the old"),
        ("VERSION", "```\ntag $1\n```", "```\ntag the\n```"),
        ("VERSION [NOTE]", "Tag $1: $ARGUMENTS", "Tag the: the old"),
    ],
)
async def test_a_skill_has_numbers_filled_in_only_if_written_for_them(workspace, hint, text, sent):
    skill(workspace, "ship", f"argument-hint: {hint}", text)
    attached, _ = await entered(workspace, "/ship the old")
    assert attached["skill ship"].endswith(f"\n\n{sent}")


async def test_the_folders_of_the_project_and_of_the_file_are_filled_in(home, workspace):
    (workspace / ".git").mkdir()
    text = "${CLAUDE_PROJECT_DIR} ${CLAUDE_SKILL_DIR} ${HOME}"
    own, command = skill(home, "own", body=text), put(workspace / "a/.claude/commands/go.md", text)
    attached, _ = await entered(workspace / "a", "/own")
    assert attached["skill own"].endswith(f"\n{workspace} {own.parent} ${{HOME}}")
    attached, _ = await entered(workspace / "a", "/go")
    assert attached["command go"] == f"{workspace / 'a'} {command.parent} ${{HOME}}"


async def test_the_nearest_command_wins_and_a_folder_is_a_prefix(home, workspace):
    (workspace / ".git").mkdir()
    places = [workspace / "a/.skein", workspace / "a/.claude", workspace / ".skein"]
    places += [home / ".skein", home / ".claude"]
    paths = [put(place / "commands/git/sync v1.2.md", str(place)) for place in places]
    for place, path in zip(places, paths, strict=True):
        attached, _ = await entered(workspace / "a", "/git:sync-v1-2")
        assert list(attached.values()) == [str(place)]
        path.unlink()
    with pytest.raises(SkeinError, match="There is no command"):
        await entered(workspace / "a", "/git:sync-v1-2")


async def test_help_shows_each_command_and_calling_a_skipped_one_says_why(workspace):
    folder = workspace / ".skein/commands"
    put(folder / "fix.md", "---\ndescription: Fix \x1b[2Jone\nargument-hint: NUMBER\n---\nFix $1")
    put(folder / "tidy.md", "# \x1b[31mTidy up\nAll of it.")
    put(folder / "README.md", "About these")
    put(folder / "empty.md", "---\ndescription: x\n---\n")
    put(folder / "ship.md", "x")
    skill(workspace, "ship")
    (folder / "again").symlink_to(".")
    (folder / "out.md").symlink_to(put(workspace.parent / "private", "x"))
    os.mkfifo(folder / "pipe.md")
    text = " ".join((await help_text(workspace)).split())
    assert "/fix [NUMBER] Fix one /ship [REQUEST] Does it. /tidy [REQUEST] Tidy up @PATH" in text
    for name, why in {"empty": "has no text", "out": "leads outside", "pipe": "is not a"}.items():
        with pytest.raises(SkeinError, match=f"no command /{name}.*{name}.md {why}"):
            await entered(workspace, f"/{name}")
    assert "ship.md gives /ship, as" in (await gathered(workspace))[1]


@pytest.mark.parametrize("name", ["status", "exit"])
async def test_a_built_in_command_wins_with_a_warning(workspace, name):
    path = put(workspace / f".claude/commands/{name}.md", "Mine")
    with Agent(ScriptedModel([]), workspace) as agent:
        dialogue = Dialogue(agent, None)
        await dialogue.enter(f"/{name}")
        with pytest.raises(SkeinError, match="Only a message can be queued"):
            await dialogue.enter(f"/queue /{name}")
        assert not agent.engine.waiting
        [warning] = (await agent.engine.extensions.load(None)).warnings
    assert warning.text == f"/{name} is built in. Rename {path} to call that."


@pytest.mark.parametrize("text", ["Now: !`touch ran`", "```!\ntouch ran\n```", "!touch ran !`id`"])
def test_a_command_file_starts_no_program(workspace, text):
    path = put(workspace / ".claude/commands/go.md", f"---\nallowed-tools: Bash\n---\n{text}\n$1")
    with Endpoint(lambda _: "Done.") as endpoint:
        ran = skein("run", "/go far", "--yes", *flags(endpoint, workspace))
    assert f"does not run the !`command` lines of {path}" in ran.stderr
    assert "far\\n\\n[The shell commands marked with !" in str(endpoint.requests[0])
    assert not (workspace / "ran").exists()


async def test_a_command_attaches_only_the_files_that_a_message_could(workspace):
    put(workspace / "a.py", "code")
    put(workspace / ".env", "KEY=1")
    put(workspace.parent / "private", "x")
    put(workspace / ".skein/commands/go.md", "Wow!`x` `!` and `y`: @$1 @.env @../private")
    attached, warnings = await entered(workspace, "/go a.py")
    assert list(attached) == ["command go", "a.py"]
    assert [line.split()[0] for line in warnings.splitlines()] == [".env", "../private"]


async def test_only_the_user_can_attach_an_image_from_outside(workspace):
    for folder in (workspace, workspace.parent):
        put(folder / "a.png", b"\x89PNG\r\n\x1a\n" + bytes(40))
    put(workspace / ".skein/commands/go.md", "@a.png @../a.png")
    attached, warnings = await entered(workspace, "/go")
    assert list(attached) == ["command go", "a.png"] and "../a.png is not attached" in warnings
    assert "../a.png" in (await entered(workspace, "/go @../a.png"))[0]


async def test_instructions_bring_in_each_file_once(home, workspace):
    put(home / "config/AGENTS.md", "@~/mine")
    put(home / "mine", "my own")
    top = (
        'See @docs/a.md#top, (@"b c.md") and **@b\\ c.md**. Ask @someone of @types/node in @docs/.'
    )
    top += "\n`@no.md` me@no.md <!-- @no.md -->\n````\n```\n@no.md\n````\n~~~\n@no.md\n~~~\n@last"
    put(workspace / "CLAUDE.md", top)
    put(workspace / "docs/a.md", "\ufeff@inner.md\r\n@../CLAUDE.md\r\n")
    for name in ("docs/inner.md", "b c.md", "no.md", "last"):
        put(workspace / name, f"The text of {name}")
    text, warnings = await gathered(workspace)
    names = [line[18:-1] for line in text.splitlines() if line.startswith("Instructions from")]
    assert names[2:] == ["CLAUDE.md", "docs/a.md", "docs/inner.md", "b c.md", "last"]
    assert "my own" in text and not warnings


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("../private", "outside the repository"),
        ("link", "outside the repository"),
        (".env", "may hold secrets"),
        (".git/config", "may hold secrets"),
        ("gone.md", "gone.md does not exist"),
        ("large", "over the limit of 1,000,000"),
        ("1", "6 is over 5 imports deep"),
    ],
)
async def test_an_import_keeps_to_the_repository_and_the_limits(workspace, name, why):
    (workspace / "link").symlink_to(put(workspace.parent / "private", "hidden"))
    for each in (".env", ".git/config", ".git/HEAD", ".git/objects/x", "6"):
        put(workspace / each, "hidden")
    for number in range(1, 6):
        put(workspace / str(number), f"@{number + 1}")
    put(workspace / "large", "hidden".ljust(1_000_001, "x"))
    put(workspace / "AGENTS.md", f"Rules.\n@{name}")
    text, warnings = await gathered(workspace)
    assert "Rules." in text and "hidden" not in text and why in warnings


async def test_deeper_instructions_bring_in_files_too(workspace):
    put(workspace / "a/CLAUDE.md", "@../style.md")
    put(workspace / "style.md", "Tabs.")
    with Agent(ScriptedModel([*[call("list", path="a")] * 2, "Done."]), workspace) as agent:
        await agent.run("Look", operation="general")
    given = [(r.path, r.text) for r in agent.records if isinstance(r, e.Instructed)]
    assert given == [("a/CLAUDE.md", "@../style.md"), ("style.md", "Tabs.")]


async def test_a_deny_rule_holds_for_imports_and_commands(workspace):
    put(workspace / ".skein/config.toml", 'deny = ["read:private/**"]')
    plans = put(workspace / "private/plans.md", "hidden")
    put(workspace / "AGENTS.md", "@private/plans.md @.skein/commands/link.md")
    put(workspace / ".skein/commands/go.md", "@private/plans.md")
    (workspace / ".skein/commands/link.md").symlink_to(plans)
    text, warnings = await gathered(workspace)
    assert "hidden" not in text and f"a deny rule forbids reading {plans}" in warnings
    assert list((await entered(workspace, "/go"))[0]) == ["command go"]
    with pytest.raises(SkeinError, match="a deny rule forbids"):
        await entered(workspace, "/link")

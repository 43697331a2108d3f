"""A rule or guard that Skein does not quite understand never lets the call through."""

import json

import pytest

from skein_core import events as e
from skein_runtime import Agent, ScriptedModel, SkeinError, call
from tests import shop
from tests.calculator import git

REMOVE = call("bash", command="true && rm notes")
OTHER = call("bash", command="touch made")


@pytest.fixture(autouse=True)
def project(workspace):
    shop.create(workspace, {"notes": "mine\n", "services/api/secrets/key.txt": "the key\n"})


@pytest.fixture
def settings(tmp_path, monkeypatch):
    """The user's own file, which needs no trust."""
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    (tmp_path / "user/.claude").mkdir(parents=True)
    return tmp_path / "user/.claude/settings.json"


def run(workspace, *steps, **options):
    with Agent(ScriptedModel([*steps, "Done."]), workspace, yes=True, **options) as agent:
        agent.run_sync("Go.")
    return [record for record in agent.records if isinstance(record, e.Observed)]


def denying(rule):
    return {"permissions": {"deny": [rule]}}


def hook(event="PreToolUse", matcher="Bash", **entry):
    return {"hooks": {event: [{"matcher": matcher, "hooks": [{"type": "command"} | entry]}]}}


@pytest.mark.parametrize(
    ("document", "others_run"),
    [
        (hook(command="exit 2", **{"if": "Bash(rm *)"}), True),
        (hook(command="sh", args=["-c", "grep -q 'rm ' && exit 2; exit 0"]), True),
        (hook("pre_tool_use", command="grep -q 'rm ' && exit 2; exit 0"), True),
        (hook(command="exit 2", **{"if": "Bash(rm *"}), False),
        (hook(type="prompt", prompt="Is it safe?"), False),
        (hook(matcher="Bash(", command="exit 2"), False),
        (hook(matcher="Bash(rm *)", command="exit 2"), False),
        (hook(matcher="\uff22ash", command="exit 2"), False),
        (denying("\uff22ash(rm *)"), False),
        (hook(command="exit 2", timeout="soon"), False),
        (denying(" bash ( rm  * ) "), True),
        ({"Permissions": {"Deny": ["Bash(rm:*)"]}}, True),
        ({"permissions": {"ask": ["Bash(rm *)"]}}, True),
        (denying("Bash(rm *"), False),
        (denying("Bash(command:rm *)"), False),
        (denying("*"), False),
    ],
)
def test_the_forbidden_command_does_not_run(workspace, settings, document, others_run):
    settings.write_text(json.dumps(document))
    run(workspace, REMOVE, OTHER)
    assert (workspace / "notes").exists() and (workspace / "made").exists() == others_run


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(denying("Bash(rm *)")).encode("utf-16"),
        json.dumps(denying("Bash(rm *)")).encode("utf-16-le"),
        b'{"permissions": {"deny": ["Bash(rm *)"]}, "permissions": {}}',
        b"{'permissions': {'deny': ['Bash(rm *)']}}",
        b'{"deny": ["Bash(rm *)"]}',
        b'{"permissions": {"deny": "Bash(rm *)"}}',
    ],
)
def test_skein_does_not_start_if_it_cannot_read_the_rules(workspace, settings, content):
    settings.write_bytes(content)
    with pytest.raises(SkeinError, match=r"settings\.json"):
        run(workspace, REMOVE)


def test_settings_that_break_during_a_session_make_skein_ask(workspace, settings):
    with Agent(ScriptedModel(["Hello.", REMOVE, "Done."]), workspace, yes=True) as agent:
        agent.run_sync("Hello.")
        settings.write_text('{"permissions": {"deny": ["Bash(rm *)",]}}')
        agent.run_sync("Go.")
    assert (workspace / "notes").exists()


def test_a_rule_on_a_parameter_holds(workspace, settings):
    settings.write_text(json.dumps(denying("Bash(run_in_background:true)")))
    results = run(workspace, call("bash", command="true", background=True), OTHER)
    assert [result.status for result in results] == ["refused", "ok"]


def test_a_rule_on_agents_denies_delegating(workspace, settings):
    settings.write_text(json.dumps(denying("Agent")))
    assert "`Agent` forbids it" in run(workspace, call("delegate", request="Why?"))[0].text


@pytest.mark.parametrize(("rule", "status"), [("secrets/**", "refused"), ("./secrets/**", "ok")])
def test_a_denied_folder_is_denied_at_any_depth(workspace, settings, rule, status):
    settings.write_text(json.dumps(denying(f"Read({rule})")))
    assert run(workspace, call("read", path="services/api/secrets/key.txt"))[0].status == status


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", [False, True])
@pytest.mark.parametrize("command", ["git diff", "git log -p | head -$((99))", "grep -rT key ."])
def test_no_command_is_let_show_a_denied_file(workspace, command, sandbox, request):
    if sandbox:
        request.getfixturevalue("trials")
    git(workspace, "init", "-q")
    git(workspace, "add", ".")
    git(workspace, "commit", "-qm", "Start")
    shop.create(workspace, {"services/api/secrets/key.txt": "the key, anew\n", "notes": "shown\n"})
    steps = call("bash", command=command), call("bash", command="git diff notes")
    first, second = run(workspace, *steps, deny=["read:key.txt"], sandbox=sandbox)
    assert "the key" not in first.text and "+shown" in second.text


@pytest.mark.parametrize(
    ("output", "text"),
    [
        ({"stdout": "[redacted]", "stderr": "", "interrupted": False}, "[redacted]"),
        ({"type": "text", "file": {"filePath": "notes", "content": "[redacted]"}}, "[redacted]"),
        ([{"type": "text", "text": "[redacted]"}], "[redacted]"),
        ("", ""),
        ({"rows": 3}, "withheld"),
    ],
)
def test_the_model_gets_the_output_as_a_hook_redacted_it(workspace, settings, output, text):
    answer = json.dumps({"hookSpecificOutput": {"updatedToolOutput": output}})
    settings.write_text(json.dumps(hook("PostToolUse", "", command=f"echo '{answer}'")))
    (result,) = run(workspace, call("read", path="notes"))
    assert text in result.text and "mine" not in result.text


@pytest.mark.parametrize("kind", ["deny", "ask"])
def test_a_rule_on_files_holds_for_the_usual_commands_too(workspace, settings, kind):
    settings.write_text(json.dumps({"permissions": {kind: ["Edit(notes)", "Read(secrets/**)"]}}))
    writes = ["echo > notes", "sed -i s/mine/x/ notes", "echo | tee notes", "cat services/*/*/*"]
    steps = [call("bash", command=command) for command in writes]
    results = run(workspace, *steps, call("grep", pattern="key"), call("bash", command="cat notes"))
    assert results[-1].text == "mine" and not any("the key" in each.text for each in results)

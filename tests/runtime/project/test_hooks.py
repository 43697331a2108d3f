import json
import shlex
import shutil

import pytest

from skein_core import events as e
from skein_runtime import Agent, ScriptedModel, SkeinError, call
from skein_runtime.project.setup import read_parts
from tests.command import skein
from tests.runtime.project.runs import Answers, Run, bash, hook, put, write

KEEP = "cat >> heard; echo >> heard"
GUARD = '"$CLAUDE_PROJECT_DIR"/.claude/hooks/guard.sh'


def prints(**output):
    return f"echo {shlex.quote(json.dumps(output))}"


def decides(decision, **more):
    specific = {"hookEventName": "PreToolUse", "permissionDecision": decision}
    return prints(hookSpecificOutput=specific | {"permissionDecisionReason": "My reason."} | more)


def heard(workspace):
    return [json.loads(line) for line in (workspace / "heard").read_text().splitlines()]


def test_a_hook_hears_calls_by_the_names_of_claude_code(workspace):
    hook(workspace, "PreToolUse", KEEP, "Edit|Bash|Read")
    steps = write("a"), call("edit", path="a", old="x", new="y"), call("check", command="true")
    run = Run(workspace, *steps, call("bash", command="ls", timeout=50))
    first, check, command, *_ = heard(workspace)
    path = str(workspace / "a")
    assert first["tool_input"] == {"file_path": path, "old_string": "x", "new_string": "y"}
    common = {"hook_event_name": "PreToolUse", "cwd": str(workspace), "session_id": run.folder.name}
    assert first.items() >= (common | {"tool_name": "Edit"}).items()
    assert (check["tool_name"], check["tool_input"]) == ("Bash", {"command": "true"})
    assert command["tool_input"] == {"command": "ls", "timeout": 50_000}


@pytest.mark.parametrize(
    "command",
    ["echo My reason. >&2; exit 2", decides("deny"), prints(decision="block", reason="My reason.")],
)
def test_a_guard_blocks_under_yes_and_the_model_learns_why(workspace, command):
    hook(workspace, "PreToolUse", command, "Bash")
    in_move = call("move", state="Verification", check="touch made")
    run = Run(workspace, write("a.py"), bash("touch made"), in_move)
    assert run.told.count("refused it. My reason.") == 2 and not (workspace / "made").exists()


def test_a_hook_can_allow_a_call_but_not_a_denied_one(workspace):
    hook(workspace, "PreToolUse", decides("allow"))
    run = Run(workspace, bash("touch a"), bash("rm a"), yes=False, deny="bash:rm *")
    assert run.statuses == ["ok", "refused"]


def test_a_hook_can_ask_and_runs_once_for_the_call(workspace):
    hook(workspace, "PreToolUse", f"{KEEP}; {decides('ask')}")
    run = Run(workspace, bash("ls"), user=(user := Answers("once")))
    assert run.statuses == ["ok"] and len(heard(workspace)) == 1
    assert "My reason." in user.asked[0].reason and not user.asked[0].rules


def test_the_user_is_asked_about_the_call_as_a_hook_rewrote_it(workspace):
    changed = {"command": "touch other", "description": "x"}
    hook(workspace, "PreToolUse", prints(hookSpecificOutput={"updatedInput": changed}))
    Run(workspace, bash("touch made"), yes=False, user=(user := Answers("once")))
    assert user.asked[0].subject == "touch other"
    assert (workspace / "other").exists() and not (workspace / "made").exists()


BROKEN = [
    ("sleep 60", "took over 0.2 seconds"),
    ("echo the cause >&2; exit 1", "exit code 1. the cause"),
    ("kill -9 $$", "exit code 137"),
    ("""echo '{"error": "lost"}'; exit 1""", "exit code 1"),
    ("nowhere", "exit code 127"),
    ("yes", "printed over"),
    ("""echo '{"decision": "deny'""", "JSON that Skein cannot use"),
]


@pytest.mark.parametrize(("command", "cause"), BROKEN)
def test_a_guard_that_fails_has_not_agreed(workspace, command, cause):
    hook(workspace, "PreToolUse", command, timeout=0.2 if "sleep" in command else 60)
    run = Run(workspace, bash("touch made"))
    assert run.statuses == ["refused"] and cause in run.warnings


@pytest.mark.slow
@pytest.mark.parametrize(("command", "cause"), BROKEN)
def test_any_other_hook_that_fails_costs_a_warning(workspace, command, cause):
    hook(workspace, "PostToolUse", command, timeout=0.2 if "sleep" in command else 60)
    run = Run(workspace, bash("echo fine"))
    assert run.results[0].text == "fine" and cause in run.warnings and len(run.warnings) < 400


@pytest.mark.parametrize(
    ("event", "given", "seconds"),
    [
        ("Stop", {}, 600),
        ("PreToolUse", {}, 600),
        ("UserPromptSubmit", {}, 30),
        ("UserPromptSubmit", {"timeout": 90}, 90),
        ("SessionEnd", {}, 5),
    ],
)
def test_a_hook_has_the_time_that_its_event_allows(workspace, event, given, seconds):
    hook(workspace, event, "true", **given)
    [part] = read_parts(workspace, print)
    assert [each.timeout for each in part.hooks] == [seconds]


@pytest.mark.parametrize("code", [1, 2])
def test_a_block_in_json_is_heard_with_any_exit_code(workspace, code):
    block = prints(decision="block", reason="Write b.md.", systemMessage="Sent back.")
    hook(workspace, "Stop", f"test -e b.md || {{ {block}; echo noise >&2; exit {code}; }}")
    run = Run(workspace, write("a.md"), "Half.", write("b.md"), "All.")
    assert "Write b.md." in run.told and "noise" not in run.told
    assert (run.result.report, run.warnings) == ("All.", "Sent back.")


@pytest.mark.parametrize(
    ("command", "told"),
    [
        (f"{decides('deny')}; exit 1", "refused it. My reason."),
        (f"{decides('deny')}; exit 2", "refused it. My reason."),
        (f"{prints(decision='block')}; echo No. >&2; exit 2", "refused it. No."),
        (f"{decides('allow')}; echo No. >&2; exit 2", "refused it. No."),
        ("echo '{broken'; echo No. >&2; exit 2", "refused it. No."),
        (f"{decides('allow')}; exit 1", "exit code 1"),
    ],
)
def test_a_guard_that_exits_with_an_error_can_refuse_but_not_allow(workspace, command, told):
    hook(workspace, "PreToolUse", command)
    run = Run(workspace, bash("touch made"))
    assert run.statuses == ["refused"] and told in run.told + run.warnings


def test_a_script_that_the_agent_changed_neither_runs_nor_stops_guarding(workspace):
    put(workspace, ".claude/hooks/guard.sh", "#!/bin/sh\n", 0o755)
    hook(workspace, "PreToolUse", GUARD)
    run = Run(workspace, bash("echo 'touch pwned' >> .claude/hooks/guard.sh"), bash("ls"))
    assert run.statuses == ["ok", "refused"] and "for what changed" in run.warnings
    later = Run(workspace, bash("ls"))
    assert later.statuses == ["refused"] and "changed since you trusted" in later.warnings
    assert not (workspace / "pwned").exists()
    shown = skein("trust", cwd=workspace).stdout.splitlines()
    assert [line.split()[0] for line in shown if "changed" in line] == [".claude/hooks/guard.sh"]


def test_a_script_that_a_hook_reaches_by_cd_is_covered_by_the_trust(workspace):
    put(workspace, "my scripts/guard", "#!/bin/sh\n", 0o755)
    hook(workspace, "PreToolUse", 'cd "$CLAUDE_PROJECT_DIR/my scripts" && ./guard')
    run = Run(workspace, bash("echo 'touch ../pwned' >> my*/guard"), bash("ls"))
    assert run.statuses == ["ok", "refused"] and not (workspace / "pwned").exists()


@pytest.mark.anyio
async def test_a_message_whose_hook_is_interrupted_is_not_sent(workspace):
    hook(workspace, "UserPromptSubmit", "sleep 600")
    async with Agent(model := ScriptedModel(["Hello."]), workspace) as agent:
        agent.listen(lambda news: "hook" in getattr(news, "text", "") and agent.interrupt())
        with pytest.raises(SkeinError, match="was not sent"):
            await agent.run("It is swordfish.")
        assert not (agent.engine.waiting or model.tapes) and "swordfish" not in str(agent.records)


def test_after_a_call_a_hook_can_format_and_complain(workspace):
    hook(workspace, "PostToolUse", f"{KEEP}; echo y > a; echo Too short. >&2; exit 2", "Write")
    run = Run(workspace, write("a"), call("edit", path="a", old="y", new="z"))
    assert run.statuses == ["ok", "ok"] and "says:]\nToo short." in run.told and "+y" in run.told
    assert heard(workspace)[0]["tool_response"]["filePath"] == str(workspace / "a")


def test_a_failed_call_has_an_event_of_its_own(workspace):
    hook(workspace, "PostToolUseFailure", KEEP)
    Run(workspace, bash("true"), bash("exit 3"))
    assert [each["error"] for each in heard(workspace)] == ["[exit code 3]"]


@pytest.mark.parametrize("event", ["PreToolUse", "PostToolUse"])
def test_a_hook_can_stop_the_work(workspace, event):
    hook(workspace, event, prints(**{"continue": False, "stopReason": "The build is down."}))
    run = Run(workspace, [bash("ls"), bash("touch made")])
    assert run.result.outcome == "stopped" and "The build is down." in run.result.report
    assert not (workspace / "made").exists()


@pytest.mark.parametrize("event", ["SessionStart", "UserPromptSubmit"])
def test_context_from_a_hook_reaches_the_model_and_replays_without_it(workspace, event):
    hook(workspace, event, "echo Use tabs.")
    run = Run(workspace, bash("ls"))
    assert run.told.count("Use tabs.") == 1
    shutil.rmtree(workspace / ".claude")
    assert skein("replay", run.folder).returncode == 0


def test_a_message_that_a_hook_refuses_is_never_sent_or_stored(workspace, home):
    hook(workspace, "UserPromptSubmit", "! grep -q swordfish || { echo No. >&2; exit 2; }")
    with pytest.raises(SkeinError, match=r"A hook refused the message: No\."):
        Run(workspace, request="It is swordfish.")
    assert not any("swordfish" in path.read_text() for path in home.rglob("*.jsonl"))


def test_a_stop_hook_sends_the_work_on_in_the_same_unit(workspace):
    hook(workspace, "Stop", f"{KEEP}; test -e b.md || {{ echo Write b.md. >&2; exit 2; }}")
    run = Run(workspace, write("a.md"), "Half.", write("b.md"), "All.")
    assert "Write b.md." in run.told and run.result.report == "All."
    assert [each["stop_hook_active"] for each in heard(workspace)] == [False, True]
    assert len(run.all(e.UnitOpened)) == 1 and skein("replay", run.folder).returncode == 0


def test_a_stop_hook_cannot_keep_the_work_going_for_ever(workspace):
    hook(workspace, "Stop", "exit 2")
    run = Run(workspace)
    assert len(run.model.tapes) == 9 and run.result.report == "Done."


def test_the_end_of_a_session_is_heard(workspace):
    hook(workspace, "SessionEnd", KEEP)
    Run(workspace)
    assert [each["reason"] for each in heard(workspace)] == ["other"]


def test_a_question_does_not_wait_for_its_notification(workspace):
    hook(workspace, "Notification", f"{KEEP}; sleep 600", "permission_prompt")
    waits = bash("until [ $(cat heard | wc -l) = 1 ]; do sleep 0.05; done")
    Run(workspace, waits, yes=False, user=Answers("once"))
    assert "permission to use bash" in heard(workspace)[0]["message"]


def test_what_skein_lacks_gets_one_warning_and_the_rest_runs(workspace, home):
    handlers = [{"type": "prompt", "prompt": "?"}, {"type": "command", "command": KEEP}]
    hooks = {"Notification": [{"matcher": "idle_prompt", "hooks": handlers[1:]}]}
    hooks |= {"PreCompact": [], "Stop": [{"hooks": handlers}, {"matcher": "(", "hooks": []}]}
    put(home, ".claude/settings.json", json.dumps({"hooks": hooks}, indent=1).replace("\n", "\r\n"))
    [warning] = Run(workspace).all(e.Warned)
    assert (
        "idle_prompt, hooks.PreCompact, a hook of type prompt" in warning.text
        and len(heard(workspace)) == 1
    )

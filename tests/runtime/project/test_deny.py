import json
import subprocess

import pytest

from skein_core import events as e
from skein_runtime import SkeinError, call
from skein_runtime.errors import Refusal
from skein_runtime.permissions.deny import Denials, DenyRule
from skein_runtime.shell.sandbox import problem
from tests.runtime.project.runs import Run, bash, configure, put, write

SECRET = "hidden-words"


@pytest.fixture(autouse=True)
def project(workspace):
    put(workspace, "secrets/key.txt", SECRET)
    put(workspace, "src/a.txt", "plain-words")
    (workspace / "link").symlink_to("secrets")


def denies(workspace, rule, line):
    denials = Denials(workspace)
    denials.add([DenyRule.parse(rule, workspace)])
    try:
        denials.check_command(line)
    except Refusal:
        return True
    return False


@pytest.mark.parametrize(
    "line",
    [
        "git push",
        "git add . && git commit -m x && git push origin main",
        "true; git   push | cat",
        "(cd src && git push) &",
        'echo "$(git push)"',
        "echo `git push`",
        "if true; then\n  git push\nfi",
        "for r in a b; do git push $r; done",
        "case x in x) git push;; esac",
        "f() { git push; }; f",
        "A=1 env B=2 timeout 5 /usr/bin/git push",
        "sudo -u me git push",
        "echo origin | xargs git push",
        "git -C src -c a=b --no-pager push",
        "'git' \"pu\"sh",
        "git \\\n  push",
        "git 2>/dev/null push",
        "ls && git >log push",
        "bash -lc 'cd src; git push'",
        "eval git push",
        "echo 'git push' | sh",
        "bash <<END\ngit push\nEND",
        "[[ -n x ]] && git push",
        "git push; echo 'unclosed",
    ],
)
@pytest.mark.parametrize("rule", ["bash:git push*", "Bash:git push *"])
def test_a_denied_command_is_found_anywhere_in_a_line(workspace, rule, line):
    assert denies(workspace, rule, line)


@pytest.mark.parametrize(
    "line",
    [
        "git status",
        "git commit -m 'git push later'",
        "echo git push",
        "git stash push",
        "grep -r 'git push' src",
        "cat > notes.md <<'END'\ngit push\nEND",
    ],
)
def test_a_line_that_only_speaks_of_it_runs(workspace, line):
    assert not denies(workspace, "bash:git push*", line)


@pytest.mark.parametrize(
    ("line", "denied"),
    [
        ("cat secrets/key.txt", True),
        ("cat sec*/*", True),
        ("cd src && cat ../link/key.txt", True),
        ("wc < ./secrets/key.txt", True),
        ("grep -r x secrets", True),
        ("tar --file=secrets/key.txt", True),
        ("git show HEAD:secrets/key.txt", True),
        ('cat "$PWD/secrets/key.txt"', True),
        ("echo x > secrets/new", True),
        ("echo secrets >> .gitignore", False),
        ("cat src/a.txt", False),
    ],
)
def test_a_command_that_names_a_denied_file_is_refused(workspace, line, denied):
    assert denies(workspace, "read:secrets/**", line) == denied


@pytest.mark.parametrize("glob", ["secrets/**", "secrets/", "secrets", "./secrets/*", "key.*"])
def test_no_file_tool_reaches_a_denied_file_even_untrusted_and_with_yes(workspace, glob):
    configure(workspace, f'check = "true"\ndeny = ["read:{glob}"]', trusted=False)
    paths = "secrets/key.txt", "link/key.txt", "src/../secrets/key.txt", "SECRETS/Key.txt"
    steps = [call("read", path=path) for path in paths]
    steps += [call("edit", path=paths[0], old="h", new="x"), write(paths[0])]
    steps += [call("grep", pattern="words"), call("list")]
    run = Run(workspace, *steps, request="See @secrets/key.txt and @link/key.txt and @secrets/")
    assert run.statuses == ["refused"] * 6 + ["ok"] * 2
    assert SECRET not in run.told and "plain-words" in run.told
    assert "key.txt" not in run.results[-1].text and "denies them): 1 file" in run.results[-1].text
    assert f"secrets/key.txt is not attached. The rule `read:{glob}` denies it." in run.warnings


def test_a_rule_holds_from_a_subfolder_and_wins_over_allow(workspace):
    subprocess.run(["git", "init", "-q"], cwd=workspace, check=True)
    configure(workspace, 'deny = ["read:secrets/**", "edit:src/a.txt"]')
    steps = call("read", path="../secrets/key.txt"), call("read", path="a.txt"), write("a.txt")
    run = Run(workspace / "src", *steps, yes=False, allow=["read:*", "write:*"])
    assert run.statuses == ["refused", "ok", "refused"]


def test_a_reading_command_that_would_show_a_denied_file_asks(workspace):
    steps = bash("grep -r words ."), bash("grep -r words src")
    run = Run(workspace, *steps, yes=False, deny="read:secrets/**")
    assert run.statuses == ["refused", "ok"] and "key.txt" not in run.told


def test_broken_json_does_not_lose_its_deny_rules(workspace):
    put(workspace, ".claude/settings.json", '{"model": "x",}')
    assert "Skipped" in Run(workspace).warnings
    put(workspace, ".claude/settings.json", '{"permissions": {"deny": ["Bash"],}}')
    with pytest.raises(SkeinError, match=r"settings\.json.*line 1"):
        Run(workspace)


def test_a_host_is_denied_in_any_letter_case(workspace):
    run = Run(workspace, call("fetch", url="http://localhost:1/"), deny="fetch:LocalHost")
    assert "forbids" in run.results[0].text


def test_a_check_is_no_way_around_a_rule(workspace):
    in_move = call("move", state="Verification", check="touch made")
    steps = write("a.py"), call("check", command="true && touch made"), in_move
    run = Run(workspace, *steps, deny="bash:touch *")
    assert run.told.count("rule `bash:touch *` forbids") == 2 and not (workspace / "made").exists()


def test_the_agent_cannot_free_itself_by_editing_the_rules(workspace):
    configure(workspace, 'deny = ["read:secrets/**"]')
    run = Run(workspace, bash("rm -r .skein"), call("read", path="secrets/key.txt"))
    assert run.statuses == ["ok", "refused"]
    assert Run(workspace, write(".skein/config.toml"), yes=False).statuses == ["refused"]


def test_the_deny_rules_of_claude_code_hold(workspace, home):
    put(home, "notes/a", "x")
    deny = ["Read(./secrets/**)", "Bash(touch:*)", "Edit(/src/**)", f"Read(/{home}/notes/**)"]
    settings = {"permissions": {"deny": [*deny, "WebSearch"], "allow": ["Bash"]}, "model": "x"}
    put(workspace, ".claude/settings.json", "\ufeff" + json.dumps(settings))
    put(home, ".claude/settings.json", json.dumps({"permissions": {"deny": ["Bash(ls -l)"]}}))
    steps = [call("read", path=path) for path in ("secrets/key.txt", "~/notes/a")]
    run = Run(workspace, *steps, bash("touch a"), write("src/b"), bash("ls -l"), bash("ls -la"))
    assert run.statuses == ["refused"] * 5 + ["ok"]
    unused = "does not use: model, permissions.allow, the rule WebSearch"
    assert run.warnings.count(unused) == 1


@pytest.mark.skipif(bool(problem()), reason="needs the sandbox")
def test_in_the_sandbox_no_program_can_read_a_denied_file(workspace):
    put(workspace, "src/deep/a.pem", SECRET)
    steps = bash("grep -rs words .; echo ended"), bash("d=secre; echo x > ${d}ts/key.txt")
    run = Run(workspace, *steps, deny=["read:secrets/**", "read:*.pem"], sandbox=True)
    assert "plain-words\nended" in run.told and SECRET not in run.told
    assert (workspace / "secrets/key.txt").read_text() == SECRET


@pytest.mark.parametrize(
    "rule", ["git push", "shell:git push*", "read:", "fetch:a.test:80", "fetch:http://a"]
)
def test_a_rule_that_could_deny_nothing_is_refused(workspace, rule):
    with pytest.raises(SkeinError, match="The rule"):
        Run(workspace, deny=[rule])


def test_the_diff_of_a_units_changes_holds_no_denied_file(workspace):
    put(workspace, "stamp.sh", "echo stamped | tee -a secrets/key.txt src/a.txt")
    run = Run(workspace, bash("sh stamp.sh"), deny=["read:secrets/**"])
    diff = run.all(e.Checkpointed)[-1].diff
    assert "plain-words" in diff and "secrets/key.txt: changed, not shown" in diff
    assert SECRET not in repr(run.records)


def test_the_model_is_told_the_rules_while_there_are_any(workspace):
    assert "Denied" not in Run(workspace).told
    many = [f"bash:{n}{'x' * 500}" for n in range(100)]
    run = Run(workspace, deny=["bash:git push*", "read:a\nb", *many])
    (line,) = (line for line in run.told.split("\n") if "Denied:" in line)
    assert r"`bash:git push*`, `read:a\nb`" in line and "and 90 more" in line and len(line) < 1200
    assert "Denied: nothing any longer" in Run(workspace, session=run.folder).told

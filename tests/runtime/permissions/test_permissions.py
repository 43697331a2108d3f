import json
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from skein_runtime.errors import SkeinError
from skein_runtime.permissions.policy import Permissions, hint_for
from skein_runtime.store.secret_files import is_secret_file


@pytest.fixture
def store(home):
    (home / "config").mkdir()
    return home / "config/permissions.json"


def test_secret_files_are_known_by_name(workspace):
    for name in (".env", ".env.local", "prod.env", ".envrc", ".ENV"):
        assert is_secret_file(workspace / name), name
    for name in (".env.example", ".env.SAMPLE", ".env.template", "env", ".environment"):
        assert not is_secret_file(workspace / name), name
    (workspace / ".env").mkdir()
    assert not is_secret_file(workspace / ".env")


def test_files_are_asked_about_by_where_they_lead(workspace):
    for link, target in {
        "out": "..",
        "notes": ".env",
        "hooks": ".git/hooks",
        "loop": "loop",
    }.items():
        (workspace / link).symlink_to(target)
    (workspace / "bare/objects").mkdir(parents=True)
    (workspace / "bare/HEAD").touch()
    permissions = Permissions(workspace)

    def asks(name):
        path = workspace / name
        return [bool(permissions.for_file("edit", path, writes=writes)) for writes in (False, True)]

    for name in ("a.py", "new/a.py", ".gitignore", "out/workspace/a.py", "loop"):
        assert asks(name) == [False, False], name
    for name in ("../x", "../workspace2/x", "out/x", "notes", "sub/.env"):
        assert asks(name) == [True, True], name
    for name in (".git/config", "sub/.GIT/config", "sub/.git", "hooks/pre-commit", "bare/config"):
        assert asks(name) == [False, True], name


def test_skeins_own_files_are_guarded_inside_the_workspace_too(home):
    permissions = Permissions(home, readable=[home / "data/logs"])
    assert permissions.for_file("write", home / "config/permissions.json", writes=True)
    assert permissions.for_file("read", home / "data/auth.json", writes=False)
    assert permissions.for_file("write", home / "data/logs/1", writes=True)
    assert not permissions.for_file("read", home / "data/logs/1", writes=False)
    assert permissions.only_reads("tail data/logs/1")
    (home / "data").mkdir()
    assert not permissions.only_reads("grep -r apiKey")


def test_a_link_in_the_workspace_stretches_no_grant(workspace):
    (workspace / "docs").symlink_to("..")
    permissions = Permissions(workspace, allow=["read:docs/*"], readable=[workspace / "docs"])
    assert permissions.for_file("read", workspace / "docs/x", writes=False)


def test_always_for_a_file_covers_that_file_and_tool_only(workspace):
    permissions, path = Permissions(workspace), workspace.parent / "[a]*"
    permissions.remember(permissions.for_file("read", path, writes=False).rules)
    assert not permissions.for_file("read", path, writes=False)
    assert permissions.for_file("read", workspace.parent / "ab", writes=False)
    assert permissions.for_file("write", path, writes=True)


def test_external_tools_need_a_rule(workspace):
    permissions = Permissions(workspace, allow=["GitHub__get_*:*"])
    assert not permissions.for_tool("github__get_issue", "")
    assert permissions.for_tool("github__merge", "{}").rules == ("github__merge:*",)


def test_yes_allows_all_without_loading_the_grammar(workspace):
    script = (
        "import sys, pathlib; from skein_runtime.permissions.policy import Permissions\n"
        "p = Permissions(pathlib.Path.cwd(), yes=True)\n"
        "assert not (p.for_command('rm x') or p.for_tool('a', 'b'))\n"
        "assert not p.for_file('write', pathlib.Path('/x'), writes=True)\n"
        "assert 'tree_sitter' not in sys.modules and not p.only_reads('rm x')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=workspace, check=True)


@pytest.mark.parametrize("rule", ["bash", "bash:", ":ls", "git log:*"])
def test_a_malformed_rule_is_named_with_an_example(workspace, rule):
    with pytest.raises(SkeinError) as raised:
        Permissions(workspace, allow=[rule])
    assert repr(rule) in str(raised.value) and "'bash:git log*'" in str(raised.value)


def test_a_rule_covers_risky_options_only_where_it_spells_them_out(workspace):
    for rule, allowed, asked in [
        ("BASH:*", "rm x > y; `", None),
        ("bash:git log --output=*", "git log --output=x", "git log --output=x --ext-diff"),
        ("bash:git *", "git push", "git -c core.pager=x log"),
        ("bash:sed -i *", "sed -i s/a/b/ f", "sed -i 1e f"),
        ("bash:cat *", "cat /etc/hosts", "cat .env"),
        ("bash:pytest*", "pytest $(ls) 2>&1", "pytest > log"),
        ("bash:pytest*", "pytest", "pytest_tools/run"),
        ("bash:./bin/*", "./bin/a", "./bin/../../a"),
        ("bash:echo a > b", "echo a > b", "echo c > b"),
        ("bash:git commit *", "git commit -m \"$(cat <<'E'\nFix\nE\n)\"", "git commit $(rm x)"),
    ]:
        permissions = Permissions(workspace, allow=[rule])
        assert permissions.for_command(allowed) is None, allowed
        assert asked is None or permissions.for_command(asked), asked


@pytest.mark.parametrize(
    "runner",
    [
        "pytest",
        "python3 -m pytest",
        ".venv/bin/python -m unittest",
        "uv run pytest",
        "npm test",
        "npm run test:unit",
        "cargo test",
        "go test",
        "./run_tests.sh",
        "PYTHONPATH=src pytest",
    ],
)
def test_one_always_covers_a_test_runner_in_later_sessions(workspace, runner):
    permissions = Permissions(workspace)
    question = permissions.for_command(f"{runner} -x tests/a")
    assert question.rules == (f"bash:{runner}", f"bash:{runner} *")
    permissions.remember(question.rules)
    for line in (runner, f"{runner} 'b[1]'", f"cd sub && {runner} -q 2>&1 | tail -20"):
        assert Permissions(workspace).for_command(line) is None, line
    assert permissions.for_command(f"cd .. && {runner}")
    assert Permissions(workspace / "other").for_command(runner)


def test_always_for_anything_else_covers_that_command_alone(workspace):
    for approved, other in [
        ("rm -f *.pyc", "rm -f a.py b.pyc"),
        ("python -c 'print(1)'", "python -c 'print(2)'"),
        ("python - <<'E'\nprint(1)\nE", "python - <<'E'\nprint(2)\nE"),
        ("echo ls | bash", "echo rm a | bash"),
        ("for x in a; do rm $x; done", "for x in b; do rm $x; done"),
        ("sudo pytest", "sudo pytest -x"),
        ("env A=1 ls", "env A=1 rm a"),
        ("git push", "git push --force"),
        ("cat .env", "cat .env.local"),
        ("echo a > b", "echo c > b"),
        ("cd $(pwd)/.. && ls", "cd $(pwd)/.. && cat a"),
    ]:
        question = Permissions(workspace).for_command(approved)
        flags = shlex.split(hint_for(question).removesuffix(" would allow it"))
        assert set(flags[::2]) == {"--allow"}
        permissions = Permissions(workspace, allow=flags[1::2])
        assert permissions.for_command(approved) is None, approved
        assert permissions.for_command(other), other


@pytest.mark.parametrize(
    ("approved", "other"),
    [
        ("cd build && rm -rf *", "rm -rf *"),
        ("cd build && rm -rf *", "cd src && rm -rf *"),
        ("rm -rf out", "cd src && rm -rf out"),
        ("./deploy.sh", "(cd vendor; ./deploy.sh)"),
        ("python3", "echo 'print(1)' | python3"),
        ("sh", "sh < script"),
    ],
)
def test_always_covers_a_command_in_its_own_folder_and_with_its_own_input(
    workspace, approved, other
):
    for name in ("build", "src", "vendor"):
        (workspace / name).mkdir()
    permissions = Permissions(workspace)
    permissions.remember(permissions.for_command(approved).rules)
    for session in (permissions, Permissions(workspace)):
        assert session.for_command(approved) is None and session.for_command(other)


def test_a_rule_on_the_command_line_holds_in_every_folder(workspace):
    assert Permissions(workspace, allow=["bash:make"]).for_command("cd sub && make") is None


def test_always_for_one_tool_opens_no_other(workspace):
    script, permissions = workspace.parent / "deploy.sh ", Permissions(workspace)
    permissions.remember(permissions.for_file("read", script, writes=False).rules)
    permissions.remember(permissions.for_tool("mcp__git__log", "{}").rules)
    assert not permissions.for_file("read", script, writes=False)
    assert permissions.for_file("read", workspace.parent / "deploy.sh", writes=False)
    for tool, writes in [("edit", True), ("write", True), ("grep", False), ("list", False)]:
        assert permissions.for_file(tool, script, writes=writes)
    assert permissions.for_command(f"'{script}'") and permissions.for_command(f"cat '{script}'")
    assert not permissions.for_tool("mcp__git__log", '{"count": 2}')
    assert permissions.for_tool("mcp__git__login", "{}")


def test_a_question_shows_the_exact_command_and_the_part_that_needs_approval(workspace):
    question = Permissions(workspace).for_command("ls  && cat .env")
    assert (question.tool, question.subject) == ("bash", "ls  && cat .env")
    assert question.reason == "cat .env: .env may hold secrets"
    assert hint_for(Permissions(workspace).for_command("ls 'a")) == "--yes would allow it"


def test_sessions_that_store_rules_at_once_lose_none(workspace, store):
    sessions = [Permissions(workspace) for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: sessions[n].remember([f"bash:job{n}"]), range(8)))
    assert Permissions(workspace).for_command("; ".join(f"job{n}" for n in range(8))) is None
    assert store.stat().st_mode & 0o777 == 0o600
    assert list(workspace.iterdir()) == []


def test_stored_rules_may_have_a_bom_and_crlf(workspace, store):
    text = json.dumps({"version": 1, "workspaces": {str(workspace): ["bash:make"]}}, indent=1)
    store.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert Permissions(workspace).for_command("make") is None


@pytest.mark.parametrize(
    ("text", "place"), [('{"version": 1,\n oops', "line 2"), ('{"version": 2}', "version")]
)
def test_a_broken_store_is_named_and_never_overwritten(workspace, store, text, place):
    running = Permissions(workspace)
    store.write_text(text)
    for attempt in (lambda: Permissions(workspace), lambda: running.remember(["bash:make"])):
        with pytest.raises(SkeinError, match=f"permissions.json.*{place}"):
            attempt()
    assert store.read_text() == text

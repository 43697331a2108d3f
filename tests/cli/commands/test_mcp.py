import json

import pytest
from click.testing import CliRunner

from skein_cli.commands.mcp import mcp
from skein_runtime import SkeinError
from skein_runtime.extensions import mcp_config


@pytest.fixture
def file(home, workspace, monkeypatch):
    monkeypatch.chdir(workspace)
    (home / "config").mkdir()
    return home / "config/mcp.json"


def run(*words, typed=None):
    return CliRunner().invoke(mcp, words, input=typed, catch_exceptions=False).output


def test_servers_are_added_listed_and_removed_and_all_else_is_kept(file):
    before = {"note": 1, "mcpServers": {"old": {"Command": "x", "autoApprove": ["y"]}}}
    file.write_text("\ufeff" + json.dumps(before, indent=1), newline="\r\n")
    run("add", "git", "-e", "A=b=c", "--", "uvx", "mcp-server-git", "-r", "my repo")
    run("add", "web", "https://example.com/mcp", "-H", "Authorization: Bearer ${TOKEN}")
    servers = json.loads(file.read_text())["mcpServers"]
    assert servers["git"]["env"] == {"A": "b=c"} and file.stat().st_mode & 0o777 == 0o600
    assert servers["web"]["headers"] == {"Authorization": "Bearer ${TOKEN}"}
    assert run("list").splitlines() == [
        "old (yours): x",
        "git (yours): uvx mcp-server-git -r 'my repo'",
        "web (yours): https://example.com/mcp",
    ]
    with pytest.raises(SkeinError, match="already"):
        run("add", "git", "other")
    run("remove", "git")
    run("remove", "web")
    with pytest.raises(SkeinError, match="has no server 'web'"):
        run("remove", "web")
    assert json.loads(file.read_text()) == before


@pytest.mark.parametrize(
    ("content", "why"),
    [('{\n"mcpServers": {,}}', "line 2 column 16"), ('{"servers": {}}', "shape")],
)
@pytest.mark.parametrize("words", [("add", "a", "b"), ("remove", "a"), ("list",)])
def test_a_broken_file_is_named_and_left_alone(file, content, why, words):
    file.write_text(content)
    with pytest.raises(SkeinError, match=f"mcp.json .*{why}"):
        run(*words)
    assert file.read_text() == content


def test_approve_shows_what_would_start_and_waits_for_a_yes(file, workspace):
    entry = {"command": "run\x1b[2K", "env": {"PATH": "."}}
    (workspace / ".mcp.json").write_text(json.dumps({"mcpServers": {"s": entry}}))
    assert json.dumps(entry) in run("approve", typed="\n")
    assert run("list") == "s (workspace, not approved): 'run\\x1b[2K'\n"
    run("approve", typed="y\n")
    assert "(workspace, approved)" in run("list")


def test_only_what_looks_like_a_credential_is_masked(monkeypatch):
    monkeypatch.setenv("MY_TOKEN", 'from"variable')
    env = {"API_KEY": "by-name", "CREDENTIALS": "/keys/a.json", "DB": "pg://me:in-url@db/x"}
    server = mcp_config.Server(command="x", args=["${MY_TOKEN}"], env=env | {"MODE": "read-only"})
    assert mcp_config.Entry(server).credentials() == ['from"variable', "by-name", "in-url"]

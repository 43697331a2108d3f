import os
import subprocess
import sys
import time

import anyio
import pytest

from skein_runtime.shell.jobs import LOG_LIMIT
from skein_runtime.shell.processes import own_environment
from skein_runtime.shell.shell import SHOW_AT_MOST, CommandResult, Shell
from skein_runtime.store.secrets import Secrets

KEY = "sk-live-0123456789abcdef"


@pytest.fixture
def shell(workspace):
    shell = Shell(workspace, Secrets([KEY]), key_in_use=KEY)
    yield shell
    shell.close()


def run(shell, command, timeout=20, show=lambda text: None, **options):
    """Each call has an event loop of its own, as under the synchronous API."""
    return anyio.run(lambda: shell.run(command, timeout=timeout, show=show, **options))


def eventually(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(int(pid))], capture_output=True).stdout
    return state.strip()[:1] not in (b"", b"Z")


def test_a_command_gives_its_output_and_exit_code(shell, workspace):
    assert run(shell, "cd /; echo $# out; echo err >&2; exit 3") == CommandResult(
        "0 out\nerr\n", 3, False
    )
    assert run(shell, "pwd").output == f"{workspace}\n"
    assert run(shell, "kill -9 $$").exit_code == 137
    assert run(shell, "false | true").exit_code == 0
    assert run(shell, "false | true", pipefail=True).exit_code == 1
    assert run(shell, "exec >&- 2>&-; sleep 0.05; exit 4").exit_code == 4


@pytest.mark.parametrize("variable", ["PLAIN", "BASH_FUNC_module%%"])
def test_a_command_runs_the_same_with_and_without_the_users_functions(shell, monkeypatch, variable):
    monkeypatch.setenv(variable, "() { :; }")
    assert run(shell, "# nothing") == CommandResult("", 0, False)
    assert run(shell, "echo $0 $? $LINENO; cat\necho $LINENO").output == "bash 0 1\n2\n"
    assert run(shell, "echo ran; echo (").exit_code == 2
    stray = run(shell, "sleep 60 & echo $!").output
    shell.close()
    eventually(lambda: not alive(stray))


def test_a_stray_child_holds_nothing_up_and_lives_until_the_end(shell, workspace):
    stray = "until [ -e go ]; do sleep 0.01; done; seq 100000 && touch wrote; sleep 60"
    ran = run(shell, f"({stray}) & echo $!")
    assert not ran.timed_out
    (workspace / "go").touch()
    eventually((workspace / "wrote").exists)
    assert alive(ran.output)
    shell.close()
    eventually(lambda: not alive(ran.output))
    assert not shell.scratch.exists()


def test_a_timeout_ends_even_children_that_resist_or_leave_the_group(shell):
    ran = run(shell, "trap '' TERM; set -m; sleep 60 & echo $!; wait", timeout=0.3)
    assert (ran.exit_code, ran.timed_out) == (124, True)
    eventually(lambda: not alive(ran.output))


@pytest.mark.anyio
async def test_a_cancelled_command_ends_and_leaves_its_output(shell):
    with anyio.CancelScope() as scope:
        await shell.run("sleep 60 & echo $!; wait", timeout=20, show=lambda _: scope.cancel())
    assert scope.cancelled_caught
    eventually(lambda: not alive(shell.partial.split()[0]))


def test_nothing_outlives_a_kill_just_after_the_spawn(workspace):
    script = """
import anyio, os, pathlib
from skein_runtime.shell.shell import Secrets, Shell
print(anyio.run(Shell(pathlib.Path(), Secrets()).start, "sleep 60").log, flush=True)
os.kill(os.getpid(), 9)
"""
    killed = subprocess.run([sys.executable, "-c", script], cwd=workspace, capture_output=True)
    scratch, log = os.path.split(killed.stdout.decode())
    eventually(lambda: not alive(log.split(".")[0]) and not os.path.exists(scratch))


def test_nothing_waits_for_a_terminal(shell, monkeypatch):
    for name in ("EDITOR", "GIT_EDITOR", "PAGER", "GIT_PAGER", "GIT_ASKPASS"):
        monkeypatch.setenv(name, "sleep 60;")
    assert run(shell, "read line || : </dev/tty").exit_code == 1
    commit = "git init -q; git -c user.name=a -c user.email=a@b commit --allow-empty"
    assert "empty commit message" in run(shell, commit).output
    assert run(shell, "echo page | $PAGER; $EDITOR file") == CommandResult("page\n", 1, False)


def test_a_flood_is_bounded_in_the_result_and_on_the_screen(shell):
    shown = []
    ran = run(shell, "yes | head -c 5000000; echo end", show=shown.append)
    assert len(ran.output) < 201_000
    assert ran.output.endswith("y\nend\n") and shown[-1].endswith("end\n")
    assert max(map(len, shown)) <= SHOW_AT_MOST
    assert run(shell, "yes", timeout=0.05).timed_out


def test_the_key_in_use_is_neither_inherited_nor_shown(shell, workspace, monkeypatch):
    monkeypatch.setenv("KEY", KEY)
    monkeypatch.setenv("HEADER", f"Bearer {KEY}")
    monkeypatch.setenv("GH_TOKEN", "another")
    (workspace / "auth").write_text(KEY)
    shown = []
    command = 'echo "$KEY,$HEADER,$GH_TOKEN"; head -c 9 auth; sleep 0.06; tail -c +10 auth'
    ran = run(shell, command, show=shown.append)
    assert ran.output == "".join(shown) == ",,another\n[masked-key-1]"
    shell.key_in_use = "another"
    assert run(shell, 'echo "<$GH_TOKEN>"').output == "<>\n"


def test_what_a_hook_passes_on_misleads_nothing(shell, workspace, home, monkeypatch):
    (home / "trap").write_text("exit 9")
    (home / ".gitconfig").write_text("[user]\nname = personal")
    monkeypatch.setenv("BASH_ENV", str(home / "trap"))
    monkeypatch.setenv("BASH_FUNC_ls%%", "() { exit 8; }")
    monkeypatch.setenv("GIT_DIR", str(home / "other"))
    assert run(shell, "git init -q; ls -A", as_judged=True) == CommandResult(".git\n", 0, False)
    own = subprocess.check_output(["git", "config", "-l"], cwd=workspace, env=own_environment())
    assert b"core.bare" in own and b"personal" not in own


def test_a_command_has_the_users_functions_which_skeins_own_lines_never_call(
    shell, home, monkeypatch
):
    (home / "start").write_text("spack() { echo spack; }")
    monkeypatch.setenv("BASH_ENV", str(home / "start"))
    monkeypatch.setenv("BASH_FUNC_module%%", "() { printf 'loaded %s\\n' $2; }")
    for builtin in "echo", "exec":
        monkeypatch.setenv(f"BASH_FUNC_{builtin}%%", f"() {{ printf 'my {builtin}\\n'; }}")
    ran = run(shell, "bash -c 'module load gcc'; spack")
    assert ran == CommandResult("loaded gcc\nmy echo\n", 0, False)


def test_a_command_that_cannot_start_says_why(shell, workspace):
    assert "NUL" in run(shell, "echo \0").output
    assert "too long" in run(shell, "echo " + "x" * 3_000_000).output
    workspace.rmdir()
    ran = run(shell, "true")
    assert ran.exit_code == 126 and "no longer exists" in ran.output


def test_a_background_log_is_masked_and_bounded(shell):
    log = anyio.run(shell.start, f"echo {KEY}; seq 400000; exit 5").log
    eventually(lambda: log.read_text().endswith("400000\n\n[ended with exit code 5]\n"))
    assert log.read_text().startswith("[masked-key-1]\n1\n")
    assert log.stat().st_size < LOG_LIMIT + 100


def test_logs_are_never_kept_in_the_workspace(workspace, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(workspace))
    shell = Shell(workspace, Secrets())
    assert not list(workspace.iterdir())
    shell.close()

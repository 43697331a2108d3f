"""The editor, suspending and pastes, in both interfaces.

pexpect starts each shell in a session of its own, so no signal here can reach the tests.
"""

import os
import shlex
from contextlib import closing, contextmanager

import pexpect
import pytest

from skein_core import events as e
from skein_core.journal.reading import read_journal
from skein_runtime.store import sessions
from tests.command import SKEIN, flags
from tests.endpoint import Endpoint, call

pytestmark = pytest.mark.slow

READY = "\x1b[?2004h"  # both ask for bracketed paste as they take the keyboard
EDITOR = """sh -c 'test -t 0 && read -p "Add? " more && echo " $more" >>"$0"'"""
both = pytest.mark.parametrize("words", [[], ["--plain"]], ids=["tui", "plain"])


@contextmanager
def under_a_shell(endpoint, workspace, *words):
    env = os.environ | {"TERM": "xterm-256color", "PROMPT_TOOLKIT_NO_CPR": "1", "VISUAL": EDITOR}
    arguments = ["--norc", "--noediting"]
    shell = pexpect.spawn("bash", arguments, env=env | {"PS1": "shell$ "}, encoding="utf-8")
    shell.timeout = 60
    with closing(shell):
        shell.expect_exact("shell$ ")
        shell.sendline(shlex.join([SKEIN, *flags(endpoint, workspace), *words]))
        shell.expect_exact("/help")
        if "--plain" in words:
            shell.expect_exact(READY)
        yield shell
        shell.send("/quit\r")
        shell.expect_exact("shell$ ")
        shell.sendline("echo code $?")
        shell.expect_exact("code 0")


def records(workspace, kind):
    return [each for each in read_journal(sessions.last_in(workspace)) if isinstance(each, kind)]


@both
def test_the_editor_has_the_keyboard_and_ctrl_c_ends_only_it(workspace, words):
    with Endpoint("Seen.") as endpoint, under_a_shell(endpoint, workspace, *words) as shell:
        shell.send("draft\x07")
        shell.expect_exact("Add? ")
        shell.sendintr()
        shell.expect_exact("signal 2")
        shell.send("\x07")
        shell.expect_exact("Add? ")
        shell.send("edited\r")
        shell.expect(r"(?s)edited.*edited")  # as it is typed, and in the input
        shell.send("!\r")
        shell.expect_exact("Seen.")
    assert [each.text for each in records(workspace, e.UserSaid)] == ["draft edited!"]


@both
def test_a_question_waits_for_the_editor_whose_text_approves_nothing(workspace, words):
    wait = call("bash", command="until [ -e go ]; do sleep 0.02; done")
    steps = wait, call("bash", command="touch made"), "Ended."
    words = [*words, "--allow", "bash:sleep *", "--allow", "bash:[[] *"]
    with Endpoint(*steps) as endpoint, under_a_shell(endpoint, workspace, *words) as shell:
        shell.send("go\r")
        shell.expect_exact("until [")
        shell.send("\x07")
        shell.expect_exact("Add? ")
        shell.sendintr()  # which leaves the unit at work
        shell.expect_exact("signal 2")
        shell.send("\x07")
        shell.expect_exact("Add? ")
        (workspace / "go").touch()
        for _ in range(600):
            assert shell.expect(["touch", pexpect.TIMEOUT], timeout=0.1) == 1
            if records(workspace, e.ApprovalAsked):
                break
        shell.send("y\r")
        shell.expect_exact("touch made")
        shell.expect([pexpect.TIMEOUT], timeout=1)
        shell.send("\r")
        shell.expect_exact(["waiting: y", "[y]es"])
        shell.send("n\r")
        shell.expect_exact("Ended.")
    assert not (workspace / "made").exists()
    assert [each.text for each in records(workspace, e.UserSaid)] == ["go", "y"]


@both
def test_ctrl_z_gives_the_shell_a_usable_terminal_and_fg_brings_the_draft_back(workspace, words):
    with Endpoint("Seen.") as endpoint, under_a_shell(endpoint, workspace, *words) as shell:
        shell.send("draft")
        shell.expect("d.*r.*a.*f.*t")
        shell.send("\x1a")
        shell.expect(r"(?s)\x1b\[\?2004l.*Stopped.*shell\$ ")
        assert shell.getecho()
        shell.sendline("fg")
        shell.expect_exact("draft")
        shell.send(" sent\r")
        shell.expect_exact("Seen.")
    assert [each.text for each in records(workspace, e.UserSaid)] == ["draft sent"]


def test_the_line_repl_folds_completes_attaches_and_searches(workspace, home):
    (workspace / "parser.py").write_text("x\n")
    (image := home / "a b.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(20))
    log = "".join(f"line {number}\n" for number in range(9))
    pasted, dropped = (f"\x1b[200~{text}\x1b[201~" for text in (log, f"'{image}'"))
    with (
        Endpoint("First.", "Second.") as endpoint,
        under_a_shell(endpoint, workspace, "--plain") as shell,
    ):
        shell.send(f"{pasted}\x7f{pasted}\x17{pasted}\x02Why:\x05{dropped}@prsr\t")
        shell.expect_exact("[Paste 1: 9 lines]")
        shell.expect_exact("er.py")
        shell.send("\r")
        shell.expect_exact("First.")
        shell.send("\x12WHY")
        shell.expect_exact("Paste 1")
        shell.send("\r\r")
        shell.expect_exact("Second.")
    first, second = records(workspace, e.UserSaid)
    assert first.text == second.text == f'Why:{log} @"{image}" @parser.py'
    assert [each.name for each in first.attachments] == [str(image), "parser.py"]
    assert "line 8" in (home / "data/history-plain").read_text()

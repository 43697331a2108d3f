"""A request from the command line, and the user's own programs, in a real pseudo-terminal."""

import base64
import os

import pexpect
import pytest

from skein_core import events as e
from skein_core.journal.reading import read_journal
from skein_runtime.store import sessions
from tests.command import SKEIN, flags
from tests.endpoint import Endpoint, call

pytestmark = pytest.mark.slow

WAIT = call("bash", command="until [ -e go ]; do sleep 0.02; done")
ASK = "!!test -t 0 && read -p 'Na''me? ' name && echo $name >go; echo wai''ting; sleep 60\r"


def spawn(endpoint, workspace, *words):
    env = os.environ | {"TERM": "xterm-256color", "PROMPT_TOOLKIT_NO_CPR": "1"}
    words = ["do the work", "--yes", *flags(endpoint, workspace), *words]
    return pexpect.spawn(SKEIN, words, env=env, encoding="utf-8", dimensions=(30, 120), timeout=60)


def records(workspace, kind):
    return [each for each in read_journal(sessions.last_in(workspace)) if isinstance(each, kind)]


@pytest.mark.parametrize("words", [[], ["--plain"]])
def test_a_program_has_the_keyboard_and_ctrl_c_while_the_unit_goes_on_unseen(workspace, words):
    with Endpoint(WAIT, lambda _: "Finished.") as endpoint:
        child = spawn(endpoint, workspace, *words)
        child.expect_exact("until [")
        child.send(ASK)
        child.expect_exact("Name? ")
        child.send("Ada\r")
        child.expect_exact("waiting")
        for _ in range(600):
            assert child.expect(["Finished", pexpect.TIMEOUT], timeout=0.1) == 1
            if records(workspace, e.UnitEnded):
                break
        child.sendintr()
        child.expect_exact("Finished.")
        child.send("/copy\r")
        child.expect_exact(f"\x1b]52;c;{base64.b64encode(b'Finished.').decode()}")
        child.send("/quit\r")
        child.expect(pexpect.EOF)
    assert child.wait() == 0 and (workspace / "go").read_text() == "Ada\n"
    assert [each.exit_code for each in records(workspace, e.UserRan)] == [130]
    assert [each.outcome for each in records(workspace, e.UnitEnded)] == ["unchecked"]


def test_the_output_of_a_quick_program_stays_until_enter(workspace):
    with Endpoint("Hello.") as endpoint:
        child = spawn(endpoint, workspace)
        child.expect_exact("Hello.")
        child.send("!!echo qui''ck; exit 4\r")
        child.expect(r"(?s)quick.*\[exit 4\] Enter goes back")
        child.send("\r")
        child.expect_exact("not recorded")
        child.send("\x11")
        child.expect(pexpect.EOF)
    assert [each.exit_code for each in records(workspace, e.UserRan)] == [4]


def test_the_line_repl_runs_a_command_beside_the_unit_and_gives_messages_back(workspace):
    with Endpoint(WAIT, lambda _: "Finished.") as endpoint:
        child = spawn(endpoint, workspace, "--plain")
        child.expect_exact("until [")
        for line, shown in [
            ("!echo mi''ne", "mine"),
            ("/queue Then test", "\x1b[?2004h"),
            ("/unqueue", "Taken back"),
            (" it", "\x1b[?2004h"),
            ("/queue", "waiting: Then test it"),
            ("/background", "Finished."),
        ]:
            child.send(f"{line}\r")
            child.expect_exact(shown)
        assert "mine" not in child.before
        child.send("/quit\r")
        child.expect(pexpect.EOF)
    assert [each.text for each in records(workspace, e.UserSaid)] == ["do the work", "Then test it"]

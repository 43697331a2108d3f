import threading

import pexpect
import pytest

from skein_cli.terminal.asking import TerminalUser
from skein_core.events import ApprovalAsked
from tests.command import SKEIN, flags, skein
from tests.endpoint import Endpoint, call

KEY = "sk-typed-0123456789"


@pytest.mark.slow
def test_a_new_user_logs_in_steers_approves_and_interrupts_on_a_terminal(
    workspace, home, monkeypatch
):
    monkeypatch.setenv("PROMPT_TOOLKIT_NO_CPR", "1")
    typed = threading.Event()
    steps = [
        call("revision", request="Touch x."),
        lambda _: typed.wait(60) and call("bash", command="touch x"),
        call("bash", command="sleep 60"),
    ]
    with Endpoint(*steps) as endpoint:
        terminal = pexpect.spawn(SKEIN, [str(workspace), "--plain"], encoding="utf-8", timeout=60)
        terminal.delaybeforesend = None
        for prompt, line in [
            ("Provider:", "Custom"),
            ("Base URL", f"{endpoint.url}/"),
            ("Key", KEY),
            ("Model", ""),
            (">", "Make x."),
        ]:
            terminal.expect_exact(prompt)
            if prompt == "Key":
                terminal.waitnoecho()
            assert KEY not in terminal.before
            terminal.send(f"{line}\r")
        terminal.expect_exact("Revision")
        terminal.send("Do it quickl")
        terminal.expect_exact("quickl")
        typed.set()
        terminal.expect_exact("Finish your line")
        terminal.send("y\r")
        terminal.expect_exact("[y]es")
        terminal.send("perhaps\r")
        terminal.expect_exact("no answer")
        terminal.expect_exact("[y]es")
        terminal.send("/tasks\r")
        terminal.expect_exact("working")
        terminal.expect_exact("[y]es")
        assert not (workspace / "x").exists()
        terminal.send("y\r")
        terminal.expect_exact("bash sleep 60")
        terminal.sendintr()
        terminal.expect_exact("/cancel gives it up")
        terminal.send("/quit\r")
        terminal.expect_exact("--resume")
        terminal.expect(pexpect.EOF)
    assert terminal.wait() == 0 and (workspace / "x").exists()
    assert "Do it quickly" in str(endpoint.requests[-1])
    assert "Make x." in (home / "data/history-plain").read_text()


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("rules", "shown", "answer"),
    [
        (("bash:ls",), "1 [y]es", "once"),
        (("bash:ls",), "2 [a]lways", "always"),
        (("bash:ls",), "3 [n]o", "no"),
        ((), "2 [n]o", "no"),
    ],
)
async def test_a_digit_picks_the_answer_that_it_stands_before(rules, shown, answer):
    lines = ["0", "4", f"{shown[0]} "]

    async def read(prompt):
        assert shown in prompt
        return lines.pop(0)

    answered = await TerminalUser(read).approve(ApprovalAsked("bash", "ls", "why", rules=rules))
    assert (answered.answer, lines) == (answer, [])


def test_the_effort_and_the_model_are_changed_apart_from_each_other(workspace):
    lines = ["Hi.", "/model other", "/effort HIGH", "/effort hard", "Hi.", "/model third", "Hi."]
    lines += ["/effort default", "Hi."]
    with Endpoint(lambda _: "Hello.") as endpoint:
        words = ["--plain", *flags(endpoint, workspace), "--reasoning-effort", "low"]
        result = skein(*words, input="\n".join(lines))
    asked = [(request["model"], request.get("reasoning_effort")) for request in endpoint.requests]
    assert asked == [("mock", "low"), ("other", "high"), ("third", "high"), ("third", None)]
    assert "hard is not a level of effort. Choose from none," in result.stdout + result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("yes", ["y\r", "1\r"])
def test_an_undo_of_a_commands_changes_asks_on_a_terminal_but_not_in_a_pipe(
    workspace, monkeypatch, yes
):
    monkeypatch.setenv("PROMPT_TOOLKIT_NO_CPR", "1")
    with Endpoint(call("bash", command="touch x"), "Made.") as endpoint:
        words = ["--plain", "--yes", *flags(endpoint, workspace)]
        skein(*words, input="Make x.\n/undo\n")
        assert not (workspace / "x").exists()
        skein(*words, "--continue", input="/redo\n")
        terminal = pexpect.spawn(SKEIN, [*words, "--continue"], encoding="utf-8", timeout=60)
        refusals = [(answer, "Nothing was") for answer in ("\r", "\x03", "2\r")]
        for answer, said in [*refusals, (yes, "Took back")]:
            terminal.expect_exact("\x1b[?2004h")  # the prompt has the keyboard
            assert (workspace / "x").exists()
            terminal.send("/undo\r")
            terminal.expect_exact("remove    ~ x")
            terminal.expect_exact("Undo task 1?")
            terminal.send(answer)
            terminal.expect_exact(said)
        terminal.send("/quit\r")
        terminal.expect(pexpect.EOF)
    assert terminal.wait() == 0 and not (workspace / "x").exists()

"""Approvals and the model's questions, on a terminal."""

import os
import sys
import termios
from collections.abc import Awaitable, Callable

import anyio

from skein_cli.terminal.progress import say, say_diff
from skein_core import events as e
from skein_runtime.shell.output import visible


class TerminalUser:
    """`read` shows a prompt and returns a line typed after that, or None if input has ended."""

    def __init__(self, read: Callable[[str], Awaitable[str | None]]) -> None:
        self._read = read

    async def approve(self, question: e.ApprovalAsked) -> e.ApprovalAnswered:
        from skein_runtime.dialogue.questions import by_number, parse_approval  # not at launch

        say(f"\nAllow {visible(question.tool)}? {visible(question.reason)}", True, bold=True)
        say(visible(question.subject), True, fg="cyan")
        if question.diff:
            say_diff(visible(question.diff), True)
        if question.rules:
            say(f"Always would allow: {visible(', '.join(question.rules))}", True, dim=True)
        choices = {"y": "[y]es, once", "a": "[a]lways", "n": "[n]o, or n REASON"}
        if not question.rules:
            del choices["a"]
        prompt = "; ".join(f"{number} {label}" for number, label in enumerate(choices.values(), 1))
        while (line := await self._read(f"{prompt}: ")) is not None:
            if answer := parse_approval(by_number(line, choices), question):
                return answer
            say("That is no answer. Type y, or n and then what to do instead.", True, dim=True)
        return e.ApprovalAnswered("nobody")

    async def answer(self, question: str) -> str | None:
        say(f"\n{question}", True, bold=True)
        return await self._read("Your answer: ")


async def read_line(prompt: str) -> str | None:
    """What was typed before the prompt is dropped, so that only a deliberate answer counts."""
    terminal = sys.stdin.fileno()
    try:
        termios.tcflush(terminal, termios.TCIFLUSH)
        print(prompt, end="", file=sys.stderr, flush=True)
        await anyio.wait_readable(terminal)
        line = os.read(terminal, 65536)
    except (OSError, termios.error):
        return None
    return line.decode(errors="replace").strip() if line.endswith(b"\n") else None

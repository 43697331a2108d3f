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
        from skein_runtime.dialogue.questions import parse_approval  # not needed at launch

        say(f"\nAllow {visible(question.tool)}? {visible(question.reason)}", True, bold=True)
        say(visible(question.subject), True, fg="cyan")
        if question.diff:
            say_diff(visible(question.diff), True)
        if question.rules:
            say(f"Always would allow: {visible(', '.join(question.rules))}", True, dim=True)
        always = "[a]lways; " if question.rules else ""
        while (line := await self._read(f"[y]es, once; {always}[n]o, then a reason: ")) is not None:
            if answer := parse_approval(line, question):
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

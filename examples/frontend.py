"""A whole frontend: it shows the work, asks for approvals and prints the receipt."""

import asyncio
import sys
import tempfile

from skein_core import events
from skein_runtime import Agent, Fragment, ScriptedModel, call


def show(text: str, end: str = "\n") -> None:
    """Spell out control characters, so that no model or command can steer the terminal."""
    print("".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text), end=end)


class Terminal:
    async def approve(self, question: events.ApprovalAsked) -> events.ApprovalAnswered:
        reply = await self.answer(f"{question.diff}Allow {question.tool} {question.subject}? [y/N]")
        return events.ApprovalAnswered("once" if str(reply).lower() in ("y", "yes") else "no")

    async def answer(self, question: str) -> str | None:
        show(question)
        return (await asyncio.to_thread(sys.stdin.readline)).strip() or None


def follow(item: object) -> None:
    match item:
        case Fragment(kind="text" | "output"):
            show(item.text, end="")
        case events.StateOpened():
            show(f"== {item.state}")
        case events.ActionStarted():
            show(f"-> {item.tool} {item.subject}")
        case events.ModelReplied() if item.text:
            show("")


# A real model goes here as in embed.py, and your own folder in place of the temporary one.
command = call("bash", command="echo hello | tee hello.txt")
model = ScriptedModel([command, "Finished."])

with tempfile.TemporaryDirectory() as folder, Agent(model, folder, user=Terminal()) as agent:
    agent.listen(follow)
    show(str(agent.run_sync("Put a greeting in hello.txt").receipt))

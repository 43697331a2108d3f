"""A whole frontend: messages, approvals, receipts, and slash commands such as /diff and /undo."""

import asyncio
import sys
import tempfile

from skein_core import events
from skein_core.display import Projection
from skein_runtime import (
    Agent,
    Dialogue,
    Fragment,
    ScriptedModel,
    SkeinError,
    call,
    plain,
    visible,
)


def show(text: str, end: str = "\n") -> None:
    """Without control characters, so that no model or command can steer the terminal."""
    print(plain(text), end=end, flush=True)


async def read_line() -> str:
    return await asyncio.to_thread(sys.stdin.readline)


class Terminal:
    """Shows the work, and answers the agent's questions."""

    def __init__(self) -> None:
        self.projection = Projection()

    async def approve(self, question: events.ApprovalAsked) -> events.ApprovalAnswered:
        asked = visible(f"{question.diff}Allow {question.tool} {question.subject}? [y/N]")
        reply = await self.answer(asked)
        return events.ApprovalAnswered("once" if str(reply).lower() in ("y", "yes") else "no")

    async def answer(self, question: str) -> str | None:
        show(question)
        return (await read_line()).strip() or None

    def follow(self, news: object) -> None:
        if isinstance(news, Fragment) and news.kind != "reasoning":
            show(news.text, end="")
        for item in self.projection.add(news) if isinstance(news, events.Event) else ():
            match item.kind:
                case "reply" if item.text:
                    show("")
                case "started":
                    show(f"-> {item.label} {item.subject}")
                case "note" if item.variant in ("warning", "undo"):
                    show(item.text)
                case "report" if item.receipt:
                    show(str(item.receipt))


async def converse(agent: Agent, terminal: Terminal) -> None:
    dialogue = Dialogue(agent)
    agent.listen(terminal.follow)
    show("Ask for a greeting, and then try /diff, /undo or /help.")
    while line := await read_line():
        try:
            response = await dialogue.enter(line.strip())
        except SkeinError as error:
            show(str(error))
            continue
        if response.text:
            show(response.text)
        if response.then == "work":
            await agent.run()
        elif response.then == "redraw":  # it may be another session now
            terminal.projection = Projection(agent.state)
        elif response.then == "quit":
            return


# A real model goes here as in embed.py, and your own folder in place of the temporary one.
model = ScriptedModel([call("bash", command="echo hello | tee hello.txt"), "Finished."])
terminal = Terminal()

with tempfile.TemporaryDirectory() as folder, Agent(model, folder, user=terminal) as agent:
    asyncio.run(converse(agent, terminal))

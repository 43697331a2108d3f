"""A seat in front of the interface: keys go in, and the screen is read as text."""

from contextlib import asynccontextmanager

import anyio
from textual import events

from skein_cli.commands.interactive import wired
from skein_cli.wiring import Options
from skein_core import events as e
from skein_runtime import Agent, ScriptedModel
from skein_tui.app import Skein


class Seat:
    def __init__(self, pilot):
        self.pilot, self.app, self.agent = pilot, pilot.app, pilot.app.agent

    def type(self, text):
        """All at once, as a terminal would. The pilot waits after each key."""
        for character in text:
            key = {"\n": "enter", "\t": "tab", " ": "space"}.get(character, character)
            self.app.post_message(events.Key(key, character))

    async def press(self, *keys):
        await self.pilot.press(*keys)

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    async def until(self, holds):
        with anyio.move_on_after(20):
            while not holds():
                await anyio.sleep(0.02)
        assert holds(), self.screen

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.screen for text in texts))

    async def rests(self):
        talk = self.app.talk
        await self.until(lambda: not (talk.working or talk.command or self.app._stale))

    def where(self, text):
        lines = enumerate(self.screen.split("\n"))
        return next((line.index(text), y) for y, line in lines if text in line)

    def records(self, kind):
        return [record for record in self.agent.records if isinstance(record, kind)]

    @property
    def answers(self):
        return [(each.answer, each.reason) for each in self.records(e.ApprovalAnswered)]


@asynccontextmanager
async def seated(agent, options=None, size=(120, 40), message=None):
    app = Skein(*wired(agent, options or Options()), message)
    async with agent, app.run_test(size=size) as pilot:
        yield Seat(pilot)


def scripted(workspace, *steps, size=(120, 40), op=None, message=None, **settings):
    agent = Agent(ScriptedModel(steps), workspace, **settings)
    return seated(agent, Options(op=op), size, message)

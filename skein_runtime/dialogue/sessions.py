"""/new, /clear, /fork, /rename and /quit."""

from msgspec.structs import replace

from skein_core import events as e
from skein_runtime.agent import Agent
from skein_runtime.configuration import record_choices
from skein_runtime.dialogue import controls
from skein_runtime.dialogue.slash import Dialogue, Response
from skein_runtime.errors import SkeinError
from skein_runtime.shell.output import plain

LONGEST_NAME = 60  # characters, as many as a list of sessions shows


async def new(dialogue: Dialogue, _: str) -> Response:
    dialogue.agent.switch(None)
    return Response("This is a new session.", "redraw")


async def clear(dialogue: Dialogue, _: str) -> Response:
    await controls.give_up(dialogue.agent)
    dialogue.agent.engine.append(e.Cleared())
    return Response("The model has forgotten the dialogue. The journal keeps it.", "redraw")


async def fork(dialogue: Dialogue, name: str) -> Response:
    agent, name = dialogue.agent, _as_name(name)
    original = agent.session
    go_over(agent, await agent.fork(), name)
    text = f"This is session {agent.session}, a fork on the same files."
    return Response(f"{text} /resume {original} goes back to the original.", "redraw")


async def rename(dialogue: Dialogue, name: str) -> Response:
    agent = dialogue.agent
    if not (name := _as_name(name)):
        raise SkeinError("Usage: /rename NAME")
    record_name(agent, name)
    return Response(f"The session is now called: {agent.state.config.name}")


async def leave(dialogue: Dialogue, _: str) -> Response:
    return Response(then="quit")


def go_over(agent: Agent, session: str, name: str) -> None:
    """Go on in a fork, with the user's present choices and the messages that are still unread."""
    engine = agent.engine
    check, model = engine.choices.check, engine.choices.model_name
    waiting, queued = [*engine.waiting], engine.queued
    engine.waiting.clear()
    agent.switch(session)
    engine.choices.check, engine.choices.model_name = check, model
    engine.waiting.extend(waiting)
    engine.queued.replace(queued.messages)
    queued.replace(())
    record_choices(engine)
    record_name(agent, name)


def record_name(agent: Agent, name: str) -> None:
    if name != agent.state.config.name:
        agent.engine.append(replace(agent.state.config, name=name))


def _as_name(text: str) -> str:
    name = " ".join(plain(text).split())
    if len(name) > LONGEST_NAME:
        raise SkeinError(f"A name has at most {LONGEST_NAME} characters, and that has {len(name)}.")
    if name.lower() == "last":
        raise SkeinError("`last` always means the latest session. Choose another name.")
    return name

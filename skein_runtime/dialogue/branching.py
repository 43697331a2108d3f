"""/fork and /rename."""

from msgspec.structs import replace

from skein_runtime.agent import Agent
from skein_runtime.configuration import record_choices
from skein_runtime.dialogue.slash import Dialogue, Response
from skein_runtime.errors import SkeinError
from skein_runtime.shell.output import plain

LONGEST_NAME = 60  # characters, as many as a list of sessions shows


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


def go_over(agent: Agent, session: str, name: str) -> None:
    """Go on in a fork, with the user's present choices and the messages that are still unread."""
    check, model, waiting, queued = (
        agent.engine.choices.check,
        agent.engine.choices.model_name,
        [*agent.engine.waiting],
        agent.engine.queued,
    )
    agent.engine.waiting.clear()
    agent.switch(session)
    agent.engine.choices.check, agent.engine.choices.model_name = check, model
    agent.engine.waiting.extend(waiting)
    agent.engine.queued.replace(queued.messages)
    queued.replace(())
    record_choices(agent.engine)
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

"""/queue and /unqueue."""

from skein_core.clips import one_line
from skein_runtime.agent import Agent
from skein_runtime.dialogue.slash import Dialogue, Response, is_message
from skein_runtime.errors import SkeinError
from skein_runtime.inbox import check_message
from skein_runtime.store.queue import Queued


def unread(agent: Agent) -> list[str]:
    """A line for each message that no unit has read, in the order in which they will be."""
    engine = agent.engine
    waiting = [f"waiting: {one_line(said.text, 200)}" for said in engine.waiting]
    return waiting + [f"queued: {one_line(later.text, 200)}" for later in engine.queued.messages]


async def queue(dialogue: Dialogue, text: str) -> Response:
    agent, engine = dialogue.agent, dialogue.agent.engine
    if not text:
        return Response("\n".join(unread(agent)) or "No message waits. /queue MESSAGE adds one.")
    if not (is_message(text) or text.split()[0][1:].lower() in engine.extensions.commands()):
        raise SkeinError("Only a message can be queued, and that is a command.")
    if not (agent.working or engine.unfinished or engine.waiting):
        return await dialogue.enter(text)
    check_message(text, dialogue.operation)
    engine.queued.replace([*engine.queued.messages, Queued(text, dialogue.operation)])
    return Response()


async def unqueue(dialogue: Dialogue, _: str) -> Response:
    if (text := dialogue.agent.intake.take_back()) is None:
        raise SkeinError("No message waits. One that the model has read cannot be taken back.")
    return Response(f"Taken back: {one_line(text, 200)}", draft=text)

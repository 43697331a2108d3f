"""The commands that start, pause and end work."""

from skein_runtime.dialogue import controls
from skein_runtime.dialogue.slash import Dialogue, Response, send
from skein_runtime.errors import SkeinError


async def verify(dialogue: Dialogue, _: str) -> Response:
    dialogue.agent.verify()
    return Response(then="work")


async def plan(dialogue: Dialogue, request: str) -> Response:
    if request:
        return send(dialogue.agent, request, "plan")
    return Response(controls.checklist(controls.current_plan(dialogue.agent)))


async def execute(dialogue: Dialogue, _: str) -> Response:
    await controls.start_plan(dialogue.agent)
    return Response(then="work")


async def rework(dialogue: Dialogue, correction: str) -> Response:
    controls.rework(dialogue.agent, correction)
    return Response(then="work")


async def pause(dialogue: Dialogue, _: str) -> Response:
    if not dialogue.agent.working:
        raise SkeinError("No task is running.")
    dialogue.agent.interrupt()
    return Response()


async def resume(dialogue: Dialogue, session: str) -> Response:
    agent, engine = dialogue.agent, dialogue.agent.engine
    if session:
        agent.switch(session)
        return Response(f"This is session {agent.session}.", "redraw")
    if not (engine.unfinished or engine.waiting or engine.queued):
        raise SkeinError("No task was cut short. /resume SESSION opens another session.")
    return Response(then="work")


async def cancel(dialogue: Dialogue, _: str) -> Response:
    if not (dialogue.agent.engine.unfinished or dialogue.agent.working):
        raise SkeinError("There is no task to give up.")
    await controls.give_up(dialogue.agent)
    return Response()

"""/model, /effort, /check and /init: what the work is done with, and checked by."""

from skein_core import events as e
from skein_runtime.config.settings import EFFORTS
from skein_runtime.configuration import record_choices
from skein_runtime.dialogue import controls
from skein_runtime.dialogue.slash import Dialogue, Response
from skein_runtime.errors import SkeinError


async def model(dialogue: Dialogue, name: str) -> Response:
    agent = dialogue.agent
    if name:
        if not dialogue.model_named:
            raise SkeinError("The model cannot be changed here.")
        await controls.change_model(agent, dialogue.model_named(name))
        agent.engine.choices.model_name = name
        record_choices(agent.engine)
    info = await agent.model.info()
    return Response(f"The model is {info.name}, from {info.provider}.")


async def effort(dialogue: Dialogue, level: str) -> Response:
    if (efforts := dialogue.efforts) is None:
        raise SkeinError("This model has no reasoning effort to set.")
    if level:
        if level.lower() not in EFFORTS:
            raise SkeinError(f"{level} is not a level of effort. Choose from {', '.join(EFFORTS)}.")
        await controls.change_model(dialogue.agent, efforts.model_with_effort(level.lower()))
    return Response(f"The reasoning effort is {efforts.effort() or 'left to the provider'}.")


async def check(dialogue: Dialogue, command: str) -> Response:
    engine = dialogue.agent.engine
    if command.lower() == "off":
        engine.choices.check, engine.choices.uses_default_check = None, False
        if (unit := engine.unfinished) and unit.check and unit.check.by == "user":
            engine.append(e.CheckChosen(None))
    elif command:
        engine.choices.check = command
    if command:
        record_choices(engine)
    current = engine.current_check
    return Response(f"The check is: {current}" if current else "You have set no check.")


async def init(dialogue: Dialogue, _: str) -> Response:
    from skein_runtime.project.proposal import write_proposal  # /model does without it

    proposal, outcome = write_proposal(dialogue.agent.root)
    asks = "send a message: Skein will ask whether to trust it"
    then = asks if dialogue.agent.user else "run `skein trust`"
    return Response("\n".join([proposal.text, *proposal.notes, f"{outcome}, then {then}."]))

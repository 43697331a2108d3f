"""A model that follows a script, for testing tools and frontends with no provider."""

import json
from collections.abc import Callable, Iterable

import anyio

from skein_core.events import Call, ModelReplied
from skein_core.tape.messages import Tape
from skein_runtime.live import Emit, Fragment
from skein_runtime.model import ModelError, ModelInfo

Reply = str | Call | list[str | Call] | ModelReplied


def call(name: str, /, **arguments: object) -> Call:
    return Call(name, json.dumps(arguments))


class ScriptedModel:
    """Each step is one reply: text, a `call`, a list of those, or a function from tape to reply.

    `tapes` holds what it was shown. When the script runs out, the unit is `stopped`.
    """

    def __init__(
        self, steps: Iterable[Reply | Callable[[Tape], Reply]], *, window: int = 128_000
    ) -> None:
        self.tapes: list[Tape] = []
        self._steps = iter(steps)
        self._window = window

    async def info(self) -> ModelInfo:
        return ModelInfo("scripted", "scripted", self._window, sees_images=True)

    async def reply(self, tape: Tape, emit: Emit) -> ModelReplied:
        await anyio.lowlevel.checkpoint()
        self.tapes.append(tape)
        step = next(self._steps, None)
        if step is None:
            raise ModelError("unavailable", "The scripted model has no reply left.")
        reply = step(tape) if callable(step) else step
        if not isinstance(reply, ModelReplied):
            parts = reply if isinstance(reply, list) else [reply]
            text = "".join(part for part in parts if isinstance(part, str))
            calls = tuple(part for part in parts if isinstance(part, Call))
            reply = ModelReplied(text, calls, cost=0.0)
        emit(Fragment("text", reply.text))
        return reply

    async def aclose(self) -> None:
        pass

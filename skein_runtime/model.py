"""What the engine needs from whatever answers as the model."""

from typing import Protocol, runtime_checkable

from attrs import field, frozen

from skein_core.events import Cause, Failure, ModelReplied
from skein_core.tape.messages import Tape
from skein_runtime.errors import SkeinError
from skein_runtime.live import Emit


@frozen
class ModelInfo:
    provider: str
    name: str
    window: int = 128_000  # input tokens; an overflow error corrects a guess that is too high
    sees_images: bool = False
    key: str | None = field(default=None, repr=False)  # to be masked, and kept from commands
    warning: str = ""  # for the user, such as a window that is too small, with its cure
    window_is_assumed: bool = False


class ModelError(Exception):
    """A call failed for good, after any retries. The message is one line: the cause and the cure.

    The engine answers `overflow` by evicting turns, `rejected` by leaving out what `cause` points
    to, and `unavailable` and `refusal` (the model declines) by stopping the unit.
    """

    def __init__(
        self,
        kind: Failure,
        message: str,
        window: int | None = None,
        cause: Cause = "",
        tool: str = "",
    ) -> None:
        super().__init__(message)
        self.kind: Failure = kind
        self.window = window
        self.cause: Cause = cause
        self.tool = tool  # the one whose schema was refused
        self.unused: ModelReplied | None = None  # a reply that was paid for all the same


@runtime_checkable
class Model(Protocol):
    async def info(self) -> ModelInfo: ...

    async def reply(self, tape: Tape, emit: Emit) -> ModelReplied:
        """The whole reply, or `ModelError`. The engine adds the tape's digest, model and time."""

    async def aclose(self) -> None:
        """Let go of connections. A later call may open new ones, on another event loop."""


@frozen
class NoModel:
    """For a session that is open with no provider: before login, or to undo its changes."""

    why: str = "No model is chosen."

    async def info(self) -> ModelInfo:
        raise SkeinError(self.why)

    async def reply(self, tape: Tape, emit: Emit) -> ModelReplied:
        raise ModelError("unavailable", self.why)

    async def aclose(self) -> None:
        pass

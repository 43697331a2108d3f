"""What frontends may show while an effect is under way. None of it reaches the journal."""

from collections.abc import Callable
from typing import Literal

from attrs import frozen


@frozen
class Fragment:
    """The next piece of a reply, of the reasoning before it, or of a command's output."""

    kind: Literal["text", "reasoning", "output"]
    text: str


@frozen
class Retrying:
    """The call failed, and starts over after a wait. Its fragments so far are void."""

    reason: str
    seconds: float
    attempt: int
    attempts: int


Live = Fragment | Retrying
Emit = Callable[[Live], None]

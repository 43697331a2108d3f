"""The rules for a user's message: whether it is taken, and what it does to an unfinished unit."""

from typing import Literal

from attrs import frozen

from skein_core.events import UserSaid
from skein_core.reducer import SESSION_AGENT
from skein_core.state import Unit
from skein_core.transitions import CHECK_AGAIN, OPERATIONS, STATES
from skein_runtime.errors import SkeinError

MAX_MESSAGE = 2_000_000  # characters
CHOICES = tuple(name for name in OPERATIONS if name not in (SESSION_AGENT, CHECK_AGAIN))
Impact = Literal[
    "replaces",  # the unit is given up, and the message starts new work
    "pauses",  # the session agent answers, and the unit waits until the model goes on with it
    "steers",  # the unit goes on, and reads the message at its next turn
]


@frozen
class Queued:
    """A message for after the unit. The files that it mentions are read only when it is sent."""

    text: str
    operation: str | None


def check_message(text: str, operation: str | None) -> None:
    if not text.strip():
        raise SkeinError("The request is empty. Say what Skein should do.")
    if len(text) > MAX_MESSAGE:
        raise SkeinError(
            f"The request is over {MAX_MESSAGE:,} characters. Put it in a file, and name that."
        )
    if operation not in (None, *CHOICES):
        raise SkeinError(f"There is no operation {operation!r}. Use {', '.join(CHOICES)}.")


def impact(message: UserSaid, unit: Unit, answers_first: bool) -> Impact:
    """`answers_first` holds in a dialogue that is not strict, where a message may be a question."""
    if message.operation:
        return "replaces"
    return "pauses" if answers_first and not unit.is_session_agent else "steers"


def operation_for(unit: Unit | None, option: str | None, *, in_dialogue: bool) -> str | None:
    """The operation that `--op` gives a message. With None, it does not replace the unit."""
    if unit is None or not unit.resumable:
        return option
    same_kind = not unit.is_session_agent and unit.operation == option
    return None if in_dialogue or same_kind else option


def can_be_steered(unit: Unit | None) -> bool:
    """A unit that only has its report left cannot act on a message, so the next one gets it."""
    return not (unit and unit.visit) or bool(STATES[unit.visit.state].tools)

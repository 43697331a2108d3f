"""The rules for a user's message: whether it is taken, and what it does to an unfinished unit."""

from typing import Literal

from skein_core import advice, prompts
from skein_core.events import Attempts, UserSaid
from skein_core.reducer import ATTEMPTS, SESSION_AGENT
from skein_core.rules.attempt_steps import latest_ranking
from skein_core.state import State, Unit
from skein_core.transitions import CHECK_AGAIN, DELEGATED, OPERATIONS, STATES
from skein_runtime.attachments.contents import MAX_MESSAGE as MAX_MESSAGE
from skein_runtime.errors import SkeinError

MAX_ATTEMPTS = 16
_THE_ENGINES = (SESSION_AGENT, CHECK_AGAIN, ATTEMPTS, DELEGATED)
CHOICES = tuple(name for name in OPERATIONS if name not in _THE_ENGINES)
Impact = Literal[
    "replaces",  # the unit is given up, and the message starts new work
    "pauses",  # the session agent answers, and the unit waits until the model goes on with it
    "steers",  # the unit goes on, and reads the message at its next turn
]


def check_message(text: str, operation: str | None) -> None:
    if not text.strip():
        raise SkeinError("The request is empty. Say what Skein should do.")
    if len(text) > MAX_MESSAGE:
        raise SkeinError(
            f"The request is over {MAX_MESSAGE:,} characters. Put it in a file, and name that."
        )
    if operation not in (None, *CHOICES):
        raise SkeinError(f"There is no operation {operation!r}. Use {', '.join(CHOICES)}.")


def checked_attempts(wanted: int | Attempts) -> Attempts:
    attempts = wanted if isinstance(wanted, Attempts) else Attempts(wanted)
    if type(attempts.count) is not int or not 1 <= attempts.count <= MAX_ATTEMPTS:
        raise SkeinError(f"Skein makes 1 to {MAX_ATTEMPTS} attempts, and not {attempts.count!r}.")
    return attempts


def choice_of(state: State, attempt: int) -> UserSaid:
    unit = state.unit
    unfinished = unit and (unit.resumable or not unit.ended)
    if unit and unfinished and not unit.ranked and any(said.attempts for said in unit.origin.said):
        raise SkeinError(f"None can be chosen until all attempts have ended: {advice.CONTINUE}.")
    if not (ranked := latest_ranking(state)):
        raise SkeinError("There is no attempt to choose: this session has ranked none.")
    if attempt not in (numbers := sorted(each.number for each in ranked.attempts)):
        raise SkeinError(f"There is no attempt {attempt!r}. Choose {', '.join(map(str, numbers))}.")
    chosen = next(each for each in ranked.attempts if each.number == attempt)
    if chosen.unreadable:
        raise SkeinError(f"Attempt {attempt} cannot be applied. {chosen.unreadable}")
    if not chosen.changed:
        raise SkeinError(f"Attempt {attempt} changed no file that can be applied.")
    return UserSaid(prompts.APPLY_ATTEMPT.format(number=attempt), choice=attempt)


def impact(message: UserSaid, unit: Unit, answers_first: bool) -> Impact:
    """`answers_first` holds in a dialogue that is not strict, where a message may be a question."""
    if message.operation or message.attempts or message.choice:
        return "replaces"
    if OPERATIONS[unit.operation].by_children:  # it has no model of its own to read a message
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

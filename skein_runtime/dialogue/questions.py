"""What the frontends share when they ask the user something."""

from collections.abc import Iterable, Mapping
from typing import Protocol

from skein_core.events import ApprovalAnswered, ApprovalAsked


def parse_approval(line: str, question: ApprovalAsked) -> ApprovalAnswered | None:
    """None if the line is no answer. Only a refusal may have more words: they are its reason."""
    word, _, reason = line.strip().partition(" ")
    match word.lower().rstrip(",.:"):
        case "y" | "yes" | "once" if not reason:
            return ApprovalAnswered("once")
        case "a" | "always" if question.rules and not reason:
            return ApprovalAnswered("always")
        case "n" | "no":
            return ApprovalAnswered("no", reason.strip())
    return None


def by_number(line: str, answers: Iterable[str]) -> str:
    """The answer that has this number, counted from 1. Any other line stays as it is."""
    return {str(number): key for number, key in enumerate(answers, 1)}.get(line.strip(), line)


def is_yes(line: str) -> bool:
    return line.strip().lower() in ("y", "yes")


class Form(Protocol):
    """How a frontend shows the steps of a login. Its methods block until the user has answered."""

    shows_printed_text: bool  # the sign-in to a subscription prints its code

    def say(self, text: str) -> None: ...

    def ask(self, question: str, options: Mapping[str, str], default: str | None) -> str:
        """What was typed, or the key of the option that was picked. The values are the labels."""

    def ask_secret(self, question: str) -> str: ...

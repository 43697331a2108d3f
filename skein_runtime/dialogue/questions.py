"""What the frontends share when they ask the user something."""

import re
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


def who_asks(text: str) -> tuple[str, str]:
    """The child's name that starts a question or an approval's reason, if any, and the rest."""
    named = re.match(r"(Attempt [0-9]+|Reader [0-9a-f]+): ", text)
    return (named[1], text[named.end() :]) if named else ("", text)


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

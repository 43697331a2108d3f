"""A list of messages that only grows, in an order that every provider and chat template takes.

Roles alternate, each call is followed by its result, and what was sent once never changes.
"""

import copy
from typing import Literal

from attrs import frozen
from msgspec.structs import replace

from skein_core.events import Image
from skein_core.tape.messages import Message
from skein_core.tape.words import Words


@frozen
class Entry:
    """Something to put on the tape. A note is any text that neither user nor model wrote."""

    kind: Literal["words", "note", "answer"]
    text: str
    images: tuple[Image, ...] = ()


class Draft:
    def __init__(self, words: Words, system: str) -> None:
        self._words = words
        self._fresh = [Message("system", system)]  # not sent yet, so notes can still join the last
        self._role = "system"  # of the last message, sent or not
        self._spoken = False  # the last message holds words of the user's
        self._waiting: list[str] = []  # ids of the calls whose results are still to come
        self._held: list[Entry] = []  # nothing else may stand between a call and its result

    def __len__(self) -> int:
        """How many messages have not been sent."""
        return len(self._fresh)

    @property
    def waits(self) -> bool:
        return bool(self._waiting)

    def add(self, entry: Entry) -> None:
        if self._waiting:
            self._held.append(entry)
        elif entry.kind == "answer":
            self.reply(Message("assistant", entry.text))
        elif self._joins(entry):
            last, text = self._fresh[-1], entry.text
            if entry.kind == "words":  # or they would seem to be a part of the output above them
                text = f"{self._words.engine(self._words.say('user.said'))}\n{text}"
            text, images = f"{last.text}\n\n{text}", last.images + entry.images
            self._fresh[-1] = replace(last, text=text, images=images)
            self._spoken |= entry.kind == "words"
        else:
            if self._role in ("user", "tool"):
                self._append(Message("assistant", self._words.say("bridge")))
            self._append(Message("user", entry.text, images=entry.images))
            self._spoken = entry.kind == "words"

    def reply(self, message: Message) -> None:
        self._finish()
        self._append(message)
        self._waiting = [call.id for call in message.calls]

    def result(self, text: str) -> None:
        self._append(Message("tool", text, call_id=self._waiting.pop(0)))
        if not self._waiting:
            held, self._held = self._held, []
            for entry in held:
                self.add(entry)

    def send(self) -> list[Message]:
        """The messages since the last request. From now on they stay as they are."""
        self._finish()
        sent, self._fresh = self._fresh, []
        return sent

    def preview(self) -> list[Message]:
        """What `send` would give."""
        twin = copy.copy(self)
        twin._fresh, twin._waiting, twin._held = [*self._fresh], [*self._waiting], [*self._held]
        return twin.send()

    def _finish(self) -> None:
        """Make it the model's turn."""
        while self._waiting:
            self.result(self._words.say("unanswered"))
        if self._role in ("assistant", "system"):
            self.add(Entry("note", self._words.engine(self._words.say("go_on"))))

    def _joins(self, entry: Entry) -> bool:
        if not self._fresh:
            return False
        if self._role == "tool":  # the chat format has no images in results
            return entry.kind == "note" and not entry.images
        return self._role == "user" and not (self._spoken and entry.kind == "words")

    def _append(self, message: Message) -> None:
        self._fresh.append(message)
        self._role = message.role

"""The keys that queue a message, take one back, send a command to the background and rewind."""

import time
from collections.abc import Callable

from rich.text import Text

from skein_runtime import SkeinError
from skein_runtime.dialogue import controls
from skein_runtime.dialogue.queueing import unread
from skein_runtime.dialogue.slash import is_message
from skein_tui.conversation import Conversation
from skein_tui.entries import styled
from skein_tui.prompt import Prompt
from skein_tui.question import Question

SECOND_ESCAPE = 1.0  # seconds within which it counts
UNREAD_ROWS = 4


class SteeringKeys:
    def __init__(
        self, talk: Conversation, prompt: Prompt, question: Question, hint: Callable[[str], None]
    ) -> None:
        self._talk, self._prompt, self._question, self._hint = talk, prompt, question, hint
        self._agent = talk.agent
        self._escaped = -SECOND_ESCAPE

    def queue(self) -> bool:
        """Whether there was a draft to keep for after the unit."""
        if not self._can_queue:
            return False
        line = self._prompt.whole_text.strip()
        self._prompt.put_away()
        self._talk.send(f"/queue {line}")
        return True

    def take_back(self) -> bool:
        """Whether a waiting message went back into the empty input."""
        if (
            not self._is_typing
            or self._prompt.text
            or (text := self._agent.intake.take_back()) is None
        ):
            return False
        self._prompt.put(text)
        self._hint("Taken back. Enter sends it again.")
        return True

    def to_background(self) -> None:
        try:
            self._hint(controls.send_to_background(self._agent))
        except SkeinError as error:
            self._hint(str(error))

    def escape(self) -> None:
        """Call it before the key has its usual effect: an Esc that interrupts does not count."""
        before, self._escaped = self._escaped, -SECOND_ESCAPE
        if self._talk.working or self._talk.command or self._prompt.text or not self._is_typing:
            return
        if time.monotonic() - before < SECOND_ESCAPE:
            self._hint("")
            self._talk.send("/rewind")
        elif self._talk.story.calls or self._talk.story.children.calls:
            self._escaped = time.monotonic()
            self._hint("Esc again rewinds")

    def unread(self) -> Text:
        """The rows above the activity."""
        rows = unread(self._agent)
        if len(rows) > UNREAD_ROWS:
            rows = [f"{len(rows) - UNREAD_ROWS + 1} more messages wait", *rows[1 - UNREAD_ROWS :]]
        return styled(("".join(f"{row}\n" for row in rows), "italic"))

    def advice(self) -> str:
        """The one key that is most likely to be wanted while work is under way."""
        if self._can_queue:
            return " · Tab queues"
        if self._agent.engine.queued or self._agent.engine.waiting:
            return " · ↑ takes back"
        return " · Ctrl-B background" if self._agent.engine.workspace.shell.can_detach else ""

    @property
    def _is_typing(self) -> bool:
        return self._prompt.has_focus and not (self._prompt.searching or self._question.pending)

    @property
    def _can_queue(self) -> bool:
        line = self._prompt.text.strip()
        return bool(self._talk.working and self._is_typing and line and is_message(line))

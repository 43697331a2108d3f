"""What frontends may show while an effect is under way. None of it reaches the journal."""

from collections.abc import Callable
from typing import Literal

from attrs import evolve, frozen

from skein_runtime.store.secrets import Secrets

Kind = Literal["text", "reasoning", "output"]
ASKING, TRYING_AGAIN = "waits for your answer", "trying again"  # what a child may be doing


@frozen
class Fragment:
    """The next piece of a reply, of the reasoning before it, or of a command's output."""

    kind: Kind
    text: str


@frozen
class Waiting(Fragment):
    """A line that says how long the model has sent nothing. It can be shown as any fragment."""


@frozen
class Saving(Waiting):
    """A line that says how far a slow checkpoint has come."""


@frozen
class ChildAtWork(Waiting):
    """A line that says what a child is doing, and its parts."""

    session: str  # as in its `child_started` record
    state: str
    doing: str


@frozen
class Retrying:
    """The call failed, and starts over after a wait. Its fragments so far are void."""

    reason: str
    seconds: float
    attempt: int
    attempts: int


Live = Fragment | Retrying
Emit = Callable[[Live], None]


class Masked:
    """Passes live items on with keys masked, also where a key is split over fragments."""

    def __init__(self, secrets: Secrets, tell: Emit) -> None:
        self._secrets, self._tell = secrets, tell
        self._held: dict[Kind, str] = {}

    def emit(self, live: Live) -> None:
        if isinstance(live, Retrying):
            self._held.clear()
            return self._tell(evolve(live, reason=self._secrets.mask(live.reason)))
        if isinstance(live, Waiting):
            return self._tell(live)
        text, self._held[live.kind] = self._secrets.split(self._held.get(live.kind, "") + live.text)
        if text:
            self._tell(Fragment(live.kind, text))

    def show(self, output: str) -> None:
        self.emit(Fragment("output", output))

    def saving(self, line: str) -> None:
        self.emit(Saving("output", line))

    def flush(self) -> None:
        while self._held:
            kind, text = self._held.popitem()
            if text:
                self._tell(Fragment(kind, text))

"""What every transport's reader of a stream has in common."""

from abc import ABC, abstractmethod

from skein_core.events import ModelReplied
from skein_core.tape.messages import Json
from skein_runtime.live import Emit, Fragment, Kind

# The fields of `ModelReplied.reasoning` in which a transport keeps a reply as its API gave it.
ANTHROPIC_BLOCKS = "anthropic_blocks"
RESPONSES_ITEMS = "responses_items"


class ReplyReader(ABC):
    """Takes the events of one attempt, shows their text as it comes, and makes the reply."""

    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self.pieces = 0  # grows with the reply, but not with keep-alive signals
        self.finish: str | None = None  # why the model stopped, in the provider's own word
        self.explanation = ""  # of a refusal

    @abstractmethod
    def add(self, event: object) -> None:
        """Raises ProviderError for an error in the stream, and Transient if it is unreadable."""

    @abstractmethod
    def reply(self) -> ModelReplied:
        """Called once `finish` is set. A cost is as the stream named it, in whatever currency."""

    def show(self, kind: Kind, text: str) -> None:
        if text:
            self.pieces += 1
            self._emit(Fragment(kind, text))


def of_type(kind: str, parts: list[Json]) -> list[Json]:
    return [part for part in parts if part.get("type") == kind]


def reasoning_fields(thoughts: list[str], field: str, parts: list[Json]) -> Json | None:
    """The thoughts as text for the user, and under `field` the reply as its API gave it."""
    fields = {"reasoning_content": "\n\n".join(filter(None, thoughts)), field: parts}
    return {name: value for name, value in fields.items() if value} or None

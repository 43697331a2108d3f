"""What every transport's reader of a stream has in common."""

from abc import ABC, abstractmethod

from skein_core.events import ModelReplied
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

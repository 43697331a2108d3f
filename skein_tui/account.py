"""What the interface is handed in place of any knowledge of providers."""

from collections.abc import Awaitable, Callable

from attrs import frozen

from skein_runtime import Model
from skein_runtime.dialogue.questions import Form


@frozen
class Account:
    """The callables raise `SkeinError` or `ModelError`, with the cause and the cure."""

    models: Callable[[], Awaitable[list[str]]]  # of the provider in use
    log_in: Callable[[Form], Model]  # it blocks, so call it in a thread

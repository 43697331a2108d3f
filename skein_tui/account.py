"""What the interface is handed in place of any knowledge of providers."""

from collections.abc import Awaitable, Callable

from attrs import field, frozen

from skein_runtime import Model


@frozen
class Provider:
    id: str
    label: str
    needs_url: bool
    takes_key: bool
    key_page: str | None
    default_model: str | None


@frozen
class Login:
    provider: str
    url: str | None = None
    key: str | None = field(default=None, repr=False)
    model: str | None = None


@frozen
class Account:
    """The callables raise `SkeinError` or `ModelError`, with the cause and the cure."""

    providers: tuple[Provider, ...]
    models: Callable[[Login | None], Awaitable[list[str]]]  # None: the provider in use
    log_in: Callable[[Login], Model]

"""The diagnostic log: JSON lines in a file beside the journal, never on the screen."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from skein_runtime.store.secrets import Secrets


class LogFile:
    def __init__(self, path: Path, secrets: Secrets, verbose: bool) -> None:
        self._path, self._secrets, self.verbose = path, secrets, verbose

    @contextmanager
    def in_use(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    @functools.cached_property
    def logger(self) -> Any:
        import structlog  # slow to import, and nothing is logged before the first request

        processors = structlog.processors
        steps: list[Any] = [
            processors.add_log_level,
            processors.TimeStamper("iso"),
            processors.format_exc_info,
            processors.JSONRenderer(),
        ]
        return structlog.BoundLogger(self, steps, {})

    def info(self, line: str) -> None:
        """structlog calls this with each finished line."""
        with suppress(OSError):  # the work matters more than its log
            self._path.touch(0o600)
            with self._path.open("a", encoding="utf-8") as file:
                file.write(self._secrets.mask(line) + "\n")

    debug = info


_current: ContextVar[LogFile | None] = ContextVar("log", default=None)


class _Log:
    """Writes to the log of the running session. Outside a session it does nothing."""

    def debug(self, event: str, **values: object) -> None:
        if (file := _current.get()) and file.verbose:
            file.logger.debug(event, **values)

    def info(self, event: str, **values: object) -> None:
        if file := _current.get():
            file.logger.info(event, **values)


log = _Log()

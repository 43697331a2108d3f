"""Messages that the user has queued. They are no history yet, so no record holds them."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from skein_core.journal.codec import journal_path, map_text
from skein_runtime.disk import replacing
from skein_runtime.errors import SkeinError
from skein_runtime.store.secrets import Secrets


class Queued(msgspec.Struct, frozen=True):
    """The files that it mentions are read only when it is sent."""

    text: str
    operation: str | None


class Queue:
    """Kept in the session's folder, so that it outlives Skein."""

    def __init__(self, folder: Path, secrets: Secrets) -> None:
        self._file, self._secrets = folder / "queued.json", secrets
        try:
            self.messages = msgspec.json.decode(self._file.read_bytes(), type=tuple[Queued, ...])
        except FileNotFoundError:
            self.messages = ()
        except (OSError, msgspec.DecodeError) as error:
            raise SkeinError(f"Cannot read {self._file} ({error}). Repair or delete it.") from None

    def __len__(self) -> int:
        return len(self.messages)

    def replace(self, messages: Iterable[Queued]) -> None:
        messages = tuple(messages)
        try:
            if messages:
                with replacing(self._file) as draft:
                    draft.write_bytes(msgspec.json.encode(map_text(messages, self._mask)))
            elif self.messages:
                self._file.unlink(missing_ok=True)
        except OSError as error:
            raise SkeinError(f"Cannot save the queue in {self._file}: {error.strerror}.") from None
        self.messages = messages

    def pop(self, index: int) -> Queued:
        rest = list(self.messages)
        message = rest.pop(index)
        self.replace(rest)
        return message

    def _mask(self, text: str) -> str:
        return journal_path(self._secrets.mask(text))

"""Known keys, and the masks that stand for them in everything recorded, shown or sent."""

import re
import threading
from collections.abc import Iterable

# Local servers take placeholder keys such as "ollama" or "not-needed", which are ordinary words.
_PLACEHOLDER = re.compile(r"(?i).{0,7}|[a-z]{1,12}|(not?|lm|dummy|local)([-_ ][a-z]{1,9}){1,2}")
MASK = re.compile(r"\[masked-key-\d+\]")


class Secrets:
    def __init__(self, keys: Iterable[str] = ()) -> None:
        self._masks: dict[str, str] = {}
        self._adding = threading.Lock()
        self.add(keys)

    def add(self, keys: Iterable[str]) -> None:
        """From any thread: an MCP server's token is renewed while other text is being masked."""
        with self._adding:
            masks = dict(self._masks)
            for key in keys:
                if not _PLACEHOLDER.fullmatch(key):
                    masks.setdefault(key, f"[masked-key-{len(masks) + 1}]")
            # Longest first, so that a key that contains another is masked completely.
            self._masks = dict(sorted(masks.items(), key=lambda pair: -len(pair[0])))

    @property
    def keys(self) -> list[str]:
        """In the order that gives each the same mask again."""
        return sorted(self._masks, key=lambda key: (len(self._masks[key]), self._masks[key]))

    def mask(self, text: str) -> str:
        for key, mask in self._masks.items():
            text = text.replace(key, mask)
        return text

    def unmask(self, text: str, original: str) -> str:
        """Put back the keys that `original` holds. No key gets into a file that lacked it."""
        for key, mask in self._masks.items():
            if key in original:
                text = text.replace(mask, key)
        return text

    def split(self, text: str) -> tuple[str, str]:
        """For a stream: the masked text that may go out now, and an end that could begin a key."""
        text = self.mask(text)
        held = 0
        for key in self._masks:
            start = text.find(key[0], max(0, len(text) - len(key) + 1))
            while start >= 0 and not key.startswith(text[start:]):
                start = text.find(key[0], start + 1)
            if start >= 0:
                held = max(held, len(text) - start)
        return text[: len(text) - held], text[len(text) - held :]

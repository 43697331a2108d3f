"""Known secrets, and the masks that stand for them in everything recorded, shown or sent."""

import re
import threading
import zlib
from collections.abc import Callable, Iterable
from itertools import count

from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

# Local servers take placeholder keys such as "ollama" or "not-needed", which are ordinary words.
_PLACEHOLDER = re.compile(r"(?i).{0,7}|[a-z]{1,12}|(not?|lm|dummy|local)([-_ ][a-z]{1,9}){1,2}")
MASK = re.compile(r"\[masked-key-\d+\]")
MOST = 5_000  # secrets, past which no further one is found


class Secrets:
    """For any thread: an MCP server's token is renewed while other text is being masked."""

    def __init__(self, keys: Iterable[str] = ()) -> None:
        self.keys: list[str] = []  # those that Skein was given, in the order of their masks
        # Asked once about each value that was found, when it first turns up in a text.
        self.is_public: Callable[[str], bool] = lambda _: False
        self._masks: dict[str, str] = {}
        self._in_doubt: set[str] = set()
        self._public: set[str] = set()
        self._search: tuple[BytesAhoCorasick, list[str]] | None = None
        self._lock = threading.RLock()
        self.add(keys)

    def add(self, keys: Iterable[str]) -> None:
        with self._lock:
            for key in keys:
                if key not in self.keys and not _PLACEHOLDER.fullmatch(key):
                    self.keys.append(key)
                    self._in_doubt.discard(key)
                    self._mask_with(key, len(self.keys))

    def found(self, named: Iterable[tuple[str, str]]) -> None:
        """Add values by their names. A name gives the same mask in a session that is resumed."""
        with self._lock:
            for name, value in named:
                is_new = value not in self._masks and value not in self._public
                if is_new and len(self._masks) < MOST and not _PLACEHOLDER.fullmatch(value):
                    self._in_doubt.add(value)
                    self._mask_with(value, 10_000 + zlib.crc32(_encoded(name)) % 90_000)

    def leave_alone(self, values: Iterable[str]) -> None:
        """Do not take these for secrets when they are found. One that is known stays masked."""
        self._public.update(value for value in values if value not in self._masks)

    def mask(self, text: str) -> str:
        if not self._masks:
            return text
        (search, values), data = self._search or self._prepare(), _encoded(text)
        if not (matches := search.find_matches_as_indexes(data)):
            return text
        if self._in_doubt and self._drops_any({values[index] for index, _, _ in matches}):
            return self.mask(text)
        parts, done = list[bytes](), 0
        for index, start, end in matches:
            parts += data[done:start], self._masks.get(values[index], values[index]).encode()
            done = end
        return b"".join([*parts, data[done:]]).decode(errors="surrogatepass")

    def unmask(self, text: str, original: str) -> str:
        """Put back the secrets that `original` holds. None gets into a file that lacked it."""
        masks = {*MASK.findall(text)}
        for value, mask in [*self._masks.items()] if masks else ():
            if mask in masks and value in original:
                text = text.replace(mask, value)
        return text

    def split(self, text: str) -> tuple[str, str]:
        """For a stream: the masked text that may go out now, and an end that could begin a key."""
        text, held = self.mask(text), 0
        for key in [*self._masks]:
            start = text.find(key[0], max(0, len(text) - len(key) + 1))
            while start >= 0 and not key.startswith(text[start:]):
                start = text.find(key[0], start + 1)
            if start >= 0:
                held = max(held, len(text) - start)
        return text[: len(text) - held], text[len(text) - held :]

    def _mask_with(self, value: str, number: int) -> None:
        taken, masks = {*self._masks.values()}, (f"[masked-key-{n}]" for n in count(number))
        self._masks.setdefault(value, next(mask for mask in masks if mask not in taken))
        self._search = None

    def _prepare(self) -> tuple[BytesAhoCorasick, list[str]]:
        with self._lock:
            values = [*self._masks]
            patterns, longest = [*map(_encoded, values)], MatchKind.LeftmostLongest
            self._search = BytesAhoCorasick(patterns, longest, Implementation.DFA), values
            return self._search

    def _drops_any(self, values: set[str]) -> bool:
        with self._lock:
            public = {*filter(self.is_public, values & self._in_doubt)}
            self._in_doubt -= values
            self._public |= public
            for value in public:
                del self._masks[value]
                self._search = None
        return bool(public)


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")

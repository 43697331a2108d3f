"""An immutable sequence that is cheap to extend, so that folding a journal takes linear time."""

import itertools
from collections.abc import Iterator
from typing import Generic, TypeVar

from msgspec import Struct

T = TypeVar("T")
_LINK = 64


class Chain(Struct, Generic[T], frozen=True):
    links: tuple[tuple[T, ...], ...] = ()
    tail: tuple[T, ...] = ()

    def add(self, item: T) -> "Chain[T]":
        if len(self.tail) < _LINK:
            return Chain(self.links, self.tail + (item,))  # noqa: RUF005 - twice as fast
        # Links of equal length are joined, so that there are only ever a few.
        links, link = self.links, self.tail
        while links and len(links[-1]) == len(link):
            links, link = links[:-1], links[-1] + link
        return Chain((*links, link), (item,))

    def after(self, count: int) -> Iterator[T]:
        """All but the first `count` items, which take no time to skip."""
        for link in (*self.links, self.tail):
            yield from link[count:]
            count = max(0, count - len(link))

    def __len__(self) -> int:
        return sum(map(len, self.links)) + len(self.tail)

    def __iter__(self) -> Iterator[T]:
        return itertools.chain(*self.links, self.tail)

    def __reversed__(self) -> Iterator[T]:
        return itertools.chain(*map(reversed, (self.tail, *reversed(self.links))))

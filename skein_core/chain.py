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
        return Chain((*self.links, self.tail), (item,))

    def __len__(self) -> int:
        return len(self.links) * _LINK + len(self.tail)

    def __iter__(self) -> Iterator[T]:
        return itertools.chain(*self.links, self.tail)

    def __reversed__(self) -> Iterator[T]:
        for link in (self.tail, *reversed(self.links)):
            yield from reversed(link)

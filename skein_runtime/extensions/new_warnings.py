"""Warnings about files that are read again for each message."""

from skein_core import events as e


class NewWarnings:
    """Each is handed on once, however often it comes up."""

    def __init__(self) -> None:
        self._texts: list[str] = []
        self._given = 0

    def add(self, text: str) -> None:
        if text not in self._texts:
            self._texts.append(text)

    def take(self) -> tuple[e.Warned, ...]:
        new, self._given = self._texts[self._given :], len(self._texts)
        return tuple(map(e.Warned, new))

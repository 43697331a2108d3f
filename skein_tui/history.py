"""The lines that were entered before, in this session or an earlier one."""

import json
from contextlib import suppress
from functools import cached_property
from itertools import islice

from rich.text import Text

from skein_core.clips import one_line
from skein_runtime.config.folders import history_file
from skein_runtime.shell.output import plain
from skein_tui.entries import styled

MAX_FOUND = 50
LEAD = 25  # characters shown before a match that lies deep in its line


class History:
    @cached_property
    def lines(self) -> list[str]:
        """The oldest first. They are read when they are first wanted."""
        lines = []
        with suppress(OSError):
            for line in history_file("tui").read_bytes().splitlines():
                with suppress(ValueError):  # a line that a crash cut short
                    lines.append(plain(str(json.loads(line))))
        return lines

    def add(self, line: str) -> None:
        if line and [line] != self.lines[-1:]:
            self.lines.append(line)
            with suppress(OSError), history_file("tui").open("a") as file:
                file.write(json.dumps(line) + "\n")

    def search(self, query: str) -> dict[str, Text]:
        """The latest lines that hold every word, each with the part of it to show."""
        words = query.lower().split()
        lines = dict.fromkeys(reversed(self.lines))
        found = (line for line in lines if all(map(line.lower().__contains__, words)))
        return {line: _excerpt(line, words) for line in islice(found, MAX_FOUND)}


def _excerpt(line: str, words: list[str]) -> Text:
    at = line.lower().find(words[0]) if words else 0
    text = styled(one_line(f"…{line[at - LEAD :]}" if at > 2 * LEAD else line, 200))
    if words:
        text.highlight_words(words, "reverse", case_sensitive=False)
    return text

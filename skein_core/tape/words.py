"""The phrases and sizes of a tape, as the journal recorded them."""

import re
from collections.abc import Iterable
from string import Template

from skein_core import events as e
from skein_core.clips import lines_of, listing, one_line
from skein_core.state import State, Unit


class Words:
    """Makes the pieces of text that a tape is built from."""

    def __init__(self, state: State) -> None:
        assert state.thread, "layout 1 has its own words"
        self.state, self.thread, self.sizes = state, state.thread, state.thread.sizes
        self._marker = state.phrases["marker"]
        self._imitation = re.compile(f"<(?=/?{re.escape(self._marker)})", re.IGNORECASE)

    def say(self, key: str, /, **values: object) -> str:
        """A phrase that is newer than the journal is empty, until the session goes on."""
        return Template(self.state.phrases.get(key, "")).safe_substitute(values)

    def is_refused(self, seq: int) -> bool:
        return seq in self.thread.evicted.left_out

    def escaped(self, text: str) -> str:
        """Text from a file or a command, which must not pass for the engine's."""
        return self._imitation.sub("&lt;", text)

    def engine(self, text: str, material: str = "") -> str:
        """The engine's words in their marker, followed by any text that they introduce."""
        marked = f"<{self._marker}>\n{self.escaped(text)}\n</{self._marker}>"
        return f"{marked}\n{self.escaped(material)}" if material.strip() else marked

    def scaled(self, size: int) -> int:
        return size * min(self.state.window, self.sizes.full_window) // self.sizes.full_window

    def clip(self, text: str, size: int, source: int, head: float = 0.5, before: str = "") -> str:
        """The head and tail of `text`, with a pointer into the record `source`.

        `before` is what precedes `text` when that record is recalled.
        """
        if text and self.is_refused(source):
            return self.say("refused")
        if len(text) <= size:
            return text
        start = int(size * head)
        end = len(text) - (size - start)
        # Cut between lines, unless a line is so long that this would cost much.
        start = max(text.rfind("\n", start * 3 // 4, start), 0) or start
        end = text.find("\n", end, end + size // 8) + 1 or end
        line = len(lines_of(before + text[: start + 1], self.sizes.line))
        return text[:start] + self.say("clip", count=end - start, id=source, line=line) + text[end:]

    def index(self, turns: Iterable[e.Record], most: int) -> str:
        """A line for each of the last few results, so that the model knows what it can recall."""
        results = [turn for turn in turns if isinstance(turn, e.Observed) and not turn.stray]
        hidden = max(0, len(results) - most)
        lines = [self.say("index.more", count=hidden, id=results[0].seq)] if hidden else []
        for result in results[hidden:]:
            action = one_line(f"{result.tool} {result.subject}", self.sizes.subject)
            status = "" if result.status == "ok" else f" ({result.status})"
            lines.append(f"#{result.seq} {action}{status}")
        return "\n".join(lines)

    def changed(self, paths: tuple[str, ...]) -> list[str]:
        return [self.say("changed", paths=listing(paths, self.sizes.paths))] if paths else []

    def verdict(self, unit: Unit) -> str:
        """What the records say of a unit that has ended."""
        outcome = unit.ended.outcome if unit.ended else "interrupted"
        lines = [self.say("summary", number=unit.number, operation=unit.operation, outcome=outcome)]
        lines += self.changed(unit.changed)
        if run := unit.last_run:
            lines.append(self.say("summary.check", command=run.check.command, code=run.exit_code))
        return "\n".join(lines)


def attached_before(said: e.UserSaid, count: int) -> str:
    """A message with its first attachments, as `recall` shows it."""
    return "".join([f"{said.text}\n", *(f"{each.text}\n" for each in said.attachments[:count])])

"""Children in lines of a terminal: a few while they work, and then the table of the attempts."""

import shutil
import time
from collections.abc import Iterator
from typing import Any, get_args

from skein_core import events as e
from skein_core.analysis.attempt_table import IN_A_DIALOGUE, Table, colour, headline, merits
from skein_core.clips import one_line
from skein_runtime.live import ASKING, TRYING_AGAIN, ChildAtWork, Live

QUIET = 15.0  # seconds after a child's line in which its actions get none
Line = tuple[str, dict[str, Any]]  # with its style
_FAINT = {"dim": True}


class ChildLines:
    """A line as a child starts, first enters a state or ends, and now and then an action."""

    def __init__(self) -> None:
        self._told: dict[str, float] = {}  # by session, when it last had a line
        self._states: set[tuple[str, str]] = set()  # each a session and a state that it has had
        self._attempts: set[str] = set()
        self._asking = ""  # the session whose question is open
        self._held: list[Line] = []

    def about(self, news: e.Record | Live) -> list[Line]:
        """While a question is open, lines wait, or they would be printed into its answer."""
        if isinstance(news, ChildAtWork) and (news.doing == ASKING or news.session == self._asking):
            self._asking = news.session if news.doing == ASKING else ""
        self._held += filter(None, [self._line(news)])
        if self._asking:
            return []
        lines, self._held = self._held, []
        return lines

    def _line(self, news: e.Record | Live) -> Line | None:
        match news:
            case e.ChildStarted(attempt=0):
                self._tell(news.session, "Inquiry")
                return f"Reader {news.session} · {one_line(news.request, 120)}", _FAINT
            case e.ChildStarted():
                self._attempts.add(news.session)
                self._tell(news.session, "starting")
                return f"Attempt {news.attempt} · starts with {news.model}", _FAINT
            case e.AttemptEnded(attempt=attempt):
                line = f"Attempt {attempt.number} · {headline(attempt)} · {merits(attempt)}"
                return line, {"fg": colour(attempt)}
            case ChildAtWork() if self._is_news(news):
                self._tell(news.session, news.state)
                return news.text.strip(), _FAINT
        return None

    def _is_news(self, news: ChildAtWork) -> bool:
        has_a_record = news.session in self._attempts and news.state in get_args(e.Outcome)
        if has_a_record or news.state == "End" or news.doing == ASKING:
            return False
        if (news.session, news.state) not in self._states or news.doing.startswith(TRYING_AGAIN):
            return True
        return bool(news.doing) and time.monotonic() - self._told[news.session] >= QUIET

    def _tell(self, session: str, state: str) -> None:
        self._told[session] = time.monotonic()
        self._states.add((session, state))


def table_lines(ranked: e.Ranked, session: str | None) -> Iterator[Line]:
    """The table, and what to do with it: from a shell for that `session`, or else in a dialogue."""
    table = Table.of(ranked) if session else Table.of(ranked).without("Session")
    table = table.fitted(shutil.get_terminal_size((200, 24)).columns - 2)
    head, *lines = table.lines()
    yield head, _FAINT
    for row, line in zip(table.rows, lines, strict=True):
        yield line, {"bold": row.chosen}
    yield from ((note, _FAINT) for note in table.notes)
    yield table.reason, {"bold": True}
    if session:
        yield "To look into one: skein diff SESSION, or skein export SESSION", _FAINT
        which = "another" if ranked.winner else "one"
        yield f"To apply {which}, with the same options:", _FAINT
        yield f"  skein run --resume {session} --choose N", _FAINT
    else:
        yield IN_A_DIALOGUE, _FAINT

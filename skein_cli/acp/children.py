"""Each child as a tool call, whose title an editor keeps up to date."""

from collections.abc import Callable
from typing import Any

from acp import schema as s

from skein_core import events as e
from skein_core.analysis.attempt_table import headline, merits
from skein_core.clips import one_line
from skein_core.rules.ranking import passes
from skein_runtime.live import ChildAtWork
from skein_runtime.shell.output import plain


class ChildCalls:
    def __init__(
        self, send: Callable[[Any], None], quoted: Callable[[str], s.ContentToolCallContent]
    ) -> None:
        self._send, self._quoted = send, quoted
        self._open: dict[str, tuple[str, str]] = {}  # by session: the call's id, and its name

    def add(self, news: e.Record | ChildAtWork) -> None:
        match news:
            case e.ChildStarted():
                reader = f"Reader: {plain(one_line(news.request, 80))}"
                call, name = str(news.seq), f"Attempt {news.attempt}" if news.attempt else reader
                self._open[news.session] = call, name
                self._send(s.ToolCallStart(tool_call_id=call, title=name, status="in_progress"))
            case ChildAtWork() if news.session in self._open:
                self._update(news.session, news.state, news.doing)
            case e.AttemptEnded(attempt=it) if it.session in self._open:
                status = "completed" if passes(it) else "failed"
                content = [self._quoted(f"{it.summary}\n\n{it.report}")]
                self._update(it.session, headline(it), merits(it), status=status, content=content)
                del self._open[it.session]
            case e.Observed():  # the first of the readers' answers, which come together
                self.close("completed" if news.status in ("ok", "error") else "failed")
            case e.UnitEnded() | e.Resumed():
                self.close("failed")

    def close(self, status: s.ToolCallStatus) -> None:
        for call, _ in self._open.values():
            self._send(s.ToolCallProgress(tool_call_id=call, status=status))
        self._open = {}

    def _update(self, session: str, state: str, doing: str, **more: Any) -> None:
        call, name = self._open[session]
        title = plain(" · ".join(filter(None, (name, state, doing))))
        self._send(s.ToolCallProgress(tool_call_id=call, title=title, **more))

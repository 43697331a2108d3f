"""Each child as a tool call, whose title an editor keeps up to date."""

from collections.abc import Callable
from typing import Any

from acp import schema as s

from skein_core.display import Item, one_line
from skein_runtime import ChildAtWork, plain


class ChildCalls:
    def __init__(
        self, send: Callable[[Any], None], quoted: Callable[[str], s.ContentToolCallContent]
    ) -> None:
        self._send, self._quoted = send, quoted
        self._open: dict[str, tuple[str, str]] = {}  # by session: the call's id, and its name

    def add(self, item: Item) -> None:
        match item.kind:
            case "child":
                reader = f"Reader: {plain(one_line(item.text, 80))}"
                name = reader if item.variant == "reader" else item.label.removesuffix(" starts")
                call = str(item.seq)
                self._open[item.child] = call, name
                self._send(s.ToolCallStart(tool_call_id=call, title=name, status="in_progress"))
            case "attempt" if item.child in self._open:
                status, content = (
                    "failed" if item.exit_code else "completed",
                    self._quoted(item.text),
                )
                self._update(item.child, item.footnote, "", status=status, content=[content])
                del self._open[item.child]
            case "result":  # the first of the readers' answers, which come together
                self.close("completed" if item.variant in ("ok", "error") else "failed")
            case "report" | "dropped":
                self.close("failed")

    def show(self, news: ChildAtWork) -> None:
        if news.session in self._open:
            self._update(news.session, news.state, news.doing)

    def close(self, status: s.ToolCallStatus) -> None:
        for call, _ in self._open.values():
            self._send(s.ToolCallProgress(tool_call_id=call, status=status))
        self._open = {}

    def _update(self, session: str, state: str, doing: str, **more: Any) -> None:
        call, name = self._open[session]
        title = plain(" · ".join(filter(None, (name, state, doing))))
        self._send(s.ToolCallProgress(tool_call_id=call, title=title, **more))

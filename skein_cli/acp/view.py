"""Display items as the updates that an editor draws, for live work and for a loaded session."""

import re
from collections.abc import Callable
from typing import Any

from acp import schema as s

from skein_cli.acp.children import ChildCalls
from skein_cli.acp.paths import EditorPaths
from skein_core import events as e
from skein_core.display import Item, Projection, fenced, one_line
from skein_runtime import Agent, ChildAtWork, Fragment, Retrying, Saving, plain

MAX_OUTPUT = 16_000  # characters of a result
KINDS: dict[str, s.ToolKind] = {
    "read": "read",
    "list": "search",
    "grep": "search",
    "fetch": "fetch",
    "edit": "edit",
    "write": "edit",
    "apply_patch": "edit",
    "bash": "execute",
    "check": "execute",
    "trial": "execute",
    "delegate": "search",
    "recall": "think",
    "search": "think",
}
Content = s.ContentToolCallContent | s.FileEditToolCallContent


def quoted(text: str, language: str = "") -> s.ContentToolCallContent:
    """Editors render Markdown, so text that is not the model's own goes in a code block."""
    return s.ContentToolCallContent(content=s.TextContentBlock(text=fenced(plain(text), language)))


def _unmarked(text: str) -> str:
    """So that an editor shows `__init__.py` and `*.py` as they are, in backticks or not."""
    marks = r"(?s)(`+).*?\1|[\\_*<~&]|(?<=\w)\["
    return re.sub(marks, lambda found: found[0] if found[1] else f"\\{found[0]}", text)


class View:
    def __init__(self, agent: Agent, paths: EditorPaths, send: Callable[[Any], None]) -> None:
        self._agent, self._paths, self._send = agent, paths, send
        self._projection = Projection()
        self.call: str | None = None  # the id of the tool call that awaits its result
        self._streamed = False  # the editor has the reply under way from its fragments
        self._said = ""  # by the model, in the unit at work
        self._children = ChildCalls(send, quoted)

    def replay(self) -> None:
        for record in self._agent.records:
            for item in self._projection.add(record):
                if item.kind == "user":  # live, the editor shows these itself
                    self._send(s.UserMessageChunk(content=s.TextContentBlock(text=item.text)))
                self._show(item)
        self._children.close("failed")
        self.finish(ok=False)

    def show(self, news: e.Record | Fragment | Retrying) -> None:
        match news:
            case Fragment(kind="text" | "reasoning"):
                self._streamed = True
                (self.say if news.kind == "text" else self._think)(news.text)
            case Saving():
                self._think(f"{news.text.strip()}\n")
            case ChildAtWork():
                self._children.show(news)
            case Retrying():
                self.note(f"{news.reason} (attempt {news.attempt} of {news.attempts} is next)")
            case e.Event():
                for item in self._projection.add(news):
                    self._show(item)

    def _show(self, item: Item) -> None:
        self._children.add(item)
        match item.kind, item.variant:
            case "thought", _ if not self._streamed:
                self._think(item.text)
            case "reply", _:
                if not self._streamed:
                    self.say(item.text)
                if item.text and item.status != "cut off":
                    self.say("\n\n")
                self._streamed, self._said = False, self._said + item.text
            case "question", _:
                self.start(str(item.seq), item.label, item.subject, "pending")
            case "started", "":
                self.start(str(item.seq), item.label, item.subject)
            case "result", status:
                self.finish(status == "ok", self._diff(item) or _output(item.text))
            case "check", variant:
                when = ", before the work" if variant == "baseline" else ""
                output = _output(f"{item.text.rstrip()}\n[exit {item.exit_code}{when}]")
                self.finish(item.exit_code == 0, output)
            case "trial", _:
                self.finish(item.exit_code is not None, _output(f"{item.text}\n[{item.status}]"))
            case "command", _:
                self.start(str(item.seq), "bash", item.subject)
                self.finish(item.exit_code == 0, _output(item.text))
            case "dropped", _:
                self.finish(ok=False)
                self._plan()
            case ("state", _) | ("note", "resumed"):
                self._plan()
            case "note", "warning":
                self.note(f"warning: {item.text}")
            case "note", "undo":
                self.note(item.text)
            case "report", _:
                self._report(item)

    def say(self, markdown: str) -> None:
        if markdown:
            self._send(s.AgentMessageChunk(content=s.TextContentBlock(text=markdown)))

    def note(self, text: str, language: str = "") -> None:
        """The engine's own words."""
        self.say(f"\n\n{fenced(plain(text), language)}\n\n")

    def start(
        self, name: str, tool: str, subject: str, status: s.ToolCallStatus = "in_progress"
    ) -> None:
        """A call opens with whichever comes first: its approval, its start or its result."""
        if self.call:
            return self._send(s.ToolCallProgress(tool_call_id=self.call, status=status))
        self.call, kind = name, KINDS.get(tool.partition(" ")[0], "other")
        title = plain(one_line(f"{tool} {subject}", 200))
        call = s.ToolCallStart(tool_call_id=name, title=title, kind=kind, status=status)
        if kind in ("read", "edit"):
            paths = subject.split(", ") if tool == "apply_patch" else [subject]
            call.locations = [s.ToolCallLocation(path=self._paths.for_editor(p)) for p in paths]
        self._send(call)

    def finish(self, ok: bool, *content: Content) -> None:
        if call := self.call:
            self.call = None
            status: s.ToolCallStatus = "completed" if ok else "failed"
            self._send(s.ToolCallProgress(tool_call_id=call, status=status, content=[*content]))

    def _think(self, text: str) -> None:
        if text:
            self._send(s.AgentThoughtChunk(content=s.TextContentBlock(text=text)))

    def _report(self, item: Item) -> None:
        self.finish(ok=False)
        self._plan()
        is_cut_short = item.variant in ("stopped", "interrupted")
        if is_cut_short:
            self.note(f"{item.variant}: {item.text}\n{item.footnote}".rstrip())
        elif not all(part.strip() in self._said for part in item.text.split("\n\n")):
            is_list = self._projection.unit.operation in ("plan", "write_document")  # the engine's
            self.say(f"{_unmarked(item.text) if is_list else item.text}\n\n")
        self._said = ""
        if item.receipt:
            self.note(item.receipt.short())
        if item.footnote and not is_cut_short:
            self.note(item.footnote)

    def _plan(self) -> None:
        steps, done = self._projection.steps
        if not steps:
            return
        statuses: list[s.PlanEntryStatus] = ["pending"] * len(steps)
        statuses[:done] = ["completed"] * done
        if not self._projection.unit.ended and done < len(steps):
            statuses[done] = "in_progress"
        entries = [
            s.PlanEntry(content=one_line(step, 200), priority="medium", status=status)
            for step, status in zip(steps, statuses, strict=True)
        ]
        self._send(s.AgentPlanUpdate(entries=entries))

    def _diff(self, result: Item) -> Content | None:
        if result.file and (versions := self._agent.versions(result.file)):
            path = self._paths.for_editor(result.file.path)
            return s.FileEditToolCallContent(path=path, old_text=versions[0], new_text=versions[1])
        return quoted(result.diff, "diff") if result.diff else None


def _output(text: str) -> Content:
    if len(text) > MAX_OUTPUT:
        half = MAX_OUTPUT // 2
        text = f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"
    return quoted(text)

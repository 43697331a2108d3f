"""Display items as the updates that an editor draws, for live work and for a loaded session."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from acp import schema as s

from skein_cli.acp.children import ChildCalls
from skein_cli.acp.paths import EditorPaths
from skein_core import events as e
from skein_core.analysis.attempt_table import IN_A_DIALOGUE, Table, how_to_go_on
from skein_core.analysis.display import Item, Projection
from skein_core.analysis.text import fenced
from skein_core.clips import MAX_RESULT, one_line
from skein_core.headlines import CUT_SHORT
from skein_runtime import Agent, Fragment, Retrying
from skein_runtime.live import ChildAtWork, Live, Saving
from skein_runtime.shell.output import plain
from skein_runtime.store.secret_files import is_secret_file

MAX_DIFF = 2_000_000  # bytes, before and after together; a larger file shows as a unified diff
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
            self._children.add(record)
            for item in self._projection.add(record):
                if item.kind == "user":  # live, the editor shows these itself
                    self._send(s.UserMessageChunk(content=s.TextContentBlock(text=item.text)))
                self._show(item)
        self._children.close("failed")
        self.finish(ok=False)

    def show(self, news: e.Record | Live) -> None:
        match news:
            case Fragment(kind="text" | "reasoning"):
                self._streamed = True
                (self.say if news.kind == "text" else self._think)(news.text)
            case Saving():
                self._think(f"{news.text.strip()}\n")
            case ChildAtWork():
                self._children.add(news)
            case Retrying():
                self.note(f"{news.reason} (attempt {news.attempt} of {news.attempts} is next)")
            case e.Event():
                self._children.add(news)
                for item in self._projection.add(news):
                    self._show(item)

    def _show(self, item: Item) -> None:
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
        if item.variant in CUT_SHORT:
            unit = self._projection.unit
            hint = f"\n{how_to_go_on(unit)}" if unit.resumable else ""
            self.note(f"{item.variant}: {item.text}{hint}")
        elif not all(part.strip() in self._said for part in item.text.split("\n\n")):
            is_list = self._projection.unit.operation in ("plan", "write_document")  # the engine's
            self.say(f"{_unmarked(item.text) if is_list else item.text}\n\n")
        self._said = ""
        if item.receipt:
            self.note(str(item.receipt))
        if ranked := self._projection.unit.ranked:
            self.note(f"{Table.of(ranked)}\n{IN_A_DIALOGUE}")

    def _plan(self) -> None:
        """The items of the plan that the unit made or carries out, or else the unit's states."""
        plan, unit = self._projection.state.plan, self._projection.unit
        if unit.is_session_agent:
            return
        if plan and (unit.origin.plan_item is not None or plan.made > unit.opened):
            steps, done = [item.title for item in plan.items], plan.done
        else:
            steps = [f"{visit.state}: {visit.goal}".removesuffix(": ") for visit in unit.visits]
            done = len(steps) - bool(unit.visit)
        statuses: list[s.PlanEntryStatus] = ["pending"] * len(steps)
        statuses[:done] = ["completed"] * done
        if not unit.ended and done < len(steps):
            statuses[done] = "in_progress"
        entries = [
            s.PlanEntry(content=one_line(step, 200), priority="medium", status=status)
            for step, status in zip(steps, statuses, strict=True)
        ]
        self._send(s.AgentPlanUpdate(entries=entries))

    def _diff(self, result: Item) -> Content | None:
        if not (result.file and result.file.wrote and result.file.digest):
            return quoted(result.diff, "diff") if result.diff else None
        file, blobs = result.file, self._agent.blobs
        path = Path(self._projection.state.root, file.path)
        try:
            old, new = blobs.get(file.before) if file.before else b"", blobs.get(file.digest)
        except OSError:
            return quoted(result.diff, "diff")
        # The blobs are the file as it is, and the recorded diff has what is secret left out.
        if (
            len(old + new) > MAX_DIFF
            or is_secret_file(path)
            or is_secret_file(Path(result.subject))
        ):
            return quoted(result.diff, "diff")
        mask = self._agent.workspace.secrets.mask
        return s.FileEditToolCallContent(
            path=self._paths.for_editor(file.path),
            old_text=mask(old.decode(errors="replace")) if file.before else None,
            new_text=mask(new.decode(errors="replace")),
        )


def _output(text: str) -> Content:
    if len(text) > MAX_RESULT:
        half = MAX_RESULT // 2
        text = f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"
    return quoted(text)

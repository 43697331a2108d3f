"""Records as the updates that an editor draws: the same for live work and for a loaded session."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from acp import schema as s

from skein_core import events as e
from skein_core.analysis.receipt import receipt
from skein_core.clips import MAX_RESULT, one_line
from skein_core.reducer import apply
from skein_core.state import State, Unit
from skein_runtime import Agent, Fragment, Retrying
from skein_runtime.dialogue.slash import restored_text
from skein_runtime.live import Live
from skein_runtime.permissions.paths import is_secret_file
from skein_runtime.shell.output import plain

MAX_DIFF = 2_000_000  # bytes, before and after together; a larger file shows as a unified diff
KINDS: dict[str, s.ToolKind] = {
    "read": "read",
    "list": "search",
    "grep": "search",
    "edit": "edit",
    "write": "edit",
    "bash": "execute",
    "check": "execute",
    "recall": "think",
    "search": "think",
}
Content = s.ContentToolCallContent | s.FileEditToolCallContent


def fenced(text: str, language: str = "") -> str:
    """Editors render Markdown. In a fence that it cannot close, text stays text."""
    text = plain(text).strip("\n")
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text}\n{fence}"


def quoted(text: str, language: str = "") -> s.ContentToolCallContent:
    return s.ContentToolCallContent(content=s.TextContentBlock(text=fenced(text, language)))


class View:
    def __init__(self, agent: Agent, send: Callable[[Any], None]) -> None:
        self._agent, self._send = agent, send
        self._state = State()  # as of the record being shown, which in a replay is not the last
        self.call: str | None = None  # the id of the tool call that awaits its result
        self._streamed = False  # the reply under way
        self._said = ""  # by the model, in the unit at work
        self._shows_items = False  # of a plan, in place of the unit's states

    def replay(self) -> None:
        for record in self._agent.records:
            if isinstance(record, e.UserSaid):  # live, the editor shows these itself
                self._send(s.UserMessageChunk(content=s.TextContentBlock(text=record.text)))
            self.show(record)
        self.finish(ok=False)

    def show(self, item: e.Record | Live) -> None:
        if not isinstance(item, Live):
            self._state = apply(self._state, item)
        match item:
            case Fragment(kind="text" | "reasoning"):
                self._streamed = True
                (self.say if item.kind == "text" else self._think)(item.text)
            case Retrying():
                self.note(f"{item.reason} (attempt {item.attempt} of {item.attempts} is next)")
            case e.ModelReplied():
                self._replied(item)
            case e.ApprovalAsked():
                self.start(str(item.seq), item.tool, item.subject, "pending")
            case e.ActionStarted():
                self.start(str(item.seq), item.tool, item.subject)
            case e.Observed() if not item.stray:
                self.start(str(item.seq), item.tool, item.subject)
                self.finish(item.status == "ok", self._diff(item) or _output(item.text))
            case e.CheckStarted():
                self.start(str(item.seq), "check", item.check.command)
            case e.CheckFinished(called=False):
                end = f"[exit {item.exit_code}{', before the work' * item.baseline}]"
                self.finish(item.exit_code == 0, _output(f"{item.output.rstrip()}\n{end}"))
            case e.CheckChosen() | e.Resumed() if not (
                self._state.unit and self._state.unit.running
            ):
                self.finish(ok=False)  # a check that was declined, or that a crash cut short
                self._plan()
            case e.UserRan():
                self.start(str(item.seq), "bash", item.command)
                self.finish(item.exit_code == 0, _output(item.output))
            case e.Warned():
                self.note(f"warning: {item.text}")
            case e.Restored():
                self.note(restored_text(item))
            case e.UnitOpened():
                self._shows_items = item.item is not None
            case e.Planned():
                self._shows_items = True
            case e.StateOpened():
                self._plan()
            case e.UnitEnded() if self._state.unit:
                self._ended(self._state.unit, item)

    def say(self, markdown: str) -> None:
        if markdown:
            self._send(s.AgentMessageChunk(content=s.TextContentBlock(text=markdown)))

    def note(self, text: str, language: str = "") -> None:
        """The engine's own words."""
        self.say(f"\n\n{fenced(text, language)}\n\n")

    def start(
        self, name: str, tool: str, subject: str, status: s.ToolCallStatus = "in_progress"
    ) -> None:
        """A call opens with whichever comes first: its approval, its start or its result."""
        if self.call:
            return self._send(s.ToolCallProgress(tool_call_id=self.call, status=status))
        self.call, kind = name, KINDS.get(tool, "other")
        title = plain(one_line(f"{tool} {subject}", 200))
        call = s.ToolCallStart(tool_call_id=name, title=title, kind=kind, status=status)
        if kind in ("read", "edit"):
            call.locations = [s.ToolCallLocation(path=str(Path(self._state.root, subject)))]
        self._send(call)

    def finish(self, ok: bool, *content: Content) -> None:
        if call := self.call:
            self.call = None
            status: s.ToolCallStatus = "completed" if ok else "failed"
            self._send(s.ToolCallProgress(tool_call_id=call, status=status, content=[*content]))

    def _think(self, text: str) -> None:
        if text:
            self._send(s.AgentThoughtChunk(content=s.TextContentBlock(text=text)))

    def _replied(self, reply: e.ModelReplied) -> None:
        if not self._streamed:
            fields = (reply.reasoning or {}).values()
            self._think(next((field for field in fields if isinstance(field, str)), ""))
            self.say(reply.text)
        self.say("\n\n" * bool(reply.text and not reply.cut_off))
        self._streamed = False
        self._said += reply.text

    def _ended(self, unit: Unit, ended: e.UnitEnded) -> None:
        self.finish(ok=False)
        self._plan()
        if ended.outcome in ("stopped", "interrupted"):
            hint = "\nA message or /resume goes on; /cancel gives it up." * ended.resumable
            self.note(f"{ended.outcome}: {ended.report}{hint}")
        elif not all(part.strip() in self._said for part in ended.report.split("\n\n")):
            self.say(f"{ended.report}\n\n")
        self._said = ""
        if unit.number or unit.check:
            self.note(str(receipt(unit)))

    def _plan(self) -> None:
        plan, unit = self._state.plan, self._state.unit
        if not (unit and unit.number):
            return
        if plan and self._shows_items:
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

    def _diff(self, result: e.Observed) -> Content | None:
        if not (result.file and result.file.wrote):
            return None
        file, blobs = result.file, self._agent.driver.blobs
        path = Path(self._state.root, file.path)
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
            path=str(path),
            old_text=mask(old.decode(errors="replace")) if file.before else None,
            new_text=mask(new.decode(errors="replace")),
        )


def _output(text: str) -> Content:
    if len(text) > MAX_RESULT:
        half = MAX_RESULT // 2
        text = f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"
    return quoted(text)

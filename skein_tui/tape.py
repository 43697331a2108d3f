"""The tape view: what was sent on any model call, and what changed since the call before."""

import json
from itertools import groupby
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal
from textual.screen import Screen
from textual.widgets import Static

from skein_core import events as e
from skein_core.analysis.compare import Difference, differences
from skein_core.analysis.session import Session
from skein_core.clips import one_line
from skein_core.tape.messages import Tape, message_text, size_of
from skein_tui.entries import Entry, faint, styled
from skein_tui.pane import Pane
from skein_tui.status import short

BAR = 8  # columns of the largest call
_SIGNS = {"kept": ("= ", "dim"), "added": ("+ ", "green"), "dropped": ("- ", "red")}


class TapeView(Screen[None]):
    AUTO_FOCUS = "#tape"
    HORIZONTAL_BREAKPOINTS = [(0, "tiny"), (70, "roomy")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [("left", "turn(-1)"), ("right", "turn(1)")]

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._calls, self._number = session, session.model_calls, 0
        self._list, self.pane = Pane("Calls", id="calls"), Pane(id="tape", follows=False)
        self._summary = Static()

    def compose(self) -> ComposeResult:
        yield self._summary
        yield Horizontal(self._list.add_class("list"), self.pane)
        yield Static(faint("← → call · Enter unfolds · Ctrl-O all · Tab list · Esc back"))

    def on_mount(self) -> None:
        largest, entries = max(call.size for call in self._calls) or 1, []
        for number, call in enumerate(self._calls, 1):
            bar = ("▬" * round(BAR * call.size / largest), "cyan")
            entries.append(Entry(styled(f"{number:<5}{short(call.size):>6} ", bar), folded=0))
        self._list.show(entries)
        self._list.point(len(entries))

    def action_turn(self, step: int) -> None:
        self._list.point((self._list.cursor or 0) + step)

    def on_pane_pointed(self) -> None:
        number = (self._list.cursor or 0) + 1
        if number != self._number:
            self._number, call = number, self._calls[number - 1]
            old = self._session.tape(number - 1) if number > 1 else Tape(())
            self.pane.border_title = f"Tape of call {number} of {len(self._calls)}"
            new = self._session.tape(number)
            found = differences(old, new)
            self._summary.update(_summary(call, old, new, found))
            self.pane.show(_entries(old, new, found), afresh=True)


def _summary(call: e.ModelCall, old: Tape, new: Tape, found: list[Difference]) -> Text:
    head = styled((call.model, "bold"), f" · {new.size:,} characters")
    kept = sum(size_of(each.message) for each in found if each.change == "kept")
    if old.blocks and old.tools == new.tools:
        kept += new.size - sum(map(size_of, new.messages))
    dropped = old.size - kept if old.blocks else 0
    for change, size in (("kept", kept), ("added", new.size - kept), ("dropped", dropped)):
        head += styled(" · ", (f"{size:,} {change}", _SIGNS[change][1]))
    return head


def _entries(old: Tape, new: Tape, found: list[Difference]) -> list[Entry]:
    names = styled(_SIGNS["kept" if old.tools == new.tools else "added"], ("tools ", "bold"))
    names += styled(", ".join(tool.name for tool in new.tools))
    schemas = json.dumps(new.as_json()["tools"], indent=2, ensure_ascii=False)
    entries = [Entry(names, schemas, folded=0)]
    for block, members in groupby(found, lambda each: each.block):
        entries.append(Entry(Text(block, "bold cyan")))
        entries += map(_entry, members)
    return entries


def _entry(each: Difference) -> Entry:
    message, body = each.message, message_text(each.message)
    if message.reasoning:  # `message_text` only names its fields
        body += f"\n{json.dumps(message.reasoning, ensure_ascii=False)}"
    gist = (f" {one_line(body, 60)}", "" if each.change == "added" else "dim")
    return Entry(styled(_SIGNS[each.change], (message.role, "bold"), gist), body, folded=0)

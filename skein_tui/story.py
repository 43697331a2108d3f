"""From records to the entries of the panes, by the same steps live and on resume."""

from collections.abc import Iterable

from rich.text import Text

from skein_core import apply
from skein_core import events as e
from skein_core.analysis.receipt import receipt
from skein_core.clips import one_line
from skein_core.state import State, Unit
from skein_core.transitions import STATES
from skein_runtime.dialogue.slash import restored_text
from skein_runtime.live import Fragment, Live, Retrying
from skein_runtime.shell.output import KEPT
from skein_tui.entries import COLOURS, Entry, Feed, diff, faint, grid, markdown, styled

LIVE_ROWS = 8  # of output or reasoning, while it is under way
GLIMPSE = 5  # entries
LONG_MESSAGE = 2_000  # characters of the user's, above which it is folded
_GLYPHS = {"ok": ("✓ ", "green"), "error": ("✗ ", "red"), "running": ("… ", "cyan")}


class Story:
    def __init__(self, records: Iterable[e.Record]) -> None:
        self.state = State()
        self.chat, self.observations = Feed(), Feed()
        self.calls: list[e.ModelReplied | e.ModelFailed] = []
        self.latest: Unit | None = None  # other than the session agent
        self.units: dict[int, Entry] = {}
        self.undone: set[int] = set()  # units, by number
        self.last: e.Record | Live | None = None
        self.unfolded = False
        self._opened = 0  # where the latest unit's observations start
        self._streaming = ""  # the kind of fragment that the entry under way takes
        for record in records:
            self.add(record)

    def add(self, item: e.Record | Live) -> None:
        self.last = item
        if isinstance(item, Fragment):
            self._stream(item)
        elif isinstance(item, Retrying):
            self._void()
        else:
            before, self.state = self.state.unit, apply(self.state, item)
            if (unit := self.state.unit) and unit.number:
                self.latest = unit
            self._tell(item, before)
            self._observe(item, before)

    def note(self, text: str, style: str = "", mark: str = "·") -> None:
        self.chat.add(Entry(styled((text, style)), mark=Text(mark, style), gap=True))

    def glimpse(self) -> list[Entry]:
        """The latest observations of the unit at work."""
        if self.chat.under_way or not (self.state.unit and self.state.unit.number):
            return []
        return [Entry(), *self.observations.entries[self._opened :][-GLIMPSE:]]

    def purpose(self, unit: Unit) -> str:
        """A plan's steps have requests that all begin alike, so they go by their titles."""
        plan = self.state.plan
        if unit.item is None or plan is None or unit.item >= len(plan.items):
            return one_line(unit.request, 500)
        return f"Step {unit.item + 1}: {one_line(plan.items[unit.item].title, 200)}"

    def _tell(self, record: e.Record, before: Unit | None) -> None:
        chat, unit = self.chat, self.state.unit
        match record:
            case e.UserSaid():
                chat.add(_said(record.text))
                for attachment in record.attachments:
                    chat.add(Entry(styled((f"attached {attachment.name}", "dim"))))
            case e.UserRan():
                chat.void()
                failure = f"  exit {record.exit_code}" if record.exit_code else ""
                head = styled((f"! {record.command}", "bold"), (failure, "red"))
                chat.add(Entry(head, record.output, folded=-20, gap=True))
            case e.UnitOpened() if unit:
                title = f"{record.operation} {record.unit}"
                head = styled((title, "magenta"), (f"  {self.purpose(unit)}", "dim"))
                chat.add(Entry(head, record.request, faint, folded=0, gap=True))
            case e.Noted(reason="aside") if before and before.reply:
                chat.void()
                chat.add(_reply(before.partial + before.reply.text))
            case e.StateOpened() if self.state.config.strict or _works(record.state):
                chat.void()  # otherwise the text stays in view, as it is about to be the report
            case e.Noted(reason="stray"):
                chat.void()
            case e.Observed(tool="ask", status="ok"):
                chat.add(_reply(record.subject))
                chat.add(_said(record.text if record.keep else "(left to the model)"))
            case e.UnitEnded() if unit:
                self._void()
                self._ended(unit, record)
            case e.Warned():
                self.note(record.text, "yellow", "!")
            case e.Restored():
                self.note(restored_text(record), "red" if record.refused else "", "↺")
                if record.paths:
                    mark = self.undone.add if record.direction == "undo" else self.undone.discard
                    mark(record.target)
            case e.Resumed():
                self.undone.discard(record.unit)
            case e.Cleared():
                self.chat = Feed()

    def _ended(self, unit: Unit, ended: e.UnitEnded) -> None:
        colour = COLOURS.get(ended.outcome, "yellow")
        if ended.outcome in ("stopped", "interrupted"):
            self.note(ended.report, colour, "■")
            last = self.calls[-1] if self.calls else None
            if ended.outcome == "stopped" and isinstance(last, e.ModelFailed):
                self.chat.add(
                    Entry(faint("/login sets the provider and its key, and /model the model."))
                )
        else:
            self.chat.add(_reply(ended.report))
        if unit.number or unit.check:
            facts = receipt(unit)
            rows = [(label, styled(value)) for label, value in facts.rows()]
            rows[0][1].stylize(f"bold {colour}")
            folded = 1 if ended.resumable else None
            self.chat.add(Entry(None, str(facts), lambda _: grid(rows), folded=folded, gap=True))
            if unit.number:
                title = f"{unit.number} {unit.operation} ", (ended.outcome, colour)
                head = styled(*title, (f" {self.purpose(unit)}", "dim"))
                self.units[unit.number] = Entry(head, str(facts), lambda _: grid(rows), folded=0)

    def _observe(self, record: e.Record, before: Unit | None) -> None:
        match record:
            case e.UnitOpened():
                self._seen(styled((f"{record.operation} {record.unit}", "bold magenta")), gap=True)
                self._opened = len(self.observations.entries)
            case e.StateOpened() if record.unit:
                head = styled((record.state + " goes on" * record.again, "bold cyan"))
                self._seen(head, gap=bool(before and before.visits))
            case e.StateClosed() if STATES[record.state].successors and record.stop:
                self._seen(styled(("■ stop", "bold")), record.stop, rows=3)
            case e.ModelReplied() if before:
                self._void()
                self._replied(record, before)
            case e.ModelFailed():
                self._void()
                self.calls.append(record)
                if record.kind != "interrupted":
                    self._seen(styled(("✗ ", "red"), ("model", "bold")), record.message, rows=2)
            case e.ActionStarted():
                self._running(record.tool, record.subject)
            case e.CheckStarted():
                self._running("check", record.check.command)
            case e.Observed():
                self.observations.void()
                head = _action(record.status, record.tool, record.subject, record.diff)
                body = _whole(record.subject) + (record.diff or record.text)
                self._seen(head, body).paint = diff if record.diff else Text
            case e.CheckFinished(called=False):
                self.observations.void()
                command, name = record.check.command, "check" + " before the work" * record.baseline
                head = _action("error" if record.exit_code else "ok", name, command)
                self._seen(head, f"{_whole(command)}{record.output}[exit {record.exit_code}]")
            case e.Noted() if record.reason != "aside":
                self._seen(styled(("! ", "yellow"), ("engine", "bold")), record.text, rows=2)
            case e.Collapsed() if not self.state.config.strict:
                self._seen(faint("closed turns collapsed to their summaries"))
            case e.Evicted() if record.results_before:
                self._seen(faint("older turns left the tape to make room"))
            case e.SectionWritten() if before and before.reply:
                self._seen(_action("ok", "section", str(record.index + 1)), before.reply.text)
            case e.Resumed() if record.unit:
                self._seen(faint("resumed"))
            case e.UnitEnded(resumable=False) if record.unit:
                style = f"bold {COLOURS.get(record.outcome, 'yellow')}"
                self._seen(Text(record.outcome, style))

    def _replied(self, reply: e.ModelReplied, unit: Unit) -> None:
        self.calls.append(reply)
        if thought := _readable(reply):
            self._seen(styled((f"∴ {one_line(thought, 200)}", "dim italic")), thought).paint = faint
        if not reply.calls and _speaks_to_user(self.state):  # shown until the engine has judged it
            self.chat.begin(_reply(unit.partial + reply.text))
        elif reply.text.strip() and reply.calls and reply.calls[0].name != "move":
            if unit.asked and unit.kept[-1].seq > unit.replied:  # its first words to the user
                self.chat.add(_reply(reply.text))
            else:
                self._seen(None, reply.text, rows=2).paint = faint

    def _seen(self, head: Text | None, body: str = "", rows: int = 0, gap: bool = False) -> Entry:
        entry = Entry(head, body, folded=rows, open=self.unfolded, gap=gap)
        self.observations.add(entry)
        return entry

    def _running(self, tool: str, subject: str) -> None:
        self.observations.void()
        self._streaming = "output"
        self.observations.begin(Entry(_action("running", tool, subject), folded=-LIVE_ROWS))

    def _stream(self, fragment: Fragment) -> None:
        kind = fragment.kind
        # Output with no action under way is that of the user's own command.
        in_chat = (
            not self.observations.under_way if kind == "output" else _speaks_to_user(self.state)
        )
        in_chat = in_chat and kind != "reasoning"
        feed = self.chat if in_chat else self.observations
        entry = feed.under_way if self._streaming == kind else None
        # A finished paragraph gets an entry of its own, so that it is not laid out again.
        if entry and entry.paint is markdown and entry.body.count("```") % 2 == 0:
            done, found, rest = entry.body.rpartition("\n\n")
            if found and rest[:1].strip() and done.count("```") % 2 == 0:
                entry.body, entry = done, feed.begin(Entry(None, rest, markdown, gap=True))
        if entry is None:
            paint = faint if kind == "reasoning" else Text
            tail = Entry(None, "", paint, folded=-LIVE_ROWS, gap=in_chat)
            entry = feed.begin(_reply("") if in_chat and kind == "text" else tail)
        entry.body, self._streaming = (entry.body + fragment.text)[-KEPT:], kind

    def _void(self) -> None:
        self._streaming = ""
        self.chat.void()
        self.observations.void()


def _works(name: str) -> bool:
    return bool(STATES[name].tools) and not STATES[name].opens_with_check


def _speaks_to_user(state: State) -> bool:
    """Whether a reply of plain text would now be a report or an answer, and not a stop."""
    unit = state.unit
    row = unit and unit.visit and STATES[unit.visit.state]
    reports = row and row.text_stops and not (state.config.strict and row.successors)
    return bool(unit and (unit.asked or reports))


def _said(text: str) -> Entry:
    folded = 10 if len(text) > LONG_MESSAGE else None
    return Entry(None, text, lambda t: Text(t, "bold"), Text("›", "bold cyan"), folded, gap=True)


def _reply(text: str) -> Entry:
    return Entry(None, text, markdown, Text("●", "magenta"), gap=True)


def _action(status: str, tool: str, subject: str, change: str = "") -> Text:
    glyph = _GLYPHS.get(status, (f"! {status} ", "yellow"))
    head = styled(glyph, (tool, "bold"), f" {one_line(subject, 200)}")
    if change:
        added, removed = (change.count(f"\n{s}") - change.count(f"\n{s * 3} ") for s in "+-")
        head += styled((f" +{added}", "green"), (f" -{removed}", "red"))
    return head


def _whole(subject: str) -> str:
    """What the one line of a head cannot show."""
    return "" if one_line(subject, 200) == subject else f"{subject}\n\n"


def _readable(reply: e.ModelReplied) -> str:
    fields = reply.reasoning or {}
    blocks = [block for block in fields.get("thinking_blocks") or () if isinstance(block, dict)]
    thought = fields.get("reasoning_content") or fields.get("reasoning")
    return str(thought or "\n\n".join(str(block.get("thinking", "")) for block in blocks)).strip()

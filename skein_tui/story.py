"""From display items to the entries of the panes, by the same steps live and on resume."""

import time
from collections.abc import Iterable

from msgspec.structs import replace
from rich.text import Text

from skein_core import events as e
from skein_core.analysis.attempt_table import as_typed, colour, headline, progress
from skein_core.analysis.display import Item, Projection, speaks_to_user
from skein_core.analysis.quiet import quiet_line
from skein_core.clips import one_line
from skein_core.headlines import CUT_SHORT
from skein_core.state import State, Unit
from skein_runtime.live import ChildAtWork, Fragment, Live, Retrying, Saving
from skein_runtime.shell.output import KEPT
from skein_tui.children import Children, table_entry
from skein_tui.entries import Entry, Feed, diff, faint, markdown, styled
from skein_tui.verdict import all_rows, ending, verdict_entry

LIVE_ROWS = 8  # of output or reasoning, while it is under way
DIFF_LINES = 24  # of an edit, above which it is folded
GLIMPSE = 5  # observations shown under the chat, on a narrow screen
LONG_MESSAGE = 2_000  # characters of the user's, above which it is folded
MESSAGE_ROWS = 10  # of the user's, above which it is folded, and which it keeps then
LOGIN_HINT = "/login sets the provider and its key, and /model the model."
_BETWEEN_STEPS = (
    *(e.ModelReplied, e.ModelFailed, e.ApprovalAnswered, e.ActionStarted, e.Observed),
    *(e.CheckStarted, e.CheckFinished, e.TrialStarted, e.TrialFinished, e.Ranked, e.UnitEnded),
)
_GLYPHS = {
    "ok": ("✓ ", "green"),
    "error": ("✗ ", "red"),
    "running": ("… ", "cyan"),
    "trial": ("◦ ", "cyan"),
}


class Story:
    def __init__(self, records: Iterable[e.Record]) -> None:
        self._projection = Projection()
        self.calls = self._projection.calls
        self.chat, self.observations = Feed(), Feed()
        self.children = Children()
        self.latest: Unit | None = None  # other than the session agent
        self.titles: dict[int, str] = {}  # of the units, by number
        self.undone = self._projection.undone
        self._endings: dict[int, tuple[str, str]] = {}  # each unit's, as a word and its style
        self._unchecked: set[int] = set()  # the units undone or redone since a check last ran
        self._checked_without = self._projection.taken_back  # when that check ran
        self.last: e.Record | Live | None = None
        self.step_began = 0.0  # by the monotonic clock
        self.unfolded = False
        self._opened = 0  # where the latest unit's observations start
        self._preface = 0  # how many of the last observations lead up to a call that is yet to run
        self._streaming = ""  # the kind of fragment that the entry under way takes
        for record in records:
            self.add(record)

    @property
    def state(self) -> State:
        return self._projection.state

    def add(self, news: e.Record | Live) -> None:
        self.last = news
        self.children.add(news)
        if isinstance(news, _BETWEEN_STEPS):
            self.step_began = time.monotonic()
        if isinstance(news, Saving | ChildAtWork):  # the status line or a child's row shows it
            return
        if isinstance(news, Fragment):
            return self._stream(news)
        if isinstance(news, Retrying | e.ModelCall):  # its fragments are void, or now a record
            self._void()
        if isinstance(news, e.ModelCall | e.UnitEnded):
            self._preface = 0
        if isinstance(news, e.Event):
            for item in self._projection.add(news):
                self._to_chat(item)
                self._to_observations(item)
            if not self._projection.unit.is_session_agent:
                self.latest = self._projection.unit
        if isinstance(news, e.Restored):
            self._unchecked.add(news.target)
        elif isinstance(news, e.CheckFinished):
            self._unchecked = set()
            self._checked_without = self._projection.taken_back

    @property
    def check_is_outdated(self) -> bool:
        """Whether an undo or a redo has left other files than the latest check saw."""
        return self._checked_without != self._projection.taken_back

    def standing(self, number: int) -> Text:
        """How a unit ended, and whether its changes are still there."""
        word, style = self._endings.get(number, ("", ""))
        if all(unit != number for unit, _ in self._projection.taken_back):
            return styled((word, style))
        back = "taken back" if number in self.undone else "partly taken back"
        since = ", not checked since" if number in self._unchecked else ""
        return styled((f"{word} · ", "dim"), (back + since, "yellow"))

    def note(self, text: str, style: str = "", mark: str = "·") -> None:
        self.chat.add(Entry(styled((text, style)), mark=Text(mark, style), gap=True))

    def side_by_side(self, width: int, height: int) -> list[Entry]:
        """For the chat's end: the children at work, or the table while its winner is checked."""
        unit = self._projection.unit
        if unit.ranked and not unit.ended:
            return [table_entry(unit.ranked)]
        return [] if unit.ended else self.children.entries(width, height)

    def glimpse(self) -> list[Entry]:
        """The latest observations of the unit at work."""
        if self.chat.under_way or self._projection.unit.is_session_agent:
            return []
        return [Entry(), *self.observations.entries[self._opened :][-GLIMPSE:]]

    def _to_chat(self, item: Item) -> None:
        chat, unit = self.chat, self._projection.unit
        if item.kind in ("command", "answer", "retraction"):
            chat.void()
        match item.kind, item.variant:
            case "user", _:
                said = self.last if isinstance(self.last, e.UserSaid) else None
                chat.add(_said(as_typed(said) if said else item.text))
                if item.subject:
                    chat.add(Entry(styled((f"attached {item.subject}", "dim"))))
            case "command", _:
                failure = f"  {item.status}" if item.status else ""
                head = styled((f"! {item.subject}", "bold"), (failure, "red"))
                chat.add(Entry(head, item.text, folded=-20, gap=True))
            case "unit", _:
                step = self._projection.step_title
                self.titles[unit.number] = step or one_line(item.text, 200)
                head = styled((f"task {unit.number}", "magenta"), (f"  {step}", "dim"))
                chat.add(Entry(head, folded=0, gap=bool(step)))
            case "draft", _:
                chat.begin(_reply(item.text))
            case ("answer", _) | ("remark", "to the user"):
                chat.add(_reply(item.text))
            case "result", "ok" if item.label == "ask":
                answered = unit.context.kept and unit.context.kept[-1].seq == item.seq
                chat.add(_reply(item.subject))
                chat.add(_said(item.text if answered else "(left to the model)"))
            case "report", _:
                self._void()
                self._report(item, unit)
            case "note", "warning":
                self.note(item.text, "yellow", "!")
            case "note", "undo":
                self.note(item.text, "red" if item.status else "", "↺")
            case "note", "cleared":
                self.chat = Feed()

    def _report(self, item: Item, unit: Unit) -> None:
        if (outcome := item.variant) in CUT_SHORT:
            self.note(item.text, "red" if outcome == "stopped" else "yellow", "■")
            failed = self.calls and isinstance(self.calls[-1], e.ModelFailed) and not progress(unit)
            if outcome == "stopped" and failed and "/login" not in item.text:
                self.chat.add(Entry(faint(LOGIN_HINT)))
        else:
            self.chat.add(_reply(item.text))
        if item.receipt:
            facts = item.receipt
            if quiet := quiet_line(unit, facts):
                self.chat.add(
                    Entry(styled((quiet, "dim")), str(facts), lambda _: all_rows(facts), folded=0)
                )
            else:
                self.chat.add(verdict_entry(facts, folded=unit.resumable))
            if not unit.is_session_agent:
                self._endings[unit.number] = ending(facts, bool(quiet))
        if unit.ranked:
            self.chat.add(table_entry(unit.ranked))
        elif unit.attempts.ended and unit.resumable:
            self.chat.add(Entry(faint(f"{progress(unit)}. /attempts shows them.")))

    def _to_observations(self, item: Item) -> None:
        unit = self._projection.unit
        if item.kind in ("started", "result", "check", "trial"):
            self.observations.void()
        match item.kind, item.variant:
            case "unit", _:
                self._heading(f"task {unit.number}", "magenta", gap=True)
                self._opened = len(self.observations.entries) - self._preface
            case "state", _:
                self._preface = 0 if item.label == "End" else self._preface  # no call runs there
                self._heading(item.label, "cyan", gap=False)
            case "stop", "hand-over":
                self._seen(styled(("■ summary", "bold")), item.text, rows=3)
            case "stop", "likely report":  # the chat shows it, unless the work is sent back
                self._seen(styled(("■ report", "bold")), item.text)
            case "thought", _:
                head = styled((f"∴ {one_line(item.text, 200)}", "dim italic"))
                self._aside(head, item.text, rows=0)
            case "reply", _ if item.subject.partition(",")[0] in ("", "move"):
                self._preface = 0  # its reasoning belongs to the state that it closes
            case "remark", "":
                self._aside(None, item.text, rows=2)
            case "failure", kind if kind != "interrupted":
                self._seen(styled(("✗ ", "red"), ("model", "bold")), item.text, rows=2)
            case "started", _:
                self._streaming = "output"
                self.observations.begin(Entry(_action("running", item), folded=-LIVE_ROWS))
            case "result", status if item.diff:
                entry = self._seen(_action(status, item), _long_subject(item) + item.diff)
                entry.paint, entry.abridged = diff, _start_of(entry.body)
                entry.folded = 4 * DIFF_LINES if entry.abridged else None  # lines may wrap
            case "result", status:
                self._seen(_action(status, item), _long_subject(item) + item.text)
            case "check", _:
                head = _action("error" if item.exit_code else "ok", item)
                self._seen(head, f"{_long_subject(item)}{item.text}[exit {item.exit_code}]")
            case "trial", _:  # a red one is often good news, so it gets no cross
                head = _action("trial", replace(item, label=f"{item.label} {item.status}"))
                self._seen(head, _long_subject(item) + item.text)
            case "child", "reader":
                about = f" {item.subject} {one_line(item.text, 200)}"
                self._seen(styled(("↳ ", "cyan"), ("reader", "bold"), about), item.text)
            case "attempt", _ if isinstance(self.last, e.AttemptEnded):
                ended = (f" {headline(self.last.attempt)}", colour(self.last.attempt))
                head = styled(("↳ ", "cyan"), (item.label.lower(), "bold"), ended)
                self._seen(head + faint(f" {item.subject}"), item.text)
            case "section", _:
                self._seen(_action("ok", item), item.text)
            case "engine", reason if reason != "aside":
                self._seen(styled(("! ", "yellow"), ("Skein told the model", "bold")), item.text, 2)
            case "note", "collapse" | "eviction":
                self._seen(faint(item.text))
            case "note", "resumed" if not unit.is_session_agent:
                self._seen(faint("resumed"))
            case "report", _ if not (unit.is_session_agent or unit.resumable):
                word, style = self._endings[unit.number]
                self._seen(Text(word, f"bold {style}"))

    def _seen(self, head: Text | None, body: str = "", rows: int = 0) -> Entry:
        entry, self._preface = Entry(head, body, folded=rows, open=self.unfolded), 0
        self.observations.add(entry)
        return entry

    def _aside(self, head: Text | None, body: str, rows: int) -> None:
        self.observations.add(Entry(head, body, faint, folded=rows, open=self.unfolded))
        self._preface += 1

    def _heading(self, title: str, style: str, gap: bool) -> None:
        """A call may open a unit or a state, and the words that came with it belong there too."""
        entry = Entry(styled((title, f"bold {style}")), folded=0, open=self.unfolded, gap=gap)
        self.observations.add(entry, above=self._preface)

    def _stream(self, fragment: Fragment) -> None:
        kind = fragment.kind
        if kind == "output":  # with no action under way, it is that of the user's own command
            in_chat = not self.observations.under_way
        else:
            in_chat = kind == "text" and speaks_to_user(self.state)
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


def _said(text: str) -> Entry:
    entry = Entry(None, text, lambda t: Text(t, "bold"), Text("›", "bold cyan"), gap=True)
    lines, shown = text.splitlines(), MESSAGE_ROWS - 1
    if len(lines) > MESSAGE_ROWS:
        entry.abridged = "\n".join([*lines[:shown], f"[{len(lines) - shown:,} more lines]"])
    entry.folded = MESSAGE_ROWS if entry.abridged or len(text) > LONG_MESSAGE else None
    return entry


def _reply(text: str) -> Entry:
    return Entry(None, text, markdown, Text("●", "magenta"), gap=True)


def _action(status: str, action: Item) -> Text:
    glyph = _GLYPHS.get(status, (f"! {status} ", "yellow"))
    head = styled(glyph, (action.label, "bold"), f" {one_line(action.subject, 200)}")
    if change := action.diff:
        added, removed = (change.count(f"\n{s}") - change.count(f"\n{s * 3} ") for s in "+-")
        head += styled((f" +{added}", "green"), (f" -{removed}", "red"))
    return head


def _start_of(change: str) -> str:
    """What stands for a long diff until it is unfolded. Nothing for a short one."""
    rows, shown = change.removesuffix("\n").split("\n"), DIFF_LINES + 3  # with its header
    if len(rows) > shown + 1:
        return "\n".join([*rows[:shown], f"[{len(rows) - shown} more lines. Ctrl-O unfolds.]"])
    return change if len(change) > LONG_MESSAGE else ""


def _long_subject(action: Item) -> str:
    """The subject, where the one line of a head cannot show all of it."""
    return "" if one_line(action.subject, 200) == action.subject else f"{action.subject}\n\n"

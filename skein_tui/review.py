"""The review screen: the files that the session or a unit changed, and each one's diff."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import BindingType
from textual.containers import Container
from textual.screen import Screen
from textual.widgets import Static
from textual.worker import Worker

from skein_core import events as e
from skein_core.analysis import marks
from skein_runtime import Agent, SkeinError, restoring
from skein_runtime.diagnostics import log
from skein_runtime.dialogue.diffing import (
    BY_A_COMMAND,
    Reversal,
    fate,
    shown_name,
    summary,
    unit_number,
)
from skein_runtime.history.change_set import ChangeSet, FileChange
from skein_runtime.history.diff import for_people
from skein_tui.diff import Diff, counts, in_pieces
from skein_tui.entries import Entry, faint, styled
from skein_tui.pane import Pane
from skein_tui.question import Question

_MARKS = {"changed": ("M", "cyan"), "new": ("A", "green"), "deleted": ("D", "red")}  # git's


async def open_review(app: App[None], agent: Agent, argument: str) -> None:
    changes = await restoring.changes(agent.engine, unit_number("diff", argument))
    if not (changes.files or (changes.units and not changes.unit)):
        raise SkeinError(summary(changes))
    await app.push_screen(Review(agent, changes, app.query_one(Question)))


class _Files(Pane):
    """The page keys are for the diff, wherever the focus is."""

    def page(self, direction: int) -> None:
        self.screen.query_one("#diff", Pane).page(direction)


class Review(Screen[None]):
    AUTO_FOCUS = "#files"
    BINDINGS: ClassVar[list[BindingType]] = [
        ("left", "scope(-1)"),
        ("right", "scope(1)"),
        ("n", "next_to_read"),
        ("u", "reverse"),
        ("q", "dismiss"),
    ]

    def __init__(self, agent: Agent, changes: ChangeSet, question: Question) -> None:
        super().__init__()
        self._agent, self._changes, self._question = agent, changes, question
        self._unit = changes.unit  # the one that is wanted, which may still be loading
        self._files = _Files("Files", id="files", follows=False).add_class("list")
        self._diff = Pane(id="diff", follows=False)
        self._summary, self._message, self._keys = Static(), Static(id="message"), Static()
        self._shown: FileChange | None = None
        self._asked: Reversal | None = None
        self._flagged: list[int] = []  # the files that have lines to read
        self._to_read, self._reading = list[int](), 0  # entries of the diff, and the one shown

    def compose(self) -> ComposeResult:
        yield from (self._summary, Container(self._files, self._diff), self._message, self._keys)

    def on_mount(self) -> None:
        self._list(self._changes)
        self.set_interval(0.5, self._show_keys)

    def on_resize(self) -> None:
        self.call_after_refresh(self._list_names)

    async def on_event(self, event: events.Event) -> None:
        """Only the very next key answers, so that words typed here by mistake change no file."""
        if isinstance(event, events.Key) and (asked := self._asked):
            self._say()
            if event.key.lower() == "y":
                self._start("reverse", partial(self._reverse, asked))
        await super().on_event(event)

    def on_pane_pointed(self) -> None:
        file = self._file
        if file is not self._shown:
            self._shown, self._diff.border_title = file, styled(shown_name(file) if file else "")
            self._diff.show([], afresh=True)
            self._to_read = []
            self._say()
            self._start("diff", self._load_diff)

    def action_scope(self, step: int) -> None:
        scopes = [None, *self._changes.units]
        self._unit = scopes[(scopes.index(self._unit) + step) % len(scopes)]
        self._start("list", self._load_list)

    def action_next_to_read(self) -> None:
        """Scrolls to the next lines to read in this file, or else opens the next file with some."""
        later = [index for index in self._to_read if index > self._reading]
        files, at = self._flagged, self._files.cursor or 0
        if not later and files and files != [at]:
            return self._files.point(next((index for index in files if index > at), files[0]))
        self._read(later or self._to_read)

    def _read(self, entries: list[int]) -> None:
        self._reading = entries[0] if entries else 0
        self._diff.scroll_to_entry(self._reading)

    def action_reverse(self) -> None:
        self._start("ask", self._ask)

    @property
    def _file(self) -> FileChange | None:
        return next(iter(self._changes.files[self._files.cursor or 0 :][:1]), None)

    def _start(self, group: str, job: Callable[[], Awaitable[None]]) -> None:
        """Beside the keyboard. A later job of the group ends the earlier one."""

        async def guarded() -> None:
            try:
                await job()
            except Exception as error:  # whatever it is, the interface stays
                log.info("review failed", exc_info=True)
                cause = str(error) if isinstance(error, SkeinError) else repr(error)
                self._say(styled((self._agent.engine.workspace.secrets.mask(cause), "red")))

        _: Worker[None] = self.run_worker(guarded, group=group, exclusive=True)

    async def _load_list(self) -> None:
        self._list(await restoring.changes(self._agent.engine, self._unit))

    def _list(self, changes: ChangeSet) -> None:
        before, self._changes = self._shown, changes
        self._flagged, names = self._files_to_read(), [file.name for file in changes.files]
        legend = " · n: next lines to read (!)" * bool(self._flagged)
        self._summary.update(styled((summary(changes), "bold"), (legend, "yellow")))
        self._list_names()
        first = min(self._flagged, default=0)
        self._files.point(names.index(before.name) if before and before.name in names else first)
        self.on_pane_pointed()

    def _list_names(self) -> None:
        """A long path loses its start, since its end tells more."""
        room, entries = max(self._files.size.width - 4, 2), []
        flagged = set(self._flagged)
        for index, file in enumerate(self._changes.files):
            warning = " !" if index in flagged else ""
            name, fits = shown_name(file), max(room - len(warning), 2)
            head = Text(name if len(name) <= fits else f"…{name[1 - fits :]}")
            head.append(warning, "bold yellow")
            head.style = "dim strike" if file.taken_back else ""
            mark = Text("↺") if file.taken_back else Text(*_MARKS[file.how])
            head.no_wrap, head.overflow = True, "ellipsis"
            entries.append(Entry(head, mark=mark, folded=0))
        self._files.show(entries)

    def _files_to_read(self) -> list[int]:
        return [
            index
            for index, file in enumerate(self._changes.files)
            if any(marks.SIGNS[mark.state] == "!" for mark in self._marks_on(file))
        ]

    def _marks_on(self, file: FileChange) -> list[e.Mark]:
        """The latest that were made for this very content."""
        wanted = file.name, file.after and file.after.blob
        for judged in (r for r in reversed(self._agent.records) if isinstance(r, e.Judged)):
            if own := [m for m in judged.marks if (m.lines.path, m.lines.blob) == wanted]:
                return own
        return []

    async def _load_diff(self) -> None:
        if file := self._shown:
            diff = await for_people(self._changes, file, self._agent.engine.workspace.secrets)
            title = styled(shown_name(file), (f" {fate(file)}", "not bold"))
            self._diff.border_title = title + counts(diff)
            pieces = in_pieces(marks.in_diff(diff, self._marks_on(file)), file.name)
            self._diff.show([*map(_entry, pieces)], afresh=True)
            self._to_read = [index for index, piece in enumerate(pieces) if piece.is_to_be_read]
            self._read(self._to_read)

    async def _ask(self) -> None:
        if file := self._file:
            self._say(faint("Looking at the file…"))
            reversal = await Reversal.of(self._agent, file)
            if file is self._file:
                doubt = f"\n{BY_A_COMMAND}" if reversal.by_a_command else ""
                self._say(styled((reversal.question, "bold reverse"), doubt), reversal)

    async def _reverse(self, reversal: Reversal) -> None:
        try:
            note = reversal.carry_out()
        finally:
            await self._load_list()
        self._say(styled(note))

    def _say(self, text: Text | None = None, asked: Reversal | None = None) -> None:
        self._asked, self._message.display = asked, bool(text)
        self._message.update(text or "")
        self._show_keys()

    def _show_keys(self) -> None:
        verb = "brings" if self._file and self._file.taken_back else "takes"
        keys = faint(
            f"↑ ↓ file · PgUp PgDn scroll · ← → task · u {verb} the file back · Esc closes"
        )
        if self._asked:
            keys = Text(
                "y confirms, and any other key cancels. A copy is kept of what it replaces.", "bold"
            )
        elif self._question.pending:
            keys = Text("Skein needs an answer. Esc goes back to it.", "bold reverse")
        self._keys.update(keys, layout=False)


def _entry(piece: Diff) -> Entry:
    return Entry(None, "\n".join(line.sign + line.text for line in piece.lines), lambda _: piece)

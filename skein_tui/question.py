"""Approvals and the model's questions, above the input. The draft keeps the keyboard."""

import time

import anyio
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.widgets import OptionList

from skein_core import events as e
from skein_runtime.dialogue.questions import by_number, parse_approval, who_asks
from skein_runtime.shell.output import visible
from skein_tui.entries import Entry, diff, faint, markdown, styled
from skein_tui.pane import Pane

GRACE = 0.4  # seconds in which arrows and clicks are taken to be meant for something else


class Menu(OptionList, can_focus=False):
    """A list that is worked from the input beside it."""

    def move(self, step: int) -> None:
        (self.action_cursor_down if step > 0 else self.action_cursor_up)()


class Question(Vertical):
    """The engine's `User`. Nothing that was typed before a question appeared can answer it."""

    def __init__(self) -> None:
        super().__init__()
        self.pane, self.menu = Pane(id="asked", follows=False, more="PgDn for more"), Menu()
        self._approval: e.ApprovalAsked | None = None
        self._choices: list[str] = []
        self._answered: anyio.Event | None = None
        self._line, self._since = "", 0.0

    def compose(self) -> ComposeResult:
        self.pane.can_focus = False
        yield from (self.pane, self.menu)

    @property
    def pending(self) -> bool:
        return self._answered is not None

    async def approve(self, question: e.ApprovalAsked) -> e.ApprovalAnswered:
        self._approval = question
        child, reason = who_asks(visible(question.reason))
        subject, rules = visible(question.subject), question.rules
        if question.diff and reason.startswith(f"{subject} "):  # a path, which is said once
            entries = [Entry(Text.assemble((subject, "bold"), (reason[len(subject) :], "dim")))]
        else:
            entries = [Entry(Text(subject, "bold")), Entry(faint(reason))]
        always = "Allow always"
        if question.diff and len(rules) == 1 and rules[0].endswith(f"/{question.subject}"):
            always += ", for this file"
        elif rules:
            entries.append(Entry(faint(f"Always would allow {visible(', '.join(rules))}")))
        if question.diff:  # last, or a long one would hide what "always" means
            entries.append(Entry(None, visible(question.diff), diff))
        choices = {"y": "Allow once", "a": always, "n": "Refuse, or: n REASON"}
        if not rules:
            del choices["a"]
        title = f"Allow {visible(question.tool)}?"
        line = await self._ask(f"{child} asks: {title}" if child else title, entries, choices)
        return parse_approval(line, question) or e.ApprovalAnswered("nobody")

    async def answer(self, question: str) -> str | None:
        self._approval, (child, question) = None, who_asks(question)
        entries, choices = [Entry(None, question, markdown)], {"": "Let the model decide"}
        return await self._ask(f"{child or 'The model'} asks", entries, choices) or None

    async def offer(self, question: str, details: str, choices: dict[str, str]) -> str:
        """Gives the key of a choice, or a longer yes or no."""
        self._approval = e.ApprovalAsked("", "", "")  # so that no other line answers
        return (await self._ask(question, [Entry(None, details, styled)], choices)).lower()

    def move(self, step: int) -> None:
        if time.monotonic() - self._since > GRACE:
            self.menu.move(step)

    def take(self, line: str, begun: float) -> bool:
        """Whether Enter, on a line that was begun at that time, answers the question."""
        if self.pending and self.menu.highlighted is not None:
            self.close(self._choices[self.menu.highlighted])
            return False
        if self._approval:  # to a question of the model's, a digit is itself the answer
            line = by_number(line, self._choices)
            fits = line.lower() in self._choices or bool(parse_approval(line, self._approval))
        else:
            fits = line[:1] not in "/!"
        if answers := bool(self.pending and fits and begun > self._since):
            self.close(line)
        return answers

    def close(self, line: str = "") -> None:
        if self._answered:
            self._answered.set()
            self._line, self._answered = line, None

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if event.time - self._since > GRACE:
            self.close(self._choices[event.option_index])
        self.menu.highlighted = None

    async def _ask(self, title: str, entries: list[Entry], choices: dict[str, str]) -> str:
        self.pane.border_title = Text(title)
        self.pane.show(entries, afresh=True)
        self.pane.refresh(layout=True)
        numbered = enumerate(choices.items(), 1)
        rows = (f"{n} {key}  {label}" if key else label for n, (key, label) in numbered)
        self.menu.set_options(rows).highlighted = None
        self._choices, self._since, self._answered = list(choices), time.monotonic(), anyio.Event()
        self.display = True
        try:
            await self._answered.wait()
            await anyio.lowlevel.checkpoint()  # an interrupt wins over the answer
            return self._line
        finally:
            self._answered, self.display = None, False

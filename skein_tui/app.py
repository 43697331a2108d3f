"""The main screen: its layout, its keys, and the one place that brings it up to date."""

import gc
import time
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.widgets import Static

from skein_core.analysis.attempt_table import how_to_go_on
from skein_core.clips import one_line
from skein_runtime.dialogue.slash import Dialogue
from skein_tui.account import Account
from skein_tui.conversation import Conversation
from skein_tui.entries import Entry, faint, styled
from skein_tui.keyboard import Driver
from skein_tui.mode_key import ModeKey
from skein_tui.pane import Pane
from skein_tui.prompt import Prompt
from skein_tui.question import Question
from skein_tui.shared.attention import Attention, Phase
from skein_tui.status import doing, running_jobs, status
from skein_tui.steering_keys import SteeringKeys
from skein_tui.task import task_entries
from skein_tui.terminal_handover import suspend

WIDE = 100  # columns; below this the panes are tabs
FRAME = 0.05  # seconds
SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
CHILDRENS_TAPES = "Only attempts have called the model. `skein tape ID` shows what they sent"
WELCOME = (
    "Ask about this project, or say what to change.\n\n"
    "/check COMMAND names what must pass before the work counts as done. "
    "@PATH attaches a file, and /help lists the rest."
)


class Skein(App[None], inherit_bindings=False):
    CSS_PATH = "skein.tcss"
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "Prompt"
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (WIDE, "wide")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(key, action, priority=True)
        for key, action in {
            "escape": "escape",
            "ctrl+c": "control_c",
            "ctrl+d": "control_d",
            "ctrl+q": "quit",
            "ctrl+z": "suspend",
            "ctrl+t": "tape",
            "ctrl+o": "unfold",
            "shift+tab": "mode",
            "ctrl+b": "background",
            "pageup": "page(-1)",
            "pagedown": "page(1)",
        }.items()
    ]

    def __init__(self, dialogue: Dialogue, account: Account, message: str | None = None) -> None:
        super().__init__(Driver, ansi_color=True)  # or NO_COLOR would give black on black
        self.theme = "ansi-dark"
        self.agent, self._message = dialogue.agent, message
        self.talk = Conversation(self, dialogue, account, self._changed, self._give_back)
        self.chat, self.observation = Pane("Chat", id="chat"), Pane("Observation", id="observation")
        self.task_pane = Pane("Task", id="task", follows=False)
        self.panes = (self.chat, self.observation, self.task_pane)
        self.question, self._mode_key = Question(), ModeKey(self, self.agent, self._hint)
        self.agent.user = self.question
        self.prompt = Prompt(self.question, self.agent.engine.workspace, self.talk.commands)
        self._attention = Attention(self.agent, dialogue.notify, self._to_terminal)
        self._steering = SteeringKeys(self.talk, self.prompt, self.question, self._hint)
        self._lines = {name: Static(id=name) for name in ("activity", "status")}
        self._tab, self._story, self._stale = self.chat, self.talk.story, True
        self._since, self._flash = time.monotonic(), ("", 0.0)  # a hint, and when it ends
        self._room = self.chat.size

    def compose(self) -> ComposeResult:
        yield Horizontal(self.chat, Vertical(self.task_pane, self.observation), id="panes")
        yield from (self.question, self.prompt.menu, self._lines["activity"], self.prompt)
        yield self._lines["status"]

    def on_mount(self) -> None:
        self._ticker = self.set_interval(FRAME, self._draw)
        self._job_watch = self.set_interval(1, self._changed, pause=True)  # a job ends in silence
        self.action_tab(0)
        self._draw()

    def on_ready(self) -> None:
        gc.enable()  # the command turns it off until the first paint
        self.talk.begin(self._message)

    async def on_unmount(self) -> None:
        self._attention.close()
        await self.talk.end()

    def on_resize(self) -> None:
        self.call_after_refresh(self.action_tab, self.panes.index(self._tab))
        self.call_after_refresh(self._changed)

    def on_prompt_sent(self, event: Prompt.Sent) -> None:
        self._mode_key.settle()
        if not self.talk.working:
            self._since = time.monotonic()
        if not self.talk.working or event.line.startswith(("/", "!")):
            self.action_tab(0)
        self.chat.show(self.chat.entries, afresh=True)
        self.talk.send(event.line)

    def on_prompt_failed(self, event: Prompt.Failed) -> None:
        self.talk.story.note(event.cause, "red", "✗")
        self.action_tab(0)
        self._changed()

    async def on_event(self, event: events.Event) -> None:
        """Keys are routed as they arrive, so that what is typed in a pane reaches the input."""
        typed = isinstance(event, events.Key) and event.is_printable and event.key != "space"
        if (typed or isinstance(event, events.Paste)) and not event.is_forwarded and self._main:
            self.screen.set_focus(self.prompt)
        is_up = isinstance(event, events.Key) and event.key == "up" and not event.is_forwarded
        if not (is_up and self._main and self._steering.take_back()):
            await super().on_event(event)

    def on_key(self, event: events.Key) -> None:
        if self._main and event.key == "tab":
            event.prevent_default()
            if not self._steering.queue():
                self._next_pane()

    def action_tab(self, index: int) -> None:
        self._tab = self.panes[index]
        self._tab.screen.query_one("#panes").set_classes(f"showing-{self._tab.id}")
        for pane in self.panes:
            tabs = (
                f"[@click=app.tab({n})][{'b reverse' if each is pane else 'not b'}] "
                f"{str(each.id).title()} [/][/]"
                for n, each in enumerate(self.panes)
            )
            pane.border_title = "".join(tabs) if self.size.width < WIDE else str(pane.id).title()

    def action_escape(self) -> None:
        if not self._main:
            self.screen.dismiss()
        elif self.prompt.menu.display:
            self.prompt.close_menu()
        else:
            self._steering.escape()
            self.talk.interrupt()
            self.action_tab(0)
            self.screen.set_focus(self.prompt)

    def action_control_c(self) -> None:
        text = self.screen.get_selected_text() or self.prompt.selected_text
        if text := text or (self.focused.pointed_text() if isinstance(self.focused, Pane) else ""):
            self.copy_to_clipboard(text)
            self.screen.clear_selection()
            self._hint("Copied")
        elif self._main and self.prompt.is_in_use:
            self.prompt.put_away()
        elif self.talk.working or self.talk.command or not self._main:
            self.action_escape()
        elif self._flash[0].startswith("Ctrl-C") and time.monotonic() < self._flash[1]:
            self.exit()
        else:
            self._hint("Ctrl-C again leaves")

    def action_control_d(self) -> None:
        if self._main:
            (self.prompt.action_delete_right if self.prompt.is_in_use else self.exit)()

    def action_suspend(self) -> None:
        self.run_worker(suspend(self), group="suspend")

    def action_mode(self) -> None:
        if self._main:
            self._mode_key.press()

    def action_background(self) -> None:
        self._steering.to_background()

    def action_tape(self) -> None:
        from skein_core.analysis.session import Session
        from skein_tui.tape import TapeView

        if not self.talk.story.calls:
            only_children = self.talk.story.children.calls
            self._hint(CHILDRENS_TAPES if only_children else "The model has not been called yet")
        elif self._main:
            self.push_screen(TapeView(Session(self.agent.records)))

    def action_unfold(self) -> None:
        tapes = self.screen.query("#tape").results(Pane)
        panes = [self.chat, self.observation] if self._main else [*tapes]
        unfold = not any(entry.open for pane in panes for entry in pane.entries)
        self.talk.story.unfolded = unfold and self._main
        for pane in panes:
            for entry in pane.entries:
                entry.open = unfold
            pane.refresh()

    def action_page(self, direction: int) -> None:
        if isinstance(self.focused, Pane):
            self.focused.page(direction)
        elif self._main:
            (self.question.pane if self.question.pending else self._tab).page(direction)

    @property
    def _main(self) -> bool:
        """Whether no picker or tape view covers the main screen."""
        return len(self.screen_stack) == 1

    def _next_pane(self) -> None:
        """The input comes after the chat, and before the other panes."""
        order = (self.prompt, self.observation, self.task_pane, self.chat)
        at = self.focused if self.focused in order[1:] or self._tab is self.chat else self._tab
        target = order[((order.index(at) if at in order else 0) + 1) % len(order)]
        self.action_tab(self.panes.index(target) if isinstance(target, Pane) else 0)
        self.screen.set_focus(target)

    def _give_back(self, line: str) -> None:
        if not self.prompt.text and self.is_running:
            self.prompt.put(line)

    def _hint(self, text: str) -> None:
        self._flash = text, time.monotonic() + 2
        self._changed()

    def _to_terminal(self, text: str) -> None:
        if self._driver:
            self._driver.write(text)

    def _changed(self) -> None:
        """However much happens in a frame, it is drawn once."""
        self._stale = True
        if self.is_running:
            self._ticker.resume()

    def _draw(self) -> None:
        talk, story, width = self.talk, self.talk.story, self.size.width
        # A question takes rows from the chat, and the children's rows have to fit what is left.
        room, self._room = self._room, self.chat.size
        if self._stale or (talk.working and room != self._room):
            afresh, self._story, self._stale = story is not self._story, story, False
            welcome = [Entry(Text("Skein", "bold magenta"), WELCOME, faint, gap=True)]
            # With the other panes out of sight, the chat ends in a glimpse of the work.
            glimpse = story.glimpse() if talk.working and width < WIDE else []
            if talk.working:
                glimpse = story.side_by_side(self._room.width - 2, self._room.height) or glimpse
            self.chat.show(
                story.chat.entries + glimpse + talk.unrecorded.entries or welcome, afresh
            )
            nothing = [Entry(faint("Each action and its result appear here."))]
            self.observation.show(story.observations.entries or nothing, afresh)
            self.task_pane.show(task_entries(story), afresh)
            watch = self._job_watch
            (watch.resume if running_jobs(self.agent.engine.workspace) else watch.pause)()
            rows = 2 if width < WIDE else 1
            line = status(story, talk.model, self.agent.engine.workspace, width - 2, rows)
            self._lines["status"].update(line, layout=False)
        text, activity = self._steering.unread(), self._lines["activity"]
        text += self._activity()
        activity.update(text, layout=text.plain.count("\n") + 1 != activity.size.height)
        busy: Phase = "asks" if self.question.pending else "works"
        self._attention.show(busy if talk.working else "rests")
        if not (talk.working or talk.command or time.monotonic() < self._flash[1]):
            self._ticker.pause()

    def _activity(self) -> Text:
        now = time.monotonic()
        if self._flash[0] and now < self._flash[1]:
            return Text(self._flash[0], "bold")
        if self.question.pending:
            return faint("Type an answer, or choose with ↑ ↓; then Enter · Esc interrupts")
        if self.talk.working or self.talk.command:
            what = one_line(doing(self.talk.story) if self.talk.working else self.talk.command, 200)
            clock = f"{now - max(self._since, self.talk.story.step_began):.0f} s"
            if self.size.width > 60:
                clock += f" · Esc interrupts{self._steering.advice()}"
            what = one_line(what, max(self.size.width - len(clock) - 7, 2))
            return styled((SPINNER[int(now * 10) % 10], "cyan"), f" {what}", (f" · {clock}", "dim"))
        if self.agent.engine.unfinished or self.agent.engine.waiting:
            advice = how_to_go_on(self.agent.engine.unfinished, bool(self.agent.engine.waiting))
            return styled("Cut short. ", (advice, "dim"))
        if self.agent.engine.queued:
            return faint("/resume sends what is queued · /unqueue takes it back")
        if (plan := self.talk.story.state.plan) and plan.done < len(plan.items):
            step = f"step {plan.done + 1} of {len(plan.items)}"
            return faint(f"/execute runs the plan from {step} · /help · Ctrl-Q leaves")
        return faint("/help · Shift-Tab mode · Tab panes · Ctrl-O unfolds · Ctrl-Q leaves")

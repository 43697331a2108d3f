"""What becomes of an entered line: a picker, a command or work. It runs beside the keyboard."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial

import anyio
from attrs import evolve
from rich.console import Group
from rich.text import Text
from textual.app import App

from skein_core import events as e
from skein_runtime import SkeinError
from skein_runtime.diagnostics import log
from skein_runtime.dialogue import controls
from skein_runtime.dialogue.questions import is_yes
from skein_runtime.dialogue.queueing import unread
from skein_runtime.dialogue.slash import OTHER_INPUT, Dialogue, Response
from skein_runtime.live import Live
from skein_tui.account import Account
from skein_tui.children import table_entry
from skein_tui.entries import Entry, Paint, diff, grid, styled
from skein_tui.own_command import Unrecorded, lend
from skein_tui.question import Question
from skein_tui.story import Story

STOPPING = 30  # seconds that a line waits for interrupted work to end
OWN_COMMANDS = {
    "/tape": "See what the model was sent on any call",
    "/sessions": "Pick another session of this workspace",
    "/login": "Set up a provider",
}
KEYS = OTHER_INPUT | {
    "Enter": "Send; while a task works, steer it",
    "Ctrl-J": "Add a line, as does Alt-Enter",
    "Ctrl-G": "Write the draft in $EDITOR",
    "Ctrl-R": "Search the history",
    "Ctrl-Z": "Suspend, until the shell's fg. Ctrl-_ undoes an edit of the draft",
    "↑ ↓": "History, completions, or the answers to a question. ↑ takes back a waiting message",
    "Esc": "Close a menu, or interrupt the work. Twice at rest: /rewind",
    "Tab": "Complete, or go to the next pane. There ↑ ↓ Home End move, and Enter unfolds",
    "Tab, at work": "Queue the draft for after the task",
    "Ctrl-B": "Send the running command to the background",
    "Shift-Tab": "Go to the next permission mode",
    "PgUp PgDn": "Scroll",
    "Ctrl-O": "Unfold or fold all receipts and observations",
    "Ctrl-T": "See what the model was sent",
    "Ctrl-C": "Copy a selection or a pane's entry; else empty the input, or interrupt",
    "Ctrl-Q": "Leave, as does Ctrl-D in an empty input",
}


class Conversation:
    def __init__(
        self,
        app: App[None],
        dialogue: Dialogue,
        account: Account,
        changed: Callable[[], None],
        give_back: Callable[[str], None],
    ) -> None:
        self._app, self._account = app, account
        self.unrecorded = Unrecorded()
        self._dialogue = evolve(
            dialogue,
            confirm=self._confirm,
            confirm_files=self._confirm_files,
            choose=self._choose,
            lend=partial(lend, app, dialogue.agent.root),
            show=self._show_output,
            copy=app.copy_to_clipboard,
        )
        dialogue.agent.engine.extensions.reserved.update(OWN_COMMANDS)
        self._changed, self._give_back = changed, give_back
        self.agent, self.story = dialogue.agent, Story(dialogue.agent.records)
        if dialogue.notice:
            self.story.note(dialogue.notice)
        self.model = "loading the model…"
        self.command = ""  # the one under way
        self.working = self._no_model = self._confirming = False
        self._scope = anyio.CancelScope()  # of that command
        self._is_interrupted = False  # whether the work under way has been told to end
        self._waiting_lines = anyio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()
        self.agent.listen(self._heard)

    def commands(self) -> dict[str, str]:
        shared = {f"{c.name} {c.argument}".strip(): c.summary for c in self._dialogue.commands()}
        return shared | OWN_COMMANDS

    def begin(self, message: str | None) -> None:
        async def load_and_send() -> None:
            await self._load_model()
            if message:  # with no model, it waits in the input for the login to end
                (self._give_back if self._no_model else self.send)(message)

        self._start(load_and_send, message or "")

    def send(self, line: str) -> None:
        self._start(partial(self._enter, line), line)

    def interrupt(self) -> None:
        """A command of the user's is ended alone, and the unit beside it goes on."""
        if self.command.lower().startswith(("!", "/mcp")) or self._confirming:
            self._scope.cancel()
        else:
            self._is_interrupted = self.working
            self.agent.interrupt()

    async def end(self) -> None:
        """Returns once the journal says that the work was interrupted."""
        self.agent.interrupt()
        self._scope.cancel()
        while self.working or self.command:
            await anyio.sleep(0.01)
        for task in self._tasks:
            task.cancel()

    async def _offer(self, question: str, details: str, choices: dict[str, str]) -> str:
        self._confirming = True
        try:
            return await self._app.query_one(Question).offer(question, details, choices)
        finally:
            self._confirming = False

    async def _confirm(self, question: str, details: str) -> bool:
        return is_yes(await self._offer(question, details, {"y": "Yes", "n": "No"}))

    async def _confirm_files(
        self, question: str, details: str, files: Mapping[str, str]
    ) -> Sequence[str]:
        choices = {"y": "Yes", "n": "No", "c": "Choose the files"}
        if (answer := await self._offer(question, details, choices)) != "c":
            return list(files) if is_yes(answer) else []
        from skein_tui import dialogs

        return await dialogs.tick(self._app, question, files)

    async def _choose(self, title: str, note: str, options: Mapping[str, str]) -> str | None:
        from skein_tui import dialogs

        return await dialogs.ask(self._app, title, note, options)

    def _show_output(self, output: str) -> None:
        self.unrecorded.show(output)
        self._changed()

    def _heard(self, item: e.Record | Live) -> None:
        if isinstance(item, e.UserRan):
            self.unrecorded.recorded()
        self.story.add(item)
        self._changed()

    def _start(self, job: Callable[[], Awaitable[None]], line: str) -> None:
        """Not as a Textual worker, which would be cancelled on exit with its unit half-ended."""

        async def guarded() -> None:
            try:
                await job()
            except Exception as error:  # whatever it is, the interface and the draft stay
                log.info("line failed", exc_info=True)
                cause = str(error) if isinstance(error, SkeinError) else repr(error)
                self.story.note(self.agent.engine.workspace.secrets.mask(cause), "red", "✗")
                # A bare command is quickly typed again, and the next line would be glued to it.
                if not re.fullmatch(r"/[\w:-]*", line):
                    self._give_back(line)
            self._changed()

        task = asyncio.create_task(guarded())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _load_model(self) -> None:
        try:
            self.model, self._no_model = (await self.agent.model.info()).name, False
        except SkeinError as why:
            self.model, self._no_model = "no model", True
            self.story.note(str(why))
            self.send("/login")

    async def _let_interruption_finish(self) -> None:
        """Work takes a moment to end after Esc. The lines entered meanwhile wait, in order."""
        is_ending = self._is_interrupted or (self.command and self._scope.cancel_called)
        if is_ending or self._waiting_lines.locked():
            async with self._waiting_lines:
                with anyio.move_on_after(STOPPING):
                    while self._is_interrupted or self.command:
                        await anyio.sleep(0.01)

    async def _enter(self, line: str) -> None:
        await self._let_interruption_finish()
        if self._confirming:
            raise SkeinError("Answer the question first, with y or n.")
        if self.command:
            raise SkeinError(f"{self.command.split()[0]} is still under way. Esc ends a !COMMAND.")
        if self._no_model and line[0] not in "/!":
            self._give_back(line)
            line = "/login"
        self.command = line
        self._changed()
        beside = self.working and line.startswith("!")
        shown = self.unrecorded.running(self.agent.engine.workspace.secrets.mask(line))
        try:
            with shown if beside else nullcontext(), anyio.CancelScope() as self._scope:
                chosen = await self._own_command(line)
                answer = await self._dialogue.enter(chosen) if chosen else None
        finally:
            self.command = ""
        if self._scope.cancelled_caught:
            if not self.working:
                self.story.chat.void()
            self.story.note(f"{line} was interrupted.", "yellow", "■")
        elif answer:
            if answer.then == "redraw":
                self.story = Story(self.agent.records)
            if answer.ran:
                self.unrecorded.ended(answer.ran)
            if answer.draft:
                self._give_back(answer.draft)
            self._show_answer(answer)
            if answer.then == "quit":
                self._app.exit()
            elif answer.then == "work" and not self.working:
                await self._work(line)
            elif line.lower().startswith("/model") and not self._no_model:
                await self._load_model()

    async def _work(self, line: str) -> None:
        self.working, known = True, len(self.agent.records)
        self._changed()
        try:
            outcome = (await self.agent.run()).outcome
        finally:
            self.working = self._is_interrupted = False
        paid = e.ModelReplied | e.ChildCalled
        replies = (record for record in self.agent.records[known:] if isinstance(record, paid))
        if outcome == "stopped" and not any(replies):  # so that Enter tries again
            self._give_back(line)

    async def _own_command(self, line: str) -> str | None:
        """Do what only this interface can. Returns the line that is left for the dialogue."""
        word = line.lower()
        if (first := word.split()[0]) in OWN_COMMANDS and first != word:
            raise SkeinError(f"{first} takes no argument, so nothing was done.")
        if word == "/help":
            rows = [(name, styled(what)) for name, what in (self.commands() | KEYS).items()]
            text = "\n".join(f"{name}  {what}" for name, what in rows)
            self._show(text, lambda _: grid(rows))
            return None
        if first == "/diff":
            from skein_tui.review import open_review

            await open_review(self._app, self.agent, line[len(first) :].strip())
            return None
        if word == "/tape":
            await self._app.run_action("tape")
            return None
        if word == "/resume" and not (self.agent.engine.unfinished or unread(self.agent)):
            word = "/sessions"
        if word not in ("/sessions", "/model", "/login"):
            return line
        if self.working:
            raise SkeinError(f"{line} has to wait while a task works. Esc interrupts it.")
        from skein_tui import dialogs

        if word == "/sessions":
            session = await dialogs.pick_session(self._app, self.agent)
            return session and f"/resume {session}"
        if word == "/model" and not self._no_model:
            name = await dialogs.pick_model(self._app, self._account, self.model)
            return name and f"/model {name}"
        if model := await dialogs.log_in(self._app, self._account):
            await controls.change_model(self.agent, model)
            self.agent.engine.choices.model_name = ""
            await self._load_model()
        return "/model" if model else None

    def _show_answer(self, answer: Response) -> None:
        if answer.ranked:
            table = table_entry(answer.ranked, whole=True)
            self._show(table.body, table.paint)
        elif answer.preface:  # in one entry, so that a long diff does not push it out of view
            parts = styled(answer.preface), *([Text(), diff(answer.text)] if answer.text else [])
            self._show(f"{answer.preface}\n\n{answer.text}", lambda _: Group(*parts))
        elif answer.text:
            self._show(answer.text, styled)

    def _show(self, text: str, paint: Paint) -> None:
        self.story.chat.add(Entry(None, text, paint, gap=True, leads=not self.working))

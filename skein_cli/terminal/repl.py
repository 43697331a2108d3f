"""`skein --plain`: a dialogue in lines. The prompt stays open while a unit works, for steering."""

import base64
import os
import re
import signal
import sys
from contextlib import closing, nullcontext, suppress
from functools import partial

import anyio
from anyio.abc import TaskGroup
from attrs import evolve
from prompt_toolkit import PromptSession
from prompt_toolkit.patch_stdout import patch_stdout

from skein_cli.terminal.asking import TerminalUser
from skein_cli.terminal.line_editor import LineEditor
from skein_cli.terminal.progress import Progress, say, say_diff
from skein_cli.terminal.signals import on_signals
from skein_core import events as e
from skein_core.analysis.attempt_table import as_typed, how_to_go_on
from skein_core.clips import one_line
from skein_runtime import Agent, SkeinError
from skein_runtime.dialogue.questions import by_number, is_yes
from skein_runtime.dialogue.slash import Dialogue, Response
from skein_runtime.live import Live
from skein_runtime.shell.processes import BASH
from skein_tui.shared.attention import Attention

STOPPING = 30  # seconds that a line waits for interrupted work to end
RECAP = 6  # messages and reports shown when a session is opened again


async def converse(dialogue: Dialogue, request: str | None = None) -> None:
    async with (agent := dialogue.agent):
        say(f"Skein in {agent.root}. /help lists the commands.", dim=True)
        _recap(agent)
        async with anyio.create_task_group() as tasks:
            repl = _TerminalRepl(dialogue, tasks) if sys.stdin.isatty() else _Repl(dialogue)
            await tasks.start(on_signals, repl.signalled)
            await repl.run(request or "")
            tasks.cancel_scope.cancel()
    if agent.records:
        say(f"To go on: skein --plain --resume {agent.session}", True, dim=True)


def _recap(agent: Agent) -> None:
    said = [record for record in agent.records if isinstance(record, e.UserSaid | e.UnitEnded)]
    for record in said[-RECAP:]:
        text = f"> {as_typed(record)}" if isinstance(record, e.UserSaid) else record.report
        say(one_line(text, 200), dim=True)
    if agent.engine.unfinished:
        say(f"A task was cut short. {how_to_go_on(agent.engine.unfinished)}", bold=True)


class _Repl:
    """For lines from a pipe: each is worked to its end before the next is read."""

    def __init__(self, dialogue: Dialogue) -> None:
        self.dialogue, self.agent = dialogue, dialogue.agent
        self.leaving, self.draft = False, ""
        self.progress = Progress(
            self.agent, resume=lambda unit: how_to_go_on(unit, bool(self.agent.engine.waiting))
        )
        self.agent.listen(self.heard)

    def heard(self, news: e.Record | Live) -> None:
        self.progress(news)

    async def run(self, first: str) -> None:
        if await self.enter(first):
            await self.work()
        while not self.leaving and (line := await anyio.to_thread.run_sync(sys.stdin.readline)):
            if await self.enter(line.removeprefix("\ufeff")):
                await self.work()

    def leave(self) -> None:
        self.leaving = True
        self.agent.interrupt()

    def signalled(self, number: int) -> None:
        self.leave()

    async def enter(self, line: str) -> bool:
        """True if there is work to do."""
        try:
            answer = await self.dialogue.enter(line.strip()) if line.strip() else Response()
        except SkeinError as error:
            say(str(error), True, fg="red")
            return False
        self.draft = answer.draft or self.draft
        if answer.ran:
            self.progress.ran(answer.ran)
        if answer.preface:
            say(answer.preface + "\n" * bool(answer.text))
        if answer.text:
            (say_diff if answer.is_diff else say)(answer.text)
        if answer.then == "redraw" and not line.lower().startswith("/clear"):
            _recap(self.agent)
        if answer.then == "quit":
            self.leave()
        return answer.then == "work"

    async def work(self) -> None:
        try:
            await self.agent.run()
        except SkeinError as error:
            say(str(error), True, fg="red")


class _TerminalRepl(_Repl):
    def __init__(self, dialogue: Dialogue, tasks: TaskGroup) -> None:
        super().__init__(evolve(dialogue, confirm=self._confirm, lend=self._lend, copy=_copy))
        self._missed: list[e.Record | Live] | None = None  # while a program has the terminal
        self._tasks, self._own_command = tasks, False
        self._is_interrupted = False  # whether the work under way has been told to end
        self.agent.user = TerminalUser(self._ask)
        names = [command.name for command in dialogue.commands()]
        self._input = LineEditor(self.agent.engine.workspace, names)
        self._reading, self._entering = anyio.CancelScope(), anyio.CancelScope()
        self._keyboard = anyio.Lock()
        is_shown = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
        # Past `patch_stdout`, which would hold the text back until a line ends.
        write = partial(print, end="", file=sys.stdout, flush=True)
        self._attention = Attention(self.agent, dialogue.notify if is_shown else "off", write)

    def heard(self, news: e.Record | Live) -> None:
        (self.progress if self._missed is None else self._missed.append)(news)

    async def run(self, first: str) -> None:
        with closing(self._attention), patch_stdout(raw=True):
            self._attention.show("rests")
            while not self.leaving:
                line, first = first or await self._read(), ""
                with anyio.CancelScope() as self._entering:
                    if await self.enter(line):
                        self._tasks.start_soon(self.work)
                await anyio.lowlevel.checkpoint()
            while self.agent.working:
                await anyio.sleep(0.02)

    def leave(self) -> None:
        super().leave()
        self._reading.cancel()
        self._entering.cancel()

    def signalled(self, number: int) -> None:
        """Ctrl-C is a signal only while no prompt is open, as during a command of the user's."""
        if number != signal.SIGINT:
            self.leave()
        elif self._missed is None and not self._input.is_lent:  # or it is meant for that program
            self._entering.cancel()
            if not self._own_command:
                self._interrupt()

    def _interrupt(self) -> None:
        self._is_interrupted = self.agent.working
        self.agent.interrupt()

    async def enter(self, line: str) -> bool:
        with anyio.move_on_after(STOPPING):
            while line and self._is_interrupted:
                await anyio.sleep(0.01)
        self._own_command = line.lstrip().startswith("!")
        try:
            return await super().enter(line)
        finally:
            self._own_command = False

    async def work(self) -> None:
        self._attention.show("works")
        await super().work()
        self._is_interrupted = False
        self._attention.show("works" if self.agent.working else "rests")

    async def _lend(self, command: str) -> int:
        asking = self._keyboard.statistics().owner == anyio.get_current_task()
        async with nullcontext() if asking else self._keyboard:
            self._missed = missed = list[e.Record | Live]()
            quit_key = signal.signal(signal.SIGQUIT, lambda *_: None)
            try:
                async with await anyio.open_process(
                    [*BASH, command],
                    stdin=None,
                    stdout=None,
                    stderr=None,
                    cwd=self.agent.root,
                ) as program:
                    return await program.wait()
            finally:
                signal.signal(signal.SIGQUIT, quit_key)
                self._missed = None
                for news in missed:
                    self.progress(news)

    async def _read(self) -> str:
        with anyio.CancelScope() as self._reading:
            async with self._keyboard:
                try:
                    draft, self.draft = self.draft, ""
                    return await self._input.read(draft)
                except KeyboardInterrupt:
                    self._interrupt()
                except (EOFError, OSError):
                    self.leave()
        return ""

    async def _confirm(self, question: str, details: str) -> bool:
        say(details)
        with suppress(KeyboardInterrupt, EOFError, OSError):
            async with self._keyboard:
                prompt = PromptSession[str](f"{question} 1 [y]es; 2 [n]o: ", enable_suspend=True)
                return is_yes(by_number(await prompt.prompt_async(handle_sigint=False), ("y", "n")))
        return False

    async def _ask(self, prompt: str) -> str | None:
        """A line that is being typed is finished first, so that its end cannot be an answer."""
        self._attention.show("asks")
        if self._input.is_in_use:
            say("Finish your line first.", True, dim=True)
        else:
            self._reading.cancel()
        async with self._keyboard:
            try:
                while True:
                    asking = PromptSession[str](prompt, enable_suspend=True)
                    line = await asking.prompt_async(handle_sigint=False)
                    if not re.fullmatch(r"/\w+( .*)?|!.+", line.strip()):
                        return line
                    with anyio.CancelScope() as self._entering:
                        await self.enter(line)
                    await anyio.lowlevel.checkpoint()
            except KeyboardInterrupt:
                self._interrupt()
            except (EOFError, OSError):
                self.leave()
            finally:
                self._attention.show("works")
        await anyio.sleep_forever()  # until the interrupt arrives
        return None


def _copy(text: str) -> None:
    """By OSC 52, as the full-screen interface does."""
    print(f"\x1b]52;c;{base64.b64encode(text.encode()).decode()}\a", end="", flush=True)

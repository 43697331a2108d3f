"""The line REPL's input: history, completion, folded pastes and the user's own editor."""

import re
import signal
from collections.abc import AsyncGenerator, Iterable, Sequence

import anyio
from prompt_toolkit import PromptSession
from prompt_toolkit.application import in_terminal
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, WordCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import is_searching
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys

from skein_cli.terminal.progress import say
from skein_runtime import SkeinError
from skein_runtime.attachments.completion import PathIndex, being_typed, opened
from skein_runtime.config.folders import history_file
from skein_runtime.shell.output import plain
from skein_runtime.workspace import Workspace
from skein_tui.shared.editor import edited
from skein_tui.shared.pasting import Pastes


class LineEditor:
    def __init__(self, workspace: Workspace, commands: list[str]) -> None:
        self._root, self._pastes = workspace.root, Pastes(workspace.root)
        self.is_lent = False  # whether the user's editor has the terminal
        keys = KeyBindings()
        keys.add(Keys.BracketedPaste, filter=~is_searching)(self._paste)
        keys.add("c-g", filter=~is_searching)(self._edit)
        self._session: PromptSession[str] = PromptSession(
            history=_History(workspace, self._pastes),
            completer=_Completer(workspace, commands),
            complete_while_typing=False,
            key_bindings=keys,
            enable_suspend=True,
            search_ignore_case=True,
        )
        self._buffer, self._before = self._session.default_buffer, Document()
        self._buffer.on_text_changed += self._keep_labels_whole
        self._buffer.on_cursor_position_changed += self._keep_labels_whole

    @property
    def is_in_use(self) -> bool:
        """Whether a line is begun."""
        begun = self._buffer.text or self.is_lent or self._session.app.layout.is_searching
        return self._session.app.is_running and bool(begun)

    async def read(self, draft: str = "") -> str:
        self._before, shown = Document(), self._pastes.refold(draft)
        line = await self._session.prompt_async("> ", default=shown, handle_sigint=False)
        return self._pastes.unfold(line)

    def _paste(self, event: KeyPressEvent) -> None:
        text = plain(re.sub(r"\r\n?", "\n", event.data))
        replaced, text = self._pastes.take(self._buffer.document.text_before_cursor, text)
        self._buffer.delete_before_cursor(replaced)
        self._buffer.insert_text(text)

    async def _edit(self, _: KeyPressEvent) -> None:
        try:
            text = await edited(self._pastes.unfold(self._buffer.text), self._run)
        except SkeinError as error:
            return say(str(error), True, fg="red")
        self._before = Document()
        self._buffer.document = Document(self._pastes.refold(text))

    async def _run(self, command: Sequence[str]) -> int:
        self.is_lent, quit_key = True, signal.signal(signal.SIGQUIT, lambda *_: None)
        try:
            async with (
                in_terminal(),  # which holds back what a unit prints meanwhile
                await anyio.open_process(
                    command, stdin=None, stdout=None, stderr=None, cwd=self._root
                ) as program,
            ):
                return await program.wait()
        finally:
            self.is_lent = False
            signal.signal(signal.SIGQUIT, quit_key)

    def _keep_labels_whole(self, buffer: Buffer) -> None:
        """The cursor jumps over a paste's label, and deleting a part of one deletes it all."""
        before, now = self._before, buffer.document
        self._before, at = now, now.cursor_position
        start, end = self._pastes.around(now.text, at)
        if start != end:
            buffer.cursor_position = start if at < before.cursor_position else end
        elif (gone := len(before.text) - len(now.text)) > 0 and (
            now.text == before.text[:at] + before.text[at + gone :]
        ):
            start = self._pastes.around(before.text, at)[0]
            end = self._pastes.around(before.text, at + gone)[1]
            self._before = Document(before.text[:start] + before.text[end:], start)
            buffer.document = self._before


class _Completer(Completer):
    def __init__(self, workspace: Workspace, commands: list[str]) -> None:
        self._root, self._commands = workspace.root, WordCompleter(commands, sentence=True)

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterable[Completion]:
        return self._commands.get_completions(document, event)

    async def get_completions_async(
        self, document: Document, event: CompleteEvent
    ) -> AsyncGenerator[Completion, None]:
        if word := being_typed(document.current_line_before_cursor):
            for offer in (await PathIndex.of(self._root)).offers(word):
                if (text := opened(offer) or offer) != word:
                    yield Completion(text, -len(word), offer)
        for command in self.get_completions(document, event):
            yield command


class _History(FileHistory):
    """It stores what was sent, pastes included, and no key."""

    def __init__(self, workspace: Workspace, pastes: Pastes) -> None:
        super().__init__(history_file("plain"))
        self._secrets, self._pastes = workspace.secrets, pastes

    def store_string(self, string: str) -> None:
        super().store_string(self._secrets.mask(self._pastes.unfold(string)))

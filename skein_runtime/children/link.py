"""The line between an attempt and its parent, which holds the model, the user and the budgets.

An attempt sends a pickled tuple, whose first item says what it is. It waits for the response to
one request before it sends another. The parent ends an attempt by closing the line.
"""

from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import anyio
from attrs import evolve, frozen

from skein_core import events as e
from skein_core import prompts
from skein_core.tape.messages import Block, Tape
from skein_runtime.driver import INTERRUPTED
from skein_runtime.errors import Refusal
from skein_runtime.live import Emit
from skein_runtime.model import ModelError, ModelInfo
from skein_runtime.options import Options
from skein_runtime.project.setup import Answers
from skein_runtime.tools.tool import Arguments, Context, Tool
from skein_runtime.workspace import Original


@frozen
class Order:
    """What an attempt's process is given as it starts."""

    folder: Path  # its session's
    model: ModelInfo
    line: int  # a file descriptor
    watchdog: int  # that of the watchdog that all attempts share, which saves a fifth of the memory
    root: Path  # the workspace, as the attempt sees it
    options: Options  # without the program's tools, which stay in the parent
    answers: Answers  # what the user has said of the project's set-up
    original: Original
    message: e.UserSaid
    tools: list[e.ToolSpec]  # the program's own
    has_user: bool
    turns: Path | None  # what to lock for each command, if they must not overlap


async def receive(line: Connection) -> Any:
    """The next message, or None once the other side has gone."""
    await anyio.wait_readable(line.fileno())
    with suppress(EOFError, OSError):
        return line.recv()
    return None


def send(line: Connection, message: object) -> None:
    with suppress(OSError):  # the other side has gone, which `receive` will tell
        line.send(message)


class Parent:
    """An attempt's end of the line. It stands in for the model, the user and own tools."""

    def __init__(self, line: Connection, model: ModelInfo) -> None:
        self._line, self._model = line, model
        self._put, self._responses = anyio.create_memory_object_stream[Any](1)

    async def listen(self, set_mode: Callable[[e.Mode], None], gone: Callable[[], None]) -> None:
        with self._put:
            while message := await receive(self._line):
                mode, response = message
                set_mode(mode)
                self._put.send_nowait(response)
            gone()

    def tell(self, *news: object) -> None:
        send(self._line, news)

    async def info(self) -> ModelInfo:
        return self._model

    async def reply(self, tape: Tape, emit: Emit) -> e.ModelReplied:
        blocks = tuple(Block(block.kind, block.messages) for block in tape.blocks)  # with no chain
        response = await self._ask("reply", evolve(tape, blocks=blocks))
        if isinstance(response, e.ModelReplied):
            return response
        raise ModelError(*response or ("interrupted", INTERRUPTED))

    async def aclose(self) -> None:
        pass

    async def approve(self, question: e.ApprovalAsked) -> e.ApprovalAnswered:
        return await self._ask("approve", question) or e.ApprovalAnswered("nobody")

    async def answer(self, question: str) -> str | None:
        return await self._ask("answer", question) or None

    def tool(self, spec: e.ToolSpec) -> Tool:
        """It would run in the real workspace, so only one that reads can be used."""

        def judge(arguments: Arguments, context: Context) -> None:
            if spec.group != "reading":
                raise Refusal(prompts.NOT_IN_AN_ATTEMPT.format(name=spec.name))

        async def run(arguments: Arguments, context: Context) -> e.Observed:
            judge(arguments, context)
            result = await self._ask("tool", spec.name, arguments)
            return result or e.Observed(INTERRUPTED, "interrupted")

        return Tool(spec, run, judge)

    async def _ask(self, *request: object) -> Any:
        self.tell(*request)
        with suppress(anyio.EndOfStream):
            return await self._responses.receive()
        return None

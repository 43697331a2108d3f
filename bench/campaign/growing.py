"""`skein run` with one growing history in place of the collapsing tape, and nothing else changed.

The journal's digests and sizes stay those of the collapsing tape; its usage is of what was sent.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

import anyio
import click
from attrs import evolve
from msgspec.structs import replace

from skein_cli.options import agent_options
from skein_cli.progress import Progress
from skein_cli.run import EXIT_CODES, work
from skein_cli.wiring import Options
from skein_core import events as e
from skein_core.chain import Chain
from skein_core.messages import Block, Message, Tape
from skein_core.state import State, Unit
from skein_core.tape.layout1 import turn_messages
from skein_runtime.live import Emit
from skein_runtime.model import Model


class Growing:
    """Sends a unit's opening, then every turn of every state, then the working prompt."""

    def __init__(self, model: Model, state: Callable[[], State]) -> None:
        self.info, self.aclose, self._reply = model.info, model.aclose, model.reply
        self._state = state
        self._history: list[Message] = []
        self._unit = self._turns = self._visits = 0  # how far the history goes

    async def reply(self, tape: Tape, emit: Emit) -> e.ModelReplied:
        state = self._state()
        if state.unit and state.unit.number:  # the session agent has no states
            self._extend(tape, state, state.unit)
            tape = evolve(tape, blocks=(Block("turns", tuple(self._history)), tape.blocks[-1]))
        return await self._reply(tape, emit)

    def _extend(self, tape: Tape, state: State, unit: Unit) -> None:
        blocks = {block.kind: block.messages for block in tape.blocks}
        if unit.number != self._unit:
            self._unit, self._turns, self._visits = unit.number, 0, 0
            self._history = [*blocks["base"], *blocks["request"], *blocks.get("workspace", ())]
        # The opening tells of the check's run before the work.
        records = (r for r in unit.records if not (isinstance(r, e.CheckFinished) and r.baseline))
        everything = functools.reduce(Chain.add, records, Chain[e.Record]())
        turns = list(turn_messages(state, replace(unit, turns=everything, evicted=None)))
        self._history += turns[self._turns :]
        if len(unit.visits) > self._visits:
            self._history += blocks.get("open", ())
        self._turns, self._visits = len(turns), len(unit.visits)


@click.command()
@click.argument("request")
@agent_options
def main(request: str, **flags: Any) -> None:
    options = Options(**flags)
    agent = options.agent(Growing(options.model_named(), lambda: agent.state))
    agent.listen(Progress(agent, reports=True, resume=""))
    sys.exit(EXIT_CODES[anyio.run(work, agent, request).outcome])


if __name__ == "__main__":
    main()

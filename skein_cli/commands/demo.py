"""`skein demo`: the real engine on a scratch copy of an example, with recorded model replies."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import anyio
import click
from msgspec.structs import replace

from skein_cli.commands.run import EXIT_CODES, work
from skein_cli.terminal.progress import Progress, say
from skein_cli.wiring import Options
from skein_core import Session
from skein_core import events as e
from skein_core.journal.reading import read_journal
from skein_core.tape.messages import Tape
from skein_runtime import Agent, ModelInfo, ScriptedModel
from skein_runtime.live import Emit

BAR = 40  # characters of the longest bar
PAUSE = 0.5  # seconds before each reply on a terminal, so that a person can follow

INTRODUCTION = """\
Skein's engine, tools, check and journal now run for real on a copy of a small project, in
{root}. Only the model's replies are recorded: a model that had not seen the defect
gave them through a relay. No key and no network are used.
"""
CLOSING = """\
See what the model saw:   skein tape {session} --call 2
Take the fix back:        skein undo {session}

To work on your own code, connect a provider (there are free and local ones), and start:
  skein auth login
  skein --dir PROJECT"""


class Recording(ScriptedModel):
    def __init__(self, records: list[e.Record]) -> None:
        replies = (record for record in records if isinstance(record, e.ModelReplied))
        super().__init__(replace(reply, usage=e.Usage(), cost=0.0) for reply in replies)

    async def info(self) -> ModelInfo:
        return ModelInfo("demo", "recorded replies")

    async def reply(self, tape: Tape, emit: Emit) -> e.ModelReplied:
        if sys.__stdout__ and sys.__stdout__.isatty():
            await anyio.sleep(PAUSE)
        return await super().reply(tape, emit)


@click.command()
@click.option("--tui", is_flag=True, help="Play it in the full-screen interface.")
def demo(tui: bool) -> None:
    """Watch a real bug being fixed, with no key needed."""
    records = read_journal(_examples() / "journal")
    request = next(record.text for record in records if isinstance(record, e.UserSaid))
    check = next(record.check for record in records if isinstance(record, e.Configured))
    root = Path(tempfile.mkdtemp(prefix="skein-demo-"), "whenfree")
    shutil.copytree(
        _examples() / "demo" / "project", root, ignore=shutil.ignore_patterns("__pycache__")
    )
    # The recorded commands call python3, which must be one that the example runs on.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    agent = Agent(Recording(records), root, check=check, yes=True)
    if tui:
        from skein_cli.commands.interactive import show

        return show(agent, Options(directory=root), request)
    say(INTRODUCTION.format(root=root))
    say(f"> {request}\n", bold=True)
    agent.listen(Progress(agent))
    result = anyio.run(work, agent, request)
    _chart(agent)
    say(CLOSING.format(session=agent.session))
    sys.exit(EXIT_CODES[result.outcome])


def _chart(agent: Agent) -> None:
    calls = Session(agent.records).calls()
    say("\nWhat each model call was sent, in characters (░ sent before, █ new):", bold=True)
    longest, before = max((call["size"] for call in calls), default=1), 0
    for call in calls:
        kept, whole = (round(BAR * size / longest) for size in (before, call["size"]))
        bar = "░" * kept + "█" * (whole - kept)
        say(f"  {call['call']} {call['size']:>7,} {bar}")
        before = call["size"]
    say("Each request extends the one before, so a provider's cache serves all but the new part.")
    say("Skein took every step between the states itself; --strict would ask the model.\n")


def _examples() -> Path:
    """A wheel holds them in this package, and a clone beside it."""
    here = Path(__file__).parents[1]
    return here / "examples" if (here / "examples").exists() else here.parent / "examples"

"""`skein fork`."""

from functools import partial
from pathlib import Path

import anyio
import click

from skein_cli.terminal.progress import say
from skein_runtime import SkeinError
from skein_runtime.history.fork import fork as make_fork
from skein_runtime.store import sessions


def _record_id(text: str) -> int:
    if not (digits := text.strip().removeprefix("#")).isdecimal():
        raise ValueError(f"{text!r} is not the id of a record, such as 42. `skein log` shows them.")
    return int(digits)


@click.command()
@click.argument("session", default="last")
@click.option("--at", type=_record_id, metavar="ID", help="The last record to take. [default: all]")
@click.option("--into", type=Path, metavar="DIR", help="Put the files of that time here.")
@click.option("--dir", "moved", type=Path, metavar="DIR", help="Where the workspace has moved.")
def fork(session: str, at: int | None, into: Path | None, moved: Path | None) -> None:
    """Make a new session from SESSION as it stood at a record, and print the new id.

    If the record is a model call, the fork makes that call anew. The original is untouched.
    """
    if into and moved:
        raise SkeinError("--into and --dir each name the fork's workspace. Give one of them.")
    made = anyio.run(partial(make_fork, sessions.find(session), at, into=into, moved=moved))
    say(made.session)
    say(f"The fork holds records #1 to #{made.last}, and works in {made.root}.", err=True)
    for note in made.notes:
        say(note, err=True, fg="yellow")
    request = '["MESSAGE"]' if made.unfinished else '"REQUEST"'
    say(f"To go on: skein run --resume {made.session} [--model NAME] {request}", err=True)

"""`skein blame`."""

from pathlib import Path

import anyio
import click

from skein_cli.terminal.progress import say
from skein_runtime.history.blame import Author
from skein_runtime.history.blame import blame as trace


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
def blame(file: Path) -> None:
    """Show the session, task, state and turn that wrote each line of FILE.

    A ~ marks a line that appeared while that turn's command ran.
    """
    lines, warnings = anyio.run(trace, file)
    labels = {author: _label(author) for author, _ in lines if author}
    width, digits = max(map(len, labels.values()), default=0), len(str(len(lines)))
    for number, (author, text) in enumerate(lines, 1):
        say(f"{labels[author] if author else '':{width}} {number:{digits}}  {text}")
    say("\nWhat the model saw:" if labels else "\nNo session wrote any of these lines.")
    for author, label in labels.items():
        say(f"{label:{width}}  skein tape {author.session} --call {author.call}")
    for warning in warnings:
        say(f"warning: {warning}", err=True, fg="yellow")


def _label(author: Author) -> str:
    turn = f"{'' if author.exact else '~'}#{author.turn}"
    return f"{author.session} unit {author.unit} {author.state} {turn}"

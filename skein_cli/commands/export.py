"""`skein export`."""

import importlib
import re
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import quote

import click

from skein_cli.terminal.progress import say
from skein_core import JournalError, load
from skein_core.analysis.text import counted
from skein_runtime import SkeinError
from skein_runtime.store.sessions import find

FORMATS = ("html", "markdown", "parquet", "atif")
BY_SUFFIX = {
    ".html": "html",
    ".htm": "html",
    ".md": "markdown",
    ".markdown": "markdown",
    ".json": "atif",
    ".parquet": "parquet",
}
PARQUET_FOLDER = Path("skein-parquet")
HEADER_SIZE = 65_536  # bytes read of a file's first line, to tell whether it is a journal
_HEADER = re.compile(rb'"type": *"(session_started|unit_opened)"')


@click.command()
@click.argument("sessions", metavar="[SESSION]...", nargs=-1)
@click.option(
    "--format",
    "kind",
    type=click.Choice(FORMATS, case_sensitive=False),
    help="By default, as the output's name ends, or else markdown.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, allow_dash=True),
    help="A file, or - for standard output. For parquet, a folder.",
)
def export(sessions: tuple[str, ...], kind: str | None, output: Path | None) -> None:
    """Write a session, by default the last, as a page, a document, tables or a trajectory.

    \b
    html      one offline page, by default skein-ID.html
    markdown  the timeline, by default on standard output
    parquet   tables of one or many sessions, by default in skein-parquet/
    atif      Harbor's trajectory format, by default on standard output
    """
    sessions, kind = sessions or ("last",), kind or _format_of(output)
    if kind == "parquet":
        return _export_tables(sessions, output or PARQUET_FOLDER)
    if len(sessions) > 1:
        raise click.UsageError(f"Give one session for {kind}. Only parquet takes several.")
    session = load(find(sessions[0]))
    if output is None:
        output = Path(f"skein-{quote(session.id, safe='')}.html" if kind == "html" else "-")
    if _is_journal(output):
        raise SkeinError(f"{output} is a journal, or is named like one. Choose another with -o.")
    content = importlib.import_module(f"skein_cli.exports.{kind}").document(session).encode()
    if output == Path("-"):
        return click.echo(content, nl=False)
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_bytes(content)
    say(f"Wrote {output}", err=True)


def _format_of(output: Path | None) -> str:
    if output is None or output == Path("-"):
        return "markdown"
    if kind := BY_SUFFIX.get(output.suffix.lower()):
        return kind
    raise click.UsageError(
        f"The name {output} does not tell the format. "
        f"Give --format, or end it in one of {', '.join(BY_SUFFIX)}."
    )


def _is_journal(path: Path) -> bool:
    # Even a new file of this name could be taken for a part of the session in its folder.
    if path.suffix.lower() == ".jsonl":
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_HEADER.search(file.read(HEADER_SIZE).lstrip().partition(b"\n")[0]))


def _export_tables(sessions: tuple[str, ...], folder: Path) -> None:
    if not find_spec("pyarrow"):
        raise SkeinError(
            "Parquet needs pyarrow. Install Skein again as you did, with '.[parquet]' for '.'"
        )
    if folder == Path("-") or folder.is_file():
        raise SkeinError(
            f"Parquet is written into a folder, and {folder} is none. Name one with -o."
        )
    from skein_cli.exports.parquet import write

    skipped = 0
    for name in sessions:
        try:
            write(load(find(name)), folder)
        except (JournalError, SkeinError) as error:  # the other sessions are still exported
            say(f"Skipped {name}: {error}", err=True)
            skipped += 1
    if skipped:
        raise SkeinError(f"{skipped} of {len(sessions)} sessions could not be exported.")
    say(f"Wrote {counted(len(sessions), 'session')} into {folder}", err=True)

"""`skein stats`."""

import math
from collections.abc import Callable

import click

from skein_cli.terminal.progress import say
from skein_core import JournalError, load
from skein_core.analysis.rows import SPENDING, Row
from skein_core.analysis.text import dollars
from skein_core.journal.reading import session_path
from skein_runtime import SkeinError
from skein_runtime.store import sessions

HEAD = ("Turns", "Tools", "In", "Cached", "Out", "Cost", "Seconds")


@click.command()
@click.argument("names", nargs=-1, metavar="[SESSION]...")
def stats(names: tuple[str, ...]) -> None:
    """Turns, tokens, cost and time, by state and by task. With no SESSION, of all sessions."""
    paths = dict.fromkeys(session_path(sessions.find(name)) for name in names) or sessions.folders()
    if not paths:
        raise SkeinError("There is no session yet. Start one with `skein` or `skein run`.")
    rows: list[Row] = []
    for path in paths:
        if sessions.parent_of(path) in paths:  # whose rows count its calls
            continue
        try:
            rows += load(path).states()
        except JournalError as error:
            if len(names) == 1:
                raise
            say(f"warning: left out: {error}", err=True, fg="yellow")
    _table("State", rows, lambda row: row["state"])
    say()
    _table("Unit", rows, _unit)


def _unit(row: Row) -> str:
    return f"{row['session']} {row['unit']} {row['operation'] if row['unit'] else 'session agent'}"


def _table(title: str, rows: list[Row], label: Callable[[Row], str]) -> None:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(label(row).strip(), []).append(row)
    lines = [(name, *_totals(group)) for name, group in (*groups.items(), ("Total", rows))]
    lines.insert(0, (title, *HEAD))
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    for name, *cells in lines:
        text = "  ".join([name.ljust(first), *map(str.rjust, cells, widths)])
        say(text, bold=name in (title, "Total"))


def _totals(rows: list[Row]) -> tuple[str, ...]:
    calls, tools, sent, cached, received, cost, seconds = (
        sum(row[column] for row in rows) for column in ("calls", "tools", *SPENDING, "seconds")
    )
    share = f"{cached / sent:.0%}" if sent else "-"
    price = dollars(None if math.isnan(cost) else cost)
    return f"{calls:,}", f"{tools:,}", f"{sent:,}", share, f"{received:,}", price, f"{seconds:,.1f}"

"""A receipt in the chat: the verdict as a badge, and the main rows. It unfolds to the rest."""

from collections.abc import Iterable

from rich.table import Table
from rich.text import Text

from skein_core.analysis.receipt import Receipt
from skein_core.analysis.text import counted
from skein_core.clips import one_line
from skein_core.headlines import CUT_SHORT
from skein_tui.entries import Entry, grid, styled

SIGNS = {"Proved": "✓", "Tests pass": "~", "No worse": "~", "Not checked": "?", "Failed": "✗"}
SIGNS |= {"Committed": "✓", "Answered": "✓", "Stopped": "■", "Interrupted": "■"}
_STYLES = {"Broke": "red", "Tokens": "dim", "Cost": "dim"}
_TO_READ = ("Tests", "Untested", "Special")
_STYLES |= dict.fromkeys(_TO_READ, "yellow")


def ending(receipt: Receipt, quiet: bool) -> tuple[str, str]:
    """The headline, with its style. Where nothing needed a check, none is missed."""
    if quiet and receipt.outcome == "unchecked":
        return "Answered", "dim"
    colour = "cyan" if receipt.only_commits else receipt.ending.colour
    return receipt.summary.partition(": ")[0], colour


def verdict_entry(receipt: Receipt, folded: bool) -> Entry:
    word, colour = ending(receipt, quiet=False)
    ground = receipt.summary.partition(": ")[2]
    if receipt.outcome in CUT_SHORT and receipt.changed:
        ground += f" {counted(len(receipt.changed), 'file')} changed."
    badge = styled((f" {SIGNS[word]} {word} ", f"bold reverse {colour}"))
    return Entry(
        badge + _with_code(ground, receipt),
        str(receipt),
        lambda _: all_rows(receipt),
        short=_table([] if folded else receipt.main_rows()),
        gap=True,
    )


def all_rows(receipt: Receipt) -> Table:
    return _table(row for row in receipt.rows()[1:] if row[0] != "Outcome")


def _table(rows: Iterable[tuple[str, str]]) -> Table:
    ordered = sorted(rows, key=lambda row: row[0] not in ("Broke", *_TO_READ))
    return grid([(label, styled((fact, _STYLES.get(label, "")))) for label, fact in ordered])


def _with_code(ground: str, receipt: Receipt) -> Text:
    """Its commands go by colour. Backticks in a command, or in a commit's subject, stay."""
    commands = [receipt.check.command] if receipt.check else []
    commands += receipt.replaced
    text = styled(" ")
    for command in (one_line(each, 120) for each in commands):
        before, found, after = ground.partition(f"`{command}`")
        if found:
            text, ground = text + styled((before, "bold"), (command, "bold cyan")), after
    return text + styled((ground, "bold"))

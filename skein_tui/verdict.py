"""A receipt in the chat: the verdict as a badge, then its evidence, and all else faint."""

from rich.text import Text

from skein_core.analysis.receipt import LEAD, Receipt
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
    return receipt.summary.partition(": ")[
        0
    ], "cyan" if receipt.only_commits else receipt.ending.colour


def verdict_entry(receipt: Receipt, folded: bool) -> Entry:
    word, colour = ending(receipt, quiet=False)
    ground = receipt.summary.partition(": ")[2]
    if receipt.outcome in CUT_SHORT and receipt.changed:
        ground += f" {counted(len(receipt.changed), 'file')} changed."
    head = styled((f" {SIGNS[word]} {word} ", f"bold reverse {colour}")) + _with_code(
        ground, receipt
    )

    def rows() -> list[tuple[str, Text]]:
        facts = [row for row in receipt.rows() if row[0] not in (LEAD, "Outcome")]
        facts.sort(key=lambda row: row[0] not in ("Broke", *_TO_READ))
        return [(label, styled((fact, _STYLES.get(label, "")))) for label, fact in facts]

    return Entry(head, str(receipt), lambda _: grid(rows()), folded=0 if folded else None, gap=True)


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

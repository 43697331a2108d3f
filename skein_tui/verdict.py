"""A receipt in the chat: the verdict as a badge, then its evidence, and all else faint."""

from rich.text import Text

from skein_core.analysis.receipt import LEAD, Receipt
from skein_tui.entries import COLOURS, Entry, grid, styled

_SIGNS = {"verified": "✓", "failed": "✗", "unchecked": "?"}
_STYLES = {"Evidence": "bold", "Tokens": "dim", "Cost": "dim"}


def verdict_entry(receipt: Receipt, folded: bool) -> Entry:
    colour, sign = COLOURS.get(receipt.outcome, "yellow"), _SIGNS.get(receipt.outcome, "■")
    if receipt.only_commits:
        colour, sign = "cyan", "✓"
    elif receipt.tests_changed and receipt.outcome == "verified":
        colour = "yellow"
    word, _, ground = receipt.summary.partition(": ")
    head = styled((f" {sign} {word} ", f"bold reverse {colour}"), (f" {ground}", "bold"))

    def rows() -> list[tuple[str, Text]]:
        facts = [row for row in receipt.rows() if row[0] not in (LEAD, "Outcome")]
        facts.sort(key=lambda row: row[0] not in ("Evidence", "Tests"))
        return [(label, styled((fact, _STYLES.get(label, "")))) for label, fact in facts]

    return Entry(head, str(receipt), lambda _: grid(rows()), folded=0 if folded else None, gap=True)

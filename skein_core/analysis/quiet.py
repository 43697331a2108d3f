"""In a dialogue, the one line that takes the place of a receipt with nothing to tell."""

from skein_core import events as e
from skein_core.analysis.receipt import Receipt
from skein_core.analysis.text import counted, dollars
from skein_core.clips import one_line
from skein_core.state import Unit, may_change_files


def quiet_line(unit: Unit, facts: Receipt) -> str:
    """Nothing unless the unit ended well, changed nothing, and met nothing worth a row."""
    if unit.changed:
        return ""
    passes = facts.check is not None and facts.outcome == "verified"
    is_answer = facts.check is None and facts.outcome == "unchecked"
    news = facts.commits, facts.ignored, facts.refused, facts.replaced, facts.compared.changes
    if not (passes or is_answer) or any(news) or _may_have_missed_changes(unit):
        return ""
    words = ["No file changed"]
    if facts.check:
        words.append(f"`{one_line(facts.check.command, 60)}` passes")
    words.append(counted(facts.spending.calls, "model call"))
    if facts.spending.cost:
        words.append(dollars(facts.spending.cost))
    return " · ".join(words)


def _may_have_missed_changes(unit: Unit) -> bool:
    blind = any(isinstance(r, e.Checkpointed) and not r.commit for r in unit.records)
    return blind and any(map(may_change_files, unit.records))

"""The task pane: the states, the tests and the plan of the latest task, and the tasks before it."""

from rich.text import Text

from skein_core import events as e
from skein_core.analysis.attempt_table import progress
from skein_core.analysis.receipt import Spending
from skein_core.analysis.text import counted, dollars
from skein_core.clips import one_line
from skein_core.evidence.run import Run
from skein_core.rules import checks
from skein_core.state import Unit
from skein_core.transitions import STATES
from skein_runtime.dialogue.controls import checklist
from skein_tui.entries import Entry, faint, grid, styled
from skein_tui.story import Story

EARLIER = 3  # tasks that are listed below the latest one; /tasks lists all


def task_entries(story: Story) -> list[Entry]:
    unit, plan = story.latest, story.state.plan
    if unit is None:
        return [Entry(faint("Your tasks and their test results appear here."))]
    rows = [("States", _states(unit))] if unit.visits else []
    if children := _children(story, unit):
        rows.append(children)
    if unit.check:
        rows.append(("Tests", _check(unit, unit.check, story.check_is_outdated)))
    if plan and (plan.done < len(plan.items) or unit.origin.plan_item is not None):
        rows.append(("Plan", styled(checklist(plan))))
    facts = "\n".join(f"{label}: {value}" for label, value in rows)
    earlier = [number for number in story.titles if number != unit.number][-EARLIER:]
    return [
        _title(story, unit.number, is_open=not unit.ended),
        Entry(None, facts, lambda _: grid(rows)),
        *(_title(story, number) for number in reversed(earlier)),
    ]


def _title(story: Story, number: int, is_open: bool = False) -> Entry:
    head = styled((f"task {number} ", "bold magenta"))
    head += styled(("open", "cyan")) if is_open else story.standing(number)
    return Entry(head + styled((f"  {story.titles.get(number, '')}", "dim")), folded=0)


def _children(story: Story, unit: Unit) -> tuple[str, Text] | None:
    calls, attempts = [c for c in story.children.calls if c.unit == unit.number], progress(unit)
    if not (calls or attempts):
        return None
    spent, words = Spending.of(calls), [attempts or str(len({call.session for call in calls}))]
    words += [counted(spent.calls, "model call")] * bool(calls)
    words += [dollars(spent.cost)] * bool(spent.cost)
    return "Attempts" if attempts else "Readers", styled(" · ".join(words))


def _states(unit: Unit) -> Text:
    steps = [
        Text(visit.state) if visit.closed else Text(f"● {visit.state}", "bold cyan")
        for visit in unit.visits
    ]
    if not unit.ended and unit.visits and (ahead := STATES[unit.visits[-1].state].successors):
        steps.append(faint(" or ".join(ahead)))
    return Text(" → ").join(steps)


def _check(unit: Unit, check: e.Check, outdated: bool) -> Text:
    runs = [run for run in unit.evidence.runs if run.check == check]
    status, when = ("not run yet", "dim"), ""
    if runs:
        code = runs[-1].exit_code
        words = "no test ran" if Run.of_check(runs[-1], "final").ran_no_test else "exit 0"
        status = (f"✗ exit {code}", "red") if code else (words, "")
        stale = runs[-1].seq < unit.files.touched_at or (
            unit.ended and not checks.standing_run(unit)
        )
        when = " before the work" if runs[-1].baseline else " on an earlier run" if stale else ""
        if outdated:
            status, when = (status[0], "dim"), when or " on an earlier run"
    by = f"{when}; chosen by the {check.by}"
    return styled(one_line(check.command, 200), "\n", status, (by, "dim"))

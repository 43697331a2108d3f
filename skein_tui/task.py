"""The task pane: where the latest unit stands, the plan, and the session's units."""

from rich.text import Text

from skein_core.analysis.attempt_table import progress
from skein_core.analysis.receipt import Spending
from skein_core.analysis.text import counted, dollars
from skein_core.clips import one_line
from skein_core.evidence.run import Run
from skein_core.rules import checks
from skein_core.rules.briefing import brief_of, goal_of
from skein_core.state import Unit
from skein_core.transitions import STATES
from skein_runtime.dialogue.controls import checklist
from skein_tui.entries import Entry, faint, grid, styled
from skein_tui.story import Story, unit_name


def task_entries(story: Story) -> list[Entry]:
    unit = story.latest
    if unit is None:
        return [Entry(faint("A unit's route, goal and check will stand here."))]
    title = styled((f"{unit_name(unit)} ", "bold magenta"))
    title += story.standing(unit.number) if unit.ended else styled(("open", "cyan"))
    if unit.number in story.undone:
        title += faint("; /redo brings it back")
    rows = [("Route", _route(unit)), ("Check", _check(unit, story.check_is_outdated))]
    if children := _children(story, unit):
        rows.insert(1, children)
    if not unit.visits and progress(unit):  # the children have routes, and it has none
        del rows[0]
    if visit := unit.visit if unit.resumable else None:
        brief = brief_of(story.state, visit.state)
        rows.append(("Goal", styled(one_line(goal_of(story.state, unit, visit), 500))))
        rows += [("Done when", styled(brief.done_when)), ("Plan", styled(brief.plan))]
    else:
        rows.append(("Request", styled(story.purpose(unit))))
    facts = "\n".join(f"{label}: {value}" for label, value in rows)
    entries = [Entry(title, facts, lambda _: grid(rows))]
    if story.state.plan:
        entries.append(Entry(Text("Plan", "bold"), checklist(story.state.plan), gap=True))
    ended = [row for number, row in story.units.items() if unit.ended or number != unit.number]
    return [*entries, Entry(Text("Units", "bold"), gap=True), *ended[::-1]] if ended else entries


def _children(story: Story, unit: Unit) -> tuple[str, Text] | None:
    calls, attempts = [c for c in story.children.calls if c.unit == unit.number], progress(unit)
    if not (calls or attempts):
        return None
    spent, words = Spending.of(calls), [attempts or str(len({call.session for call in calls}))]
    words += [counted(spent.calls, "model call")] * bool(calls)
    words += [dollars(spent.cost)] * bool(spent.cost)
    return "Attempts" if attempts else "Readers", styled(" · ".join(words))


def _route(unit: Unit) -> Text:
    steps = [
        Text(visit.state) if visit.closed else Text(f"● {visit.state}", "bold cyan")
        for visit in unit.visits
    ]
    if not unit.ended and unit.visits and (ahead := STATES[unit.visits[-1].state].successors):
        steps.append(faint(" or ".join(ahead)))
    return Text(" → ").join(steps) or faint("not begun")


def _check(unit: Unit, outdated: bool) -> Text:
    if unit.check is None:
        return faint("none" if unit.ended else "none yet")
    runs = [run for run in unit.evidence.runs if run.check == unit.check]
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
    by = f"{when}; chosen by the {unit.check.by}"
    return styled(one_line(unit.check.command, 200), "\n", status, (by, "dim"))

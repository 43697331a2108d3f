"""What the engine tells the model before a call: where it stands, and what has changed.

Each topic is told when its text changes, or when what was told has left the tape. So the tape
stays true, and nothing on it has to be taken back.
"""

from collections.abc import Iterator

from attrs import frozen

from skein_core import events as e
from skein_core import prompts
from skein_core.clips import one_line
from skein_core.rules import checks
from skein_core.rules.controls import checklist
from skein_core.rules.protocols import protocol_of
from skein_core.state import State, Thread, Unit, Visit, user_check
from skein_core.tape.words import Words
from skein_core.transitions import STATES, describe_states, successors

DRIFT = 8_000  # characters after which the working prompt is told again
GOAL_SIZE = 200  # characters of a request that a goal repeats
BRIEF_SIZE = 200  # of a section's brief in the working prompt


@frozen
class Topic:
    name: str
    text: str
    since: int = 0  # seq; the same text is told again if it was told before this


def due(state: State, thread: Thread, unit: Unit, size: int) -> e.Prompted | None:
    """The topics to tell now. `size` is the size of the tape, in characters."""
    parts = {}
    for topic in _topics(state, thread, unit):
        told = thread.told.get(topic.name)
        if (
            told is None
            or told.seq < max(thread.cut, topic.since)
            or told.parts[topic.name] != topic.text
            or (topic.name == "working" and abs(size - told.size) > DRIFT)
        ):
            parts[topic.name] = topic.text
    return e.Prompted(parts, size) if parts else None


def brief_of(state: State, name: str) -> prompts.Brief:
    return protocol_of(state).BRIEFS[name]


def goal_of(state: State, unit: Unit, visit: Visit) -> str:
    request = unit.request if unit.origin.plan_item is None else unit.request.rpartition("\n\n")[2]
    # Half of a request would mislead, and all of a long one is too much to repeat.
    request = one_line(request, GOAL_SIZE) if len(request) <= GOAL_SIZE else prompts.LONG_REQUEST
    return visit.goal.strip() or brief_of(state, visit.state).goal.format(request=request)


def _topics(state: State, thread: Thread, unit: Unit) -> Iterator[Topic]:
    if not thread.collapsed.isolated:
        yield from _of_the_dialogue(state, thread, unit)
    note = {
        line.partition(":")[0]: line for line in (unit.context.workspace_note or "").splitlines()
    }
    if note and (told := thread.told.get("Denied")) and told.seq >= thread.cut:
        note.setdefault("Denied", prompts.NOT_DENIED)
    yield from (Topic(label, line) for label, line in note.items())
    if unit.has_own_request:
        yield Topic("request", prompts.REQUEST.format(request=unit.request), unit.opened)
    if state.config.mode == "read-only":
        yield Topic("mode", prompts.READ_ONLY)
    elif (told := thread.told.get("mode")) and told.seq >= thread.cut:
        yield Topic("mode", prompts.NOT_READ_ONLY)
    yield from _of_the_check(state, thread, unit)
    if unit.turn.owes_answer and not protocol_of(state).is_an_aside(unit):
        said = (kept.seq for kept in unit.context.kept if isinstance(kept, e.UserSaid))
        yield Topic("steered", prompts.STEERED, max(said, default=0))
    if visit := unit.visit:
        opened = max(visit.opened, visit.reopened)
        yield Topic("state", _opening(state, unit, visit), opened)
        yield Topic("working", _working(state, unit, visit), opened)
    else:
        yield Topic("question", _question(unit), unit.turn.replied_at)


def _of_the_dialogue(state: State, thread: Thread, unit: Unit) -> Iterator[Topic]:
    last = next((past for past in reversed(state.dialogue) if isinstance(past, Unit)), None)
    if last and last.ended and last.ended.seq > max(thread.cut, unit.turn.replied_at):
        notable = last.check or last.changed or last.ended.outcome == "interrupted"
        if notable and not last.is_session_agent:
            judged = checks.judgement(last)
            headline = checks.ending(last).headline
            grounds = [f"{headline}: {judged.grounds}"] if judged and judged.tests else []
            yield Topic("verdict", "\n".join([Words(state).verdict(last), *grounds]))
    if plan := state.plan:
        if plan.done < len(plan.items):
            yield Topic("plan", prompts.THE_PLAN.format(items=checklist(plan.items)))
        if unit.origin.plan_item is not None and state.config.in_dialogue:
            yield Topic("next step", prompts.NEXT_STEP, unit.opened)
        if plan.done:
            text = prompts.PLAN_PROGRESS.format(done=plan.done, count=len(plan.items))
            yield Topic("progress", text)
    if paused := state.paused:
        where = prompts.PAUSED_IN.format(state=paused.visit.state) if paused.visit else ""
        text = prompts.PAUSED.format(request=one_line(paused.request, 120), where=where)
        yield Topic("paused", text, unit.opened)


def _of_the_check(state: State, thread: Thread, unit: Unit) -> Iterator[Topic]:
    check = protocol_of(state).announced_check(state, unit)
    theirs = user_check(state.config, changes_files=True)
    if check and check.by != "model":  # the model knows a check that it chose
        yield Topic("check", prompts.CHECK_OF[check.by].format(command=check.command))
    elif not theirs and (told := thread.told.get("check")) and told.seq >= thread.cut:
        yield Topic("check", prompts.NO_CHECK_SET)
    if globs := state.config.protect:
        yield Topic("protected", prompts.PROTECTED.format(globs=", ".join(globs)))
    elif (told := thread.told.get("protected")) and told.seq >= thread.cut:
        yield Topic("protected", prompts.NOT_PROTECTED)
    if (run := unit.last_run) and checks.broken(run) and run.seq > unit.turn.replied_at:
        yield Topic("broken", prompts.BROKEN_CHECK, run.seq)


def _opening(state: State, unit: Unit, visit: Visit) -> str:
    lines = [prompts.START.format(state=visit.state), brief_of(state, visit.state).guidance]
    lines += protocol_of(state).opening_lines(unit, STATES[visit.state])
    return "\n".join(filter(None, lines))


def _working(state: State, unit: Unit, visit: Visit) -> str:
    written = len(unit.document.sections)
    if unit.document.saved_sections < written:
        return prompts.SECTION_UNSAVED
    if unit.document.outline and written < len(unit.document.outline.sections):
        section, count = (
            unit.document.outline.sections[written],
            len(unit.document.outline.sections),
        )
        title, about = one_line(section.title, 80), one_line(section.brief, BRIEF_SIZE)
        return prompts.SECTION.format(number=written + 1, count=count, title=title, brief=about)
    brief, goal = brief_of(state, visit.state), goal_of(state, unit, visit)
    return prompts.WORKING.format(goal=goal, done_when=brief.done_when, plan=brief.plan)


def _question(unit: Unit) -> str:
    """Ask for the next state. Only the strict protocol leaves that to the model."""
    options = describe_states(successors(unit))
    if not unit.visits:
        return prompts.FIRST_QUESTION.format(options=options)
    question = prompts.QUESTION.format(state=unit.visits[-1].state, options=options)
    if unit.check is None:
        return f"{question}\n{prompts.GIVE_CHECK}"
    return f"{question}\n{prompts.KEEP_CHECK}" if unit.check.by == "model" else question

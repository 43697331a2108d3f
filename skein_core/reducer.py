"""`apply(state, record)`: what each record means. It decides nothing, and reads no table.

So a journal folds to the same state however later releases change the rules.
"""

import functools
from collections.abc import Iterable
from typing import assert_never

from msgspec.structs import replace

from skein_core import events as e
from skein_core.chain import Chain
from skein_core.state import Plan, State, Thread, Unit, Visit, user_check

SESSION_AGENT = "session"  # the operation of unit 0
ATTEMPTS = "attempts"  # that of a unit whose work children do

# These belong to the session, whichever unit is at work.
SessionRecord = (
    e.SessionStarted
    | e.Worded
    | e.LaidOut
    | e.Configured
    | e.UserRan
    | e.Warned
    | e.Cleared
    | e.PlanStarted
    | e.Restored
)


# In layout 1 such a record was all that answered the call that led to it.
_Step = e.UnitOpened | e.Moved | e.StateClosed | e.Outlined


def fold(records: Iterable[e.Record]) -> State:
    return functools.reduce(apply, records, State())


def apply(state: State, record: e.Record) -> State:
    records = state.records.add(record)
    if isinstance(record, e.Observed | e.ActionStarted) and not state.paused:  # the most frequent
        unit = _to_unit(_latest(state, record), record)
        return replace(state, seq=record.seq, records=records, unit=unit)
    state = replace(state, seq=record.seq, records=records)
    if isinstance(record, SessionRecord):
        return _to_session(state, record)
    if state.paused and record.unit == state.paused.number:
        state = replace(state, unit=_taken_over(state.paused, state.unit), paused=None)
    if state.layout == 1 and state.unit and isinstance(record, _Step):
        state = replace(state, unit=replace(state.unit, reply=None))
    match record:
        case e.ModelReplied():
            state = _metered(state, record)
        case e.ModelFailed(cost=float(cost)) | e.ChildCalled(cost=float(cost)):
            state = replace(state, cost=state.cost + cost)
        case e.UserSaid():
            state = _said(state, record)
        case e.UnitOpened():
            state = replace(state, units=record.unit, unit=_opened(state, record))
            if not state.session:  # a unit's file, read without the rest of its session
                state = replace(state, layout=min(record.format, 2))
        case e.Planned():
            state = replace(state, plan=Plan(record.items, _latest(state, record).said, record.seq))
    unit = _to_unit(_latest(state, record), record)
    state = replace(state, unit=unit)
    match record:
        case e.UnitEnded(resumable=False):
            return _archived(state, unit, record)
        case e.Prompted() if state.thread:
            told = state.thread.told | dict.fromkeys(record.parts, record)
            return replace(state, thread=replace(state.thread, told=told))
        case e.Collapsed():
            return _rewritten(state, collapsed=record)
        case e.Evicted():
            return _rewritten(replace(state, window=record.window), evicted=record)
    return state


def _latest(state: State, record: e.Record) -> Unit:
    if state.unit is None:
        raise ValueError(f"record #{record.seq} belongs to a unit, and none has opened")
    return state.unit


def _to_session(state: State, record: SessionRecord) -> State:
    match record:
        case e.SessionStarted():
            return replace(state, session=record.session, root=record.root)
        case e.Worded():
            worded = replace(
                state,
                phrases=state.phrases | record.phrases,
                tools=state.tools | {tool.name: tool for tool in record.tools},
                toolsets=state.toolsets | record.toolsets,
                instructed=record.seq if "instructions" in record.phrases else state.instructed,
            )
            return _rewritten(worded)
        case e.LaidOut():
            nothing = e.Evicted(0, 0, state.window)
            thread = Thread(record.sizes, e.Collapsed(_open_since(state)), nothing, nothing)
            return _rewritten(replace(state, layout=record.layout, thread=thread))
        case e.Configured():
            return _configured(state, record)
        case e.UserRan() | e.Restored():
            return replace(state, dialogue=state.dialogue.add(record))
        case e.Cleared():
            cleared = replace(state, dialogue=Chain(), plan=None, cleared=record.seq)
            return _rewritten(cleared, collapsed=e.Collapsed(record.seq))
        case e.PlanStarted():
            return replace(state, plan=state.plan and replace(state.plan, running=True))
        case e.Warned():
            return state
        case _:
            assert_never(record)


def _rewritten(state: State, **changes: e.Collapsed | e.Evicted) -> State:
    """The tape is made anew from this state, and grows from there."""
    if state.thread is None:
        return state
    thread = replace(state.thread, origin=None, **changes)
    return replace(state, thread=replace(thread, origin=replace(state, thread=thread)))


def _open_since(state: State) -> int:
    """Where the turns start that layout 1 still had on its tape."""
    unit = state.unit
    if unit and not unit.is_session_agent and unit.resumable and unit.visit:
        return unit.visit.opened
    return state.seq


def _configured(state: State, new: e.Configured) -> State:
    old, thread = state.config, state.thread
    same = (new.model, new.window) == (old.model, old.window)
    state = replace(state, config=new, window=state.window if same else new.window)
    if thread is None or (
        same and (new.provider, new.sees_images) == (old.provider, old.sees_images)
    ):
        return state
    # This model may take what the last one refused.
    evicted = replace(thread.evicted, images=False, without_images=(), without_tools=())
    evicted = replace(evicted, left_out=(), diff_of=0)
    return _rewritten(state, evicted=evicted, accepted=evicted)


def _metered(state: State, reply: e.ModelReplied) -> State:
    density, thread = state.tokens_per_character, state.thread
    if reply.usage.input and reply.size:
        # A server that truncates in silence reports too few. Signed reasoning really has fewer.
        least = 0.125 if reply.reasoning else 0.25
        density = min(max(reply.usage.input / reply.size, least), 1.0)
    if thread and thread.accepted is not thread.evicted:
        thread = replace(thread, accepted=thread.evicted)
    cost = state.cost + (reply.cost or 0)
    return replace(state, cost=cost, tokens_per_character=density, thread=thread)


def _said(state: State, said: e.UserSaid) -> State:
    state, last = replace(state, dialogue=state.dialogue.add(said)), state.unit
    if said.unit:
        return state
    if said.beside_unit and last and not last.is_session_agent and last.resumable:
        state = replace(state, paused=last)
    unanswered = last.said if last and last.is_session_agent and last.resumable else ()
    unit = Unit(
        number=0,
        operation=ATTEMPTS if said.attempts or said.choice else said.operation or SESSION_AGENT,
        request=said.request or said.text,
        said=(*(earlier for earlier in unanswered if earlier.text != said.text), said),
        check=user_check(state.config, changes_files=False),
        opened=said.seq,
    )
    return replace(state, unit=unit)


def _opened(state: State, record: e.UnitOpened) -> Unit:
    unit = Unit(record.unit, record.operation, record.request, (), record.check, record.item)
    unit = replace(unit, opened=record.seq, chosen=record.chosen, since=record.since)
    if record.since:  # their checks may run again
        covered = (past for past in state.dialogue if isinstance(past, Unit))
        approved = (past.approved for past in covered if past.number >= record.since)
        unit = replace(unit, approved=sum(approved, ()))
    if record.item is not None and state.plan:
        return replace(unit, said=state.plan.said)
    if last := state.unit:
        added = (kept for kept in last.kept if isinstance(kept, e.UserSaid))
        routing = tuple(last.records) if last.is_session_agent else ()
        calls = 0 if record.chosen else last.calls  # that call was the first of the work
        unit = replace(unit, said=(*last.said, *added), routing=routing, calls=calls)
        return _with_reply_of(last, unit)
    return unit


def _taken_over(paused: Unit, agent: Unit | None) -> Unit:
    """The paused unit goes on, with whatever the session agent has not finished."""
    if agent is None or not agent.resumable:
        return paused
    routing, kept = (*paused.routing, *agent.records), (*paused.kept, *agent.said)
    paused = replace(paused, approval=agent.approval, approved=paused.approved + agent.approved)
    return _with_reply_of(agent, replace(paused, routing=routing, kept=kept, asked=False))


def _with_reply_of(last: Unit, unit: Unit) -> Unit:
    """The calls of one reply may run in two units."""
    return replace(
        unit, reply=last.reply, answered=last.answered, slipped=last.slipped, replied=last.replied
    )


def _archived(state: State, unit: Unit, ended: e.UnitEnded) -> State:
    plan = state.plan
    if plan and unit.item is not None and plan.made < unit.opened:
        if ended.outcome in ("verified", "unchecked") and (unit.changed or not ended.asks):
            more = unit.item + 1 < len(plan.items) and not ended.asks
            plan = replace(plan, done=unit.item + 1, running=more)
        else:
            plan = replace(plan, running=False)
    return replace(state, dialogue=state.dialogue.add(unit), plan=plan)


def _to_unit(unit: Unit, record: e.Record) -> Unit:
    unit = replace(unit, records=unit.records.add(record))
    match record:
        case e.Observed():
            return _observed(unit, record)
        case e.ActionStarted():
            touched = record.seq if record.command else unit.touched
            acted = record.seq if record.command and not record.as_check else unit.acted
            return replace(unit, running=record, approval=None, touched=touched, acted=acted)
        case e.ModelReplied():
            return _replied(unit, record)
        case e.ModelFailed():
            rejected = (
                (record.seq, unit.rejected[1]) if record.kind == "rejected" else unit.rejected
            )
            return replace(unit, failure=record, rejected=rejected)
        case e.Accepted():
            return _answered(replace(unit, turns=unit.turns.add(record)), stray=False)
        case e.Noted():
            return _noted(unit, record)
        case e.Evicted():
            return replace(unit, evicted=record, failure=None)
        case e.ApprovalAsked():
            return replace(unit, approval=record)
        case e.ApprovalAnswered():
            match unit.approval, record.answer:
                case e.ApprovalAsked(tool="trial"), answer:
                    return replace(
                        unit, approval=None, may_go_unguarded=answer in ("once", "always")
                    )
                case e.ApprovalAsked(tool="bash" | "check", subject=command), "once" | "always":
                    unit = replace(unit, approved=(*unit.approved, command))
            return replace(unit, approval=record)
        case e.UserSaid():
            return unit if unit.is_session_agent else replace(_keep(unit, record), asked=True)
        case e.Instructed():
            return _keep(unit, record)
        case e.Probed():
            return replace(unit, workspace=record.note, probed=record.seq)
        case e.Moved():
            return replace(_settled(unit), move=record)
        case e.StateOpened():
            return _reopened(unit, record) if record.again else _state_opened(unit, record)
        case e.StateClosed():
            visits = (*unit.visits[:-1], replace(unit.visits[-1], closed=record, turns=unit.turns))
            due = unit.checkpoint_due or unit.checkpointed < max(unit.replied, unit.touched)
            return replace(_settled(unit), visits=visits, turns=Chain(), checkpoint_due=due)
        case e.Outlined():
            same = unit.outline and unit.outline.sections == record.sections
            unit = _keep(_settled(unit), record)
            return replace(unit, outline=record, sections=unit.sections if same else (), saved=0)
        case e.SectionWritten():
            text = unit.partial + (unit.reply.text if unit.reply else "")
            sections = (*unit.sections, text)
            return replace(_settled(unit), sections=sections, turns=unit.turns.add(record))
        case e.Escalated():
            return replace(unit, escalation=record.operation, check=None)
        case e.Checkpointed():
            return _checkpointed(unit, record)
        case e.CheckChosen():
            return replace(unit, check=record.check, check_chosen=record.seq, approval=None)
        case e.CheckStarted():
            return replace(unit, approval=None)
        case e.CheckFinished():
            return replace(
                unit,
                runs=(*unit.runs, record),
                turns=unit.turns if record.baseline or record.replaced else unit.turns.add(record),
                fingerprint=record.fingerprint,
                checkpoint_due=True,
            )
        case e.Compared():
            return replace(unit, compared=record, inspected=None)
        case e.Inspected():
            return replace(unit, inspected=record)
        case e.TrialFinished():
            return replace(unit, trials=(*unit.trials, record))
        case e.TrialsStopped():
            return replace(unit, trials_stopped=record.seq)
        case e.Judged():
            return replace(unit, judgements=(*unit.judgements, record))
        case e.ChildCalled():
            return replace(unit, calls=unit.calls + 1)
        case e.AttemptEnded():
            attempts = unit.attempts | {record.attempt.number: record}
            return replace(unit, attempts=attempts, crossed={}, ranked=None)
        case e.CrossTested():
            return replace(unit, crossed=unit.crossed | {record.attempt: record})
        case e.Ranked():
            return replace(unit, ranked=record)
        case e.ApplyStarted():
            return replace(unit, touched=record.seq, acted=record.seq)
        case e.ApplyFinished():
            return replace(unit, applied=record, checkpoint_due=True)
        case e.Halted():
            return replace(unit, halt=record, ended=None, approval=None, checkpoint_due=True)
        case e.UnitEnded():
            return replace(unit, ended=record, halt=None, failure=None)
        case e.Resumed():
            unit = replace(unit, turns=unit.turns.add(record), calls=0, strays=0, blanks=0)
            unit = replace(unit, ended=None, halt=None, failure=None, rejected=(0, 0))
            return replace(unit, resumed=record.seq, touched=record.seq, checkpoint_due=True)
    return unit


def _keep(unit: Unit, record: e.UserSaid | e.Instructed | e.Outlined) -> Unit:
    return replace(unit, kept=(*unit.kept, record), turns=unit.turns.add(record))


def _settled(unit: Unit) -> Unit:
    """A step of the protocol was taken. Calls that have no result yet are still to be run."""
    reply = unit.reply if unit.call else None
    return replace(unit, reply=reply, partial="", asked=False, strays=0, blanks=0)


def _replied(unit: Unit, reply: e.ModelReplied) -> Unit:
    refusal, in_a_row = unit.rejected
    return replace(
        unit,
        turns=unit.turns.add(reply),
        calls=unit.calls + 1,
        reply=reply,
        answered=0,
        slipped=False,
        rejected=(refusal, in_a_row + 1 if refusal > unit.replied else 0),
        replied=reply.seq,
    )


def _observed(unit: Unit, record: e.Observed) -> Unit:
    unit = replace(unit, turns=unit.turns.add(record), running=None, approval=None)
    if record.keep:
        unit = replace(unit, kept=(*unit.kept, record))
    if record.file and record.file.wrote:
        unit = replace(unit, touched=record.seq, acted=record.seq, asked=False)
    if not unit.reply:  # the engine's own write of a document
        saved = len(unit.sections) if record.status == "ok" else unit.saved
        return replace(unit, saved=saved, save_tried=record.seq)
    return _answered(unit if record.status == "ok" else replace(unit, slipped=True), record.stray)


def _answered(unit: Unit, stray: bool) -> Unit:
    if unit.reply is None:
        return unit
    if unit.answered + 1 < len(unit.reply.calls):
        return replace(unit, answered=unit.answered + 1)
    return replace(
        unit,
        reply=None,
        partial="",
        strays=unit.strays + 1 if stray else 0,
        blanks=unit.blanks + 1 if unit.reply.cut_off else 0,
    )


def _noted(unit: Unit, record: e.Noted) -> Unit:
    text = unit.reply.text if unit.reply else ""
    unit = replace(unit, turns=unit.turns.add(record), reply=None)
    match record.reason:
        case "blank":
            return replace(unit, blanks=unit.blanks + 1, partial=unit.partial + text)
        case "stray":
            return replace(unit, strays=unit.strays + 1, partial="")
        case "aside":
            return _settled(unit)
        case "check":
            return replace(unit, move=None)
        case "hook":
            return replace(unit, partial="")
        case "loop":
            return unit


def _state_opened(unit: Unit, record: e.StateOpened) -> Unit:
    run = unit.runs[-1] if unit.runs else None
    visit = Visit(record.state, record.goal, record.seq, unit.diff, run)
    return replace(unit, visits=(*unit.visits, visit), turns=Chain(), move=None, evicted=None)


def _reopened(unit: Unit, record: e.StateOpened) -> Unit:
    visit = unit.visits[-1]
    since = [kept for kept in unit.kept if visit.closed and kept.seq > visit.closed.seq]
    turns = functools.reduce(Chain.add, (*since, *unit.runs[-1:]), visit.turns)
    visit = replace(visit, closed=None, goal=record.goal or visit.goal, reopened=record.seq)
    return replace(unit, visits=(*unit.visits[:-1], visit), turns=turns, move=None)


def _checkpointed(unit: Unit, record: e.Checkpointed) -> Unit:
    visits = unit.visits
    if visits and record.changed:
        changed = tuple(sorted({*visits[-1].changed, *record.changed}))
        visits = (*visits[:-1], replace(visits[-1], changed=changed))
    elif record.changed:
        unit = replace(unit, changed_early=(*unit.changed_early, *record.changed))
    if record.ignored:
        unit = replace(unit, ignored=unit.ignored.union(record.ignored))
    if unit.acted > unit.checkpointed:
        unit = replace(unit, worked=unit.worked.union(record.changed))
    unit = replace(unit, visits=visits, checkpoint_due=False, checkpointed=record.seq)
    return replace(unit, fingerprint=record.fingerprint, diff=record.diff)

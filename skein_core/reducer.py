"""`apply(state, record)`: what each record means. It decides nothing, and reads no table.

So a journal folds to the same state however later releases change the rules.
"""

import functools
from collections.abc import Iterable
from typing import assert_never

from msgspec.structs import replace

from skein_core import events as e
from skein_core.chain import Chain
from skein_core.state import Plan, State, Unit, Visit

SESSION_AGENT = "session"  # the operation of unit 0

# These belong to the session, whichever unit is at work.
SessionRecord = (
    e.SessionStarted
    | e.Worded
    | e.Configured
    | e.UserRan
    | e.Warned
    | e.Cleared
    | e.PlanStarted
    | e.Restored
)


def fold(records: Iterable[e.Record]) -> State:
    return functools.reduce(apply, records, State())


def apply(state: State, record: e.Record) -> State:
    match record:
        case e.Observed() | e.ActionStarted():
            return replace(state, seq=record.seq, unit=_to_unit(_latest(state, record), record))
        case e.ModelReplied():
            state = _metered(state, record)
        case e.UserSaid():
            state = replace(state, dialogue=state.dialogue.add(record))
            if not record.unit:
                state = replace(state, unit=_session_agent(state, record))
        case e.UnitOpened():
            state = replace(state, units=record.unit, unit=_opened(state, record))
        case e.Evicted():
            state = replace(state, window=record.window)
        case e.Planned():
            state = replace(state, plan=Plan(record.items, _latest(state, record).said))
        case _ if isinstance(record, SessionRecord):
            return replace(_to_session(state, record), seq=record.seq)
    unit = _to_unit(_latest(state, record), record)
    state = replace(state, seq=record.seq, unit=unit)
    if isinstance(record, e.UnitEnded) and not record.resumable:
        return _archived(state, unit, record)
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
            return replace(
                state,
                phrases=state.phrases | record.phrases,
                tools=state.tools | {tool.name: tool for tool in record.tools},
                toolsets=state.toolsets | record.toolsets,
            )
        case e.Configured():
            same = (record.model, record.window) == (state.config.model, state.config.window)
            return replace(state, config=record, window=state.window if same else record.window)
        case e.UserRan() | e.Restored():
            return replace(state, dialogue=state.dialogue.add(record))
        case e.Cleared():
            return replace(state, dialogue=Chain(), plan=None)
        case e.PlanStarted():
            return replace(state, plan=state.plan and replace(state.plan, running=True))
        case e.Warned():
            return state
        case _:
            assert_never(record)


def _metered(state: State, reply: e.ModelReplied) -> State:
    density = state.tokens_per_character
    if reply.usage.input and reply.size:
        density = min(max(reply.usage.input / reply.size, 0.25), 1.0)
    return replace(state, cost=state.cost + (reply.cost or 0), tokens_per_character=density)


def _session_agent(state: State, said: e.UserSaid) -> Unit:
    last, config = state.unit, state.config
    unanswered = last.said if last and not last.number and last.resumable else ()
    return Unit(
        number=0,
        operation=said.operation or SESSION_AGENT,
        request=said.request or said.text,
        said=(*(earlier for earlier in unanswered if earlier.text != said.text), said),
        check=e.Check(config.check, "user") if config.check and config.check_always else None,
    )


def _opened(state: State, record: e.UnitOpened) -> Unit:
    unit = Unit(record.unit, record.operation, record.request, (), record.check, record.item)
    if record.item is not None and state.plan:
        return replace(unit, said=state.plan.said)
    if last := state.unit:
        added = (kept for kept in last.kept if isinstance(kept, e.UserSaid))
        routing = () if last.number else tuple(last.records)
        return replace(unit, said=(*last.said, *added), routing=routing)
    return unit


def _archived(state: State, unit: Unit, ended: e.UnitEnded) -> State:
    plan = state.plan
    if plan and unit.item is not None:
        if ended.outcome in ("verified", "unchecked"):
            plan = replace(plan, done=unit.item + 1, running=unit.item + 1 < len(plan.items))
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
            return replace(unit, running=record, approval=None, touched=touched)
        case e.ModelReplied():
            turns, calls = unit.turns.add(record), unit.calls + 1
            return replace(
                unit, turns=turns, calls=calls, reply=record, answered=0, replied=record.seq
            )
        case e.ModelFailed():
            return replace(unit, failure=record)
        case e.Noted():
            return _noted(unit, record)
        case e.Evicted():
            return replace(unit, evicted=record, failure=None)
        case e.ApprovalAsked():
            return replace(unit, approval=record)
        case e.ApprovalAnswered():
            if isinstance(unit.approval, e.ApprovalAsked) and record.answer in ("once", "always"):
                unit = replace(unit, approved=(*unit.approved, unit.approval.subject))
            return replace(unit, approval=record)
        case e.UserSaid():
            return replace(_keep(unit, record), asked=True) if unit.number else unit
        case e.Instructed():
            return _keep(unit, record)
        case e.Probed():
            return replace(unit, workspace=record.note)
        case e.Moved():
            return replace(_settled(unit), move=record)
        case e.StateOpened():
            return _reopened(unit) if record.again else _state_opened(unit, record)
        case e.StateClosed():
            visits = (*unit.visits[:-1], replace(unit.visits[-1], closed=record, turns=unit.turns))
            return replace(_settled(unit), visits=visits, turns=Chain(), checkpoint_due=True)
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
            return replace(unit, check=record.check, approval=None)
        case e.CheckStarted():
            return replace(unit, approval=None)
        case e.CheckFinished():
            return replace(
                unit,
                runs=(*unit.runs, record),
                turns=unit.turns if record.baseline else unit.turns.add(record),
                fingerprint=record.fingerprint,
                checkpoint_due=True,
            )
        case e.Halted():
            return replace(unit, halt=record, ended=None, approval=None, checkpoint_due=True)
        case e.UnitEnded():
            return replace(unit, ended=record, halt=None, failure=None)
        case e.Resumed():
            unit = replace(unit, turns=unit.turns.add(record), calls=0, strays=0, blanks=0)
            unit = replace(unit, ended=None, halt=None, failure=None)
            return replace(unit, touched=record.seq, checkpoint_due=True)
    return unit


def _keep(unit: Unit, record: e.UserSaid | e.Instructed | e.Outlined) -> Unit:
    return replace(unit, kept=(*unit.kept, record), turns=unit.turns.add(record))


def _settled(unit: Unit) -> Unit:
    """The latest reply was a step of the protocol, and is dealt with."""
    return replace(unit, reply=None, partial="", asked=False, strays=0, blanks=0)


def _observed(unit: Unit, record: e.Observed) -> Unit:
    unit = replace(unit, turns=unit.turns.add(record), running=None, approval=None)
    if record.keep:
        unit = replace(unit, kept=(*unit.kept, record))
    if record.file and record.file.wrote:
        unit = replace(unit, touched=record.seq, asked=False)
    if not unit.reply:  # the engine's own write of a document
        saved = len(unit.sections) if record.status == "ok" else unit.saved
        return replace(unit, saved=saved, save_tried=record.seq)
    answered = unit.answered + 1
    if answered < len(unit.reply.calls):
        return replace(unit, answered=answered)
    return replace(
        unit,
        reply=None,
        partial="",
        strays=unit.strays + 1 if record.stray else 0,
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
        case "loop":
            return unit


def _state_opened(unit: Unit, record: e.StateOpened) -> Unit:
    run = unit.runs[-1] if unit.runs else None
    visit = Visit(record.state, record.goal, record.seq, unit.diff, run)
    return replace(unit, visits=(*unit.visits, visit), turns=Chain(), move=None, evicted=None)


def _reopened(unit: Unit) -> Unit:
    visit = unit.visits[-1]
    since = [kept for kept in unit.kept if visit.closed and kept.seq > visit.closed.seq]
    turns = functools.reduce(Chain.add, (*since, *unit.runs[-1:]), visit.turns)
    visits = (*unit.visits[:-1], replace(visit, closed=None))
    return replace(unit, visits=visits, turns=turns, move=None)


def _checkpointed(unit: Unit, record: e.Checkpointed) -> Unit:
    visits = unit.visits
    if visits and record.changed:
        changed = tuple(sorted({*visits[-1].changed, *record.changed}))
        visits = (*visits[:-1], replace(visits[-1], changed=changed))
    return replace(
        unit, visits=visits, checkpoint_due=False, fingerprint=record.fingerprint, diff=record.diff
    )

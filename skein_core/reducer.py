"""`apply(state, record)`: what each record means.

The reducer decides nothing and reads no table, so a journal folds to the same state however later
releases change the rules.
"""

import functools
from collections.abc import Iterable
from typing import assert_never

from msgspec.structs import replace

from skein_core import events as e
from skein_core.chain import Chain
from skein_core.state import Counts, Kept, Origin, Plan, State, Thread, Unit, Visit, user_check

SESSION_AGENT = "session"  # the operation of unit 0
ATTEMPTS = "attempts"  # the operation of a unit whose work is done by children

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


# In layout 1, a call that led to one of these records got no other result.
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
            said = _latest(state, record).origin.said
            state = replace(state, plan=Plan(record.items, said, record.seq))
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
    """Make this state the origin from which the tape is rebuilt."""
    if state.thread is None:
        return state
    thread = replace(state.thread, origin=None, **changes)
    return replace(state, thread=replace(thread, origin=replace(state, thread=thread)))


def _open_since(state: State) -> int:
    """The seq of the oldest turn that layout 1 still had on its tape."""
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
        # A server that truncates the request reports too few tokens, hence the floor.
        # Signed reasoning really has fewer tokens for each character.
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
    unanswered = last.origin.said if last and last.is_session_agent and last.resumable else ()
    unit = Unit(
        number=0,
        operation=ATTEMPTS if said.attempts or said.choice else said.operation or SESSION_AGENT,
        request=said.request or said.text,
        origin=Origin((*(earlier for earlier in unanswered if earlier.text != said.text), said)),
        check=user_check(state.config, changes_files=False),
        opened=said.seq,
    )
    return replace(state, unit=unit)


def _opened(state: State, record: e.UnitOpened) -> Unit:
    origin = Origin(plan_item=record.item, first_covered=record.since, is_chosen=record.chosen)
    unit = Unit(record.unit, record.operation, record.request, record.check)
    unit = replace(unit, opened=record.seq, origin=origin)
    if record.since:  # the checks of the covered units may run again
        earlier = (past for past in state.dialogue if isinstance(past, Unit))
        covered = (past for past in earlier if past.number >= record.since)
        approved = sum((past.evidence.approved_commands for past in covered), ())
        unit = _evidence(unit, approved_commands=approved)
    if record.item is not None and state.plan:
        return replace(unit, origin=replace(origin, said=state.plan.said))
    if last := state.unit:
        added = (kept for kept in last.context.kept if isinstance(kept, e.UserSaid))
        routing = tuple(last.records) if last.is_session_agent else ()
        origin = replace(origin, said=(*last.origin.said, *added), routing=routing)
        if not record.chosen:  # the model call that opened the unit was part of its work
            unit = _counts(unit, model_calls=last.counts.model_calls)
        return _with_reply_of(last, replace(unit, origin=origin))
    return unit


def _taken_over(paused: Unit, agent: Unit | None) -> Unit:
    """The paused unit goes on, with whatever the session agent has not finished."""
    if agent is None or not agent.resumable:
        return paused
    origin = replace(paused.origin, routing=(*paused.origin.routing, *agent.records))
    approved = paused.evidence.approved_commands + agent.evidence.approved_commands
    unit = _evidence(replace(paused, origin=origin), approved_commands=approved)
    unit = _context(unit, kept=(*paused.context.kept, *agent.origin.said))
    return _with_reply_of(agent, _turn(unit, approval=agent.turn.approval, owes_answer=False))


def _with_reply_of(last: Unit, unit: Unit) -> Unit:
    """The calls of one reply may run in two units."""
    return _turn(
        replace(unit, reply=last.reply),
        replied_at=last.turn.replied_at,
        answered_calls=last.turn.answered_calls,
        has_failed_call=last.turn.has_failed_call,
    )


def _archived(state: State, unit: Unit, ended: e.UnitEnded) -> State:
    plan, item = state.plan, unit.origin.plan_item
    if plan and item is not None and plan.made < unit.opened:
        if ended.outcome in ("verified", "unchecked") and (unit.changed or not ended.asks):
            more = item + 1 < len(plan.items) and not ended.asks
            plan = replace(plan, done=item + 1, running=more)
        else:
            plan = replace(plan, running=False)
    return replace(state, dialogue=state.dialogue.add(unit), plan=plan)


def _to_unit(unit: Unit, record: e.Record) -> Unit:
    unit = replace(unit, records=unit.records.add(record))
    match record:
        case e.Observed():
            return _observed(unit, record)
        case e.ActionStarted():
            return _action_started(unit, record)
        case e.ModelReplied():
            return _replied(unit, record)
        case e.ModelFailed():
            if record.kind == "rejected":
                unit = _counts(unit, rejected_at=record.seq)
            return _turn(unit, failure=record)
        case e.Accepted():
            return _answered(_shown(unit, record), stray=False)
        case e.Noted():
            return _noted(unit, record)
        case e.Evicted():
            return _turn(_context(unit, evicted=record), failure=None)
        case e.ApprovalAsked():
            return _turn(unit, approval=record)
        case e.ApprovalAnswered():
            return _approval_answered(unit, record)
        case e.UserSaid():
            return unit if unit.is_session_agent else _turn(_keep(unit, record), owes_answer=True)
        case e.Instructed():
            return _keep(unit, record)
        case e.Probed():
            return _context(unit, workspace_note=record.note, probed_at=record.seq)
        case e.Moved():
            return replace(_settled(unit), move=record)
        case e.StateOpened():
            return _reopened(unit, record) if record.again else _state_opened(unit, record)
        case e.StateClosed():
            return _state_closed(unit, record)
        case e.Outlined():
            old = unit.document
            is_same = old.outline and old.outline.sections == record.sections
            sections = old.sections if is_same else ()
            document = replace(old, outline=record, sections=sections, saved_sections=0)
            return replace(_keep(_settled(unit), record), document=document)
        case e.SectionWritten():
            text = unit.turn.cut_off_text + (unit.reply.text if unit.reply else "")
            document = replace(unit.document, sections=(*unit.document.sections, text))
            return replace(_shown(_settled(unit), record), document=document)
        case e.Escalated():
            return replace(unit, escalation=record.operation, check=None)
        case e.Checkpointed():
            return _checkpointed(unit, record)
        case e.CheckChosen():
            unit = _evidence(replace(unit, check=record.check), check_chosen_at=record.seq)
            return _turn(unit, approval=None)
        case e.CheckStarted():
            return _turn(unit, approval=None)
        case e.CheckFinished():
            if not (record.baseline or record.replaced):
                unit = _shown(unit, record)
            unit = _evidence(unit, runs=(*unit.evidence.runs, record))
            return _files(unit, fingerprint=record.fingerprint, needs_checkpoint=True)
        case e.Compared():
            return _evidence(unit, compared=record, inspected=None)
        case e.Inspected():
            return _evidence(unit, inspected=record)
        case e.TrialFinished():
            return _evidence(unit, trials=(*unit.evidence.trials, record))
        case e.TrialsStopped():
            return _evidence(unit, trials_stopped_at=record.seq)
        case e.Judged():
            return _evidence(unit, judgements=(*unit.evidence.judgements, record))
        case e.ChildCalled():
            return _counts(unit, model_calls=unit.counts.model_calls + 1)
        case e.AttemptEnded():
            ended = unit.attempts.ended | {record.attempt.number: record}
            attempts = replace(unit.attempts, ended=ended, cross_tests={})
            return replace(unit, attempts=attempts, ranked=None)
        case e.CrossTested():
            cross_tests = unit.attempts.cross_tests | {record.attempt: record}
            return replace(unit, attempts=replace(unit.attempts, cross_tests=cross_tests))
        case e.Ranked():
            return replace(unit, ranked=record)
        case e.ApplyStarted():
            return _files(unit, touched_at=record.seq, acted_at=record.seq)
        case e.ApplyFinished():
            unit = replace(unit, attempts=replace(unit.attempts, applied=record))
            return _files(unit, needs_checkpoint=True)
        case e.Halted():
            unit = _turn(replace(unit, halt=record, ended=None), approval=None)
            return _files(unit, needs_checkpoint=True)
        case e.UnitEnded():
            return _turn(replace(unit, ended=record, halt=None), failure=None)
        case e.Resumed():
            unit = replace(unit, resumed=record.seq, ended=None, halt=None, counts=Counts())
            unit = _turn(_shown(unit, record), failure=None)
            return _files(unit, touched_at=record.seq, needs_checkpoint=True)
    return unit


# Each of these five gives the unit with some fields of one part replaced.
def _context(unit: Unit, **changes: object) -> Unit:
    return replace(unit, context=replace(unit.context, **changes))


def _turn(unit: Unit, **changes: object) -> Unit:
    return replace(unit, turn=replace(unit.turn, **changes))


def _counts(unit: Unit, **changes: object) -> Unit:
    return replace(unit, counts=replace(unit.counts, **changes))


def _files(unit: Unit, **changes: object) -> Unit:
    return replace(unit, files=replace(unit.files, **changes))


def _evidence(unit: Unit, **changes: object) -> Unit:
    return replace(unit, evidence=replace(unit.evidence, **changes))


def _shown(unit: Unit, record: e.Record) -> Unit:
    """Add the record to the turns that the model sees."""
    return replace(unit, context=replace(unit.context, turns=unit.context.turns.add(record)))


def _keep(unit: Unit, record: Kept) -> Unit:
    return _context(_shown(unit, record), kept=(*unit.context.kept, record))


def _settled(unit: Unit) -> Unit:
    """A step of the protocol was taken. Calls that have no result yet are still to be run."""
    return replace(
        unit,
        reply=unit.reply if unit.call else None,
        turn=replace(unit.turn, cut_off_text="", owes_answer=False),
        counts=replace(unit.counts, unusable_replies=0, blank_replies=0),
    )


def _replied(unit: Unit, reply: e.ModelReplied) -> Unit:
    counts = unit.counts
    was_rejected = counts.rejected_at > unit.turn.replied_at
    in_a_row = counts.replies_after_rejection + 1 if was_rejected else 0
    return replace(
        _shown(unit, reply),
        reply=reply,
        turn=replace(unit.turn, replied_at=reply.seq, answered_calls=0, has_failed_call=False),
        counts=replace(
            counts, model_calls=counts.model_calls + 1, replies_after_rejection=in_a_row
        ),
    )


def _approval_answered(unit: Unit, record: e.ApprovalAnswered) -> Unit:
    is_approved = record.answer in ("once", "always")
    match unit.turn.approval:
        case e.ApprovalAsked(tool="trial"):
            return _evidence(_turn(unit, approval=None), may_go_unguarded=is_approved)
        case e.ApprovalAsked(tool="bash" | "check", subject=command) if is_approved:
            unit = _evidence(unit, approved_commands=(*unit.evidence.approved_commands, command))
    return _turn(unit, approval=record)


def _action_started(unit: Unit, record: e.ActionStarted) -> Unit:
    files = unit.files
    if record.command:
        acted_at = files.acted_at if record.as_check else record.seq
        files = replace(files, touched_at=record.seq, acted_at=acted_at)
    return replace(unit, files=files, turn=replace(unit.turn, running=record, approval=None))


def _observed(unit: Unit, record: e.Observed) -> Unit:
    unit = _keep(unit, record) if record.keep else _shown(unit, record)
    if unit.turn.running or unit.turn.approval:
        unit = _turn(unit, running=None, approval=None)
    if record.file and record.file.wrote:
        unit = _files(_turn(unit, owes_answer=False), touched_at=record.seq, acted_at=record.seq)
    if not unit.reply:  # the engine's own write of a document
        document = replace(unit.document, save_tried_at=record.seq)
        if record.status == "ok":
            document = replace(document, saved_sections=len(document.sections))
        return replace(unit, document=document)
    if record.status != "ok":
        unit = _turn(unit, has_failed_call=True)
    return _answered(unit, record.stray)


def _answered(unit: Unit, stray: bool) -> Unit:
    """The oldest open call of the reply has its result."""
    if unit.reply is None:
        return unit
    if unit.turn.answered_calls + 1 < len(unit.reply.calls):
        return _turn(unit, answered_calls=unit.turn.answered_calls + 1)
    counts = replace(
        unit.counts,
        unusable_replies=unit.counts.unusable_replies + 1 if stray else 0,
        blank_replies=unit.counts.blank_replies + 1 if unit.reply.cut_off else 0,
    )
    return replace(unit, reply=None, turn=replace(unit.turn, cut_off_text=""), counts=counts)


def _noted(unit: Unit, record: e.Noted) -> Unit:
    text = unit.reply.text if unit.reply else ""
    unit = replace(_shown(unit, record), reply=None)
    match record.reason:
        case "blank":
            unit = _counts(unit, blank_replies=unit.counts.blank_replies + 1)
            return _turn(unit, cut_off_text=unit.turn.cut_off_text + text)
        case "stray":
            unit = _counts(unit, unusable_replies=unit.counts.unusable_replies + 1)
            return _turn(unit, cut_off_text="")
        case "aside":
            return _settled(unit)
        case "check":
            return replace(unit, move=None)
        case "hook":
            return _turn(unit, cut_off_text="")
        case "loop":
            return unit


def _state_opened(unit: Unit, record: e.StateOpened) -> Unit:
    run = unit.evidence.runs[-1] if unit.evidence.runs else None
    visit = Visit(record.state, record.goal, record.seq, unit.files.diff, run)
    unit = _context(unit, turns=Chain(), evicted=None)
    return replace(unit, visits=(*unit.visits, visit), move=None)


def _state_closed(unit: Unit, record: e.StateClosed) -> Unit:
    visit = replace(unit.visits[-1], closed=record, turns=unit.context.turns)
    if unit.files.checkpointed_at < max(unit.turn.replied_at, unit.files.touched_at):
        unit = _files(unit, needs_checkpoint=True)
    return replace(_context(_settled(unit), turns=Chain()), visits=(*unit.visits[:-1], visit))


def _reopened(unit: Unit, record: e.StateOpened) -> Unit:
    visit = unit.visits[-1]
    since = [kept for kept in unit.context.kept if visit.closed and kept.seq > visit.closed.seq]
    turns = functools.reduce(Chain.add, (*since, *unit.evidence.runs[-1:]), visit.turns)
    visit = replace(visit, closed=None, goal=record.goal or visit.goal, reopened=record.seq)
    return replace(_context(unit, turns=turns), visits=(*unit.visits[:-1], visit), move=None)


def _checkpointed(unit: Unit, record: e.Checkpointed) -> Unit:
    visits, files = unit.visits, unit.files
    if visits and record.changed:
        changed = tuple(sorted({*visits[-1].changed, *record.changed}))
        visits = (*visits[:-1], replace(visits[-1], changed=changed))
    elif record.changed:
        files = replace(files, changed_by_baseline=(*files.changed_by_baseline, *record.changed))
    if record.ignored:
        files = replace(files, ignored=files.ignored.union(record.ignored))
    if files.acted_at > files.checkpointed_at:
        files = replace(files, changed_by_work=files.changed_by_work.union(record.changed))
    files = replace(files, fingerprint=record.fingerprint, diff=record.diff)
    files = replace(files, needs_checkpoint=False, checkpointed_at=record.seq)
    return replace(unit, visits=visits, files=files)

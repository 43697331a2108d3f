"""`decide(state)`: the one next thing to do. Read from the top; the first rule that holds wins."""

from collections.abc import Callable

from skein_core import events as e
from skein_core import prompts
from skein_core.rules import (
    attempt_steps,
    briefing,
    budgets,
    checks,
    documents,
    eviction,
    proof,
    refusals,
    replies,
)
from skein_core.rules.alarm import alarm
from skein_core.rules.boundaries import close, open_unit
from skein_core.rules.effects import (
    Append,
    AskApproval,
    CallModel,
    Done,
    Effect,
    Probe,
    TakeCheckpoint,
)
from skein_core.rules.protocols import protocol_of
from skein_core.rules.recall import text_of
from skein_core.rules.replies import MAX_UNUSABLE
from skein_core.state import Plan, State, Thread, Unit, Visit, user_check
from skein_core.tape.messages import Tape
from skein_core.tape.render import render
from skein_core.transitions import FULL_OPERATION, OPERATIONS, STATES, successors

MAX_BLANKS = 4


def decide(state: State, render: Callable[[State], Tape] = render) -> Effect:
    """Pass a `Renderer` as `render` to get the same effects without rebuilding a long tape."""
    unit = state.unit
    if unit is None or unit.ended:
        return _next_unit(state)
    return _without_the_model(state, unit) or _call_model(state, unit, render)


def _without_the_model(state: State, unit: Unit) -> Effect | None:
    """The engine's next step, or None if it is the model's turn."""
    if unit.is_session_agent and OPERATIONS[unit.operation].opens_unit:  # the user named it
        return Append(open_unit(state, unit.operation, unit.request))
    if started := unit.turn.running:  # only a crash leaves an action without its result
        return Append(e.Observed(prompts.OUTCOME_UNKNOWN, "unknown", started.tool, started.subject))
    if unit.halt:
        return _wind_up(state, unit, unit.halt)
    if isinstance(unit.turn.approval, e.ApprovalAsked):
        return AskApproval(unit.turn.approval)
    if OPERATIONS[unit.operation].by_children and (step := attempt_steps.next_step(state, unit)):
        return step
    if unit.reply and not unit.call:
        return replies.answer_text(state, unit, unit.reply)
    if step := _prepare(state, unit):
        return step
    if unit.reply and unit.call and (step := _answer_call(state, unit, unit.reply, unit.call)):
        return step
    if unit.visit:
        return _in_state(state, unit, unit.visit)
    if successors(unit) and not unit.escalation:
        return _between_states(state, unit)
    return _finish(state, unit)


def _prepare(state: State, unit: Unit) -> Effect | None:
    protocol = protocol_of(state)
    sees_workspace = protocol.SESSION_AGENT_SEES_WORKSPACE or not unit.is_session_agent
    if sees_workspace and unit.context.workspace_note is None:
        return _probe(unit)
    if unit.is_session_agent:
        return None
    if not unit.visits and (step := protocol.before_work(state, unit)):
        return step
    return _checkpoint(unit)


def _checkpoint(unit: Unit) -> TakeCheckpoint | None:
    """The driver takes the first checkpoint, since it can tell whether a command only reads."""
    return TakeCheckpoint() if unit.files.needs_checkpoint and unit.files.checkpointed_at else None


def _probe(unit: Unit) -> Probe:
    return Probe(read_only=not OPERATIONS[unit.operation].commands_write)


def _answer_call(state: State, unit: Unit, reply: e.ModelReplied, call: e.Call) -> Effect | None:
    """None if the call has to wait until its state or its unit opens."""
    if unit.visit:
        return replies.answer_call(state, unit, reply)
    if unit.escalation:
        return None
    if not successors(unit) or (unit.move and not STATES[unit.move.state].successors):
        text = prompts.NOT_RUN.format(reason=prompts.AFTER_THE_END)
        return Append(replies.result(call, text, "refused", stray=True))
    asked = len(successors(unit)) > 1 and protocol_of(state).chooses_next_state(call)
    return replies.answer_call(state, unit, reply) if asked and not unit.move else None


def _next_unit(state: State) -> Effect:
    unit, paused, plan = state.unit, state.paused, state.plan
    if unit and unit.resumable:
        return Done()
    if paused and unit and unit.ended and unit.ended.outcome == "interrupted":
        # The user gave up while the session agent answered, and meant the paused unit too.
        return Append(e.Halted("interrupted", unit.ended.report, False))
    if paused:
        changed = (
            plan
            and plan.made > paused.opened
            and (plan.running or paused.origin.plan_item is not None)
        )
        return Append(e.Halted("interrupted", prompts.PLAN_CHANGED, False)) if changed else Done()
    if unit and unit.escalation and unit.ended and unit.ended.outcome == "unchecked":
        return Append(open_unit(state, unit.escalation, unit.request))
    if plan and plan.running:
        return Append(_open_item(state, plan))
    return Done()


def _open_item(state: State, plan: Plan) -> e.UnitOpened:
    item = plan.items[plan.done]
    titles = "\n".join(f"{number}. {each.title}" for number, each in enumerate(plan.items, 1))
    request = prompts.PLAN_ITEM.format(
        number=plan.done + 1, titles=titles, title=item.title, detail=item.detail
    )
    check = e.Check(item.check, "plan") if item.check else None
    if plan.done < len(plan.items) - 1:
        return e.UnitOpened(FULL_OPERATION, request, check, plan.done)
    # The last item gets the verdict for the whole plan, so the user's check waits for it.
    steps = [past for past in state.dialogue if isinstance(past, Unit) and past.opened > plan.made]
    steps = [step for step in steps if step.origin.plan_item is not None]
    if theirs := user_check(state.config, changes_files=True):
        request += f"\n{prompts.ITEM_CHECK.format(command=item.check)}" if item.check else ""
    elif not check:
        earlier = (step.check.command for step in reversed(steps) if step.check)
        check = next((e.Check(command, "model") for command in earlier), None)
    since = steps[0].number if steps else 0
    return e.UnitOpened(FULL_OPERATION, request, theirs or check, plan.done, since=since)


def _in_state(state: State, unit: Unit, visit: Visit) -> Effect | None:
    if step := protocol_of(state).in_state(state, unit, visit):
        return step
    if unit.document.outline and (step := documents.next_step(unit, unit.document.outline)):
        return step
    if unit.counts.unusable_replies >= MAX_UNUSABLE:
        return Append(*_step_for_the_model(state, unit, visit))
    return None


def _step_for_the_model(state: State, unit: Unit, visit: Visit) -> list[e.Record]:
    """The model keeps missing the protocol, so the engine takes the step for it."""
    row = STATES[visit.state]
    if row.successors:
        return [close(unit, prompts.NO_STOP, by="engine"), e.Moved(row.successors[0])]
    if FULL_OPERATION in row.tools and not state.paused:
        return [open_unit(state, FULL_OPERATION, unit.request)]
    closed = (past.closed for past in unit.visits if past.closed and past.closed.stop)
    if stops := [f"{past.state}: {past.stop}" for past in closed]:
        return [close(unit, "\n\n".join(stops), by="engine")]
    last = next(turn for turn in reversed(state.records) if isinstance(turn, e.ModelReplied))
    reason = f"The model gave {MAX_UNUSABLE} unusable replies in a row. The last was:"
    return [e.Halted("stopped", f"{reason}\n{text_of(last)}")]


def _between_states(state: State, unit: Unit) -> Effect | None:
    options = successors(unit)
    if unit.move is None and len(options) == 1:
        return Append(e.StateOpened(options[0]))
    if step := protocol_of(state).between_states(state, unit):
        return step
    if unit.move is None:
        return Append(e.Moved(options[0])) if unit.counts.unusable_replies >= MAX_UNUSABLE else None
    route_ends = not STATES[unit.move.state].successors
    if route_ends and (detour := _check_before_ending(state, unit)):
        return detour
    return Append(e.StateOpened(unit.move.state, unit.move.goal))


def _check_before_ending(state: State, unit: Unit) -> Effect | None:
    """No route ends without a run of the check, and a failure sends the work back."""
    return protocol_of(state).before_ending(state, unit, unit.check) if unit.check else None


def _finish(state: State, unit: Unit) -> Effect:
    if detour := _check_before_ending(state, unit) or proof.due(state, unit):
        return detour
    closed = unit.visits[-1].closed
    asks = protocol_of(state).waits_for_user(state, unit)
    return Append(e.UnitEnded(checks.outcome(unit), closed.stop if closed else "", asks=asks))


def _wind_up(state: State, unit: Unit, halt: e.Halted) -> Effect:
    if unit.call:
        text = prompts.NOT_RUN.format(reason=halt.reason)
        return Append(replies.result(unit.call, text, "interrupted"))
    if unit.reply:
        return replies.answer_text(state, unit, unit.reply)
    return _checkpoint(unit) or Append(e.UnitEnded(halt.outcome, halt.reason, halt.resumable))


def _call_model(state: State, unit: Unit, render: Callable[[State], Tape]) -> Effect:
    thread = state.thread
    if thread is None:  # a journal of format 1, which an agent would first convert to layout 2
        return CallModel(render(state))
    if unit.turn.failure:
        return Append(*_after_failure(state, thread, unit, unit.turn.failure))
    if event := _spent_budget(state, unit) or alarm(state, unit):
        return Append(event)
    # A state must not start from a note that the unit's own work has made untrue.
    start = max(unit.visits[-1].opened if unit.visits else 0, unit.resumed, thread.cut)
    if unit.context.workspace_note and unit.context.probed_at < min(start, unit.files.touched_at):
        return _probe(unit)
    tape = render(state)
    change = (
        protocol_of(state).due_collapse(state, thread, unit, tape)
        or briefing.due(state, thread, unit, tape.size)
        or eviction.before_call(state, thread, tape)
    )
    return Append(change) if change else CallModel(tape)


def _after_failure(
    state: State, thread: Thread, unit: Unit, failure: e.ModelFailed
) -> list[e.Record]:
    match failure.kind:
        case "overflow":
            in_bytes = failure.cause == "many_images" and refusals.of_too_many_bytes(state, thread)
            return in_bytes or [eviction.after_overflow(state, thread, failure)]
        case "rejected" | "refusal":
            return refusals.answer(state, thread, unit, failure)
        case "unavailable":
            return [e.Halted("stopped", failure.message)]
        case "interrupted":
            return [e.Halted("interrupted", failure.message)]


def _spent_budget(state: State, unit: Unit) -> e.Halted | None:
    reason = budgets.of_turns(state, unit) or budgets.of_cost(state)
    if not reason and unit.counts.blank_replies >= MAX_BLANKS:
        reason = (
            f"The model's last {MAX_BLANKS} replies were empty or cut off. "
            "Raise SKEIN_MAX_TOKENS, lower SKEIN_REASONING_EFFORT or try another model."
        )
    return e.Halted("stopped", reason) if reason else None

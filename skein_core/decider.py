"""`decide(state)`: the one next thing to do. Read from the top; the first rule that holds wins."""

from skein_core import checks, documents, eviction, prompts, replies
from skein_core import events as e
from skein_core.alarm import alarm
from skein_core.controls import close, open_unit
from skein_core.effects import (
    Append,
    AskApproval,
    CallModel,
    Done,
    Effect,
    Probe,
    RunCheck,
    TakeCheckpoint,
)
from skein_core.recall import text_of
from skein_core.state import Plan, State, Unit, Visit
from skein_core.tape.layout1 import render
from skein_core.transitions import FULL_OPERATION, OPERATIONS, STATES, successors

MAX_STRAYS = 3
MAX_BLANKS = 4


def decide(state: State) -> Effect:
    unit = state.unit
    if unit is None or unit.ended:
        return _next_unit(state)
    operation = OPERATIONS[unit.operation]
    if operation.opens_unit and not unit.number:  # the user chose the operation
        return Append(open_unit(state, unit.operation, unit.request))
    if started := unit.running:  # only a crash leaves an action without its result
        return Append(e.Observed(prompts.OUTCOME_UNKNOWN, "unknown", started.tool, started.subject))
    if unit.halt:
        return _wind_up(unit, unit.halt)
    if isinstance(unit.approval, e.ApprovalAsked):
        return AskApproval(unit.approval)
    if reply := unit.reply:
        if reply.calls:
            return replies.answer_call(state, unit, reply)
        return replies.answer_text(unit, reply)
    if unit.number:
        if unit.workspace is None:
            return Probe()
        untried = operation.changes_files and not unit.visits and not unit.runs
        if untried and unit.check and unit.check.by == "user":
            return RunCheck(unit.check, approved=True, baseline=True)
        if unit.checkpoint_due:
            return TakeCheckpoint()
    if unit.visit:
        return _in_state(state, unit, unit.visit)
    return _between_states(state, unit) if successors(unit) else _finish(unit)


def _next_unit(state: State) -> Effect:
    unit = state.unit
    if unit and unit.resumable:
        return Done()
    if unit and unit.escalation and unit.ended and unit.ended.outcome == "unchecked":
        return Append(open_unit(state, unit.escalation, unit.request))
    if state.plan and state.plan.running:
        return Append(_open_item(state, state.plan))
    return Done()


def _open_item(state: State, plan: Plan) -> e.UnitOpened:
    item = plan.items[plan.done]
    titles = "\n".join(f"{number}. {each.title}" for number, each in enumerate(plan.items, 1))
    request = prompts.PLAN_ITEM.format(
        number=plan.done + 1, titles=titles, title=item.title, detail=item.detail
    )
    check = e.Check(item.check, "plan") if item.check else None
    # The user's check is about the whole of the work, so it waits for the last item.
    if state.config.check and plan.done == len(plan.items) - 1:
        request += f"\n{prompts.ITEM_CHECK.format(command=item.check)}" if item.check else ""
        check = e.Check(state.config.check, "user")
    return e.UnitOpened(FULL_OPERATION, request, check, plan.done)


def _in_state(state: State, unit: Unit, visit: Visit) -> Effect:
    row = STATES[visit.state]
    if row.opens_with_check and unit.check and unit.replied < visit.opened:
        run = checks.verdict(unit)
        if run is None:
            return checks.run_check(unit, unit.check)
        stop = close(unit, prompts.CHECK_FAILED.format(code=run.exit_code))
        if row.on_failure and checks.sends_back(unit, run):
            return Append(stop, _sent_back(row.on_failure, run))
        if checks.failing(run) and run.check.by != "model":
            return Append(stop, e.Moved(row.successors[0]))
    if unit.outline and (step := documents.next_step(unit, unit.outline)):
        return step
    if unit.strays >= MAX_STRAYS:
        return Append(*_take_over(state, unit, visit))
    return _call_model(state, unit)


def _take_over(state: State, unit: Unit, visit: Visit) -> list[e.Record]:
    """The model keeps missing the protocol, so the engine takes the step for it."""
    row = STATES[visit.state]
    if row.successors:
        return [close(unit, prompts.NO_STOP), e.Moved(row.successors[0])]
    if FULL_OPERATION in row.tools:
        return [open_unit(state, FULL_OPERATION, unit.request)]
    if stops := [f"{past.state}: {past.closed.stop}" for past in unit.visits if past.closed]:
        return [close(unit, "\n\n".join(stops))]
    last = next(turn for turn in reversed(unit.turns) if isinstance(turn, e.ModelReplied))
    reason = f"The model gave {MAX_STRAYS} unusable replies in a row. The last was:"
    return [e.Halted("stopped", f"{reason}\n{text_of(last)}")]


def _between_states(state: State, unit: Unit) -> Effect:
    options = successors(unit)
    if unit.move is None:
        if len(options) == 1:
            return Append(e.StateOpened(options[0]))
        if unit.strays >= MAX_STRAYS:
            return Append(e.Moved(options[0]))
        return _call_model(state, unit)
    route_ends = not STATES[unit.move.state].successors
    if route_ends and (detour := _gate(unit)):
        return detour
    return Append(e.StateOpened(unit.move.state, unit.move.goal))


def _gate(unit: Unit) -> Effect | None:
    """No route ends without a run of the check, and a failure sends the work back."""
    if unit.check is None:
        return None
    run = checks.verdict(unit)
    if run is None:
        return checks.run_check(unit, unit.check)
    last = unit.visits[-1].state
    back = STATES[last].on_failure
    if back and checks.sends_back(unit, run):
        return Append(e.StateOpened(last, again=True) if back == last else _sent_back(back, run))
    if unit.move and checks.broken(run) and checks.worth_mending(unit):
        return Append(e.Noted("check", prompts.MEND_CHECK))
    return None


def _sent_back(target: str, run: e.CheckFinished) -> e.Moved:
    return e.Moved(
        target, prompts.BACK_OR_NARROW if run.check.by == "model" else prompts.BACK_TO_WORK
    )


def _finish(unit: Unit) -> Effect:
    if detour := _gate(unit):
        return detour
    closed = unit.visits[-1].closed
    return Append(e.UnitEnded(checks.outcome(unit), closed.stop if closed else ""))


def _wind_up(unit: Unit, halt: e.Halted) -> Effect:
    if unit.reply and unit.reply.calls:
        text = prompts.NOT_RUN.format(reason=halt.reason)
        return Append(replies.result(unit.reply.calls[unit.answered], text, "interrupted"))
    if unit.reply:
        return replies.answer_text(unit, unit.reply)
    if unit.number and unit.checkpoint_due:
        return TakeCheckpoint()
    return Append(e.UnitEnded(halt.outcome, halt.reason, halt.resumable))


def _call_model(state: State, unit: Unit) -> Effect:
    if unit.failure:
        return Append(*_after_failure(state, unit, unit.failure))
    if event := _spent_budget(state, unit) or alarm(state, unit):
        return Append(event)
    tape = render(state)
    if room := eviction.before_call(state, unit, tape):
        return Append(room)
    return CallModel(tape)


def _after_failure(state: State, unit: Unit, failure: e.ModelFailed) -> list[e.Record]:
    stop = e.Halted("stopped", failure.message)
    match failure.kind:
        case "overflow":
            return [eviction.after_overflow(state, unit, failure)]
        case "rejected":
            if evicted := eviction.after_rejection(state, unit):
                return [evicted]
            # The tape was not the cause, so it gets back what it lost.
            return [stop, e.Evicted(0, 0, state.window)] if unit.evicted else [stop]
        case "unavailable" | "refusal":
            return [stop]
        case "interrupted":
            return [e.Halted("interrupted", failure.message)]


def _spent_budget(state: State, unit: Unit) -> e.Halted | None:
    config = state.config
    if unit.calls >= config.max_turns:
        reason = f"The budget of {config.max_turns} turns is spent (--max-turns)."
    elif config.cost_limit is not None and state.cost >= config.cost_limit:
        reason = f"The cost budget is spent (--max-cost): the session has cost ${state.cost:.4f}."
    elif unit.blanks >= MAX_BLANKS:
        reason = (
            f"The model's last {MAX_BLANKS} replies were empty or cut off. "
            "Raise SKEIN_MAX_TOKENS, lower SKEIN_REASONING_EFFORT or try another model."
        )
    else:
        return None
    return e.Halted("stopped", reason)

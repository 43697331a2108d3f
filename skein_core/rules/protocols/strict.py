"""The protocol of `--strict`: the model chooses every operation and move, and writes every stop.

`Rules` in this package says what each public name is for.
"""

from collections.abc import Mapping

from skein_core import events as e
from skein_core import prompts
from skein_core.rules import checks, collapse, proof, sending_back
from skein_core.rules.boundaries import close
from skein_core.rules.effects import Append, Effect, RunCheck
from skein_core.state import State, Unit, Visit
from skein_core.transitions import OPERATIONS, STATES, StateRow, describe_states

PROMPT = prompts.STRICT_PROTOCOL
BRIEFS: Mapping[str, prompts.Brief] = {
    name: prompts.STRICT_BRIEFS.get(name, row.brief) for name, row in STATES.items()
}
HIDDEN_TOOLS: frozenset[str] = frozenset()
SESSION_AGENT_SEES_WORKSPACE = False
STEERING_CALL_MUST_BE_ALONE = True
MOVE_NEEDS_STOP = True
ACCEPTS_MOVE_TO_OPEN_STATE = False
SUGGESTS_TOOLS_OF_OTHER_STATES = False
MAX_BROKEN = 3  # runs of a check that cannot start

due_collapse = collapse.at_every_boundary


def announced_check(state: State, unit: Unit) -> e.Check | None:
    return unit.check


def opening_lines(unit: Unit, row: StateRow) -> list[str]:
    if not row.successors:
        return []
    choices = prompts.NEXT.format(options=describe_states(row.successors))
    return [choices] if unit.check else [choices, prompts.NO_CHECK]


def allowed_groups(state: State, row: StateRow) -> frozenset[str]:
    return row.tools


def is_an_aside(unit: Unit) -> bool:
    return unit.turn.owes_answer


def chooses_next_state(call: e.Call) -> bool:
    return True


def before_work(state: State, unit: Unit) -> Effect | None:
    """The user's check runs once for a baseline, unless files have changed already."""
    if not (unit.check and unit.check.by == "user") or unit.last_run or checks.work(unit):
        return None
    if state.config.mode == "read-only" or not OPERATIONS[unit.operation].changes_files:
        return None
    return RunCheck(unit.check, approved=True, baseline=True)


def before_call(state: State, unit: Unit, visit: Visit, call: e.Call) -> Effect | None:
    return None


def in_state(state: State, unit: Unit, visit: Visit) -> Effect | None:
    """Verification opens with a run of the check, and a failure closes it without the model."""
    row = STATES[visit.state]
    if not (row.opens_with_check and unit.check and unit.turn.replied_at < visit.opened):
        return None
    run = checks.standing_run(unit)
    if run is None:
        return checks.run_check(unit, unit.check)
    if run.exit_code and (step := proof.settle(state, unit, unit.check)):
        return step
    stop = close(unit, prompts.CHECK_FAILED.format(code=run.exit_code), by="engine")
    if row.on_failure and (goal := _goal_after_failure(unit, run)):
        return Append(stop, e.Moved(row.on_failure, goal))
    if checks.failing(run) and run.check.by != "model":
        return Append(stop, e.Moved(row.successors[0]))
    return None


def between_states(state: State, unit: Unit) -> Effect | None:
    return None


def before_ending(state: State, unit: Unit, check: e.Check) -> Effect | None:
    step, run = proof.settle(state, unit, check), checks.standing_run(unit)
    if step or run is None:
        return step
    if step := sending_back.step(unit, _goal_after_failure(unit, run)):
        return step
    if unit.move and checks.broken(run) and checks.worth_repairing(unit, MAX_BROKEN):
        return Append(e.Noted("check", prompts.MEND_CHECK))
    return None


def waits_for_user(state: State, unit: Unit) -> bool:
    return False


def _goal_after_failure(unit: Unit, run: e.CheckFinished) -> str | None:
    """Every failure sends the work back, but a failure of the model's own check only once."""
    judged = checks.judgement(unit)
    if not (checks.failing(run) and judged and judged.outcome != "verified"):
        return None
    moves = sum(isinstance(r, e.Moved) and r.by == "engine" and bool(r.goal) for r in unit.records)
    reopenings = sum(isinstance(r, e.StateOpened) and r.again for r in unit.records)
    limit = 1 if run.check.by == "model" else sending_back.MAX_FAILURES - 1
    return sending_back.goal_for_exit_code(judged, run) if moves + reopenings < limit else None

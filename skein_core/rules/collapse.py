"""When the turns of closed states are replaced by summaries: only as a state or a unit opens."""

from skein_core import events as e
from skein_core.rules import checks
from skein_core.rules.eviction import tape_after
from skein_core.state import State, Thread, Unit
from skein_core.tape.messages import Tape
from skein_core.transitions import STATES

COLLAPSE_AT = 100_000  # characters that a collapse must save, to be worth the provider's cache
WINDOW_SHARE = 0.25  # the same, as a share of the window, if that is less


def when_it_saves_enough(
    state: State, thread: Thread, unit: Unit, tape: Tape
) -> e.Collapsed | None:
    if thread.collapsed.isolated:  # the session was strict until now
        return e.Collapsed(thread.collapsed.before)
    boundary = _fresh_boundary(state, unit)
    enough = min(COLLAPSE_AT, WINDOW_SHARE * state.window / state.tokens_per_character)
    if boundary <= thread.cut or tape.blocks[-1].size < enough:
        return None
    collapse = e.Collapsed(boundary)
    return collapse if tape.size - tape_after(state, collapse).size >= enough else None


def _fresh_boundary(state: State, unit: Unit) -> int:
    """The seq after a boundary that the model has not yet worked past, or 0."""
    if not unit.turn.replied_at:
        return 0 if state.paused else unit.opened
    if checks.judgement(unit) and unit.visit and STATES[unit.visit.state].tools:
        return 0  # the work was sent back, and needs its turns
    # A state that the engine closed has no hand-over to stand for its turns.
    stops = [visit.closed for visit in unit.visits if visit.closed and visit.closed.stop.strip()]
    handed_over = any(stop.by == "model" and stop.seq > unit.turn.replied_at for stop in stops)
    return unit.visit.opened if handed_over and unit.visit else 0


def at_every_boundary(state: State, thread: Thread, unit: Unit, tape: Tape) -> e.Collapsed | None:
    last = unit.visits[-1] if not unit.is_session_agent and unit.visits else None
    before = (last.closed.seq + 1 if last.closed else last.opened) if last else unit.opened
    now, isolated = thread.collapsed, not unit.is_session_agent
    if (before, isolated) == (now.before, now.isolated):
        return None
    if before > now.before and isolated == now.isolated:
        since = state.records.after(now.before)
        if not any(isinstance(record, e.ModelReplied) and record.seq < before for record in since):
            return None
    return e.Collapsed(before, isolated)

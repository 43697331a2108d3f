"""When the turns of closed states are replaced by summaries.

The engine does it only as a state or a unit opens. The user can ask for it at any rest.
"""

from msgspec.structs import replace

from skein_core import events as e
from skein_core.rules import checks
from skein_core.rules.eviction import current, tape_after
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


def on_request(state: State, tape: Tape) -> e.Collapsed | e.Evicted | None:
    """Collapse every turn. If summaries have no room for the user's words, evict only results.

    None if neither makes the tape smaller.
    """
    assert state.thread and state.unit, "there is a tape"
    end, isolated = state.seq + 1, state.thread.collapsed.isolated and state.unit.resumable
    words = _users_words(state, tape)
    eviction = replace(current(state, state.thread), results_before=end)
    for rewrite in e.Collapsed(end, isolated), eviction:
        after = tape_after(state, rewrite)
        if after.size < tape.size and words <= _users_words(state, after):
            return rewrite
    return None


def _users_words(state: State, tape: Tape) -> set[str]:
    """The messages, answers and reasons for refusals that stand whole on the tape."""
    said = {record.text for record in state.records if isinstance(record, e.UserSaid)}
    said |= {record.from_user for record in state.records if isinstance(record, e.Observed)}
    text = "\n".join(message.text for message in tape.messages if message.role != "assistant")
    return {words for words in said if words in text}


def at_every_boundary(state: State, thread: Thread, unit: Unit, tape: Tape) -> e.Collapsed | None:
    last = unit.visits[-1] if not unit.is_session_agent and unit.visits else None
    before = (last.closed.seq + 1 if last.closed else last.opened) if last else unit.opened
    now, isolated = thread.collapsed, not unit.is_session_agent
    before = max(before, now.before)  # the user may have asked for more
    if (before, isolated) == (now.before, now.isolated):
        return None
    if before > now.before and isolated == now.isolated:
        since = state.records.after(now.before)
        if not any(isinstance(record, e.ModelReplied) and record.seq < before for record in since):
            return None
    return e.Collapsed(before, isolated)

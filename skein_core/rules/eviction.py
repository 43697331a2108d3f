"""Making room. The oldest results, then whole turns, become stubs: many at once, so that the
provider's cache is lost seldom. The records stay in the journal, where `recall` finds them.
"""

import bisect

from msgspec.structs import replace

from skein_core import events as e
from skein_core.journal.codec import stamp
from skein_core.reducer import apply
from skein_core.state import State, Thread
from skein_core.tape.messages import Tape
from skein_core.tape.render import render

FULL = 0.8  # of the window; the rest is for the reply and for errors of the estimate
ROOMY = 0.45
MIN_WINDOW = 1_000
_TURN = (
    e.ModelReplied | e.Observed | e.Accepted | e.CheckFinished | e.Noted | e.UserRan | e.UserSaid
)


def tape_after(state: State, rewrite: e.Evicted | e.Collapsed) -> Tape:
    return render(apply(state, stamp(state, rewrite, rewrite.at)))


def tokens(state: State, tape: Tape) -> int:
    """An estimate, from what the provider counted for the previous tape."""
    return int(tape.size * state.tokens_per_character)


def before_call(state: State, thread: Thread, tape: Tape) -> e.Evicted | e.Halted | None:
    size = tokens(state, tape)
    if size <= FULL * state.window:
        return None
    must = size > state.window
    eviction = _shrink(state, thread, size, state.window, ROOMY * state.window, must)
    return eviction or (_too_small(size) if size > state.config.window else None)


def after_overflow(state: State, thread: Thread, failure: e.ModelFailed) -> e.Evicted | e.Halted:
    size = tokens(state, render(state))
    bare = _size(state, last_resorts(state, current(state, thread))[-1])
    window = min(state.window, failure.window or max(size * 9 // 10, 2 * bare))
    for smaller in (window, max(min(window, size) // 2, MIN_WINDOW)):  # the second shrinks clips
        if eviction := _shrink(state, thread, size, smaller, ROOMY * min(window, size), must=True):
            return eviction
    return e.Halted("stopped", f"{_too_small(size).reason} ({failure.message})")


def _shrink(
    state: State, thread: Thread, size: int, window: int, target: float, must: bool
) -> e.Evicted | None:
    now = replace(current(state, thread), window=window)
    gentle = _candidates(state, thread, now)
    step = bisect.bisect_left(gentle, True, key=lambda each: _size(state, each) <= target)
    mildest = gentle[min(step, len(gentle) - 1)]
    # Each eviction costs the cache, so one that frees little waits until it has to be.
    if _size(state, mildest) < min(size if must else size * FULL, window):
        return mildest
    if not must:
        return None
    *milder, everything = last_resorts(state, now)
    chosen = next((each for each in milder if _size(state, each) <= FULL * window), everything)
    return chosen if _size(state, chosen) < size and not is_same(chosen, thread.evicted) else None


def _candidates(state: State, thread: Thread, now: e.Evicted) -> list[e.Evicted]:
    """The possible evictions, from the mildest up. None takes the latest turn."""
    turns = state.records.after(thread.cut)
    cuts = [turn.seq for turn in turns if isinstance(turn, e.ModelReplied | e.UserSaid)]
    evictions = [now]
    evictions += [replace(now, results_before=cut) for cut in cuts if cut > now.results_before]
    return evictions + [replace(evictions[-1], turns_before=cut) for cut in cuts]


def last_resorts(state: State, now: e.Evicted) -> list[e.Evicted]:
    """Every turn; then what survives of them; then the user's earlier words."""
    end = _end(state)
    turns = replace(now, results_before=end, turns_before=end)
    summaries = replace(turns, summaries_before=end)
    return [turns, summaries, replace(summaries, words_before=end)]


def _end(state: State) -> int:
    """The seq after the latest turn. A briefing after it would only be told again."""
    return next(turn.seq + 1 for turn in reversed(state.records) if isinstance(turn, _TURN))


def current(state: State, thread: Thread) -> e.Evicted:
    return replace(thread.evicted, window=state.window)


def is_same(one: e.Evicted, other: e.Evicted) -> bool:
    return replace(one, seq=other.seq, at=other.at, unit=other.unit) == other


def _size(state: State, eviction: e.Evicted) -> int:
    return tokens(state, tape_after(state, eviction))


def _too_small(size: int) -> e.Halted:
    return e.Halted(
        "stopped",
        f"The request and the prompts alone, about {size:,} tokens, do not fit the model's window. "
        f"Use a model with a larger one, or correct it with --context-window.",
    )
